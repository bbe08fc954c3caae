"""Deployment builds beside the model that they were made from, and which of them to ship."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np

from ifef.audit.cells.counts import FEW_IMAGES
from ifef.audit.cells.gaps import GAPS, Gap
from ifef.audit.cells.groups import cell_name
from ifef.audit.compare.comparison import Comparison, compare_paired
from ifef.audit.explanations.result import UNDEFINED
from ifef.audit.explanations.sampling import light
from ifef.audit.gate.policy import Policy
from ifef.audit.gate.verdict import Decision, Verdict
from ifef.audit.heads.changes import judge_changes
from ifef.audit.report import Samples
from ifef.core.arrays import Floats
from ifef.core.estimates import Estimate, defined
from ifef.core.evidence.evidence import Evidence, Run, Tables, as_tables
from ifef.core.evidence.predictions import NO_PREDICTION
from ifef.core.formatting import counted, listing
from ifef.stats.design_effect import Clustering
from ifef.stats.intervals import ALPHA, rate

_BEST_FIRST = ("pass", "inconclusive", "fail")
_B = TypeVar("_B", bound="Build")


@dataclass(frozen=True, kw_only=True)
class Build:
    """A file on a provider, and how fast it runs. Speed bounds are ranges over timing rounds."""

    name: str
    precision: str
    file: str | None
    """None for a file that was built and, with no output folder, not kept."""
    size_bytes: int
    is_reference: bool = False
    """Whether it is the reference's own file and precision, on the same provider or the CPU."""
    latency_ms: Estimate
    throughput: Estimate
    resident_throughput: Estimate = UNDEFINED
    """On a GPU: images a second with no copy to or from the host."""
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
    """Among the cells that are large enough to judge, if there are any."""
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
    low_light_accuracy: Estimate = UNDEFINED
    false_alarms_per_photo: float | None = None
    """For a detector."""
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
    """The best verdict of the variants other than the reference, or the worst if all must pass."""
    recommended: str | None
    """The name of the passing variant with the highest throughput, or the safest of a tie."""
    summary: str
    attributes: tuple[str, ...]
    samples: Samples
    reference: Variant
    variants: tuple[Variant, ...]
    calibration: Calibration | None
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


def assess(
    build: Build, tables: Evidence | Tables, references: Evidence | Tables, policy: Policy
) -> Variant:
    """Compare a build with the reference, whose rows it must hold in the same order."""
    judged = judge_changes(as_tables(references), as_tables(tables), policy)
    evidence, reference, paired = judged.after, judged.before, judged.paired
    counts, decision = paired.counts, judged.decision
    comparison = replace(compare_paired(paired, reference, evidence), head=judged.head)
    filled = (cell for cell in comparison.cells if cell.n)
    worst = min(filled, key=lambda cell: (cell.n < FEW_IMAGES, cell.after.value or 0.0))
    old, new = reference.predictions, evidence.predictions
    boxes = evidence.detections
    unscored = boxes.unscored[boxes.counted.photos] if boxes else new.y_pred == NO_PREDICTION
    lost = np.bincount(counts.index[unscored])
    same = (old.y_pred == new.y_pred).astype(np.float64)
    effect = Clustering.fit(counts.clustering.clusters, same, counts.index).overall()
    dark = light(new, "low")
    dark_effect = counts.clustering.effects(dark.astype(np.int64), 2)[1]
    return Variant(
        **vars(build),
        verdict=decision.verdict,
        decision=decision,
        accuracy=comparison.overall.after,
        worst_cell=cell_name(worst.class_ or "", worst.group),
        worst_cell_accuracy=worst.after,
        eo_gap=GAPS["eo_gap"](counts, ALPHA),
        agreement=rate(same.sum(), len(same), design_effect=effect),
        drift=measure_drift(old.probabilities, new.probabilities),
        non_finite=int(lost.sum()),
        non_finite_by_cell={
            counts.name_cell(cell): int(lost[cell]) for cell in np.flatnonzero(lost).tolist()
        },
        comparison=comparison,
        low_light_accuracy=rate(new.correct[dark].sum(), dark.sum(), design_effect=dark_effect),
        false_alarms_per_photo=float(boxes.false_alarm_counts().mean()) if boxes else None,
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


def recommend(
    variants: Sequence[Variant], reference: Build, *, require_all: bool = False
) -> tuple[Verdict, str | None, str]:
    """Return the verdict, the variant to ship, and a sentence that says why.

    The reference matches itself, which says nothing of any build, so it decides only when alone.
    """
    ranked = sorted(variants, key=lambda variant: -_throughput(variant))
    builds = [each for each in ranked if require_all or not each.is_reference] or ranked
    order = _BEST_FIRST[::-1] if require_all else _BEST_FIRST
    deciding = min(builds, key=lambda variant: order.index(variant.verdict))
    passing = [variant for variant in ranked if variant.verdict == "pass"]
    best, sentence = _choose(passing) if passing else (None, "")
    if best is None or deciding.verdict != "pass":
        openings = ("Every build fails.", "No build is proven to pass.")
        if require_all:
            openings = ("Not every variant passes.", "Not every variant is proven to pass.")
        opening = openings[deciding.verdict != "fail"]
        why = f"{opening} {deciding.name}: {deciding.decision.summary}"
        return deciding.verdict, best.name if best else None, why
    if not _as_fast([best, reference], lambda each: each.throughput)[1:]:
        factor = _throughput(best) / _throughput(reference)
        sentence += f" It has {factor:.2f} times the reference's throughput."
    undecided = (variant for variant in ranked if variant.verdict == "inconclusive")
    if faster := [each.name for each in undecided if _throughput(each) > _throughput(best)]:
        sentence += f" More images could settle {listing(faster)}, which ran faster."
    return "pass", best.name, sentence


def _choose(passing: Sequence[Variant]) -> tuple[Variant, str]:
    """Take the fastest. A lead within the timing's noise is no reason to take a lossier build."""
    tied = _as_fast(passing, lambda each: each.throughput)
    if len(tied) == 1:
        return tied[0], f"{tied[0].name} is the fastest variant that passes."
    opening = f"{listing(each.name for each in tied)} pass, and the timing cannot tell them apart."
    # On a fast GPU, the copy of the images can take longer than any build does.
    if all(each.resident_throughput.value for each in tied):
        tied = _as_fast(tied, lambda each: each.resident_throughput)
        if len(tied) == 1:
            return tied[0], f"{opening} {tied[0].name} is the fastest with its input on the GPU."
    best = min(tied, key=_distance)
    return best, f"{opening} {best.name} is the closest to the reference."


def _distance(variant: Variant) -> tuple[float, ...]:
    """Order builds by how far they are from the reference. A detector has no drift."""
    disagreement = 1 - (variant.agreement.value or 0.0)
    return variant.non_finite, variant.drift.mean or 0.0, disagreement, variant.size_bytes


def _as_fast(builds: Sequence[_B], speed: Callable[[_B], Estimate]) -> list[_B]:
    """Return the fastest build, and then those whose range over the rounds reaches its own."""
    fastest, *others = sorted(builds, key=lambda each: -(speed(each).value or 0.0))
    floor = speed(fastest).low or 0.0
    return [fastest, *(each for each in others if (speed(each).high or 0.0) >= floor)]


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
