"""Kernel ridge regression from features to cells, solved exactly and cross-validated cheaply.

An example is described by its likeness to each of a sample of training images (Nyström's method).
One linear solve then gives every cell a score, which estimates P(cell | image).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ifef.core.arrays import Floats, Ints
from ifef.core.parallel import slices

_SHARPNESS = 1.5
"""Likeness is exp(1.5 · (cosine − 1))."""
_DEVIATION_FLOOR = 0.2
"""Of the mean deviation, so that a feature that is almost always zero is not blown up."""
_ROWS_AT_ONCE = 2048


@dataclass(frozen=True, eq=False)
class NystroemFeatures:
    """From (N, D) features to their (N, M) likeness to M landmarks."""

    centre: Floats
    spread: Floats
    landmarks: Floats
    """(M, D), standardised and of unit length."""

    @classmethod
    def fit(cls, features: Floats, count: int, rng: np.random.Generator) -> "NystroemFeatures":
        """Standardise by these features, and draw at most ``count`` of them as landmarks."""
        deviations = features.std(axis=0)
        spread = deviations + _DEVIATION_FLOOR * deviations.mean() + 1e-6
        chosen = features[np.sort(rng.permutation(len(features))[:count])]
        centre = features.mean(axis=0)
        return cls(centre, spread, _unit((chosen - centre) / spread))

    def __call__(self, features: Floats) -> Floats:
        return _likeness(_unit((features - self.centre) / self.spread), self.landmarks)

    def layers(self, features: Any) -> Any:
        """Compute the same on a Keras tensor."""
        from keras import layers

        scaled = layers.Rescaling(1 / self.spread, -self.centre / self.spread, dtype="float32")
        dense = layers.Dense(len(self.landmarks), "exponential", name="likeness", dtype="float32")
        result = dense(layers.UnitNormalization(dtype="float32")(scaled(features)))
        dense.set_weights([_SHARPNESS * self.landmarks.T, np.full(dense.units, -_SHARPNESS)])
        return result


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6))


def _likeness(vectors: Floats, landmarks: Floats) -> Floats:
    return np.asarray(np.exp(_SHARPNESS * (vectors @ landmarks.T - 1)))


class CellRegression:
    """Sums over the examples of each fold, from which any fit follows with no further pass."""

    def __init__(
        self, likeness: NystroemFeatures, *, cells: int, folds: int, penalty: float
    ) -> None:
        count = len(likeness.landmarks)
        among = _likeness(likeness.landmarks, likeness.landmarks)
        self._likeness = likeness
        # Centring keeps the sums well within float32, and stands in for an intercept.
        self._mean = among.mean(axis=0)
        self._penalty = penalty * among + 1e-3 * np.eye(count)
        self._gram = np.zeros((folds, count, count))
        self._cross = np.zeros((folds, cells, count))
        self._sizes = np.zeros((folds, cells))

    def add(self, features: Floats, cells: Ints, folds: Ints) -> None:
        """Count in some examples, each with its cell and the fold of its photo."""
        for fold in np.unique(folds):
            for rows in _pieces(np.flatnonzero(folds == fold)):
                x = self._likeness(features[rows]) - self._mean
                self._gram[fold] += x.T @ x
                np.add.at(self._cross[fold], cells[rows], x)
                np.add.at(self._sizes[fold], cells[rows], 1)

    def solve(self, *, without: int | None = None) -> tuple[Floats, Floats]:
        """Return the (M, cells) weights and the biases, leaving out one fold if asked."""
        from scipy.linalg import solve

        kept = np.arange(len(self._gram)) != without
        gram, cross, sizes = (
            np.tensordot(kept, part, axes=1) for part in (self._gram, self._cross, self._sizes)
        )
        shares, totals = sizes / sizes.sum(), cross.sum(axis=0)
        mean = totals / sizes.sum()
        system = gram - np.outer(mean, totals) + self._penalty
        weights = solve(system, cross.T - np.outer(totals, shares), assume_a="sym")
        return weights.astype(np.float32), shares - (self._mean + mean) @ weights

    def held_out(self, features: Floats, folds: Ints) -> Floats:
        """Return (N, cells) scores, each from the fit that left out its row's fold."""
        scores = np.zeros((len(features), self._sizes.shape[1]), dtype=np.float32)
        for fold in np.unique(folds).tolist():
            weights, biases = self.solve(without=fold)
            for rows in _pieces(np.flatnonzero(folds == fold)):
                scores[rows] = self._likeness(features[rows]) @ weights + biases
        return scores


def _pieces(rows: Ints) -> Iterator[Ints]:
    return (rows[piece] for piece in slices(len(rows), _ROWS_AT_ONCE))
