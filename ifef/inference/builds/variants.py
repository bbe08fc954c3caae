"""The entries of ``--variants``: where a build runs, and what it is."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from ifef.core.errors import InputError
from ifef.core.formatting import suggestion
from ifef.inference.model.precision import stored_precision
from ifef.inference.runtime.sessions import RUNTIME_NAMES

PRECISIONS = ("fp32", "fp16", "int8")

# CUDA has no int8 convolution: it would compute in float and only add the rounding.
_BUILDS = [f"{p}:{q}" for p in RUNTIME_NAMES for q in PRECISIONS if (p, q) != ("cuda", "int8")]


@dataclass(frozen=True)
class VariantSpec:
    """A provider, with either a precision to build or the user's own file."""

    provider: str
    precision: str | None = None
    file: Path | None = None

    @property
    def name(self) -> str:
        return f"{self.provider}:{self.precision or self.file}"


def parse_variants(
    entries: Iterable[str | Path], *, provider: str, automatic: bool = False
) -> list[VariantSpec]:
    """Read ``PROVIDER:PRECISION``, ``PROVIDER:FILE``, or either half alone for ``provider``.

    If ``automatic``, as with ``--provider auto``, an int8 file stays on the CPU.

    >>> [spec.name for spec in parse_variants(["CUDA:FP16", "int8"], provider="cpu")]
    ['cuda:fp16', 'cpu:int8']
    """
    specs = list(
        dict.fromkeys(_parse(str(entry).strip(), provider, automatic) for entry in entries)
    )
    if not specs:
        raise InputError("--variants names nothing.", "Give a list such as cpu:fp32,cpu:int8.")
    return specs


def _parse(entry: str, provider: str, automatic: bool) -> VariantSpec:
    head, _, rest = (part.strip() for part in entry.partition(":"))
    if head.lower() in RUNTIME_NAMES and rest:
        provider, what = head.lower(), rest
    else:
        what = entry
    if (provider, what.lower()) == ("cuda", "int8"):
        raise InputError(
            "There is no variant cuda:int8, since the CUDA provider has no int8 convolution.",
            "Use tensorrt:int8, or cpu:int8.",
        )
    if what.lower() in PRECISIONS:
        return VariantSpec(provider, precision=what.lower())
    file = Path(what).expanduser()
    if file.is_file():
        if automatic and what == entry and provider != "cpu" and stored_precision(file) == "int8":
            provider = "cpu"
        return VariantSpec(provider, file=file)
    raise InputError(
        f"The variant {entry!r} is neither a build nor a file.{suggestion(entry, _BUILDS)}",
        f"Choose from {', '.join(_BUILDS)}, or give PROVIDER:FILE.",
    )
