"""Photos with their found, missed and false boxes drawn on them."""

from collections.abc import Sequence

import cv2
import numpy as np

from ifef.core.arrays import Floats, Pixels
from ifef.core.errors import describe
from ifef.core.evidence.detections import FOUND
from ifef.core.evidence.evidence import Evidence, Picture
from ifef.core.formatting import counted
from ifef.core.parallel import available_cores, in_threads
from ifef.core.progress import log, track
from ifef.data.datasets import Dataset
from ifef.data.images.decode import UnreadableImageError
from ifef.data.images.thumbnails import (
    MOST_PICTURES,
    PHOTO_SIDE,
    TOTAL_BYTES,
    encode_jpeg,
    thumbnail,
)
from ifef.workflows.tasks.detection.photos import photo_reader

_BLUE, _ORANGE, _YELLOW, _GREY = (86, 180, 255), (255, 94, 30), (255, 235, 60), (170, 170, 170)
"""Found, not found, false and ignored. The first three differ in weight and dashes too."""
_DASH = 6


def draw_pictures(dataset: Dataset, evidence: Evidence, keys: Sequence[int]) -> dict[int, Picture]:
    """Return a JPEG for the first keys. A key is a row, or ``~photo`` for a photo as a whole.

    A row's own object is drawn thickest. A photo that cannot be read is left out with a warning.
    """
    detections = evidence.detections
    assert detections is not None
    keys = list(dict.fromkeys(map(int, keys)))[:MOST_PICTURES]
    objects, alarms = detections.counted, detections.false_alarms
    ignored = detections.objects.take(detections.objects.ignored)
    read = photo_reader(dataset, detections.photos, at_least=PHOTO_SIDE)
    by_photo: dict[int, list[int]] = {}
    for key in keys:
        by_photo.setdefault(~key if key < 0 else int(objects.photos[key]), []).append(key)
    failures = []

    def work(photo: int) -> dict[int, Picture]:
        try:
            canvas = thumbnail(read(photo), PHOTO_SIDE)
        except UnreadableImageError as error:
            failures.append(describe(error))
            return {}
        for corners in ignored.corners[ignored.photos == photo]:
            _outline(canvas, corners, _GREY, 1)
        rows = np.flatnonzero(objects.photos == photo).tolist()
        colours = {row: _BLUE if detections.fates[row] == FOUND else _ORANGE for row in rows}
        for row, colour in colours.items():
            _outline(canvas, objects.corners[row], colour, 2 if colour == _BLUE else 3)
        for corners in alarms.corners[alarms.photos == photo]:
            _outline(canvas, corners, _YELLOW, 2, dashed=True)
        pictures = {}
        for key in by_photo[photo]:
            marked = canvas.copy()
            if key >= 0:
                _outline(marked, objects.corners[key], (255, 255, 255), 7)
                _outline(marked, objects.corners[key], colours[key], 3)
            pictures[key] = Picture(encode_jpeg(marked, TOTAL_BYTES // len(keys)))
        return pictures

    found: dict[int, Picture] = {}
    with track("Picturing examples", len(keys)) as advance:
        for part in in_threads(work, by_photo, threads=available_cores()):
            found |= part
            advance(len(part))
    if failures:
        log.warning(
            "The pictures of %s are missing. %s", counted(len(failures), "photo"), failures[0]
        )
    return {key: found[key] for key in keys if key in found}


def _outline(
    canvas: Pixels, corners: Floats, colour: tuple[int, ...], weight: int, *, dashed: bool = False
) -> None:
    last = np.array(canvas.shape[1::-1] * 2) - 1
    left, top, right, bottom = np.rint(corners.clip(0, 1) * last).astype(int).tolist()
    if not dashed:
        cv2.rectangle(canvas, (left, top), (right, bottom), colour, weight)
        return
    across, down = (
        [(at, min(at + _DASH - 1, stop)) for at in range(start, stop + 1, 2 * _DASH)]
        for start, stop in ((left, right), (top, bottom))
    )
    dashes = [((a, y), (b, y)) for a, b in across for y in (top, bottom)]
    dashes += [((x, a), (x, b)) for a, b in down for x in (left, right)]
    cv2.polylines(canvas, list(np.array(dashes, dtype=np.int32)), False, colour, weight)
