"""Writing a correction into an ONNX model, behind the model's own scores and features."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ifef.core.arrays import Floats, one_hot
from ifef.core.errors import InputError
from ifef.inference.classifier import Classifier
from ifef.inference.graphs.features import FEATURES, Head, channel_axis, expose_features
from ifef.inference.graphs.graph import FLOAT, INT64, Graph
from ifef.inference.graphs.simplifying import opset_of
from ifef.mitigation.problem import LEAST_PROBABILITY, Patchable

if TYPE_CHECKING:
    from onnx import ModelProto

_OLDEST_OPSET = 7
"""The first with broadcasting."""


class GraphAppender:
    """Nodes added to the end of a model, spelt for its own opset, on float32 (n, width) tensors."""

    def __init__(self, proto: "ModelProto") -> None:
        self._graph = proto.graph
        self._taken = {name for node in proto.graph.node for name in node.output}
        self.opset = opset_of(proto)

    def add(self, op: str, *inputs: str, outputs: int = 1, **attributes: Any) -> str:
        """Append a node, and return its first output."""
        from onnx import helper

        names = [self.name(op) for _ in range(outputs)]
        self._graph.node.append(helper.make_node(op, inputs, names, **attributes))
        return names[0]

    def constant(self, value: ArrayLike) -> str:
        """Add a constant. It is a node, since old models must list initialisers as inputs."""
        from onnx import numpy_helper

        return self.add("Constant", value=numpy_helper.from_array(np.asarray(value, np.float32)))

    def integers(self, *values: int) -> str:
        """Add an int64 constant, by a cast: before opset 9 a constant node had to be a float."""
        return self.add("Cast", self.constant(values), to=INT64)

    def linear(self, tensor: str, weights: Floats, bias: Floats | None = None) -> str:
        """Return ``tensor @ weights + bias``."""
        product = self.add("MatMul", tensor, self.constant(weights))
        return product if bias is None else self.add("Add", product, self.constant(bias))

    def log(self, probabilities: str) -> str:
        """Return the logarithm, with the floor that the post-processors use."""
        floor = self.constant(LEAST_PROBABILITY)
        return self.add(
            "Log", self.add("Add", self.add("Relu", self.add("Sub", probabilities, floor)), floor)
        )

    def rows(self, tensor: str, *shape: int) -> str:
        """Return a tensor as (n, *shape)."""
        return self.add("Reshape", tensor, self.integers(-1, *shape))

    def reduce(self, op: str, tensor: str, axes: list[int]) -> str:
        """Return ReduceMax or ReduceMean over some axes, which are kept."""
        if self.opset >= 18:
            return self.add(op, tensor, self.integers(*axes))
        return self.add(op, tensor, axes=axes)

    def project_to_simplex(self, tensor: str, width: int) -> str:
        """Return the nearest probabilities to each row."""
        if self.opset >= 10:
            ordered = self.add("TopK", tensor, self.integers(width), outputs=2, axis=1)
        else:
            ordered = self.add("TopK", tensor, outputs=2, axis=1, k=width)
        counts = np.arange(1.0, width + 1)
        means = self.linear(ordered, np.triu(np.ones((width, width))) / counts, -1 / counts)
        return self.add("Relu", self.add("Sub", tensor, self.reduce("ReduceMax", means, [1])))

    def name(self, op: str) -> str:
        """Return a name that the model does not use."""
        number = len(self._taken)
        while (name := f"ifef/patch/{number}/{op}") in self._taken:
            number += 1
        self._taken.add(name)
        return name


def patched_model(
    classifier: Classifier, correction: Patchable, *, feature_shape: tuple[int, ...]
) -> "ModelProto":
    """Return the model with one output: the corrected probabilities of the classifier's classes.

    The classifier must have been opened with embeddings. ``feature_shape`` is that of one batch
    of its features. Raises InputError for a model that cannot be patched.
    """
    from onnx import helper

    assert classifier.features is not None
    proto = expose_features(classifier.model.proto(), Head(classifier.features, ""))
    tail = GraphAppender(proto)
    if tail.opset < _OLDEST_OPSET:
        raise InputError(f"its opset, {tail.opset}, is older than {_OLDEST_OPSET}")
    # An audit of the patched model will want these names for itself.
    features = tail.name("features")
    for node in proto.graph.node[-2:]:
        for names in (node.input, node.output):
            names[:] = [name.replace(FEATURES, features) for name in names]
    channels = channel_axis(feature_shape)
    if axes := [a for a, size in enumerate(feature_shape) if a not in (0, channels) and size > 1]:
        features = tail.reduce("ReduceMean", features, axes)
    features = tail.rows(features, feature_shape[channels])
    result = correction.build(tail, _probabilities(tail, classifier), features)

    graph = proto.graph
    taken = {name for node in graph.node for name in node.output}
    name = "probabilities" if "probabilities" not in taken else f"{result}/probabilities"
    graph.node.append(helper.make_node("Identity", [result], [name]))
    del graph.output[:]
    shape = [classifier.model.input.batch or "batch", len(classifier.classes)]
    graph.output.append(helper.make_tensor_value_info(name, FLOAT, shape))
    used = {each for node in Graph.of(proto).ancestors([name]) for each in node.outputs}
    for node in [node for node in graph.node if not used.intersection(node.output)]:
        graph.node.remove(node)
    return proto


def _probabilities(tail: GraphAppender, classifier: Classifier) -> str:
    """Add what ``Classifier.probabilities`` does to the raw scores."""
    output = classifier.output
    if output.keys:
        raise InputError("its output is a ZipMap; export it with a plain tensor as its output")
    scores = tail.rows(tail.add("Cast", output.name, to=FLOAT), output.width)
    is_log = output.kind in ("logits", "log_probabilities")
    if output.width == 1:
        first = np.array([[0.0 if is_log else -1.0, 1.0]])
        scores = tail.linear(scores, first, np.array([0.0 if is_log else 1.0, 0.0]))
    if is_log:
        scores = tail.add("Softmax", scores, axis=1)
    else:
        scores = tail.add("Div", scores, tail.linear(scores, np.ones((output.count, 1))))
    if np.array_equal(classifier.targets, np.arange(len(classifier.classes))):
        return scores
    return tail.linear(scores, one_hot(classifier.targets, len(classifier.classes)))
