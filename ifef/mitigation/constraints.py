"""Least error under fairness constraints, as a game between a learner and their multipliers.

A classifier is (N, K) chances of choosing each class. Its violation for a subgroup and a class is
the subgroup's rate of that choice among the rows of some event, less everyone's, times the share of
all rows that are in both. The learner answers multipliers with the cheapest classifier, and the
mixture of its answers meets the constraints.
"""

from dataclasses import dataclass

import numpy as np

from ifef.core.arrays import Floats, Ints, one_hot, sum_by_code
from ifef.stats.intervals import ratio

CONSTRAINTS = {
    "opportunity": ("positive",),
    "false-positive": ("negative",),
    "odds": ("positive", "negative"),
    "parity": ("any",),
}
"""Each constraint's events: the rows in a class, those outside it, or all."""
DEFAULT_CONSTRAINT = "opportunity"


def events_of(constraint: str, labels: Floats) -> Floats:
    """Return (E, N, K) events from one-hot labels, or their chances from probabilities.

    Of two classes only the second is constrained, as in the binary definitions.
    """
    kinds = {"positive": labels, "negative": 1 - labels, "any": np.ones_like(labels)}
    events = np.stack([kinds[kind] for kind in CONSTRAINTS[constraint]])
    if labels.shape[1] == 2:
        events[..., 0] = 0
    return events


@dataclass(frozen=True, eq=False)
class Constraints:
    """One constraint for each of E events, F subgroups and K classes, on N labelled rows."""

    group: Ints
    members: Floats
    """(F, G): 1 where a subgroup holds a group."""
    events: Floats
    shares: Floats
    """(E, F, K): P(subgroup | event)."""

    @classmethod
    def of(
        cls,
        y_true: Ints,
        group: Ints,
        members: Floats,
        *,
        classes: int,
        constraint: str,
    ) -> "Constraints":
        """Set up the constraints. One with no rows is never violated."""
        events = events_of(constraint, one_hot(y_true, classes))
        sizes = members @ np.stack([sum_by_code(group, each, members.shape[1]) for each in events])
        shares = ratio(sizes, events.sum(axis=1, keepdims=True), otherwise=0)
        return cls(group, members, events, shares)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of violations and of multipliers."""
        return self.shares.shape

    def violations(self, chosen: Floats) -> Floats:
        """Return the signed violations of a classifier."""
        groups = self.members.shape[1]
        sums = np.stack([sum_by_code(self.group, each * chosen, groups) for each in self.events])
        excess = self.members @ sums - self.shares * sums.sum(axis=1, keepdims=True)
        return np.asarray(excess / len(self.group))

    def prices(self, multipliers: Floats) -> Floats:
        """Return (E, G, K): what choosing a class adds to the cost of an event's row in a group."""
        overall = (multipliers * self.shares).sum(axis=1, keepdims=True)
        return np.asarray(self.members.T @ multipliers - overall)


class Ascent:
    """GroupFair's multipliers (Yang, Cisse and Koyejo, 2020): projected gradient ascent."""

    def __init__(
        self, shape: tuple[int, ...], *, tolerance: float, bound: float = 10.0, step: float = 1.0
    ) -> None:
        self._tolerance, self._bound, self._step = tolerance, bound, step
        self._sides, self._rounds = np.zeros((2, *shape)), 0

    @property
    def multipliers(self) -> Floats:
        """The multipliers that the learner should answer next."""
        return np.asarray(self._sides[0] - self._sides[1])

    def update(self, violations: Floats) -> None:
        """Take the violations of the learner's latest answer."""
        self._rounds += 1
        excess = np.stack([violations, -violations]) - self._tolerance
        self._sides = np.clip(self._sides + self._step * excess / self._rounds**0.5, 0, self._bound)


class FictitiousPlay:
    """The auditor of Kearns, Neel, Roth and Wu (2018), who answers the mixture so far."""

    def __init__(self, shape: tuple[int, ...], *, tolerance: float, bound: float) -> None:
        self._tolerance, self._bound = tolerance, bound
        self._plays, self._violations = np.zeros((2, *shape))
        self._rounds = 0

    @property
    def multipliers(self) -> Floats:
        """The mean of the auditor's plays."""
        return np.asarray(self._plays / max(1, self._rounds))

    def update(self, violations: Floats) -> None:
        """Take the violations of the learner's latest answer, and play on the mixture's worst."""
        self._rounds += 1
        self._violations += violations
        worst = np.unravel_index(np.abs(self._violations).argmax(), violations.shape)
        if abs(self._violations[worst]) / self._rounds > self._tolerance:
            self._plays[worst] += self._bound * np.sign(self._violations[worst])
