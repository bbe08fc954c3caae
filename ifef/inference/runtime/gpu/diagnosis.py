"""Whether a provider really runs and, if not, what to do about it."""

from dataclasses import dataclass
from functools import cache

from ifef.inference.machine import find_gpu, runtime_builds
from ifef.inference.runtime.gpu.trial import run_trial
from ifef.inference.runtime.sessions import NO_KERNELS, RUNTIME_NAMES, no_kernels

_INSTALL = "Run make install-gpu in a clone of ifef, or use its CUDA image."


@dataclass(frozen=True)
class ProviderCheck:
    """The outcome of a trial run."""

    provider: str
    runs: bool
    cause: str | None = None
    remedy: str | None = None


def clash() -> tuple[str, str] | None:
    """Return the cause and the repair if several builds of ONNX Runtime share one folder."""
    builds = runtime_builds()
    if len(builds) < 2:
        return None
    keep = "onnxruntime-gpu" if "onnxruntime-gpu" in builds else list(builds)[-1]
    return (
        f"{' and '.join(builds)} are installed over each other",
        f"Repair it with: pip uninstall -y {' '.join(builds)} "
        f"&& pip install {keep}=={builds[keep]}",
    )


@cache
def check_provider(provider: str) -> ProviderCheck:
    """Try ``provider``, once a process. Being listed as available proves nothing."""
    import onnxruntime

    if RUNTIME_NAMES[provider] not in onnxruntime.get_available_providers():
        problem = clash() or ("this build of ONNX Runtime has no such provider", _INSTALL)
        return ProviderCheck(provider, False, *problem)
    failure = run_trial(provider)
    if failure is None:
        return ProviderCheck(provider, True)
    if provider == "cpu":
        return ProviderCheck(provider, False, failure, "Install onnxruntime again.")
    return ProviderCheck(provider, False, *(clash() or _explain(failure)))


def _explain(failure: str) -> tuple[str, str]:
    """Name the first thing that is missing, from the driver up."""
    import onnxruntime

    gpu = find_gpu()
    if gpu is None:
        return (
            f"no NVIDIA driver with a visible GPU was found ({failure})",
            "Check nvidia-smi and CUDA_VISIBLE_DEVICES, and give a container --gpus all. "
            "Without a GPU, use the provider cpu.",
        )
    if NO_KERNELS in failure:
        return no_kernels()
    needed = str(getattr(onnxruntime, "cuda_version", "")).partition(".")[0]
    if needed.isdigit() and int(needed) > int(gpu.driver_cuda.partition(".")[0]):
        return (
            f"this ONNX Runtime needs CUDA {needed}, and the driver supports {gpu.driver_cuda}",
            "Upgrade the NVIDIA driver, or install onnxruntime-gpu[cuda,cudnn]==1.26.*, "
            "the last release for CUDA 12, in a new environment.",
        )
    if "libnvinfer" in failure or "libnvonnxparser" in failure:
        return failure, f"ONNX Runtime needs TensorRT 10, and no later one. {_INSTALL}"
    return failure, f"ONNX Runtime needs CUDA {needed} and cuDNN 9. {_INSTALL}"
