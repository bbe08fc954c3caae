"""An ONNX file's structure, without its weights."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto, ValueInfoProto

_NUMPY_NAMES = {"float": "float32", "double": "float64", "undefined": "other"}


@dataclass(frozen=True)
class Port:
    """An input or an output of a graph."""

    name: str
    dtype: str
    """NumPy's name for a tensor's type, "map" for what ZipMap returns, else "other"."""
    shape: tuple[int | None, ...] | None
    """None where the rank is unknown. A free dimension is None."""

    def __str__(self) -> str:
        sizes = ", ".join("?" if size is None else str(size) for size in self.shape or ())
        return f"{self.name!r} ({self.dtype}{'' if self.shape is None else f' [{sizes}]'})"


@dataclass(frozen=True)
class Operator:
    """A node of the main graph, without its attributes."""

    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    keys: tuple[str, ...] = ()
    """The class names of a ZipMap that has them."""


@dataclass(frozen=True)
class Outline:
    """What a model is, short of its weights."""

    inputs: tuple[Port, ...]
    """Those that the caller must feed. Old files list their weights as inputs too."""
    outputs: tuple[Port, ...]
    nodes: tuple[Operator, ...]
    opset: int | None
    producer: str
    properties: Mapping[str, str]
    external_files: tuple[str, ...]
    """Where tensors are stored outside the file, as it spells those places."""


def read_outline(model: "ModelProto") -> Outline:
    """Describe a model, whose external data need not be loaded."""
    graph = model.graph
    weights = {tensor.name for tensor in graph.initializer}
    opsets = {entry.domain: entry.version for entry in model.opset_import}
    return Outline(
        inputs=tuple(_port(value) for value in graph.input if value.name not in weights),
        outputs=tuple(map(_port, graph.output)),
        nodes=tuple(map(_operator, graph.node)),
        opset=opsets.get("", opsets.get("ai.onnx")),
        producer=_text(model.producer_name),
        properties={_text(entry.key): _text(entry.value) for entry in model.metadata_props},
        external_files=tuple(sorted(set(_external_files(model)))),
    )


def _operator(node: "NodeProto") -> Operator:
    attributes = node.attribute if node.op_type == "ZipMap" else ()
    keys = tuple(_text(key) for attribute in attributes for key in attribute.strings)
    return Operator(_text(node.op_type), tuple(node.input), tuple(node.output), keys)


def _port(value: "ValueInfoProto") -> Port:
    from onnx import TensorProto

    name, kind = _text(value.name), value.type
    if not kind.HasField("tensor_type"):
        is_map = kind.HasField("map_type") or kind.sequence_type.elem_type.HasField("map_type")
        return Port(name, "map" if is_map else "other", None)
    types = {number: label.lower() for label, number in TensorProto.DataType.items()}
    dtype = types.get(kind.tensor_type.elem_type, "other")
    # Some exporters write 0 or -1 for a free dimension.
    shape = tuple(max(axis.dim_value, 0) or None for axis in kind.tensor_type.shape.dim)
    has_shape = kind.tensor_type.HasField("shape")
    return Port(name, _NUMPY_NAMES.get(dtype, dtype), shape if has_shape else None)


def _external_files(message: Any) -> Iterator[str]:
    """Look at every tensor: subgraphs, functions and attributes can hold them too."""
    if message.DESCRIPTOR.name == "TensorProto":
        if message.data_location == message.EXTERNAL:
            yield _text(
                {each.key: each.value for each in message.external_data}.get("location", "")
            )
        return
    for field, value in message.ListFields():
        if field.message_type and field.message_type.name != "ValueInfoProto":
            for child in [value] if hasattr(value, "ListFields") else value:
                yield from _external_files(child)


def _text(value: str | bytes) -> str:
    """Protobuf gives text that is not UTF-8 as bytes."""
    return value if isinstance(value, str) else value.decode(errors="replace")
