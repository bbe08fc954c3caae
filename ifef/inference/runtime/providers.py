"""Opening a model on the CPU, CUDA or TensorRT, and never on another than the one named."""

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from ifef.core.errors import UnavailableError, unknown_name
from ifef.core.parallel import available_cores
from ifef.core.progress import log
from ifef.inference.machine import runtime_builds
from ifef.inference.runtime.sessions import (
    RUNTIME_NAMES,
    Session,
    explained,
    load_native,
    session_options,
)

__all__ = ["GPU_BATCH", "LEAST_SHARE", "PROVIDERS", "Session", "open_session", "resolve_provider"]

PROVIDERS = ("auto", *RUNTIME_NAMES)
GPU_BATCH = 32
LEAST_SHARE = 0.9
"""If a GPU takes fewer of the nodes, tensors keep crossing to the CPU and back."""

_choosing = threading.Lock()


def resolve_provider(provider: str) -> str:
    """Return cpu, cuda or tensorrt, or raise if the one asked for does not really run.

    ``auto`` is CUDA where a trial run succeeds there, else the CPU. It is never TensorRT, whose
    engine can take longer to build than a whole audit takes to run.
    """
    if provider not in PROVIDERS:
        raise unknown_name("provider", provider, PROVIDERS)
    if provider == "cpu":
        return provider
    with _choosing:
        if provider == "auto":
            return _automatic()
        from ifef.inference.runtime.gpu.diagnosis import check_provider

        check = check_provider(provider)
    if not check.runs:
        raise UnavailableError(f"Cannot run on {provider}: {check.cause}.", f"{check.remedy}")
    return provider


def open_session(
    model: Path | bytes,
    *,
    provider: str = "auto",
    threads: int | None = None,
    batch_size: int = GPU_BATCH,
    precision: str = "fp32",
    shapes: Mapping[str, Sequence[int]] | None = None,
    name: str | None = None,
    configure: Callable[[Any], object] | None = None,
    pads: bool = True,
) -> Session:
    """Load a model, from its file or from a serialised graph that holds all its weights.

    Args:
        threads: Threads inside each operator. None means every available core.
        batch_size: On a GPU, every call is padded or split to this many rows, since each new
            shape makes cuDNN plan or TensorRT build again. The CPU ignores it.
        precision: fp32, fp16 or int8: the lowest that TensorRT may use. Other providers compute
            in the types of the graph.
        shapes: For inputs whose size the graph leaves open, the shape of one row. A GPU session
            needs it to warm up and to give TensorRT a profile.
        name: What errors call the model, in place of its path.
        configure: Called with the ``SessionOptions`` before they are used.
        pads: False leaves the padding, and the first run, to the caller.
    """
    name = name or ("the model" if isinstance(model, bytes) else str(model))
    threads = threads or available_cores()
    chosen = resolve_provider(provider)
    if chosen != "cpu":
        from ifef.inference.runtime.gpu.sessions import open_on_gpu

        try:
            return open_on_gpu(
                model,
                session_options(threads, configure),
                provider=chosen,
                batch_size=batch_size,
                precision=precision,
                shapes=shapes or {},
                name=name,
                pads=pads,
            )
        except UnavailableError as error:
            if provider != "auto":
                raise
            log.warning("Running on the CPU. %s", error.cause)
    with explained(f"cannot load {name}"):
        native = load_native(model, session_options(threads, configure), [RUNTIME_NAMES["cpu"]])
    return Session(native, name=name, options={"intra_op_num_threads": str(threads)})


@cache
def _automatic() -> str:
    import onnxruntime

    listed = RUNTIME_NAMES["cuda"] in onnxruntime.get_available_providers()
    if not listed and len(runtime_builds()) < 2 and not Path("/dev/nvidiactl").exists():
        return "cpu"
    from ifef.inference.runtime.gpu.diagnosis import check_provider, clash

    check = check_provider("cuda")
    if not check.runs:
        log.warning("Running on the CPU, not on CUDA: %s.\n%s", check.cause, check.remedy)
        return "cpu"
    if problem := clash():
        log.warning("%s.\n%s", *problem)
    return "cuda"
