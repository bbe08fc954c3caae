"""The audit folder: the evidence, stored whole, and the reports made from it."""

import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path

from ifef.audit.report import Report
from ifef.core.errors import InputError
from ifef.core.evidence.conditions import CONDITIONS_FILE, NO_CONDITIONS, Conditions
from ifef.core.evidence.data_spec import DEFAULT_DATA_SPEC, DataSpec
from ifef.core.evidence.evidence import EVIDENCE_FILE, Evidence, Picture, Run, Skipped
from ifef.core.evidence.measurements import Measurements
from ifef.core.evidence.options import ModelSpec, RunOptions
from ifef.core.evidence.parquet import read_stored_predictions, write_predictions
from ifef.core.evidence.stored_detections import DETECTION_FILES, detection_files, read_detections
from ifef.core.storage.folders import Content, check_folder, reading_folder, write_folder
from ifef.core.storage.records import read_record, to_json
from ifef.report.html.audit import render_audit
from ifef.report.junit import render_junit
from ifef.report.markdown.audit import render_summary
from ifef.report.markdown.model_card import render_model_card
from ifef.workflows.overwriting import same_place

EVIDENCE_FORMAT = 2
"""Format 2 adds detectors. An audit of one classifier is format 1, which every release reads."""

_PREDICTIONS, _TRAINING = "predictions.parquet", "training.parquet"
_EXPLANATIONS, _PICTURES = "explanations.npz", "examples.zip"
_RECIPE, _JUNIT = "preprocess.json", "junit.xml"
_REPORTS = ("report.json", "report.html", "summary.md", "model-card.md")
_REMEDY = "Restore the folder, or run the audit again."


@dataclass(frozen=True, kw_only=True)
class _Stored:
    """The content of ``evidence.json``: what ``Evidence`` holds besides its arrays."""

    format: int
    by: tuple[str, ...]
    cluster: str | None
    notions: tuple[str, ...] | None = None
    run: Run
    model_spec: ModelSpec | None = None
    run_options: RunOptions | None = None
    data_spec: DataSpec = DEFAULT_DATA_SPEC
    skipped: tuple[Skipped, ...]
    left_out: tuple[Skipped, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    doubts: tuple[str, ...] = ()
    explained: bool
    detected: bool = False
    conditions: bool = False
    training: bool = False
    pictures: tuple[int, ...]


_APART = {"conditions", "format", "explained", "detected", "training", "pictures"}
_AS_IN_EVIDENCE = {each.name for each in fields(_Stored)} - _APART
_DAMAGE = (OSError, ValueError, LookupError, TypeError, EOFError, zipfile.BadZipFile, zlib.error)


def check_audit_folder(folder: Path, *, from_model: bool, gated: bool) -> None:
    """Refuse a folder that could not take the audit, before the audit is run."""
    names = [EVIDENCE_FILE, CONDITIONS_FILE, _PREDICTIONS, _TRAINING, *_REPORTS]
    names += [_RECIPE, _EXPLANATIONS, _PICTURES, *DETECTION_FILES] if from_model else []
    check_folder(folder, [*names, _JUNIT] if gated else names)


def inherit_from_audit(evidence: Evidence, *, out: str | Path | None) -> Evidence:
    """Give a table that is an audit's ``predictions.parquet`` what that audit knew of its rows.

    Without it, another ``--by`` would forget the lost files that block a pass, and the clusters.
    """
    table = Path(evidence.run.data or "")
    if table.name != _PREDICTIONS or not os.path.lexists(table.with_name(EVIDENCE_FILE)):
        return evidence
    if out is not None and same_place(table.parent, out):
        raise InputError(
            f"This audit would replace the one in {out}, whose predictions it reads.",
            "Choose another --out.",
        )
    stored = read_record(
        _Stored, table.with_name(EVIDENCE_FILE), newest=EVIDENCE_FORMAT, remedy=_REMEDY
    )
    if stored.detected:
        raise InputError(
            f"{table} is from a detector's audit, and lacks its false alarms.",
            "Audit the model again with the other --by. The cache makes that quick.",
        )
    if stored.training and evidence.training is None:
        run = replace(evidence.run, train=stored.run.train, train_labels=stored.run.train_labels)
        evidence = replace(evidence, run=run, training=load_evidence(table.parent).training)
    if stored.conditions and not evidence.conditions:
        old, rows = load_evidence(table.parent), evidence.predictions
        # They hold row and class numbers, which --where and --classes change.
        if (len(old.predictions), old.predictions.classes) == (len(rows), rows.classes):
            evidence = replace(evidence, conditions=old.conditions)
    free = {*evidence.predictions.attributes, *evidence.predictions.scores} - {*evidence.by}
    return replace(
        evidence,
        skipped=(*stored.skipped, *evidence.skipped),
        left_out=stored.left_out,
        doubts=(*stored.doubts, *evidence.doubts),
        warnings=tuple(dict.fromkeys((*stored.warnings, *evidence.warnings))),
        cluster=evidence.cluster or (stored.cluster if stored.cluster in free else None),
    )


def write_audit(folder: Path, evidence: Evidence, report: Report, *, gated: bool = False) -> None:
    """Replace the audit in ``folder``, all at once or not at all."""
    evidence = replace(evidence, notions=tuple(report.notions))
    stored = _Stored(
        **{name: getattr(evidence, name) for name in _AS_IN_EVIDENCE},
        format=1 if evidence.detections is None else EVIDENCE_FORMAT,
        explained=evidence.explanations is not None,
        conditions=bool(evidence.conditions),
        detected=evidence.detections is not None,
        training=evidence.training is not None,
        pictures=tuple(evidence.pictures),
    )
    page = render_audit(report, evidence.pictures)
    renderings = (to_json(report), page, render_summary(report), render_model_card(report))
    files: dict[str, Content] = {
        EVIDENCE_FILE: to_json(stored),
        _PREDICTIONS: partial(write_predictions, evidence.predictions),
        **dict(zip(_REPORTS, renderings, strict=True)),
    }
    if evidence.run.preprocess is not None:
        files[_RECIPE] = json.dumps(evidence.run.preprocess, indent=2) + "\n"
    if evidence.explanations is not None:
        files[_EXPLANATIONS] = evidence.explanations.to_bytes()
    if evidence.conditions:
        files[CONDITIONS_FILE] = evidence.conditions.to_bytes()
    if evidence.detections is not None:
        files |= detection_files(evidence.detections)
    if evidence.training is not None:
        files[_TRAINING] = partial(write_predictions, evidence.training)
    if evidence.pictures:
        files[_PICTURES] = partial(_write_pictures, evidence.pictures)
    if gated:
        files[_JUNIT] = render_junit(report)
    write_folder(folder, files)


def load_evidence(folder: str | Path) -> Evidence:
    """Open an audit folder."""
    try:
        return _load(Path(folder))
    except OSError as error:
        raise InputError(
            f"Cannot read {folder}: {error.strerror}.", "Check the path and its permissions."
        ) from error


def _load(folder: Path) -> Evidence:
    if not folder.is_dir():
        problem = "is a file" if folder.exists() else "does not exist"
        raise InputError(f"{folder} {problem}.", "Give the folder that ifef audit --out wrote.")
    with reading_folder(folder) as path_of:
        if not path_of(EVIDENCE_FILE).exists():
            raise InputError(
                f"{folder} is not an audit: it has no {EVIDENCE_FILE}.",
                "Give the whole folder that ifef audit --out wrote.",
            )
        stored = read_record(
            _Stored, path_of(EVIDENCE_FILE), newest=EVIDENCE_FORMAT, remedy=_REMEDY
        )
        path = path_of(_PREDICTIONS)
        try:
            predictions = read_stored_predictions(path, remedy=_REMEDY)
            path = path_of(_TRAINING)
            training = read_stored_predictions(path, remedy=_REMEDY) if stored.training else None
            path = path_of(CONDITIONS_FILE)
            conditions = Conditions.read(path) if stored.conditions else NO_CONDITIONS
            path = path_of(_EXPLANATIONS)
            explanations = Measurements.read(path) if stored.explained else None
            path = path_of(_PICTURES)
            pictures = _read_pictures(path, stored.pictures) if stored.pictures else {}
            path = Path(" or ".join(str(path_of(name)) for name in DETECTION_FILES))
            detections = read_detections(path_of, remedy=_REMEDY) if stored.detected else None
        except _DAMAGE as error:
            raise InputError(f"{path} is missing or damaged ({error}).", f"{_REMEDY}") from error
    return Evidence(
        predictions=predictions,
        **{name: getattr(stored, name) for name in _AS_IN_EVIDENCE},
        detections=detections,
        conditions=conditions,
        training=training,
        explanations=explanations,
        pictures=pictures,
    )


def _write_pictures(pictures: Mapping[int, Picture], path: Path) -> None:
    with zipfile.ZipFile(path, "w") as archive:
        for row, picture in pictures.items():
            archive.writestr(f"{row}.jpg", picture.photo)
            if picture.overlay is not None:
                archive.writestr(f"{row}-overlay.jpg", picture.overlay)


def _read_pictures(path: Path, rows: tuple[int, ...]) -> dict[int, Picture]:
    with zipfile.ZipFile(path) as archive:
        images = {name: archive.read(name) for name in archive.namelist()}
    return {row: Picture(images[f"{row}.jpg"], images.get(f"{row}-overlay.jpg")) for row in rows}
