"""Matching the objects of two detectors' audits, and comparing their false alarms."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from ifef.core.arrays import Ints
from ifef.core.errors import InputError
from ifef.core.evidence.detections import Detected, Detections
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import Predictions
from ifef.core.remarks import Remark
from ifef.stats.boxes import match_boxes
from ifef.stats.intervals import ALPHA

_SAME_OBJECT = 0.8
"""The IoU that a box keeps when it is rounded to another format's pixels, unless it is tiny."""


@dataclass(frozen=True, eq=False)
class PairedObjects:
    """What two audits of detectors share."""

    rows: tuple[Ints, Ints]
    """Each shared object's row, before and after."""
    same: bool
    """Whether both gave the very same boxes, and are judged by one rule."""
    warnings: tuple[str, ...]


def pair_detectors(
    before: Evidence,
    after: Evidence,
    match_photos: Callable[[Predictions, Predictions], tuple[Ints, Ints]],
) -> PairedObjects | None:
    """Pair objects of one class with one box on one photo. Return None for classifiers."""
    old, new = before.detections, after.detections
    if old is None and new is None:
        return None
    if old is None or new is None:
        raise InputError(
            "One audit is of a detector and the other is not, so their rows cannot be paired.",
            "Compare two detectors, or two classifiers.",
        )
    if old.rule.iou != new.rule.iou:
        raise InputError(
            f"The earlier audit finds an object at an IoU of {old.rule.iou:g}, and the later at "
            f"{new.rule.iou:g}.",
            "Audit both with the same --iou.",
        )
    old_photos, new_photos = match_photos(old.photos, new.photos)
    number = {name: k for k, name in enumerate(after.predictions.classes)}
    renumbered = np.array([number.get(name, -1) for name in before.predictions.classes])
    moved = np.full(len(old.photos), -1)
    moved[old_photos] = new_photos
    earlier, later = old.counted, new.counted
    earlier = replace(earlier, photos=moved[earlier.photos], classes=renumbered[earlier.classes])
    same_objects = _equal(earlier, later)
    found: Ints = np.arange(len(later))
    if not same_objects:
        # Of equal boxes the last is taken first, so reversing keeps twins in their order.
        as_boxes = Detected(later.photos, later.classes, later.corners, np.ones(len(later)))
        found = match_boxes(as_boxes, earlier.take(np.arange(len(earlier))[::-1]), iou=_SAME_OBJECT)
        found = np.where(found >= 0, len(earlier) - 1 - found, -1)
    shared = np.intersect1d(renumbered[old.objects.classes], new.objects.classes)
    counts = _alarms(old, np.flatnonzero(np.isin(renumbered, shared))), _alarms(new, shared)
    false_alarms = counts[0][old_photos], counts[1][new_photos]
    return PairedObjects(
        rows=(found[found >= 0], np.flatnonzero(found >= 0)),
        same=same_objects and old.rule == new.rule and _equal(old.detected, new.detected),
        warnings=tuple(_warnings(old, new, *false_alarms)),
    )


def _equal(first: object, second: object) -> bool:
    return all(map(np.array_equal, vars(first).values(), vars(second).values()))


def _alarms(detections: Detections, classes: Ints) -> Ints:
    boxes = detections.false_alarms
    return np.bincount(
        boxes.photos[np.isin(boxes.classes, classes)], minlength=len(detections.photos)
    )


def _warnings(old: Detections, new: Detections, before: Ints, after: Ints) -> Iterator[str]:
    if old.rule.min_score != new.rule.min_score:
        yield (
            f"Boxes count from a score of {old.rule.min_score:g} in the earlier audit, and from "
            f"{new.rule.min_score:g} in the later."
        )
    rise, n = after - before, len(after)
    if n > 1 and rise.mean() > stdtrit(n - 1, 1 - ALPHA / 2) * rise.std(ddof=1) / np.sqrt(n):
        yield Remark(
            f"False alarms rose from {before.mean():.2f} to {after.mean():.2f} a photo.",
            "Recall does not show that.",
        )
