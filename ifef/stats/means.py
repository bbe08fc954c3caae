"""Limits on the mean of counts, such as false alarms a photo, which come in bursts."""

import numpy as np
from scipy.special import gammaincinv, stdtrit

from ifef.core.arrays import Floats, Ints
from ifef.stats.bounds import Rate
from ifef.stats.intervals import ALPHA, ratio, z_score


def mean_counts(counts: Ints | Floats, index: Ints, size: int, *, tail: float = ALPHA / 2) -> Rate:
    """Return the mean count in each of ``size`` sets. ``index`` gives each row's set.

    These are Fay and Feuer's (1997) gamma limits, with each row's count as its weight: the upper
    limit allows for one more row of nearly twice the set's largest count, which a sample of bursts
    may well have missed. They are never narrower than Poisson's. An empty set is NaN.

    >>> found = mean_counts(np.zeros(100), np.zeros(100, int), 1)
    >>> [round(float(part[0]), 4) for part in found]
    [0.0, 0.0, 0.0373]
    """
    values = np.asarray(counts, float)
    weights = (None, values, values**2)
    n, total, squares = (np.bincount(index, each, size).astype(float) for each in weights)
    burst = np.ones(size)
    np.maximum.at(burst, index, 2 * values - 1)
    freedom = np.maximum(n - 1, 1)
    spread = np.maximum((squares - ratio(total**2, n, otherwise=0)) * n / freedom, total)
    student = (stdtrit(freedom, tail) / z_score(tail)) ** 2

    def limit(mean: Floats, variance: Floats, chance: float) -> Floats:
        scale = ratio(variance * student, mean, otherwise=1)
        return ratio(np.nan_to_num(scale * gammaincinv(mean / scale, chance)), n)

    low, high = limit(total, spread, tail), limit(total + burst, spread + burst**2, 1 - tail)
    return Rate(ratio(total, n), low, high)
