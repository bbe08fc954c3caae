"""Matching detected boxes to objects, and average precision, by the rules of COCO's evaluation."""

import numpy as np

from ifef.core.arrays import Bools, Floats, Ints
from ifef.core.evidence.detections import (
    FALSE_ALARM,
    FOUND,
    IGNORED,
    LOOSE_BOX,
    MISSED,
    WRONG_CLASS,
    Boxes,
    Detected,
    Objects,
)
from ifef.stats.intervals import ratio

LOOSE_FROM = 0.1
"""Below this IoU a box is not about the object at all (Hoiem et al. 2012)."""
_PAIRS_AT_ONCE = 1 << 20
_RECALLS = np.linspace(0, 1, 101)


def areas(corners: Floats) -> Floats:
    """Return the area of each of (N, 4) boxes."""
    return np.asarray((corners[:, 2] - corners[:, 0]) * (corners[:, 3] - corners[:, 1]))


def overlaps(
    first: Boxes, second: Boxes, *, least: float, of_first: Bools
) -> tuple[Ints, Ints, Floats]:
    """Return the pairs on one photo whose IoU is ``least`` or more: both places, and that IoU.

    Against a second box marked ``of_first``, it is the share of the first that lies inside it.
    """
    order = np.argsort(second.photos, kind="stable")
    starts = np.searchsorted(second.photos[order], first.photos)
    counts = np.searchsorted(second.photos[order], first.photos, side="right") - starts
    cuts = np.flatnonzero(np.diff(np.cumsum(counts) // _PAIRS_AT_ONCE)) + 1
    parts = []
    for rows in np.split(np.arange(len(first)), cuts):
        n = counts[rows]
        i = np.repeat(rows, n)
        j = order[np.arange(len(i)) + np.repeat(starts[rows] - (np.cumsum(n) - n), n)]
        a, b = first.corners[i].astype(np.float64), second.corners[j].astype(np.float64)
        sides = np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])
        shared = sides.clip(min=0).prod(axis=1)
        union = np.where(of_first[j], areas(a), areas(a) + areas(b) - shared)
        # Dividing pixels by the photo's size must not turn an exact half into a little less.
        iou = ratio(shared, union, otherwise=0).round(10)
        parts.append((i[iou >= least], j[iou >= least], iou[iou >= least]))
    first_places, second_places, values = map(np.concatenate, zip(*parts, strict=True))
    return first_places, second_places, values


def match_boxes(detected: Detected, objects: Objects, *, iou: float) -> Ints:
    """Return each box's object, or ``FALSE_ALARM`` or ``IGNORED``.

    The surest box chooses first, and takes the free object of its class that it fits best. So
    the matches above any score are those that would be made without the boxes below it. An ignored
    object excuses any number of boxes that find no other.
    """
    i, j, fit = overlaps(detected, objects, least=iou, of_first=objects.crowd)
    alike = detected.classes[i] == objects.classes[j]
    i, j, fit = i[alike], j[alike], fit[alike]
    outcomes = np.full(len(detected), FALSE_ALARM)
    outcomes[i[objects.ignored[j]]] = IGNORED
    order = np.lexsort((-j, -fit, i, -detected.scores[i]))
    order = order[~objects.ignored[j[order]]]
    chosen: dict[int, int] = {}
    taken = set()
    for box, target in zip(i[order].tolist(), j[order].tolist(), strict=True):
        if box not in chosen and target not in taken:
            chosen[box] = target
            taken.add(target)
    outcomes[list(chosen)] = list(chosen.values())
    return outcomes


def object_fates(
    detected: Detected, outcomes: Ints, objects: Objects, *, iou: float
) -> tuple[Ints, Ints]:
    """Return each object's fate, and the class that it was given, or -1.

    Only a box that matched nothing can be a wrong class or a loose box: one that found its own
    object says nothing of that object's neighbour.
    """
    fates, given = np.full(len(objects), MISSED), np.full(len(objects), -1)
    stray = detected.take(outcomes == FALSE_ALARM)
    stray = stray.take(np.argsort(stray.scores, kind="stable"))
    i, j, fit = overlaps(stray, objects, least=min(LOOSE_FROM, iou), of_first=objects.crowd)
    alike = stray.classes[i] == objects.classes[j]
    fates[j[alike]] = LOOSE_BOX
    mistaken = ~alike & (fit >= iou)
    surest = np.full(len(objects), -1)
    np.maximum.at(surest, j[mistaken], i[mistaken])
    fates[surest >= 0], given[surest >= 0] = WRONG_CLASS, stray.classes[surest[surest >= 0]]
    found = outcomes[outcomes >= 0]
    fates[found], given[found] = FOUND, objects.classes[found]
    return fates, given


def average_precision(correct: Bools, objects: int) -> float:
    """Return the mean of the best precision at 101 recalls. The boxes come surest first.

    >>> round(average_precision(np.array([True, False, True]), 4), 3)
    0.422
    """
    found = np.cumsum(correct)
    precision = np.maximum.accumulate((found / np.arange(1, len(found) + 1))[::-1])[::-1]
    return float(np.append(precision, 0)[np.searchsorted(found / objects, _RECALLS)].mean())


def average_precisions(
    detected: Detected, outcomes: Ints, objects: Objects, groups: Ints
) -> tuple[Ints, Ints, Floats]:
    """Return each group and class that has an object, and its AP. ``groups`` has one a photo."""
    width = int(max(detected.classes.max(initial=0), objects.classes.max(initial=0))) + 1
    counted = objects.take(~objects.ignored)
    cells, sizes = np.unique(groups[counted.photos] * width + counted.classes, return_counts=True)
    keys = np.where(outcomes == IGNORED, -1, groups[detected.photos] * width + detected.classes)
    order = np.lexsort((detected.photos, -detected.scores, keys))
    keys, correct = keys[order], outcomes[order] >= 0
    spans = zip(np.searchsorted(keys, cells), np.searchsorted(keys, cells + 1), sizes, strict=True)
    values = [average_precision(correct[start:stop], n) for start, stop, n in spans]
    return cells // width, cells % width, np.array(values)
