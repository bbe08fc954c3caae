"""A trial run of one convolution on a GPU provider, in a process of its own.

A broken CUDA installation can abort the process that touches it, and ONNX Runtime gives its
reasons only on the C++ side's stderr. A child process makes the first harmless and the second
readable.
"""

import os
import re
import subprocess
import sys

from ifef.inference.runtime.gpu.libraries import load_libraries
from ifef.inference.runtime.gpu.options import provider_list
from ifef.inference.runtime.sessions import RUNTIME_NAMES, load_native, session_options, short_cause

_TIMEOUT_S = 300
"""A driver that must compile kernels for a new GPU can take minutes, once."""


def run_trial(provider: str) -> str | None:
    """Return why ``provider`` does not run, or None if it gave the right answer."""
    try:
        child = subprocess.run(
            [sys.executable, "-P", "-m", __name__, provider],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_TIMEOUT_S,
        )
    except subprocess.TimeoutExpired:
        return f"a trial run did not end within {_TIMEOUT_S} s"
    if child.returncode == 0:
        return None
    if missing := re.search(r"(\S+): cannot open shared object file", child.stderr):
        return f"{missing[1]} could not be loaded"
    lines = child.stderr.strip().splitlines()
    return short_cause(lines[-1]) if lines else f"a trial run ended with status {child.returncode}"


def convolve(provider: str) -> None:
    """Sum 2x2 windows on ``provider``.

    The convolution makes cuDNN load. The ``Abs``, which cuDNN cannot fuse with it, needs one of
    ONNX Runtime's own kernels, and those are built for fewer GPUs.
    """
    import numpy as np
    from onnx import TensorProto, helper, numpy_helper

    from ifef.inference.runtime.gpu.sessions import RECORD_ASSIGNMENT, share_taken

    graph = helper.make_graph(
        [helper.make_node("Conv", ["x", "w"], ["sums"]), helper.make_node("Abs", ["sums"], ["y"])],
        "trial",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 1, 2, 3])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, 1, 1, 2])],
        [numpy_helper.from_array(np.ones((1, 1, 2, 2), np.float32), "w")],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    options = session_options(1)
    options.add_session_config_entry(RECORD_ASSIGNMENT, "1")
    if provider != "cpu":
        load_libraries(provider)
    providers = [RUNTIME_NAMES["cpu"]] if provider == "cpu" else provider_list(provider, {})
    native = load_native(model.SerializeToString(), options, providers)
    if not share_taken(native, provider):
        raise RuntimeError("ONNX Runtime ran the trial on another provider")
    (sums,) = native.run(None, {"x": np.arange(6, dtype=np.float32).reshape(1, 1, 2, 3)})
    if not np.allclose(sums.ravel(), [8, 12]):
        raise RuntimeError(f"a trial run gave {sums.ravel().tolist()} in place of [8, 12]")


if __name__ == "__main__":
    try:
        convolve(sys.argv[1])
    except Exception as error:
        sys.exit(" ".join(str(error).split()))
