"""A dataset's metadata table: which file each row means, and what it says of it."""

import posixpath
import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ifef.core.arrays import Bools, Floats, Ints
from ifef.core.errors import InputError
from ifef.core.formatting import listing
from ifef.data.datasets.layout import METADATA_FILES, SPLITS
from ifef.data.datasets.locations import folder_name, is_url, join, list_folder, read_file
from ifef.data.limits import MAX_TABLE_BYTES
from ifef.data.tables import Table, parse_table, read_table
from ifef.data.text import gunzip

FILE_COLUMNS = ("file_name", "filename", "file", "file_path", "filepath", "path", "image")
LABEL_COLUMNS = ("label", "class")
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_SPLIT_NAMES = {name for spellings in SPLITS.values() for name in spellings}
_OVERHANG = 0.02
"""Labelling tools let a box stick out of the frame a little. Pixel coordinates do far more."""


@dataclass(frozen=True, eq=False)
class Metadata:
    """A table, and each row's path relative to the split."""

    table: Table
    paths: list[str]
    prefix: str = ""
    """What the table's own paths start with, if it lies above the split."""


def find_metadata(location: str, files: Sequence[str]) -> Metadata | None:
    """Read the table beside the class folders, if there is one."""
    table = _read(location, [file for file in files if "/" not in file])
    return None if table is None else Metadata(table, list(table.paths(file_column(table))))


def find_shared_metadata(root: str, location: str) -> Metadata | None:
    """Read the rows for one split from a table that lies beside the splits."""
    table = _read(root, list_folder(root, deep=False).files)
    if table is None:
        return None
    prefix = folder_name(location) + "/"
    paths = table.paths(file_column(table))
    mine = np.array([path.lower().startswith(prefix.lower()) for path in paths], dtype=bool)
    if not mine.any():
        raise InputError(
            f"No row of {table.source} names a file under {prefix}.",
            f"Start each path with its split ({prefix}cat/1.jpg), or give each split a table.",
        )
    return Metadata(table.take(mine), [path[len(prefix) :] for path in paths[mine]], prefix)


def file_column(table: Table) -> str:
    """Return the column that names the images."""
    return table.require(*FILE_COLUMNS, remedy="Name the column of image paths file_name.")


def _read(location: str, names: Sequence[str]) -> Table | None:
    found = [name for name in names if name.lower() in METADATA_FILES]
    if len(found) > 1:
        raise InputError(f"{location} holds {listing(found)}.", "Keep one metadata table.")
    if not found:
        return None
    source, expect = join(location, found[0]), (*FILE_COLUMNS, *LABEL_COLUMNS)
    if not is_url(location):
        return read_table(source, expect=expect)
    payload = gunzip(read_file(location, found[0]), source=source, limit=MAX_TABLE_BYTES)
    return parse_table(payload, source=source, expect=expect)


class FileIndex:
    """Finds the file that a path in a table means, though it was written on another machine."""

    def __init__(self, location: str, files: Iterable[str], images: Sequence[str]) -> None:
        self._here = _loose_key(Path(location.partition("::")[0]).absolute().name)
        self._exact = set(files)
        self._images = images
        self._loose: dict[str, list[str]] | None = None

    def find(self, path: str) -> list[str]:
        """Return the one file meant, or none, or all of those that a bare name could mean."""
        if path in self._exact:
            return [path]
        if not path:
            return []
        loose, key = self._loosely(), _loose_key(posixpath.normpath(path))
        if key in loose:
            return loose[key]
        # A longer path leads to the dataset from somewhere else. Its part from this folder's
        # name onwards must match, so that train/cat/1.jpg is never taken for test/cat/1.jpg.
        parts = key.split("/")
        absolute = re.match(r"/|[a-z]:/", key) is not None
        for start in range(1, len(parts)):
            rest = "/".join(parts[start:])
            other_split = parts[start - 1] in _SPLIT_NAMES
            if parts[start - 1] == self._here or (absolute and not other_split):
                whole = [file for file in loose.get(rest, ()) if _loose_key(file) == rest]
                if whole:
                    return whole
        return []

    def _loosely(self) -> dict[str, list[str]]:
        """Index the images in any letter case: by path, else by name, else by name's stem."""
        if self._loose is None:
            tiers: list[dict[str, list[str]]] = [{}, {}]
            for file in self._images:
                key = _loose_key(file)
                name = key.rpartition("/")[2]
                tiers[0].setdefault(key, []).append(file)
                for short in {name, name.rpartition(".")[0], key.rpartition(".")[0]} - {key, ""}:
                    tiers[1].setdefault(short, []).append(file)
            self._loose = tiers[1] | tiers[0]
        return self._loose


def _loose_key(path: str) -> str:
    return unicodedata.normalize("NFC", path.replace("\\", "/")).strip().casefold()


def box_columns(table: Table) -> list[str]:
    """Return the four columns of the box, or none."""
    found = [table.find(corner, f"{corner[0]}_{corner[1:]}") for corner in _CORNERS]
    if any(found) and not all(found):
        absent = [corner for corner, name in zip(_CORNERS, found, strict=True) if not name]
        raise InputError(
            f"{table.source} has part of a box: {listing(absent)} is not among its columns.",
            "Give xmin, ymin, xmax and ymax, or none of them.",
        )
    return [name for name in found if name]


def read_boxes(table: Table) -> Floats | None:
    """Return (N, 4) corners in 0-1, with NaN for a row that has no box."""
    columns = box_columns(table)
    if not columns:
        return None
    boxes = np.column_stack([table.numbers(name) for name in columns])
    absent = np.isnan(boxes)

    def refuse(wrong: Bools | np.bool_, fault: str, remedy: str) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            corners = ", ".join(f"{corner:g}" for corner in boxes[row])
            raise InputError(f"{table.place(row)} has the box {corners}, {fault}.", f"{remedy}")

    refuse(absent.any(1) & ~absent.all(1), "which lacks a corner", "Give all four, or none.")
    refuse(
        ((boxes < -_OVERHANG) | (boxes > 1 + _OVERHANG)).any(1),
        "which is not in 0-1",
        "Divide x by the image's width, and y by its height.",
    )
    refuse(
        (boxes[:, :2] > boxes[:, 2:]).any(1),
        "which ends before it starts",
        "Give two corners, not a width and a height.",
    )
    return None if absent.all() else boxes.clip(0, 1)


def refuse_conflicts(table: Table, first: Ints, again: Ints) -> None:
    """Raise unless the rows ``again`` only repeat the rows ``first``."""
    for name in filter(table.is_plain, table.names):
        if name != file_column(table) and name not in table.unnamed:
            differs = table.take(first).texts(name) != table.take(again).texts(name)
            if differs.any():
                one, other = first[differs.argmax()], again[differs.argmax()]
                raise InputError(
                    f"{table.place(other)} is about the same file as row "
                    f"{table.row_numbers[one]:,}, with another {name!r}.",
                    "Keep one row for each image. For several objects, crop one image for each.",
                )
