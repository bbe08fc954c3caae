"""Randomised post-processing (Morina et al., 2019, after Hardt, Price and Srebro, 2016).

A linear programme finds, for each group and each thing that the model can say, the chance of
outputting each class, so that no group's rate is more than e^ε times another's.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from ifef.audit.notions.ranges import log_range, smoothed_rates
from ifef.core.arrays import Floats, Ints, one_hot, sum_by_code
from ifef.mitigation.problem import Problem, Rows, Score
from ifef.stats.bounds import largest

_MOST_VARIABLES = 250_000
_MOST_BANDS = 10
_ROWS_A_BAND = 50
_CHANGE_COST = 1e-6
"""Among equally accurate rules, this picks the one that changes the fewest predictions."""


@dataclass(frozen=True, eq=False)
class Flipping:
    """The chance of each output, by group, predicted class and band of a binary score."""

    SHAPES: ClassVar[dict[str, str]] = {"edges": "C", "chances": "GKBK"}
    edges: Floats
    chances: Floats

    def apply(self, rows: Rows) -> Floats:
        """Return the chance of choosing each class."""
        return np.asarray(self.chances[rows.group, rows.y_pred, _bands(rows, self.edges)])


def can_flip(classes: int, groups: int) -> bool:
    """Whether the linear programme is small enough to solve."""
    return groups * classes**2 <= _MOST_VARIABLES


def fit_flipping(problem: Problem, rng: np.random.Generator) -> Flipping:
    """Find the most accurate rule whose ε is within the tolerance. An unseen case is left alone.

    A *case* is a group, a prediction and a band. The programme's variables are each case's chance
    of each output, and then a floor for each event and class.
    """
    from scipy.optimize import linprog
    from scipy.sparse import coo_array

    rows, count, edges = problem.rows, problem.classes, _edges(problem)
    shape = (problem.groups, count, len(edges) + 1)
    keys = np.ravel_multi_index((rows.group, rows.y_pred, _bands(rows, edges)), shape)
    cases, case = np.unique(keys, return_inverse=True)
    group, said, _ = np.unravel_index(cases, shape)
    variables = np.arange(len(cases) * count).reshape(-1, count)
    gains = sum_by_code(case, problem.labels, len(cases)) + _CHANGE_COST * one_hot(said, count)
    limits = _rate_limits(problem, case, group, variables)
    width = limits.shape[1]
    ones = (np.ones(variables.size), (variables.ravel() // count, variables.ravel()))
    solved = linprog(  # type: ignore[call-overload]  # The stubs lack sparse matrices.
        np.r_[-gains.ravel(), np.zeros(width - variables.size)],
        A_ub=limits,
        b_ub=np.zeros(limits.shape[0]),
        A_eq=coo_array(ones, shape=(len(cases), width)),
        b_eq=np.ones(len(cases)),
    )
    if solved.x is None or not solved.success:
        raise RuntimeError(f"a constant rule is always feasible, yet: {solved.message}")
    chances = np.broadcast_to(np.eye(count)[:, None], (*shape, count)).reshape(-1, count).copy()
    found = np.maximum(solved.x[variables], 0)
    chances[cases] = found / found.sum(axis=1, keepdims=True)
    return Flipping(edges, chances.reshape(*shape, count))


def _rate_limits(problem: Problem, case: Ints, group: Ints, variables: Ints) -> Any:
    """Return the sparse A for which A·x ≤ 0 holds each rate between its floor and e^ε times that.

    ``case`` is by row, and ``group`` by case. Each rate that is defined takes two rows of A.
    """
    from scipy.sparse import coo_array

    entries, defined = [], 0
    for kind, event in enumerate(problem.events):
        by_case = sum_by_code(case, event, len(group))
        totals = sum_by_code(group, by_case, problem.groups)
        number = defined + np.cumsum(totals > 0).reshape(totals.shape) - 1
        defined += int(np.count_nonzero(totals))
        i, k = np.nonzero(by_case)
        g, class_ = np.nonzero(totals)
        shares = by_case[i, k] / totals[group[i], k]
        floors = variables.size + kind * problem.classes + class_
        for side, (sign, factor) in enumerate(((-1, 1), (1, np.exp(problem.tolerance)))):
            entries.append((sign * shares, 2 * number[group[i], k] + side, variables[i, k]))
            entries.append((np.full(len(g), -sign * factor), 2 * number[g, class_] + side, floors))
    values, *places = map(np.concatenate, zip(*entries, strict=True))
    width = variables.size + len(problem.events) * problem.classes
    return coo_array((values, tuple(places)), shape=(2 * defined, width))


def rate_epsilon(problem: Problem, rng: np.random.Generator) -> Score:
    """Return the objective: the largest log ratio of two groups' rates, from expected counts."""

    def score(chosen: Floats, weights: Floats) -> float:
        counts = problem.event_counts(chosen, weights)
        ranges = [log_range(smoothed_rates(hits, totals, (0.5, 1.0))) for hits, totals in counts]
        return float(largest(np.concatenate(ranges)))

    return score


def _edges(problem: Problem) -> Floats:
    """Cut a binary score into bands, so that a group can move its threshold before it flips."""
    scores = problem.rows.probabilities[:, -1]
    bands = min(_MOST_BANDS, len(scores) // (_ROWS_A_BAND * problem.groups))
    if problem.classes != 2 or bands < 2 or len(np.unique(scores)) <= 2:
        return np.zeros(0)
    return np.unique(np.quantile(scores, np.arange(1, bands) / bands))


def _bands(rows: Rows, edges: Floats) -> Ints:
    return np.searchsorted(edges, rows.probabilities[:, -1], side="right")
