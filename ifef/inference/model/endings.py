"""What the operators that end a graph say of its outputs' values."""

from typing import Literal

import numpy as np

from ifef.core.arrays import Floats
from ifef.inference.model.file import Model

Kind = Literal["logits", "log_probabilities", "probabilities", "sigmoids"]

_KINDS: dict[str, Kind] = {
    "Softmax": "probabilities",
    "QLinearSoftmax": "probabilities",
    "LogSoftmax": "log_probabilities",
    "Sigmoid": "sigmoids",
    "QLinearSigmoid": "sigmoids",
    "HardSigmoid": "sigmoids",
}
LINEAR = ("Gemm", "MatMul", "Conv", "Add", "QGemm", "QLinearAdd", "QLinearMatMul", "QLinearConv")
_KEEP_VALUES = (
    "Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Dropout",
    "QuantizeLinear", "DequantizeLinear", "ZipMap",
)  # fmt: skip


def endings(model: Model) -> set[Kind]:
    """Return what the graph alone says that its outputs of several values are."""
    wide = [port for port in model.outputs if any(size != 1 for size in (port.shape or "??")[1:])]
    return {_KINDS.get(op, "logits") for port in wide for op in last_operators(model, port.name)}


def kind_of(model: Model, name: str, scores: Floats) -> Kind:
    """Trust the graph where it is plain, else the values: a softmax can be spelled in many ways."""
    operators = last_operators(model, name)
    if len(operators) == 1 and (kind := _KINDS.get(min(operators))):
        return kind
    scores = scores[np.isfinite(scores).all(axis=1)]
    if len(scores) and scores.min() >= 0 and scores.max() <= 1.001:
        if scores.shape[1] == 1:
            return "logits" if operators.issubset(LINEAR) else "sigmoids"
        if np.allclose(scores.sum(axis=1), 1, atol=0.005):
            return "probabilities"
    return "logits"


def last_operators(model: Model, name: str) -> set[str]:
    """Return the last operator that changes an output's values, for each head that it joins."""
    names, found = {name}, set()
    for node in reversed(model.outline.nodes):
        if names.intersection(node.outputs):
            names.difference_update(node.outputs)
            if node.op == "Concat" or node.op in _KEEP_VALUES:
                names.update(node.inputs if node.op == "Concat" else node.inputs[:1])
            else:
                found.add(node.op)
    # A constant or the input itself is made by no operator.
    return found | {""} if names or not found else found
