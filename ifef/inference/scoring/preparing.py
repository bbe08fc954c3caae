"""All that happens to an image before the model: read, hash, look up, decode, measure, resize."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from ifef.core.arrays import Floats, Ints, Pixels
from ifef.core.parallel import in_threads
from ifef.core.storage.cache import Cache
from ifef.core.storage.digests import digest
from ifef.core.storage.matrices import new_matrix
from ifef.data.attributes.source import AttributeSource
from ifef.data.datasets import Dataset
from ifef.data.datasets.locations import is_url
from ifef.data.images.decode import UnreadableImageError, decode_photo
from ifef.data.images.recipes import Recipe

_REQUESTS = 12
"""Files asked for at once by each thread, when they come over a network."""
_BYTES_A_LOOKUP = 1 << 20
"""Small files share one query of the cache. Large ones are held one at a time."""


@dataclass(eq=False)
class Scored:
    """Results for n images. The rows of those in ``problems`` hold nothing of use."""

    digests: Ints
    outputs: list[dict[str, Floats]]
    """For each runner, what it keeps of an image, by name."""
    numbers: list[Floats]
    """For each attribute source, (n, its names)."""
    problems: dict[int, str] = field(default_factory=dict)
    """Why a row could not be read."""
    inferred: int = 0
    """How many images went through a model, and so did not come from the cache."""

    def like(self, rows: int) -> "Scored":
        """Return room for ``rows`` results of this kind."""
        return Scored(
            np.zeros(rows, dtype=np.uint64),
            [{k: new_matrix(rows, v.shape[1]) for k, v in each.items()} for each in self.outputs],
            [np.zeros((rows, each.shape[1])) for each in self.numbers],
        )

    def matrices(self) -> list[Floats]:
        """Return every array that has a row an image."""
        return [*(matrix for each in self.outputs for matrix in each.values()), *self.numbers]

    def fill(self, place: slice, part: "Scored") -> None:
        """Copy the results for a run of rows into their place."""
        self.digests[place] = part.digests
        for whole, piece in zip(self.matrices(), part.matrices(), strict=True):
            whole[place] = piece
        self.problems |= {place.start + row: reason for row, reason in part.problems.items()}
        self.inferred += part.inferred


@dataclass(frozen=True)
class Target:
    """What one runner needs of an image, and how the cache holds its answer."""

    recipe: Recipe
    size: tuple[int, int]
    simd: bool
    widths: dict[str, int]
    key_prefix: bytes

    @cached_property
    def resizing(self) -> tuple[object, ...]:
        """The parts of the recipe that decide the resized image."""
        others = ("name", "scale", "mean", "std", "channel_order")
        return tuple(str(v) for key, v in self.recipe.to_plain().items() if key not in others)


@dataclass(eq=False)
class Prepared:
    """A few images whose results lack only the outputs that the cache did not have."""

    result: Scored
    waiting: list[dict[int, bytes]]
    """For each target, the cache key of each row that is still to infer."""
    views: list[Any]
    """For each target, the resized images of those rows, as a list or as one array."""
    fresh: dict[bytes, bytes] = field(default_factory=dict)
    """New entries for the cache."""


class _File(NamedTuple):
    """An image as it was read, and the keys of its results in the cache."""

    row: int
    payload: bytes
    box: Floats | None
    source_keys: list[bytes]
    """Empty for a source that is not cached."""
    output_keys: list[bytes]


@dataclass(frozen=True, kw_only=True)
class Preparer:
    """Prepares images for some runners. It holds no model, so any process can run it."""

    targets: tuple[Target, ...]
    sources: tuple[AttributeSource, ...]
    source_prefixes: tuple[bytes | None, ...]
    at_least: int | None
    """The side to which a JPEG may be reduced while it is decoded."""

    def prepare(self, images: Dataset, cache: Cache) -> Prepared:
        """Take every image as far as it goes without a model. Each is decoded at most once."""
        result = Scored(
            np.zeros(len(images), dtype=np.uint64),
            [
                {name: np.zeros((len(images), width), "f") for name, width in each.widths.items()}
                for each in self.targets
            ],
            [np.zeros((len(images), len(each.names))) for each in self.sources],
        )
        prepared = Prepared(result, [{} for _ in self.targets], [[] for _ in self.targets])
        for files in self._read(images, result):
            known = cache.get(k for file in files for k in (*file.source_keys, *file.output_keys))
            for file in files:
                try:
                    self._prepare(file, known, prepared)
                except UnreadableImageError as error:
                    result.problems[file.row] = error.reason
        return prepared

    def _read(self, images: Dataset, result: Scored) -> Iterator[list[_File]]:
        """Yield the files a few at a time, noting each one's digest or why it cannot be read."""
        files: list[_File] = []
        held = 0
        read, rows = partial(_read, images), range(len(images))
        remote = is_url(images.location)
        payloads = in_threads(read, rows, threads=_REQUESTS) if remote else map(read, rows)
        for row, payload in enumerate(payloads):
            if isinstance(payload, str):
                result.problems[row] = payload
                continue
            result.digests[row] = number = digest(payload)
            content = number.to_bytes(8, "big") + len(payload).to_bytes(4, "big")
            box = None if images.boxes is None else images.boxes[row]
            boxed = content + (b"" if box is None else box.tobytes())
            source_keys = [prefix + boxed if prefix else b"" for prefix in self.source_prefixes]
            output_keys = [target.key_prefix + content for target in self.targets]
            files.append(_File(row, payload, box, source_keys, output_keys))
            if (held := held + len(payload)) >= _BYTES_A_LOOKUP:
                yield files
                files, held = [], 0
        yield files

    def _prepare(self, file: _File, known: Mapping[bytes, bytes], prepared: Prepared) -> None:
        row, result = file.row, prepared.result
        lacking = any(key not in known for key in (*file.source_keys, *file.output_keys))
        # One at a time, so that a large image's pixels are dropped before the next is decoded.
        photos = [decode_photo(file.payload, at_least=self.at_least)] if lacking else []
        for source, key, numbers in zip(
            self.sources, file.source_keys, result.numbers, strict=True
        ):
            if key in known:
                numbers[row] = np.frombuffer(known[key])
                continue
            numbers[row] = source.measure(photos, [file.box])[0]
            if key:
                prepared.fresh[key] = numbers[row].tobytes()

        views: dict[object, Pixels] = {}
        for index, (target, key) in enumerate(zip(self.targets, file.output_keys, strict=True)):
            if key in known:
                values = np.frombuffer(known[key], dtype=np.float32)
                for name, width in target.widths.items():
                    result.outputs[index][name][row], values = values[:width], values[width:]
                continue
            way = (target.size, target.simd, target.resizing)
            if way not in views:
                views[way] = target.recipe.resize(photos[0].pixels, target.size, simd=target.simd)
            prepared.waiting[index][row] = key
            prepared.views[index].append(views[way])


def _read(images: Dataset, row: int) -> bytes | str:
    """Return a file's bytes, or the reason why there are none."""
    try:
        return images.read(row)
    except UnreadableImageError as error:
        return error.reason
