"""Paired differences between methods that were trained with the same seeds.

``right`` is always (methods, seeds, images): whether each model got each image right. The first
method is the reference.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import ndtri, stdtr, stdtrit

from ifef.core.arrays import Bools, Floats, Ints, sum_by_code
from ifef.core.estimates import defined
from ifef.stats.intervals import ALPHA, holm
from ifef.stats.paired import mcnemar
from ifef.training.experiment.result import Difference, PairedTests

FIGURES = ("accuracy", "worst_cell_accuracy", "best_cell_accuracy", "eo_gap")
_ROUNDS = 1_000
_FEW_IMAGES = 10
"""Redrawing a smaller cell from itself hardly varies, and a cell of one image not at all."""


def differences(right: Bools, cells: Ints, rng: np.random.Generator) -> list[dict[str, Difference]]:
    """Return, for each method but the first, how each of ``FIGURES`` differs from the first's.

    The variance has two parts. Images are redrawn within their cells, the same for all models;
    and the paired differences vary over seeds. Each part gets its own quantile, normal and
    Student's: pooling their degrees of freedom raised too many false alarms with few seeds. With
    one seed, the luck of training is not covered.
    """
    figures = _resampled(right, cells, rng)
    changes = figures[:, :, 1:] - figures[:, :, :1]
    observed, seeds = changes[:, 0], right.shape[1]
    value = observed.mean(axis=-1)
    over_images = changes[:, 1:].mean(axis=-1).var(axis=1, ddof=1)
    over_images += _unseen_variance(right, cells)
    over_seeds = observed.var(axis=-1, ddof=1) / seeds if seeds > 1 else np.zeros_like(value)

    def radius_at(alpha: Floats | float) -> Floats:
        z, t = ndtri(alpha / 2), stdtrit(max(seeds - 1, 1), alpha / 2)
        return np.asarray(np.sqrt(z**2 * over_images + t**2 * over_seeds))

    radius, p = radius_at(ALPHA), _least_alpha(radius_at, np.abs(value))
    # No variation at all, as when the worst cell is one missed image, does not mean certainty.
    radius[radius < 1e-12] = np.nan
    low, high = np.maximum(value - radius, -1), np.minimum(value + radius, 1)
    corrected = np.array([holm(row) for row in p])
    return [
        {
            name: Difference(
                float(value[f, m]),
                defined(low[f, m]),
                defined(high[f, m]),
                p_value=float(corrected[f, m]),
            )
            for f, name in enumerate(FIGURES)
        }
        for m in range(len(right) - 1)
    ]


def _unseen_variance(right: Bools, cells: Ints) -> Floats:
    """Return (figures, methods − 1) the variance that redrawing misses in cells of few images.

    Such a cell's whole difference is taken to be luck, which could have gone either way.
    """
    _, cell, sizes = np.unique(cells, return_inverse=True, return_counts=True)
    hits = sum_by_code(cell, right.reshape(-1, len(cells)).T * 1.0, len(sizes))
    accuracy = (hits / sizes[:, None]).reshape(len(sizes), *right.shape[:2])
    # The same models, had they done in the small cells what the reference did.
    alike = np.where(sizes[:, None, None] < _FEW_IMAGES, accuracy[:, :1], accuracy)
    by_cell = (accuracy - alike).mean(axis=-1)
    ends = [(end(accuracy, 0) - end(alike, 0)).mean(axis=-1) for end in (np.min, np.max, np.ptp)]
    return np.stack([sizes @ by_cell**2 / len(cells) ** 2, *np.square(ends)])[:, 1:]


def _least_alpha(radius_at: Callable[[Floats], Floats], sizes: Floats) -> Floats:
    """Return p-values: the error rates at which the intervals just leave zero out."""
    low, high = np.full(sizes.shape, np.log(1e-12)), np.zeros(sizes.shape)
    for _ in range(30):
        middle = (low + high) / 2
        clear = radius_at(np.exp(middle)) < sizes
        low, high = np.where(clear, low, middle), np.where(clear, middle, high)
    return np.asarray(np.exp(high))


def _resampled(right: Bools, cells: Ints, rng: np.random.Generator) -> Floats:
    """Return (figures, 1 + rounds, methods, seeds). The first round is the data as it is."""
    models = right.reshape(-1, right.shape[2]).T.astype(np.float32)
    shape = (1 + _ROUNDS, models.shape[1])
    hits, worst, best = np.zeros(shape), np.ones(shape), np.zeros(shape)
    order = np.argsort(cells, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(cells[order])) + 1):
        # Images with the same answers from every model are drawn as one, which bounds the work.
        answers, times = np.unique(models[rows], axis=0, return_counts=True)
        draws = np.vstack([times, rng.multinomial(len(rows), times / len(rows), size=_ROUNDS)])
        found = draws @ answers
        hits += found
        worst, best = np.minimum(worst, found / len(rows)), np.maximum(best, found / len(rows))
    figures = np.stack([hits / len(cells), worst, best, best - worst])
    return figures.reshape(len(FIGURES), 1 + _ROUNDS, *right.shape[:2])


def paired_tests(reference: Bools, method: Bools) -> PairedTests:
    """Test one change in accuracy, given two (seeds, images) tables.

    Over images, one seed gets McNemar's exact test, and several a paired t-test.
    """
    change = method.astype(np.float64) - reference
    if len(change) == 1:
        return PairedTests(None, float(mcnemar(np.sum(change < 0), np.sum(change > 0))))
    return PairedTests(paired_t(change.mean(axis=1)), paired_t(change.mean(axis=0)))


def class_tests(reference: Bools, method: Bools, labels: Ints) -> tuple[PairedTests, ...]:
    """Return ``paired_tests`` for each class that occurs, corrected for their number."""
    classes = (labels == k for k in np.unique(labels))
    tests = [paired_tests(reference[:, rows], method[:, rows]) for rows in classes]
    table = np.array([(each.over_seeds, each.over_images) for each in tests], dtype=float)
    for column in table.T:
        known = ~np.isnan(column)
        column[known] = holm(column[known])
    return tuple(PairedTests(*map(defined, row)) for row in table)


def paired_t(changes: Floats) -> float | None:
    """Return the two-sided p-value that the changes have mean zero.

    It is undefined for a single change, and for equal changes other than zero.

    >>> round(paired_t(np.array([0.01, 0.02, 0.06])), 4)
    0.1885
    """
    if len(changes) < 2:
        return None
    error = changes.std(ddof=1) / np.sqrt(len(changes))
    if error < 1e-12:
        return 1.0 if abs(changes.mean()) < 1e-12 else None
    return float(2 * stdtr(len(changes) - 1, -abs(changes.mean()) / error))
