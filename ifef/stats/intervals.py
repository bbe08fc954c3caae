"""Confidence limits for one rate, and corrections for many tests.

Every function takes arrays. A ``tail`` is the probability left out on one side, so 0.025 gives a
two-sided 95% interval. Counts need not be whole, which lets callers pass effective sizes.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, ndtr, ndtri

from ifef.core.arrays import Floats
from ifef.core.estimates import Estimate

ALPHA = 0.05


def z_score(tail: float) -> float:
    """Return the normal quantile that leaves ``tail`` above it."""
    return float(-ndtri(tail))


def ratio(top: ArrayLike, bottom: ArrayLike, *, otherwise: float = np.nan) -> Floats:
    """Divide, giving ``otherwise`` where the denominator is zero."""
    top, bottom = np.asarray(top, float), np.asarray(bottom, float)
    quotient = np.full(np.broadcast(top, bottom).shape, otherwise, dtype=float)
    return np.asarray(np.divide(top, bottom, out=quotient, where=bottom != 0))


def wilson(hits: ArrayLike, totals: ArrayLike, *, tail: float = ALPHA / 2) -> tuple[Floats, Floats]:
    """Return Wilson's (1927) score limits. An empty group gets (0, 1): nothing is ruled out.

    >>> [round(float(limit), 4) for limit in wilson(3, 3)]
    [0.4385, 1.0]
    """
    x, n = np.asarray(hits, float), np.asarray(totals, float)
    z = z_score(tail)
    centre = (x + z**2 / 2) / (n + z**2)
    spread = np.maximum(x * (n - x), 0) / np.where(n > 0, n, 1)
    radius = z * np.sqrt(spread + z**2 / 4) / (n + z**2)
    return np.where(x <= 0, 0.0, centre - radius), np.where(x >= n, 1.0, centre + radius)


def clopper_pearson(
    hits: ArrayLike, totals: ArrayLike, *, tail: float | Floats = ALPHA / 2
) -> tuple[Floats, Floats]:
    """Return exact binomial limits, which hold in the far tails where Wilson's do not."""
    x, n = np.asarray(hits, float), np.asarray(totals, float)
    low = betaincinv(np.where(x > 0, x, 1), n - x + 1, tail)
    high = 1 - betaincinv(np.where(x < n, n - x, 1), x + 1, tail)
    return np.where(x > 0, low, 0.0), np.where(x < n, high, 1.0)


def inner_tail(tail: float) -> float:
    """Return a tail at which Wilson's limits lie inside the exact ones at ``tail``.

    It divides z by √2, since the deviance of a rate is at most twice its chi-square.
    """
    return float(ndtr(ndtri(tail) / np.sqrt(2)))


def rates(hits: ArrayLike, totals: ArrayLike, *, design_effect: ArrayLike = 1.0) -> list[Estimate]:
    """Return each ``hits / totals`` with its 95% Wilson interval, flattened.

    A rate of no rows is undefined. ``design_effect`` divides the counts, for related rows.
    """
    values = ratio(hits, totals)
    low, high = wilson(np.divide(hits, design_effect), np.divide(totals, design_effect))
    columns = (column.ravel().tolist() for column in (values, low, high))
    return [
        Estimate(value, lower, upper) if value == value else Estimate(None)
        for value, lower, upper in zip(*columns, strict=True)
    ]


def rate(hits: float, total: float, *, design_effect: float = 1.0) -> Estimate:
    """Return one rate with its 95% Wilson interval."""
    return rates(hits, total, design_effect=design_effect)[0]


def holm(p_values: ArrayLike) -> Floats:
    """Return Holm's adjusted p-values, which bound the chance of any false finding."""
    p = np.asarray(p_values, float)
    order = np.argsort(p, kind="stable")
    adjusted = np.empty_like(p)
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.asarray(np.minimum(adjusted, 1.0))
