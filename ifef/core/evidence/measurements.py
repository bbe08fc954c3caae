"""What was measured on a sample of images to explain an audit."""

import io
import json
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ifef.core.errors import InputError
from ifef.core.storage.records import check_format

FORMAT = 1
_REMEDY = "Run ifef audit again to write the folder anew."


@dataclass(frozen=True, eq=False)
class Measurements:
    """Named arrays, and the JSON-ready settings that say how they were made.

    An array is named ``part.name``, and ``part.rows`` holds the rows of the predictions table that
    the part's other arrays describe. docs/explanations.md lists them.
    """

    settings: Mapping[str, Any]
    arrays: Mapping[str, NDArray[Any]]

    def part(self, name: str) -> dict[str, NDArray[Any]]:
        """Return one part's arrays by their short names, or nothing if it was not measured."""
        prefix = f"{name}."
        return {
            key.removeprefix(prefix): array
            for key, array in self.arrays.items()
            if key.startswith(prefix)
        }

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
