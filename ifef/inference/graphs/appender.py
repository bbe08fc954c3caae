"""Adding nodes to the end of a model, whatever its opset."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ifef.core.arrays import Floats
from ifef.inference.graphs.graph import FLOAT, INT64, Graph
from ifef.inference.graphs.simplifying import opset_of

if TYPE_CHECKING:
    from onnx import ModelProto


class GraphAppender:
    """Nodes added to the end of a model, spelt for its own opset, on float32 (n, width) tensors."""

    def __init__(self, proto: "ModelProto") -> None:
        self._proto, self._graph, self.nodes = proto, proto.graph, proto.graph.node
        self._taken = {name for node in proto.graph.node for name in node.output}
        self.opset = opset_of(proto)

    def add(self, op: str, *inputs: str, outputs: int = 1, **attributes: Any) -> str:
        """Append a node, and return its first output."""
        from onnx import helper

        names = [self._name(op) for _ in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        return names[0]

    def constant(self, value: ArrayLike) -> str:
        """Add a constant. It is a node, since old models must list initialisers as inputs."""
        from onnx import numpy_helper

        return self.add("Constant", value=numpy_helper.from_array(np.asarray(value, np.float32)))

    def half_constant(self, value: Floats) -> str:
        """Add a constant that the file keeps in 16 bits, and the runtime widens as it loads."""
        from onnx import numpy_helper

        stored = self.add("Constant", value=numpy_helper.from_array(value.astype(np.float16)))
        return self.add("Cast", stored, to=FLOAT)

    def integers(self, *values: int) -> str:
        """Add an int64 constant, by a cast: before opset 9 a constant node had to be a float."""
        return self.add("Cast", self.constant(values), to=INT64)

    def linear(self, tensor: str, weights: Floats, bias: Floats | None = None) -> str:
        """Return ``tensor @ weights + bias``."""
        product = self.add("MatMul", tensor, self.constant(weights))
        return product if bias is None else self.add("Add", product, self.constant(bias))

    def at_least(self, tensor: str, floor: float) -> str:
        """Return the larger of each value and a floor."""
        least = self.constant(floor)
        return self.add("Add", self.add("Relu", self.add("Sub", tensor, least)), least)

    def unit_length(self, tensor: str) -> str:
        """Return each row over its length."""
        return self.add("Div", tensor, self.at_least(self.reduce("ReduceL2", tensor, [1]), 1e-6))

    def rows(self, tensor: str, *shape: int) -> str:
        """Return a tensor as (n, *shape)."""
        return self.add("Reshape", tensor, self.integers(-1, *shape))

    def reduce(self, op: str, tensor: str, axes: list[int]) -> str:
        """Return a reduction such as ReduceMean over some axes, which are kept."""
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

    def output(self, tensor: str, name: str, shape: Sequence[int | str] | None = None) -> None:
        """Make a tensor a further output of the model, under a name if that is free."""
        from onnx import helper

        name = f"{tensor}/{name}" if name in self._taken else name
        self.nodes.append(helper.make_node("Identity", [tensor], [name]))
        self._graph.output.append(helper.make_tensor_value_info(name, FLOAT, shape))

    def only_output(self, tensor: str, name: str, shape: Sequence[int | str] | None = None) -> None:
        """Make a tensor the model's one output, and drop all that it does not need."""
        graph = self._graph
        needed = Graph.of(self._proto).ancestors([tensor])
        self._taken = {each for node in needed for each in (*node.outputs, *node.reads) if each}
        for field in (graph.node, graph.initializer, graph.input, graph.value_info):
            for place, each in reversed(list(enumerate(field))):
                if self._taken.isdisjoint(getattr(each, "output", [each.name])):
                    del field[place]
        del graph.output[:]
        self.output(tensor, name, shape)

    def _name(self, op: str) -> str:
        """Return a name that the model does not use."""
        number = len(self._taken)
        while (name := f"ifef/patch/{number}/{op}") in self._taken:
            number += 1
        self._taken.add(name)
        return name
