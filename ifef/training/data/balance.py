"""The weights that say how under-represented a class or a cell is."""

import numpy as np
from numpy.typing import ArrayLike

from ifef.core.arrays import Floats
from ifef.core.errors import InputError


def bias_weights(counts: ArrayLike) -> Floats:
    """Return ``N / (n * C)`` for each count ``n``, where ``C`` counts those above zero.

    Give training images a class for the paper's weights, or images a cell (of any shape) for
    ``bwa-cell``. An even share has weight 1. An empty class or cell has none, and gets NaN.

    >>> bias_weights([300, 100, 0]).round(3).tolist()
    [0.667, 2.0, nan]
    """
    sizes = np.asarray(counts, dtype=np.float64)
    if not np.all(np.isfinite(sizes) & (sizes >= 0)):
        raise InputError(
            "Counts must be finite and not negative.", "Give the images of each class."
        )
    filled = sizes > 0
    weights = np.full(sizes.shape, np.nan)
    weights[filled] = sizes.sum() / (sizes[filled] * filled.sum())
    return weights
