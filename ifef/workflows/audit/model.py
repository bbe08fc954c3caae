"""The main job: audit a model on a folder of images."""

from collections.abc import Sequence
from pathlib import Path
from typing import cast

from ifef.audit.report import Report
from ifef.core.evidence.data_spec import DEFAULT_DATA_SPEC, DataSpec
from ifef.core.evidence.options import RunOptions
from ifef.data.attributes.measure import AttributeSettings
from ifef.data.heads.specs import Heads, head_entries
from ifef.data.heads.thresholds import Thresholds
from ifef.data.predictions.cuts import split_cuts
from ifef.workflows.arguments import as_names
from ifef.workflows.audit.finishing import explained, open_training, pictured, with_run
from ifef.workflows.audit.stress import choose_edits, with_stress
from ifef.workflows.audit_folder import check_audit_folder, write_audit
from ifef.workflows.criteria import Criteria
from ifef.workflows.overwriting import refuse_overwriting_baseline
from ifef.workflows.provenance import command_line
from ifef.workflows.scoring import ModelOptions
from ifef.workflows.taggers.opening import Attributes, default_by, with_attributes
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
    heads: Heads | None = None,
    within_one: str | Sequence[str] | None = None,
    multi_label: bool = False,
    threshold: Thresholds | None = None,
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
    attributes: Attributes | None = None,
    stress: bool | str | Sequence[str] | None = False,
    train: str | Path | None = None,
    train_labels: str | Path | None = None,
    cache: bool = True,
    batch_size: int | None = None,
    fast_decode: bool = False,
    ray: str | None = None,
    images: bool = True,
    seed: int = 0,
) -> Report:
    """Run an ONNX classifier or detector over a dataset, and return where it fails.

    Each argument is the ``ifef audit`` flag of its name, and ``data_spec`` holds those on reading
    ``data``. ``attributes`` adds columns that ``by`` may name: each from a function of an upright
    RGB array to a number, or from a tagger's ONNX file. Nothing is written without ``out``. With
    ``gate`` or a ``policy``, a doubtful recipe or an unused split is an error. With several heads
    or labels, the result has the verdict of all, and each one's own report in ``heads``.
    """
    command = command_line("audit", audit_model, locals())
    refuse_overwriting_baseline(baseline, out)
    criteria, gated = Criteria.load(policy, baseline, notions), gate or policy is not None
    edits = choose_edits(stress, criteria.policy)
    if out is not None:
        check_audit_folder(Path(out), from_model=True, gated=gated)
    settings = AttributeSettings(
        low_light_below=low_light_below,
        complex_above=complex_above,
        canny=cast("tuple[float, float]", tuple(canny)),
    )
    run = RunOptions(
        provider=provider, batch_size=batch_size, cache=cache, fast_decode=fast_decode, ray=ray
    )
    settings = with_attributes(settings, attributes, run)
    by, cuts = split_cuts(default_by(settings) if by is None else as_names(by))
    criteria.check(by)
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
        gated=gated,
        run=run,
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
    with_training = open_training(train, train_labels, subject, options)
    scored, tables = collect(subject, request)
    tables = with_training(tables)
    if edits:
        tables = with_stress(tables, subject, scored, edits)
    tables = with_run(tables, subject, criteria, command)
    if explain:
        tables = explained(tables, subject, criteria, per_cell=explain_samples)
    report = criteria.report(tables)
    if out is not None:
        if images:
            tables = pictured(tables, subject, report, overlays=explain)
        # The pages are then rendered in the memory that the model had.
        del subject, scored, with_training
        write_audit(Path(out), tables, report, gated=gated)
    return report
