"""The variants of a model side by side, on one screen."""

from collections.abc import Sequence

from rich.console import RenderableType

from ifef.audit.variants import Deployment, Variant
from ifef.core.formatting import count
from ifef.report.terminal import parts
from ifef.report.terminal.advice import closing, opening
from ifef.report.terminal.comparison import STAR_NOTE, change_cells
from ifef.report.terminal.parts import Screen, heading, line, table, verdict
from ifef.report.wording.comparison import change_name
from ifef.report.wording.deploy import (
    build_notes,
    deploy_advice,
    judged_by,
    losses,
    measures,
    named_reasons,
    scope,
)

_COLUMNS = 4
"""Variants in one table of 80 columns."""
_LOSSES_A_VARIANT = 3


def render_deployment(deployment: Deployment) -> RenderableType:
    """Return the summary of ``ifef deploy``."""
    every = (deployment.reference, *deployment.variants)
    tables = [
        _side_by_side(every[start : start + _COLUMNS], deployment)
        for start in range(0, len(every), _COLUMNS)
    ]
    advice = deploy_advice(deployment)
    return Screen(
        opening(advice),
        heading(scope(deployment)),
        *tables,
        _losses(deployment.variants),
        parts.remarks([*build_notes(deployment), *deployment.notes], deployment.warnings),
        parts.bullets(named_reasons(deployment)),
        closing(advice, judged_by(deployment)),
    )


def _side_by_side(variants: Sequence[Variant], deployment: Deployment) -> RenderableType:
    rows: list[Sequence[object]] = [
        (measure.title, *(measure.form(measure.read(each).value) for each in variants))
        for measure in measures(deployment)
    ]
    reference = deployment.reference
    rows.append(("Verdict", *("" if v is reference else verdict(v.verdict) for v in variants)))
    return table(["", *(each.name for each in variants)], rows)


def _losses(variants: Sequence[Variant]) -> list[RenderableType]:
    rows = [
        (
            variant.name if each is variant.comparison.overall else "",
            change_name(each),
            count(each.n),
            *change_cells(each),
        )
        for variant in variants
        if variant.comparison.overall.broken
        for each in (variant.comparison.overall, *losses(variant, most=_LOSSES_A_VARIANT))
    ]
    if not rows:
        return [line("No variant gets an image wrong that the reference gets right.")]
    return [
        heading("Largest losses", STAR_NOTE),
        table(["", "", "n", "change in points", ""], rows, left=(0, 1)),
    ]
