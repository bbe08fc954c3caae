"""The precision in which a file stores its model, and what the processor makes of int8."""

import platform
from pathlib import Path

from ifef.core.remarks import Remark
from ifef.inference.machine import hardware
from ifef.inference.model.outline import Outline

_INTEGER_OPERATORS = ("QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "QLinearConv")


def stored_precision(model: Path | bytes) -> str:
    """Return int8 for a graph with quantisers, fp16 for one with half weights, and else fp32."""
    import onnx

    if isinstance(model, bytes):
        graph = onnx.load_model_from_string(model).graph
    else:
        graph = onnx.load_model(model, format="protobuf", load_external_data=False).graph
    if any(node.op_type in _INTEGER_OPERATORS for node in graph.node):
        return "int8"
    half = any(weight.data_type == onnx.TensorProto.FLOAT16 for weight in graph.initializer)
    return "fp16" if half else "fp32"


def is_int8(outline: Outline) -> bool:
    """Whether a graph has quantisers."""
    return any(node.op in _INTEGER_OPERATORS for node in outline.nodes)


def saturation_note(outline: Outline) -> Remark | None:
    """Warn of an int8 model on an x86 processor that adds pairs of its products in 16 bits."""
    if not is_int8(outline) or platform.machine().lower() not in ("x86_64", "amd64"):
        return None
    flags = hardware().get("cpu_flags")
    advice = "Accuracy may differ on another, so audit the model on the kind that serves it."
    if flags is None:
        lead = "It is unknown whether this processor has VNNI. Without it, int8 sums can saturate."
        return Remark(lead, advice)
    if "vnni" in flags:
        return None
    return Remark("This processor lacks VNNI, so the model's int8 sums can saturate.", advice)
