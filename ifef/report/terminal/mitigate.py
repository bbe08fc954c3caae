"""``ifef mitigate`` in the terminal."""

from rich.console import RenderableType

from ifef.audit.cells.groups import group_name
from ifef.core import formatting
from ifef.core.formatting import counted, percent, points
from ifef.mitigation.evaluation import Accuracy
from ifef.mitigation.result import Corrected, Mitigation
from ifef.report.terminal.advice import opening
from ifef.report.terminal.parts import (
    Screen,
    Unwrapped,
    heading,
    line,
    remarks,
    table,
    text,
    warnings,
)
from ifef.report.wording.mitigation import mitigation_advice

_GROUPS_SHOWN = 12


def render_mitigation(result: Mitigation) -> RenderableType:
    """Return the conclusion, the figures before and after, and what was written."""
    effects, objective = result.effects, result.objective
    asked = [
        result.constraint,
        None if result.tolerance is None else f"tolerance {result.tolerance:g}",
    ]
    groups = sorted(effects.groups, key=lambda each: each.before.value or 0)[:_GROUPS_SHOWN]
    hidden = len(effects.groups) - len(groups)
    aim = [objective.before, objective.after]
    return Screen(
        opening(mitigation_advice(result)),
        [
            heading(result.title, ", ".join(filter(None, asked))),
            line(
                f"Fitted on {counted(result.rows_fitted, 'row')}; every figure is from "
                f"{result.rows_reported:,} others",
                ", as expected over its draws." if result.randomised else ".",
            ),
        ],
        text(result.conclusion, "bold"),
        table(
            ["objective", "before", "after", "change"],
            [[objective.name, *map(_fine, aim), formatting.with_bounds(objective.change, _fine)]],
        ),
        [
            table(
                ["accuracy", "rows", "before", "after", "change in points"],
                map(_accuracy, (effects.overall, *groups)),
            ),
            text(f"and {counted(hidden, 'more accurate group')}", "dim") if hidden else None,
        ],
        table(
            ["gap in points", "before", "after"],
            [
                [
                    name,
                    *(
                        formatting.with_bounds(gap, points)
                        for gap in (before, effects.gaps_after[name])
                    ),
                ]
                for name, before in effects.gaps_before.items()
            ],
        ),
        remarks(result.notes, result.warnings),
        _written(result),
    )


def render_corrected(result: Corrected) -> RenderableType:
    """Return how many predictions changed."""
    total = counted(len(result.predictions), "prediction")
    return Screen(
        line(f"{result.method} changed {result.changed:,} of {total}."),
        warnings(result.warnings) if result.warnings else None,
    )


def _fine(value: float | None) -> str:
    return "n/a" if value is None else f"{round(value, 4) + 0.0:.4f}"


def _accuracy(each: Accuracy) -> list[str]:
    rates = (percent(side.value) for side in (each.before, each.after))
    return [group_name(each.group), f"{each.n:,}", *rates, formatting.change(each.change)]


def _written(result: Mitigation) -> list[RenderableType | None]:
    lines: list[RenderableType | None] = []
    if result.files:
        lines.append(Unwrapped("Post-processor: ", text(result.files[0], "bold")))
    if result.patch is not None:
        lines.append(Unwrapped("Patched model: ", text(result.files[1], "bold")))
        agreement = (
            f"{result.patch.largest_difference:.1g} on {counted(result.patch.images, 'photo')}"
        )
        lines.append(text(f"It matches the post-processor to {agreement}.", "dim"))
    return [*lines, *(Unwrapped("Report: ", x) for x in result.files if x.endswith(".html"))]
