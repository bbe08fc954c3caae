"""The main job: audit a model on a folder of images."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

from ifef.audit.report import Report
from ifef.core.arrays import Pixels
from ifef.core.evidence.data_spec import DEFAULT_DATA_SPEC, DataSpec
from ifef.core.evidence.options import RunOptions
from ifef.data.attributes.measure import DEFAULT_BY, AttributeSettings
from ifef.data.predictions.cuts import split_cuts
from ifef.workflows.arguments import as_names
from ifef.workflows.audit.criteria import Criteria
from ifef.workflows.audit_folder import check_audit_folder, write_audit
from ifef.workflows.overwriting import refuse_overwriting_baseline
from ifef.workflows.provenance import command_line, with_provenance
from ifef.workflows.scoring import ModelOptions
from ifef.workflows.tasks.kinds import collect, open_subject
from ifef.workflows.tasks.subject import Request
from ifef.workflows.tasks.subject import check_groups as check_groups


def audit_model(
    model: str | Path,
    data: str | Path,
    *,
    data_spec: DataSpec = DEFAULT_DATA_SPEC,
    by: str | Sequence[str] | None = None,
    out: str | Path | None = None,
    cluster: str | None = None,
    classes: str | Path | Sequence[str] | None = None,
    class_map: str | Path | None = None,
    preprocess: str | Path | None = None,
    output: str | None = None,
    min_score: float | None = None,
    iou: float | None = None,
    provider: str = "auto",
    gate: bool = False,
    policy: str | Path | None = None,
    baseline: str | Path | None = None,
    explain: bool = True,
    explain_samples: int = 16,
    feature_tensor: str | None = None,
    embeddings: bool = False,
    notions: str | Sequence[str] | None = None,
    low_light_below: float = 85.0,
    complex_above: float = 0.1,
    canny: tuple[float, float] = (50.0, 150.0),
    attributes: Mapping[str, Callable[[Pixels], float]] | None = None,
    cache: bool = True,
    batch_size: int | None = None,
    fast_decode: bool = False,
    ray: str | None = None,
    images: bool = True,
    seed: int = 0,
) -> Report:
    """Run an ONNX classifier over a dataset, and return where it fails.

    Each argument is the ``ifef audit`` flag of its name, and ``data_spec`` holds those on reading
    ``data``. ``attributes`` adds scores of your own: functions from an upright RGB array to a
    number, which ``by`` may name. Nothing is written without ``out``. With ``gate`` or a
    ``policy``, a doubtful recipe or an unused split is an error.
    """
    command = command_line("audit", audit_model, locals())
    refuse_overwriting_baseline(baseline, out)
    criteria, gated = Criteria.load(policy, baseline, notions), gate or policy is not None
    by, cuts = split_cuts(DEFAULT_BY if by is None else as_names(by))
    criteria.check(by)
    if out is not None:
        check_audit_folder(Path(out), from_model=True, gated=gated)
    settings = AttributeSettings(
        low_light_below=low_light_below,
        complex_above=complex_above,
        canny=cast("tuple[float, float]", tuple(canny)),
        functions=attributes or {},
    )
    options = ModelOptions(
        classes=classes,
        class_map=class_map,
        preprocess=preprocess,
        output=output,
        min_score=min_score,
        iou=iou,
        data_spec=data_spec,
        gated=gated,
        run=RunOptions(
            provider=provider, batch_size=batch_size, cache=cache, fast_decode=fast_decode, ray=ray
        ),
        embeddings=embeddings or criteria.needs_embeddings,
        feature_tensor=feature_tensor,
        attribute_settings=settings,
        seed=seed,
    )
    request = Request(
        model=Path(model),
        data=data,
        options=options,
        by=tuple(by),
        cuts=cuts,
        cluster=cluster,
        criteria=criteria,
    )
    subject = open_subject(request)
    evidence = with_provenance(collect(subject, request)[1][""], command=command)
    if criteria.policy.needs("timing") and subject.runner is not None:
        from ifef.inference.timing.speed import with_speed

        evidence = with_speed(evidence, subject.runner)  # type: ignore[arg-type, unused-ignore]
    if explain:
        measured = subject.explain(evidence, per_cell=explain_samples)
        evidence = replace(evidence, explanations=measured)
    report = criteria.report(evidence)
    if out is not None:
        if images:
            pictures = subject.pictures(evidence, report, overlays=explain)
            evidence = replace(evidence, pictures=pictures)
        write_audit(Path(out), evidence, report, gated=gated)
    return report
