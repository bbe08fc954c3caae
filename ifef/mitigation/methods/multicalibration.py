"""Multicalibration boosting (Hébert-Johnson, Kim, Reingold and Rothblum, 2018)."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ifef.core.arrays import Bools, Floats, Ints
from ifef.mitigation.problem import Problem, Rows, Score, project_to_simplex, set_aside
from ifef.stats.probabilities import BINS, probability_bins

_MOST_PATCHES = 1_000
_PATIENCE = 20
_LEAST_ROWS = 10


@dataclass(frozen=True, eq=False)
class Patches:
    """Shifts that are replayed in order, each on one subgroup's rows in one bin of one class."""

    SHAPES: ClassVar[dict[str, str]] = {"groups": "PG", "classes": "P", "bins": "P", "shifts": "PK"}
    groups: Floats
    """1 for the groups of each patch's subgroup."""
    classes: Floats
    bins: Floats
    shifts: Floats

    def apply(self, rows: Rows) -> Floats:
        """Return the new probabilities."""
        outputs = rows.probabilities.copy()
        patches = zip(self.groups, self.classes, self.bins, self.shifts, strict=True)
        for groups, class_, bin_, shift in patches:
            inside = _inside(outputs, groups[rows.group], int(class_), int(bin_))
            outputs[inside] = project_to_simplex(outputs[inside] + shift)
        return outputs


def boost_multicalibration(problem: Problem, rng: np.random.Generator) -> Patches:
    """Patch the worst bin until none is off by more than the tolerance.

    Some rows are set aside, and only the patches up to their best Brier score stay.
    """
    rows, labels, members = problem.rows, problem.labels, problem.family.members()
    aside = set_aside(len(rows), rng)
    weights, outputs = 1.0 * ~aside, rows.probabilities.copy()
    places: list[tuple[int, ...]] = []
    shifts = []
    kept, least = 0, ((labels - outputs)[aside] ** 2).sum()
    while len(places) < min(_MOST_PATCHES, kept + _PATIENCE):
        slots = _slots(rows.group, outputs)
        errors = np.abs(_sums(problem, slots, weights[:, None] * (labels - outputs)))
        sizes = _sums(problem, slots, np.broadcast_to(weights[:, None], slots.shape))
        errors *= sizes >= _LEAST_ROWS
        if errors.max() <= problem.tolerance * weights.sum():
            break
        subgroup, class_, bin_ = map(int, np.unravel_index(errors.argmax(), errors.shape))
        inside = _inside(outputs, members[subgroup, rows.group], class_, bin_)
        shifts.append((labels - outputs)[inside & ~aside].mean(axis=0))
        places.append((subgroup, class_, bin_))
        outputs[inside] = project_to_simplex(outputs[inside] + shifts[-1])
        if (loss := ((labels - outputs)[aside] ** 2).sum()) < least:
            kept, least = len(places), loss
    subgroups, classes, bins = np.array(places[:kept], dtype=int).reshape(-1, 3).T
    return Patches(
        members[subgroups], classes, bins, np.reshape(shifts[:kept], (kept, problem.classes))
    )


def multicalibration_error(problem: Problem, rng: np.random.Generator) -> Score:
    """Return the objective: the largest residual sum in a subgroup's bin, as a share of rows."""
    labels = problem.labels

    def score(outputs: Floats, weights: Floats) -> float:
        residuals = weights[:, None] * (labels - outputs)
        sums = _sums(problem, _slots(problem.rows.group, outputs), residuals)
        return float(np.abs(sums).max() / weights.sum())

    return score


def _inside(outputs: Floats, in_subgroup: Floats, class_: int, bin_: int) -> Bools:
    return np.asarray((in_subgroup > 0) & (probability_bins(outputs[:, class_]) == bin_))


def _slots(group: Ints, outputs: Floats) -> Ints:
    count = outputs.shape[1]
    return np.asarray(
        (group[:, None] * count + np.arange(count)) * BINS + probability_bins(outputs)
    )


def _sums(problem: Problem, slots: Ints, values: Floats) -> Floats:
    """Return (F, K, BINS) sums of (N, K) values."""
    sums = np.bincount(slots.ravel(), values.ravel(), problem.groups * problem.classes * BINS)
    return problem.family.sum(sums.reshape(problem.groups, problem.classes, BINS))
