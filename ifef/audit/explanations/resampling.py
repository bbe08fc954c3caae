"""Intervals for statistics of a sample, in which related images count as one unit."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from ifef.audit.explanations.sampling import SampledRows
from ifef.core.arrays import Bools, Floats, Ints, ranks_within
from ifef.core.estimates import Estimate, defined
from ifef.stats.intervals import ALPHA

_FOLDS = 40
"""Enough for a t quantile within 3% of the normal one."""


@dataclass(frozen=True)
class Spread:
    """A value with its standard error, which is NaN where it cannot be estimated."""

    value: float
    error: float
    freedom: int

    def estimate(self, least: float = 0.0, most: float = 1.0) -> Estimate:
        """Return the 95% t interval, cut to the values that are possible."""
        radius = stdtrit(self.freedom, 1 - ALPHA / 2) * self.error if self.freedom > 0 else np.nan
        low, high = np.clip([self.value - radius, self.value + radius], least, most)
        return Estimate.of(self.value, low, high)

    def p_value(self) -> float | None:
        """Return the two-sided p-value for a true value of zero."""
        if self.freedom < 1 or not self.error > 0:
            return None
        return defined(2 * stdtr(self.freedom, -abs(self.value) / self.error))


def mean_spread(values: Floats, units: Ints) -> Spread:
    """Return a mean with its cluster-robust error. With a unit a value, that is Student's."""
    count = len(np.unique(units))
    mean = float(values.mean()) if len(values) else np.nan
    if count < 2:
        return Spread(mean, np.nan, 0)
    sums = np.bincount(units, values - mean)
    error = np.sqrt(np.sum(sums**2) * count / (count - 1)) / len(values)
    return Spread(mean, float(error), count - 1)


def jackknife(
    statistic: Callable[[Bools], Floats], sample: SampledRows, members: list[Bools]
) -> list[Spread]:
    """Return each value of ``statistic(rows kept)`` with its delete-a-group jackknife error.

    ``members`` holds the rows that each value is about, which set its degrees of freedom. A
    bootstrap would not do: repeating rows inflates R² and lowers the cosine of mean maps.
    """
    folds: Ints
    if sample.clusters is None:
        # Dealing each cell's images round spreads every cell over as many folds as it can fill.
        folds = np.argsort(np.argsort(sample.cells, kind="stable")) % _FOLDS
    else:
        folds = sample.units % _FOLDS
    count = int(folds.max()) + 1
    values = statistic(np.ones(len(sample), dtype=bool))
    others = np.array([statistic(folds != fold) for fold in range(count)])
    errors = np.sqrt((count - 1) * others.var(axis=0))
    return [
        Spread(float(value), float(error), len(np.unique(folds[rows])) - 1)
        for value, error, rows in zip(values, errors, members, strict=True)
    ]


def shuffled_within(labels: Ints, rng: np.random.Generator) -> Ints:
    """Return a random permutation of the rows that keeps each in its own class."""
    mixed = rng.permutation(len(labels))
    by_class = mixed[np.argsort(labels[mixed], kind="stable")]
    return np.asarray(by_class[np.searchsorted(labels[by_class], labels) + ranks_within(labels)])
