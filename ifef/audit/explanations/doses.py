"""Accuracy of the same photos against the dose of an edit, and what darkness alone explains."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import ndtr

from ifef.audit.explanations.result import (
    UNDEFINED,
    Counterfactual,
    Darkness,
    DoseCurve,
    DosePoint,
)
from ifef.audit.explanations.sampling import SampledRows
from ifef.core.arrays import Bools, Floats, Ints
from ifef.core.estimates import Estimate, defined
from ifef.core.evidence.measurements import EditPart, Measurements
from ifef.stats.bounds import common_weights
from ifef.stats.contrasts import Contrasts
from ifef.stats.design_effect import Clustering
from ifef.stats.intervals import ALPHA, rate, ratio, z_score
from ifef.stats.paired import Flips

EditName = Literal["darken", "brighten", "blur_background", "replace_background"]


@dataclass(frozen=True)
class _Wording:
    title: str
    dose_name: str
    unedited: float
    label: str


_EDITS: dict[EditName, _Wording] = {
    "darken": _Wording("Bright photos, darkened", "Brightness kept", 1.0, "×{:g}"),
    "brighten": _Wording("Dark photos, brightened", "Gain in the shadows", 1.0, "×{:g}"),
    "blur_background": _Wording("Background blurred", "Radius, of the side", 0.0, "{:.0%}"),
    "replace_background": _Wording("Background replaced", "Background", 0.0, "replaced"),
}


def paired_change(
    differences: Floats, weights: Floats, clusters: Ints | None
) -> tuple[Estimate, float]:
    """Return the weighted mean of paired outcomes (−1, 0 or 1), and McNemar's exact p-value.

    Unequal weights and related photos shrink the counts on which both rest.
    """
    weights = weights / weights.sum()
    size = np.asarray(1 / np.sum(weights**2))
    lost, gained = (size * np.sum(weights[differences == sign]) for sign in (-1, 1))
    flips = Flips(size, lost, gained, np.asarray(_design_effect(differences, clusters)))
    return Estimate.of(flips.change(), *flips.limits()), float(flips.p_values())


def _design_effect(outcomes: Floats, clusters: Ints | None) -> float:
    if clusters is None:
        return 1.0
    clusters = np.unique(clusters, return_inverse=True)[1]
    return Clustering.fit(clusters, outcomes, np.zeros_like(clusters)).overall()


def summarise_edits(measured: Measurements, whole: SampledRows) -> tuple[Counterfactual, ...]:
    """Return the dose curves of every edit that was run."""
    found = []
    for edit, wording in _EDITS.items():
        if part := measured.part(edit, EditPart):
            sample = whole.take(part.rows)
            unedited = whole.evidence.predictions.correct[sample.rows]
            right = np.column_stack([unedited, part.predictions == sample.labels[:, None]])
            steps = [(dose, wording.label.format(dose)) for dose in part.doses.tolist()]
            steps.insert(0, (wording.unedited, "as taken"))
            by_class = (
                _curve(name, right[rows], sample.take(rows), steps)
                for name, rows in sample.by_class()
            )
            found.append(
                Counterfactual(
                    edit=edit,
                    title=wording.title,
                    dose_name=wording.dose_name,
                    overall=_curve(None, right, sample, steps),
                    by_class=tuple(by_class),
                )
            )
    return tuple(found)


def _curve(
    name: str | None, right: Bools, sample: SampledRows, steps: list[tuple[float, str]]
) -> DoseCurve:
    outcomes, points = right.T.astype(np.float64), []
    for step, (outcome, (dose, label)) in enumerate(zip(outcomes, steps, strict=True)):
        differences = outcome - outcomes[0]
        change, p_value = paired_change(differences, np.ones(len(sample)), sample.clusters)
        effect = _design_effect(outcome, sample.clusters)
        points.append(
            DosePoint(
                dose=dose,
                label=label,
                accuracy=rate(outcome.sum(), len(sample), design_effect=effect),
                change=change if step else Estimate(0.0, 0.0, 0.0),
                broken=int(np.sum(differences < 0)),
                fixed=int(np.sum(differences > 0)),
                p_value=p_value if step else None,
            )
        )
    return DoseCurve(class_=name, n=len(sample), points=tuple(points))


def summarise_darkness(measured: Measurements, whole: SampledRows) -> Darkness | None:
    """Set the cost of darkening bright photos beside the gap, over the classes darkened."""
    part = measured.part("matched", EditPart)
    if not part:
        return None
    sample = whole.take(part.rows)
    correct = whole.evidence.predictions.correct
    size = len(whole.evidence.predictions.classes)
    sampled = np.bincount(sample.labels, minlength=size)
    effect = Clustering.fit(whole.clusters, correct.astype(np.float64), whole.cells).overall()
    low, high = (whole.light(level) & (sampled > 0)[whole.labels] for level in ("low", "high"))
    counts = [
        np.bincount(whole.labels[rows], minlength=size)[:, None] / effect
        for rows in (low & correct, low, high & correct, high)
    ]
    contrast = Contrasts(*counts)
    (gap,) = contrast.costs()
    mix = common_weights(contrast.totals, contrast.rest_totals)[:, 0]
    lost = correct[sample.rows].astype(np.float64) - (part.predictions[:, 0] == sample.labels)
    cost, p_value = paired_change(lost, ratio(mix, sampled)[sample.labels], sample.clusters)
    return Darkness(
        n=len(sample),
        gap=gap,
        cost=cost,
        cost_p_value=p_value,
        explained=quotient(cost, gap),
        remainder_p_value=_exceeds(gap, cost),
    )


def _ends(estimate: Estimate) -> tuple[float, ...]:
    parts = (estimate.value, estimate.low, estimate.high)
    return tuple(np.nan if part is None else part for part in parts)


def _exceeds(first: Estimate, second: Estimate) -> float | None:
    """Return a two-sided p-value for equality, reading the errors off the facing limits."""
    (a, a_low, _), (b, _, b_high) = _ends(first), _ends(second)
    error = np.hypot(a - a_low, b_high - b) / z_score(ALPHA / 2)
    return defined(np.minimum(1.0, 2 * ndtr(ratio(b - a, error))))


def quotient(top: Estimate, bottom: Estimate) -> Estimate:
    """Return ``top / bottom``, bounded by every r for which ``top − r · bottom`` may be zero.

    That is Fieller's construction on Newcombe's limits for a difference. It is undefined unless
    ``bottom`` is clearly positive. A positive correlation, as here, only makes it cautious.
    """
    (a, a_low, a_high), (b, b_low, b_high) = _ends(top), _ends(bottom)
    if not b_low > 0:
        return UNDEFINED

    def limit(a_end: float, b_end: float, sign: int) -> float:
        square, constant = b_end * (2 * b - b_end), a_end * (2 * a - a_end)
        root = np.sqrt(max((a * b) ** 2 - square * constant, 0.0))
        return float(ratio(a * b + sign * root, square))

    low = limit(a_low, b_high if a_low >= 0 else b_low, -1)
    high = limit(a_high, b_low if a_high >= 0 else b_high, 1)
    return Estimate.of(a / b, low, high)
