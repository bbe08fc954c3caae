"""What every format's reader is asked, and what it returns."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from pathlib import Path

import numpy as np

from ifef.core.arrays import Bools, Floats, Ints
from ifef.core.errors import InputError
from ifef.core.evidence.data_spec import DEFAULT_DATA_SPEC, DataSpec
from ifef.core.evidence.evidence import Skipped
from ifef.core.formatting import listing, suggestion
from ifef.data.datasets.locations import list_folder
from ifef.data.images.decode import UnreadableImageError, read_image_bytes
from ifef.data.names import NameIndex, natural_key, normalise_name


@dataclass(frozen=True, kw_only=True)
class Request:
    """Where the photos are, and which of them are wanted."""

    source: str | None
    """None asks for a download."""
    classes: tuple[str, ...] = ()
    """Each is a class of the source, or ``name=one+another``. Empty means all."""
    subsets: tuple[str, ...] = ()
    mirror: str | None = None
    data_spec: DataSpec = DEFAULT_DATA_SPEC
    """How to read a ``folder`` source."""

    def path(self) -> Path:
        """Return the local source."""
        if self.source is None:
            raise InputError("Only Open Images can be downloaded.", "Name the dataset's folder.")
        path = Path(self.source).expanduser()
        if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises on a name too long
            raise InputError(f"{self.source} does not exist.", "Name the dataset's folder.")
        return path

    def choose_subsets(self, available: Iterable[str]) -> list[str]:
        """Return the wanted subsets, in the source's order."""
        names = list(dict.fromkeys(available))
        chosen = {_find(name, names, "subset") for name in self.subsets}
        return [name for place, name in enumerate(names) if place in chosen or not chosen]

    def choose_classes(self, available: Iterable[str]) -> tuple[tuple[str, ...], dict[str, int]]:
        """Return the new dataset's classes, and the index of the one that each source class joins.

        >>> Request(source=".", classes=("pet=cat+dog",)).choose_classes(["Cat", "Cow", "Dog"])
        (('pet',), {'Cat': 0, 'Dog': 0})
        """
        known = sorted(set(available), key=natural_key)
        names: dict[str, int] = {}
        joins: dict[str, int] = {}
        index = NameIndex(known)
        for entry in self.classes or known:
            name, merges, members = entry.partition("=")
            if index.find(entry) is not None or not merges:
                name, parts = entry, [entry]
            else:
                parts = [members] if index.find(members) is not None else members.split("+")
            if not name.strip():
                raise InputError(f"{entry!r} in --classes has no name.", "Write name=one+another.")
            for part in parts:
                member = known[_find(part.strip(), known, "class", index)]
                if member in joins:
                    raise InputError(f"--classes uses {member!r} twice.", "Name each class once.")
                joins[member] = names.setdefault(name.strip(), len(names))
        spellings = Counter(map(normalise_name, names))
        if twins := sorted(
            (name for name in names if spellings[normalise_name(name)] > 1), key=normalise_name
        ):
            raise InputError(
                f"The classes {listing(twins)} differ only in spelling.",
                f"Merge them in --classes, as in {twins[0]}={'+'.join(twins[:2])}, or rename one.",
            )
        return tuple(names), joins


def _find(name: str, choices: Sequence[str], kind: str, index: NameIndex | None = None) -> int:
    place = (index or NameIndex(choices)).find(name)
    if place is None:
        containing = [each for each in choices if normalise_name(name) in normalise_name(each)]
        raise InputError(
            f"The source has no {kind} {name!r}.{suggestion(name, choices)}",
            f"Choose from: {listing(containing or choices, most=25)}."
            + (" To rename one, write new=old." if kind == "class" else ""),
        )
    return place


@dataclass(frozen=True, eq=False)
class Objects:
    """The annotated objects of the wanted classes, one row each."""

    photos: Ints
    labels: Ints
    boxes: Floats
    """(N, 4) xmin, ymin, xmax, ymax in 0-1. NaN stands for the whole photo."""
    usable: Bools
    """False for a crowd, a drawing or the like, which cannot give a photo its label."""

    @classmethod
    def of(cls, rows: Sequence[tuple[int, int, Sequence[float], bool]]) -> "Objects":
        """Build the columns from (photo, label, box, usable) rows."""
        return cls(
            np.array([row[0] for row in rows], dtype=np.int64),
            np.array([row[1] for row in rows], dtype=np.int64),
            np.array([row[2] for row in rows], dtype=np.float64).reshape(-1, 4),
            np.array([row[3] for row in rows], dtype=bool),
        )


@dataclass(frozen=True, eq=False)
class Original:
    """One photo as its source holds it."""

    payload: bytes
    size: tuple[float, float] | None = None
    """The (height, width) that the annotation was made for, where it says."""
    mask: Bools | None = None
    """The pixels of the photo's class."""
    credit: dict[str, str] = field(default_factory=dict)
    """Who took it and under which licence, for credits.csv."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Catalogue:
    """A source's annotations. No photo has been opened yet."""

    classes: tuple[str, ...]
    photos: Sequence[str]
    """Each photo's name in the source."""
    objects: Objects
    fetch: Callable[[int, int], Original]
    """Given a photo and its label. It raises ``UnreadableImageError``, and runs in any thread."""
    labelled: bool = False
    """Whether each photo has its one label already, however small its box."""
    columns: dict[str, list[str]] = field(default_factory=dict)
    """Attributes for metadata.csv, with a cell for each photo."""
    left_out: dict[str, int] = field(default_factory=dict)
    """Counts of photos that were set aside on purpose, by reason."""
    skipped: tuple[Skipped, ...] = ()
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def find_files(folder: Path, suffix: str) -> list[Path]:
    """Return the files under a folder that have this ending, in a fixed order."""
    if folder.is_file():
        raise InputError(f"{folder} is a file.", "Name the dataset's folder, unpacked.")
    files = list_folder(str(folder), deep=True).files
    return [folder / file for file in files if file.lower().endswith(suffix)]


def read_photo(folders: Sequence[Path], names: Sequence[str]) -> bytes:
    """Return the first of these files to exist. An annotation cannot point out of its folders."""
    for name in names:
        relative = Path(name.replace("\\", "/"))
        if relative.is_absolute() or ".." in relative.parts or ":" in name:
            relative = Path(relative.name)
        # The whole path comes first in every folder: other photos may have the same bare name.
        for part, folder in product((relative, Path(relative.name)), folders):
            if os.path.isfile(folder / part):  # noqa: PTH113 - Path raises on a name too long
                return read_image_bytes(folder / part)
    raise UnreadableImageError("the photo is missing")
