"""Accuracy along each continuous score, so that no finding hangs on where a score was cut."""

from dataclasses import dataclass

import numpy as np
from scipy.special import chdtrc

from ifef.core.arrays import Floats, Ints
from ifef.core.estimates import Estimate
from ifef.core.evidence.predictions import Predictions
from ifef.stats.intervals import ALPHA, holm, rates, ratio

_MOST_POINTS = 12
_ROWS_A_POINT = 80
"""About ±8 points of accuracy; a narrower bin would show mostly noise."""
_MOST_CURVES = 24
_ROWS_FOR_EDGES = 50_000


@dataclass(frozen=True, kw_only=True)
class CurvePoint:
    """The rows whose score lies from ``low_edge`` up to ``high_edge``."""

    x: float
    """Their median score."""
    low_edge: float
    high_edge: float
    n: int
    accuracy: Estimate
    expected: float
    """The accuracy that their mix of classes predicts."""


@dataclass(frozen=True, kw_only=True)
class AccuracyCurve:
    """Accuracy in bins of about equal size. The bands hold for each point, not for all at once."""

    score: str
    points: tuple[CurvePoint, ...]
    missing: int
    """The rows with no finite score."""
    spread: float
    """The range of accuracy less expected accuracy over the points, noise included."""
    p_value: float
    """For accuracy being flat within each class, after Holm's correction over the scores."""
    varies: bool


def accuracy_curves(
    predictions: Predictions, *, design_effect: float = 1.0
) -> tuple[AccuracyCurve, ...]:
    """Return a curve for each score that takes several values, the clearest first."""
    sizes = np.bincount(predictions.y_true)
    by_class = ratio(np.bincount(predictions.y_true, predictions.correct), sizes, otherwise=0)
    # Each row's class and outcome as one number, so that a score costs one count.
    outcomes = predictions.y_true.astype(np.intp) * 2 + predictions.correct
    found = {
        name: curve
        for name, scores in predictions.scores.items()
        if (curve := _curve(scores, outcomes, by_class, design_effect))
    }
    adjusted = holm([p_value for _, p_value in found.values()])
    curves = [
        AccuracyCurve(
            score=name,
            points=points,
            missing=len(predictions) - sum(point.n for point in points),
            spread=float(np.ptp([(each.accuracy.value or 0) - each.expected for each in points])),
            p_value=float(p_value),
            varies=bool(p_value <= ALPHA),
        )
        for (name, (points, _)), p_value in zip(found.items(), adjusted, strict=True)
    ]
    return tuple(sorted(curves, key=lambda curve: (curve.p_value, -curve.spread))[:_MOST_CURVES])


def _curve(
    scores: Floats, outcomes: Ints, by_class: Floats, design_effect: float
) -> tuple[tuple[CurvePoint, ...], float] | None:
    known = np.isfinite(scores)
    if not known.all():
        scores, outcomes = scores[known], outcomes[known]
    sample = np.sort(scores[:: max(1, len(scores) // _ROWS_FOR_EDGES)])
    if not len(sample) or sample[0] == sample[-1]:
        return None
    count = int(np.clip(len(scores) // _ROWS_A_POINT, 2, _MOST_POINTS))
    edges = sample[np.arange(1, count) * len(sample) // count]
    # Where most rows tie at the minimum, cut just above it.
    edges = np.unique(np.maximum(edges, sample[np.searchsorted(sample, sample[0], "right")]))
    bins = np.zeros(len(scores), dtype=np.uint8)
    for edge in edges:
        bins += scores >= edge
    count = len(edges) + 1
    table = np.bincount(outcomes * count + bins, minlength=len(by_class) * 2 * count)
    table = table.reshape(len(by_class), 2, count)
    rows, hits = table.sum(axis=1), table[:, 1].sum(axis=0)
    totals, expected = rows.sum(axis=0), by_class @ rows
    variance = (by_class * (1 - by_class)) @ rows * design_effect
    statistic = np.nansum(ratio((hits - expected) ** 2, variance))
    limits = [float(scores.min()), *edges.tolist(), float(scores.max())]
    starts = [0, *np.searchsorted(sample, edges), len(sample)]
    points = tuple(
        CurvePoint(
            x=float(sample[(starts[i] + starts[i + 1]) // 2]),
            low_edge=limits[i],
            high_edge=limits[i + 1],
            n=int(totals[i]),
            accuracy=accuracy,
            expected=float(expected[i] / totals[i]),
        )
        for i, accuracy in enumerate(rates(hits, totals, design_effect=design_effect))
    )
    return points, float(chdtrc(count - 1, statistic))
