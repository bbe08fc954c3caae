"""``ifef deploy``: build, score, time and judge each variant."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ifef.audit.gate.policy import Policy
from ifef.audit.gate.policy_file import load_policy
from ifef.audit.heads.sharing import named_remarks
from ifef.audit.report import Samples
from ifef.audit.variants import Deployment, non_finite_warnings, recommend
from ifef.core.errors import InputError
from ifef.core.evidence.data_spec import DEFAULT_DATA_SPEC, DataSpec
from ifef.core.evidence.options import RunOptions
from ifef.core.formatting import listing, points
from ifef.core.remarks import Remark
from ifef.data.attributes.measure import DEFAULT_BY, DEFAULT_SETTINGS, AttributeSettings
from ifef.data.heads.specs import Heads, head_entries
from ifef.data.heads.thresholds import Thresholds
from ifef.data.predictions.cuts import split_cuts
from ifef.inference.builds.int8 import MOST_DRIFT
from ifef.inference.builds.variants import parse_variants
from ifef.inference.detection.detector import Detector
from ifef.inference.model.precision import stored_precision
from ifef.inference.runners.classifier import Classifier
from ifef.inference.runtime.providers import LEAST_SHARE, resolve_provider
from ifef.inference.timing.rounds import NOISY
from ifef.inference.timing.speed import Speed, measure_speeds
from ifef.workflows.arguments import as_names
from ifef.workflows.deploy.building import Built, build, check_variants, new_file
from ifef.workflows.deploy.calibration import (
    choose_images,
    open_annotated_calibration,
    open_calibration,
)
from ifef.workflows.deploy.judging import judged, picture_flips, score_variants
from ifef.workflows.deploy.output import check_output, write_output
from ifef.workflows.provenance import command_line, with_provenance
from ifef.workflows.scoring import (
    ModelOptions,
)
from ifef.workflows.tasks.kinds import collect, open_subject
from ifef.workflows.tasks.subject import Request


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
    heads: Heads | None = None,
    within_one: str | Sequence[str] | None = None,
    multi_label: bool = False,
    threshold: Thresholds | None = None,
    min_score: float | None = None,
    iou: float | None = None,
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
        heads=head_entries(heads),
        within_one=as_names(within_one or ()) or None,
        multi_label=multi_label,
        threshold=threshold,
        min_score=min_score,
        iou=iou,
        data_spec=data_spec,
        gated=gate or require_all or policy is not None,
        attribute_settings=AttributeSettings(
            low_light_below=low_light_below, complex_above=complex_above, canny=canny
        ),
        run=RunOptions(provider=provider, cache=cache),
        seed=seed,
    )
    request = Request(
        model=model, data=data, options=options, by=tuple(by), cuts=cuts, cluster=cluster
    )
    subject = open_subject(request)
    runner, candidates = subject.runner, None
    assert isinstance(runner, Classifier | Detector), "check_variants refuses all but ONNX files"
    if quantising and calibration is None and isinstance(runner, Detector):
        candidates = open_annotated_calibration(data, subject.dataset)
    elif quantising:
        candidates = open_calibration(calibration, subject.dataset)
    scored, tables = collect(subject, request)
    tables = {name: with_provenance(each, command=command) for name, each in tables.items()}
    evidence, sample, calibrated = next(iter(tables.values())), None, None
    if candidates is not None:
        sample, calibrated = choose_images(
            candidates,
            by,
            options.attribute_settings,
            audited=np.asarray(scored.images.predictions.digests),
            rng=np.random.default_rng(seed),
            size=runner.size,
        )

    with TemporaryDirectory(prefix="ifef-") as scratch:
        builds = [Built("reference", stored_precision(model), runner)]
        builds += [build(spec, runner, calibration=sample, scratch=Path(scratch)) for spec in specs]
        # A variant that is the reference itself is scored and timed once.
        distinct = list(dict.fromkeys(built.runner for built in builds))
        every = [tables, *score_variants(distinct[1:], subject, request, scored, evidence.run)]
        speeds = measure_speeds(distinct)
        places = [distinct.index(built.runner) for built in builds]
        reference, *results = (
            judged(built, builds[0], every[at], speeds[at], tables, rules, folder)
            for built, at in zip(builds, places, strict=True)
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
            notes=(
                *named_remarks({name: each.notes for name, each in tables.items()}),
                *_notes(builds[1:]),
            ),
            warnings=(
                *named_remarks({name: each.warnings for name, each in tables.items()}),
                *non_finite_warnings(results),
                *(f"{x.name}: {text}" for x in results for text in x.comparison.warnings),
                *_warnings(builds, speeds),
            ),
        )
        if folder is not None:
            pictures = (
                picture_flips(subject, results, [every[at] for at in places[1:]]) if images else {}
            )
            write_output(folder, deployment, pictures, built=sorted(Path(scratch).iterdir()))
    return deployment


def _policy(name: str | Path | None, by: Sequence[str]) -> Policy:
    """Return the policy, to which judging adds regression rules. Those alone are the default.

    A gap that the reference already has is not the build's doing, and is for ``ifef audit``.
    """
    policy = load_policy("regression" if name is None else name)
    if metrics := policy.needs("embeddings"):
        raise InputError(
            f"The policy {policy.name} limits {listing(metrics)}, which ifef deploy does not "
            "measure.",
            "Remove that rule, or check it with ifef audit.",
        )
    rules = tuple(replace(rule, head=None) for rule in policy.rules)
    exemptions = tuple(replace(each, head=None) for each in policy.exemptions)
    replace(policy, rules=rules, exemptions=exemptions).check(by, has_baseline=True)
    return policy


def _notes(builds: Sequence[Built]) -> list[str]:
    on_cpu = {built.precision for built in builds if built.runner.provider == "cpu"}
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
                f"{points(built.int8.drift)} points of probability on average."
            )
        if (share := built.runner.session.node_share) < LEAST_SHARE:
            warnings.append(
                f"{built.runner.provider} took only {share:.0%} of the nodes of {built.name}."
            )
    return warnings
