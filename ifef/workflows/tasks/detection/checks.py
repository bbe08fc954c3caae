"""Signs that a detector or its annotations were read wrongly."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ifef.core.arrays import Ints
from ifef.core.errors import InputError
from ifef.core.evidence.detections import (
    FALSE_ALARM,
    FOUND,
    IOU,
    MIN_SCORE,
    Detected,
    MatchRule,
    Objects,
)
from ifef.core.evidence.evidence import Evidence
from ifef.core.formatting import counted, listing
from ifef.core.remarks import Remark
from ifef.data.images.duplicates import duplicate_warnings
from ifef.inference.detection.detector import Detector
from ifef.inference.detection.task import DetectionTask
from ifef.inference.detection.trial import merit
from ifef.stats.boxes import match_boxes

_HARDLY_FOUND, _HARDLY_RIGHT = 0.1, 0.25
"""Shares of the objects and of the boxes. Those of another photo meet by chance less often."""
_FEWEST = 5
"""Fewer objects than this show nothing of a class's name."""
_SPRAY = 2
"""False alarms for each found object, from which recall says little."""


def check_boxes(task: DetectionTask, detected: Detected, objects: Objects) -> None:
    """Stop if boxes and annotations hardly ever meet, by the default rule if it is kinder."""
    score, iou = min(task.rule.min_score, MIN_SCORE), min(task.rule.iou, IOU)
    task = replace(task, rule=MatchRule(min_score=score, iou=iou))
    highest, detected = detected.scores.max(initial=0), detected.take(detected.reach(score))
    named = replace(objects, classes=task.mapping.of_labels[objects.classes])
    named = named.take(named.classes >= 0)
    total = int(np.sum(~named.ignored))
    if not total:
        raise InputError(
            f"The photos that are left of {task.annotations.source} have no object to find.",
            "Check --where, and the skipped photos.",
        )
    if not isinstance(task.source, Detector):
        _check_sides(detected, objects)
    boxes, outcomes, _, _ = task.match(detected, named)
    found = int(np.sum(outcomes >= 0))
    alarms = int(np.sum((outcomes == FALSE_ALARM) & task.mapping.covered[boxes.classes]))
    if found and (found >= _HARDLY_FOUND * total or found >= _HARDLY_RIGHT * (found + alarms)):
        return
    cause = f"The boxes find only {found:,} of the {total:,} objects of {task.annotations.source}."
    met = int(np.sum(_meetings(detected, named, iou) >= 0))
    if met >= max(2 * _HARDLY_FOUND * total, _HARDLY_RIGHT * len(detected)):
        raise InputError(
            f"{cause} They meet {met:,} under other names. The classes are "
            f"{task.mapping.names.source}: {listing(task.mapping.pairs())}.",
            "Name the detector's classes with --classes, or pair them with --class-map.",
        )
    remedy = "Check that these are the photos' own annotations, and that a bbox is in pixels."
    if isinstance(task.source, Detector):
        cause += (
            f" The layout was taken to be {task.source.layout.family} "
            f"({task.source.layout.traits}), and the recipe {task.source.recipe.name}."
        )
        remedy = "Check the annotations and --preprocess. Or give --model a COCO results file."
    if highest < score:
        cause += f" No box has a finite score of {score:g} or more."
    raise InputError(cause, remedy)


def _check_sides(detected: Detected, objects: Objects) -> None:
    """Refuse results whose third and fourth numbers are a corner, and not a size."""
    starts, sides = detected.corners[:, :2], detected.corners[:, 2:] - detected.corners[:, :2]
    as_corners = replace(detected, corners=np.hstack([starts, sides]))
    if (sides >= starts).all() and merit(as_corners, objects) > 1.2 * merit(detected, objects):
        raise InputError(
            "The results' boxes fit the annotations better as [left, top, right, bottom].",
            "Write each bbox as [left, top, width, height], as COCO does.",
        )


def _meetings(detected: Detected, objects: Objects, iou: float) -> Ints:
    """Return each box's object, whatever their classes."""
    boxes = replace(detected, classes=detected.classes * 0)
    return match_boxes(boxes, replace(objects, classes=objects.classes * 0), iou=iou)


def check_classes(
    task: DetectionTask, detected: Detected, objects: Objects
) -> tuple[list[str], list[str]]:
    """Return warnings and doubts on annotated classes whose objects mostly get one other name.

    Such a class is missed evenly, or is left out, so it could hide a gap.
    """
    mapping, detected = task.mapping, detected.take(detected.reach(task.rule.min_score))
    given, met = mapping.translate(detected.classes), _meetings(detected, objects, IOU)
    usable = (met >= 0) & (given >= 0)
    labels, given = objects.classes[met[usable]], given[usable]
    warnings: list[str] = []
    doubts: list[str] = []
    for label, own in enumerate(mapping.of_labels.tolist()):
        times = np.bincount(given[labels == label], minlength=len(mapping.classes))
        other, total = (
            int(times.argmax()),
            int(np.sum((objects.classes == label) & ~objects.ignored)),
        )
        right = times[own] if own >= 0 else 0
        if times[other] < max(_FEWEST, total / 5, 4 * right) or (
            own < 0 and mapping.covered[other]
        ):
            continue
        name = task.annotations.classes[label]
        remark = Remark(
            f"The model calls {times[other]:,} of the {total:,} objects of {name} "
            f"{mapping.classes[other]}, and {right:,} {name}.",
            "If that is their name in the model, pair the two with --class-map. If its classes are "
            "in another order, give --classes.",
        )
        # A real model can confuse two classes, so a name that was stated is only questioned.
        (doubts if own < 0 or not mapping.stated else warnings).append(remark)
    return warnings[:3], doubts[:3]


def photo_warnings(evidence: Evidence) -> Iterator[str]:
    """Warn of repeated photos, and of a recall that was bought with false alarms."""
    assert evidence.detections is not None
    photos, alarms = evidence.detections.photos, len(evidence.detections.false_alarms)
    yield from duplicate_warnings(
        np.asarray(photos.digests), photos.y_true, np.asarray(photos.files)
    )
    found = int(np.sum(evidence.detections.fates == FOUND))
    if alarms > _SPRAY * max(found, _FEWEST):
        yield Remark(
            f"There are {counted(alarms, 'false alarm')} for {counted(found, 'found object')}.",
            "Recall alone flatters such a detector. Raise --min-score, or limit false_alarms in a "
            "policy.",
        )
