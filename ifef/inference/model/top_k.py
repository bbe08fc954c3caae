"""Reaching the class scores of a graph that ends by sorting them."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto

_STAY_SORTED = (
    "Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Softmax",
    "LogSoftmax", "Sigmoid", "Exp", "Mul", "Div", "Gather", "GatherElements", "DequantizeLinear",
    "QuantizeLinear",
)  # fmt: skip


def expose_unsorted(proto: "ModelProto") -> dict[str, str]:
    """Make an output of what each final TopK sorts. Return sorted output -> unsorted output."""
    from onnx import TensorProto, helper

    graph = proto.graph
    sorted_by: dict[str, NodeProto] = {}
    for node in graph.node:
        if node.op_type == "TopK" and node.input:
            sorted_by |= dict.fromkeys(node.output, node)
        elif node.op_type in _STAY_SORTED and (names := [n for n in node.input if n in sorted_by]):
            sorted_by |= dict.fromkeys(node.output, sorted_by[names[0]])
    unsorted = {}
    for name in [each.name for each in graph.output if each.name in sorted_by]:
        scores = sorted_by[name].input[0]
        unsorted[name] = exposed = f"{scores}/unsorted"
        if any(each.name == exposed for each in graph.output):
            continue
        if any(each.name == "largest" and not each.i for each in sorted_by[name].attribute):
            graph.node.append(helper.make_node("Neg", [scores], [scores := f"{scores}/negated"]))
        graph.node.append(helper.make_node("Cast", [scores], [exposed], to=TensorProto.FLOAT))
        graph.output.append(helper.make_tensor_value_info(exposed, TensorProto.FLOAT, None))
    return unsorted
