"""The processor, GPU and library versions that a result was measured with."""

import ctypes
import os
import platform
import sys
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from ifef.core.parallel import available_cores, read_system_file
from ifef.core.version import __version__

# These decide the speed of int8 and fp16, and whether int8 sums can saturate.
_NOTABLE_FLAGS = (
    *("avx2", "avx512f", "avx_vnni", "avx512_vnni", "avx512_fp16", "amx_int8"),
    *("asimd", "asimdhp", "asimddp", "i8mm", "sve"),
)
# Distribution name -> a module that it installs. Decoders are here because they move pixels.
_LIBRARIES = {
    "numpy": "numpy",
    "pillow": "PIL",
    "opencv": "cv2",
    "onnx": "onnx",
    "cykooz_resizer": "cykooz_resizer",
}
_COMPUTE_CAPABILITY = (75, 76)
"""CUDA's device attributes for the major and the minor number."""


@dataclass(frozen=True)
class Gpu:
    """The first GPU that CUDA shows, which is the one that ifef uses."""

    name: str
    compute_capability: str
    driver_cuda: str
    """The newest CUDA version that the driver supports."""


def installed_beside(module: str, prefix: str) -> dict[str, str]:
    """Return name -> version for the distributions named ``prefix``... in a module's folder.

    Listing one folder is far quicker than ``importlib.metadata``, and imports nothing.
    """
    spec = find_spec(module)
    if spec is None or spec.origin is None:
        return {}
    found = sorted(Path(spec.origin).parent.parent.glob(f"{prefix}*.dist-info"))
    parts = (path.stem.partition("-") for path in found)
    return {name.replace("_", "-").lower(): version for name, _, version in parts}


def runtime_builds() -> dict[str, str]:
    """Return the installed builds of ONNX Runtime. More than one is a damaged installation."""
    add_ons = ("onnxruntime-extensions", "onnxruntime-genai", "onnxruntime-tools", "onnxruntime-ep")
    builds = installed_beside("onnxruntime", "onnxruntime")
    return {name: version for name, version in builds.items() if not name.startswith(add_ons)}


def versions() -> dict[str, str]:
    """Return the versions of everything that can change a prediction."""
    found = {"ifef": __version__, "python": platform.python_version(), **runtime_builds()}
    for name, module in _LIBRARIES.items():
        beside = installed_beside(module, name)
        found |= {
            key: beside[key] for key in beside if key == name.replace("_", "-") or name == "opencv"
        }
    if "onnxruntime-gpu" in found:
        for prefix in ("nvidia_cuda_runtime", "nvidia_cudnn", "tensorrt"):
            found |= installed_beside("onnxruntime", prefix)
    return found


def hardware() -> dict[str, str]:
    """Describe the machine. A GPU is looked for only if ONNX Runtime could use one."""
    cpu = _first_fields(Path("/proc/cpuinfo"))
    flags = (cpu.get("flags") or cpu.get("Features", "")).split()
    found = {
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": cpu.get("model name") or platform.processor() or platform.machine(),
        "cpu_flags": " ".join(flag for flag in _NOTABLE_FLAGS if flag in flags),
        "cores": str(available_cores()),
    }
    if memory := _first_fields(Path("/proc/meminfo")).get("MemTotal"):
        found["memory"] = f"{int(memory.split()[0]) / 2**20:.0f} GiB"
    if "onnxruntime-gpu" in runtime_builds() and (gpu := find_gpu()):
        found["gpu"] = gpu.name
        found["gpu_compute_capability"] = gpu.compute_capability
        found["gpu_driver_cuda"] = gpu.driver_cuda
    return {name: value for name, value in found.items() if value}


def tf32_override() -> str:
    """Return NVIDIA's switch for TF32, which ifef turns off unless the user has set it."""
    return os.environ.get("NVIDIA_TF32_OVERRIDE", "0")


@cache
def find_gpu() -> Gpu | None:
    """Ask the NVIDIA driver for its first GPU. None means no driver, or no visible GPU."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return None
    device, number = ctypes.c_int(), ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGet(ctypes.byref(device), 0):
        return None
    name = ctypes.create_string_buffer(256)
    driver.cuDeviceGetName(name, len(name), device)
    capability = []
    for attribute in _COMPUTE_CAPABILITY:
        driver.cuDeviceGetAttribute(ctypes.byref(number), attribute, device)
        capability.append(str(number.value))
    driver.cuDriverGetVersion(ctypes.byref(number))
    cuda = f"{number.value // 1000}.{number.value % 1000 // 10}"
    return Gpu(name.value.decode(errors="replace"), ".".join(capability), cuda)


def _first_fields(path: Path) -> dict[str, str]:
    """Parse the first block of "name: value" lines in a file under /proc."""
    pairs = (line.partition(":") for line in read_system_file(path).split("\n\n")[0].splitlines())
    return {name.strip(): value.strip() for name, _, value in pairs}
