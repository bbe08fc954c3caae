"""All that happens to an image before the model: read, hash, look up, decode, measure, resize."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from ifef.core.arrays import Floats, Ints, Pixels
from ifef.core.storage.cache import Cache
from ifef.core.storage.digests import digest
from ifef.core.storage.matrices import new_matrix
from ifef.data.attributes.measure import AttributeSettings, measure_functions, measure_image
from ifef.data.datasets import Dataset
from ifef.data.images.decode import Photo, UnreadableImageError, decode_photo
from ifef.data.images.recipes import Recipe

_BYTES_A_LOOKUP = 1 << 20
"""Small files share one query of the cache. Large ones are held one at a time."""


@dataclass(eq=False)
class Scored:
    """Results for n images. The rows of those in ``problems`` hold nothing of use."""

    digests: Ints
    outputs: list[Floats]
    """For each classifier, (n, count + D): its outputs' probabilities, then any features."""
    scores: Floats
    """(n, S), in the order of ``attributes.score_names``."""
    problems: dict[int, str] = field(default_factory=dict)
    """Why a row could not be read."""
    inferred: int = 0
    """How many images went through a model, and so did not come from the cache."""

    def like(self, rows: int) -> "Scored":
        """Return room for ``rows`` results of this kind."""
        return Scored(
            np.zeros(rows, dtype=np.uint64),
            [new_matrix(rows, each.shape[1]) for each in self.outputs],
            np.zeros((rows, self.scores.shape[1])),
        )

    def fill(self, place: slice, part: "Scored") -> None:
        """Copy the results for a run of rows into their place."""
        self.digests[place], self.scores[place] = part.digests, part.scores
        for whole, piece in zip(self.outputs, part.outputs, strict=True):
            whole[place] = piece
        self.problems |= {place.start + row: reason for row, reason in part.problems.items()}
        self.inferred += part.inferred


@dataclass(frozen=True)
class Target:
    """What one classifier needs of an image, and how the cache holds its answer."""

    recipe: Recipe
    size: tuple[int, int]
    width: int
    key_prefix: bytes


@dataclass(eq=False)
class Prepared:
    """A few images whose results lack only the outputs that the cache did not have."""

    result: Scored
    waiting: list[list[tuple[int, bytes, Pixels]]]
    """For each target: the row, the cache key and the resized image of those still to infer."""
    fresh: dict[bytes, bytes] = field(default_factory=dict)
    """New entries for the cache."""


class _File(NamedTuple):
    """An image as it was read, and the keys of its results in the cache."""

    row: int
    payload: bytes
    box: Floats | None
    score_key: bytes
    output_keys: list[bytes]


@dataclass(frozen=True, kw_only=True)
class Preparer:
    """Prepares images for some classifiers. It holds no model, so any process can run it."""

    targets: tuple[Target, ...]
    settings: AttributeSettings | None
    score_names: tuple[str, ...]
    score_prefix: bytes
    at_least: int | None
    """The side to which a JPEG may be reduced while it is decoded."""

    def prepare(self, images: Dataset, cache: Cache) -> Prepared:
        """Take every image as far as it goes without a model. Each is decoded at most once."""
        result = Scored(
            np.zeros(len(images), dtype=np.uint64),
            [np.zeros((len(images), each.width), dtype=np.float32) for each in self.targets],
            np.zeros((len(images), len(self.score_names))),
        )
        prepared = Prepared(result, [[] for _ in self.targets])
        for files in self._read(images, result):
            known = cache.get(key for file in files for key in (file.score_key, *file.output_keys))
            for file in files:
                try:
                    self._prepare(file, known, prepared)
                except UnreadableImageError as error:
                    result.problems[file.row] = error.reason
        return prepared

    def _read(self, images: Dataset, result: Scored) -> Iterator[list[_File]]:
        """Yield the files a few at a time, noting each one's digest or why it cannot be read."""
        files: list[_File] = []
        for row in range(len(images)):
            try:
                payload = images.read(row)
            except UnreadableImageError as error:
                result.problems[row] = error.reason
                continue
            result.digests[row] = number = digest(payload)
            content = number.to_bytes(8, "big") + len(payload).to_bytes(4, "big")
            box = None if images.boxes is None else images.boxes[row]
            score_key = self.score_prefix + content + (b"" if box is None else box.tobytes())
            output_keys = [target.key_prefix + content for target in self.targets]
            files.append(_File(row, payload, box, score_key, output_keys))
            if sum(len(file.payload) for file in files) >= _BYTES_A_LOOKUP:
                yield files
                files = []
        yield files

    def _prepare(self, file: _File, known: Mapping[bytes, bytes], prepared: Prepared) -> None:
        row, result, settings, photo = file.row, prepared.result, self.settings, None
        stored = known.get(file.score_key)
        unmeasured = settings is not None and (stored is None or bool(settings.functions))
        if unmeasured or not all(key in known for key in file.output_keys):
            photo = decode_photo(file.payload, at_least=self.at_least)
        if settings is not None:
            result.scores[row] = self._measure(photo, file.box, stored, settings)
            if stored is None:
                built_in = len(self.score_names) - len(settings.functions)
                prepared.fresh[file.score_key] = result.scores[row, :built_in].tobytes()

        views: dict[object, Pixels] = {}
        for index, (target, key) in enumerate(zip(self.targets, file.output_keys, strict=True)):
            if key in known:
                result.outputs[index][row] = np.frombuffer(known[key], dtype=np.float32)
            elif photo is not None:
                recipe, size = target.recipe, target.size
                way = (size, recipe.geometry, recipe.crop_fraction, recipe.filter, recipe.pad_value)
                if way not in views:
                    views[way] = recipe.resize(photo.pixels, size)
                prepared.waiting[index].append((row, key, views[way]))

    def _measure(
        self,
        photo: Photo | None,
        box: Floats | None,
        stored: bytes | None,
        settings: AttributeSettings,
    ) -> list[float]:
        """Return one image's scores. Users' own functions may change, so they are never cached."""
        if stored is None and photo is not None:
            scores = measure_image(
                photo.pixels, box=box, settings=settings, full_size=photo.full_size
            )
            return [scores[name] for name in self.score_names]
        own = {} if photo is None else measure_functions(photo.pixels, settings)
        return [*np.frombuffer(stored or b"").tolist(), *own.values()]
