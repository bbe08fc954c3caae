"""Kernel ridge regression from features to cells, solved exactly and cross-validated cheaply.

An image is described by its similarity to each of a sample of landmark images (Nyström's method).
One linear solve then gives every cell a score, which estimates P(cell | image).
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from ifef.core.arrays import Floats, Ints
from ifef.core.parallel import slices
from ifef.core.storage.matrices import new_matrix

LANDMARKS, PENALTY = 2048, 0.6
SHARPNESS = 1.0
"""Similarity is exp(SHARPNESS · (cosine − 1))."""
_DEVIATION_FLOOR = 0.2
"""Of the mean deviation, so that a feature that is almost always zero is not blown up."""
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class NystroemFeatures:
    """From (N, D) features to their (N, M) similarity to M landmarks. It knows no label."""

    centre: Floats
    spread: Floats
    landmarks: Floats
    """(M, D), standardised and of unit length, with values that float16 holds exactly."""
    rows: Ints
    """(M,) the rows that they were."""

    @classmethod
    def fit(cls, features: Floats, count: int, rng: np.random.Generator) -> "NystroemFeatures":
        """Draw at most ``count`` rows as landmarks, and standardise by them."""
        rows = np.sort(rng.permutation(len(features))[:count])
        chosen = np.asarray(features[rows], dtype=np.float32)
        centre, deviations = chosen.mean(axis=0), chosen.std(axis=0)
        spread = deviations + _DEVIATION_FLOOR * deviations.mean() + 1e-6
        landmarks = _unit((chosen - centre) / spread).astype(np.float16).astype(np.float32)
        return cls(centre, spread, landmarks, rows)

    def standardise(self, features: Floats) -> Floats:
        """Return features as the unit vectors that are compared."""
        return _unit((features - self.centre) / self.spread)

    def __call__(self, features: Floats) -> Floats:
        similarities = new_matrix(len(features), len(self.landmarks))
        for piece in slices(len(features), _ROWS_AT_ONCE):
            similarities[piece] = _similarity(self.standardise(features[piece]), self.landmarks)
        return similarities


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6))


def _similarity(vectors: Floats, landmarks: Floats) -> Floats:
    return np.asarray(np.exp(SHARPNESS * (vectors @ landmarks.T - 1)))


class CellRegression:
    """Sums over the rows of each fold, from which any fit follows with no further pass."""

    def __init__(
        self, kernel: NystroemFeatures, folds: Ints, *, cells: int, penalty: float = PENALTY
    ) -> None:
        """``folds`` has the fold of each row that the kernel was fitted on."""
        count, fold_count = len(kernel.landmarks), int(folds.max()) + 1
        among = _similarity(kernel.landmarks, kernel.landmarks)
        self._landmark_folds = folds[kernel.rows]
        # Centring keeps the sums well within float32, and stands in for an intercept.
        self._mean = among.mean(axis=0)
        self._system = penalty * among + 1e-3 * np.eye(count)
        self._gram = np.zeros((fold_count, count, count))
        self._cross = np.zeros((fold_count, cells, count), dtype=np.float32)
        self._sizes = np.zeros((fold_count, cells))

    def add(self, similarities: Floats, cells: Ints, folds: Ints) -> None:
        """Count in some rows, each with its cell and its fold."""
        from scipy.sparse import csr_array

        for fold in np.unique(folds):
            for rows in in_pieces(np.flatnonzero(folds == fold)):
                x = similarities[rows] - self._mean
                # Near copies make the system all but singular, which float32 would not survive.
                wide = x.astype(np.float64)
                gram = wide.T @ wide
                self._gram[fold] += gram
                self._system += gram
                marks = (np.ones(len(rows), np.float32), (cells[rows], np.arange(len(rows))))
                self._cross[fold] += csr_array(marks, shape=(self._sizes.shape[1], len(rows))) @ x
                np.add.at(self._sizes[fold], cells[rows], 1)

    def solve(self, without: Collection[int] = ()) -> tuple[Floats, Floats]:
        """Return (M, cells) weights and biases that use no row or landmark of some folds."""
        from scipy.linalg import cho_factor, cho_solve

        kept = [fold for fold in range(len(self._gram)) if fold not in without]
        used = np.flatnonzero(np.isin(self._landmark_folds, kept))
        sizes = self._sizes[kept].sum(axis=0)
        cross = sum(self._cross[fold][:, used].astype(np.float64) for fold in kept)
        shares, totals = sizes / sizes.sum(), np.sum(cross, axis=0)
        mean = totals / sizes.sum()
        system = self._system.copy()
        for fold in set(range(len(self._gram))).difference(kept):
            system -= self._gram[fold]
        system = system[used][:, used] - np.outer(mean, totals)
        factor = cho_factor(system.T, overwrite_a=True, check_finite=False)
        found = cho_solve(factor, (cross - np.outer(shares, totals)).T, check_finite=False)
        weights = np.zeros((len(self._mean), len(sizes)), dtype=np.float32)
        weights[used] = found
        return weights, (shares - (self._mean[used] + mean) @ found).astype(np.float32)


def in_pieces(rows: Ints) -> Iterator[Ints]:
    """Yield the rows, few enough at a time to bound the memory."""
    return (rows[piece] for piece in slices(len(rows), _ROWS_AT_ONCE))
