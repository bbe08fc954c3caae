"""A refit in the terminal: each cell before and after, who lost, and the new verdict."""

from rich.console import RenderableType

from ifef.audit.compare.comparison import Change
from ifef.core.formatting import count, counted, percent
from ifef.core.remarks import lead_of
from ifef.mitigation.refit.result import Cost, Refit
from ifef.report.terminal.advice import opening
from ifef.report.terminal.comparison import STAR_NOTE, change_cells
from ifef.report.terminal.parts import (
    Block,
    Screen,
    Unwrapped,
    heading,
    line,
    remarks,
    table,
    text,
    verdict,
)
from ifef.report.wording.comparison import change_name
from ifef.report.wording.mitigation import refit_advice, split_command
from ifef.report.wording.rules import rule_bounds, rule_name, rule_value

_CELLS_SHOWN = 8
_STYLES = {"better": "bold green", "mixed": "bold yellow", "worse": "bold red", "unproven": "bold"}


def render_refit(result: Refit) -> RenderableType:
    """Return the comparison, the verdicts, the conclusion and what to do next."""
    added = result.rows_trained
    costs, decisions = (
        (result.cost_before, result.cost_after),
        (result.decision_before, result.decision_after),
    )
    figures = [
        *(
            (rule_name(pair[0]), *(f"{rule_value(each)} ({rule_bounds(each)})" for each in pair))
            for pair in zip(*(each.rules for each in decisions), strict=False)
            if rule_name(pair[0]) == rule_name(pair[1])
        ),
        ("size", *(f"{each.size_bytes / 1e6:,.1f} MB" for each in costs)),
        ("latency", *map(_latency, costs)),
        (f"{decisions[0].policy} gate", *(verdict(each.verdict) for each in decisions)),
    ]
    model, *others = result.files or (None,)
    return Screen(
        opening(refit_advice(result)),
        [
            heading(
                f"A new head on {result.backbone or 'its own features'}",
                f"target {result.target}, pressure {result.pressure:g}",
            ),
            line(
                f"Fitted on {counted(result.rows_audited, 'audited photo')}",
                f" and {added:,} from --train" if added else "",
                ". Each audited photo is scored by a head that never saw it.",
            ),
        ],
        _cells(result),
        table(["", "before", "after"], figures),
        remarks(map(lead_of, result.notes), result.warnings),
        line(text(result.outcome.upper(), _STYLES[result.outcome]), "  ", result.conclusion),
        [
            Unwrapped("Model: ", text(model, "bold")) if model else None,
            *(Unwrapped("Report: ", each) for each in others if str(each).endswith(".html")),
            *(part for step in result.next_steps[1:] for part in _also(*split_command(step))),
        ],
    )


def _cells(result: Refit) -> Block:
    """Return all rows, the cells that are or were weakest, and whoever provenly lost."""

    def lowest(each: Change) -> float:
        return min(each.before.high or 1.0, each.after.high or 1.0)

    cells = sorted((each for each in result.comparison.cells if each.n), key=lowest)
    weakest = sorted(cells[:_CELLS_SHOWN], key=lambda each: each.before.value or 0.0)
    losers = [each for each in result.losers if each not in weakest][:_CELLS_SHOWN]
    rows = (
        (
            change_name(each),
            count(each.n),
            percent(each.before.value),
            percent(each.after.value),
            *change_cells(each),
        )
        for each in (result.comparison.overall, *weakest, *losers)
    )
    hidden = sum(each not in losers for each in cells[_CELLS_SHOWN:])
    return [
        heading("Weakest cells, and who lost" if result.losers else "Weakest cells", STAR_NOTE),
        table(["", "n", "before", "after", "change in points", ""], rows),
        text(f"The report has {counted(hidden, 'more cell')}.", "dim") if hidden else None,
    ]


def _latency(cost: Cost) -> str:
    return "n/a" if cost.latency_ms is None else f"{cost.latency_ms:,.2f} ms"


def _also(step: str, command: str | None) -> Block:
    return [line(text("Also: ", "dim"), step), Unwrapped("  ", command) if command else None]
