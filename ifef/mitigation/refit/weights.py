"""Cell weights that follow the gaps seen on held-out rows.

With scores that estimate P(class, group | image), the best rule under a loss weighted by cell
predicts the class with the largest Σ_group weight · score. So weights change with no refit, and
the model needs no attribute when it predicts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ifef.core.arrays import Bools, Floats, Ints
from ifef.mitigation.refit.kernel import in_pieces

_RIVALS = 7
"""Classes kept beside a row's own. Weights are too mild to bring any other to the top."""
_MOST_SCORES = 500_000
_PRIOR_ROWS = 30
"""A cell's accuracy is pulled toward what its class and group predict, by this many rows."""
_FOCUS = 0.05
_ROUNDS, _SETTLED = 25, 0.03
_MOST_LOG_WEIGHT = 2.0
"""A cell of wrong labels never improves, and must not take the model over."""


@dataclass(frozen=True, eq=False, kw_only=True)
class HeldOut:
    """The cell scores of n rows, each from a fit that left its fold out."""

    scores: Floats
    """(T, n, G): for the row's own class, and then for its likeliest rivals."""
    classes: Ints
    """(T, n): which classes those are."""
    cells: Ints
    folds: Ints
    rows: Ints
    """(n,) their places among all rows."""
    shape: tuple[int, int]
    """(K, G)."""

    @classmethod
    def score(
        cls,
        similarities: Floats,
        layer: tuple[Floats, Floats],
        rows: Ints,
        *,
        cells: Ints,
        fold: int,
        shape: tuple[int, int],
    ) -> "HeldOut":
        """Score some rows of one fold with a solution of the regression."""
        parts = []
        for piece in in_pieces(rows):
            scores = (similarities[piece] @ layer[0] + layer[1]).reshape(len(piece), *shape)
            totals, each = scores.sum(axis=2), np.arange(len(piece))
            totals[each, cells[piece] // shape[1]] = np.inf
            classes = np.argsort(-totals, axis=1)[:, : _RIVALS + 1].T
            parts.append(
                cls(
                    scores=scores[each, classes],
                    classes=classes,
                    cells=cells[piece],
                    folds=np.full(len(piece), fold),
                    rows=piece,
                    shape=shape,
                )
            )
        return cls.join(parts)

    @classmethod
    def join(cls, parts: Sequence["HeldOut"]) -> "HeldOut":
        """Put sets of rows together."""
        axes = {"scores": 1, "classes": 1, "cells": 0, "folds": 0, "rows": 0}
        joined = {n: np.concatenate([getattr(p, n) for p in parts], axes[n]) for n in axes}
        return cls(**joined, shape=parts[0].shape)

    @staticmethod
    def most_rows(shape: tuple[int, int]) -> int:
        """Return how many rows to score at most, which bounds the time and the memory."""
        return max(500, _MOST_SCORES // (min(shape[0], _RIVALS + 1) * shape[1]))

    def take(self, chosen: Bools) -> "HeldOut":
        """Return the chosen rows."""
        return replace(
            self,
            scores=self.scores.compress(chosen, axis=1),
            classes=self.classes.compress(chosen, axis=1),
            cells=self.cells[chosen],
            folds=self.folds[chosen],
            rows=self.rows[chosen],
        )

    def class_scores(self, weights: Floats) -> Floats:
        """Return (T, n) class scores under (K, G) weights."""
        each = weights.astype(np.float32).take(self.classes, axis=0)
        return np.asarray(np.einsum("tng,tng->tn", self.scores, each))

    def correct(self, weights: Floats) -> Bools:
        """Return which rows are right. A tie is wrong, or the true class would win it."""
        scores = self.class_scores(weights)
        return np.asarray(scores[0] > scores[1:].max(axis=0))

    def losses(self, logits: Floats) -> Floats:
        """Return each row's cross-entropy. The classes that were not kept have logits near 0."""
        top = np.maximum(logits.max(axis=0), 0)
        total = np.exp(logits - top).sum(axis=0) + (self.shape[0] - len(logits)) * np.exp(-top)
        return np.asarray(np.log(np.maximum(total, 1e-30)) + top - logits[0])

    def calibrating_scale(self, weights: Floats) -> float:
        """Return the factor that makes the class scores the likeliest logits."""
        from scipy.optimize import minimize_scalar

        scores = self.class_scores(weights).astype(np.float64)
        # The upper bound holds where the rows are all right, and any factor fits better.
        most = (12 + np.log(self.shape[0])) / max(float(np.ptp(scores, axis=0).mean()), 1e-6)
        best = minimize_scalar(
            lambda log_scale: self.losses(np.exp(log_scale) * scores).mean(),
            bounds=(np.log(most) - 8, np.log(most)),
            method="bounded",
            options={"xatol": 0.01},
        )
        return float(np.exp(best.x))

    def shrunken_accuracy(self, correct: Floats | Bools) -> Floats:
        """Return each cell's accuracy, (K, G), shrunken. An empty cell gets the prediction."""
        count = self.shape[0] * self.shape[1]
        sizes = np.bincount(self.cells, minlength=count).reshape(self.shape)
        sums = np.bincount(self.cells, correct, count).reshape(self.shape)
        expected = np.full(self.shape, float(correct.mean()))
        for axis in (1, 0):
            excess = (sums - sizes * expected).sum(axis, keepdims=True)
            expected += excess / (sizes.sum(axis, keepdims=True) + _PRIOR_ROWS / 3)
        return np.asarray((sums + _PRIOR_ROWS * expected) / (sizes + _PRIOR_ROWS))


def weight_path(
    held: HeldOut, base: Floats, pressures: Sequence[float], *, cell: int | None = None
) -> Iterator[Floats]:
    """Yield, for each pressure, the weights base · (1 + pressure / 10 · focus).

    A cell's focus is exp(−accuracy / 0.05), over the mean of that. So weak cells are lifted, and
    strong ones are not pushed down. A named ``cell`` has a focus of 10, and the others none.
    Accuracy is smoothed by a softmax, twice as sharp as a calibrated one, so that one row near the
    boundary cannot swing a small cell.
    """
    logs, sharpness = np.zeros(held.shape), 2 * held.calibrating_scale(base)
    filled = np.unique(held.cells)

    def weights() -> Floats:
        raw = base * np.exp(logs)
        return np.asarray(raw * base.flat[held.cells].mean() / raw.flat[held.cells].mean())

    for pressure in pressures:
        steps, last = np.full(held.shape, 0.3), np.zeros(held.shape)
        if cell is not None:
            logs.flat[cell] = np.log1p(pressure)
        for _ in range(_ROUNDS if cell is None else 0):
            losses = held.losses(sharpness * held.class_scores(weights()))
            focus = np.exp(-held.shrunken_accuracy(np.exp(-losses)) / _FOCUS)
            wanted = np.log1p(pressure / 10 * focus / focus.flat[filled].mean())
            error = np.minimum(wanted, _MOST_LOG_WEIGHT) - logs
            if np.abs(error).max() < _SETTLED:
                break
            # One class's gain is another's loss, so a fixed step would swing back and forth.
            steps = np.minimum(steps * np.where(error * last < 0, 0.5, 1.2), 1)
            logs, last = logs + steps * error, error
        yield weights()


def merge_cells(layer: Floats, weights: Floats) -> Floats:
    """Combine (..., K · G) cell columns into (..., K) class columns under (K, G) weights."""
    by_cell = layer.reshape(*layer.shape[:-1], *weights.shape)
    return np.asarray(np.einsum("...kg,kg->...k", by_cell, weights.astype(np.float32)))
