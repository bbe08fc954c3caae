"""A detector's boxes and the annotations, reduced to a table with a row an object."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from ifef.core.arrays import Floats, Ints
from ifef.core.evidence.detections import Detected, Detections, MatchRule, Objects
from ifef.core.evidence.predictions import NO_PREDICTION, Predictions
from ifef.data.sources.boxes.annotations import Annotations
from ifef.inference.detection.attributes import BoxStats, object_columns
from ifef.inference.detection.detector import BOXES, Detector
from ifef.inference.detection.naming import ClassMapping
from ifef.inference.runners.task import Task
from ifef.stats.boxes import match_boxes, object_fates


@dataclass(frozen=True, eq=False, kw_only=True)
class DetectionTask(Task):
    """Finding the annotated objects of some photos."""

    source: Detector | Detected
    """The model, or the boxes of a results file, in pixels."""
    annotations: Annotations
    stats: BoxStats
    """It must have been among the sources that measured the photos."""
    mapping: ClassMapping
    rule: MatchRule

    def tables(self, outputs: Mapping[str, Floats], images: Predictions) -> dict[str, Predictions]:
        return {"": self.evaluate(outputs, images)[0]}

    def boxes(self, outputs: Mapping[str, Floats], images: Predictions) -> tuple[Detected, Objects]:
        """Return the model's boxes and the annotated ones, each in its own classes."""
        places, sizes = self.annotations.places(images.files), self.stats.sizes(images.scores)
        if isinstance(self.source, Detector):
            detected = self.source.on_photos(outputs[BOXES], sizes)
        else:
            declared = self.annotations.sizes[places]
            detected = in_unit(self.source.on(places), np.where(declared > 0, declared, sizes))
        return detected, self.annotations.objects.on(places)

    def match(self, detected: Detected, objects: Objects) -> tuple[Detected, Ints, Ints, Ints]:
        """Return the named boxes and their outcomes, then each object's fate and given class.

        ``objects`` must be in the audit's classes already.
        """
        detected = replace(detected, classes=self.mapping.translate(detected.classes))
        detected = detected.take(detected.classes >= 0)
        outcomes = match_boxes(detected, objects, iou=self.rule.iou)
        sure = detected.reach(self.rule.min_score)
        fates = object_fates(detected.take(sure), outcomes[sure], objects, iou=self.rule.iou)
        return detected, outcomes, *fates

    def evaluate(
        self, outputs: Mapping[str, Floats], images: Predictions
    ) -> tuple[Predictions, Detections]:
        """Return the table of these photos' objects, and every box with its outcome."""
        detected, annotated = self.boxes(outputs, images)
        brightness = self.stats.brightness(images.scores, annotated.photos)
        attributes, numbers = object_columns(annotated, self.stats.sizes(images.scores), brightness)
        annotated = replace(annotated, classes=self.mapping.of_labels[annotated.classes])
        objects = annotated.take(annotated.classes >= 0)
        detected, outcomes, fates, given = self.match(detected, objects)

        scores = {k: v for k, v in images.scores.items() if k not in self.stats.names}
        finite = np.isfinite(outputs[BOXES][:, 0]) if outputs else np.ones(len(images), dtype=bool)
        photos = replace(images, scores=scores, y_pred=np.where(finite, 0, NO_PREDICTION))
        rows = (annotated.classes >= 0) & ~annotated.ignored
        counted, covered = annotated.take(rows), self.mapping.covered[detected.classes]
        table = photos.take(counted.photos)
        table = replace(
            table,
            classes=self.mapping.classes,
            y_true=counted.classes.astype(np.int32),
            y_pred=given[~objects.ignored].astype(np.int32),
            attributes={k: v.take(rows) for k, v in attributes.items()} | dict(table.attributes),
            scores={k: v[rows] for k, v in numbers.items()} | dict(table.scores),
            boxes=counted.corners,
        )
        return table, Detections(
            rule=self.rule,
            photos=photos,
            objects=objects,
            fates=fates[~objects.ignored],
            detected=detected.take(covered),
            outcomes=outcomes[covered],
        )


def in_unit(boxes: Detected, sizes: Floats) -> Detected:
    """Turn pixels into 0-1, given each photo's height and width."""
    return replace(boxes, corners=boxes.corners / np.tile(sizes[boxes.photos, ::-1], 2))
