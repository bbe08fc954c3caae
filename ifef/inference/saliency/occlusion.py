"""Saliency with no gradient: how far covering each part of an image moves the class's log-odds."""

from itertools import product

import numpy as np

from ifef.core.arrays import Floats, Pixels
from ifef.inference.runners.classifier import Classifier
from ifef.inference.saliency.targets import predict_views

_GRID = 8
"""A patch covers two steps of this grid each way."""
_RUNS = (_GRID - 1) ** 2 + 1
"""Passes through the model for each image."""
_TINY = 1e-37


def occlusion_map(classifier: Classifier, view: Pixels, class_index: int) -> Floats:
    """Return the (height, width) map of one result of ``Classifier.resize``."""
    rows, columns = (np.linspace(0, side, _GRID + 1).round().astype(int) for side in view.shape[:2])
    patches = [
        (slice(rows[i], rows[i + 2]), slice(columns[j], columns[j + 2]))
        for i, j in product(range(_GRID - 1), repeat=2)
    ]
    views = np.stack([view] * _RUNS)
    colour = view.mean(axis=(0, 1))
    for covered, patch in zip(views[1:], patches, strict=True):
        covered[patch] = colour
    probabilities = predict_views(classifier, views).astype(np.float64)
    # Summing the other classes keeps the digits that 1 − p loses when the model is sure.
    others = np.delete(probabilities, class_index, axis=1).sum(axis=1)
    log_odds = np.log(probabilities[:, class_index] + _TINY) - np.log(others + _TINY)
    total, covers = np.zeros((2, *view.shape[:2]), np.float32)
    for patch, change in zip(patches, np.abs(log_odds[1:] - log_odds[0]), strict=True):
        total[patch] += change
        covers[patch] += 1
    return np.asarray(total / np.maximum(covers, 1))
