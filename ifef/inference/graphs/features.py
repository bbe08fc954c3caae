"""Finding a classifier's logits, its penultimate features and the linear layer between them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ifef.core.arrays import Floats
from ifef.core.errors import InputError
from ifef.core.formatting import listing, suggestion
from ifef.inference.graphs.float_graph import float_graph
from ifef.inference.graphs.graph import Array, Graph, Node

if TYPE_CHECKING:
    from onnx import ModelProto

FEATURES = "ifef/features"
"""The name of the output that ``expose_features`` adds."""

_SQUASHES = {"Softmax", "LogSoftmax", "Sigmoid"}
_COPIES = {"Identity", "Cast", "Dropout", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "ZipMap"}
_LAYERS = {"MatMul", "Gemm", "Conv"}
_READ_QUANTISED = {"DequantizeLinear", "QLinearMatMul", "QLinearConv", "QGemm"}


@dataclass(frozen=True, eq=False)
class Head:
    """The end of a classifier. If it is linear, ``logits = features @ weights + bias``."""

    features: str
    """The penultimate tensor. ``pool_features`` turns its values into vectors."""
    logits: str
    """The scores before any softmax or sigmoid."""
    weights: Floats | None = None
    """(D, K) over the model's raw outputs, or None if the head is not linear."""
    bias: Floats | None = None


def find_head(
    proto: "ModelProto", *, output: str | None = None, feature_tensor: str | None = None
) -> Head:
    """Find the last layer behind ``output``, by default the model's first.

    ``feature_tensor`` names the features instead. Raises InputError if there is no such tensor, or
    if none is named and the graph has no layer with weights.
    """
    graph = float_graph(Graph.of(proto))
    return head_of(graph, output or graph.outputs[0], feature_tensor)


def expose_features(proto: "ModelProto", head: Head) -> "ModelProto":
    """Return a copy of a model with its features as a further float32 output, ``FEATURES``."""
    from onnx import ModelProto, TensorProto, helper

    copy = ModelProto()
    copy.CopyFrom(proto)
    name = head.features
    for node in proto.graph.node:
        if node.op_type in _READ_QUANTISED and node.input[0] == head.features:
            name = f"{FEATURES}_real"
            copy.graph.node.append(helper.make_node("DequantizeLinear", node.input[:3], [name]))
            break
    copy.graph.node.append(helper.make_node("Cast", [name], [FEATURES], to=TensorProto.FLOAT))
    copy.graph.output.append(helper.make_tensor_value_info(FEATURES, TensorProto.FLOAT, None))
    return copy


def channel_axis(shape: tuple[int, ...]) -> int:
    """Return the axis of the features in (n, D), (n, tokens, D) or a map in either layout."""
    wide = [axis for axis in range(1, len(shape)) if shape[axis] > 1]
    if len(wide) == 1:
        return wide[0]
    is_last = len(shape) == 3 or (len(shape) == 4 and shape[1] == shape[2] != shape[3])
    return len(shape) - 1 if is_last else 1


def pool_features(values: Array) -> Floats:
    """Return a batch of features as (n, D), averaging over positions if it has any."""
    channels = channel_axis(values.shape)
    others = tuple(axis for axis in range(1, values.ndim) if axis != channels)
    return np.asarray(values.mean(axis=others, dtype=np.float32))


def logits_of(graph: Graph, output: str) -> str:
    """Return the tensor before the softmax or sigmoid that makes ``output``, if there is one."""
    producers = graph.producers()
    name = output
    while (node := producers.get(name)) and (_copies(node) or node.op in _SQUASHES):
        name = node.inputs[0]
        if node.op in _SQUASHES or node.op == "ZipMap" or node.saturation:
            output = name
    return output


def head_of(graph: Graph, output: str, feature_tensor: str | None = None) -> Head:
    """Do the work of ``find_head`` on a graph that is already in its float form."""
    logits = logits_of(graph, output)
    producers = graph.producers()
    layers = [
        node
        for node in graph.ancestors([logits])
        if node.op in _LAYERS and node.inputs[1] in graph.constants
    ]
    if feature_tensor is not None:
        _check_name(graph, feature_tensor, logits, layers)
    elif not layers:
        raise InputError(
            "The model has no layer with weights whose input could serve as its features.",
            "Name a tensor with --feature-tensor.",
        )
    linear = _linear_head(graph, producers, logits)
    if feature_tensor is None:
        return linear or Head(layers[-1].inputs[0], logits)
    if linear:
        name = linear.features
        while name != feature_tensor and (node := producers.get(name)) and _copies(node):
            name = node.inputs[0]
        if name == feature_tensor:
            return Head(feature_tensor, logits, linear.weights, linear.bias)
    return Head(feature_tensor, logits)


def _check_name(graph: Graph, name: str, logits: str, layers: list[Node]) -> None:
    names = [each for node in graph.ancestors([logits]) for each in node.outputs if each != logits]
    if name not in names:
        likely = dict.fromkeys(node.inputs[0] for node in reversed(layers[-4:]))
        raise InputError(
            f"--feature-tensor: the model computes no tensor {name!r} on the way to its scores."
            f"{suggestion(name, names)}",
            f"The inputs of its last layers are: {listing(likely or names[::-1])}.",
        )


def _copies(node: Node) -> bool:
    return node.op in _COPIES or node.saturation


def _linear_head(graph: Graph, producers: dict[str, Node], logits: str) -> Head | None:
    """Walk back from the logits to a layer, keeping ``logits = scale * tensor + shift``."""
    name, pooled = logits, False
    scale, shift = np.ones(1), np.zeros(1)
    while node := producers.get(name):
        if node.op in _LAYERS:
            layer = _weights(graph, node)
            if layer is None or (pooled and node.op != "Conv"):
                return None
            weights, bias = layer
            if not {scale.size, shift.size} <= {1, weights.shape[1]}:
                return None
            bias = np.broadcast_to(bias * scale + shift, weights.shape[1])
            weights = (weights * scale).astype(np.float32)
            return Head(node.inputs[0], logits, weights, bias.astype(np.float32))
        if _copies(node) or node.op == "GlobalAveragePool":
            pooled |= node.op == "GlobalAveragePool"
            name = node.inputs[0]
        elif step := _affine_step(graph, node):
            name, factor, offset = step
            scale, shift = scale * factor, shift + scale * offset
        else:
            return None
    return None


def _affine_step(graph: Graph, node: Node) -> tuple[str, Array, Array] | None:
    """Return (tensor, factor, offset) if the node gives ``factor * tensor + offset``."""
    varying = [name for name in node.inputs if name not in graph.constants]
    fixed = [graph.constants[name].ravel() for name in node.inputs if name in graph.constants]
    if len(varying) != 1 or not fixed:
        return None
    one, zero, first = np.ones(1), np.zeros(1), varying[0] == node.inputs[0]
    if node.op == "Add":
        return varying[0], one, fixed[0]
    if node.op == "Mul":
        return varying[0], fixed[0], zero
    if node.op == "Sub" and first:
        return varying[0], one, -fixed[0]
    if node.op == "Div" and first:
        return varying[0], 1 / fixed[0], zero
    if node.op == "BatchNormalization":
        gain, offset, mean, variance = fixed
        factor = gain / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
        return varying[0], factor, offset - mean * factor
    return None


def _weights(graph: Graph, node: Node) -> tuple[Array, Array] | None:
    """Return a layer as a (D, K) matrix and a bias, if that is all that it is."""
    if not all(name in graph.constants for name in node.inputs[1:] if name):
        return None
    weights, option = graph.constants[node.inputs[1]], node.attributes.get
    bias = graph.constants[node.inputs[2]].ravel() if node.input(2) else np.zeros(1)
    if node.op == "Conv":
        pointwise = weights[0, 0].size == 1 and option("group", 1) == 1
        plain = not any(option("pads", ())) and set(option("strides", [1])) == {1}
        return (weights.reshape(len(weights), -1).T, bias) if pointwise and plain else None
    if weights.ndim != 2 or option("transA", 0):
        return None
    weights = weights.T if option("transB", 0) else weights
    return weights * option("alpha", 1.0), bias * option("beta", 1.0)
