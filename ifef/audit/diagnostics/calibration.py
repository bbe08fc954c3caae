"""Reliability: whether a model is right as often as its confidence says."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ifef.audit.cells.groups import group_rows
from ifef.core.arrays import Floats, Ints
from ifef.core.estimates import Estimate
from ifef.core.evidence.predictions import Predictions
from ifef.stats.intervals import rate, rates, ratio
from ifef.stats.probabilities import BINS, probability_bins, scored_rows

_MOST_GROUPS = 12


@dataclass(frozen=True, kw_only=True)
class ReliabilityBin:
    """The rows whose confidence lies from ``low_edge`` up to ``high_edge``."""

    low_edge: float
    high_edge: float
    n: int
    confidence: float
    accuracy: Estimate


@dataclass(frozen=True, kw_only=True)
class GroupReliability:
    """One group's mean confidence beside its accuracy."""

    group: dict[str, str]
    n: int
    confidence: float
    accuracy: Estimate
    ece: float
    noise: float


@dataclass(frozen=True, kw_only=True)
class Reliability:
    """Calibration of the probability of the predicted class, over the rows that have one."""

    n: int
    confidence: float
    accuracy: Estimate
    ece: float
    """The expected calibration error: |accuracy − confidence|, averaged over ten equal bins."""
    noise: float
    """About the error that a calibrated model would show with this many rows."""
    brier: float
    """The mean squared distance between the probabilities and the one-hot label."""
    bins: tuple[ReliabilityBin, ...]
    """Those that hold rows."""
    groups: tuple[GroupReliability, ...]
    """The groups whose error most exceeds its noise, worst first."""


def reliability(
    predictions: Predictions, by: Sequence[str] = (), *, design_effect: float = 1.0
) -> Reliability | None:
    """Summarise calibration, overall and by group. Without probabilities there is none."""
    known = scored_rows(predictions)
    if predictions.probabilities is None or not known.any():
        return None
    groups = group_rows(predictions, by)
    rows = slice(None) if known.all() else known
    p, correct = predictions.probabilities[rows], predictions.correct[rows]
    confidence = np.take_along_axis(p, predictions.y_pred[rows, None], axis=1)[:, 0]
    slots = groups.index[rows] * BINS + probability_bins(confidence)
    counts, hits, sure = (
        np.bincount(slots, weights, minlength=len(groups) * BINS).reshape(-1, BINS).astype(float)
        for weights in (None, correct, confidence)
    )
    errors, noises = _errors(counts, hits, sure, design_effect)
    sizes, names = counts.sum(axis=1), groups.names()
    worst = [g for g in np.argsort(noises - errors, kind="stable")[:_MOST_GROUPS] if sizes[g]]
    by_group = tuple(
        GroupReliability(
            group=names[g],
            n=int(sizes[g]),
            confidence=float(sure[g].sum() / sizes[g]),
            accuracy=rate(hits[g].sum(), sizes[g], design_effect=design_effect),
            ece=float(errors[g]),
            noise=float(noises[g]),
        )
        for g in (worst if by else ())
    )
    counts, hits, sure = counts.sum(axis=0), hits.sum(axis=0), sure.sum(axis=0)
    error, noise = _errors(counts, hits, sure, design_effect)
    return Reliability(
        n=len(p),
        confidence=float(sure.sum() / len(p)),
        accuracy=rate(hits.sum(), len(p), design_effect=design_effect),
        ece=float(error),
        noise=float(noise),
        brier=brier_score(p, predictions.y_true[rows]),
        bins=tuple(
            ReliabilityBin(
                low_edge=b / BINS,
                high_edge=(b + 1) / BINS,
                n=int(counts[b]),
                confidence=float(sure[b] / counts[b]),
                accuracy=accuracy,
            )
            for b, accuracy in enumerate(rates(hits, counts, design_effect=design_effect))
            if counts[b]
        ),
        groups=by_group,
    )


def brier_score(probabilities: Floats, y_true: Ints) -> float:
    """Return the mean squared distance from the one-hot label, summed over the classes."""
    of_truth = np.take_along_axis(probabilities, y_true[:, None], axis=1)
    squares = np.einsum("ij,ij->i", probabilities, probabilities)
    return float(squares.mean(dtype=float) - 2 * of_truth.mean(dtype=float) + 1)


def _errors(
    counts: Floats, hits: Floats, sure: Floats, design_effect: float
) -> tuple[Floats, Floats]:
    """Return the calibration error over the last axis, and its mean for normal noise."""
    variance = np.maximum(sure * (1 - ratio(sure, counts, otherwise=0)), 0) * design_effect
    rows = counts.sum(axis=-1)
    noise = np.sqrt(2 / np.pi * variance).sum(axis=-1)
    return ratio(np.abs(hits - sure).sum(axis=-1), rows), ratio(noise, rows)
