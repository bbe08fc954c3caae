"""Making a model ready for the rules: one opset, float32, simplified, and every shape known."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ifef.inference.gradients.reverse import SHAPE_ONLY
from ifef.inference.gradients.tape import OPSET, NoGradientError, Tape
from ifef.inference.graphs.float_graph import float_graph
from ifef.inference.graphs.graph import Graph, Shape
from ifef.inference.graphs.simplifying import opset_of, simplified
from ifef.inference.runtime.providers import open_session

if TYPE_CHECKING:
    from onnx import ModelProto

_NAME = "the model's float32 form"


def modern_graph(proto: "ModelProto") -> Graph:
    """Return a model's float32 form, with no local functions, in an opset that the rules know."""
    from onnx import inliner, version_converter

    if proto.functions:
        proto = inliner.inline_local_functions(proto)
    if (opset := opset_of(proto)) < OPSET:
        try:
            proto = version_converter.convert_version(proto, OPSET)
        except Exception as error:
            cause = str(error).rpartition("failed: ")[2].strip()
            raise NoGradientError(f"its opset {opset} could not be raised ({cause})") from error
    return float_graph(Graph.of(proto))


def simplify(graph: Graph, inputs: Mapping[str, Shape], outputs: Sequence[str]) -> Graph:
    """Remove the nodes that can go. Each would otherwise cost another in the reverse sweep."""
    return Graph.of(simplified(graph.to_bytes(inputs, outputs), name=_NAME))


def trace(graph: Graph, inputs: Mapping[str, Shape], outputs: Sequence[str]) -> Tape:
    """Run a graph once, to learn each tensor's shape and whatever no pixel affects."""
    graph = graph.copy()
    varying, nodes = set(inputs), []
    for node in graph.ancestors(outputs, given=inputs):
        if node.op not in SHAPE_ONLY and varying.intersection(node.reads):
            varying.update(node.outputs)
            nodes.append(node)
    read = dict.fromkeys(name for node in nodes for name in node.reads)
    fixed = [name for name in read if name not in varying and name not in graph.constants]
    measured = [name for node in nodes for name in node.outputs if name]
    probes = [graph.add("Shape", name) for name in measured]
    model = graph.to_bytes(inputs, [*fixed, *probes])
    session = open_session(model, provider="cpu", threads=1, name=_NAME, configure=_as_written)
    values = session.run({name: np.zeros(shape, np.float32) for name, shape in inputs.items()})
    graph.nodes = nodes
    graph.constants.update(zip(fixed, values, strict=False))
    shapes = (tuple(value.tolist()) for value in values[len(fixed) :])
    return Tape(graph, {**inputs, **dict(zip(measured, shapes, strict=True))})


def _as_written(options: Any) -> None:
    import onnxruntime

    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_cpu_mem_arena = False
