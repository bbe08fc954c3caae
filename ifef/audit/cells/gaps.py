"""The gaps between cells and between groups, with their bounds and where they lie."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from ifef.audit.cells.counts import NOT_FOR_DETECTORS, Counts
from ifef.core.arrays import Bools, Floats
from ifef.core.estimates import Estimate
from ifef.core.formatting import counted, listing
from ifef.stats.bounds import Rate, adjusted_pairs, largest, range_bounds
from ifef.stats.intervals import ALPHA, ratio


@dataclass(frozen=True, slots=True, kw_only=True)
class Gap(Estimate):
    """The highest minus the lowest rate. Each bound is one-sided, at 95%."""

    best: str | None = None
    worst: str | None = None
    """The cell or group at each end."""
    unseen: str | None = None
    """What holds no data and is left out of these numbers, so that the gap may be larger."""
    noise: float | None = None
    """The mean gap that an even model would show on cells of these sizes."""
    p_value: float | None = None
    """The chance that an even model shows a gap this large. It warns and never decides."""
    from_labels: float | None = None
    """For DP: the gap of a perfect classifier."""


Measure: TypeAlias = Callable[[Counts, float], Gap]
"""Takes the counts and the error rate of the lower bound."""


def empty_cells(counts: Counts) -> str | None:
    """Describe the cells that hold nothing and are not exempt."""
    return describe_empty((counts.judged & (counts.n == 0)).ravel(), "cell", counts.name_cell)


def _empty_groups(counts: Counts) -> str | None:
    empty = counts.judged.any(axis=0) & ((counts.n * counts.judged).sum(axis=0) == 0)
    return describe_empty(empty, "group", lambda group: f"({counts.name_group(group)})")


def describe_empty(empty: Bools, noun: str, name: Callable[[int], str]) -> str | None:
    """Count and name the marked places, if there are any."""
    places = np.flatnonzero(empty).tolist()
    if not places:
        return None
    return f"{counted(len(places), 'empty ' + noun)}: {listing(map(name, places), most=3)}"


def _gap(bounds: Rate, best: str, worst: str) -> Gap:
    value, low, high = (float(largest(part, axis=None)) for part in bounds)
    return Gap(value, max(low, 0.0), min(high, 1.0), best=best, worst=worst)


def _range_gap(counts: Counts, hits: Floats, totals: Floats, alpha: float) -> Gap:
    """Return the largest range within any row of the cells, which may be reshaped to one row."""
    rows = int(np.count_nonzero(np.count_nonzero(totals, axis=1) >= 2))
    if rows == 0:
        return Gap(None)
    bounds = range_bounds(hits, totals, alpha=alpha / rows)
    row = int(np.nanargmax(bounds.value))
    rates = ratio(hits[row], totals[row])
    ends = (row * totals.shape[1] + int(pick(rates)) for pick in (np.nanargmax, np.nanargmin))
    return _gap(bounds, *map(counts.name_cell, ends))


def _surest_ends(hits: Floats, totals: Floats, alpha: float) -> tuple[int, int]:
    """Return the best and the worst cell behind the lower bound of ``_range_gap``."""
    rows = int(np.count_nonzero(np.count_nonzero(totals, axis=1) >= 2))
    row = int(np.nanargmax(range_bounds(hits, totals, alpha=alpha / rows).low))
    limits = Rate.exact(hits[row], totals[row], alpha / rows / (2 * np.count_nonzero(totals[row])))
    worst = int(limits.high.argmin())
    limits.low[worst] = -1
    return row * totals.shape[1] + int(limits.low.argmax()), row * totals.shape[1] + worst


def _selections(counts: Counts) -> tuple[Floats, Floats]:
    """Return each cell's DP as a count of predictions out of its whole group."""
    weight = counts.judged / counts.selection_effect
    return counts.predicted * weight, counts.group_n * weight


def eo_gap(counts: Counts, alpha: float = ALPHA) -> Gap:
    """ΔEO: the accuracy of the best cell minus that of the worst."""
    hits, totals = counts.effective()
    gap = _range_gap(counts, hits.reshape(1, -1), totals.reshape(1, -1), alpha)
    return replace(gap, unseen=empty_cells(counts))


def eo_gap_within_class(counts: Counts, alpha: float = ALPHA) -> Gap:
    """The largest accuracy gap between two cells of one class."""
    return replace(_range_gap(counts, *counts.effective(), alpha), unseen=empty_cells(counts))


def dp_gap(counts: Counts, alpha: float = ALPHA) -> Gap:
    """ΔDP: the range of P(prediction = class | group) over all cells."""
    if counts.detects:
        return Gap(None, unseen=NOT_FOR_DETECTORS)
    hits, totals = (part.ravel() for part in _selections(counts))
    filled = np.flatnonzero(totals)
    if len(filled) < 2:
        return Gap(None, unseen=_empty_groups(counts))
    # The cells of a group share its rows, so these bounds assume nothing about dependence.
    loose = Rate.wilson(hits[filled], totals[filled], ALPHA / 2)
    tight = Rate.exact(hits[filled], totals[filled], alpha / (2 * len(filled)))
    bounds = Rate(
        np.ptp(loose.value, keepdims=True),
        tight.low.max(keepdims=True) - tight.high.min(),
        loose.high.max(keepdims=True) - loose.low.min(),
    )
    ends = (int(filled[loose.value.argmax()]), int(filled[loose.value.argmin()]))
    return replace(_gap(bounds, *map(counts.name_cell, ends)), unseen=_empty_groups(counts))


def dp_gap_within_class(counts: Counts, alpha: float = ALPHA) -> Gap:
    """The largest range of P(prediction = class | group) over the groups, for one class."""
    if counts.detects:
        return Gap(None, unseen=NOT_FOR_DETECTORS)
    return replace(_range_gap(counts, *_selections(counts), alpha), unseen=_empty_groups(counts))


def condition_gap(counts: Counts, alpha: float = ALPHA) -> Gap:
    """The largest accuracy difference between two groups, with the class mix held equal."""
    hits, totals = counts.effective(pooled=True)
    pairs = adjusted_pairs(hits, totals, alpha=alpha)
    unseen = _empty_groups(counts)
    filled = totals.any(axis=0)
    apart = np.argwhere(np.triu(np.isnan(pairs.value) & np.outer(filled, filled), k=1))
    if unseen is None and len(apart):
        first, second = (counts.name_group(int(group)) for group in apart[0])
        unseen = f"({first}) against ({second}), which have no class in common"
    if np.isnan(pairs.value).all():
        return Gap(None, unseen=unseen)
    ends = divmod(int(np.nanargmax(pairs.value)), len(counts.groups))
    return replace(_gap(pairs, *map(counts.name_group, ends)), unseen=unseen)


def surest_ends(name: str, counts: Counts, alpha: float) -> tuple[str, str]:
    """Name the best and the worst end of the part of a gap that is proven.

    The ends of the gap itself are often the smallest cells, which prove nothing.
    """
    if name == "condition_gap":
        lows = adjusted_pairs(*counts.effective(pooled=True), alpha=alpha).low
        best, worst = divmod(int(np.nanargmax(lows)), len(counts.groups))
        return counts.name_group(best), counts.name_group(worst)
    hits, totals = _selections(counts) if name.startswith("dp_") else counts.effective()
    if not name.endswith("_within_class"):
        hits, totals = hits.reshape(1, -1), totals.reshape(1, -1)
    best, worst = _surest_ends(hits, totals, alpha)
    return counts.name_cell(best), counts.name_cell(worst)


GAPS: dict[str, Measure] = {
    "condition_gap": condition_gap,
    "eo_gap": eo_gap,
    "dp_gap": dp_gap,
    "eo_gap_within_class": eo_gap_within_class,
    "dp_gap_within_class": dp_gap_within_class,
}
