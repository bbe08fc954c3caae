"""The accuracy that low light costs, for each class and for all at an equal mix."""

import numpy as np

from ifef.audit.cells.counts import CellCounts
from ifef.core.arrays import Floats
from ifef.core.estimates import Estimate
from ifef.core.evidence.predictions import Predictions
from ifef.stats.contrasts import Contrasts


def low_light_drops(
    predictions: Predictions, counts: CellCounts, *, pooled: bool = False
) -> list[Estimate]:
    """Return the accuracy in high light minus that in low: for each class, or one for all."""
    parts = _by_lighting(predictions, counts)
    return Contrasts(*(part[:, None] if pooled else part[None] for part in parts)).costs()


def _by_lighting(predictions: Predictions, counts: CellCounts) -> list[Floats]:
    """Return each class's effective hits and size in low light, then in high. Zero if unknown."""
    size = len(counts.classes)
    lighting = predictions.attributes.get("lighting")
    if lighting is None or not {"low", "high"} <= set(lighting.levels):
        return [np.zeros(size)] * 4
    classes, effect = counts.index // len(counts.groups), counts.class_effect
    return [
        np.bincount(classes[rows & counted], minlength=size) / effect
        for rows in (lighting.codes == lighting.levels.index(level) for level in ("low", "high"))
        for counted in (predictions.correct, True)
    ]
