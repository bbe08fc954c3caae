"""The fp16 build, and running ONNX Runtime's converters quietly, with errors to act on."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from onnx import ModelProto, TensorProto, numpy_helper

from ifef.core.errors import IfefError, InputError
from ifef.inference.builds.folding import fold
from ifef.inference.runtime.sessions import short_cause

_LARGEST = float(np.finfo(np.float16).max)


def to_fp16(model: ModelProto) -> ModelProto:
    """Return the model in fp16. Nodes with a constant beyond fp16's range stay in fp32.

    The converter would clamp such a constant without a word. Activations that overflow cannot be
    foreseen here; they show as non-finite outputs in the audit.
    """
    from onnxruntime.transformers.float16 import convert_float_to_float16
    from onnxruntime.transformers.onnx_model import OnnxModel

    folded = fold(model)
    huge = {weight.name for weight in folded.graph.initializer if _overflows(weight)}
    # A bound of a Clip is often the largest float32, and means the same after clamping.
    kept = [n.name for n in folded.graph.node if n.op_type != "Clip" and huge & set(n.input)]
    half: ModelProto = convert_float_to_float16(folded, keep_io_types=True, node_block_list=kept)
    # The converter appends its casts, which leaves the nodes out of order.
    OnnxModel.graph_topological_sort(half.graph)
    return half


def _overflows(weight: TensorProto) -> bool:
    if weight.data_type != TensorProto.FLOAT:
        return False
    values = np.abs(numpy_helper.to_array(weight))
    return bool(np.any(np.isfinite(values) & (values > _LARGEST)))


@contextmanager
def converting(name: object, precision: str) -> Iterator[None]:
    """Quieten the converters, which log advice to the root logger, and explain their errors."""
    root, hush = logging.getLogger(), _Hush()
    # With no handler at all, their first call would install one for the whole process.
    placeholder = logging.NullHandler()
    root.addFilter(hush)
    root.addHandler(placeholder)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except Exception as error:
        cause = error.cause if isinstance(error, IfefError) else str(error)
        if isinstance(error, IfefError) and not isinstance(error, InputError):
            raise
        raise InputError(
            f"Cannot make an {precision} build of {name}: {short_cause(cause) or repr(error)}.",
            "Convert it with another tool, and list that file in --variants.",
        ) from error
    finally:
        root.removeFilter(hush)
        root.removeHandler(placeholder)


class _Hush(logging.Filter):
    def filter(self, record: logging.LogRecord) -> bool:
        return False
