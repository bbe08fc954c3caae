"""Bringing a model into a plainer form that computes the same."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from ifef.inference.runtime.providers import open_session

if TYPE_CHECKING:
    from onnx import ModelProto

STANDARD_DOMAINS = ("", "ai.onnx")


def opset_of(proto: "ModelProto") -> int:
    """Return the version of the standard operators that a model uses, or 0 if it names none."""
    standard = (each.version for each in proto.opset_import if each.domain in STANDARD_DOMAINS)
    return int(max(standard, default=0))


def simplified(model: bytes, *, name: str | None = None) -> "ModelProto":
    """Let the runtime fold constants, and merge pads and batch norms into their convolutions.

    Its basic level keeps to standard operators, so the result runs on any provider. ``name`` is
    what errors call the model.
    """
    import onnx
    import onnxruntime

    with TemporaryDirectory(prefix="ifef-") as scratch:
        path = Path(scratch, "simplified.onnx")

        def configure(options: Any) -> None:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
            options.optimized_model_filepath = str(path)
            options.enable_cpu_mem_arena = False

        open_session(model, provider="cpu", threads=1, name=name, configure=configure)
        return onnx.load_model(path)
