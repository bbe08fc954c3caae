"""Audit predictions that another system made."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ifef.audit.report import Report
from ifef.data.classes.lists import read_classes
from ifef.data.predictions import read_predictions
from ifef.workflows.arguments import as_names
from ifef.workflows.audit.criteria import Criteria, cluster_column
from ifef.workflows.audit_folder import check_audit_folder, inherit_from_audit, write_audit
from ifef.workflows.overwriting import refuse_overwriting_baseline
from ifef.workflows.provenance import command_line, with_provenance


def audit_predictions(
    predictions: Any,
    *,
    by: str | Sequence[str] | None = None,
    out: str | Path | None = None,
    classes: str | Path | Sequence[str] | None = None,
    label_column: str | None = None,
    prediction_column: str | None = None,
    score_column: str | None = None,
    cluster: str | None = None,
    gate: bool = False,
    policy: str | Path | None = None,
    baseline: str | Path | None = None,
    notions: str | Sequence[str] | None = None,
    seed: int = 0,
) -> Report:
    """Audit a table: a CSV, Parquet or JSON Lines file, a mapping of columns or a data frame.

    Each argument is the ``ifef audit`` flag of its name. Nothing is written without ``out``.

    >>> table = {"label": [0, 0, 1, 1], "prediction": [0, 1, 1, 1], "site": ["a", "b", "a", "b"]}
    >>> report = audit_predictions(table, by="site")
    >>> report.overall.accuracy.value, report.verdict
    (0.75, 'inconclusive')
    """
    command = command_line("audit", audit_predictions, locals())
    refuse_overwriting_baseline(baseline, out)
    criteria, gated = Criteria.load(policy, baseline, notions), gate or policy is not None
    if out is not None:
        check_audit_folder(Path(out), from_model=False, gated=gated)
    evidence = read_predictions(
        predictions,
        by=None if by is None else as_names(by),
        classes=None if classes is None else read_classes(classes),
        label_column=label_column,
        prediction_column=prediction_column,
        score_column=score_column,
    )
    cluster = cluster_column(
        cluster, evidence.predictions, by=evidence.by, source=evidence.run.data or "The table"
    )
    evidence = inherit_from_audit(replace(evidence, cluster=cluster), out=out)
    evidence = with_provenance(evidence, command=command, seed=seed)
    report = criteria.report(evidence)
    if out is not None:
        write_audit(Path(out), evidence, report, gated=gated)
    return report
