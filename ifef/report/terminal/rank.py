"""The terminal summary of ``ifef rank``."""

from collections.abc import Sequence
from typing import TypeVar

from rich.console import RenderableType

from ifef.audit.cells.groups import group_name
from ifef.core import formatting
from ifef.core.formatting import counted, fraction, listing, percent
from ifef.rankings.result import Ranking, Repair, Top
from ifef.report.terminal import parts

Row = TypeVar("Row")

_MOST = 12


def render_ranking(result: Ranking) -> RenderableType:
    """Show the gaps, the groups behind them, the top k and the cost of a repair."""
    merged = ", merged by Borda count" if len(result.ranked_by) > 1 else ""
    title = f"{counted(result.rows, 'row')} ranked by {listing(result.ranked_by)}{merged}"
    return parts.Screen(
        parts.heading(title),
        _gaps(result),
        _shares(result),
        _top(result.top) if result.top else None,
        _sweep(result.top, result.repair) if result.top and result.top.sweep else None,
        _repair(result.repair) if result.repair else None,
        parts.remarks(result.notes, result.warnings),
    )


def _table(columns: dict[str, Sequence[object] | None]) -> RenderableType:
    shown = {name: cells for name, cells in columns.items() if cells is not None}
    return parts.table(list(shown), zip(*shown.values(), strict=True))


def _ends(rows: list[Row]) -> list[Row]:
    return rows if len(rows) <= _MOST else [*rows[: _MOST // 2], *rows[-_MOST // 2 :]]


def _cut(total: int) -> str:
    return f"; the {_MOST} most extreme of {total:,} groups" if total > _MOST else ""


def _gaps(result: Ranking) -> list[RenderableType]:
    gaps = result.parity
    labelled = any(each.gap_from_labels is not None for each in gaps)
    return [
        parts.heading("Gaps", "the highest share less the lowest; 0 is parity"),
        _table(
            {
                "": [f"{each.metric.upper()} {' x '.join(each.attributes)}" for each in gaps],
                "gap": [fraction(each.gap) for each in gaps],
                "by chance": [fraction(each.noise) for each in gaps],
                "p": [formatting.p_value(each.p_value) for each in gaps],
                "perfect model": [fraction(e.gap_from_labels) for e in gaps] if labelled else None,
                "after": [fraction(each.gap_after) for each in gaps] if result.repair else None,
            }
        ),
    ]


def _shares(result: Ranking) -> list[RenderableType]:
    every = sorted(result.parity[-1].groups, key=lambda each: -(each.share.value or 0))
    groups = _ends(every)
    return [
        parts.heading("Shares", f"how often a member outranks another row{_cut(len(every))}"),
        _table(
            {
                "group": [group_name(each.group) for each in groups],
                "rows": [f"{each.n:,}" for each in groups],
                "share (95%)": [formatting.with_bounds(each.share, fraction) for each in groups],
                "after": [fraction(each.share_after) for each in groups] if result.repair else None,
            }
        ),
    ]


def _top(top: Top) -> list[RenderableType]:
    groups = _ends(sorted(top.groups, key=lambda each: -each.selected / each.n))
    changed = top.mean_score_after is not None

    def taken(count: int | None, of: int) -> str:
        return f"{count or 0:,} ({percent((count or 0) / of)})"

    summary = f"Mean score {top.mean_score:.4g}"
    summary += f", then {top.mean_score_after:.4g}." if changed else "."
    if top.precision is not None:
        summary += f" Truly of the class: {percent(top.precision)}"
        summary += f", then {percent(top.precision_after)}." if changed else "."
    return [
        parts.heading(f"Top {top.k:,}", f"each group's rows selected{_cut(len(top.groups))}"),
        _table(
            {
                "group": [group_name(each.group) for each in groups],
                "selected": [taken(each.selected, each.n) for each in groups],
                "after": [taken(e.selected_after, e.n) for e in groups] if changed else None,
            }
        ),
        parts.text(summary),
    ]


def _sweep(top: Top, repair: Repair | None) -> list[RenderableType]:
    used = repair.setting if repair else None
    steps = [
        each
        for place, each in enumerate(top.sweep)
        if place % (len(top.sweep) // 7 + 1) == 0 or each is top.sweep[-1] or each.penalty == used
    ]
    return [
        parts.heading("Trade-off", "choose another row with --penalty"),
        _table(
            {
                "penalty": [f"{s.penalty:g}{' (used)' * (s.penalty == used)}" for s in steps],
                "mean score lost": [formatting.number(each.score_lost) for each in steps],
                "lowest rate / highest": [f"{each.rate_ratio:.2f}" for each in steps],
            }
        ),
    ]


def _repair(repair: Repair) -> RenderableType:
    unmoved = repair.unmoved_at_top
    aims = {
        ("swap", True): f" Every gap is within {repair.setting or 0:g}.",
        ("top-k", True): " Selection rates meet the four-fifths rule.",
        ("top-k", False): " Selection rates still miss the four-fifths rule.",
    }
    return parts.text(
        f"The {repair.method} method reversed {percent(repair.pairs_reversed)} of the pairs"
        + (f", and left the first {unmoved:,} rows as they were." if unmoved > 1 else ".")
        + aims.get((repair.method, bool(repair.reached)), "")
    )
