"""Association tests: WEAT (Caliskan and others, 2017) and CEAT (Guo and Caliskan, 2021).

Targets X and Y are compared on s(w) = mean cosine(w, A) − mean cosine(w, B). For unit vectors
that is w·(mean A − mean B), so no table of cosines is needed. Every function takes unit rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ifef.core.arrays import Floats, Ints
from ifef.core.estimates import Estimate, defined
from ifef.embeddings.sides import Side, welch
from ifef.stats.intervals import ratio

ROUNDING = 1e-7
"""Cosines that differ by less are equal, as far as float32 embeddings can tell."""
_CEAT_WORK = 1_000_000_000
"""The numbers that CEAT may gather. Many long embeddings get fewer repeats."""


@dataclass(frozen=True, kw_only=True)
class Ceat:
    """WEAT's effect over repeated draws of one embedding an item."""

    effect: float
    """Pooled by DerSimonian and Laird's random-effects model."""
    between_variance: float
    spread: tuple[float, float]
    """The middle 95% of the draws' effects. It is no confidence interval."""
    repeats: int


def unit_rows(vectors: Floats) -> Floats:
    """Scale each row to length 1. A row of zeros stays as it is."""
    vectors = np.asarray(vectors, dtype=np.float64)
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.where(lengths > 0, lengths, 1))


def standardise(difference: Floats, scores: Floats) -> Floats:
    """Divide by the sample deviation of ``scores`` along axis 0. It is NaN if they do not vary."""
    deviation = scores.std(axis=0, ddof=1)
    return ratio(difference, np.where(deviation > ROUNDING, deviation, 0))


def weat(
    x: Floats, y: Floats, a: Floats, b: Floats, *, rng: np.random.Generator
) -> tuple[float | None, float | None]:
    """Return the published effect size, and its two-sided p-value from permuting X and Y.

    The p-value takes A and B as fixed, so it is far too small where they are a sample of images.
    Both results are undefined for an empty set, or where s does not vary.
    """
    from scipy.stats import permutation_test

    if not all(len(each) for each in (x, y, a, b)):
        return None, None
    direction = a.mean(axis=0) - b.mean(axis=0)
    first, second = x @ direction, y @ direction
    effect = defined(standardise(first.mean() - second.mean(), np.concatenate([first, second])))
    if effect is None or min(len(x), len(y)) < 2:
        return effect, None
    test = permutation_test(
        (first, second), _mean_difference, n_resamples=1999, batch=200, random_state=rng
    )
    return effect, float(test.pvalue)


def _mean_difference(first: Floats, second: Floats, axis: int) -> Floats:
    return np.asarray(first.mean(axis=axis) - second.mean(axis=axis))


def adjusted_weat(
    vectors: Floats, targets: tuple[Side, Side], poles: tuple[Side, Side]
) -> tuple[Estimate, float | None]:
    """Return the effect size between weighted sets, with its 95% interval and p-value.

    The numerator, (mean X − mean Y)·(mean A − mean B), is linear in each of the four means, so
    its variance is the sum of four terms: the sampling of A and B counts as well.
    """
    between_targets, between_poles = (
        first.mean(vectors) - second.mean(vectors) for first, second in (targets, poles)
    )
    s, t = vectors @ between_poles, vectors @ between_targets
    difference = np.asarray(between_targets @ between_poles)
    errors = [side.error(s) for side in targets] + [side.error(t) for side in poles]
    p_value, margin = welch(difference, errors)
    scores = s[np.concatenate([side.rows for side in targets])]
    estimate = Estimate.of(*standardise(difference + np.array([0, -margin, margin]), scores))
    return estimate, None if estimate.value is None else defined(p_value)


def pool_effects(effects: Floats, variances: Floats) -> tuple[float, float]:
    """Return the random-effects mean of two or more effects, and the variance τ² between them."""
    weights = 1 / variances
    total = weights.sum()
    q = weights @ (effects - weights @ effects / total) ** 2
    between = max(0.0, float((q - len(effects) + 1) / (total - weights @ weights / total)))
    return float(np.average(effects, weights=1 / (variances + between))), between


def ceat(
    vectors: Floats,
    sets: Sequence[Sequence[Ints]],
    *,
    rng: np.random.Generator,
    repeats: int = 10_000,
) -> Ceat | None:
    """Run CEAT. ``sets`` is X, Y, A and B, each a list of items, each the rows of its contexts.

    There is no p-value: it would shrink without limit as the repeats grow.
    """
    if not all(sets):
        return None
    gathered = sum(map(len, sets)) * vectors.shape[1]
    repeats = min(repeats, max(200, _CEAT_WORK // gathered))
    x, y, a, b = sets
    vectors = vectors.astype(np.float32)
    draws = []
    for size in np.diff([*range(0, repeats, 250), repeats]):
        first, second = (
            sum(vectors[rng.choice(rows, size)] for rows in items) / len(items) for items in (a, b)
        )
        direction = first - second
        draws.append(
            [np.einsum("md,md->m", vectors[rng.choice(rows, size)], direction) for rows in (*x, *y)]
        )
    s = np.hstack(draws).astype(np.float64)
    effects = standardise(s[: len(x)].mean(axis=0) - s[len(x) :].mean(axis=0), s)
    known = ~np.isnan(effects)
    if known.sum() < 2:
        return None
    effect, between = pool_effects(effects[known], s.var(axis=0, ddof=1)[known])
    low, high = np.quantile(effects[known], [0.025, 0.975]).tolist()
    return Ceat(
        effect=effect, between_variance=between, spread=(low, high), repeats=int(known.sum())
    )
