"""How far one build's boxes are from another's, with no annotations."""

import numpy as np

from ifef.core.arrays import Floats
from ifef.core.evidence.detections import IOU, MIN_SCORE, Objects
from ifef.inference.detection.layouts import unpack
from ifef.stats.boxes import match_boxes


def moved_scores(expected: Floats, found: Floats) -> float:
    """Return the mean change in score of the boxes that count in either build.

    Both are what a ``Detector`` keeps of some images. A box with no partner moved all its score.
    """
    if not np.isfinite(found).all():
        return 1.0
    before, after = unpack(expected), unpack(found)
    plain = np.zeros(len(before), dtype=bool)
    targets = Objects(before.photos, before.classes, before.corners, plain, plain)
    partners = match_boxes(after, targets, iou=IOU)
    scores = np.zeros(len(before))
    scores[partners[partners >= 0]] = after.scores[partners >= 0]
    new = after.scores[partners < 0]
    pairs = np.c_[np.r_[before.scores, 0 * new], np.r_[scores, new]]
    moved = np.ptp(pairs[pairs.max(axis=1) >= MIN_SCORE], axis=1)
    return float(moved.mean()) if len(moved) else 0.0
