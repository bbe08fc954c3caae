"""Deployment builds beside the model that they were made from, and which of them to ship."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ifef.audit.cells.counts import count_evidence
from ifef.audit.cells.gaps import GAPS, Gap
from ifef.audit.compare.comparison import Comparison, Paired, compare
from ifef.audit.gate.metrics import METRICS, MetricInputs
from ifef.audit.gate.policy import Policy
from ifef.audit.gate.verdict import Decision, Verdict, judge
from ifef.audit.report import Samples
from ifef.core.arrays import Floats
from ifef.core.estimates import Estimate, defined
from ifef.core.evidence.evidence import Evidence, Run
from ifef.core.evidence.predictions import NO_PREDICTION
from ifef.core.formatting import counted
from ifef.stats.design_effect import Clustering
from ifef.stats.intervals import ALPHA, rate


@dataclass(frozen=True, kw_only=True)
class Build:
    """A file on a provider, and how fast it runs. Speed bounds are ranges over timing rounds."""

    name: str
    precision: str
    file: str | None
    """None for a file that was built and, with no output folder, not kept."""
    size_bytes: int
    latency_ms: Estimate
    throughput: Estimate
    int8: dict[str, Any] | None = None
    """How it was quantised, where ifef did that."""


@dataclass(frozen=True)
class Drift:
    """How far the probabilities moved: half their summed absolute change, so 0 to 1 an image."""

    mean: float | None
    max: float | None


@dataclass(frozen=True, kw_only=True)
class Variant(Build):
    """A build, measured on the reference's images and judged."""

    verdict: Verdict
    decision: Decision
    accuracy: Estimate
    worst_cell: str | None
    worst_cell_accuracy: Estimate
    eo_gap: Gap
    agreement: Estimate
    """The share of images given the same class as by the reference."""
    drift: Drift
    """Over the images that both score. The others are counted in ``non_finite``."""
    non_finite: int
    """Images with a NaN or infinite score. They count as errors."""
    non_finite_by_cell: dict[str, int]
    comparison: Comparison
    """The paired changes from the reference: overall, and by class, group and cell."""
    run: Run


@dataclass(frozen=True, kw_only=True)
class Calibration:
    """The images that int8 builds were calibrated on."""

    data: str
    files: tuple[str, ...]
    by_cell: dict[str, int]
    left_out: int
    """Candidates that were passed over because the same bytes are among the audited images."""


@dataclass(frozen=True, kw_only=True)
class Deployment:
    """The result of ``ifef deploy``. ``deploy.json`` holds the same fields."""

    format: int = 1
    verdict: Verdict
    """Pass if any variant passes, and fail if all fail."""
    recommended: str | None
    """The name of the passing variant with the highest throughput."""
    summary: str
    attributes: tuple[str, ...]
    samples: Samples
    reference: Variant
    variants: tuple[Variant, ...]
    calibration: Calibration | None
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


def assess(build: Build, evidence: Evidence, reference: Evidence, policy: Policy) -> Variant:
    """Compare a build with the reference, whose rows it must hold in the same order."""
    facts = MetricInputs(evidence, count_evidence(evidence), Paired.of(reference, evidence))
    decision = judge(facts, policy, plan=False).decision
    comparison = compare(reference, evidence)
    worst = METRICS["worst_cell_accuracy"].read(facts, ALPHA)
    old, new = reference.predictions, evidence.predictions
    lost = np.bincount(facts.counts.index[new.y_pred == NO_PREDICTION])
    same = (old.y_pred == new.y_pred).astype(np.float64)
    effect = Clustering.fit(facts.counts.clustering.clusters, same, facts.counts.index).overall()
    return Variant(
        **vars(build),
        verdict=decision.verdict,
        decision=decision,
        accuracy=comparison.overall.after,
        worst_cell=worst.where,
        worst_cell_accuracy=worst.estimate,
        eo_gap=GAPS["eo_gap"](facts.counts, ALPHA),
        agreement=rate(same.sum(), len(same), design_effect=effect),
        drift=measure_drift(old.probabilities, new.probabilities),
        non_finite=int(lost.sum()),
        non_finite_by_cell={
            facts.counts.name_cell(cell): int(lost[cell]) for cell in np.flatnonzero(lost).tolist()
        },
        comparison=comparison,
        run=evidence.run,
    )


def measure_drift(before: Floats | None, after: Floats | None) -> Drift:
    """Return the total variation distance between (N, K) probabilities, over their finite rows.

    >>> measure_drift(np.array([[1, 0], [0.5, 0.5]]), np.array([[0.75, 0.25], [0.5, 0.5]]))
    Drift(mean=0.125, max=0.25)
    """
    moved = np.empty(0) if before is None or after is None else np.abs(before - after).sum(1) / 2
    moved = moved[np.isfinite(moved)]
    return Drift(defined(moved.mean()), defined(moved.max())) if len(moved) else Drift(None, None)


def recommend(variants: Sequence[Variant], reference: Build) -> tuple[Verdict, str | None, str]:
    """Return the verdict, the fastest variant that passes, and a sentence that says why."""
    ranked = sorted(variants, key=lambda variant: -_throughput(variant))
    passing = [variant for variant in ranked if variant.verdict == "pass"]
    undecided = [variant for variant in ranked if variant.verdict == "inconclusive"]
    if not passing:
        first = (undecided or ranked)[0]
        opening = "No variant is proven to pass." if undecided else "Every variant fails."
        return first.verdict, None, f"{opening} {first.name}: {first.decision.summary}"
    best, *others = passing
    sentence = f"{best.name} is the fastest variant that passes"
    if best.throughput != reference.throughput:
        factor = _throughput(best) / _throughput(reference)
        sentence += f", at {factor:.2f} times the reference's throughput"
    sentence += "."
    if close := [each.name for each in others if _overlap(best, each)]:
        sentence += f" Its lead over {' and '.join(close)} is within the timing's noise."
    if faster := [each.name for each in undecided if _throughput(each) > _throughput(best)]:
        sentence += f" More images could settle {' and '.join(faster)}, which ran faster."
    return "pass", best.name, sentence


def non_finite_warnings(variants: Sequence[Variant]) -> list[str]:
    """Name the builds that lose images to overflow, which a few points of margin could hide."""
    return [
        f"{variant.name} gave NaN or infinite scores for {counted(variant.non_finite, 'image')}, "
        f"most often in {max(by_cell, key=by_cell.__getitem__)}. They count as errors."
        for variant in variants
        if (by_cell := variant.non_finite_by_cell)
    ]


def _throughput(build: Build) -> float:
    return build.throughput.value or 0.0


def _overlap(faster: Build, slower: Build) -> bool:
    return (faster.throughput.low or 0.0) <= (slower.throughput.high or 0.0)
