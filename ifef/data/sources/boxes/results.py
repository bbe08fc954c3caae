"""A COCO results file: the boxes that a detector gave, as a list of JSON objects."""

import hashlib
import posixpath
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ifef.core.errors import InputError
from ifef.core.evidence.detections import Detected
from ifef.core.formatting import counted
from ifef.core.storage.records import from_plain
from ifef.data.limits import MAX_TABLE_BYTES
from ifef.data.names import natural_key
from ifef.data.sources.boxes.annotations import Annotated, Annotations
from ifef.data.sources.boxes.coco import ENDINGS
from ifef.data.text import decode_text, parse_json, read_payload

_REMEDY = 'Give a list of {"image_id", "category_id", "bbox": [left, top, width, height], "score"}.'
_HEAD = 4096


@dataclass(frozen=True)
class _Result:
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]
    score: float


@dataclass(frozen=True)
class _File:
    results: list[_Result]


@dataclass(frozen=True, eq=False)
class Results:
    """A file's boxes, in pixels, by their place in the annotations' photos and in ``ids``."""

    boxes: Detected
    ids: tuple[str, ...]
    """The categories."""
    sha256: str
    warnings: tuple[str, ...]


def is_results_file(path: str | Path) -> bool:
    """Whether a file is JSON that starts as a list of boxes does."""
    if not str(path).lower().endswith(ENDINGS):
        return False
    head = read_payload(path, limit=MAX_TABLE_BYTES)[:_HEAD].replace(b"\0", b"")
    return b'"bbox"' in head and b'"image_id"' in head


def read_results(path: Path, annotations: Annotations) -> Results:
    """Read the boxes of the annotated photos. A photo with no id goes by its name's stem."""
    payload = read_payload(path, limit=MAX_TABLE_BYTES)
    plain = parse_json(decode_text(payload, source=path)[0], source=path)
    # Some tools write results as the annotations of a whole COCO file.
    plain = plain.get("annotations") if isinstance(plain, dict) else plain
    if not isinstance(plain, list) or not plain:
        raise InputError(f"{path} is neither an ONNX model nor a list of detected boxes.", _REMEDY)
    results = from_plain(_File, {"results": plain}, source=path, remedy=_REMEDY).results
    boxes = np.array([each.bbox for each in results], dtype=np.float64)
    scores = np.array([each.score for each in results], dtype=np.float64)
    valid = np.isfinite(boxes).all(axis=1) & (boxes[:, 2:] >= 0).all(axis=1)
    if not (valid := valid & (scores >= 0) & (scores <= 1)).all():
        raise InputError(
            f"In {path}, results.{valid.argmin()} has a score outside 0-1, or a bbox that is not "
            "finite or has a negative side.",
            _REMEDY,
        )
    place = _places(annotations.photos)
    photos = np.array([place.get(str(each.image_id), -1) for each in results])
    unknown = [each.image_id for each, at in zip(results, photos, strict=True) if at < 0]
    problem = f"{counted(len(unknown), 'box', 'boxes')} of {path} on photos that are not in "
    problem += f"{annotations.source}, such as image_id {''.join(map(str, unknown[:1]))}."
    if len(unknown) == len(results):
        raise InputError(f"There are only {problem}", "Give the annotations of the same photos.")
    ids = sorted({str(each.category_id) for each in results}, key=natural_key)
    code = {key: at for at, key in enumerate(ids)}
    classes = np.array([code[str(each.category_id)] for each in results])
    corners = np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])
    return Results(
        Detected(photos, classes, corners, scores).take(photos >= 0),
        tuple(ids),
        hashlib.sha256(payload).hexdigest(),
        (f"Left out: {problem}",) * bool(unknown),
    )


def _places(photos: Sequence[Annotated]) -> dict[str, int]:
    """Return each photo's place by its id or else, as Ultralytics numbers them, by its name."""
    places: dict[str, int] = {}
    for at, photo in enumerate(photos):
        name = posixpath.basename(photo.file)
        stem = posixpath.splitext(name)[0]
        places |= dict.fromkeys((photo.file, name, *[stem] * (not stem.isdecimal())), at)
        if photo.id is None and stem.isdecimal():
            places |= dict.fromkeys((stem, stem.lstrip("0") or "0"), at)
    return places | {photo.id: at for at, photo in enumerate(photos) if photo.id is not None}
