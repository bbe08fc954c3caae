"""Choosing the top k so that groups are selected at like rates (Barnabò and others, 2020).

The objective is the total score less λ·Σ|k_g/n_g − k/N|, for k_g of group g's n_g rows.
"""

from dataclasses import dataclass

import numpy as np

from ifef.core.arrays import Floats, Ints, ranks_within


@dataclass(frozen=True, kw_only=True)
class Selection:
    """The best k rows under one penalty λ."""

    penalty: float
    counts: tuple[int, ...]
    """The rows taken from each group."""
    score_lost: float
    """How far the mean score lies below that of the plain top k."""
    discrepancy: float
    """Σ|k_g/n_g − k/N|."""
    rate_ratio: float
    """The lowest selection rate over the highest."""

    @property
    def meets_four_fifths(self) -> bool:
        """Whether every group is selected at four fifths of the highest rate or more."""
        return self.rate_ratio >= 0.8 - 1e-12


def select_top(scores: Floats, index: Ints, k: int, *, penalty: float) -> tuple[Ints, Selection]:
    """Return the k rows that maximise the objective, and their summary. Ties go to earlier rows.

    Within a group each further row gains less, so the k largest gains are the exact optimum.

    >>> scores = np.array([10.0, 9, 8, 7, 6, 5, 2, 1])
    >>> select_top(scores, np.repeat([0, 1], 4), 4, penalty=4)[1].counts
    (3, 1)
    """
    sizes, target = np.bincount(index), k / len(scores)
    order = np.lexsort((-scores, index))
    earlier = np.empty(len(scores))
    earlier[order] = ranks_within(index[order])
    n = sizes[index]
    # |x + 1 − t| − |x − t|, in a form with no rounding error where it is constant.
    cost = np.clip(2 * (earlier - target * n) + 1, -1, 1) / n
    rows = np.argsort(penalty * cost - scores, kind="stable")[:k]
    counts = np.bincount(index[rows], minlength=len(sizes))
    rates = counts / sizes
    return rows, Selection(
        penalty=penalty,
        counts=tuple(counts.tolist()),
        score_lost=float(np.mean(np.sort(scores)[-k:] - np.sort(scores[rows]))),
        discrepancy=float(np.abs(rates - target).sum()),
        rate_ratio=float(rates.min() / rates.max()),
    )


def sweep_penalties(scores: Floats, index: Ints, k: int) -> tuple[Selection, ...]:
    """Return the different selections from λ = 0 up to one at which scores barely count.

    λ doubles at each step. The step that first meets the four-fifths rule is then bisected.
    """

    def select(penalty: float) -> Selection:
        return select_top(scores, index, k, penalty=float(f"{penalty:.3g}"))[1]

    unit = float(np.ptp(scores) or 1.0) * int(np.bincount(index).max())
    sweep = [select(0), *(select(unit * 2.0**power) for power in range(-20, 8))]
    if first := next((i for i, each in enumerate(sweep) if each.meets_four_fifths), 0):
        low, high = sweep[first - 1 : first + 1]
        for _ in range(7):
            middle = select((low.penalty + high.penalty) / 2)
            low, high = (low, middle) if middle.meets_four_fifths else (middle, high)
        sweep.insert(first, high)
    found: dict[tuple[int, ...], Selection] = {}
    for selection in sweep:
        found.setdefault(selection.counts, selection)
    return tuple(found.values())


def mildest(sweep: tuple[Selection, ...]) -> Selection:
    """Return the first selection that meets the four-fifths rule, or else the last."""
    return next((each for each in sweep if each.meets_four_fifths), sweep[-1])
