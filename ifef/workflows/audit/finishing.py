"""From an audit's tables to its report and its folder."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from ifef.audit.joint_report import table_to_explain
from ifef.audit.report import Report
from ifef.core.evidence.evidence import Tables
from ifef.data.images.thumbnails import MOST_PICTURES
from ifef.inference.runners.classifier import Classifier
from ifef.workflows.arguments import refuse_flags
from ifef.workflows.criteria import Criteria
from ifef.workflows.provenance import with_provenance
from ifef.workflows.scoring import ModelOptions
from ifef.workflows.tasks.heads.labels import SeveralLabels
from ifef.workflows.tasks.heads.subject import SeveralHeads
from ifef.workflows.tasks.subject import Subject

_FEWEST_PICTURES = 6


def open_training(
    train: str | Path | None, labels: str | Path | None, subject: Subject, options: ModelOptions
) -> Callable[[Tables], Tables]:
    """Open the training set, before the long work. Return what joins it to an audit's tables."""
    if not train and not labels:
        return lambda tables: tables
    from ifef.workflows.audit.training import TrainingSet

    flags = {"--train": train, "--train-labels": labels}
    if not isinstance(subject.runner, Classifier):
        refuse_flags(flags, because="to a detector")
    dataset, columns = subject.dataset, {"": subject.dataset.spec.label_column}
    if isinstance(subject, SeveralHeads):
        columns = {name: each.head.column for name, each in subject.heads.items()}
    if isinstance(subject, SeveralLabels) and any(name != columns[name] for name in columns):
        refuse_flags(flags, because="to lists of labels, only to a column for each label")
    spec = replace(dataset.spec, label_column=next(iter(columns.values())))
    training = TrainingSet.open(train, labels, spec)
    return lambda tables: {
        name: training.join(
            table, dataset, options.sources, label_column=columns[name] if name else None
        )
        for name, table in tables.items()
    }


def with_run(
    tables: Tables, subject: Subject, criteria: Criteria, command: tuple[str, ...]
) -> Tables:
    """Record the command and, where a rule limits it, the model's speed."""
    facts: dict[str, object] = {"command": command}
    if criteria.policy.needs("timing") and subject.runner is not None:
        from ifef.inference.timing.speed import with_speed

        timed = with_speed(next(iter(tables.values())), subject.runner).run
        facts |= {"latency_ms": timed.latency_ms, "throughput": timed.throughput}
    return {name: with_provenance(table, **facts) for name, table in tables.items()}


def explained(tables: Tables, subject: Subject, criteria: Criteria, *, per_cell: int) -> Tables:
    """Explain the table that decides. Each other one would cost as much again."""
    name = table_to_explain(tables, criteria.policy)
    measured = subject.explain(tables[name], per_cell=per_cell)
    return tables | {name: replace(tables[name], explanations=measured)}


def pictured(tables: Tables, subject: Subject, report: Report, *, overlays: bool) -> Tables:
    """Picture the examples of the report's own table, and the first few of any other."""
    shown = report.head.name if report.head else ""
    pictures = {shown: subject.pictures(tables[shown], report, overlays=overlays)}
    few = max(MOST_PICTURES // 2 // len(tables), _FEWEST_PICTURES)
    for own in report.heads:
        if own.head is not None and own.head.name != shown:
            first = replace(own, examples=own.examples[:few])
            pictures[own.head.name] = subject.pictures(tables[own.head.name], first, overlays=False)
    return {name: replace(table, pictures=pictures[name]) for name, table in tables.items()}
