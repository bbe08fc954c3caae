"""What was measured on a sample of images to explain an audit."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from ifef.core.errors import InputError
from ifef.core.storage.records import check_format

FORMAT = 1
_REMEDY = "Run ifef audit again to write the folder anew."


SaliencyMethod: TypeAlias = Literal["gradient", "occlusion"]
ShapMethod: TypeAlias = Literal["linear", "permutation"]
_Array: TypeAlias = NDArray[Any]


class SaliencyPart(NamedTuple):
    """In every part, ``rows`` holds the rows of the predictions table that the others describe."""

    rows: _Array
    maps: _Array
    shares: _Array
    """Of the saliency, on the object, the transition and the background."""
    areas: _Array
    source: _Array


class DarkenedPart(NamedTuple):
    rows: _Array
    cosine: _Array


class ShapPart(NamedTuple):
    rows: _Array
    features: _Array
    values: _Array
    environment: _Array


class EditPart(NamedTuple):
    rows: _Array
    predictions: _Array
    """A column a dose."""
    doses: _Array


Part: TypeAlias = SaliencyPart | DarkenedPart | ShapPart | EditPart
AnyPart = TypeVar("AnyPart", SaliencyPart, DarkenedPart, ShapPart, EditPart)


@dataclass(kw_only=True)
class ExplanationLog:
    """How the measurements were made, and what went wrong."""

    per_cell: int = 0
    seed: int = 0
    feature_tensor: str | None = None
    n: int = 0
    saliency_method: SaliencyMethod = "gradient"
    saliency_note: str = ""
    overlay_method: str = ""
    shap_method: ShapMethod = "linear"
    shap_tensor: str = ""
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Measurements:
    """An ``ExplanationLog`` and the parts as they are stored: arrays are named ``part.field``."""

    settings: Mapping[str, Any]
    arrays: Mapping[str, _Array]

    @classmethod
    def of(cls, log: ExplanationLog, parts: Mapping[str, Part | None]) -> "Measurements":
        """Keep the parts that were measured."""
        named = ((name, part._asdict()) for name, part in parts.items() if part)
        return cls(vars(log), {f"{name}.{key}": part[key] for name, part in named for key in part})

    @property
    def log(self) -> ExplanationLog:
        known = self.settings.keys() & {each.name for each in fields(ExplanationLog)}
        return ExplanationLog(**{name: self.settings[name] for name in known})

    def part(self, name: str, kind: type[AnyPart]) -> AnyPart | None:
        """Return one part, or None if it was not measured."""
        if f"{name}.rows" not in self.arrays:
            return None
        return kind(*(self.arrays[f"{name}.{key}"] for key in kind._fields))

    def to_bytes(self) -> bytes:
        """Return the content of ``explanations.npz``."""
        buffer = io.BytesIO()
        header = np.array(json.dumps({"format": FORMAT, "settings": dict(self.settings)}))
        np.savez_compressed(buffer, allow_pickle=False, header=header, **self.arrays)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, payload: bytes, *, source: object) -> "Measurements":
        """Parse what ``to_bytes`` returned. ``source`` names it in errors."""
        try:
            with np.lib.npyio.NpzFile(io.BytesIO(payload), allow_pickle=False) as stored:
                arrays = dict(stored)
            header = json.loads(str(arrays.pop("header")))
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"{source} is damaged ({error}).", f"{_REMEDY}") from error
        check_format(header, newest=FORMAT, source=source, remedy=_REMEDY)
        if not isinstance(header.get("settings"), dict):
            raise InputError(f"{source} is damaged (it has no settings).", f"{_REMEDY}")
        return cls(header["settings"], arrays)

    @classmethod
    def read(cls, path: Path) -> "Measurements":
        """Read ``explanations.npz``."""
        try:
            payload = path.read_bytes()
        except OSError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.", f"{_REMEDY}") from error
        return cls.from_bytes(payload, source=path)
