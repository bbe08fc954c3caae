"""``ifef deploy``: build, score, time and judge each variant."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ifef.audit.compare.comparison import in_turns
from ifef.audit.gate.policy import Policy
from ifef.audit.gate.policy_file import load_policy
from ifef.audit.report import Samples
from ifef.audit.variants import Build, Deployment, Variant, assess, non_finite_warnings, recommend
from ifef.core.errors import InputError
from ifef.core.estimates import Estimate
from ifef.core.evidence.data_spec import DEFAULT_DATA_SPEC, DataSpec
from ifef.core.evidence.evidence import Evidence, Picture
from ifef.core.evidence.options import RunOptions
from ifef.core.evidence.predictions import predicted_classes
from ifef.core.formatting import listing, points
from ifef.core.remarks import Remark
from ifef.core.storage.records import to_plain
from ifef.data.attributes.measure import DEFAULT_BY, DEFAULT_SETTINGS, AttributeSettings
from ifef.data.datasets import Dataset, open_dataset
from ifef.data.predictions.cuts import split_cuts, with_cuts
from ifef.inference.builds.int8 import MOST_DRIFT
from ifef.inference.builds.variants import parse_variants
from ifef.inference.classifier import Classifier
from ifef.inference.model.precision import stored_precision
from ifef.inference.provenance import run_with
from ifef.inference.runtime.providers import LEAST_SHARE, resolve_provider
from ifef.inference.scoring.pipeline import score_dataset
from ifef.inference.timing.rounds import NOISY
from ifef.inference.timing.speed import Speed, measure_speeds, record_speed
from ifef.workflows.arguments import as_names
from ifef.workflows.audit.criteria import cluster_column
from ifef.workflows.audit.model import check_groups
from ifef.workflows.deploy.building import Built, build, check_variants, new_file
from ifef.workflows.deploy.calibration import choose_images, open_calibration
from ifef.workflows.deploy.output import check_output, write_output
from ifef.workflows.provenance import command_line, with_provenance
from ifef.workflows.scoring import (
    ModelOnDataset,
    ModelOptions,
    collect_evidence,
    open_model_on_dataset,
)


def audit_deployment(
    model: str | Path,
    data: str | Path,
    *,
    variants: str | Sequence[str],
    calibration: str | Path | None = None,
    by: str | Sequence[str] | None = None,
    out: str | Path | None = None,
    cluster: str | None = None,
    classes: str | Path | Sequence[str] | None = None,
    class_map: str | Path | None = None,
    preprocess: str | Path | None = None,
    output: str | None = None,
    provider: str = "auto",
    gate: bool = False,
    policy: str | Path | None = None,
    require_all: bool = False,
    data_spec: DataSpec = DEFAULT_DATA_SPEC,
    low_light_below: float = DEFAULT_SETTINGS.low_light_below,
    complex_above: float = DEFAULT_SETTINGS.complex_above,
    canny: tuple[float, float] = DEFAULT_SETTINGS.canny,
    cache: bool = True,
    images: bool = True,
    seed: int = 0,
) -> Deployment:
    """Run each deployment build of a model on the same images, and name the fastest that passes.

    Each argument is the ``ifef deploy`` flag of its name. ``provider`` is where the reference
    runs. Built files and reports are kept only with ``out``.
    """
    command = command_line("deploy", audit_deployment, locals())
    model, folder = Path(model), None if out is None else Path(out)
    by, cuts = split_cuts(DEFAULT_BY if by is None else as_names(by))
    rules = _policy(policy, by)
    entries = as_names(variants if isinstance(variants, str) else list(map(str, variants)))
    specs = parse_variants(
        entries, provider=resolve_provider(provider), automatic=provider == "auto"
    )
    for spec in specs:
        resolve_provider(spec.provider)
    check_variants(specs, model)
    if folder is not None:
        made = [name for spec in specs if (name := new_file(spec, model))]
        check_output(folder, made, inputs=[model, *(spec.file for spec in specs if spec.file)])
    quantising = any(spec.precision == "int8" for spec in specs)
    if calibration is not None and not quantising:
        raise InputError("--calibration is only for int8 builds.", "Add one, or leave it out.")

    options = ModelOptions(
        classes=classes,
        class_map=class_map,
        preprocess=preprocess,
        output=output,
        data_spec=data_spec,
        gated=gate or require_all or policy is not None,
        attribute_settings=AttributeSettings(
            low_light_below=low_light_below, complex_above=complex_above, canny=canny
        ),
        run=RunOptions(provider=provider, cache=cache),
        seed=seed,
    )
    dataset = open_dataset(data, data_spec)
    check_groups(dataset, by)
    cluster = cluster_column(cluster, dataset, by=by, source=f"The metadata of {data}")
    candidates = open_calibration(calibration, dataset) if quantising else None
    subject = open_model_on_dataset(model, dataset, options)
    evidence = collect_evidence(subject, by=by)
    evidence = replace(evidence, cluster=cluster, predictions=with_cuts(evidence.predictions, cuts))
    evidence = with_provenance(evidence, command=command, seed=seed)
    sample, calibrated = None, None
    if candidates is not None:
        audited = np.asarray(evidence.predictions.digests)
        rng = np.random.default_rng(seed)
        settings = options.attribute_settings
        sample, calibrated = choose_images(candidates, by, settings, audited=audited, rng=rng)

    with TemporaryDirectory(prefix="ifef-") as scratch:
        builds = [Built("reference", stored_precision(model), subject.classifier)]
        builds += [
            build(spec, subject.classifier, calibration=sample, scratch=Path(scratch))
            for spec in specs
        ]
        # A variant that is the reference itself is scored and timed once.
        distinct = list(dict.fromkeys(built.classifier for built in builds))
        scored = [evidence, *_score(distinct[1:], subject.dataset, evidence, options.run)]
        speeds = measure_speeds(distinct)
        reference, *results = (
            _judged(built, builds[0], scored[at], speeds[at], evidence, rules, folder)
            for built in builds
            for at in [distinct.index(built.classifier)]
        )
        verdict, recommended, summary = recommend(results, reference, require_all=require_all)
        deployment = Deployment(
            verdict=verdict,
            recommended=recommended,
            summary=summary,
            attributes=evidence.by,
            samples=Samples.of(evidence),
            reference=reference,
            variants=tuple(results),
            calibration=calibrated,
            notes=(*evidence.notes, *_notes(builds[1:])),
            warnings=(
                *evidence.warnings,
                *non_finite_warnings(results),
                *_warnings(builds, speeds),
            ),
        )
        if folder is not None:
            pictures = _pictures(subject, evidence, results) if images else {}
            write_output(folder, deployment, pictures, built=sorted(Path(scratch).iterdir()))
    return deployment


def _policy(name: str | Path | None, by: Sequence[str]) -> Policy:
    """Return the policy with regression rules. Those alone are the default.

    A gap that the reference already has is not the build's doing, and is for ``ifef audit``.
    """
    policy = load_policy("regression" if name is None else name)
    if metrics := policy.needs("embeddings"):
        raise InputError(
            f"The policy {policy.name} limits {listing(metrics)}, which ifef deploy does not "
            "measure.",
            "Remove that rule, or check it with ifef audit.",
        )
    policy.check(by, has_baseline=True)
    return policy.against_baseline()


def _score(
    classifiers: Sequence[Classifier], dataset: Dataset, reference: Evidence, options: RunOptions
) -> list[Evidence]:
    """Run the variants on exactly the reference's rows, decoding each image once for all."""
    if not classifiers:
        return []
    table = reference.predictions
    position = {file: row for row, file in enumerate(dataset.files)}
    rows = np.array([position[file] for file in np.asarray(table.files)])
    scored = score_dataset(classifiers, dataset.take(rows), options, title="Scoring the variants")
    if changed := sorted({*scored.problems, *np.flatnonzero(scored.digests != table.digests)}):
        raise InputError(
            f"{dataset.path(rows[changed[0]])} changed or became unreadable during the run.",
            "Run it again once nothing is writing to the dataset.",
        )
    results = []
    for classifier, outputs in zip(classifiers, scored.outputs, strict=True):
        probabilities = classifier.merge(outputs["probabilities"])
        run = run_with(classifier, replace(reference.run, timings_s={}))
        rescored = replace(
            table, probabilities=probabilities, y_pred=predicted_classes(probabilities)
        )
        results.append(replace(reference, predictions=rescored, run=run))
    return results


def _judged(
    built: Built,
    original: Built,
    evidence: Evidence,
    speed: Speed,
    reference: Evidence,
    policy: Policy,
    folder: Path | None,
) -> Variant:
    file: str | None = str(built.classifier.model.path)
    if built.new_file is not None:
        file = None if folder is None else str(folder / built.new_file)
    facts = Build(
        name=built.name,
        precision=built.precision,
        file=file,
        size_bytes=built.classifier.model.size_bytes,
        is_reference=built.same_as(original),
        latency_ms=speed.latency.p50_ms,
        throughput=speed.throughput.throughput,
        resident_throughput=speed.resident.throughput if speed.resident else Estimate(None),
        int8=to_plain(built.int8),
    )
    evidence = record_speed(replace(evidence, run=replace(evidence.run, model=file)), speed)
    return assess(facts, evidence, reference, policy)


def _pictures(
    subject: ModelOnDataset, evidence: Evidence, variants: Sequence[Variant]
) -> dict[int, Picture]:
    """Picture the images that flipped."""
    from ifef.workflows.explain import take_pictures

    rows = in_turns([variant.comparison for variant in variants])
    return take_pictures(subject, evidence, rows, overlays=False)


def _notes(builds: Sequence[Built]) -> list[str]:
    on_cpu = {built.precision for built in builds if built.classifier.provider == "cpu"}
    notes = {
        "fp16": "Most CPUs widen fp16 to compute, so a GPU may show more drift and overflow.",
        "int8": Remark(
            "int8 results depend on the processor.", "Run this on the kind that you deploy to."
        ),
    }
    return [note for precision, note in notes.items() if precision in on_cpu]


def _warnings(builds: Sequence[Built], speeds: Sequence[Speed]) -> list[str]:
    warnings: list[str] = []
    if (noise := max(speed.throughput.noise for speed in speeds)) > NOISY:
        warnings.append(
            Remark(
                f"Throughput varied by up to {noise:.0%} between rounds.",
                "For speeds that can be trusted, run this on a quiet machine.",
            )
        )
    for built in builds:
        if built.int8 is not None and built.int8.drift > MOST_DRIFT:
            warnings.append(
                f"No choice of layers kept {built.name} close to the model: the best moves "
                f"{points(built.int8.drift)} points of probability an image."
            )
        if (share := built.classifier.session.node_share) < LEAST_SHARE:
            warnings.append(
                f"{built.classifier.provider} took only {share:.0%} of the nodes of {built.name}."
            )
    return warnings
