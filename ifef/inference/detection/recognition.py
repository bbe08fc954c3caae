"""Telling a detector from other models, and listing the layouts that its outputs could have.

Shapes and one trial image seldom leave just one. The annotations then choose among the rest.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import permutations, product
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ifef.core.errors import InputError
from ifef.core.formatting import listing
from ifef.inference.detection.layouts import Coding, Columns, Layout, grids
from ifef.inference.model.file import Model

Outputs: TypeAlias = Mapping[str, NDArray[Any]]

_OTHER_TASKS = {"segment": "a segmenter", "pose": "a pose model", "obb": "a model of rotated boxes"}
_OTHER_OUTPUTS = {"a segmenter": "mask|proto|segm", "a pose model": "keypoint|kpt|heatmap|simcc"}
_SUPPORTED = (
    "ifef audits classifiers, and detectors of upright boxes: Ultralytics, YOLOX, DETR and those "
    "that return boxes, scores and labels. For another detector, give --model a COCO results file."
)
_LEAST_MAP = 8
_POSE_WIDTHS = (56, 57)
"""A box, a score, perhaps a class, and three numbers for each of COCO's 17 keypoints."""
_LARGEST_NORMALISED, _LARGEST_OFFSET = 4, 20
"""Boxes overshoot a little. Larger numbers than these are pixels."""


def declares_boxes(model: Model, output: str | None) -> bool | None:
    """Whether a model scores places, not whole images. None if only a trial run can tell.

    Boxes are no objection once the user has named the ``output`` that holds class scores.
    """
    if model.properties.get("task") in ("detect", *_OTHER_TASKS) or suppresses(model):
        return True
    if output is not None or any(port.dtype == "map" for port in model.outputs):
        return False
    if any("box" in port.name.lower() for port in model.outputs):
        return True
    shapes = [port.shape for port in model.outputs]
    if any(shape is None or (len(shape) > 2 and None in shape[1:]) for shape in shapes):
        return None
    return scores_places([shape or () for shape in shapes])


def scores_places(shapes: list[tuple[int | None, ...]]) -> bool:
    """Whether outputs of these shapes hold a list of boxes, or else no vector of class scores."""
    long_axes = [sum(size != 1 for size in shape[1:]) for shape in shapes]
    boxes = any(len(shape) == 3 and shape[1] != 1 and shape[2] in (4, 5) for shape in shapes)
    unbatched = any(shape[1:] == (4,) and shapes.count(shape[:1]) > 1 for shape in shapes)
    return boxes or unbatched or min(long_axes) > 1


def suppresses(model: Model) -> bool:
    """Whether the graph does its own NMS."""
    return any("NonMaxSuppression" in node.op for node in model.outline.nodes)


def find_layouts(model: Model, outputs: Outputs, size: tuple[int, int]) -> list[Layout]:
    """Return the layouts that fit a trial's outputs, the likeliest first, or refuse the model."""
    rows = model.input.batch or 1
    # A list with no batch axis cannot be shared out among the images of a fixed batch.
    usable = {name: x for name, x in outputs.items() if rows == 1 or x.shape[:1] == (rows,)}
    layouts = [*_lists(usable)] or [*_matrices(usable)] or [*_single(usable, size)]
    kind = _other_kind(model, outputs)
    if layouts and not kind:
        return layouts
    unknown = "no classifier, nor a detector in a layout that ifef knows"
    if any(x.ndim == 3 and min(x.shape[1:]) in _POSE_WIDTHS for x in outputs.values()):
        unknown = "probably a pose model"
    scores = any(x.ndim == 2 and len(x) == rows for x in outputs.values())
    raise InputError(
        f"{model.path} is {kind or unknown}: it returns {describe(outputs)}.",
        _SUPPORTED + " If one output holds class scores, name it with --output." * scores,
    )


def _other_kind(model: Model, outputs: Outputs) -> str | None:
    """Name a model whose metadata, output names or maps show that it does another task."""
    named = (k for k, words in _OTHER_OUTPUTS.items() if re.search(words, " ".join(outputs), re.I))
    if kind := _OTHER_TASKS.get(model.properties.get("task", "")) or next(named, None):
        return kind
    # A list of boxes may have four axes too, but only one of them is long.
    if any(x.ndim == 4 and sorted(x.shape[1:])[1] >= _LEAST_MAP for x in outputs.values()):
        return "a segmenter, or a network without its last layers"
    return None


def describe(outputs: Outputs) -> str:
    """Name each output with its type and shape."""
    return listing(f"{name!r} ({x.dtype} {list(x.shape)})" for name, x in outputs.items())


def _within_one(values: NDArray[Any]) -> bool:
    """Whether these could be probabilities. Rounding to 8 bits overshoots a little."""
    return not ((values < -0.01) | (values > 1.01)).any()


def _whole(values: NDArray[Any]) -> bool:
    return not (np.abs(values - np.round(values)) > 0).any()


def _codings(layout: Layout, boxes: NDArray[Any], *codings: Coding) -> Iterator[Layout]:
    small = not (np.abs(boxes) > _LARGEST_NORMALISED).any()
    for normalised, coding in product((True, False) if small else (False,), codings):
        yield replace(layout, coding=coding, normalised=normalised)


def _box_outputs(outputs: Outputs) -> Iterator[tuple[str, NDArray[Any]]]:
    found = [(name, x) for name, x in outputs.items() if x.ndim > 1 and x.shape[-1] in (4, 5)]
    return iter([each for each in found if "box" in each[0].lower()] or found)


def _lists(outputs: Outputs) -> Iterator[Layout]:
    """Boxes with a score and a label each, in outputs of their own. A score may end the box."""
    for name, boxes in _box_outputs(outputs):
        shape, width = boxes.shape[:-1], boxes.shape[-1]
        counts = [each for each in outputs if re.search("num|count|valid", each, re.I)]
        vectors = {
            Columns(each, 1, 0, 1): x
            for each, x in outputs.items()
            if x.shape in (shape, (*shape, 1)) and each not in counts
        }
        if width == 5:
            vectors[Columns(name, 5, 4, 5)] = boxes[..., 4]
        for scores, labels in permutations(vectors, 2):
            misnamed = (
                re.search("label|class", scores.tensor, re.I) and "score" not in scores.tensor
            ) or re.search("score|conf|indic", labels.tensor, re.I)
            plausible = vectors[scores].dtype.kind == "f" and _within_one(vectors[scores])
            if plausible and not misnamed and labels.width == 1 and _whole(vectors[labels]):
                layout = Layout(
                    family="boxes, scores and labels",
                    boxes=Columns(name, width, 0, 4),
                    coding="xyxy",
                    scores=scores,
                    labels=labels,
                    count=counts[0] if counts else None,
                )
                yield from _codings(layout, boxes[..., :4], "xyxy", "yxyx", "cxcywh")


def _matrices(outputs: Outputs) -> Iterator[Layout]:
    """Boxes in one output, and each one's score for every class in another."""
    for (name, boxes), (other, scores) in product(_box_outputs(outputs), outputs.items()):
        scores = scores[..., None] if scores.shape == boxes.shape[:-1] else scores
        fits = boxes.shape[-1] == 4 and scores.shape[:-1] == boxes.shape[:-1]
        if other == name or not fits or scores.dtype.kind != "f" or "hidden" in other:
            continue
        width = scores.shape[-1]
        # The last or the first score may stand for no object.
        spans = [(0, width), (0, width - 1), (1, width)][: 3 if width > 1 else 1]
        every = [Columns(other, width, *span) for span in spans]
        first = Layout(
            family="DETR", boxes=Columns(name, 4, 0, 4), coding="cxcywh", scores=every[0]
        )
        if _within_one(scores) and "logit" not in other.lower():
            dense = replace(first, family="boxes and class scores", suppress=True)
            for part in every:
                yield from _codings(replace(dense, scores=part), boxes, "xyxy", "cxcywh", "yxyx")
            continue
        readings = [replace(first, scores=part, activation="softmax") for part in every[1:]]
        readings += [replace(first, scores=part, activation="sigmoid") for part in every]
        for layout in readings:
            yield from _codings(layout, boxes, "cxcywh", "xyxy")


def _single(outputs: Outputs, size: tuple[int, int]) -> Iterator[Layout]:
    """One output that holds everything, with a row or a column a box."""
    for name, values in outputs.items():
        if values.dtype.kind != "f" or values.ndim < 2 or max(values.shape[1:-2], default=1) > 1:
            continue
        table = values[(0,) * (values.ndim - 2)]
        yield from _rows(name, table)
        if values.ndim == 3:
            wide = table.shape[1] > table.shape[0]
            for transposed in (wide, not wide):
                yield from _dense(name, table.T if transposed else table, size, transposed)


def _rows(name: str, table: NDArray[Any]) -> Iterator[Layout]:
    """Final boxes. With seven columns, the first numbers the image."""
    width = table.shape[1]
    for box, score, label in {6: [(0, 4, 5)], 7: [(1, 6, 5), (1, 5, 6), (3, 2, 1)]}.get(width, []):
        if _within_one(table[:, score]) and _whole(table[:, [label, 0][: width - 5]]):
            layout = Layout(
                family="final boxes with a score and a class",
                boxes=Columns(name, width, box, box + 4),
                coding="xyxy",
                scores=Columns(name, width, score, score + 1),
                labels=Columns(name, width, label, label + 1),
            )
            yield from _codings(layout, table[:, box : box + 4], "xyxy", "cxcywh")


def _dense(
    name: str, table: NDArray[Any], size: tuple[int, int], transposed: bool
) -> Iterator[Layout]:
    """A box and every class's score for each anchor, perhaps with an objectness between them."""
    width = table.shape[1]
    if width < 5 or not _within_one(table[:, 4:]):
        return
    plain = Layout(
        family="Ultralytics v8 or later",
        boxes=Columns(name, width, 0, 4),
        coding="cxcywh",
        scores=Columns(name, width, 4, width),
        transposed=transposed,
        suppress=True,
    )
    if width > 5 and not transposed:
        gated = replace(
            plain,
            family="YOLOv5 or decoded YOLOX",
            objectness=Columns(name, width, 4, 5),
            scores=Columns(name, width, 5, width),
        )
        if len(table) in grids(size) and not (np.abs(table[:, :4]) > _LARGEST_OFFSET).any():
            yield replace(gated, family="YOLOX", coding="grid")
        yield from _codings(gated, table[:, :4], "cxcywh")
    for layout in _codings(plain, table[:, :4], "cxcywh", "xyxy"):
        is_detr = layout.normalised and not transposed and len(table) <= 1000
        yield replace(layout, family="Ultralytics RT-DETR", suppress=False) if is_detr else layout
