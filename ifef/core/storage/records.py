"""Frozen dataclasses to JSON and back.

A trailing underscore is dropped from a field's name, so ``class_`` is stored as ``class``.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ifef.core.errors import InputError

if TYPE_CHECKING:
    from pydantic import TypeAdapter

Record = TypeVar("Record")


def _key(field_name: str) -> str:
    return field_name.removesuffix("_")


@cache
def _keys(kind: type) -> tuple[tuple[str, str], ...]:
    return tuple((field.name, _key(field.name)) for field in fields(kind))


def to_plain(value: Any) -> Any:
    """Return dicts, lists, text and numbers. NaN and infinity become None."""
    if value is None or isinstance(value, str | bool | int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if is_dataclass(value):
        kind: type = type(value)
        return {key: to_plain(getattr(value, name)) for name, key in _keys(kind)}
    if isinstance(value, Mapping):
        return {str(key): to_plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return to_plain(value.tolist())
    if isinstance(value, Path):
        return str(value)
    raise TypeError(f"{type(value).__name__} has no JSON form")


def to_json(value: Any) -> str:
    """Return a record as strict, ASCII-only JSON."""
    return json.dumps(to_plain(value), indent=1, allow_nan=False) + "\n"


def adapter(kind: type[Record]) -> "TypeAdapter[tuple[Record]]":
    """Return pydantic's reader for a record. The tuple lets nested dataclasses share its config."""
    from pydantic import ConfigDict, TypeAdapter

    return TypeAdapter(tuple[kind], config=ConfigDict(alias_generator=_key))  # type: ignore[valid-type, arg-type]


def from_plain(kind: type[Record], plain: Any, *, source: object, remedy: str) -> Record:
    """Check parsed JSON against a dataclass and build it. ``source`` names the file in errors."""
    from pydantic import ValidationError

    try:
        return adapter(kind).validate_python((plain,))[0]
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(str(part) for part in first["loc"][1:]) or "the top level"
        raise InputError(
            f"{source} is not valid at {place}: {first['msg']}.", f"{remedy}"
        ) from error


def check_format(plain: Any, *, newest: int, source: object, remedy: str) -> None:
    """Refuse a stored object that has no ``format`` number, or one from a later release."""
    version = plain.get("format") if isinstance(plain, Mapping) else None
    if type(version) is not int or version < 1:
        raise InputError(f"{source} has no valid format number.", f"{remedy}")
    if version > newest:
        raise InputError(
            f"{source} has format {version}, but this ifef reads formats up to {newest}.",
            "Upgrade ifef to open it.",
        )


def read_record(kind: type[Record], path: Path, *, newest: int, remedy: str) -> Record:
    """Read a versioned JSON file into a dataclass."""
    try:
        plain = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", f"{remedy}") from error
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON ({error}).", f"{remedy}") from error
    check_format(plain, newest=newest, source=path, remedy=remedy)
    return from_plain(kind, plain, source=path, remedy=remedy)
