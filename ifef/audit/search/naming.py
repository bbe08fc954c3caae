"""Naming a set of rows after the everyday condition that its photos look like."""

from dataclasses import dataclass

import numpy as np

from ifef.core.arrays import Bools, Ints
from ifef.core.evidence.conditions import Conditions
from ifef.core.formatting import percent
from ifef.stats.intervals import ratio

_LEAST_SHARE, _LEAST_LEAD = 0.5, 0.25
_LEAST_Z = 3.5
"""Luck gives a random set a name, from a list of fifty, about once in a hundred times."""


@dataclass(frozen=True)
class Look:
    """A model-labelled name. It describes the photos, and need not be why they fail."""

    name: str
    """Words that end "a photo taken"."""
    share: float
    """Of the photos, those for which it is among the best few of the list."""
    elsewhere: float
    """The same for the other photos of their classes."""

    def sentence(self) -> str:
        return (
            f"To a model, {percent(self.share)} of them look like photos taken {self.name}, "
            f"against {percent(self.elsewhere)} of others in their classes."
        )


def find_look(conditions: Conditions, member: Bools, classes: Ints) -> Look | None:
    """Return the condition that most sets some rows apart, if most have it and others do not.

    They are set against rows of their own classes, or every slice of boats would be on the water.
    """
    if not conditions.everyday:
        return None
    size, count = len(conditions.everyday), int(classes.max()) + 1
    others = np.bincount(classes[~member], minlength=count)
    own = member & (others > 0)[classes]
    if not own.any():
        return None
    mix = np.bincount(classes[own], minlength=count) / own.sum()
    weights = ratio(mix, others, otherwise=0)[classes[~member]]
    looks = conditions.looks
    share = np.bincount(looks[own].ravel(), minlength=size) / own.sum()
    rest = np.bincount(looks[~member].ravel(), np.repeat(weights, looks.shape[1]), size)
    middle = (share + rest) / 2
    error = np.sqrt(np.maximum(middle * (1 - middle), 0) * (1 / own.sum() + weights @ weights))
    fits = (share >= _LEAST_SHARE) & (share - rest >= np.maximum(_LEAST_LEAD, _LEAST_Z * error))
    best = int(np.where(fits, share - rest, -1).argmax())
    return (
        Look(conditions.everyday[best], float(share[best]), float(rest[best]))
        if fits.any()
        else None
    )
