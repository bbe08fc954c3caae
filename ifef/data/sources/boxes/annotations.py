"""What each format's reader is given, and what it returns."""

import posixpath
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np

from ifef.core.arrays import Floats, Ints, Texts
from ifef.core.errors import InputError
from ifef.core.evidence.detections import Objects
from ifef.core.evidence.evidence import Skipped
from ifef.core.formatting import listing
from ifef.data.datasets.layout import decode_filename, has_image_suffix, split_in_name
from ifef.data.datasets.locations import Listing, folder_name, is_url, join, parent, read_file
from ifef.data.limits import MAX_CLASSES, MAX_TABLE_BYTES
from ifef.data.text import decode_text, read_payload

Item = TypeVar("Item")

_BEST_FIRST = ("test", "val", "train")


class Box(NamedTuple):
    """One annotated object, with its corners in 0-1."""

    name: str
    corners: Sequence[float]
    ignored: bool = False
    crowd: bool = False


class Annotated(NamedTuple):
    """One photo and its objects."""

    file: str
    """Its path in the folder or, if it is not there, the name that the annotations give."""
    boxes: Sequence[Box]
    size: tuple[float, float] = (np.nan, np.nan)
    """The (height, width) that the boxes were drawn on, where the format says."""
    id: str | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Annotations:
    """The photos of one split, with their objects."""

    source: str
    """As a phrase: "the COCO annotations in instances.json"."""
    photos: Sequence[Annotated]
    declared: Mapping[str, str] = field(default_factory=dict)
    """Each class's name by its id, where the format lists them. Some may have no object."""
    named: bool = True
    """False where classes have only numbers, which are then taken to be the model's."""
    split: str | None = None
    skipped: Sequence[Skipped] = ()
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """Those that have an object, in the declared order or else in text order."""
        used = {box.name for photo in self.photos for box in photo.boxes}
        if len(used) > MAX_CLASSES:
            raise InputError(
                f"There are {len(used):,} classes in {self.source}, and the limit is "
                f"{MAX_CLASSES:,}.",
                "Check that the objects' names are classes.",
            )
        order = dict.fromkeys([*self.declared.values(), *sorted(used)])
        return tuple(name for name in order if name in used)

    @cached_property
    def objects(self) -> Objects:
        """Every box, by its place in ``photos`` and in ``classes``."""
        code = {name: at for at, name in enumerate(self.classes)}
        boxes = [box for photo in self.photos for box in photo.boxes]
        return Objects(
            np.repeat(np.arange(len(self.photos)), [len(photo.boxes) for photo in self.photos]),
            np.array([code[box.name] for box in boxes], dtype=np.int64),
            np.array([box.corners for box in boxes], dtype=np.float64).reshape(-1, 4),
            np.array([box.ignored or box.crowd for box in boxes], dtype=bool),
            np.array([box.crowd for box in boxes], dtype=bool),
        )

    @cached_property
    def sizes(self) -> Floats:
        """Each photo's ``size``."""
        return np.array([photo.size for photo in self.photos], dtype=np.float64)

    def places(self, files: Texts | Sequence[str] | None) -> Ints:
        """Return where some of the dataset's files are in ``photos``."""
        return np.array([self._place[file] for file in np.asarray(files)], dtype=np.int64)

    @cached_property
    def _place(self) -> dict[str, int]:
        return {decode_filename(photo.file): at for at, photo in enumerate(self.photos)}


@dataclass(frozen=True, eq=False)
class Folder:
    """A dataset's files, and what the user said of them."""

    root: str
    found: Listing
    named: str | None = None
    """The location of the annotation file or ``data.yaml`` to use."""
    split: str | None = None

    @cached_property
    def photos(self) -> list[str]:
        """Those that cannot be read are listed too, so that they count as skipped."""
        return sorted(filter(has_image_suffix, [*self.found.files, *self.found.lost]))

    def files(self, *endings: str) -> list[str]:
        """Return the files that end in one of these ways."""
        every = [*self.found.files, *self.found.lost]
        return [file for file in every if file.lower().endswith(endings)]

    def text(self, file: str) -> str:
        """Return the text of a file in the folder."""
        return text_at(join(self.root, file))

    def splits(
        self, items: Iterable[Item], path: Callable[[Item], str]
    ) -> list[tuple[str | None, list[Item]]]:
        """Divide files by the split that their ``path`` names. The best for an audit is first."""
        found: dict[str | None, list[Item]] = defaultdict(list)
        for item in items:
            found[split_in_name(path(item))].append(item)
        # A lone folder called train, among others, may hold trains.
        if set(found) == {"train", None} and self.split is None:
            return [(None, [item for each in found.values() for item in each])]
        return self.in_order(found)

    def in_order(self, found: Mapping[str | None, Item]) -> list[tuple[str | None, Item]]:
        """Put splits in the order in which an audit tries them, or keep the one asked for."""
        named = [name for name in _BEST_FIRST if name in found]
        if self.split and named and self.split not in named:
            raise InputError(
                f"{self.root} has no {self.split} split, only {listing(named)}.",
                "Give --where split= one of those.",
            )
        wanted = [self.split] if self.split and named else ["test", "val", None, "train"]
        return [(name, found[name]) for name in wanted if name in found]

    def photo(self, name: str, *, near: str, split: str | None) -> str | None:
        """Return the photo that an annotation means. The ``name`` may lack its ending.

        Of several with that name, it is the one whose path ends most like it, and then the one
        nearest to the annotation. A photo of another split never stands in for a lost one.
        """
        parts = name.replace("\\", "/").split("/")
        ranked = sorted(
            (
                _shared(photo.split("/")[-2::-1], parts[-2::-1]),
                own == split,
                _shared(photo.split("/"), near.split("/")),
                photo,
            )
            for photo, own in self._by_name.get(parts[-1].casefold(), ())
            if own in (split, None) or split is None or split not in self._photo_splits
        )
        if len(ranked) > 1 and ranked[-1][:-1] == ranked[-2][:-1]:
            raise InputError(
                f"In {self.root}, {name} could be {ranked[-2][-1]} or {ranked[-1][-1]}.",
                "Give its whole path in the annotations, or move the other photo away.",
            )
        return ranked[-1][-1] if ranked else None

    @cached_property
    def _by_name(self) -> dict[str, list[tuple[str, str | None]]]:
        index = defaultdict(list)
        for photo in self.photos:
            folder, name = posixpath.split(photo)
            # VOC keeps masks under the photos' own names.
            if "segmentation" not in folder.lower() and "masks" not in folder.lower().split("/"):
                for key in (name, posixpath.splitext(name)[0]):
                    index[key.casefold()].append((photo, split_in_name(folder)))
        return index

    @cached_property
    def _photo_splits(self) -> set[str | None]:
        return set(map(split_in_name, set(map(posixpath.dirname, self.photos))))


def text_at(location: str) -> str:
    """Return the text of a file on a disk or in a store."""
    if is_url(location):
        payload = read_file(parent(location), folder_name(location))
    else:
        payload = read_payload(location, limit=MAX_TABLE_BYTES)
    return decode_text(payload, source=location)[0] if payload else ""


def _shared(first: Sequence[str], second: Sequence[str]) -> int:
    """Count the leading parts that two paths share."""
    pairs = [one == other for one, other in zip(first, second, strict=False)]
    return [*pairs, False].index(False)
