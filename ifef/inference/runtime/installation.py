"""What is installed, and which providers really run."""

from dataclasses import dataclass
from importlib import import_module, metadata

from ifef.core.errors import InputError
from ifef.core.progress import track
from ifef.core.storage.cache import cache_folder
from ifef.core.storage.folders import check_folder
from ifef.inference.machine import hardware, runtime_builds, versions
from ifef.inference.runtime.gpu.diagnosis import ProviderCheck, check_provider, clash
from ifef.inference.runtime.sessions import RUNTIME_NAMES

EXTRAS = {
    "train": ("tensorflow", "keras", "h5py", "tf2onnx", "safetensors", "huggingface_hub"),
    "shap": ("shap", "numba"),
    "backbones": ("huggingface_hub", "safetensors"),
    "words": ("huggingface_hub", "safetensors", "sentencepiece"),
    "s3": ("s3fs",),
    "ray": ("ray", "s3fs"),
    "heif": ("pillow-heif",),
}
_OTHER_NAMES = {"tensorflow": ("tensorflow-cpu", "tf-nightly")}


@dataclass(frozen=True)
class InstallationProblem:
    """Something broken, as opposed to merely absent."""

    cause: str
    remedy: str


@dataclass(frozen=True)
class Check:
    """One result of ``ifef doctor --verify``."""

    provider: str
    name: str
    passed: bool | None
    """None for a figure that has no limit."""
    finding: str


@dataclass(frozen=True, kw_only=True)
class Installation:
    """The result of ``ifef doctor``."""

    format: int = 1
    healthy: bool
    """Whether there is no problem. Lacking a GPU or an extra is none."""
    auto: str | None
    """The provider that ``auto`` takes, or None if none runs."""
    providers: tuple[ProviderCheck, ...]
    extras: dict[str, str | None]
    """Each extra's main package and its version, or None where a part of it is missing."""
    problems: tuple[InstallationProblem, ...]
    cache: str
    versions: dict[str, str]
    hardware: dict[str, str]
    checks: tuple[Check, ...] = ()


def examine_installation() -> Installation:
    """Try every provider for real, and look for the usual kinds of damage."""
    problems = [InstallationProblem(*found) for found in [clash()] if found]
    try:
        import_module("onnxruntime").get_available_providers()
    except Exception as error:  # A half-removed package fails in many ways.
        builds = " ".join(runtime_builds()) or "onnxruntime"
        remedy = f"Run pip uninstall -y {builds}, and install one build of it again."
        problems.append(InstallationProblem(f"ONNX Runtime does not load ({error})", remedy))
        checks = [
            ProviderCheck(name, False, "ONNX Runtime does not load") for name in RUNTIME_NAMES
        ]
    else:
        with track("Trying each provider"):
            checks = [check_provider(name) for name in RUNTIME_NAMES]
        if not (cpu := checks[0]).runs:
            problems.append(
                InstallationProblem(f"the CPU provider fails: {cpu.cause}", cpu.remedy or "")
            )
    cache = cache_folder()
    try:
        check_folder(cache, [])
    except InputError:
        remedy = "Set IFEF_CACHE_DIR to a folder that you can write to."
        problems.append(InstallationProblem(f"the cache folder {cache} cannot be written", remedy))
    running = [check.provider for check in checks if check.runs]
    return Installation(
        healthy=not problems,
        auto=next((name for name in ("cuda", "cpu") if name in running), None),
        providers=tuple(checks),
        extras={name: _extra(packages) for name, packages in EXTRAS.items()},
        problems=tuple(problems),
        cache=str(cache),
        versions=versions(),
        hardware=hardware(),
    )


def _extra(packages: tuple[str, ...]) -> str | None:
    found = [_version(package) for package in packages]
    return f"{packages[0]} {found[0]}" if all(found) else None


def _version(package: str) -> str | None:
    for name in (package, *_OTHER_NAMES.get(package, ())):
        try:
            return metadata.version(name)
        except metadata.PackageNotFoundError:
            continue
    return None
