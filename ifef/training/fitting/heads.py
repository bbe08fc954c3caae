"""The paper's classifier, on top of the trunk."""

from typing import Any

import numpy as np
from scipy.special import log_softmax, softmax

from ifef.core.arrays import Floats, Ints
from ifef.core.parallel import slices
from ifef.training.fitting.task import TrainingRun

_VALUES_AT_ONCE = 2**20
"""How many activation values go through a top in one call, which keeps every layer's output."""


def build_top(task: TrainingRun, *, hidden: int = 1024, dropout: float = 0.5) -> Any:
    """Return the part that trains: any fine-tuned blocks, pooling and the dense head.

    A *top* is a functional Keras model from the trunk's activations to a dict of tensors, of
    which only ``logits`` is needed. This one also gives ``features`` (the pooled ones) and
    ``hidden``. With ``hidden=0`` the head is linear. The last layer is named ``logits``.
    """
    import keras

    activations = keras.Input(task.trunk.shape)
    features = task.tail(activations)
    if not task.trunk.cut.pooled:
        features = keras.layers.GlobalAveragePooling2D(name="pool")(features)
    last = features
    if hidden:
        last = keras.layers.Dense(hidden, activation="relu", name="hidden")(features)
    dropped = keras.layers.Dropout(dropout)(last) if dropout else last
    # A softmax overflows in half precision.
    logits = keras.layers.Dense(len(task.classes), name="logits", dtype="float32")(dropped)
    return keras.Model(activations, {"logits": logits, "hidden": last, "features": features})


def outputs_of(top: Any, features: Floats, name: str = "logits") -> Floats:
    """Return one of a top's outputs for stored activations, without dropout."""
    step = max(1, _VALUES_AT_ONCE // features[0].size)
    batches = (features[piece] for piece in slices(len(features), step))
    # Called eagerly, since a few large batches cost less than tracing a graph for them.
    return np.concatenate([_array(top(batch.astype(np.float32))[name]) for batch in batches])


def probabilities_of(top: Any, features: Floats) -> Floats:
    """Return a top's class probabilities for stored activations, without dropout."""
    return np.asarray(softmax(outputs_of(top, features), axis=1))


def _array(tensor: Any) -> Floats:
    import keras

    return np.asarray(keras.ops.convert_to_numpy(tensor), dtype=np.float32)


def cross_entropy(logits: Floats, labels: Ints) -> Floats:
    """Return each row's loss.

    >>> cross_entropy(np.log([[0.5, 0.5], [0.9, 0.1]]), [0, 1]).round(3).tolist()
    [0.693, 2.303]
    """
    return np.asarray(-log_softmax(logits, axis=1)[np.arange(len(logits)), labels])
