"""What a cell's class and group predict for it, and estimates shrunken toward a prediction."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from ifef.core.arrays import Floats
from ifef.stats.intervals import ratio

_NEWTON_STEPS = 8


class Expectation(NamedTuple):
    """Each cell's predicted accuracy, and the number of images that the prediction is worth."""

    rate: Floats
    size: Floats


def fit_two_way(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Fit row effect + column effect by weighted least squares.

    Return the fitted values and their variances, for weights that are inverse variances.
    """
    if values.shape[1] > values.shape[0]:
        fitted, variance = fit_two_way(values.T, weights.T)
        return fitted.T, variance.T
    # Eliminating the row effects leaves a system the size of the shorter side.
    row_variance = ratio(1, weights.sum(axis=1, keepdims=True), otherwise=0)
    mix = weights * row_variance
    row_means = (mix * values).sum(axis=1, keepdims=True)
    system = np.diag(weights.sum(axis=0)) - weights.T @ mix
    inverse = np.linalg.pinv(system, rcond=1e-10, hermitian=True)
    columns = inverse @ (weights * (values - row_means)).sum(axis=0)
    spread = mix @ inverse
    contrast = np.diag(inverse) - 2 * spread + (spread * mix).sum(axis=1, keepdims=True)
    return row_means + columns - (mix @ columns)[:, None], row_variance + contrast


def _fit_log_odds(hits: Floats, totals: Floats) -> tuple[Floats, Floats, Floats]:
    """Fit the logistic model. Return its fitted log-odds, working values and weights."""
    # Half an image each way for a class keeps the fit finite when the class is never wrong.
    extra = ratio(totals, totals.sum(axis=1, keepdims=True), otherwise=0)
    hits, totals = hits + extra / 2, totals + extra
    observed = ratio(hits, totals, otherwise=0)
    fitted: Floats = logit((hits + 0.5) / (totals + 1))
    for _ in range(_NEWTON_STEPS):
        rate = expit(np.clip(fitted, -15, 15))
        weights = totals * rate * (1 - rate)
        working = logit(rate) + (observed - rate) / (rate * (1 - rate))
        fitted = fit_two_way(working, weights)[0]
    return fitted, working, weights


def _leave_out(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Return each cell's fit without that cell, and its variance. NaN where nothing predicts it."""
    fitted, variance = fit_two_way(values, weights)
    free = 1 - weights * variance
    free = np.where((free > 1e-6) & (weights > 0), free, np.nan)
    return values - (values - fitted) / free, variance / free


def predict_from_others(hits: Floats, totals: Floats) -> tuple[Expectation, Expectation]:
    """Predict each (K, G) cell from all the others, on two scales.

    A condition may cost every class the same points, or multiply every class's odds of an error.
    Each looks like an interaction on the other's scale, so both predictions are returned.
    """
    fitted, working, weights = _fit_log_odds(hits, totals)
    log_odds, variance = _leave_out(working, weights)
    rate: Floats = expit(log_odds)
    by_odds = Expectation(rate, ratio(1, variance * rate * (1 - rate)))

    typical = np.clip(expit(fitted), 0.01, 0.99)
    observed = ratio(hits, totals, otherwise=0)
    rate, variance = _leave_out(observed, totals / (typical * (1 - typical)))
    rate = np.clip(rate, 0, 1)
    spread = np.maximum(rate * (1 - rate), typical * (1 - typical) / 2)
    return by_odds, Expectation(rate, ratio(spread, variance))


def shrink(hits: Floats, totals: Floats, toward: Floats | None = None) -> Floats:
    """Pull noisy rates toward a prediction, by default the pooled rate.

    The pull is as strong as the spread between cells, less its sampling noise, is small (Lum,
    Zhang and Bower 2022). It understates a lone bad cell, so it never decides anything.

    >>> shrink(np.array([45.0, 40, 30]), np.full(3, 50.0)).round(4)
    array([0.8818, 0.7954, 0.6228])
    """
    filled = totals > 0
    observed = hits[filled] / totals[filled]
    pooled = hits.sum() / totals.sum()
    centre = np.full(totals.shape, pooled) if toward is None else toward
    if len(observed) < 2:
        return centre
    sampling = np.mean(observed * (1 - observed) / totals[filled])
    spread = np.var(observed - centre[filled], ddof=1) - sampling
    if spread <= 0:
        return centre
    strength = max(pooled * (1 - pooled) / spread - 1, 0)
    return np.where(filled, ratio(hits + strength * centre, totals + strength), centre)


def likely_rates(hits: Floats, totals: Floats) -> Floats:
    """Return a best guess at each (K, G) cell's true accuracy, empty cells included."""
    by_class = shrink(hits.sum(axis=1), totals.sum(axis=1))[:, None]
    lift = ratio((hits - totals * by_class).sum(axis=0), totals.sum(axis=0), otherwise=0)
    return shrink(hits, totals, np.clip(by_class + lift, 0, 1))
