"""Views: the versions of each image that a method trains on."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ifef.core.arrays import Floats, Ints, Pixels
from ifef.training.data.augment import (
    BaselineSettings,
    BwaSettings,
    apply_edit,
    bwa,
    draw_baseline,
)
from ifef.training.data.images import Photos


@dataclass(frozen=True, eq=False, kw_only=True)
class Augmentation:
    """One version of each of N photos.

    Its activations are stored under its name, the seed, the file's content and the row's
    ``parameters``. Whatever else changes the pixels must be in one of those.
    """

    name: str
    """The edit with all its constants."""
    edit: Callable[[Pixels, int, np.random.Generator], Pixels] | None = None
    """From the resized image, its row and a generator to a copy. Several threads call it."""
    random: bool = True
    """False if the edit draws nothing, so that all seeds and epochs share the result."""
    parameters: Floats | None = None
    """(N, ...) the numbers that the edit looks up by row."""
    rows: Ints | None = None
    """The photos that get this view. None means all."""
    groups: Ints | None = None
    """(N,) the group that each copy belongs to, if the edit moves it out of its own."""

    @property
    def family(self) -> str:
        """The name's first word."""
        return self.name.partition(" ")[0]

    def key(self, name: bytes, photos: Photos, row: int) -> bytes:
        """Return the cache key of one image's copy. ``name`` stands for the view and the seed."""
        numbers = b"" if self.parameters is None else self.parameters[row].tobytes()
        content = int(photos.digests[row]).to_bytes(8, "big")
        return hashlib.blake2b(name + content + numbers, digest_size=16).digest()

    def draw(self, photos: Photos, row: int, image: Pixels, seed: int, epoch: int = 0) -> Pixels:
        """Return the copy. It depends on the image's content, never on its place in a split."""
        if self.edit is None:
            return image
        # Views of different families draw different numbers, and variants of one the same.
        family = int.from_bytes(self.family.encode(), "big")
        rng = np.random.default_rng([int(photos.digests[row]), seed, epoch, family])
        return self.edit(image, row, rng)


ORIGINAL = Augmentation(name="original", random=False)


def baseline_view(settings: BaselineSettings) -> Augmentation:
    """Return the baseline's one extra copy of each image."""
    return Augmentation(
        name=f"baseline {vars(settings)}",
        edit=lambda image, _, rng: apply_edit(image, draw_baseline(rng, settings), rng),
    )


def bwa_view(weights: Floats, settings: BwaSettings) -> Augmentation:
    """Return BWA's one extra copy of each image, given each image's weight."""
    largest = float(weights.max())
    return Augmentation(
        name=f"bwa {vars(settings)}",
        edit=lambda image, row, rng: bwa(
            image, weight=weights[row], max_weight=largest, rng=rng, settings=settings
        ),
        parameters=np.minimum(np.stack([weights, np.full_like(weights, largest)], 1), settings.cap),
    )
