"""The files in which an audit folder keeps a detector's photos and boxes."""

from collections.abc import Callable
from dataclasses import fields
from functools import partial
from pathlib import Path

import numpy as np

from ifef.core.evidence.detections import Detected, Detections, MatchRule, Objects
from ifef.core.evidence.parquet import read_stored_predictions, write_predictions
from ifef.core.storage.folders import Content
from ifef.core.storage.records import check_format

DETECTION_FILES = _PHOTOS, _BOXES = "photos.parquet", "boxes.npz"
_FORMAT = 1


def detection_files(detections: Detections) -> dict[str, Content]:
    """Return the content of ``DETECTION_FILES``."""
    return {
        _PHOTOS: partial(write_predictions, detections.photos),
        _BOXES: partial(_write_boxes, detections),
    }


def _write_boxes(detections: Detections, path: Path) -> None:
    parts = {name: vars(getattr(detections, name)) for name in ("rule", "objects", "detected")}
    arrays = {f"{name}.{key}": part[key] for name, part in parts.items() for key in part}
    arrays |= {"format": _FORMAT, "fates": detections.fates, "outcomes": detections.outcomes}
    with path.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)


def read_detections(path_of: Callable[[str], Path], *, remedy: str) -> Detections:
    """Read what ``detection_files`` wrote, given where each file is."""
    photos, path = read_stored_predictions(path_of(_PHOTOS), remedy=remedy), path_of(_BOXES)
    with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as stored:
        check_format({"format": int(stored["format"])}, newest=_FORMAT, source=path, remedy=remedy)
        return Detections(
            rule=MatchRule(**{x.name: float(stored[f"rule.{x.name}"]) for x in fields(MatchRule)}),
            photos=photos,
            objects=Objects(*(stored[f"objects.{each.name}"] for each in fields(Objects))),
            fates=stored["fates"],
            detected=Detected(*(stored[f"detected.{each.name}"] for each in fields(Detected))),
            outcomes=stored["outcomes"],
        )
