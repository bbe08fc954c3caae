"""Finding the files that a table's names mean, though it was written on another machine."""

import posixpath
import re
import unicodedata
from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import numpy as np

from ifef.core.arrays import Ints
from ifef.core.errors import InputError
from ifef.core.formatting import listing
from ifef.data.datasets.dataset import Dataset
from ifef.data.datasets.layout import has_image_suffix, split_named

_ABSOLUTE = re.compile(r"/|[a-z][a-z0-9+]*:/")
_FIRST_WORD = re.compile("[A-Za-z]+")
_UPLOAD_HASH = re.compile(r"^[0-9a-f]{8}-")
"""Label Studio puts this before the name of each file that it is given."""


class _Fit(IntEnum):
    """How well a name fits a file. Each counts only in a table with no better fit."""

    WITHIN = 0
    """The name ends the file's path, or leads to it through the dataset's own folder."""
    PREFIXED = 1
    """The file's path ends the name."""
    ENDING = 2
    """The two end alike, under different folders."""
    NONE = 3


def match_files(names: Sequence[str], dataset: Dataset, *, source: str) -> Ints:
    """Return the dataset's row for each name of the table ``source``, or -1 where it has none."""
    found = FileIndex(dataset.location, dataset.files.tolist()).match(names)
    for name, rows in zip(names, found, strict=True):
        if len(rows) > 1:
            raise ambiguous_name(source, name, dataset.files[rows].tolist())
    return np.array([rows[0] if rows else -1 for rows in found], dtype=np.int64)


def ambiguous_name(place: str, name: str, files: Sequence[str]) -> InputError:
    """Return the error for a name that fits several files."""
    return InputError(
        f"{place} names {name!r}, which could be {listing(files, most=3)}.",
        "Remove any copies, give more of each path, or give --data the one folder that is meant.",
    )


def split_in(name: str) -> str | None:
    """Return the split that the last two folders of a path name, if they name one."""
    return _last_split(_name_key(name).split("/")[:-1])


def splits_in(files: Sequence[str]) -> list[str | None]:
    """Return each file's split: by its folders, or else by a word that starts every name."""
    folders = [file.rpartition("/")[0] for file in files]
    # The outermost decides, since a class may be called train.
    split_of = {x: next(filter(None, map(split_named, x.split("/"))), None) for x in set(folders)}
    if any(split_of.values()):
        return [split_of[folder] for folder in folders]
    words = (_FIRST_WORD.match(file.rpartition("/")[2]) for file in files)
    named = list(takewhile(bool, (split_named(word[0]) if word else None for word in words)))
    return named if len(named) == len(files) else [None] * len(files)


class FileIndex:
    """The files under ``location``, by any ending of their paths, with or without the extension."""

    def __init__(self, location: str, files: Sequence[str]) -> None:
        self._above = _key(str(Path(location.partition("::")[0]).absolute())).split("/")[-2:]
        self._files = files
        self._exact = {file: row for row, file in enumerate(files)}

    def has(self, file: str) -> bool:
        """Whether a file has just this path."""
        return file in self._exact

    def find(self, name: str) -> list[int]:
        """Return the files that one name could mean. With no table to judge by, it must fit."""
        fit, rows = self._find(name)
        return (
            rows
            if fit == _Fit.WITHIN or (fit == _Fit.PREFIXED and _ABSOLUTE.match(_key(name)))
            else []
        )

    def match(self, names: Sequence[str]) -> list[list[int]]:
        """Return, for each name, the position of its file, or none, or all that it could mean."""
        found = [self._find(name) for name in names]
        best = min((fit for fit, _ in found), default=_Fit.NONE)
        if best == _Fit.NONE and any(map(has_image_suffix, names[:100])):
            # The images were converted, as from DICOM, after the table was written.
            stems = [x.rpartition(".")[0] if has_image_suffix(x) else x for x in names]
            return self.match(stems)
        if best > _Fit.WITHIN and not _last_split(self._above[-1:]):
            # With several splits in the table, nothing says which one this folder is.
            splits = {split_in(x) for x, (_, rows) in zip(names, found, strict=True) if rows}
            if len(splits - {None}) > 1:
                return [[] for _ in names]
        taken = {rows[0] for fit, rows in found if fit == best and rows}
        return [
            rows
            if fit == best
            or (fit == _Fit.PREFIXED and _ABSOLUTE.match(_key(name)) and rows[0] not in taken)
            else []
            for name, (fit, rows) in zip(names, found, strict=True)
        ]

    def _find(self, name: str) -> tuple[_Fit, list[int]]:
        if name in self._exact:
            return _Fit.WITHIN, [self._exact[name]]
        if not name:
            return _Fit.NONE, []
        whole, endings = self._loosely
        if rows := whole.get(_key(name)):
            return _Fit.WITHIN, rows
        if name.isdecimal() and (rows := endings.get(name) or endings.get(f"/{name}")):
            return _Fit.WITHIN, rows
        parts = _name_key(name).split("/")
        for last in dict.fromkeys([parts[-1], _UPLOAD_HASH.sub("", parts[-1])]):
            for start in range(len(parts)):
                rest = "/".join([*parts[start:-1], last])
                if not (rows := whole.get(rest) or endings.get(rest)):
                    continue
                if start == 0 or (parts[start - 1] == self._above[-1] and rest in whole):
                    return _Fit.WITHIN, rows
                if named := _last_split(parts[:start]):
                    rows = [row for row in rows[:100] if self._may_be_in(named, row, rest)]
                fit = _Fit.PREFIXED if rest in whole else _Fit.ENDING
                return fit if rows else _Fit.NONE, rows
        return _Fit.NONE, []

    def _may_be_in(self, split: str, row: int, ending: str) -> bool:
        """Numbered files recur in every split, so train/1.jpg is never taken for test/1.jpg."""
        folders = _key(self._files[row]).split("/")[: -ending.count("/") - 1]
        own = _last_split([*self._above, *folders])
        return own == split if own else split != "train"

    @cached_property
    def _loosely(self) -> tuple[dict[str, list[int]], dict[str, list[int]]]:
        whole: dict[str, list[int]] = {}
        stems: dict[str, list[int]] = {}
        endings: dict[str, list[int]] = {}
        unpadded: dict[str, list[int]] = {}
        for row, file in enumerate(self._files):
            key = _key(file)
            stem = posixpath.splitext(key)[0]
            whole.setdefault(key, []).append(row)
            stems.setdefault(stem, []).append(row)
            # A spreadsheet drops the zeros that start a number.
            if (number := stem.rpartition("/")[2]).isdecimal() and number[0] == "0" != number:
                unpadded.setdefault(f"/{number.lstrip('0') or '0'}", []).append(row)
            for rest in {key, stem}:
                while rest := rest.partition("/")[2]:
                    endings.setdefault(rest, []).append(row)
        # A bare name could as well mean a file further down.
        bare = {stem: rows + endings.get(stem, []) for stem, rows in stems.items()}
        return bare | whole, unpadded | endings


def _last_split(folders: Sequence[str]) -> str | None:
    return next(filter(None, map(split_named, reversed(folders[-2:]))), None)


def _key(path: str) -> str:
    return unicodedata.normalize("NFC", path.replace("\\", "/")).strip().casefold()


def _name_key(name: str) -> str:
    """Return a table's name as a plain path. A URL loses its query, unless that holds the path."""
    if "://" in name or name.startswith("/data/"):
        path, _, query = name.partition("?")
        name = unquote(query[2:] if query.startswith("d=") else path)
    return posixpath.normpath(_key(name))
