"""The main job: audit a model on a folder of images."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np

from ifef.audit.cells.groups import group_rows
from ifef.audit.report import Report
from ifef.core.arrays import Pixels
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.data_spec import DEFAULT_DATA_SPEC, DataSpec
from ifef.core.evidence.options import RunOptions
from ifef.core.evidence.predictions import Predictions
from ifef.core.remarks import Remark
from ifef.data.attributes.levels import LEVELS
from ifef.data.attributes.measure import DEFAULT_BY, AttributeSettings
from ifef.data.datasets import Dataset, open_dataset
from ifef.data.predictions.cuts import split_cuts, with_cuts
from ifef.workflows.arguments import as_names
from ifef.workflows.audit.criteria import Criteria, cluster_column
from ifef.workflows.audit_folder import check_audit_folder, write_audit
from ifef.workflows.overwriting import refuse_overwriting_baseline
from ifef.workflows.provenance import command_line, with_provenance
from ifef.workflows.scoring import ModelOptions, collect_evidence, open_model_on_dataset

_RELATED = re.compile(r"(patient|lesion|subject|person|study|video)[ _]?id", re.IGNORECASE)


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
    dataset = open_dataset(data, data_spec)
    criteria.check_images(dataset.files, source=dataset.location)
    cluster = cluster_column(cluster, dataset, by=by, source=f"The metadata of {data}")
    check_groups(dataset, by)
    if cluster is None:
        dataset = replace(dataset, warnings=(*dataset.warnings, *_related_images(dataset, by)))
    subject = open_model_on_dataset(model, dataset, options)
    evidence = collect_evidence(subject, by=by)
    evidence = replace(evidence, predictions=with_cuts(evidence.predictions, cuts), cluster=cluster)
    evidence = with_provenance(evidence, command=command)
    if criteria.policy.needs("timing"):
        from ifef.inference.timing.speed import with_speed

        evidence = with_speed(evidence, subject.classifier)
    if explain:
        from ifef.workflows.explain import explain as measure_explanations

        measured = measure_explanations(
            subject, evidence, per_cell=explain_samples, seed=seed, feature_tensor=feature_tensor
        )
        evidence = replace(evidence, explanations=measured)
    report = criteria.report(evidence)
    if out is not None:
        if images:
            from ifef.workflows.explain import take_pictures

            rows = [example.row for example in report.examples]
            pictures = take_pictures(subject, evidence, rows, overlays=explain)
            evidence = replace(evidence, pictures=pictures)
        write_audit(Path(out), evidence, report, gated=gated)
    return report


def check_groups(dataset: Dataset, by: Sequence[str]) -> None:
    """Refuse too many groups before any image is read. Attributes still to be cut count as one."""
    blank = np.zeros(len(dataset), dtype=np.int32)
    columns = {name: Categorical(blank, levels) for name, levels in LEVELS.items()}
    columns |= dataset.spelt_as(by).attributes
    known = {name: columns[name] for name in by if name in columns}
    labels = dataset.labels
    table = Predictions(classes=labels.levels, y_true=labels.codes, y_pred=blank, attributes=known)
    group_rows(table, list(known))


def _related_images(dataset: Dataset, by: Sequence[str]) -> Iterator[Remark]:
    for name, column in dataset.spelt_as(by).attributes.items():
        if name not in by and _RELATED.fullmatch(name):
            units = len(np.unique(column.codes))
            if 1 < units < len(dataset):
                yield Remark(
                    f"The {len(dataset):,} images have only {units:,} values of {name}, and "
                    "related images make the intervals too narrow.",
                    f"Pass --cluster '{name}'." if " " in name else f"Pass --cluster {name}.",
                )
