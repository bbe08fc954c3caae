"""A list of labelled image files, which reads them on demand."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Protocol

import cv2
import numpy as np

from ifef.core.arrays import Bools, Floats, Ints, Pixels, Texts
from ifef.core.errors import InputError
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.data_spec import DEFAULT_DATA_SPEC, DataSpec
from ifef.core.evidence.evidence import Skipped
from ifef.core.remarks import Remark
from ifef.data.attributes.measure import DEFAULT_SETTINGS, AttributeSettings, attribute_names
from ifef.data.datasets.locations import join, read_file
from ifef.data.images.decode import UnreadableImageError, decode_image, decode_mask
from ifef.data.names import match_spelling


class Shard(Protocol):
    """A file that holds many images. It is small to pickle, and keeps no file open."""

    @property
    def file(self) -> str:
        """Its path from the dataset's location."""

    def read(self, location: str, start: int, size: int) -> bytes:
        """Return the image at a span, or raise ``UnreadableImageError``."""


@dataclass(frozen=True, eq=False)
class Members:
    """Where each image of a packed dataset lies."""

    shards: Texts
    """(N,) objects, each a ``Shard``."""
    spans: Ints
    """(N, 2), as its shard understands them."""

    def take(self, rows: Ints | Bools) -> "Members":
        """Return the chosen rows."""
        return Members(self.shards[rows], self.spans[rows])


@dataclass(frozen=True)
class Split:
    """Which of a dataset's splits was taken."""

    name: str
    place: str
    """Its folder, or a phrase for its rows."""
    among: tuple[str, ...]


@dataclass(frozen=True, eq=False, kw_only=True)
class Dataset:
    """N images in the order of their paths, or of their shards. None has been opened yet."""

    location: str
    """The folder or URL of the split itself."""
    spec: DataSpec = DEFAULT_DATA_SPEC
    """The choices that open the same rows at ``location``, from any working folder."""
    split: Split | None = None
    files: Texts
    """(N,) paths relative to ``location``, with forward slashes."""
    labels: Categorical
    """Levels are in text order, as Keras and torchvision number them, empty folders included."""
    class_order: tuple[str, ...] | None = None
    """The classes as the dataset itself numbers them, where it says."""
    label_columns: Mapping[str, Categorical] = field(default_factory=dict)
    """The columns that ``open_dataset`` was asked for in place of one label."""
    attributes: Mapping[str, Categorical] = field(default_factory=dict)
    scores: Mapping[str, Floats] = field(default_factory=dict)
    boxes: Floats | None = None
    """(N, 4) xmin, ymin, xmax and ymax in 0-1 of the upright image. NaN where there is none."""
    masks: Texts | None = None
    """(N,) paths of mask files. Empty where there is none."""
    members: Members | None = None
    skipped: tuple[Skipped, ...] = ()
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    doubts: tuple[Remark, ...] = ()
    """The warnings that stop a gate, each with its remedy as its detail."""
    hints: tuple[str, ...] = ()
    """Sentences on tables and columns that were not used, for an error about the labels."""
    stored_as: Mapping[str, str] = field(default_factory=dict)
    """The name on disk of each file whose name is not valid UTF-8."""

    def __len__(self) -> int:
        return len(self.files)

    def path(self, row: int) -> str:
        """Return where an image's file is."""
        return join(self.location, self._on_disk(self.files[row]))

    def read(self, row: int) -> bytes:
        """Return a file's bytes, or raise ``UnreadableImageError``. Any thread may call it."""
        if self.members is not None:
            shard: Shard = self.members.shards[row]
            return shard.read(self.location, *self.members.spans[row].tolist())
        return read_file(self.location, self._on_disk(self.files[row]))

    def image(self, row: int) -> Pixels:
        """Return an image as upright RGB, or raise ``UnreadableImageError``."""
        try:
            return decode_image(self.read(row))
        except UnreadableImageError as error:
            raise UnreadableImageError(error.reason, self.path(row)) from error

    def skipping(self, row: int, reason: str) -> Skipped:
        """Return the record of an image that is not used."""
        levels = {
            name: column.levels[column.codes[row]] for name, column in self.attributes.items()
        }
        return Skipped(self.files[row], reason, self.labels.levels[self.labels.codes[row]], levels)

    def refuse_doubts(self) -> None:
        """Stop a gate on rows that may be the wrong ones."""
        if self.doubts:
            raise InputError(self.doubts[0].lead, self.doubts[0].detail)

    @contextmanager
    def hinting(self) -> Iterator[None]:
        """Add to an error about the labels what else the dataset offered."""
        try:
            yield
        except InputError as error:
            if not self.hints:
                raise
            raise InputError(error.cause, "\n".join([error.remedy, *self.hints])) from error

    def has_mask(self, row: int) -> bool:
        """Whether ``region`` comes from a mask file."""
        return self.masks is not None and bool(self.masks[row])

    def read_mask(self, row: int) -> bytes:
        """Return the bytes of a row's mask file, or raise ``UnreadableImageError``."""
        assert self.masks is not None
        return read_file(self.location, self._on_disk(self.masks[row]))

    def region(self, row: int, size: tuple[int, int]) -> Bools | None:
        """Return where the object is, from its mask or else its box, stretched to ``size``."""
        height, width = size
        if self.masks is not None and self.masks[row]:
            try:
                mask = decode_mask(self.read_mask(row))
            except UnreadableImageError as error:
                file = join(self.location, self._on_disk(self.masks[row]))
                raise UnreadableImageError(error.reason, file) from error
            grey = mask.astype(np.uint8) * np.uint8(255)
            return np.asarray(cv2.resize(grey, (width, height), interpolation=cv2.INTER_AREA) > 127)
        if self.boxes is None or np.isnan(self.boxes[row]).any():
            return None
        left, top, right, bottom = np.rint(self.boxes[row] * ([width, height] * 2)).astype(int)
        region = np.zeros(size, dtype=bool)
        # However small the object, it keeps one pixel.
        top, left = min(top, height - 1), min(left, width - 1)
        region[top : max(bottom, top + 1), left : max(right, left + 1)] = True
        return region

    def take(self, rows: Ints | Bools | Sequence[int]) -> "Dataset":
        """Return the chosen rows, with the same levels."""
        chosen = rows if isinstance(rows, np.ndarray) else np.array(rows, dtype=np.int64)
        return replace(
            self,
            files=self.files[chosen],
            labels=self.labels.take(chosen),
            label_columns={name: each.take(chosen) for name, each in self.label_columns.items()},
            attributes={name: column.take(chosen) for name, column in self.attributes.items()},
            scores={name: column[chosen] for name, column in self.scores.items()},
            boxes=None if self.boxes is None else self.boxes[chosen],
            masks=None if self.masks is None else self.masks[chosen],
            members=self.members and self.members.take(chosen),
        )

    def column_names(self, settings: AttributeSettings = DEFAULT_SETTINGS) -> list[str]:
        """Return all that ``--by`` may name: what can be measured, then the metadata's columns."""
        measurable = attribute_names(boxes=self.boxes is not None, settings=settings)
        return [*measurable, *self.attributes, *self.scores]

    def spelt_as(self, names: Sequence[str]) -> "Dataset":
        """Return the dataset with a column such as ``Site`` renamed to the ``site`` asked for."""
        spelling = match_spelling([*self.attributes, *self.scores], names)
        return replace(
            self,
            attributes={spelling[name]: column for name, column in self.attributes.items()},
            scores={spelling[name]: column for name, column in self.scores.items()},
        )

    def _on_disk(self, file: str) -> str:
        return self.stored_as.get(file, file)
