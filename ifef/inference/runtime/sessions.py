"""A loaded model, and ONNX Runtime's errors in words that a user can act on."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ifef.core.errors import IfefError, InputError, UnavailableError
from ifef.inference.machine import find_gpu

RUNTIME_NAMES = {
    "cpu": "CPUExecutionProvider",
    "cuda": "CUDAExecutionProvider",
    "tensorrt": "TensorrtExecutionProvider",
}

RUNS_IN_FLIGHT = 2
"""On a GPU: one run computes while the next is copied. Each further one would only take memory."""
NO_KERNELS = "no kernel image"

_FATAL_ONLY = 4
"""ONNX Runtime's highest log level. Whatever stops a session is raised as well as logged."""
_OUT_OF_MEMORY = re.compile(
    r"bad_alloc|out of memory|Failed to allocate|ALLOC_FAILED|smaller than requested bytes", re.I
)
_REMEDIES = {
    "Protobuf parsing failed|No graph was found|does not have a graph": (
        "It is not an ONNX file, or it was cut short. Export or copy the model again."
    ),
    "External data|external_data|file.size|GetFileLength|GetExtDataFromTensorProto": (
        "Its weights are in a separate file. Put that file, whole, beside the model."
    ),
    "File doesn't exist": "Check the path.",
    "Unsupported model IR version|under development|official support for domain": (
        "Upgrade onnxruntime, or export the model again with opset 17."
    ),
    "not a registered function/op": (
        "It uses an operator that ONNX Runtime lacks. Export it with standard operators only."
    ),
}
_DEFAULT_REMEDY = "Export the model again from its framework, with opset 13 or later."


class OutOfMemoryError(UnavailableError):
    """The model, or one call of it, does not fit on its device."""


class Session:
    """A model on one provider. Several threads may call ``run`` at once."""

    def __init__(
        self,
        native: Any,
        *,
        name: str,
        provider: str = "cpu",
        node_share: float = 1.0,
        options: Mapping[str, str],
    ) -> None:
        self.native = native
        """The ``InferenceSession``, for its inputs, outputs and metadata."""
        self.name = name
        self.provider = provider
        """cpu, cuda or tensorrt: what really runs, never auto."""
        self.node_share = node_share
        """The share of the graph's nodes that the provider took."""
        self.options = dict(options)
        self.build_s = 0.0
        """The part of the loading time in which TensorRT built or read its engine."""
        self.warm_up_s = 0.0
        """The part of the loading time that a GPU session's first run took."""

    def run(self, feed: Mapping[str, Any], outputs: Sequence[str] | None = None) -> list[Any]:
        """Return the named outputs, or all of them, for inputs in host memory."""
        with explained(f"cannot run {self.name}", provider=self.provider):
            results: list[Any] = self.native.run(outputs and list(outputs), dict(feed))
        return results

    @contextmanager
    def resident(self, feed: Mapping[str, Any]) -> Iterator[Callable[[], object]]:
        """Yield a call that runs the model alone, on inputs that are already where it computes."""
        inputs = dict(feed)
        with explained(f"cannot run {self.name}", provider=self.provider):
            yield lambda: self.native.run(None, inputs)


def session_options(threads: int, configure: Callable[[Any], object] | None = None) -> Any:
    """Return quiet ``SessionOptions`` for this many threads inside each operator."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.intra_op_num_threads = threads
    if configure is not None:
        configure(options)
    return options


def load_native(model: Path | bytes, options: Any, providers: Sequence[object]) -> Any:
    """Make an ``InferenceSession`` that never retries on the CPU with a banner on stdout."""
    import onnxruntime

    source = model if isinstance(model, bytes) else str(model)
    return onnxruntime.InferenceSession(source, options, providers=providers, enable_fallback=0)


@contextmanager
def explained(failure: str, *, provider: str = "cpu") -> Iterator[None]:
    """Turn ONNX Runtime's errors, which share no base class but Exception, into ifef's."""
    try:
        yield
    except IfefError:
        raise
    except Exception as error:
        cause = short_cause(str(error))
        if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(str(error)):
            raise OutOfMemoryError(
                f"ONNX Runtime {failure}: memory ran out ({cause}).",
                "Free some memory, or use a larger machine.",
            ) from error
        if provider != "cpu" and NO_KERNELS in str(error):
            raise UnavailableError(*no_kernels()) from error
        if provider != "cpu":
            raise UnavailableError(
                f"ONNX Runtime {failure} on {provider}: {cause}.",
                "Run ifef doctor to check the installation, or pass --provider cpu.",
            ) from error
        remedies = (text for sign, text in _REMEDIES.items() if re.search(sign, cause, re.I))
        raise InputError(
            f"ONNX Runtime {failure}: {cause}.", f"{next(remedies, _DEFAULT_REMEDY)}"
        ) from error


def no_kernels() -> tuple[str, str]:
    """Return the cause and the remedy of CUDA's complaint that it has no kernel image."""
    gpu = find_gpu()
    name = f"the {gpu.name} (compute capability {gpu.compute_capability})" if gpu else "this GPU"
    return (
        f"this build of ONNX Runtime has no kernels for {name}",
        "The locked one has them for 7.5 to 9.0 and for 12.0. For an older GPU, install "
        "onnxruntime-gpu[cuda,cudnn]==1.26.* in a new environment. Or use the provider cpu.",
    )


def short_cause(message: str) -> str:
    """Strip an ONNX Runtime message of its codes, C++ locations and lists of tensors.

    >>> short_cause("[ONNXRuntimeError] : 7 : INVALID_PROTOBUF : Load model from m failed:Bad.")
    'Bad'
    >>> short_cause("/src/cuda_call.cc:1 T Call(U) CUDA failure 100: no device ; GPU=-1 ; line=3")
    'CUDA failure 100: no device'
    """
    text = " ".join(re.sub(r"\x1b\[[0-9;]*m", "", message).split())
    if failure := re.search(r"CU[A-Z]+ failure \d+[^;]*", text):
        return failure[0].strip()
    for noise in (
        r"\[ONNXRuntimeError\] : \d+ : \w+ : ",
        r"^Load model from .*? failed:",
        r"\S+\.(?:cc|cpp|h):\d+ ",
        r"(?:(?:void|virtual|const|[\w<>&*]+::[\w:<>&*]+) )*onnxruntime::[\w:~]+"
        r"\((?:[^()]|\([^()]*\))*\)(?: const)?(?: \[with.*?\])? ?",
        r" : \(\".*\) -> \(.*?\) ",
    ):
        text = re.sub(noise, "", text)
    return (text if len(text) <= 400 else f"{text[:200]} ... {text[-195:]}").rstrip(". ")
