"""Why objects were not found, false alarms and AP50: overall, by class and by group."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ifef.audit.cells.groups import group_rows
from ifef.core.arrays import Ints, ranks_within
from ifef.core.estimates import Estimate, defined
from ifef.core.evidence.detections import FATES, Detected, Detections
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import Predictions
from ifef.stats.boxes import average_precisions, match_boxes
from ifef.stats.intervals import ratio
from ifef.stats.means import mean_counts

_AP_IOU, _AP_BOXES = 0.5, 100
"""As in COCO's evaluation, a photo's surest hundred boxes of each class count."""
_PHOTOS_SHOWN = 12
_UNDEFINED = Estimate(None)
_NOT_APPLICABLE = {
    "precision, f1": "A row is an object, so a false alarm is no row. See false alarms and AP50.",
    "dp, dp_gap": "A photo gets any number of boxes, so no class has a rate of selection.",
    "calibration": "An object that is missed has no score.",
    "saliency, shap": "They explain one class score for a whole image.",
    "false_alarms, ap50": "They belong to photos, so groups by an object's attribute have none.",
}


@dataclass(frozen=True, kw_only=True)
class DetectionRates:
    """All objects, one class or one group."""

    class_: str | None = None
    group: dict[str, str]
    objects: int
    found: int
    wrong_class: int
    """A box fits the object, under another name."""
    loose_box: int
    """A box of its class touches the object, but fits too badly."""
    missed: int
    photos: int | None = None
    """None, like all below, where the group is by an attribute of objects."""
    false_alarms: int | None = None
    """Wrong classes and loose boxes are among them."""
    false_alarms_per_photo: Estimate = _UNDEFINED
    ap50: float | None = None
    """At every score, as a mean over the classes that have an object here."""


@dataclass(frozen=True, kw_only=True)
class FalseAlarmPhoto:
    """A photo with some of the surest false alarms."""

    picture: int
    """The key of its picture."""
    file: str
    class_: str
    score: float
    """Of its surest false alarm, as the class is."""
    false_alarms: int


@dataclass(frozen=True, kw_only=True)
class DetectionSummary:
    """A detector's results. The report's accuracy is its recall by this rule."""

    min_score: float
    iou: float
    ignored: int
    """Crowds, and objects marked ``ignore`` or difficult. They count neither way."""
    overall: DetectionRates
    per_class: tuple[DetectionRates, ...]
    groups: tuple[DetectionRates, ...]
    """Each attribute alone, and then all of them crossed. Empty groups are left out."""
    false_alarm_photos: tuple[FalseAlarmPhoto, ...]
    not_applicable: dict[str, str]
    """Why some of the report's fields are null."""


def summarise_detections(evidence: Evidence) -> DetectionSummary | None:
    """Return a detector's results, or None for another kind of model."""
    detections, table = evidence.detections, evidence.predictions
    if detections is None:
        return None
    boxes = detections.detected.take(np.argsort(-detections.detected.scores, kind="stable"))
    boxes = boxes.take(ranks_within(boxes.photos * len(table.classes) + boxes.classes) < _AP_BOXES)
    outcomes = match_boxes(boxes, detections.objects, iou=_AP_IOU)
    counter = _Counter(detections, table, boxes, outcomes)
    views = dict.fromkeys([*((name,) for name in evidence.by), evidence.by])
    return DetectionSummary(
        min_score=detections.rule.min_score,
        iou=detections.rule.iou,
        ignored=int(detections.objects.ignored.sum()),
        overall=counter.by_group(())[0],
        per_class=tuple(counter.by_class()),
        groups=tuple(each for view in views if view for each in counter.by_group(view)),
        false_alarm_photos=_false_alarm_photos(detections, table.classes),
        not_applicable=_NOT_APPLICABLE,
    )


@dataclass(frozen=True, eq=False)
class _Counter:
    detections: Detections
    table: Predictions
    boxes: Detected
    outcomes: Ints
    """Of ``boxes``, as AP50 matches them."""

    def by_class(self) -> list[DetectionRates]:
        classes, everywhere = self.table.classes, np.zeros(len(self.detections.photos), np.int64)
        fates = self._fates(self.table.y_true, len(classes))
        _, held, values = average_precisions(
            self.boxes, self.outcomes, self.detections.objects, everywhere
        )
        return [
            DetectionRates(
                class_=classes[k],
                group={},
                **fates[k],
                **_alarms(self.detections.false_alarm_counts(k), everywhere, 1)[0],
                ap50=float(value),
            )
            for k, value in zip(held.tolist(), values, strict=True)
        ]

    def by_group(self, view: Sequence[str]) -> list[DetectionRates]:
        photos = self.detections.photos_by(self.table, view)
        if len(photos.attributes) < len(view):
            groups = group_rows(self.table, view)
            parts = zip(groups.names(), self._fates(groups.index, len(groups)), strict=True)
            return [
                DetectionRates(group=name, **fates) for name, fates in parts if fates["objects"]
            ]
        groups = group_rows(photos, view)
        index, size = groups.index, len(groups)
        owners, _, values = average_precisions(
            self.boxes, self.outcomes, self.detections.objects, index
        )
        means = ratio(np.bincount(owners, values, size), np.bincount(owners, minlength=size))
        columns = (
            self._fates(index[self.detections.counted.photos], size),
            _alarms(self.detections.false_alarm_counts(), index, size),
        )
        return [
            DetectionRates(group=name, **fates, **alarms, ap50=defined(mean))
            for name, mean, fates, alarms in zip(groups.names(), means, *columns, strict=True)
            if alarms["photos"]
        ]

    def _fates(self, index: Ints, size: int) -> list[dict[str, Any]]:
        slots = index.astype(np.int64) * len(FATES) + self.detections.fates
        counts = np.bincount(slots, minlength=size * len(FATES)).reshape(size, -1).tolist()
        names = [fate.replace(" ", "_") for fate in FATES]
        return [dict(zip(names, row, strict=True), objects=sum(row)) for row in counts]


def _alarms(counts: Ints, index: Ints, size: int) -> list[dict[str, Any]]:
    photos, totals = (
        np.bincount(index, each, size).astype(int).tolist() for each in (None, counts)
    )
    return [
        {"photos": n, "false_alarms": total, "false_alarms_per_photo": Estimate.of(*mean)}
        for n, total, *mean in zip(photos, totals, *mean_counts(counts, index, size), strict=True)
    ]


def _false_alarm_photos(
    detections: Detections, classes: Sequence[str]
) -> tuple[FalseAlarmPhoto, ...]:
    alarms, counts = detections.false_alarms, detections.false_alarm_counts()
    alarms = alarms.take(np.argsort(-alarms.scores, kind="stable"))
    return tuple(
        FalseAlarmPhoto(
            picture=~int(alarms.photos[at]),
            file=str(np.asarray(detections.photos.files)[alarms.photos[at]]),
            class_=classes[alarms.classes[at]],
            score=float(alarms.scores[at]),
            false_alarms=int(counts[alarms.photos[at]]),
        )
        for at in np.flatnonzero(ranks_within(alarms.photos) == 0)[:_PHOTOS_SHOWN]
    )
