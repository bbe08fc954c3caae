"""Which unlabelled photos to label, so that an undecided audit can decide.

Photos are chosen by their attributes, and at random within a group. The model is not asked:
taking the photos that it calls chairs would miss the chairs that it gets wrong, and the cell's
accuracy would then come out too high.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr

from ifef.core.arrays import Floats, Ints
from ifef.core.evidence.evidence import Skipped

LEAST_CHANCE = 0.05
"""Beside the best photo, one whose chance is a smaller share than this is not listed."""


@dataclass(frozen=True, kw_only=True)
class Pick:
    """A photo to label."""

    file: str
    group: dict[str, str]
    chance: float
    """That its cell still lacks images once the photos before it are labelled."""


@dataclass(frozen=True, kw_only=True)
class GroupNeed:
    """A group with undecided cells, and what the pool has for it."""

    group: dict[str, str]
    more_images: dict[str, int]
    """By class, as the audit reckoned it."""
    in_pool: int
    listed: int
    expected: float
    """How many of those images the listed photos should supply."""


@dataclass(frozen=True, kw_only=True)
class Shortlist:
    """The result of ``ifef inspect --label-for``."""

    format: int = 1
    data: str
    audit: str
    verdict: str
    seed: int
    pool: int
    """The photos that could be chosen."""
    groups: tuple[GroupNeed, ...]
    photos: tuple[Pick, ...]
    """The most useful first, so that labelling can stop at any point."""
    skipped: tuple[Skipped, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


def choose_photos(
    pool_groups: Ints, held: Ints, needed: Ints, *, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Return the rows of the pool to label, in order, and each one's chance of being needed.

    ``held`` and ``needed`` are (K, G) images; a photo in no group has -1. A photo's class is taken
    to follow the audit's mix in its group. The j-th photo of a group is needed if it is of class
    k and the j − 1 before it held fewer than ``needed`` of that class. Photos are ordered by how
    far they should lower those cells' variances, 1/n − 1/(n + 1), so thin cells come first.
    """
    overall = held.sum(axis=1, keepdims=True) / held.sum()
    # As many imagined images as there are classes, so that an empty cell is rare, not impossible.
    mix = (held + len(held) * overall) / (held.sum(axis=0) + len(held))
    chances, gains = np.zeros((2, len(pool_groups)))
    shuffled = rng.permutation(len(pool_groups))
    for group in np.flatnonzero(needed.any(axis=0)):
        rows = shuffled[pool_groups[shuffled] == group]
        earlier = np.arange(len(rows))
        for k in np.flatnonzero(needed[:, group]):
            room = bdtr(np.minimum(needed[k, group] - 1, earlier), earlier, mix[k, group])
            size = 1 + held[k, group] + earlier * mix[k, group]
            chances[rows] += mix[k, group] * room
            gains[rows] += mix[k, group] * room / (size * (size + 1))
    order = shuffled[np.argsort(-gains[shuffled], kind="stable")]
    # With many classes and few needs, every chance is small, so the bar follows the best one.
    order = order[chances[order] > LEAST_CHANCE * chances.max(initial=0)]
    return order, np.minimum(chances[order], 1)
