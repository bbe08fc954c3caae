"""The audit folder: the evidence, stored whole, and the reports made from it.

With several heads or labels, ``evidence.json`` only lists them, and each has files of its own.
"""

import json
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from ifef.audit.report import Report
from ifef.core.errors import InputError
from ifef.core.evidence.evidence import EVIDENCE_FILE, Evidence, Tables, as_tables
from ifef.core.evidence.heads import file_prefix
from ifef.core.formatting import listing
from ifef.core.storage.folders import Content, check_folder, reading_folder, write_folder
from ifef.core.storage.records import read_record, to_json
from ifef.report.html.audit import render_audit
from ifef.report.junit import render_junit
from ifef.report.markdown.audit import render_summary
from ifef.report.markdown.model_card import render_model_card
from ifef.workflows.arguments import choose
from ifef.workflows.overwriting import same_place
from ifef.workflows.stored_table import (
    EVIDENCE_FORMAT,
    IMAGE_FILES,
    PREDICTIONS_FILE,
    REMEDY,
    TABLE_FILES,
    read_table,
    table_files,
)

_RECIPE, _JUNIT = "preprocess.json", "junit.xml"
_REPORTS = ("report.json", "report.html", "summary.md", "model-card.md")


@dataclass(frozen=True)
class _Index:
    format: int
    heads: tuple[str, ...] = ()


def check_audit_folder(folder: Path, *, from_model: bool, gated: bool) -> None:
    """Refuse a folder that could not take the audit, before the audit is run."""
    names = [*TABLE_FILES, *_REPORTS, *([_RECIPE, *IMAGE_FILES] if from_model else [])]
    check_folder(folder, [*names, _JUNIT] if gated else names)


def inherit_from_audit(evidence: Evidence, *, out: str | Path | None) -> Evidence:
    """Give a table that is an audit's ``predictions.parquet`` what that audit knew of its rows.

    Without it, another ``--by`` would forget the lost files that block a pass, and the clusters.
    """
    table, rows = Path(evidence.run.data or ""), evidence.predictions
    prefix = table.name.removesuffix(PREDICTIONS_FILE)
    if prefix == table.name or not os.path.lexists(table.with_name(prefix + EVIDENCE_FILE)):
        return evidence
    if out is not None and same_place(table.parent, out):
        raise InputError(
            f"This audit would replace the one in {out}, whose predictions it reads.",
            "Choose another --out.",
        )
    old = read_table(lambda name: table.with_name(prefix + name))
    if old.detections is not None:
        raise InputError(
            f"{table} is from a detector's audit, and lacks its false alarms.",
            "Audit the model again with the other --by. The cache makes that quick.",
        )
    same_classes = old.predictions.classes == rows.classes
    if old.head is not None and not same_classes:
        raise InputError(
            f"{table} is of {old.head.name}, with its classes.", "Leave out --classes."
        )
    if old.training is not None and evidence.training is None:
        run = replace(evidence.run, train=old.run.train, train_labels=old.run.train_labels)
        evidence = replace(evidence, run=run, training=old.training)
    # They hold row and class numbers, which --where and --classes change.
    if not evidence.conditions and same_classes and len(old.predictions) == len(rows):
        evidence = replace(evidence, conditions=old.conditions)
    free = {*rows.attributes, *rows.scores} - {*evidence.by}
    return replace(
        evidence,
        head=old.head,
        skipped=(*old.skipped, *evidence.skipped),
        left_out=old.left_out,
        doubts=(*old.doubts, *evidence.doubts),
        warnings=tuple(dict.fromkeys((*old.warnings, *evidence.warnings))),
        cluster=evidence.cluster or (old.cluster if old.cluster in free else None),
    )


def write_audit(
    folder: Path, evidence: Evidence | Tables, report: Report, *, gated: bool = False
) -> None:
    """Replace the audit in ``folder``, all at once or not at all."""
    tables = as_tables(evidence)
    shown = tables[report.head.name if report.head else ""]
    placed = report.at(folder)
    page = render_audit(placed, shown.pictures)
    renderings = (to_json(report), page, render_summary(placed), render_model_card(placed))
    files: dict[str, Content] = dict(zip(_REPORTS, renderings, strict=True))
    for place, (name, table) in enumerate(tables.items()):
        prefix = file_prefix(place, name) if name else ""
        stored = table_files(replace(table, notions=tuple(report.notions)))
        files |= {prefix + file: content for file, content in stored.items()}
    for own in placed.heads:
        if own.head is not None and own.head.page not in files:
            files[own.head.page] = render_audit(own, tables[own.head.name].pictures)
    if report.heads:
        files[EVIDENCE_FILE] = to_json(_Index(EVIDENCE_FORMAT, tuple(tables)))
    if shown.run.preprocess is not None:
        files[_RECIPE] = json.dumps(shown.run.preprocess, indent=2) + "\n"
    if gated:
        files[_JUNIT] = render_junit(report)
    write_folder(folder, files)


def load_evidence(folder: str | Path, *, head: str | None = None) -> Evidence:
    """Open an audit of one table. Of several heads, ``head`` opens one as a plain classifier's."""
    tables = load_tables(folder)
    if "" in tables:
        if head is not None:
            raise InputError(f"{folder} is an audit of one head.", "Leave out --head.")
        return tables[""]
    heads = [each.head for each in tables.values() if each.head]
    plain = [each.name for each in heads if not each.is_label and not each.within_one]
    if head is not None and (name := choose(head, list(tables), kind="head")) in plain:
        return replace(tables[name], head=None)
    first = folder / Path(file_prefix(0, heads[0].name) + PREDICTIONS_FILE)
    raise InputError(
        f"{folder} is an audit of {listing(tables, most=4)}, and this needs one classifier that "
        "predicts its likeliest class.",
        f"Where the command has --head, name one of: {listing(plain)}. Else audit it alone, with "
        "--output and --label-column."
        if plain
        else f"A command that reads a table can be given one of its own, such as {first}.",
    )


def load_tables(folder: str | Path) -> Tables:
    """Open an audit folder."""
    try:
        return _load(Path(folder))
    except OSError as error:
        raise InputError(
            f"Cannot read {folder}: {error.strerror}.", "Check the path and its permissions."
        ) from error


def _load(folder: Path) -> Tables:
    if not folder.is_dir():
        problem = "is a file" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {problem}.", "Give the folder that ifef audit --out wrote.")
    with reading_folder(folder) as path_of:
        if not path_of(EVIDENCE_FILE).exists():
            raise InputError(
                f"{folder} is not an audit: it has no {EVIDENCE_FILE}.",
                "Give the whole folder that ifef audit --out wrote.",
            )
        index = read_record(_Index, path_of(EVIDENCE_FILE), newest=EVIDENCE_FORMAT, remedy=REMEDY)
        tables = {name: _head(path_of, at, name) for at, name in enumerate(index.heads)}
        return tables or {"": read_table(path_of)}


def _head(path_of: Callable[[str], Path], place: int, name: str) -> Evidence:
    prefix = file_prefix(place, name)
    table = read_table(lambda file: path_of(prefix + file))
    if table.head is None or table.head.name != name:
        raise InputError(f"{path_of(prefix + EVIDENCE_FILE)} is not of {name}.", REMEDY)
    return table
