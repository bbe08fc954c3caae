"""Where a detector's outputs hold boxes, scores and classes, and how they become a short list."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal, NamedTuple, TypeAlias

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, softmax

from ifef.core.arrays import Floats, Ints
from ifef.core.evidence.detections import Detected

SCORE_FLOOR, MOST_BOXES = 0.01, 300
"""What is kept of an image. Any higher threshold is applied later, with no second run."""
NMS_IOU = 0.45
FIELDS = 6
"""A kept box is xmin, ymin, xmax and ymax in 0-1 of the model's view, its score and its class."""
_MOST_CANDIDATES = 3000

Coding: TypeAlias = Literal["xyxy", "yxyx", "cxcywh", "grid"]


class Columns(NamedTuple):
    """Some columns of an output that has a row a box."""

    tensor: str
    width: int
    start: int
    stop: int


@dataclass(frozen=True, kw_only=True)
class Layout:
    """One way to read a detector's outputs."""

    family: str
    boxes: Columns
    coding: Coding
    normalised: bool = False
    """Whether the boxes are in 0-1, and not in the input's pixels."""
    scores: Columns
    """One for each class or, with ``labels``, one in all."""
    activation: Literal["sigmoid", "softmax"] | None = None
    objectness: Columns | None = None
    labels: Columns | None = None
    count: str | None = None
    """The output that says how many rows are in use."""
    transposed: bool = False
    suppress: bool = False
    """Whether overlapping boxes of a class are still to be thinned out."""

    @property
    def tensors(self) -> tuple[str, ...]:
        """The outputs that it reads."""
        parts = (self.boxes, self.scores, self.labels)
        names = [*(part.tensor for part in parts if part), self.count]
        return tuple(dict.fromkeys(name for name in names if name))

    @property
    def classes(self) -> int | None:
        """How many classes are scored. A list of labels does not say."""
        return None if self.labels else self.scores.stop - self.scores.start

    @property
    def traits(self) -> str:
        """How it reads the outputs, in words."""
        unit = "" if self.coding == "grid" else " in 0-1" if self.normalised else " in pixels"
        traits = [f"{self.coding} boxes{unit}"]
        traits += [f"a {self.activation} on the scores"] if self.activation else []
        traits += [f"NMS by class at an IoU of {NMS_IOU}"] if self.suppress else []
        return ", ".join(traits)

    def decode(self, raw: Mapping[str, NDArray[Any]], size: tuple[int, int]) -> Floats:
        """Return one image's (MOST_BOXES, FIELDS), surest first. All NaN if any is not finite."""
        kept = np.zeros((MOST_BOXES, FIELDS), dtype=np.float32)
        rows, scores, classes = self._candidates(raw)
        corners = self._corners(self._read(raw, self.boxes), rows, size)
        if not (np.isfinite(scores).all() and np.isfinite(corners).all()):
            return kept * np.nan
        chosen = suppress(corners, scores, classes) if self.suppress else np.arange(len(rows))
        chosen = chosen[:MOST_BOXES]
        kept[: len(chosen)] = np.column_stack([corners, scores, classes])[chosen]
        return kept

    def _table(self, raw: Mapping[str, NDArray[Any]], part: Columns) -> NDArray[Any]:
        values = raw[part.tensor]
        rows = values.size // part.width
        return (
            values.reshape(part.width, rows).T
            if self.transposed
            else values.reshape(rows, part.width)
        )

    def _read(self, raw: Mapping[str, NDArray[Any]], part: Columns) -> NDArray[Any]:
        return self._table(raw, part)[:, part.start : part.stop]

    def _candidates(self, raw: Mapping[str, NDArray[Any]]) -> tuple[Ints, Floats, Ints]:
        """Return the rows that reach the floor, or are NaN, with their best scores and classes."""
        table = self._table(raw, self.scores)
        if self.count:
            table = table[: int(np.nan_to_num(raw[self.count].flat[0]))]
        rows, gain = np.arange(len(table)), np.ones(1, dtype=np.float32)
        if self.objectness:
            objectness = self._read(raw, self.objectness)[:, 0]
            rows = np.flatnonzero(~(objectness < SCORE_FLOOR))
            table, gain = table[rows], objectness[rows]
        table = table.astype(np.float32, copy=False)
        if self.activation and len(table):
            table = expit(table) if self.activation == "sigmoid" else softmax(table, axis=1)
        table = table[:, self.scores.start : self.scores.stop]
        best = table.max(axis=1) * gain
        high = np.flatnonzero(~(best < SCORE_FLOOR))
        high = high[np.argsort(np.nan_to_num(-best[high], nan=-2), kind="stable")]
        high = high[:_MOST_CANDIDATES]
        if self.labels:
            return (
                high,
                best[high],
                np.nan_to_num(self._read(raw, self.labels)[high, 0]).astype(int),
            )
        return rows[high], best[high], table[high].argmax(axis=1)

    def _corners(self, every: NDArray[Any], rows: Ints, size: tuple[int, int]) -> Floats:
        boxes = every[rows].astype(np.float64)
        if self.coding == "grid":
            cells = grids(size)[len(every)][rows]
            sides = np.exp(boxes[:, 2:].clip(max=20))
            boxes = np.hstack([boxes[:, :2] + cells[:, :2], sides]) * cells[:, 2:]
        if self.coding in ("grid", "cxcywh"):
            boxes = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
        elif self.coding == "yxyx":
            boxes = boxes[:, [1, 0, 3, 2]]
        return boxes if self.normalised else boxes / (size[::-1] * 2)


def unpack(kept: Floats) -> Detected:
    """Return the boxes, in 0-1 of the view, of ``decode``'s results for some images."""
    kept = kept.reshape(len(kept), -1, FIELDS)
    images, slots = np.nonzero(kept[..., 4] > 0)
    boxes = kept[images, slots]
    return Detected(images, boxes[:, 5].astype(np.int64), boxes[:, :4], boxes[:, 4])


@cache
def grids(size: tuple[int, int]) -> dict[int, Floats]:
    """Return the column, row and stride of YOLOX's cells, by their number with 3 or 4 strides."""
    levels = []
    for stride in (8, 16, 32, 64):
        rows, columns = np.indices([-(-side // stride) for side in size]).reshape(2, -1)
        levels.append(np.column_stack([columns, rows, np.full(len(rows), float(stride))]))
    return {len(cells): cells for cells in (np.vstack(levels[:3]), np.vstack(levels))}


def suppress(corners: Floats, scores: Floats, classes: Ints) -> Ints:
    """Return the boxes that no surer one of their class overlaps by more than ``NMS_IOU``."""
    if not len(corners):
        return np.arange(0)
    # Moved this far apart, boxes of two classes never meet.
    starts = corners[:, :2] + (classes * (np.ptp(corners) + 1))[:, None]
    boxes: Any = np.hstack([starts, corners[:, 2:] - corners[:, :2]])
    return np.asarray(cv2.dnn.NMSBoxes(boxes, scores.tolist(), 0, NMS_IOU), dtype=np.int64).ravel()
