"""Named tensors of any ONNX model, as one vector an image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ifef.data.images.recipes import Recipe
from ifef.inference.graphs.appender import GraphAppender
from ifef.inference.graphs.features import FEATURES, channel_axis
from ifef.inference.graphs.graph import FLOAT, Shape
from ifef.inference.model.file import Model
from ifef.inference.runtime.providers import open_session

if TYPE_CHECKING:
    from onnx import ModelProto

_READ_QUANTISED = {"DequantizeLinear", "QLinearMatMul", "QLinearConv", "QGemm"}


@dataclass(frozen=True)
class FeatureTensor:
    """A tensor that holds features of each image."""

    name: str
    shape: Shape
    """For one image, whose axis is the first."""
    axis: int
    """Of the features. The others are positions."""

    @property
    def width(self) -> int:
        return self.shape[self.axis]

    @property
    def positions(self) -> int:
        return math.prod(self.shape) // self.width


@dataclass(frozen=True)
class FeatureExtractor:
    """Some tensors of a model, each averaged over its positions, side by side."""

    tensors: tuple[FeatureTensor, ...]
    unit_length: bool = False
    """Whether each is scaled to length 1, which takes out the weaker response to a dark photo."""

    @classmethod
    def of(cls, model: Model, recipe: Recipe, names: Sequence[str]) -> "FeatureExtractor":
        """Find the shapes of the named tensors, by running the model once."""
        tensors = []
        for name, shape in zip(names, trial_shapes(model, recipe, names), strict=True):
            rows = model.input.batch or 1
            batched = len(shape) > 1 and shape[0] == rows
            single = (1, *shape[1:]) if batched else (1, math.prod(shape) // rows)
            tensors.append(FeatureTensor(name, single, channel_axis(single)))
        return cls(tuple(tensors))

    @property
    def width(self) -> int:
        return sum(tensor.width for tensor in self.tensors)

    def build(self, tail: GraphAppender) -> str:
        """Add the nodes that make the (n, width) float32 features, and return their name."""
        parts = []
        for tensor in self.tensors:
            part = tail.add("Cast", _real_values(tail, tensor.name), to=FLOAT)
            others = [axis for axis in range(1, len(tensor.shape)) if axis != tensor.axis]
            if others == [2, 3]:  # The runtime keeps its own layout through this operator.
                part = tail.add("GlobalAveragePool", part)
            elif others:
                part = tail.reduce("ReduceMean", part, others)
            part = tail.rows(part, tensor.width)
            parts.append(tail.unit_length(part) if self.unit_length else part)
        return tail.add("Concat", *parts, axis=1)

    def expose(self, proto: "ModelProto", *, alone: bool = False) -> "ModelProto":
        """Give a model the output ``FEATURES``, and return it. ``alone`` drops its others."""
        tail = GraphAppender(proto)
        (tail.only_output if alone else tail.output)(self.build(tail), FEATURES)
        return proto


def trial_shapes(model: Model, recipe: Recipe, names: Sequence[str]) -> list[Shape]:
    """Return the shapes that tensors have in one call. Shape inference misses too many."""
    proto = model.proto()
    tail = GraphAppender(proto)
    shapes = [tail.add("Shape", name) for name in names]
    for shape in shapes:
        proto.graph.output.add(name=shape)
    session = open_session(proto.SerializeToString(), provider="cpu", name=str(model.path))
    grey = np.full((1, *model.input.size(recipe), 3), 128, np.uint8)
    feed = model.input.feed(model.input.tensor(grey, recipe))
    return [tuple(shape.tolist()) for shape in session.run(feed, shapes)]


def _real_values(tail: GraphAppender, name: str) -> str:
    """Return the real numbers that a tensor stands for, if it is quantised."""
    for node in tail.nodes:
        if node.op_type == "DynamicQuantizeLinear" and node.output[0] == name:
            return str(node.input[0])
        if node.op_type in _READ_QUANTISED and node.input[0] == name:
            return tail.add("DequantizeLinear", *node.input[:3])
    return name
