"""An ONNX file's structure, read without its weights and without the onnx package.

Importing onnx takes over a second, which is more than the rest of an audit's start-up. An audit
needs only names, shapes and metadata, so this reads them straight from the protobuf encoding. The
field numbers are those of onnx.proto, which never change.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

_Message: TypeAlias = Mapping[int, list[Any]]

_DTYPES = {
    1: "float32", 2: "uint8", 3: "int8", 4: "uint16", 5: "int16", 6: "int32", 7: "int64",
    8: "string", 9: "bool", 10: "float16", 11: "float64", 12: "uint32", 13: "uint64",
    16: "bfloat16",
}  # fmt: skip
_FIXED_BYTES = {1: 8, 5: 4}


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
    properties: Mapping[str, str]
    external_files: tuple[str, ...]
    """Where tensors are stored outside the file, as it spells those places."""


def read_outline(content: memoryview) -> Outline:
    """Parse a serialised model. Raises ValueError for anything else."""
    try:
        return _outline(_parse(content))
    except (IndexError, TypeError, RecursionError) as error:
        raise ValueError("not an ONNX model") from error


def _outline(model: _Message) -> Outline:
    graph = _parse(model[7][-1])
    weights = {_text(_parse(tensor), 8) for tensor in graph[5]}
    inputs = (_port(_parse(value)) for value in graph[11])
    opsets = {_text(entry, 1): entry[2][-1] for entry in map(_parse, model[8]) if entry[2]}
    function_nodes = [node for function in model[25] for node in _parse(function)[7]]
    tensors = [*_graph_tensors(graph), *_node_tensors(function_nodes)]
    places = {_pairs(tensor[13]).get("location", "") for tensor in tensors if tensor[14] == [1]}
    return Outline(
        inputs=tuple(port for port in inputs if port.name not in weights),
        outputs=tuple(_port(_parse(value)) for value in graph[12]),
        nodes=tuple(_node(_parse(node)) for node in graph[1]),
        opset=opsets.get("", opsets.get("ai.onnx")),
        properties=_pairs(model[14]),
        external_files=tuple(sorted(places)),
    )


def _node(node: _Message) -> Operator:
    op = _text(node, 4)
    attributes = map(_parse, node[5] if op == "ZipMap" else [])
    keys = tuple(key for attribute in attributes for key in _texts(attribute, 9))
    return Operator(op, _texts(node, 1), _texts(node, 2), keys)


def _port(value: _Message) -> Port:
    name, kind = _text(value, 1), _child(value, 2)
    if not kind[1]:
        is_map = kind[5] or _child(_child(kind, 4), 1)[5]
        return Port(name, "map" if is_map else "other", None)
    tensor = _child(kind, 1)
    dtype = _DTYPES.get(tensor[1][-1], "other") if tensor[1] else "other"
    if not tensor[2]:
        return Port(name, dtype, None)
    axes = [_parse(axis) for axis in _child(tensor, 2)[1]]
    # Some exporters write 0 or -1 (here a huge unsigned number) for a free dimension.
    shape = tuple(axis[1][-1] if axis[1] and 0 < axis[1][-1] < 2**63 else None for axis in axes)
    return Port(name, dtype, shape)


def _graph_tensors(graph: _Message) -> Iterator[_Message]:
    yield from map(_parse, graph[5])
    yield from _sparse_tensors(graph[15])
    yield from _node_tensors(graph[1])


def _node_tensors(nodes: list[memoryview]) -> Iterator[_Message]:
    for node in nodes:
        for attribute in map(_parse, _parse(node)[5]):
            yield from map(_parse, attribute[5] + attribute[10])
            yield from _sparse_tensors(attribute[22] + attribute[23])
            for graph in attribute[6] + attribute[11]:
                yield from _graph_tensors(_parse(graph))


def _sparse_tensors(encoded: list[memoryview]) -> Iterator[_Message]:
    for sparse in map(_parse, encoded):
        yield from map(_parse, sparse[1] + sparse[2])


def _pairs(encoded: list[memoryview]) -> dict[str, str]:
    return {_text(pair, 1): _text(pair, 2) for pair in map(_parse, encoded)}


def _child(message: _Message, number: int) -> _Message:
    return _parse(message[number][-1] if message[number] else memoryview(b""))


def _texts(message: _Message, number: int) -> tuple[str, ...]:
    return tuple(str(value, "utf-8", "replace") for value in message[number])


def _text(message: _Message, number: int) -> str:
    return _texts(message, number)[-1] if message[number] else ""


def _parse(content: memoryview) -> _Message:
    """Split one message into its fields' values: integers, or views that are not copied."""
    fields: dict[int, list[Any]] = defaultdict(list)
    at, end = 0, len(content)
    while at < end:
        tag, at = _varint(content, at)
        number, encoding = divmod(tag, 8)
        if number == 0 or encoding not in (0, 1, 2, 5):
            raise ValueError("not protobuf")
        if encoding == 0:
            value, at = _varint(content, at)
            fields[number].append(value)
            continue
        length, at = _varint(content, at) if encoding == 2 else (_FIXED_BYTES[encoding], at)
        if at + length > end:
            raise ValueError("cut short")
        fields[number].append(content[at : at + length])
        at += length
    return fields


def _varint(content: memoryview, at: int) -> tuple[int, int]:
    value = 0
    for shift in range(0, 70, 7):
        byte = content[at]
        at += 1
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value, at
    raise ValueError("not protobuf")
