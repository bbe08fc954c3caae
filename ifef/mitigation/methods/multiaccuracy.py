"""Multiaccuracy boosting (Kim, Ghorbani and Zou, 2019). It needs embeddings but no attributes."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from ifef.core.arrays import Bools, Floats, Ints, sum_by_code
from ifef.mitigation.methods.last_layer import LogitShift
from ifef.mitigation.problem import Problem, Score, set_aside

_ROUNDS = 100
_STEP = 1.0
"""A residual r is undone by a shift of at least 2r in the logits, so this never overshoots."""
_LEAST_SCORE = 1e-4
_LEAST_ROWS = 20
_MOST_REGIONS = 20
"""With more classes, one function for each would outweigh the model."""
_MOST_ROWS = 20_000
_PENALTIES = 10.0 ** np.arange(-2, 3, 0.5)
"""In units of the mean eigenvalue of a region's scatter matrix."""


@dataclass(frozen=True, eq=False)
class _Auditor:
    """Ridge regression from the embedding to residuals, within one region of the rows."""

    class_: int | None
    rows: Ints
    training: Ints
    checking: Ints
    """Positions within ``rows``."""
    mean: Floats
    axes: Floats
    """(D, R) the principal axes of the training rows."""
    coordinates: Floats
    shrinkage: Floats

    @classmethod
    def of(
        cls, class_: int | None, rows: Ints, aside: Bools, embeddings: Floats, residuals: Floats
    ) -> "_Auditor":
        """Decompose the region once, and choose its penalty by generalised cross-validation."""
        training, checking = np.flatnonzero(~aside[rows]), np.flatnonzero(aside[rows])
        mean = embeddings[rows[training]].mean(axis=0)
        centred = embeddings[rows] - mean
        left, strengths, axes = np.linalg.svd(centred[training], full_matrices=False)
        targets = residuals[rows[training]] - residuals[rows[training]].mean(axis=0)
        along, powers = ((left.T @ targets) ** 2).sum(axis=1), strengths**2
        penalties = _PENALTIES * (powers.mean() or 1.0)
        kept = powers / (powers + penalties[:, None])
        left_over = (targets**2).sum() - (kept * (2 - kept)) @ along
        errors = left_over / np.maximum(len(training) - 1 - kept.sum(axis=1), 1e-9) ** 2
        shrinkage = 1 / (powers + penalties[errors.argmin()])
        return cls(class_, rows, training, checking, mean, axes.T, centred @ axes.T, shrinkage)

    def fit(self, residuals: Floats) -> tuple[float, Floats, Floats]:
        """Return the mean product of the fit with unseen residuals, and the fit."""
        train, check = (residuals[self.rows[part]] for part in (self.training, self.checking))
        slopes = self.shrinkage[:, None] * (self.coordinates[self.training].T @ train)
        guesses = self.coordinates[self.checking] @ slopes + train.mean(axis=0)
        return float((guesses * check).sum(axis=1).mean()), slopes, train.mean(axis=0)


def boost_multiaccuracy(problem: Problem, rng: np.random.Generator) -> LogitShift:
    """Shift the logits by whatever an auditor can predict of the residual, while that helps."""
    chosen = rng.permutation(len(problem.rows))[:_MOST_ROWS]
    rows, labels, count = problem.rows.take(chosen), problem.labels[chosen], problem.classes
    logits, aside = rows.log_probabilities(), set_aside(len(rows), rng)
    residuals = labels - softmax(logits, axis=1)
    likeliest = rows.probabilities.argmax(axis=1)
    regions: dict[int | None, Ints] = {None: np.arange(len(rows))}
    if count <= _MOST_REGIONS:
        regions |= {k: np.flatnonzero(likeliest == k) for k in range(count)}
    auditors = [
        _Auditor.of(class_, members, aside, rows.embeddings, residuals)
        for class_, members in regions.items()
        if len(members) >= _LEAST_ROWS and 0 < aside[members].sum() < len(members) - 1
    ]
    weights = np.zeros((max(1, len(regions) - 1), rows.embeddings.shape[1], count))
    bias = np.zeros((len(weights), count))
    best, least = LogitShift(weights.copy(), bias.copy()), (residuals[aside] ** 2).sum()
    for _ in range(_ROUNDS if auditors else 0):
        fits = [(auditor, *auditor.fit(residuals)) for auditor in auditors]
        auditor, score, slopes, intercept = max(fits, key=lambda fit: fit[1])
        if score <= _LEAST_SCORE:
            break
        logits[auditor.rows] += _STEP * (auditor.coordinates @ slopes + intercept)
        region = slice(None) if auditor.class_ is None else auditor.class_
        weights[region] += _STEP * auditor.axes @ slopes
        bias[region] += _STEP * (intercept - auditor.mean @ auditor.axes @ slopes)
        residuals = labels - softmax(logits, axis=1)
        if (loss := (residuals[aside] ** 2).sum()) < least:
            best, least = LogitShift(weights.copy(), bias.copy()), loss
    return best


def multiaccuracy_error(problem: Problem, rng: np.random.Generator) -> Score:
    """Return the objective: multiaccuracy over the subgroups, which the fit never sees."""
    labels = problem.labels

    def score(outputs: Floats, weights: Floats) -> float:
        sums = sum_by_code(
            problem.rows.group, weights[:, None] * (labels - outputs), problem.groups
        )
        return float(np.abs(problem.family.sum(sums)).max() / weights.sum())

    return score
