"""Choosing a detector's recipe, layout and class names by how well its boxes meet annotations.

Candidates are listed with the usual ones first, and a later one wins only by a clear margin.
Otherwise luck would choose among recipes that differ little, and would flatter the model.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ifef.core.arrays import Floats, Ints, ranks_within
from ifef.core.evidence.detections import IGNORED, IOU, Detected, Objects
from ifef.core.parallel import available_cores, in_threads
from ifef.core.progress import track
from ifef.data.datasets import Dataset
from ifef.data.images.decode import UnreadableImageError
from ifef.data.images.recipes import Recipe
from ifef.inference.detection.detector import BOXES, Detector
from ifef.inference.detection.layouts import Layout
from ifef.inference.detection.naming import ClassMapping
from ifef.stats.boxes import match_boxes, overlaps

_SAMPLES = (4, 16, 32, 64)
_ENOUGH = 16
"""From this many photos on, the search ends as soon as the most usual candidate leads."""
_CLEAR = 2.5
"""Standard errors by which a candidate must trail the best to be dropped."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """One way to run and read a detector."""

    recipe: Recipe
    layout: Layout
    mapping: ClassMapping


def choose(
    detector: Detector,
    candidates: Sequence[Candidate],
    dataset: Dataset,
    objects: Objects,
    *,
    seed: int,
) -> tuple[Candidate, int]:
    """Return the first candidate that no other clearly beats, and the photos that it took."""
    order, live, done = _sample_order(objects, seed), list(candidates), 0
    merits = np.empty((0, len(live)))
    with track("Trying layouts and recipes") as advance:
        for size in _SAMPLES:
            if len(live) == 1 or done == len(order):
                break
            work = partial(_merits, detector, live, dataset, objects)
            rows, done = order[done:size].tolist(), min(size, len(order))
            for found in in_threads(work, rows, threads=available_cores()):
                merits = merits if found is None else np.vstack([merits, found])
                advance(1)
            if not merits.any() and len(merits) >= _ENOUGH:
                break
            if not merits.any():
                continue
            means = merits.mean(axis=0)
            behind = merits[:, [means.argmax()]] - merits
            kept = means >= means.max() / (2 if len(merits) >= _ENOUGH or done == len(order) else 4)
            if len(merits) >= _ENOUGH or done == len(order):
                kept &= behind.mean(axis=0) <= _CLEAR * behind.std(axis=0) / np.sqrt(len(merits))
            live = [each for each, stays in zip(live, kept, strict=True) if stays]
            merits = merits[:, kept]
            if len(merits) >= _ENOUGH and means[kept].argmax() == 0:
                break
    # Names are all but right or wrong, so the best are taken however small their lead.
    alike = [(x.recipe, x.layout) == (live[0].recipe, live[0].layout) for x in live]
    return live[int(np.where(alike, merits.sum(axis=0), -1).argmax())], len(merits)


def _sample_order(objects: Objects, seed: int) -> Ints:
    """Return photos that have objects. The classes take turns, and large objects go first."""
    counted = objects.take(~objects.ignored)
    counted = counted.take(np.random.default_rng(seed).permutation(len(counted)))
    tiny = np.ptp(counted.corners.reshape(-1, 2, 2), axis=1).min(axis=1) < 0.05
    photos = counted.photos[np.lexsort((ranks_within(counted.classes * 2 + tiny), tiny))]
    return np.array(list(dict.fromkeys(photos.tolist()))[: _SAMPLES[-1]], dtype=np.int64)


def _merits(
    detector: Detector,
    candidates: Sequence[Candidate],
    dataset: Dataset,
    objects: Objects,
    row: int,
) -> Floats | None:
    """Return each candidate's merit on one photo. The model runs once for each recipe."""
    try:
        image = dataset.image(row)
    except UnreadableImageError:
        return None  # The audit reads it again, and reports it.
    objects, merits = objects.on(np.array([row])), np.zeros(len(candidates))
    names = list({name: None for each in candidates for name in each.layout.tensors})
    for recipe in dict.fromkeys(each.recipe for each in candidates):
        runner = replace(detector, recipe=recipe)
        raw = dict(zip(names, runner.run(runner.tensor([image]), names), strict=True))
        read: dict[Layout, tuple[Detected, float]] = {}
        for at, each in enumerate(candidates):
            if each.recipe != recipe:
                continue
            if each.layout not in read:
                kept = replace(runner, layout=each.layout).reduce(raw)[BOXES]
                boxes = runner.on_photos(kept, np.array([image.shape[:2]]))
                read[each.layout] = boxes, merit(boxes, objects)
            boxes, whatever_the_class = read[each.layout]
            merits[at] = whatever_the_class + merit(boxes, objects, each.mapping)
    return merits


def merit(detected: Detected, objects: Objects, mapping: ClassMapping | None = None) -> float:
    """Return an F1 in which a box weighs its score, and a match its score times its IoU.

    With no ``mapping``, any class matches.
    """
    if mapping is None:
        detected = replace(detected, classes=detected.classes * 0)
        objects = replace(objects, classes=objects.classes * 0)
    else:
        detected = replace(detected, classes=mapping.translate(detected.classes))
        detected = detected.take(np.append(mapping.covered, False)[detected.classes])
        objects = replace(objects, classes=mapping.of_labels[objects.classes])
    outcomes = match_boxes(detected, objects, iou=IOU)
    box, target, fit = overlaps(detected, objects, least=IOU, of_first=objects.crowd)
    gained = np.sum((detected.scores[box] * fit)[outcomes[box] == target])
    return float(
        2 * gained / (np.sum(~objects.ignored) + detected.scores[outcomes != IGNORED].sum())
    )
