"""Testing frozen rules on rows that the search never saw.

A rule must pass two one-sided tests: Fisher's exact test against all other rows, and a score
test in a linear model that allows for the class, the audit's attributes and the earlier rules.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from ifef.audit.cells.groups import Groups
from ifef.core.arrays import Bools, Floats, Ints
from ifef.core.estimates import Estimate
from ifef.stats.contrasts import exact_tail
from ifef.stats.intervals import ALPHA, ratio, z_score

_LEAST_INFORMATION = 3.0
"""In rows. With less left after adjustment, a rule is the same thing as what it is adjusted for."""
ROWS_A_CELL = 5
"""With fewer, cells are too fine to compare within, and only main effects are allowed for."""


@dataclass(frozen=True)
class HoldoutResult:
    """A rule's counts and its test, before any correction for the other rules."""

    rows: int
    errors: int
    effect: Estimate
    p_value: float
    design_effect: float = 1.0


def fisher_greater(errors: int, rows: int, all_errors: int, all_rows: int) -> float:
    """Return the chance that ``rows`` drawn at random hold at least this many of the errors."""
    one_stratum = np.array([[errors], [rows], [all_errors], [all_rows]], dtype=np.float64)
    return min(1.0, exact_tail(*one_stratum))


class HoldoutTest:
    """The confirming rows, pooled into units that share a cell and their set of rules."""

    def __init__(
        self,
        errors: Bools,
        y_true: Ints,
        groups: Groups,
        members: Sequence[Bools],
        cluster: Ints | None,
    ) -> None:
        self._errors, self._cluster = errors, cluster
        pattern = np.zeros(len(errors), dtype=np.uint16)
        for bit, rows in enumerate(members):
            pattern |= rows.astype(np.uint16) << bit
        patterns, pattern_of_row = _distinct(pattern)
        units, self._unit = _distinct(groups.cells(y_true) * len(patterns) + pattern_of_row)
        cells, places = np.divmod(units, len(patterns))
        classes, group = np.divmod(cells, len(groups))
        self._cells = _distinct(cells)[1]
        self._effects = [classes, *(np.unravel_index(group, groups.shape) if groups.shape else ())]
        self._members = [
            (patterns[places] >> bit & 1).astype(np.intp) for bit in range(len(members))
        ]
        self._sizes = np.bincount(self._unit).astype(np.float64)
        self._wrong = np.bincount(self._unit[errors], minlength=len(units)).astype(np.float64)

    def test(self, index: int, *, within_cells: bool) -> HoldoutResult:
        """Test a rule, comparing within cells if asked and if the cells are large enough."""
        sizes, wrong, member = self._sizes, self._wrong, self._members[index]
        rows, errors, total = (
            int(sizes[member == 1].sum()),
            int(wrong[member == 1].sum()),
            sizes.sum(),
        )
        fine = total < ROWS_A_CELL * (self._cells.max() + 1)
        factors = [self._cells] if within_cells and not fine else self._effects
        factors = [*factors, *self._members[:index]]
        exposure = _residual(member.astype(np.float64), sizes, factors)
        information = float((sizes * exposure**2).sum())
        freedom = total - sum(np.count_nonzero(np.bincount(each)) - 1 for each in factors) - 1
        if information < _LEAST_INFORMATION or freedom <= 0:
            return HoldoutResult(rows, errors, Estimate(None), 1.0)

        fitted = wrong / sizes - _residual(wrong / sizes, sizes, factors)
        score = float((exposure * (wrong - sizes * fitted)).sum())
        squares = wrong * (1 - fitted) ** 2 + (sizes - wrong) * fitted**2
        variance = float((exposure**2 * squares).sum())
        if variance < 1e-9:
            return HoldoutResult(rows, errors, Estimate(None), 1.0)
        design_effect = 1.0
        if self._cluster is not None:
            parts = exposure[self._unit] * (self._errors - fitted[self._unit])
            design_effect = max(1.0, (np.bincount(self._cluster, parts) ** 2).sum() / variance)
        deviation = math.sqrt(variance * design_effect * total / freedom)
        margin = z_score(ALPHA / 2) * deviation
        effect = np.clip(np.array([score, score - margin, score + margin]) / information, -1, 1)
        exact = fisher_greater(errors, rows, int(wrong.sum()), int(total))
        p_value = max(exact, float(ndtr(-score / deviation)))
        return HoldoutResult(rows, errors, Estimate.of(*effect), p_value, design_effect)


def _distinct(keys: Ints) -> tuple[Ints, Ints]:
    """Return ``np.unique`` and its inverse, by counting where the keys are small."""
    if keys.max() > 4 * len(keys) + 65_536:
        return np.unique(keys, return_inverse=True)
    present = np.bincount(keys) > 0
    return np.flatnonzero(present), (np.cumsum(present) - 1)[keys]


def _residual(values: Floats, weights: Floats, factors: Sequence[Ints]) -> Floats:
    """Return what a weighted least-squares fit of the factors' levels leaves, by backfitting."""
    totals = [np.bincount(factor, weights) for factor in factors]
    for _ in range(200):
        moved = 0.0
        for factor, total in zip(factors, totals, strict=True):
            means = ratio(np.bincount(factor, weights * values), total, otherwise=0)
            values = values - means[factor]
            moved = max(moved, float(np.abs(means).max()))
        if moved < 1e-5:
            break
    return values
