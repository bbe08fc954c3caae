"""What a detector's audit measured besides its table of objects."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ifef.core.arrays import Bools, Floats, Ints
from ifef.core.evidence.columns import cut_at
from ifef.core.evidence.predictions import NO_PREDICTION, Predictions

MIN_SCORE, IOU = 0.25, 0.5
"""The defaults of ``--min-score`` and ``--iou``."""
FALSE_ALARM, IGNORED = -1, -2
"""The outcomes of a detected box that matches no object."""
FOUND, WRONG_CLASS, LOOSE_BOX, MISSED = range(4)
FATES = ("found", "wrong class", "loose box", "missed")
"""What became of an object, by its code."""


@dataclass(frozen=True, eq=False)
class Boxes:
    """N boxes, each of one class on one photo."""

    photos: Ints
    classes: Ints
    corners: Floats
    """(N, 4) xmin, ymin, xmax and ymax in 0-1 of the upright photo."""

    def __len__(self) -> int:
        return len(self.photos)

    def take(self, rows: Ints | Bools) -> Self:
        """Return the chosen boxes."""
        return replace(self, **{name: column[rows] for name, column in vars(self).items()})

    def on(self, photos: Ints) -> Self:
        """Return the boxes of some photos, which are numbered anew in the order given."""
        places = np.full(max(self.photos.max(initial=0), photos.max(initial=0)) + 1, -1)
        places[photos] = np.arange(len(photos))
        moved = replace(self, photos=places[self.photos])
        return moved.take(moved.photos >= 0)


@dataclass(frozen=True, eq=False)
class Objects(Boxes):
    """Annotated boxes."""

    ignored: Bools
    """These count neither way: crowds, and whatever is marked ``ignore`` or difficult."""
    crowd: Bools


@dataclass(frozen=True, eq=False)
class Detected(Boxes):
    """A detector's boxes."""

    scores: Floats

    def reach(self, score: float) -> Bools:
        """Compare in the scores' own precision, so that a stored 0.7 reaches 0.7."""
        return np.asarray(self.scores >= self.scores.dtype.type(score))


@dataclass(frozen=True, kw_only=True)
class MatchRule:
    """When an object counts as found. Each field is the flag of its name."""

    min_score: float = MIN_SCORE
    iou: float = IOU


@dataclass(frozen=True, eq=False, kw_only=True)
class Detections:
    """Every box of an audit. Classes are those of its table."""

    rule: MatchRule
    photos: Predictions
    """A row a photo, with or without objects. Its label means nothing, and its prediction is
    ``NO_PREDICTION`` where the detector's outputs were not finite."""
    objects: Objects
    """Those that are not ignored are the table's rows, in order."""
    fates: Ints
    """For each row of the table."""
    detected: Detected
    """Of the classes that the annotations cover, at any score."""
    outcomes: Ints
    """For each detected box, its place in ``objects``, ``FALSE_ALARM`` or ``IGNORED``."""

    @property
    def counted(self) -> Objects:
        """The objects that are the table's rows."""
        return self.objects.take(~self.objects.ignored)

    @property
    def unscored(self) -> Bools:
        """Which photos had outputs that were not finite."""
        return np.asarray(self.photos.y_pred == NO_PREDICTION)

    @property
    def false_alarms(self) -> Detected:
        """The boxes that reach the rule's score and match nothing."""
        sure = self.detected.reach(self.rule.min_score)
        return self.detected.take((self.outcomes == FALSE_ALARM) & sure)

    def false_alarm_counts(self, class_: int | None = None) -> Ints:
        """Return each photo's false alarms, of one class or of all."""
        boxes = self.false_alarms
        photos = boxes.photos if class_ is None else boxes.photos[boxes.classes == class_]
        return np.bincount(photos, minlength=len(self.photos))

    def photos_by(self, table: Predictions, by: Sequence[str]) -> Predictions:
        """Return the photos with just those of the attributes ``by`` that describe a whole photo.

        Numbers are cut where ``table`` cuts them, so that groups of photos and of objects agree.
        """
        photos, columns = self.photos, {}
        for name in by:
            if name in photos.attributes:
                columns[name] = photos.attributes[name]
            elif name in photos.scores:
                columns[name] = cut_at(photos.scores[name], table.attribute(name).edges or ())
        return replace(photos, attributes=columns, scores={}, cuts={})
