"""Rewriting a model's input for a GPU: any number of images a call, sent as 8-bit pixels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import ModelProto, TensorProto, helper, numpy_helper

from ifef.data.images.recipes import Recipe
from ifef.inference.model.inputs import ImageInput

PIXELS, _LEVELS, _ORDER = "ifef/pixels", "ifef/levels", "ifef/channel_order"
_BATCH = "ifef/batch"


def free_batch(proto: ModelProto, image: ImageInput) -> None:
    """Let a graph that was exported for one image take any number. Only a trial shows if it can.

    Exporters write the batch of one into the declared shapes, and into the targets of reshapes.
    """
    graph = proto.graph
    del graph.value_info[:]
    for output in graph.output:
        if output.type.HasField("tensor_type"):
            output.type.tensor_type.ClearField("shape")
    for entry in graph.input:
        if entry.name == image.name and entry.type.tensor_type.shape.dim:
            entry.type.tensor_type.shape.dim[0].dim_param = _BATCH
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
    added: list[Any] = []
    for node in graph.node:
        if node.op_type == "Reshape" and node.input[1:] and node.input[1] in constants:
            target = constants[node.input[1]]
            # A reshape of weights has no batch.
            if node.input[0] in constants or target.data_type != TensorProto.INT64:
                continue
            first, *rest = numpy_helper.to_array(target).tolist() or [None]
            if first == 1:
                # A 0 copies the size that the tensor has, and a -1 works it out.
                node.input[1] = f"{_BATCH}/{len(added)}"
                del node.attribute[:]
                added.append(_constant(node.input[1], np.array([0 if -1 in rest else -1, *rest])))
    _prepend(proto, added)


def can_take_pixels(image: ImageInput) -> bool:
    """Whether ``take_pixels`` applies. Other inputs are small, or bytes already."""
    in_planes = image.layout in ("NCHW", "NHWC") and image.flat is None
    return in_planes and image.channels == 3 and image.dtype != "uint8"


def take_pixels(proto: ModelProto, image: ImageInput, batch: int | None) -> None:
    """Make the graph normalise (n, height, width, 3) bytes, a quarter of what it took.

    It looks each level up in a table that is fed with the pixels. So the model gets exactly the
    numbers that the host would have sent, and one session serves every recipe.
    """
    graph, first = proto.graph, image.layout == "NCHW"
    (at,) = (at for at, entry in enumerate(graph.input) if entry.name == image.name)
    element = graph.input[at].type.tensor_type.elem_type
    del graph.input[at]
    shape = [batch or _BATCH, image.height or "ifef/height", image.width or "ifef/width", 3]
    graph.input.append(helper.make_tensor_value_info(PIXELS, TensorProto.UINT8, shape))
    graph.input.append(helper.make_tensor_value_info(_LEVELS, element, [3 * 256]))
    graph.input.append(helper.make_tensor_value_info(_ORDER, TensorProto.INT64, [3]))
    starts = np.arange(3, dtype=np.int32) * 256
    node = helper.make_node
    nodes = [
        _constant("ifef/starts", starts.reshape(3, 1, 1) if first else starts),
        node("Gather", [PIXELS, _ORDER], ["ifef/ordered"], axis=3),
        node(
            "Transpose", ["ifef/ordered"], ["ifef/laid"], perm=[0, 3, 1, 2] if first else range(4)
        ),
        node("Cast", ["ifef/laid"], ["ifef/level"], to=TensorProto.INT32),
        node("Add", ["ifef/level", "ifef/starts"], ["ifef/place"]),
        node("Gather", [_LEVELS, "ifef/place"], [image.name]),
    ]
    _prepend(proto, nodes)


def recipe_inputs(recipe: Recipe, image: ImageInput) -> dict[str, NDArray[Any]]:
    """Return what a graph from ``take_pixels`` is fed besides ``PIXELS``."""
    greys = np.repeat(np.arange(256, dtype=np.uint8), 3).reshape(1, 256, 3)
    return {
        _LEVELS: recipe.normalise(greys)[0].T.astype(image.dtype).ravel(),
        _ORDER: np.array([0, 1, 2] if recipe.channel_order == "rgb" else [2, 1, 0]),
    }


def _constant(name: str, values: NDArray[Any]) -> Any:
    # A node, since old files must list every initializer among their inputs.
    return helper.make_node("Constant", [], [name], value=numpy_helper.from_array(values))


def _prepend(proto: ModelProto, nodes: list[Any]) -> None:
    for node in reversed(nodes):
        proto.graph.node.insert(0, node)
