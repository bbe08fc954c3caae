"""Audit predictions that another system made."""

import json
import shlex
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from ifef.audit.report import Report
from ifef.core.arrays import Pixels
from ifef.core.errors import InputError
from ifef.core.evidence.data_spec import DEFAULT_DATA_SPEC, DataSpec
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.options import RunOptions
from ifef.core.evidence.predictions import Predictions
from ifef.core.formatting import counted, listing
from ifef.core.remarks import Remark
from ifef.data.attributes.levels import COMPLEX_ABOVE, LOW_LIGHT_BELOW
from ifef.data.classes.lists import read_classes
from ifef.data.datasets.rows import choose_rows, prediction_doubts, split_columns
from ifef.data.heads.thresholds import Thresholds
from ifef.data.predictions import read_predictions
from ifef.data.predictions.cuts import split_cuts, with_cuts
from ifef.data.predictions.reading import open_predictions
from ifef.data.tables.table import Table
from ifef.inference.autoconfig.sanity import Reordering, find_reordering
from ifef.workflows.arguments import as_flags, as_names, refuse_flags
from ifef.workflows.audit.predictions.labels import label_pairs, read_label_tables
from ifef.workflows.audit_folder import check_audit_folder, inherit_from_audit, write_audit
from ifef.workflows.criteria import Criteria, cluster_column
from ifef.workflows.overwriting import refuse_overwriting_baseline
from ifef.workflows.provenance import command_line, with_provenance

_CANNY = (50.0, 150.0)


def audit_predictions(
    predictions: Any,
    *,
    data: str | Path | None = None,
    data_spec: DataSpec = DEFAULT_DATA_SPEC,
    by: str | Sequence[str] | None = None,
    out: str | Path | None = None,
    classes: str | Path | Sequence[str] | None = None,
    label_column: str | None = None,
    prediction_column: str | None = None,
    score_column: str | None = None,
    multi_label: bool = False,
    threshold: Thresholds | None = None,
    cluster: str | None = None,
    train: str | Path | None = None,
    train_labels: str | Path | None = None,
    gate: bool = False,
    policy: str | Path | None = None,
    baseline: str | Path | None = None,
    notions: str | Sequence[str] | None = None,
    low_light_below: float = LOW_LIGHT_BELOW,
    complex_above: float = COMPLEX_ABOVE,
    canny: tuple[float, float] = _CANNY,
    attributes: Mapping[str, Callable[[Pixels], float] | str | Path | float] | None = None,
    cache: bool = True,
    fast_decode: bool = False,
    images: bool = True,
    seed: int = 0,
) -> Report:
    """Audit a table: a CSV, Parquet or JSON Lines file, a mapping of columns or a data frame.

    Each argument is the ``ifef audit`` flag of its name. Nothing is written without ``out``.
    With ``data``, the images that the table names are measured, and shown in the report.

    >>> table = {"label": [0, 0, 1, 1], "prediction": [0, 1, 1, 1], "site": ["a", "b", "a", "b"]}
    >>> report = audit_predictions(table, by="site")
    >>> report.overall.accuracy.value, report.verdict
    (0.75, 'inconclusive')
    """
    command = command_line("audit", audit_predictions, locals())
    refuse_overwriting_baseline(baseline, out)
    criteria, gated = Criteria.load(policy, baseline, notions), gate or policy is not None
    if out is not None:
        check_audit_folder(Path(out), from_model=data is not None, gated=gated)
    spec = replace(data_spec, label_column=label_column or data_spec.label_column)
    columns = {
        "label_column": spec.label_column,
        "prediction_column": prediction_column,
        "score_column": score_column,
        "file_column": spec.file_column,
    }
    listed = None if classes is None else read_classes(classes)
    table = open_predictions(predictions, *columns.values())
    entries = None if by is None else as_names(by)
    used = [*(entries or ()), *spec.where, *filter(None, columns.values())]
    own = {x: each for x, each in spec.where.items() if data is None or table.find(x)}
    table, doubts = _chosen_rows(table, own, used=used)
    training = None
    if train or train_labels:
        from ifef.workflows.audit.training import TrainingSet

        training = TrainingSet.open(train, train_labels, spec)
    if data is None:
        unused = {
            "labels": spec.labels,
            "name_pattern": spec.name_pattern,
            "low_light_below": low_light_below != LOW_LIGHT_BELOW,
            "complex_above": complex_above != COMPLEX_ABOVE,
            "canny": tuple(canny) != _CANNY,
            "attribute": attributes,
            "fast_decode": fast_decode,
        }
        refuse_flags(as_flags(unused), because="to a table without --data")
    else:
        from ifef.data.attributes.measure import AttributeSettings
        from ifef.workflows.audit.predictions.images import TableImages
        from ifef.workflows.taggers.opening import default_by, with_attributes
        from ifef.workflows.taggers.tagging import with_tags

        settings = AttributeSettings(
            low_light_below=low_light_below,
            complex_above=complex_above,
            canny=cast("tuple[float, float]", tuple(canny)),
        )
        run = RunOptions(cache=cache, fast_decode=fast_decode)
        settings = with_attributes(settings, attributes, run)
        behind = TableImages.open(table, str(data), spec, settings, used=used)
        doubts += behind.doubts
        table, columns["file_column"] = behind.table, behind.file_column
        asked = default_by(settings) if entries is None else entries
        names, cuts = split_cuts(asked, columns=table.names)
        entries = tuple(x for x in asked if not behind.adds(*split_cuts([x], columns=names)[0]))
    if doubts and gated:
        raise InputError(doubts[0].lead, doubts[0].detail)
    several = multi_label or threshold is not None
    of_one: dict[str, object] = {"classes": classes, **columns, "file_column": None}
    if (several or not any(of_one.values())) and (pairs := label_pairs(table, asked=several)):
        of_one |= {"data": data, "train": train, "train_labels": train_labels}
        refuse_flags(as_flags(of_one), because="to a table of several labels")
        found = read_label_tables(
            table,
            pairs,
            by=entries,
            cluster=cluster,
            file_column=spec.file_column,
            threshold=threshold,
        )
        tables = {
            x: with_provenance(_doubting(each, doubts), command=command, seed=seed)
            for x, each in found.items()
        }
        report = criteria.report(tables)
        if out is not None:
            write_audit(Path(out), tables, report, gated=gated)
        return report
    read = partial(read_predictions, table, by=entries, cluster=cluster, **columns)
    evidence = _doubting(_with_order_checked(read(classes=listed), read), doubts)
    if data is not None:
        stated, evidence = evidence.predictions, behind.describe(evidence, names, run, cut=cuts)
        evidence = replace(evidence, by=names, predictions=with_cuts(evidence.predictions, cuts))
        evidence = with_tags(evidence, settings, stated, behind.dataset)
    cluster = cluster_column(
        evidence.cluster or cluster, evidence.predictions, by=evidence.by, source=table.source
    )
    evidence = replace(evidence, cluster=cluster)
    if training is not None:
        from ifef.data.attributes.built_in import attribute_sources
        from ifef.data.attributes.measure import DEFAULT_SETTINGS

        measured = DEFAULT_SETTINGS if data is None else settings
        evidence = training.join(
            evidence,
            None if data is None else behind.dataset,
            lambda dataset: attribute_sources(measured, boxes=dataset.boxes is not None),
            options=RunOptions(cache=cache, fast_decode=fast_decode),
        )
    evidence = inherit_from_audit(evidence, out=out)
    evidence = with_provenance(evidence, command=command, seed=seed)
    report = criteria.report(evidence)
    if out is not None:
        if data is not None and images:
            rows = evidence.conditions.with_samples([each.row for each in report.examples])
            evidence = replace(evidence, pictures=behind.pictures(evidence, rows))
        write_audit(Path(out), evidence, report, gated=gated)
    return report


def _chosen_rows(
    table: Table, where: Mapping[str, Sequence[str]], *, used: Sequence[str]
) -> tuple[Table, list[Remark]]:
    """Return the rows of ``--where``, and a doubt for each column that marks training rows."""
    kept = choose_rows(table, where)
    doubts = prediction_doubts(split_columns(table), kept, used=used, source=table.source)
    return table.take(kept) if where else table, doubts


def _doubting(evidence: Evidence, doubts: Sequence[Remark]) -> Evidence:
    warnings = (*doubts, *evidence.warnings)
    return replace(evidence, warnings=warnings, doubts=(*evidence.doubts, *doubts))


def _with_order_checked(evidence: Evidence, read: Callable[..., Evidence]) -> Evidence:
    """Stop where another ``--classes`` fits far better. Where none could, block a pass."""
    table = evidence.predictions
    if not (reordering := _reordering(table)).is_proven:
        return evidence
    classes, order = table.classes, reordering.apply(table.classes)
    moves = [f"{classes[true]} as {classes[said]}" for true, said in reordering.moves.items()]
    finding = (
        f"The class order does not fit {evidence.run.data or 'the table'}. It reads "
        f"{listing(moves, most=4)}, and another order gets {reordering.gained - reordering.lost:,} "
        f"more of {counted(len(table), 'row')} right."
    )
    mended = False
    with suppress(InputError):
        mended = not _reordering(read(classes=order).predictions).is_proven
    if mended:
        words = json.dumps(order) if any("," in name for name in order) else ",".join(order)
        raise InputError(finding, f"The order that fits is:\n  --classes {shlex.quote(words)}")
    return _doubting(evidence, [Remark(finding, "Check how predictions were given their classes.")])


def _reordering(table: Predictions) -> Reordering:
    return find_reordering(table.y_true, table.y_pred, len(table.classes))
