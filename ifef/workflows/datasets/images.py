"""Fetching, checking and staging photos until each class has enough."""

from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ifef.core.arrays import Ints
from ifef.core.errors import InputError, UnavailableError
from ifef.core.evidence.evidence import Skipped
from ifef.core.parallel import available_cores, in_threads
from ifef.core.progress import track
from ifef.core.storage.files import flush, writing_to
from ifef.data.images.decode import UnreadableImageError
from ifef.data.sources.catalogue import Catalogue
from ifef.data.sources.layout import Staged
from ifef.data.sources.result import PrepareSettings
from ifef.data.sources.samples import make_sample

_DOWNLOADS = 16
_HOPELESS = 200
"""When this many photos fail and none is read, the rest will too. A server is spared them."""


@dataclass
class Gathered:
    """The images so far, and the photos that gave none."""

    images: dict[int, Staged] = field(default_factory=dict)
    """By the digest of the original."""
    skipped: list[Skipped] = field(default_factory=list)
    copies: int = 0
    conflicts: dict[int, str] = field(default_factory=dict)
    """The photos whose copies have different labels, by digest. None of them is kept."""

    def add(self, image: Staged, name: str) -> None:
        """Keep an image, unless it repeats another."""
        if image.digest in self.conflicts:
            self.copies += 1
        elif (first := self.images.setdefault(image.digest, image)) is not image:
            self.copies += 1
            if first.label != image.label:
                self.conflicts[image.digest] = name
                del self.images[image.digest]


def gather_images(
    catalogue: Catalogue, rows: Ints, settings: PrepareSettings, scratch: Path
) -> Gathered:
    """Take each class's objects in a seeded order. A photo that fails gives way to the next."""
    objects, found = catalogue.objects, Gathered()
    rows = np.random.default_rng(settings.seed).permutation(rows)
    queues = {int(k): rows[objects.labels[rows] == k] for k in np.unique(objects.labels[rows])}
    wanted = {k: min(len(queue), settings.per_class or len(queue)) for k, queue in queues.items()}

    def stage(row: int) -> Staged | Skipped:
        photo, label = int(objects.photos[row]), int(objects.labels[row])
        try:
            original = catalogue.fetch(photo, label)
            sample = make_sample(original, objects.boxes[row], crop=settings.crop)
        except UnreadableImageError as error:
            return Skipped(catalogue.photos[photo], error.reason, catalogue.classes[label])
        image = _put(scratch / f"{photo}.{sample.ending}", sample.payload)
        mask = None if sample.mask is None else _put(scratch / f"{photo}-mask.png", sample.mask)
        return Staged(
            photo, label, image, mask, sample.box, sample.digest, sample.fingerprints, sample.credit
        )

    threads = _DOWNLOADS if settings.source is None else available_cores()
    with track("Preparing images", sum(wanted.values())) as advance:
        while batch := _next_batch(queues, wanted, found):
            for result in in_threads(stage, batch, threads=threads):
                if isinstance(result, Staged):
                    found.add(result, catalogue.photos[result.photo])
                    advance()
                    continue
                found.skipped.append(result)
                if settings.source is None and not found.images and len(found.skipped) >= _HOPELESS:
                    raise _no_photo(found, settings)
    if not found.images:
        raise _no_photo(found, settings)
    return found


def _next_batch(queues: dict[int, Ints], wanted: dict[int, int], found: Gathered) -> list[int]:
    held = Counter(image.label for image in found.images.values())
    batch: list[int] = []
    for label, queue in queues.items():
        taken, queues[label] = np.split(queue, [wanted[label] - held[label]])
        batch += taken.tolist()
    return batch


def _put(path: Path, payload: bytes) -> Path:
    with writing_to(path):
        path.write_bytes(payload)
        flush(path)
    return path


def _no_photo(found: Gathered, settings: PrepareSettings) -> InputError | UnavailableError:
    first = next((f"{each.file}: {each.reason}" for each in found.skipped), "labels conflict")
    if settings.source is None:
        return UnavailableError(
            f"No photo could be downloaded ({first}).", "Check --mirror and your proxy."
        )
    return InputError(
        f"No photo of {settings.source} can be used ({first}).",
        "Check that the photos lie beside their annotations.",
    )
