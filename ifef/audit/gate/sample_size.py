"""How many more images, of which cells, would settle an undecided rule."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ifef.audit.cells.counts import CellCounts
from ifef.core.arrays import Ints
from ifef.stats.additive import likely_rates
from ifef.stats.intervals import ratio

_SIZES = (1, 2, 3, 5, 7, *(step * 10**e for e in range(1, 5) for step in (1, 1.5, 2, 3, 5, 7)))
_CHANCE = 0.8
_MOST_TRIALS = 25
_CELL_TRIALS = 2_000
"""Many cells get fewer trials, since their noise averages out."""


def images_to_settle(
    counts: CellCounts, decided: Callable[[CellCounts], bool], *, seed: int
) -> Ints | None:
    """Return the (K, G) images to add, or None if even 70,000 a cell would not do.

    Every judged cell is topped up to one size: the smallest at which four simulated collections
    in five get a decision, if the accuracies seen so far hold. New images count as independent.
    """
    hits, totals = counts.effective()
    if not totals.any():
        return None
    truth = likely_rates(hits, totals)
    trials = int(np.clip(_CELL_TRIALS // counts.n.size, 3, _MOST_TRIALS))
    spare = round((1 - _CHANCE) * trials)

    def missing(size: float) -> Ints:
        return np.where(counts.judged, np.maximum(np.ceil(size - totals), 0), 0).astype(np.int64)

    def enough(size: float) -> bool:
        rng, extra = np.random.default_rng(seed), missing(size)
        settled = unsettled = 0
        while settled < trials - spare and unsettled <= spare:
            if decided(_with_more(counts, extra, rng.binomial(extra, truth))):
                settled += 1
            else:
                unsettled += 1
        return unsettled <= spare

    first = bisect_left(_SIZES, True, key=enough)
    return missing(_SIZES[first]) if first < len(_SIZES) else None


def _with_more(counts: CellCounts, extra: Ints, extra_hits: Ints) -> CellCounts:
    n = counts.n + extra
    worth = counts.n / counts.cell_effect + extra
    pooled_worth = (counts.n / counts.group_effect + extra).sum(axis=0)
    return replace(
        counts,
        n=n,
        hits=counts.hits + extra_hits,
        cell_effect=ratio(n, worth, otherwise=1),
        group_effect=ratio(n.sum(axis=0), pooled_worth, otherwise=1),
    )
