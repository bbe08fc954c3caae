"""Two sets of rows, weighted so that both have the same mix of something else."""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from ifef.core.arrays import Bools, Floats, Ints
from ifef.stats.bounds import common_weights
from ifef.stats.intervals import ALPHA, ratio


@dataclass(frozen=True, eq=False)
class Side:
    """Rows in stratum order, with weights that sum to 1."""

    rows: Ints
    weights: Floats
    sizes: Ints
    """The rows of each stratum."""

    def mean(self, values: Floats) -> Floats:
        """Return the weighted mean of this side's rows of (N, ...) values."""
        return np.asarray(self.weights @ values[self.rows])

    def error(self, values: Floats) -> tuple[Floats, int]:
        """Return the sampling variance of that mean, and its degrees of freedom."""
        own = values[self.rows].T
        means = np.add.reduceat(own, np.cumsum(self.sizes) - self.sizes, axis=-1) / self.sizes
        squares = ((own - np.repeat(means, self.sizes, axis=-1)) ** 2).sum(axis=-1)
        freedom = len(self.rows) - len(self.sizes)
        return ratio(squares, freedom) * (self.weights @ self.weights), freedom


def match_sides(first: Bools, second: Bools, strata: Ints) -> tuple[Side, Side] | None:
    """Give two sets the same Mantel-Haenszel mix of the strata that both hold, if there are any."""
    counts = [np.bincount(strata[each], minlength=strata.max() + 1) for each in (first, second)]
    mix = common_weights(counts[0].astype(float), counts[1].astype(float))
    if np.isnan(mix).any():
        return None

    def side(chosen: Bools, sizes: Ints) -> Side:
        rows = np.flatnonzero(chosen & (mix > 0)[strata])
        rows = rows[np.argsort(strata[rows], kind="stable")]
        return Side(rows, mix[strata[rows]] / sizes[strata[rows]], sizes[mix > 0])

    return side(first, counts[0]), side(second, counts[1])


def welch(difference: Floats, errors: list[tuple[Floats, int]]) -> tuple[Floats, Floats]:
    """Return the two-sided p-value and 95% margin of a difference with independent errors.

    Both are NaN where a variance could not be estimated.
    """
    variance = np.sum([each for each, _ in errors], axis=0)
    spread = np.sum([ratio(each**2, freedom) for each, freedom in errors], axis=0)
    freedom = ratio(variance**2, spread)
    p_value = 2 * stdtr(freedom, -np.abs(ratio(difference, np.sqrt(variance))))
    return np.asarray(p_value), np.asarray(stdtrit(freedom, 1 - ALPHA / 2) * np.sqrt(variance))
