"""Metric-multifair post-processing (Kim, Reingold and Rothblum, 2018).

It finds the outputs nearest to the model's for which, between any two groups, outputs differ on
average by no more than embeddings do, plus a tolerance.
"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ifef.audit.notions.metric import Pairs, angular_pairs
from ifef.audit.notions.study import UndefinedError
from ifef.core.arrays import Floats, Ints, sum_by_code
from ifef.core.errors import InputError
from ifef.mitigation.problem import Problem, Rows, Score, project_to_simplex
from ifef.stats.intervals import ratio

if TYPE_CHECKING:
    from ifef.inference.graphs.appender import GraphAppender

_STEPS = 2_000
_LINEAR_STEPS = 600
"""A linear function has few parameters, and settles sooner than a free value for each row."""
_MOST_ROWS = 2_000
_MOST_VALUES = 60_000
"""Pairs times classes, which each step goes through."""
_LEAST_PAIRS = 50
_COMPONENTS = 16


@dataclass(frozen=True, eq=False)
class LinearMap:
    """The nearest probabilities to a linear function of the old ones and the embedding."""

    SHAPES: ClassVar[dict[str, str]] = {"mixing": "KK", "weights": "DK", "bias": "K"}
    mixing: Floats
    weights: Floats
    bias: Floats

    def apply(self, rows: Rows) -> Floats:
        """Return the new probabilities."""
        linear = rows.probabilities @ self.mixing + rows.embeddings @ self.weights + self.bias
        return project_to_simplex(linear)

    def build(self, tail: "GraphAppender", probabilities: str, embeddings: str) -> str:
        """Add the nodes that do what ``apply`` does."""
        parts = (
            tail.linear(probabilities, self.mixing),
            tail.linear(embeddings, self.weights, self.bias),
        )
        return tail.project_to_simplex(tail.add("Add", *parts), len(self.bias))


def nearest_multifair(
    start: Floats, basis: Floats, pairs: Pairs, sets: Ints, *, tolerance: float, steps: int = _STEPS
) -> Floats:
    """Return the (R, K) move along orthonormal (N, R) ``basis`` that meets every set's limit.

    This is switching subgradient descent: step on the worst excess while there is one, else on the
    squared error, and average the points of the second kind. A step on an excess is as long as
    would bring it to four fifths of the tolerance, which a fixed length overshoots.
    """
    sizes = np.maximum(np.bincount(sets), 1)
    move = np.zeros((basis.shape[1], start.shape[1]))
    feasible = []
    for step in range(1, steps + 1):
        outputs = project_to_simplex(start + basis @ move)
        excess = np.bincount(sets, pairs.excess(outputs)) / sizes
        worst = int(excess.argmax())
        if excess[worst] <= tolerance + 1e-6:
            if not move.any():
                return move
            feasible.append(move)
            move = move * (1 - 0.1 / step**0.5)
            continue
        first, second = pairs.first[sets == worst], pairs.second[sets == worst]
        signs = np.sign(outputs[first] - outputs[second]) / (2 * sizes[worst])
        signs -= signs.mean(axis=1, keepdims=True)
        slope = sum_by_code(first, signs, len(start)) - sum_by_code(second, signs, len(start))
        slope = basis.T @ slope
        move = move - slope * (excess[worst] - 0.8 * tolerance) / max((slope**2).sum(), 1e-18)
    if not feasible:
        raise InputError(
            f"No outputs were found whose excess is within {tolerance:g}.", "Raise --tolerance."
        )
    return np.asarray(np.mean(feasible[len(feasible) // 2 :], axis=0))


def fit_multifair(problem: Problem, rng: np.random.Generator) -> LinearMap:
    """Solve for a linear function of the probabilities and the embedding's leading components."""
    rows = problem.rows.take(rng.permutation(len(problem.rows))[:_MOST_ROWS])
    pairs, sets = _comparisons(rows, rng, most=_MOST_VALUES // problem.classes)
    mean = rows.embeddings.mean(axis=0)
    axes = np.linalg.svd(rows.embeddings - mean, full_matrices=False)[2][:_COMPONENTS].T
    design = np.c_[rows.probabilities, (rows.embeddings - mean) @ axes]
    basis, strengths, turn = np.linalg.svd(design, full_matrices=False)
    real = strengths > 1e-6 * strengths[0]
    move = nearest_multifair(
        rows.probabilities,
        basis[:, real],
        pairs,
        sets,
        tolerance=problem.tolerance,
        steps=_LINEAR_STEPS,
    )
    mixing, slopes = np.split(turn[real].T @ (move / strengths[real, None]), [problem.classes])
    return LinearMap(np.eye(problem.classes) + mixing, axes @ slopes, -mean @ axes @ slopes)


def multifair_excess(problem: Problem, rng: np.random.Generator) -> Score:
    """Return the objective: the largest mean excess between two groups, or 0."""
    pairs, sets = _comparisons(problem.rows, rng, most=4 * _MOST_VALUES // problem.classes)

    def score(outputs: Floats, weights: Floats) -> float:
        both = weights[pairs.first] * weights[pairs.second]
        means = ratio(np.bincount(sets, both * pairs.excess(outputs)), np.bincount(sets, both))
        return float(np.nanmax(means, initial=0))

    return score


def _comparisons(rows: Rows, rng: np.random.Generator, *, most: int) -> tuple[Pairs, Ints]:
    """Return pairs of rows, about as many for each two groups, and each pair's set."""
    try:
        pairs = angular_pairs(rows.embeddings, rng)
    except UndefinedError as reason:
        raise InputError(
            f"{reason}", "Check the embeddings, or choose another --method."
        ) from reason
    ends = rows.group[pairs.first], rows.group[pairs.second]
    joined = np.minimum(*ends) * (rows.group.max() + 1) + np.maximum(*ends)
    _, sets, sizes = np.unique(joined, return_inverse=True, return_counts=True)
    kept = rng.random(len(sets)) * sizes[sets] < max(_LEAST_PAIRS, most // len(sizes))
    return Pairs(pairs.first[kept], pairs.second[kept], pairs.distances[kept]), sets[kept]
