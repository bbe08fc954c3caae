"""How many more images, of which cells, would settle an undecided gate."""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ifef.audit.cells.counts import CellCounts
from ifef.audit.cells.views import View
from ifef.core.arrays import Bools, Floats, Ints
from ifef.stats.additive import shrink
from ifef.stats.intervals import ratio

_SIZES = np.geomspace(4, 100_000, 63)
_CHANCE = 0.8
_MOST_TRIALS, _FEWEST_TRIALS = 25, 5
_TRIAL_BUDGET = 100
"""Trials times the cost of one, in views. Many cells get fewer, as their noise averages out."""
_CELLS_A_VIEW = 400
_LEAST_KEPT = 0.25
"""The part of a group's difference that is taken to be real even where it could all be luck."""


class Need(NamedTuple):
    """Sets of cells, some of which are each to be topped up to one size."""

    sets: Ints
    """(K × G,) the set of each cell."""
    wanted: Bools
    """For each set, whether to top it up."""


class Sample(NamedTuple):
    """Imagined new rows, as (K, G) tables."""

    n: Ints
    correct: Ints
    predicted: Ints


def images_to_settle(
    counts: CellCounts,
    views: Sequence[View],
    needs: Sequence[Need],
    settles: Callable[[Sample], bool],
    *,
    truth: Floats,
    seed: int,
) -> Ints | None:
    """Return the (K, G) images to add, or None if even 100,000 a set would not do.

    The size is the smallest at which four simulated collections in five get a verdict, if the
    (K, G) accuracies ``truth`` hold. New images count as independent.
    """
    totals = counts.effective()[1]
    cost = len(views) + sum(view.n.size for view in views) / _CELLS_A_VIEW
    trials = int(np.clip(5 * round(_TRIAL_BUDGET / cost / 5), _FEWEST_TRIALS, _MOST_TRIALS))
    spare = round((1 - _CHANCE) * trials)
    # New rows come in the usual mix of classes and groups, wherever the choice is free.
    mix = (np.outer(totals.sum(axis=1) + 1, totals.sum(axis=0) + 1) * counts.judged).ravel()

    def missing(size: float) -> Ints:
        extra = np.zeros(totals.size)
        for sets, wanted in sorted(needs, key=lambda need: -len(need.wanted)):
            short = np.maximum(size - np.bincount(sets, totals.ravel() + extra, len(wanted)), 0)
            extra += (
                mix * ratio(short * wanted, np.bincount(sets, mix, len(wanted)), otherwise=0)[sets]
            )
        whole = np.diff(np.rint(np.cumsum(extra)), prepend=0)
        return whole.astype(np.int64).reshape(totals.shape)

    def enough(size: float) -> bool:
        extra, unsettled = missing(size), 0
        if not extra.any():
            return False
        for trial in range(trials):
            correct = np.random.default_rng([seed, trial]).binomial(extra, truth)
            unsettled += not settles(Sample(extra, correct, _predicted(counts, extra, correct)))
            if unsettled > spare or trial + 1 - unsettled >= trials - spare:
                break
        return unsettled <= spare

    first = bisect_left(_SIZES, True, key=enough)
    return missing(_SIZES[first]) if first < len(_SIZES) else None


def endless_sample(counts: CellCounts, truth: Floats) -> Sample:
    """Return so many rows, in the audit's own mix, that a metric reads as it would on ``truth``."""
    extra = (counts.n * 10_000 + 1_000) * counts.judged
    correct = np.rint(extra * truth).astype(np.int64)
    return Sample(extra, correct, _predicted(counts, extra, correct))


def _predicted(counts: CellCounts, extra: Ints, correct: Ints) -> Ints:
    """Deal the new mistakes out to the other classes, as often as each is now wrongly given."""
    lure = (counts.predicted - counts.hits).sum(axis=1, keepdims=True) + 1.0
    wrong = ratio(extra - correct, lure.sum() - lure, otherwise=0)
    return np.asarray(correct + np.rint(lure * (wrong.sum(axis=0) - wrong)).astype(np.int64))


def likely_accuracies(counts: CellCounts, views: Sequence[View]) -> Floats:
    """Return a guess at the (K, G) true accuracies.

    From each class's accuracy, add the effect of each view's groups and then of its cells. An
    effect counts as far as it stands out from the luck of that many sets: taking the widest gap at
    its word would put many an even model at the limit, which no amount of data settles.
    """
    hits, totals = (part.ravel() for part in counts.effective())
    classes = np.arange(len(totals)) // len(counts.groups)
    fitted = shrink(*(part.sum(axis=1) for part in counts.effective()))[classes]
    variance = totals * np.maximum(fitted * (1 - fitted), 0.02)
    for pooled in (True, False):
        for view in views:
            sets = view.cell_of % len(view.groups) if pooled else view.cell_of
            n = np.bincount(sets, totals)
            peers = n.sum() if pooled else np.repeat(np.bincount(classes, totals), len(view.groups))
            effect = ratio(np.bincount(sets, hits - totals * fitted), n, otherwise=0)
            luck = ratio(np.bincount(sets, variance), n**2, otherwise=0)
            luck *= np.maximum(1 - ratio(n, peers, otherwise=1), 0)
            doubtful = ratio(2 * np.log(len(n) + 1) * luck, effect**2, otherwise=1)
            least = _LEAST_KEPT * (pooled and len(view.groups.levels) == 1)
            kept = np.maximum(1 - doubtful**2, least)
            fitted = fitted + (kept * effect)[sets]
    return np.asarray(np.clip(fitted, 0, 1)).reshape(counts.n.shape)
