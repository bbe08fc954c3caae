"""Paired changes in a weighted sample whose rows come in related sets."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr, stdtrit

from ifef.core.arrays import Bools, Floats, Ints
from ifef.core.estimates import Estimate
from ifef.stats.intervals import ALPHA, ratio

_IMAGINARY = 2.0
"""Rows that flip, half each way, which stand for what a small sample cannot rule out."""


class Change(NamedTuple):
    """A mean change, or the difference of two, with its standard error."""

    value: float
    error: float
    freedom: float
    reach: float
    """The furthest from zero that it can be."""

    def estimate(self, *, below: float = ALPHA / 2, above: float = ALPHA / 2) -> Estimate:
        """Return it with Student's limits, which leave those tails."""
        low, high = self.value + self.error * stdtrit(self.freedom, [below, 1 - above])
        return Estimate.of(self.value, max(low, -self.reach), min(high, self.reach))

    def p_value(self) -> float:
        """Return the one-sided p-value that it is zero or less."""
        return float(stdtr(self.freedom, -self.value / self.error))


@dataclass(frozen=True, eq=False)
class Changes:
    """Each row's change (−1, 0 or 1), its sampling weight and its cluster.

    The variance is the cluster-robust one of a ratio, so rows of one cluster may be related in
    any way. As in Agresti and Min's (2005) interval, imaginary flips keep it above zero.
    """

    values: Floats
    weights: Floats
    clusters: Ints

    def mean(self, rows: Bools) -> Change:
        """Return the weighted mean of some rows, of which there must be at least one."""
        return self._combined([self.weights * rows])

    def difference(self, rows: Bools, others: Bools, strata: Ints) -> Change | None:
        """Return the mean of some rows less that of others, at an equal mix of the strata.

        Strata count by Mantel and Haenszel's weights. With none on both sides, return None.
        """
        sides = self.matched(rows, others, strata)
        return self._combined(sides) if sides[0].any() else None

    def matched(self, rows: Bools, others: Bools, strata: Ints) -> list[Floats]:
        """Return the weights of the two sides of ``difference``."""
        own, rest = (np.bincount(strata, self.weights * side) for side in (rows, others))
        mix = ratio(own * rest, own + rest, otherwise=0)
        return [
            self.weights * side * ratio(mix, total, otherwise=0)[strata]
            for side, total in ((rows, own), (others, rest))
        ]

    def _combined(self, sides: list[Floats]) -> Change:
        value, floor, inverse_freedom = 0.0, 0.0, 0.0
        influence = np.zeros(self.clusters.max() + 1)
        for sign, weights in zip((1, -1), sides, strict=False):
            shares = weights / weights.sum()
            mean, of_cluster = shares @ self.values, np.bincount(self.clusters, shares)
            # The mean has absorbed a share of each cluster's total (Bell and McCaffrey 2002).
            totals = np.bincount(self.clusters, shares * (self.values - mean))
            influence += sign * totals / np.sqrt(np.maximum(1 - of_cluster, 1e-9))
            size = 1 / np.sum(of_cluster**2)
            value, floor = value + sign * mean, floor + _IMAGINARY / size**2
            inverse_freedom = max(inverse_freedom, 1 / max(size - 1, 1))
        error = float(np.sqrt(influence @ influence + floor))
        return Change(float(value), error, 1 / inverse_freedom, len(sides))
