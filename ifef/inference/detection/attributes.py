"""What is measured on each object of a detector's audit, beside what its photo has."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ifef.core.arrays import Floats, Ints, ranks_within
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.detections import Boxes, Objects
from ifef.data.attributes.levels import cut_scores
from ifef.data.images.decode import Photo
from ifef.data.images.edits import mean_brightness
from ifef.stats.boxes import areas, overlaps

OBJECT_COLUMNS = (
    *("object_size", "truncation", "object_scale", "sides_at_border"),
    *("object_overlap", "object_brightness"),
)
_BORDER = 0.005
_GRID = 64
MOST_MEASURED = 300
"""Every photo has room for the objects of the fullest, up to this many."""
_SIZES = {"small": 32**2, "medium": 96**2, "large": np.inf}
"""COCO's, in pixels of the photo."""


def object_columns(
    objects: Objects, sizes: Ints, brightness: Floats
) -> tuple[dict[str, Categorical], dict[str, Floats]]:
    """Return ``OBJECT_COLUMNS`` for objects on photos of these heights and widths."""
    corners = objects.corners.clip(0, 1)
    margins = np.hstack([corners[:, :2], 1 - corners[:, 2:]])
    # Overlap is the largest share of a box that lies inside one other.
    own, other, shares = overlaps(objects, objects, least=1e-9, of_first=objects.photos >= 0)
    overlap = np.zeros(len(objects))
    np.maximum.at(overlap, own[own != other], shares[own != other])
    numbers = {
        "object_scale": areas(corners),
        "sides_at_border": (margins <= _BORDER).sum(axis=1, dtype=np.float64),
        "object_overlap": overlap,
        "object_brightness": brightness,
    }
    pixels = (numbers["object_scale"] * sizes[objects.photos].prod(axis=1)).round(6)
    codes = np.searchsorted(list(_SIZES.values()), pixels, "right")
    return {"object_size": Categorical(codes, tuple(_SIZES)), **cut_scores(numbers)}, numbers


@dataclass(frozen=True)
class BoxStats:
    """A photo's size, and the brightness inside each of its boxes, as ``pack`` lays them out."""

    slots: int
    key = "box statistics"

    @classmethod
    def pack(cls, boxes: Boxes, photos: int) -> tuple["BoxStats", Floats]:
        """Return the source, and (photos, slots, 4) corners that are NaN where there is none."""
        slots = ranks_within(boxes.photos)
        fits = slots < MOST_MEASURED
        packed = np.full((photos, slots[fits].max(initial=0) + 1, 4), np.nan, dtype=np.float32)
        packed[boxes.photos[fits], slots[fits]] = boxes.corners[fits]
        return cls(packed.shape[1]), packed

    def sizes(self, numbers: Mapping[str, Floats]) -> Ints:
        """Return each photo's height and width."""
        return np.column_stack([numbers[name] for name in self.names[:2]]).astype(np.int64)

    def brightness(self, numbers: Mapping[str, Floats], photos: Ints) -> Floats:
        """Return the brightness of each box, given its photo. NaN beyond the limit."""
        columns = [numbers[name] for name in self.names[2:]]
        table = np.column_stack([*columns, np.full(len(columns[0]), np.nan)])
        return np.asarray(table[photos, np.minimum(ranks_within(photos), self.slots)])

    @cached_property
    def names(self) -> tuple[str, ...]:
        slots = (f"brightness of object {slot}" for slot in range(self.slots))
        return "height of the photo", "width of the photo", *slots

    def measure(self, photos: Sequence[Photo], boxes: Sequence[Floats | None]) -> Floats:
        found = np.full((len(photos), len(self.names)), np.nan)
        for photo, corners, row in zip(photos, boxes, found, strict=True):
            assert corners is not None
            row[:2], (height, width) = photo.full_size, photo.pixels.shape[:2]
            edges = np.rint(corners[~np.isnan(corners[:, 0])].clip(0, 1) * ([width, height] * 2))
            for slot, (left, top, right, bottom) in enumerate(edges.astype(int).tolist(), 2):
                # However small the object, it keeps one pixel. Of a large one, a grid is enough.
                top, left = min(top, height - 1), min(left, width - 1)
                inside = photo.pixels[top : max(bottom, top + 1), left : max(right, left + 1)]
                down, across = (1 + side // _GRID for side in inside.shape[:2])
                row[slot] = mean_brightness(np.ascontiguousarray(inside[::down, ::across]))
        return found

    def attributes(self, numbers: Mapping[str, Floats]) -> dict[str, Categorical]:
        return {}
