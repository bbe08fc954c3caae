"""Two models on the same rows: the change in accuracy, with its limits."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betainc

from ifef.core.arrays import Bools, Floats, Ints
from ifef.stats.design_effect import Clustering
from ifef.stats.intervals import ALPHA, ratio, z_score


@dataclass(frozen=True, eq=False)
class Flips:
    """For each set of rows: how many there are, and how many the later model broke and fixed."""

    n: Ints
    broken: Ints
    fixed: Ints
    effect: Floats
    """The design effect of each set."""

    @classmethod
    def count(
        cls, old: Bools, new: Bools, index: Ints, size: int, clustering: Clustering
    ) -> "Flips":
        """Count the flips in ``size`` sets, from which rows were right before and are now."""
        broken, fixed = (
            np.bincount(index[rows], minlength=size) for rows in (old & ~new, new & ~old)
        )
        return cls(
            np.bincount(index, minlength=size), broken, fixed, clustering.effects(index, size)
        )

    def take(self, sets: Ints) -> "Flips":
        """Return the counts of the chosen sets."""
        return Flips(self.n[sets], self.broken[sets], self.fixed[sets], self.effect[sets])

    def change(self) -> Floats:
        """Return the later accuracy minus the earlier, NaN for an empty set."""
        return ratio(self.fixed - self.broken, self.n)

    def limits(self, *, tail: float = ALPHA / 2) -> tuple[Floats, Floats]:
        """Return Agresti and Min's (2005) limits on the change."""
        n, b, c = (part / self.effect for part in (self.n, self.broken, self.fixed))
        radius = z_score(tail) * np.sqrt(b + c + 1 - (c - b) ** 2 / (n + 2))
        low, high = (np.clip((c - b + side * radius) / (n + 2), -1, 1) for side in (-1, 1))
        return np.where(n > 0, low, np.nan), np.where(n > 0, high, np.nan)

    def p_values(self) -> Floats:
        """Return McNemar's p-values."""
        return mcnemar(self.broken / self.effect, self.fixed / self.effect)


def mcnemar(broken: ArrayLike, fixed: ArrayLike) -> Floats:
    """Return the exact two-sided p-value that flips go either way equally often.

    >>> round(float(mcnemar(5, 15)), 6)
    0.041389
    """
    fewer, more = np.minimum(broken, fixed), np.maximum(broken, fixed)
    tail = betainc(np.where(more > 0, more, 1), fewer + 1, 0.5)
    return np.where(more > 0, np.minimum(2 * tail, 1.0), 1.0)
