"""An audit as one page. Every list is cut to a fixed length, so it does not grow with the data."""

from collections.abc import Mapping

from ifef.audit.cells.counts import FEW_IMAGES
from ifef.audit.cells.rates import Cell, ClassRates, GroupRates
from ifef.audit.diagnostics.coverage import pattern_name
from ifef.audit.report import Report
from ifef.core.evidence.evidence import Picture
from ifef.report.html.charts import cells, explanations, scores
from ifef.report.html.panels import Panels, pictures_that_fit
from ifef.report.html.rendering import render
from ifef.report.wording import audit, comparison


def render_audit(report: Report, pictures: Mapping[int, Picture]) -> str:
    """Return ``report.html``. ``pictures`` holds the examples' images, by row, and may be empty."""
    return render(
        "audit.html",
        report=report,
        pictures=pictures_that_fit(pictures, (example.row for example in report.examples)),
        panels=Panels(report),
        weakest=_weakest(report),
        wording=audit,
        compared=comparison,
        pattern_name=pattern_name,
        charts={"cells": cells, "scores": scores, "explanations": explanations},
    )


def _weakest(report: Report) -> Cell | GroupRates | ClassRates | None:
    """Return the least accurate cell, group or class, of those that are more than bad luck."""
    filled = (cell for cell in report.cells if cell.n)
    candidates: list[Cell | GroupRates | ClassRates] = [
        *(c for c in filled if not c.few_images or audit.has_finding(report, c.class_, c.group)),
        *(each for each in report.groups if each.n >= FEW_IMAGES and each.group),
        *(each for each in report.per_class if each.n >= FEW_IMAGES),
    ]
    return min(candidates, key=lambda each: each.accuracy.value or 0.0, default=None)
