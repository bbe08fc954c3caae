"""Bounds on the range of many rates, and on differences with the class mix held equal.

The observed range of noisy rates is biased upward, and a bootstrap adds that bias again. These
functions bound pairwise differences instead (Newcombe 1998). The upper bound needs no correction
for the number of pairs, since the truly extreme pair is among them. The lower bound does.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ifef.core.arrays import Floats, Ints
from ifef.stats.intervals import ALPHA, clopper_pearson, inner_tail, ratio, wilson

_ALL_PAIRS_UP_TO = 64


class Rate(NamedTuple):
    """Rates with their lower and upper limits."""

    value: Floats
    low: Floats
    high: Floats

    @classmethod
    def wilson(cls, hits: Floats, totals: Floats, tail: float) -> "Rate":
        """Use Wilson's limits."""
        return cls(ratio(hits, totals), *wilson(hits, totals, tail=tail))

    @classmethod
    def exact(cls, hits: Floats, totals: Floats, tail: float | Floats) -> "Rate":
        """Use Clopper and Pearson's limits."""
        return cls(ratio(hits, totals), *clopper_pearson(hits, totals, tail=tail))

    def at(self, *index: Any) -> "Rate":
        """Index the rates and their limits alike."""
        return Rate(self.value[index], self.low[index], self.high[index])


def difference(first: Rate, second: Rate) -> Rate:
    """Return Newcombe's limits on ``first − second``, for independent rates."""
    value = first.value - second.value
    return Rate(
        value,
        value - np.hypot(first.value - first.low, second.high - second.value),
        value + np.hypot(first.high - first.value, second.value - second.low),
    )


def largest(values: Floats, axis: int | tuple[int, ...] | None = 0) -> Floats:
    """Return the maximum of the defined values, or NaN where there is none."""
    return np.asarray(np.fmax.reduce(values, axis=axis, initial=np.nan))


def least(values: Floats, axis: int | tuple[int, ...] | None = 0) -> Floats:
    """Return the minimum of the defined values, or NaN where there is none."""
    return np.asarray(np.fmin.reduce(values, axis=axis, initial=np.nan))


def range_bounds(hits: Floats, totals: Floats, *, alpha: float = ALPHA) -> Rate:
    """Bound the highest minus the lowest true rate, for each row of (R, G) disjoint cells.

    Each bound is one-sided: the lower at ``alpha``, the upper at 5%. Empty cells are left out,
    and a row with fewer than two others is NaN.

    >>> bounds = range_bounds(np.array([[110.0] + [170] * 19]), np.full((1, 20), 200.0))
    >>> [round(float(part[0]), 4) for part in bounds]
    [0.3, 0.1926, 0.3688]
    """
    filled = np.count_nonzero(totals, axis=1)[:, None]
    count = np.maximum(filled, 2)
    loose = Rate.wilson(hits, totals, ALPHA)
    value = largest(loose.value, axis=1) + largest(-loose.value, axis=1)
    low = np.zeros(len(hits))
    # Exact limits are slow, and prove nothing in a row where narrower ones prove nothing.
    pooled = Rate.wilson(_others(hits), _others(totals), ALPHA)
    hope = np.fmax(_over_pairs(loose, upper=False), largest(difference(pooled, loose).low, axis=1))
    if len(rows := np.flatnonzero(hope > 0)):
        low[rows] = _proven_range(hits[rows], totals[rows], count[rows], alpha)
    parts = (value, low, _over_pairs(loose, upper=True))
    return Rate(*(np.where(filled[:, 0] >= 2, part, np.nan) for part in parts))


def _proven_range(hits: Floats, totals: Floats, count: Ints, alpha: float) -> Floats:
    tight = Rate.exact(hits, totals, alpha / (2 * count * (count - 1)))
    # The rest pooled cannot beat the best cell, and they show up one bad cell much sooner.
    tail = alpha / (2 * count)
    rest = Rate.exact(_others(hits), _others(totals), tail)
    lone = largest(difference(rest, Rate.exact(hits, totals, tail)).low, axis=1)
    return np.asarray(np.fmax(np.fmax(_over_pairs(tight, upper=False), lone), 0))


def _others(counts: Floats) -> Floats:
    return np.asarray(np.maximum(counts.sum(axis=1, keepdims=True) - counts, 0))


def _over_pairs(rates: Rate, *, upper: bool) -> Floats:
    """Return, for each row, the largest upper or lower limit on a difference of two cells."""
    rows, count = rates.value.shape
    if count > _ALL_PAIRS_UP_TO:
        return np.array([_over_contenders(rates.at(row), upper=upper) for row in range(rows)])
    first, second = np.nonzero(~np.eye(count, dtype=bool))
    pairs = difference(rates.at(..., first), rates.at(..., second))
    return largest(pairs.high if upper else pairs.low, axis=1)


def _over_contenders(rates: Rate, *, upper: bool) -> float:
    """Do the same for one long row, skipping cells that others beat on both rate and width."""
    above, below = rates.high - rates.value, rates.value - rates.low
    first = _contenders(rates.value, above if upper else -below)[:, None]
    second = _contenders(-rates.value, below if upper else -above)[None, :]
    pairs = difference(rates.at(first), rates.at(second))
    limits = np.where(first == second, np.nan, pairs.high if upper else pairs.low)
    return float(largest(limits, axis=None))


def _contenders(gain: Floats, bonus: Floats) -> Ints:
    """Return the two outer Pareto fronts. The second stands in when a cell would meet itself."""
    left = np.flatnonzero(~np.isnan(gain))
    left = left[np.lexsort((-bonus[left], -gain[left]))]
    fronts = []
    for _ in range(2):
        best_before = np.maximum.accumulate(np.append(-np.inf, bonus[left]))[:-1]
        on_front = bonus[left] > best_before
        fronts.append(left[on_front])
        left = left[~on_front]
    return np.concatenate(fronts)


def common_weights(totals_a: Floats, totals_b: Floats) -> Floats:
    """Return Mantel–Haenszel weights over the strata on axis 0, or NaN where none is shared."""
    weights = ratio(totals_a * totals_b, totals_a + totals_b, otherwise=0)
    return ratio(weights, weights.sum(axis=0))


def standardise(hits: Floats, totals: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Pool the strata on axis 0 with these weights. Return effective hits and size (0 if none)."""
    rate = np.nansum(weights * ratio(hits, totals), axis=0)
    size = ratio(1, np.nansum(ratio(weights**2, totals), axis=0), otherwise=0)
    return np.clip(rate, 0, 1) * size, size


def adjusted_pairs(hits: Floats, totals: Floats, *, alpha: float = ALPHA) -> Rate:
    """Bound each group's accuracy minus each other's, with the class mix held equal.

    Takes (K, G) counts and returns (G, G) arrays: NaN on the diagonal, and for a pair with no
    class in common. The lower limits that are positive hold together, at ``alpha``. One that
    cannot be the largest is not worked out, and is 0.
    """
    pooled_hits, sizes = _standardise_pairs(hits, totals)
    own = Rate.wilson(pooled_hits, sizes, ALPHA)
    pairs = difference(own, Rate(*(part.T for part in own)))
    first, second = np.nonzero(pairs.low > 0)
    if not len(first):
        return pairs
    count = np.count_nonzero(totals.sum(axis=0))
    tail = alpha / (2 * count * (count - 1))

    def lows(limits: Callable[[Floats, Floats, float], Rate], tail: float, chosen: Any) -> Floats:
        ahead, behind = (first[chosen], second[chosen]), (second[chosen], first[chosen])
        return difference(
            limits(pooled_hits[ahead], sizes[ahead], tail),
            limits(pooled_hits[behind], sizes[behind], tail),
        ).low

    # Exact limits are slow, so narrower ones first pick the pairs that might beat a good one.
    hopes = lows(Rate.wilson, inner_tail(tail), slice(None))
    contenders = hopes >= max(lows(Rate.exact, tail, [hopes.argmax()])[0], 0)
    pairs.low[first, second] = 0
    pairs.low[first[contenders], second[contenders]] = lows(Rate.exact, tail, contenders)
    return pairs


def _standardise_pairs(hits: Floats, totals: Floats) -> tuple[Floats, Floats]:
    """Return (G, G) arrays: ``standardise`` of each group, at its common weights with another."""
    rates, inverse = ratio(hits, totals, otherwise=0), ratio(1, totals, otherwise=0)
    # n₁n₂ / (n₁ + n₂) is 1 / (1/n₁ + 1/n₂), which an empty cell's infinity turns into 0.
    apart = ratio(1, totals, otherwise=np.inf)
    total, right, variance = np.empty((3, totals.shape[1], totals.shape[1]))
    for group in range(totals.shape[1]):
        weights = 1 / (apart[:, group, None] + apart)
        weights[:, group] = 0
        total[group] = weights.sum(axis=0)
        right[group] = np.einsum("k,kg->g", rates[:, group], weights)
        variance[group] = np.einsum("k,kg,kg->g", inverse[:, group], weights, weights)
    sizes = ratio(total**2, variance, otherwise=0)
    return np.clip(ratio(right, total, otherwise=0), 0, 1) * sizes, sizes
