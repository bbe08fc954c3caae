"""The heads that ``--head`` names, one to a flag or all in a TOML file."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

from ifef.core.errors import InputError, unknown_name
from ifef.core.evidence.heads import MAX_HEADS
from ifef.core.storage.records import check_format, from_plain
from ifef.data.classes.lists import read_classes
from ifef.data.names import NameIndex, normalise_name
from ifef.data.text import read_text
from ifef.data.toml_files import known_keys, parse_toml

Heads: TypeAlias = str | Path | Sequence[str | Path]

HEADS_FORMAT = 1

_KEYS = ("name", "column", "output", "classes", "within_one")
_EXAMPLE = """Write each head as:
[[head]]
name = "gender"
output = "fc[7:9]"
classes = ["Male", "Female"]"""


@dataclass(frozen=True, kw_only=True)
class HeadSpec:
    """One head, as the user names it."""

    name: str
    column: str = ""
    """The column of its true labels. It and the output are by default called as the head is."""
    output: str = ""
    classes: tuple[str, ...] | None = None
    within_one: bool = False


def head_entries(heads: Heads | None) -> tuple[str | Path, ...] | None:
    """Return one entry or several as a tuple, and none as None."""
    return (heads,) if isinstance(heads, str | Path) else tuple(heads or ()) or None


def read_heads(entries: Sequence[str | Path], within_one: Sequence[str] = ()) -> list[HeadSpec]:
    """Read entries that are each ``COLUMN[=OUTPUT[=CLASSES]]``, or the path of a file of heads.

    >>> read_heads(["gender=fc[7:9]=Male,Female"])[0].classes
    ('Male', 'Female')
    """
    heads = [head for entry in entries for head in _entry(entry)]
    if len(heads) > MAX_HEADS:
        raise InputError(
            f"--head names {len(heads):,} heads, and the limit is {MAX_HEADS}.",
            "Audit them in several runs.",
        )
    folded = [normalise_name(head.name) for head in heads]
    for head, name in zip(heads, folded, strict=True):
        if folded.count(name) > 1:
            raise InputError(f"--head names {head.name!r} twice.", "Give each head its own name.")
    names = [head.name for head in heads]
    for name in within_one:
        if (place := NameIndex(names).find(name)) is None:
            raise unknown_name("head", name, names)
        heads[place] = replace(heads[place], within_one=True)
    return [replace(x, column=x.column or x.name, output=x.output or x.name) for x in heads]


def _entry(entry: str | Path) -> list[HeadSpec]:
    text = str(entry).strip()
    if isinstance(entry, Path) or text.lower().endswith(".toml") or _is_file(text):
        return _file(Path(text))
    name, output, classes = (*(part.strip() for part in text.split("=", 2)), "", "")[:3]
    if not name or text.endswith("="):
        raise InputError(
            f"--head {text!r} is not COLUMN=OUTPUT=CLASSES.",
            "Write it as 'gender=fc[7:9]=Male,Female', or give a TOML file of heads.",
        )
    return [HeadSpec(name=name, output=output, classes=read_classes(classes) if classes else None)]


def _is_file(text: str) -> bool:
    # A bare word is a column's name, even where a file of its classes is called the same.
    return "=" not in text and bool(Path(text).suffix) and os.path.isfile(text)  # noqa: PTH113


def _file(path: Path) -> list[HeadSpec]:
    plain = parse_toml(read_text(path), source=path, example=_EXAMPLE)
    top = known_keys(plain, ("format", "head"), path)
    check_format(top, newest=HEADS_FORMAT, source=path, remedy="Start it with: format = 1")
    tables = top.get("head")
    if not tables or not isinstance(tables, list) or not all(isinstance(x, dict) for x in tables):
        raise InputError(f"{path} has no [[head]] table.", _EXAMPLE)
    return [_table(table, path, f"Head {at} of {path}") for at, table in enumerate(tables, 1)]


def _table(table: dict[str, Any], path: Path, place: str) -> HeadSpec:
    keys = known_keys(table, _KEYS, place)
    keys.setdefault("name", keys.get("column"))
    classes = keys.get("classes")
    if isinstance(classes, str):
        beside = path.parent / classes
        keys["classes"] = read_classes(beside if os.path.isfile(beside) else classes)  # noqa: PTH113
    elif isinstance(classes, list):
        keys["classes"] = read_classes(classes)
    head = from_plain(HeadSpec, keys, source=place, remedy=_EXAMPLE)
    if not head.name.strip():
        raise InputError(f"{place} has an empty name.", _EXAMPLE)
    return replace(head, name=head.name.strip(), column=head.column.strip())
