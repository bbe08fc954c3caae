"""Confidence limits for the area under a ROC curve."""

import numpy as np
from numpy.typing import ArrayLike

from ifef.core.arrays import Floats
from ifef.stats.intervals import ALPHA, ratio, z_score


def auc_variance(auc: ArrayLike, positives: ArrayLike, negatives: ArrayLike) -> Floats:
    """Return Hanley and McNeil's variance, in Newcombe's (2006) symmetric form."""
    area, m, n = (np.asarray(each, float) for each in (auc, positives, negatives))
    shared = np.maximum((m + n) / 2 - 1, 0) * ((1 - area) / (2 - area) + area / (1 + area))
    return ratio(area * (1 - area) * (1 + shared), m * n)


def auc_limits(auc: Floats, positives: Floats, negatives: Floats) -> tuple[Floats, Floats]:
    """Return the ends of the true values that lie within z of their own deviations from ``auc``.

    As Wilson's interval does, this 95% interval keeps its width where the sample's area is 1.
    """
    z = z_score(ALPHA / 2)
    inside, outside = np.stack([auc, auc]), np.stack([auc * 0, auc * 0 + 1])
    for _ in range(30):
        middle = (inside + outside) / 2
        fits = (middle - auc) ** 2 <= z**2 * auc_variance(middle, positives, negatives)
        inside, outside = np.where(fits, middle, inside), np.where(fits, outside, middle)
    return inside[0], inside[1]
