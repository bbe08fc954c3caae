"""The files in which an audit folder keeps one table, with all that is known of it."""

import zipfile
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path

from ifef.core.errors import InputError
from ifef.core.evidence.conditions import CONDITIONS_FILE, NO_CONDITIONS, Conditions
from ifef.core.evidence.data_spec import DEFAULT_DATA_SPEC, DataSpec
from ifef.core.evidence.evidence import EVIDENCE_FILE, Evidence, Picture, Run, Skipped
from ifef.core.evidence.heads import Head
from ifef.core.evidence.measurements import Measurements
from ifef.core.evidence.options import ModelSpec, RunOptions
from ifef.core.evidence.parquet import read_stored_predictions, write_predictions
from ifef.core.evidence.stored_detections import DETECTION_FILES, detection_files, read_detections
from ifef.core.storage.folders import Content
from ifef.core.storage.records import read_record, to_json

EVIDENCE_FORMAT = 2
"""Format 2 adds detectors, heads and labels. One classifier's audit stays in format 1."""
REMEDY = "Restore the folder, or run the audit again."

PREDICTIONS_FILE, _TRAINING = "predictions.parquet", "training.parquet"
_EXPLANATIONS, _PICTURES = "explanations.npz", "examples.zip"
TABLE_FILES = (EVIDENCE_FILE, PREDICTIONS_FILE, CONDITIONS_FILE, _TRAINING)
IMAGE_FILES = (_EXPLANATIONS, _PICTURES, *DETECTION_FILES)
"""Only an audit that had the images can have these."""


@dataclass(frozen=True, kw_only=True)
class _Stored:
    """The content of ``evidence.json``: what ``Evidence`` holds besides its arrays."""

    format: int
    by: tuple[str, ...]
    cluster: str | None
    notions: tuple[str, ...] | None = None
    run: Run
    head: Head | None = None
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


def table_files(evidence: Evidence) -> dict[str, Content]:
    """Return the files by name."""
    stored = _Stored(
        **{name: getattr(evidence, name) for name in _AS_IN_EVIDENCE},
        format=1 if evidence.detections is None and evidence.head is None else EVIDENCE_FORMAT,
        explained=evidence.explanations is not None,
        conditions=bool(evidence.conditions),
        detected=evidence.detections is not None,
        training=evidence.training is not None,
        pictures=tuple(evidence.pictures),
    )
    files: dict[str, Content] = {
        EVIDENCE_FILE: to_json(stored),
        PREDICTIONS_FILE: partial(write_predictions, evidence.predictions),
    }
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
    return files


def read_table(path_of: Callable[[str], Path]) -> Evidence:
    """Read what ``table_files`` returned, given where each file is."""
    stored = read_record(_Stored, path_of(EVIDENCE_FILE), newest=EVIDENCE_FORMAT, remedy=REMEDY)
    path = path_of(PREDICTIONS_FILE)
    try:
        predictions = read_stored_predictions(path, remedy=REMEDY)
        path = path_of(_TRAINING)
        training = read_stored_predictions(path, remedy=REMEDY) if stored.training else None
        path = path_of(CONDITIONS_FILE)
        conditions = Conditions.read(path) if stored.conditions else NO_CONDITIONS
        path = path_of(_EXPLANATIONS)
        explanations = Measurements.read(path) if stored.explained else None
        path = path_of(_PICTURES)
        pictures = _read_pictures(path, stored.pictures) if stored.pictures else {}
        path = Path(" or ".join(str(path_of(name)) for name in DETECTION_FILES))
        detections = read_detections(path_of, remedy=REMEDY) if stored.detected else None
    except _DAMAGE as error:
        raise InputError(f"{path} is missing or damaged ({error}).", REMEDY) from error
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
