"""Sessions on a GPU: one batch shape, few runs at once, and no quiet return to the CPU."""

import hashlib
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock

from ifef.core.errors import UnavailableError
from ifef.core.progress import log, track
from ifef.inference.machine import tf32_override
from ifef.inference.model.precision import stored_precision
from ifef.inference.runtime.gpu.libraries import load_libraries
from ifef.inference.runtime.gpu.options import CUDA_OPTIONS, provider_list, tensorrt_options
from ifef.inference.runtime.sessions import (
    RUNS_IN_FLIGHT,
    RUNTIME_NAMES,
    Session,
    explained,
    load_native,
    session_options,
)

RECORD_ASSIGNMENT = "session.record_ep_graph_assignment_info"
DEVICE = "cuda"

_PROFILE_INCOMPLETE = "no associated shape profiles"
"""An operator that TensorRT lacks cuts the graph in parts. ONNX Runtime then refuses a profile that
does not also cover the tensors between them, but works one out if it is given none."""
_DAMAGED_ENGINE = "could not deserialize engine"
_in_flight = threading.BoundedSemaphore(RUNS_IN_FLIGHT)
_NUMPY_TYPES = {"float": "float32", "double": "float64"}


class GpuSession(Session):
    """Runs every call at ``batch_size`` rows, whatever number it is given."""

    batch_size: int | None = None
    """None where the graph fixes the batch, or has an input that is not one row an image."""

    def run(self, feed: Mapping[str, Any], outputs: Sequence[str] | None = None) -> list[Any]:
        size, counts = self.batch_size, {len(rows) for rows in feed.values() if np.ndim(rows)}
        if size is None or len(counts) != 1 or counts <= {0, size}:
            return self._run_whole(feed, outputs)
        (count,) = counts
        parts = []
        for start in range(0, count, size):
            # The last row is repeated: zeros could give NaN in a graph that normalises each image.
            rows = np.minimum(np.arange(start, start + size), count - 1)
            parts.append(self._run_whole({name: feed[name][rows] for name in feed}, outputs))
        if not all(_has_rows(value, size) for value in parts[0]):
            # There is no telling which of such an output's numbers belong to the padding.
            return self._run_whole(feed, outputs)
        return [_join(pieces)[:count] for pieces in zip(*parts, strict=True)]

    @contextmanager
    def resident(self, feed: Mapping[str, Any]) -> Iterator[Callable[[], object]]:
        import onnxruntime

        with explained(f"cannot run {self.name}", provider=self.provider):
            binding = self.native.io_binding()
            on_device = {
                name: onnxruntime.OrtValue.ortvalue_from_numpy(np.ascontiguousarray(rows), DEVICE)
                for name, rows in feed.items()
            }
            for name, value in on_device.items():
                binding.bind_ortvalue_input(name, value)
            for output in self.native.get_outputs():
                binding.bind_output(output.name, DEVICE if _is_tensor(output) else "cpu")
            binding.synchronize_inputs()

            def call() -> None:
                self.native.run_with_iobinding(binding)
                # Kernels are only queued, so a clock must not stop before they have run.
                binding.synchronize_outputs()

            yield call

    def _run_whole(self, feed: Mapping[str, Any], outputs: Sequence[str] | None) -> list[Any]:
        # Binding would make the same copies, but holds the interpreter's lock while it waits.
        with _in_flight:
            return super().run(feed, outputs)


def open_on_gpu(
    model: Path | bytes,
    options: Any,
    *,
    provider: str,
    batch_size: int,
    precision: str,
    shapes: Mapping[str, Sequence[int]],
    name: str,
    pads: bool = True,
) -> GpuSession:
    """Load and warm up a model on cuda or tensorrt, or raise if that takes none of its nodes."""
    inputs = _describe_inputs(model, name)
    open_batch = all(map(_has_open_batch, inputs))
    full = _full_shapes(inputs, batch_size, shapes)
    profile = {entry.name: full[entry.name] for entry in inputs if full and _is_open(entry)}
    on_tensorrt = provider == "tensorrt"
    load_libraries(provider)
    options.add_session_config_entry(RECORD_ASSIGNMENT, "1")
    start = time.perf_counter()
    with (
        track("Building the TensorRT engine" if on_tensorrt else "Loading the model on CUDA"),
        explained(f"cannot load {name}", provider=provider),
    ):
        if on_tensorrt:
            native, chosen = _load_on_tensorrt(model, options, precision, profile, open_batch)
        else:
            native, chosen = load_native(model, options, provider_list(provider, {})), {}
        share = share_taken(native, provider)
        if not share:
            raise UnavailableError(
                f"The provider {provider} took none of the nodes of {name}.",
                "It may lack the model's operators or types. Choose another provider.",
            )
        # Reports record the options, and the caches' paths would name the user's home folder.
        shown = {key: value for key, value in (CUDA_OPTIONS | chosen).items() if "path" not in key}
        shown["NVIDIA_TF32_OVERRIDE"] = tf32_override()
        session = GpuSession(native, name=name, provider=provider, node_share=share, options=shown)
        session.batch_size = batch_size if open_batch and pads else None
        ones = {entry.name: np.ones(full[entry.name], _dtype(entry)) for entry in inputs if full}
        if on_tensorrt and profile and "trt_profile_max_shapes" not in chosen:
            session.run(ones)  # With no profile, it is the first run that builds the engine.
        loaded = time.perf_counter()
        if ones and pads:
            session.run(ones)
            session.warm_up_s = time.perf_counter() - loaded
    if on_tensorrt:
        session.build_s = loaded - start
    return session


def _load_on_tensorrt(
    model: Path | bytes,
    options: Any,
    precision: str,
    profile: Mapping[str, Sequence[int]],
    open_batch: bool,
) -> tuple[Any, dict[str, str]]:
    """Return the ``InferenceSession``, and the options that TensorRT got."""
    import onnxruntime

    # TensorRT refuses a graph that holds a precision which it was not told to allow.
    precision = stored_precision(model) if precision == "fp32" else precision
    if precision == "int8":
        # ONNX Runtime's rewrites of a QDQ graph, such as int32 biases, are for its own kernels.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    sha256 = _content_hash(model)

    def load(*, declare: bool) -> tuple[Any, dict[str, str]]:
        chosen = tensorrt_options(
            sha256, precision=precision, profile=profile, open_batch=open_batch, declare=declare
        )
        start = partial(load_native, model, options, provider_list("tensorrt", chosen))
        folder = Path(chosen["trt_engine_cache_path"])
        # ONNX Runtime writes an engine in place, under a lock that covers only its own process.
        with FileLock(folder.with_suffix(".lock")):
            try:
                return start(), chosen
            except Exception as error:
                if _DAMAGED_ENGINE not in str(error):
                    raise
            log.warning("The TensorRT engine in %s was damaged, so it is built again.", folder)
            for file in folder.iterdir():
                file.unlink()
            return start(), chosen

    try:
        return load(declare=True)
    except Exception as error:
        if _PROFILE_INCOMPLETE not in str(error):
            raise
    return load(declare=False)


def share_taken(native: Any, provider: str) -> float:
    """Return the share of the nodes that a provider took. A session may not even hold it."""
    if native.get_providers()[0] != RUNTIME_NAMES[provider]:
        return 0.0
    nodes: Counter[str] = Counter()
    for part in native.get_provider_graph_assignment_info():
        nodes[part.ep_name] += len(part.get_nodes())
    return nodes[RUNTIME_NAMES[provider]] / max(nodes.total(), 1)


def _describe_inputs(model: Path | bytes, name: str) -> list[Any]:
    """Load the model plainly on the CPU, which also tells a bad file from a bad installation."""
    import onnxruntime

    options = session_options(1)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    with explained(f"cannot load {name}"):
        return list(load_native(model, options, [RUNTIME_NAMES["cpu"]]).get_inputs())


def _full_shapes(
    inputs: Sequence[Any], batch_size: int, given: Mapping[str, Sequence[int]]
) -> dict[str, tuple[int, ...]]:
    """Return every input's shape for a full batch, or nothing if any size is unknown."""
    full = {}
    for entry in inputs:
        if not entry.shape:
            return {}
        first, *rest = entry.shape
        full[entry.name] = (
            batch_size if _has_open_batch(entry) else first,
            *given.get(entry.name, rest),
        )
    return full if all(isinstance(size, int) for shape in full.values() for size in shape) else {}


def _content_hash(model: Path | bytes) -> str:
    if isinstance(model, bytes):
        return hashlib.sha256(model).hexdigest()
    from ifef.inference.model.file import load_model

    return load_model(model).sha256


def _has_rows(value: Any, count: int) -> bool:
    return len(value) == count if isinstance(value, list) else value.shape[:1] == (count,)


def _join(pieces: Sequence[Any]) -> Any:
    """Join one output's batches: arrays, or a ZipMap's lists."""
    if isinstance(pieces[0], list):
        return [row for piece in pieces for row in piece]
    return np.concatenate(pieces)


def _has_open_batch(entry: Any) -> bool:
    """Whether an input's first axis is a free batch, and not the height of a single image."""
    one_image = len(entry.shape) == 3 and entry.shape[2] in (1, 3)
    return bool(entry.shape) and not isinstance(entry.shape[0], int) and not one_image


def _is_open(entry: Any) -> bool:
    return not all(isinstance(size, int) for size in entry.shape)


def _is_tensor(entry: Any) -> bool:
    return bool(entry.type.startswith("tensor(") and entry.type != "tensor(string)")


def _dtype(entry: Any) -> str:
    element: str = entry.type.removeprefix("tensor(").removesuffix(")")
    return _NUMPY_TYPES.get(element, element)
