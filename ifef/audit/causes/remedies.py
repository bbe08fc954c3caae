"""The next step that matches each cause, with a command that takes it."""

import re
import shlex
from dataclasses import replace

import numpy as np

from ifef.audit.causes.case import Case
from ifef.audit.causes.result import AUDIT_DIR, Cause
from ifef.core.evidence.evidence import Evidence
from ifef.core.formatting import counted

_FEWEST_TO_FIT = 60


def in_folder(command: str | None, folder: object) -> str | None:
    """Put an audit's folder into a command.

    >>> in_folder("ifef audit --predictions AUDIT_DIR/predictions.parquet", "my report")
    "ifef audit --predictions 'my report/predictions.parquet'"
    """
    if command is None:
        return None
    place = f"./{folder}" if str(folder).startswith("-") else str(folder)
    words = (
        re.sub(rf"^{AUDIT_DIR}(?=/|$)", lambda _: place, word) for word in shlex.split(command)
    )
    return shlex.join(words)


def can_refit(evidence: Evidence) -> bool:
    """Whether ``ifef mitigate`` can give the audited model a new head."""
    table, run = evidence.predictions, evidence.run
    if run.model is None or not _can_mitigate(evidence):
        return False
    return bool(run.train or np.bincount(table.y_true, minlength=len(table.classes)).all())


def _can_mitigate(evidence: Evidence) -> bool:
    enough = len(evidence.predictions) >= _FEWEST_TO_FIT
    head = evidence.head
    plain = evidence.detections is None and not (head and (head.is_label or head.within_one))
    return enough and plain and bool(evidence.by)


def _mitigate(evidence: Evidence, *words: str) -> str:
    head = ("--head", evidence.head.name) if evidence.head else ()
    return shlex.join(["ifef", "mitigate", AUDIT_DIR, *head, *words])


def mitigate_command(evidence: Evidence, *more: str) -> str | None:
    """Return the command that refits the model or, short of that, fits a post-processor."""
    if not can_refit(evidence):
        return _thresholds_command(evidence)
    run, words = evidence.run, []
    if run.train:
        words += ["--train", run.train]
        words += ["--train-labels", run.train_labels] if run.train_labels else []
    return _mitigate(evidence, *words, *more)


def _thresholds_command(evidence: Evidence) -> str | None:
    return _mitigate(evidence, "--method", "randomised") if _can_mitigate(evidence) else None


def with_remedy(cause: Cause, case: Case) -> Cause:
    """Add the next step to a supported cause, and to an open one that a step would settle."""
    settles = cause.status == "undecided" and (cause.column or cause.examples)
    if cause.status != "supported" and not settles:
        return cause
    step, command = _remedy(cause, case)
    return replace(cause, next_step=step, command=command)


def _remedy(cause: Cause, case: Case) -> tuple[str, str | None]:
    evidence, these = case.evidence, case.subject[0].lower() + case.subject[1:]
    refit, command = can_refit(evidence), mitigate_command(evidence)
    meanwhile = " Meanwhile, try a post-processor." * (command is not None)
    match cause.name:
        case "scarcity" if refit:
            return f"Refit the model's head, or add training {these}.", command
        case "scarcity":
            return f"Add training {these}, and train again.{meanwhile}", command
        case "shortcut" if refit:
            return "Refit the model's head with each class weighing alike in each group.", command
        case "shortcut":
            return f"Train again with each class weighing alike in each group.{meanwhile}", command
        case "condition" if refit:
            step = "Refit on a backbone that copes with this condition, or train on edited copies."
            return step, mitigate_command(evidence, "--backbone", "dinov2-small")
        case "condition":
            return "Train again with copies of the photos that are edited likewise.", None
        case "attribute":
            return _audit_by(cause.column or "", case)
        case "operating_point" if refit:
            return "Refit the model's head, which moves its thresholds.", command
        case "operating_point" if evidence.head and evidence.head.is_label:
            return "Try another --threshold for this label, or one for each group.", None
        case "operating_point":
            return "Fit a threshold for each group. That needs no training.", command
    listed = counted(len(cause.examples), case.noun)
    step = f"Check the labels of the {listed} that the report lists, and audit again."
    again = evidence.run.command
    return step, shlex.join(again) if {"--model", "--predictions"} & set(again) else None


def _audit_by(column: str, case: Case) -> tuple[str, str | None]:
    step = f"Audit by {column}, to see which of the two the errors follow."
    names = [*case.columns, column]
    # Such an audit's table is not the whole of it.
    partial = case.evidence.detections is not None or case.evidence.head is not None
    if partial or any({",", ":"} & set(name) for name in names):
        return step, None
    out = "ifef-report-by-" + re.sub(r"\W+", "-", column).strip("-")
    table = f"{AUDIT_DIR}/predictions.parquet"
    words = ["ifef", "audit", "--predictions", table, "--by", ",".join(names), "--out", out]
    return step, shlex.join(words)
