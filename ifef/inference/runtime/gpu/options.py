"""The options of the CUDA and TensorRT providers."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ifef.core.storage.cache import cache_folder, cache_key
from ifef.core.storage.files import writing_to
from ifef.inference.machine import hardware, tf32_override, versions
from ifef.inference.runtime.sessions import RUNTIME_NAMES

CUDA_OPTIONS = {
    # On by default, and then an "fp32" reference would not be one.
    "use_tf32": "0",
    # With cuDNN 9 this picks the slower and better of two heuristics, once a shape.
    "cudnn_conv_algo_search": "EXHAUSTIVE",
}


def provider_list(provider: str, tensorrt: Mapping[str, str]) -> list[object]:
    """Return the providers in order. CUDA takes what TensorRT leaves, and the CPU the rest."""
    rest: list[object] = [(RUNTIME_NAMES["cuda"], dict(CUDA_OPTIONS)), RUNTIME_NAMES["cpu"]]
    return [(RUNTIME_NAMES["tensorrt"], dict(tensorrt)), *rest] if provider == "tensorrt" else rest


def tensorrt_options(
    model_sha256: str,
    *,
    precision: str,
    profile: Mapping[str, Sequence[int]],
    open_batch: bool = True,
    declare: bool = True,
) -> dict[str, str]:
    """Return TensorRT's options, and make the folders of its caches.

    ONNX Runtime keys an engine on the graph's names and not on its weights, so a retrained model
    would be served the old engine. Each engine therefore gets a folder named by a hash of all that
    goes into it. Kernel timings do not depend on weights, and are shared by one GPU's engines.

    Without ``declare``, TensorRT learns the profile from the first run, which padding keeps true.
    """
    machine = {name: value for name, value in hardware().items() if name.startswith("gpu")}
    stack = [machine, versions(), tf32_override()]
    shapes = _spelt(profile)
    least = _spelt({name: (1, *shape[1:]) for name, shape in profile.items()})
    engines = _cache_folder("engine", [stack, model_sha256, precision, shapes, declare])
    options = {
        # Layers that an int8 graph leaves unquantised may run in fp16.
        "trt_fp16_enable": str(precision != "fp32"),
        "trt_int8_enable": str(precision == "int8"),
        "trt_engine_cache_enable": "True",
        "trt_engine_cache_path": str(engines),
        "trt_timing_cache_enable": "True",
        "trt_timing_cache_path": str(_cache_folder("timing", stack)),
    }
    # The option's syntax cannot spell a name with a colon or a comma.
    if declare and shapes and not any(sign in name for name in profile for sign in ":,"):
        options["trt_profile_min_shapes"] = least if open_batch else shapes
        options["trt_profile_opt_shapes"] = options["trt_profile_max_shapes"] = shapes
    return options


def _spelt(profile: Mapping[str, Sequence[int]]) -> str:
    return ",".join(f"{name}:{'x'.join(map(str, shape))}" for name, shape in profile.items())


def _cache_folder(kind: str, key: object) -> Path:
    folder = cache_folder().absolute() / "tensorrt" / f"{kind}-{cache_key(key).hex()}"
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
    return folder
