"""Two audits side by side, on one screen."""

from rich.console import RenderableType
from rich.text import Text

from ifef.audit.compare.comparison import Change, Comparison
from ifef.core.formatting import change, count, counted, percent, points, rate, with_bounds
from ifef.report.terminal.advice import closing, opening
from ifef.report.terminal.parts import (
    Block,
    Screen,
    heading,
    line,
    table,
    text,
    warnings,
)
from ifef.report.wording.comparison import (
    by_evidence,
    change_name,
    comparison_advice,
    conclusion,
    explanation_pairs,
    proven,
    side_names,
)
from ifef.report.wording.names import row_noun
from ifef.report.wording.rules import in_reading_order

STAR_NOTE = "* proven, after correction for multiple tests"
_MOST_ROWS = 10
_STYLES = {"better": "bold green", "worse": "bold red", "mixed": "bold yellow"}


def render_comparison(comparison: Comparison) -> RenderableType:
    """Return the summary of a comparison."""
    before, after = side_names(comparison)
    overall, noun = comparison.overall, row_noun(comparison.after)
    of = f"; the figures are of {comparison.head}" if comparison.head else ""
    word, sentence = conclusion(comparison)
    sides = (comparison.gaps_before, comparison.gaps_after)
    gaps = [
        (name, *(with_bounds(side[name], points) for side in sides))
        for name in in_reading_order(comparison.gaps_before)
    ]
    explained = [(title, rate(old), rate(new)) for title, old, new in explanation_pairs(comparison)]
    advice = comparison_advice(comparison) if comparison.verdict else None
    return Screen(
        opening(advice) if advice else None,
        [
            line(
                text(f"{before} to {after}", "bold"), f": the same {counted(overall.n, noun)}{of}"
            ),
            line(
                f"{overall.fixed:,} fixed, {overall.broken:,} broken; "
                f"the predictions agree on {percent(comparison.agreement)}"
            ),
        ],
        _changes(comparison),
        [
            heading("Gaps", "in points, with all attributes crossed"),
            table(["", "before", "after"], gaps),
        ],
        [heading("Explanations"), table(["", "before", "after"], explained)] if explained else None,
        [
            line(text(word.upper(), _STYLES.get(word, "bold")), "  ", sentence),
            warnings(comparison.warnings),
        ],
        closing(advice, "Judged by the policy regression.") if advice else None,
    )


def _changes(comparison: Comparison) -> Block:
    """Return what is proven, topped up with the cells that moved most."""
    moved = [each for each in by_evidence(comparison.cells) if each.fixed != each.broken]
    surest = proven(comparison)
    shown = [*surest, *(each for each in moved if not each.significant)]
    rows = (
        (
            change_name(each),
            count(each.n),
            percent(each.before.value),
            percent(each.after.value),
            *change_cells(each),
        )
        for each in (comparison.overall, *shown[:_MOST_ROWS])
    )
    hidden = len(surest) - _MOST_ROWS
    return [
        heading("Largest changes", STAR_NOTE),
        table(["", "n", "before", "after", "change in points", ""], rows),
        text(f"The report has {hidden:,} more that are proven.", "dim") if hidden > 0 else None,
    ]


def change_cells(each: Change) -> tuple[Text, str]:
    """Return a change with its interval, and a star if it is proven."""
    style = ("green" if each.fixed > each.broken else "red") if each.significant else ""
    return text(change(each.change), style), "*" * each.significant
