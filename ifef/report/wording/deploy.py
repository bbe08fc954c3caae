"""What the renderers of ``ifef deploy`` all say or choose alike."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from ifef.audit.compare.comparison import Change
from ifef.audit.compare.drops import IN_THE_BASELINE
from ifef.audit.variants import Deployment, Variant
from ifef.core.estimates import Estimate
from ifef.core.formatting import Format, count, counted, listing, number, percent, points, signed
from ifef.report.wording.advice import ShipAdvice
from ifef.report.wording.comparison import cause_of_loss, is_gain, most_affected, proven
from ifef.report.wording.names import row_noun, short_path, terms_of

WEAKEST = "Worst cell"


@dataclass(frozen=True)
class Measure:
    """One row of the table that sets the variants side by side."""

    title: str
    read: Callable[[Variant], Estimate]
    form: Format


def _paired(variant: Variant, estimate: Estimate) -> Estimate:
    """Drop the interval where the scores are the reference's own, since nothing was sampled."""
    return Estimate(estimate.value) if variant.comparison.identical else estimate


def accuracy_change(variant: Variant) -> Estimate:
    """Return the change in accuracy from the reference."""
    return _paired(variant, variant.comparison.overall.change)


def _drift(value: float | None) -> str:
    return number(None if value is None else round(100 * value, 3))


_MEASURES = (
    Measure("Size, MB", lambda v: Estimate(v.size_bytes / 1e6), number),
    Measure("Latency, ms", lambda v: v.latency_ms, number),
    Measure("Images a second", lambda v: v.throughput, number),
    Measure("With the input on the GPU", lambda v: v.resident_throughput, number),
    Measure("Accuracy", lambda v: v.accuracy, percent),
    Measure("Change, points", accuracy_change, signed),
    Measure("In low light", lambda v: v.low_light_accuracy, percent),
    Measure("False alarms a photo", lambda v: Estimate(v.false_alarms_per_photo), number),
    Measure(WEAKEST, lambda v: v.worst_cell_accuracy, percent),
    Measure("Widest gap, points", lambda v: v.eo_gap, points),
    Measure("Agreement", lambda v: _paired(v, v.agreement), percent),
    Measure("Mean drift, points", lambda v: Estimate(v.drift.mean), _drift),
    Measure("Most drift, points", lambda v: Estimate(v.drift.max), _drift),
    Measure("Non-finite outputs", lambda v: Estimate(v.non_finite), count),
)


def measures(deployment: Deployment) -> list[Measure]:
    """Return the rows that any of these variants has a value for."""
    every = (deployment.reference, *deployment.variants)
    titles = {"Accuracy": terms_of(deployment.reference.run).title}
    return [
        replace(row, title=titles.get(row.title, row.title))
        for row in _MEASURES
        if any(row.read(each).value is not None for each in every)
    ]


def deploy_advice(deployment: Deployment) -> ShipAdvice:
    """Say which file to ship, or what stands in the way."""
    verdict = deployment.verdict
    chosen = next((v for v in deployment.variants if v.name == deployment.recommended), None)
    blocked = max(
        (variant for variant in deployment.variants if variant.verdict == verdict),
        key=lambda variant: (not variant.is_reference, variant.throughput.value or 0.0),
    )
    shown = chosen if chosen and verdict == "pass" else blocked
    disparity = shown.decision.affected or most_affected(shown.comparison)
    if disparity and disparity.against == IN_THE_BASELINE:
        disparity = replace(disparity, against="in the reference")
    outcome = "fails" if verdict == "fail" else "is not proven to pass"
    if verdict == "pass":
        step = "Run ifef audit --gate on that file, to judge the gaps that the reference has too."
    elif verdict == "fail" or shown.decision.affected:
        step = f"Use {chosen.name if chosen else 'the reference'} for now, or try another build."
    else:
        step = "Settle what the reason names, as a rule with more images, and run this again."
    return ShipAdvice(
        verdict=verdict,
        why=f"Any loss is within the limits. {deployment.summary}"
        if verdict == "pass"
        else f"{shown.name} {outcome}. {shown.decision.reason}",
        disparity=disparity,
        head=shown.comparison.head,
        gained=is_gain(disparity),
        cause=cause_of_loss(shown.comparison, disparity, _what_differs(shown)),
        build=shown.name,
        next_step=step,
        file=chosen.file if chosen and verdict == "pass" else None,
    )


def _what_differs(variant: Variant) -> str:
    if variant.non_finite:
        images = counted(variant.non_finite, "image")
        return f"The build gives no finite score for {images}, as happens when numbers overflow."
    if variant.precision in ("fp16", "int8"):
        return (
            f"Rounding to {variant.precision}, as the images and their preprocessing are the same."
        )
    return "The build itself, as the images and their preprocessing are the same."


def scope(deployment: Deployment) -> str:
    """Say what was compared, on what."""
    run = deployment.reference.run
    samples = deployment.samples
    rows = counted(samples.audited, row_noun(run))
    heads = dict.fromkeys(filter(None, (each.comparison.head for each in deployment.variants)))
    head = f"; the figures are of {listing(heads)}" if heads else ""
    skipped = f", {len(samples.skipped):,} skipped" if samples.skipped else ""
    return (
        f"{short_path(run.model or '')} on {run.provider}: {rows} "
        f"of {short_path(run.data or '', parts=2)}{skipped}{head}"
    )


def losses(variant: Variant, *, most: int) -> list[Change]:
    """Return the groups, classes and cells that lost accuracy, the proven ones first."""
    unproven = [cell for cell in variant.comparison.cells if not cell.significant]
    unproven.sort(key=lambda cell: (cell.fixed - cell.broken, cell.n))
    # A group says more about a build's damage than the cells inside it do.
    surest = sorted(proven(variant.comparison), key=lambda change: change.class_ is not None)
    changes = [*surest, *unproven]
    return [change for change in changes if change.broken > change.fixed][:most]


def reasons(variant: Variant) -> list[str]:
    """Return why a variant did not pass, or what its pass leaves unsettled."""
    if variant.verdict != "pass":
        return [variant.decision.summary]
    return [f"Not settled: {r.text}" for r in variant.decision.rules if r.verdict != "pass"]


def named_reasons(deployment: Deployment) -> list[str]:
    """Return every variant's reasons, but for one that the summary gives already."""
    every = (f"{each.name}: {why}" for each in deployment.variants for why in reasons(each))
    return [sentence for sentence in every if sentence not in deployment.summary]


def _recipe_sentence(variant: Variant) -> str | None:
    """Describe how an int8 build was made."""
    if (recipe := variant.int8) is None:
        return None
    in_int8 = recipe["layers"] - len(recipe["float_layers"])
    return (
        f"{variant.name} has {in_int8} of {recipe['layers']} layers in int8, with "
        f"{recipe['weight_bits']}-bit weights."
    )


def _calibration_sentence(deployment: Deployment) -> str | None:
    """Describe the calibration images."""
    if (used := deployment.calibration) is None:
        return None
    passed = f", passing over {counted(used.left_out, 'audited image')}" if used.left_out else ""
    return (
        f"Calibrated on {counted(len(used.files), 'image')} from "
        f"{counted(len(used.by_cell), 'cell')} of {short_path(used.data, parts=2)}{passed}."
    )


def build_notes(deployment: Deployment) -> list[str]:
    """Say how the int8 builds were made."""
    sentences = [*map(_recipe_sentence, deployment.variants), _calibration_sentence(deployment)]
    return list(filter(None, sentences))


def judged_by(deployment: Deployment) -> str:
    """Name the policy, and say what a pass under the default one cannot establish."""
    policy = deployment.reference.decision.policy
    if policy != "regression":
        return f"Judged by the policy {short_path(policy)}, and against the reference."
    return "A pass says only that a build is as good as the reference, which may have weak groups."
