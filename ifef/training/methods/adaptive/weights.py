"""Cell weights that follow the gaps seen on held-out images.

With scores that estimate P(class, group | image), the best rule under a loss weighted by cell
predicts the class with the largest Σ_group weight · score. So weights change with no refit, and
the model needs no attribute when it predicts.
"""

import numpy as np
from scipy.special import softmax

from ifef.core.arrays import Floats, Ints
from ifef.stats.intervals import ratio
from ifef.training.fitting.heads import cross_entropy

_PRIOR_ROWS = 40
"""A cell's accuracy is pulled toward what its class and group predict, by this many rows."""
_ROUNDS = 60
_MOST_LOG_WEIGHT = 2.0
"""A cell of wrong labels never improves, and must not take the model over."""


def class_scores(scores: Floats, weights: Floats) -> Floats:
    """Combine (..., K · G) cell scores into (..., K) class scores under (K, G) weights."""
    return np.asarray((scores.reshape(*scores.shape[:-1], *weights.shape) * weights).sum(axis=-1))


def calibrating_scale(scores: Floats, labels: Ints) -> float:
    """Return the factor that makes (N, K) scores the likeliest logits."""
    from scipy.optimize import minimize_scalar

    # The upper bound holds where the held-out images are all right, and any factor fits better.
    best = minimize_scalar(
        lambda log_scale: cross_entropy(np.exp(log_scale) * scores, labels).mean(),
        bounds=(0.0, np.log(15 / max(float(np.ptp(scores, axis=1).mean()), 1e-6) + 2)),
        method="bounded",
    )
    return float(np.exp(best.x))


def shrunken_accuracy(right: Floats, cells: Ints, shape: tuple[int, int]) -> Floats:
    """Return each (K, G) cell's mean of ``right``, shrunken. An empty cell gets the prediction."""
    sizes = np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)
    sums = np.bincount(cells, right, minlength=sizes.size).reshape(shape)
    by_class = ratio(sums.sum(axis=1), sizes.sum(axis=1), otherwise=float(right.mean()))[:, None]
    lift = ratio((sums - sizes * by_class).sum(axis=0), sizes.sum(axis=0), otherwise=0)
    return np.asarray((sums + _PRIOR_ROWS * (by_class + lift)) / (sizes + _PRIOR_ROWS))


def adapt_weights(
    scores: Floats, cells: Ints, shape: tuple[int, int], *, pressure: float
) -> Floats:
    """Return (K, G) weights with ln(weight) = pressure · (mean accuracy − the cell's accuracy).

    ``scores`` must be held out. Accuracy is smoothed by a softmax, twice as sharp as a calibrated
    one, so that a single image near the boundary cannot swing a small cell.
    """
    labels, logs = cells // shape[1], np.zeros(shape)
    sharpness = 2 * calibrating_scale(class_scores(scores, np.ones(shape)), labels)
    # A cell's accuracy rises by at most about 0.3 for each unit of its log weight.
    damping = 1 / (2 + 0.4 * pressure)
    for _ in range(_ROUNDS if pressure else 0):
        weights = np.exp(logs) / np.exp(logs).ravel()[cells].mean()
        chances = softmax(sharpness * class_scores(scores, weights), axis=1)
        accuracy = shrunken_accuracy(chances[np.arange(len(labels)), labels], cells, shape)
        wanted = np.clip(
            pressure * (accuracy.mean() - accuracy), -_MOST_LOG_WEIGHT, _MOST_LOG_WEIGHT
        )
        logs += damping * (wanted - logs)
    return np.asarray(np.exp(logs) / np.exp(logs).ravel()[cells].mean())
