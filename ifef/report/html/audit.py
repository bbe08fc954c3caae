"""An audit as one page. Every list is cut to a fixed length, so it does not grow with the data."""

from collections.abc import Mapping

from ifef.audit.diagnostics.coverage import pattern_name
from ifef.audit.report import Report
from ifef.core.evidence.evidence import Picture
from ifef.report.html.charts import cells, explanations, scores
from ifef.report.html.panels import Panels, pictures_that_fit
from ifef.report.html.rendering import render
from ifef.report.sections import sections
from ifef.report.wording import audit, comparison


def render_audit(report: Report, pictures: Mapping[int, Picture]) -> str:
    """Return ``report.html``. ``pictures`` holds the examples' images, by row, and may be empty."""
    rows = [each.row for each in report.examples]
    # The few that are no mistakes are a section's own, such as a tagger's samples.
    others = sorted(pictures.keys() - rows)
    return render(
        "audit.html",
        report=report,
        pictures=pictures_that_fit(pictures, [*others, *rows]),
        panels=Panels(report),
        sections=sections,
        wording=audit,
        compared=comparison,
        pattern_name=pattern_name,
        charts={"cells": cells, "scores": scores, "explanations": explanations},
    )
