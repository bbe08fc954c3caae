"""Loading NVIDIA's libraries from pip's folders, where the system's loader does not look."""

import io
import os
import threading
from contextlib import redirect_stdout, suppress
from functools import cache
from importlib import import_module

from ifef.inference.machine import tf32_override

_loading = threading.Lock()


def load_libraries(provider: str) -> None:
    """Load what ``provider`` needs, once. Whatever is missing shows in the trial run."""
    with _loading:
        _load_cuda()
        if provider == "tensorrt":
            _load_tensorrt()


@cache
def _load_cuda() -> None:
    import onnxruntime

    # TF32 keeps 10 bits of the mantissa, and TensorRT has no option but this to refuse it.
    os.environ["NVIDIA_TF32_OVERRIDE"] = tf32_override()
    with redirect_stdout(io.StringIO()):
        onnxruntime.preload_dlls()


@cache
def _load_tensorrt() -> None:
    # Importing NVIDIA's package loads its libraries. Without it, the system's loader must.
    with suppress(ImportError, OSError):
        import_module("tensorrt_libs")
