"""Features from several late layers of a backbone, weighted toward the middle of the image."""

from typing import Any

import numpy as np

from ifef.core.arrays import Floats

_WINDOW = 0.22
"""The deviation of the weights, as a share of the side."""
_FLOOR = 0.03
"""The least weight, against 1 in the middle, so that an object near an edge still counts."""


def centre_weights(side: int) -> Floats:
    """Return (side, side) weights that fall off from the middle and have a mean of 1."""
    offsets = (np.arange(side) + 0.5) / side - 0.5
    weights = np.exp(-(offsets[:, None] ** 2 + offsets**2) / (2 * _WINDOW**2)) + _FLOOR
    return np.asarray(weights / weights.mean(), dtype=np.float32)


def pool_late_layers(network: Any) -> Any:
    """Return one vector from three rectifiers: the last, the third last, and the last finer one.

    The last layer is fitted to ImageNet's own classes, and the earlier two keep what it drops.
    Each part has unit length, which takes out the weaker response to a dark photo.
    """
    import keras
    from keras import layers

    maps = [layer.output for layer in network.layers if isinstance(layer, layers.ReLU)]
    finer = [each for each in maps if each.shape[1] > maps[-1].shape[1]]
    parts = []
    for each in {id(each): each for each in (*finer[-1:], *maps[-3:-2], maps[-1])}.values():
        weighted = keras.ops.cast(each, "float32") * centre_weights(each.shape[1])[None, ..., None]
        pooled = layers.GlobalAveragePooling2D(dtype="float32")(weighted)
        parts.append(layers.UnitNormalization(dtype="float32")(pooled))
    return layers.Concatenate(dtype="float32")(parts)
