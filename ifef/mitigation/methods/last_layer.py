"""Refitting the last layer on balanced cells (after Kirichenko, Izmailov and Wilson, 2023)."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from scipy.special import log_softmax, softmax

from ifef.core.arrays import Floats, Ints, one_hot, ranks_within
from ifef.data.datasets.splits import stratified_folds
from ifef.mitigation.problem import LEAST_PROBABILITY, Problem, Rows, Score, one_thread
from ifef.stats.intervals import ratio

if TYPE_CHECKING:
    from ifef.inference.graphs.appender import GraphAppender

_FITS = 10
_FOLDS = 3
_PENALTIES = (10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.003, 0.001)
_MOST_ROWS = 5_000
_PRIOR_ROWS = 2
"""Added to each cell's size in its weight, so that one stray label cannot steer the layer."""


@dataclass(frozen=True, eq=False)
class LogitShift:
    """Adds a linear function of the embedding to the logits.

    There is one function for all rows (R = 1), or one for each class that the model predicts.
    """

    SHAPES: ClassVar[dict[str, str]] = {"weights": "RDK", "bias": "RK"}
    weights: Floats
    bias: Floats

    def apply(self, rows: Rows) -> Floats:
        """Return the new probabilities."""
        logits = rows.log_probabilities()
        regions = rows.probabilities.argmax(axis=1) * (len(self.bias) > 1)
        for region in np.unique(regions):
            inside = regions == region
            logits[inside] += rows.embeddings[inside] @ self.weights[region] + self.bias[region]
        return np.asarray(softmax(logits, axis=1))

    def build(self, tail: "GraphAppender", probabilities: str, embeddings: str) -> str:
        """Add the nodes that do what ``apply`` does."""
        shift = tail.linear(embeddings, np.hstack(list(self.weights)), self.bias.ravel())
        if (regions := len(self.bias)) > 1:
            likeliest = tail.add("ArgMax", probabilities, axis=1, keepdims=0)
            picks = tail.add(
                "Gather", tail.constant(regions * np.eye(regions)[..., None]), likeliest
            )
            picked = tail.add("Mul", tail.rows(shift, regions, regions), picks)
            shift = tail.rows(tail.reduce("ReduceMean", picked, [1]), regions)
        logits = tail.add("Log", tail.at_least(probabilities, LEAST_PROBABILITY))
        return tail.add("Softmax", tail.add("Add", logits, shift), axis=1)


def refit_last_layer(problem: Problem, rng: np.random.Generator) -> LogitShift:
    """Fit a change to the model's own last layer, which it falls back to on few rows."""
    rows = problem.rows
    weights, bias = fit_balanced(
        rows.embeddings,
        problem.y_true,
        problem.cells,
        rng,
        classes=problem.classes,
        offset=rows.log_probabilities(),
    )
    return LogitShift(weights[None], bias[None])


def balanced_error(problem: Problem, rng: np.random.Generator) -> Score:
    """Return the objective: the error rate with every cell weighted alike."""
    cells = problem.cells

    def score(outputs: Floats, weights: Floats) -> float:
        wrong = outputs.argmax(axis=1) != problem.y_true
        errors = ratio(np.bincount(cells, weights * wrong), np.bincount(cells, weights))
        return float(np.nanmean(errors))

    return score


@one_thread()
def fit_balanced(
    features: Floats,
    labels: Ints,
    cells: Ints,
    rng: np.random.Generator,
    *,
    classes: int,
    offset: Floats | None = None,
) -> tuple[Floats, Floats]:
    """Return (D, K) weights and a bias for raw features: the mean of ten fits on balanced cells.

    Each fit draws as many rows from every cell as the median cell has, and weights a smaller cell
    up; drawing only what the smallest has would leave next to nothing of a real test set. The L2
    penalty is chosen by cross-validation. ``offset`` (N, K) is added to the logits.
    """
    cells = np.unique(cells, return_inverse=True)[1]
    sizes = np.bincount(cells)
    quota = max(1, min(int(np.median(sizes)), _MOST_ROWS // len(sizes)))
    row_weights = (1 / (np.minimum(sizes, quota) + _PRIOR_ROWS))[cells]
    mean, spread = features.mean(axis=0, dtype=float), features.std(axis=0, dtype=float)
    # The floor keeps a feature that hardly ever fires from being magnified.
    spread = np.maximum(spread, 0.1 * spread.mean() or 1.0)
    logits = np.zeros((len(labels), classes)) if offset is None else offset

    def sample() -> tuple[Ints, _Sample]:
        order = np.argsort(cells + rng.random(len(cells)))
        rows = order[ranks_within(cells[order]) < quota]
        standard = np.c_[(features[rows] - mean) / spread, np.ones(len(rows))]
        return rows, _Sample(
            standard, one_hot(labels[rows], classes), logits[rows], row_weights[rows]
        )

    rows, first = sample()
    folds = stratified_folds(cells[rows], seed=int(rng.integers(2**31)), folds=_FOLDS)
    penalty = _best_penalty(first, folds)
    fits = [first.fit(penalty)]
    while len(fits) < _FITS and quota < sizes.max():
        fits.append(sample()[1].fit(penalty, fits[-1]))
    layer = np.mean(fits, axis=0)
    weights = layer[:-1] / spread[:, None]
    return weights, layer[-1] - mean @ weights


@dataclass(frozen=True, eq=False)
class _Sample:
    design: Floats
    """Standardised features, and a last column of ones."""
    labels: Floats
    offset: Floats
    weights: Floats

    def take(self, rows: Ints) -> "_Sample":
        return _Sample(self.design[rows], self.labels[rows], self.offset[rows], self.weights[rows])

    def loss(self, layer: Floats) -> tuple[float, Floats]:
        """Return the weighted cross-entropy and its gradient."""
        logs = log_softmax(self.offset + self.design @ layer, axis=1)
        shares = self.weights[:, None] / self.weights.sum()
        gradient = self.design.T @ (shares * (np.exp(logs) - self.labels))
        return float(-(shares * self.labels * logs).sum()), gradient

    def fit(self, penalty: float, start: Floats | None = None) -> Floats:
        from scipy.optimize import minimize

        shape = (self.design.shape[1], self.labels.shape[1])
        # The bias is all but free. What is left of its penalty keeps an absent class finite.
        penalties = np.r_[np.full(shape[0] - 1, penalty), min(penalty, 0.03)][:, None]

        def objective(flat: Floats) -> tuple[float, Floats]:
            layer = flat.reshape(shape)
            loss, gradient = self.loss(layer)
            return loss + (penalties * layer**2).sum() / 2, (gradient + penalties * layer).ravel()

        first = np.zeros(shape) if start is None else start
        found = minimize(
            objective,
            first.ravel(),
            jac=True,
            method="L-BFGS-B",
            options={"maxiter": 200, "ftol": 1e-6},
        )
        return np.asarray(found.x.reshape(shape))


def _best_penalty(sample: _Sample, folds: Ints) -> float:
    """Weaken the penalty until the cross-validated loss stops falling."""
    parts = [
        (sample.take(np.flatnonzero(folds != fold)), sample.take(np.flatnonzero(folds == fold)))
        for fold in np.unique(folds)
    ]
    best, least = _PENALTIES[0], np.inf
    layers: list[Floats | None] = [None] * len(parts)
    for penalty in _PENALTIES if len(parts) > 1 else ():
        fitted = [
            train.fit(penalty, start) for (train, _), start in zip(parts, layers, strict=True)
        ]
        loss = sum(test.loss(layer)[0] for (_, test), layer in zip(parts, fitted, strict=True))
        if loss >= least:
            break
        best, least, layers = penalty, loss, list(fitted)
    return best
