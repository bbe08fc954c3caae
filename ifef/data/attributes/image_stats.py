"""The scores that are measured on every image. Each is one function and one entry in a table."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import cv2
import numpy as np

from ifef.core.arrays import Pixels

VIEW = 224
"""Scores are measured at this size, whatever the model's, so two models see the same cells."""

# Immerkær's mask is the product of two second differences, which cancels smooth shading.
_SECOND_DIFFERENCE = np.array([1, -2, 1], dtype=np.float32)
_BLOCK = 16
# Rounding to 8 bits adds a variance of 1/12, and the Laplacian's squared weights sum to 80. Left
# in, that alone would make a dark, blurred photo look sharp.
_ROUNDING_CURVATURE = 80 / 12
_LEAST_SLOPE = 100 * VIEW**2
"""In a nearly flat photo, the steps between JPEG blocks would pass for sharp edges."""
_BORDER = 0.005
"""A box this near the frame, as a share of the side, touches it."""


def standard_view(image: Pixels) -> Pixels:
    """Return the image at 224x224, by OpenCV's area filter."""
    if image.shape[:2] == (VIEW, VIEW):
        return image
    return np.asarray(cv2.resize(image, (VIEW, VIEW), interpolation=cv2.INTER_AREA))


class ImageStats:
    """One image's standard view, with the maps that several scores share."""

    def __init__(
        self,
        image: Pixels,
        *,
        full_size: tuple[int, int],
        box: tuple[float, ...],
        canny: tuple[float, float],
    ) -> None:
        self.height, self.width = full_size
        self.box = box
        self.rgb = standard_view(image)
        self.grey = cv2.cvtColor(self.rgb, cv2.COLOR_RGB2GRAY)
        red, green, blue = cv2.split(self.rgb)
        self.colour_sums = [_total(red), _total(green), _total(blue)]
        self.highest_sum = _total(cv2.max(cv2.max(red, green), blue))
        self.lowest_sum = _total(cv2.min(cv2.min(red, green), blue))
        self.dx, self.dy = cv2.spatialGradient(self.grey, borderType=cv2.BORDER_REPLICATE)
        self.edges = cv2.Canny(self.dx, self.dy, *canny)


def _total(plane: Any) -> float:
    sums: Any = cv2.sumElems(plane)
    return float(sums[0])


def _brightness(view: ImageStats) -> float:
    """The mean of max(R, G, B), 0-255."""
    return view.highest_sum / VIEW**2


def _edge_density(view: ImageStats) -> float:
    """The share of pixels that Canny marks."""
    return cv2.countNonZero(view.edges) / VIEW**2


def _sharpness(view: ImageStats) -> float:
    """How abrupt the edges are: curvature over slope, which gain and clutter hardly change."""
    slope = cv2.norm(view.dx, cv2.NORM_L2SQR) + cv2.norm(view.dy, cv2.NORM_L2SQR)
    laplacian = cv2.Laplacian(view.grey, cv2.CV_16S, ksize=3)
    rounding = _ROUNDING_CURVATURE * cv2.countNonZero(laplacian)
    curvature = max(0.0, cv2.norm(laplacian, cv2.NORM_L2SQR) - rounding)
    return math.sqrt(curvature / (slope + _LEAST_SLOPE))


def _contrast(view: ImageStats) -> float:
    """The standard deviation of grey, 0-255."""
    squares, total = cv2.norm(view.grey, cv2.NORM_L2SQR), _total(view.grey)
    return math.sqrt(max(0.0, squares * VIEW**2 - total**2)) / VIEW**2


def _noise(view: ImageStats) -> float:
    """The noise's deviation in grey levels, in the calmest quarter of the image.

    This is Immerkær's estimator, taken in 16x16 blocks, since edges and texture inflate it.
    """
    residual = cv2.sepFilter2D(view.grey, cv2.CV_16S, _SECOND_DIFFERENCE, _SECOND_DIFFERENCE)
    corners = cv2.integral(cv2.convertScaleAbs(residual))[::_BLOCK, ::_BLOCK]
    strips = corners[1:] - corners[:-1]
    blocks = (strips[:, 1:] - strips[:, :-1]).ravel()
    # Borders and burnt-out sky have no noise at all, and say nothing of the rest.
    blocks = np.sort(blocks[blocks > 0])
    calm = float(blocks[len(blocks) // 4]) if len(blocks) else 0.0
    return math.sqrt(math.pi / 2) / 6 * calm / _BLOCK**2


def _colour_cast(view: ImageStats) -> float:
    """The saturation of the mean colour, 0-1: 0 where the colours average to grey."""
    return 1 - min(view.colour_sums) / max(view.colour_sums) if view.highest_sum else 0.0


def _saturation(view: ImageStats) -> float:
    """The mean of HSV's S, 0-1, weighted by V, because S is only noise in near-black pixels."""
    return 1 - view.lowest_sum / view.highest_sum if view.highest_sum else 0.0


def _object_scale(view: ImageStats) -> float:
    """The box's share of the image's area."""
    xmin, ymin, xmax, ymax = view.box
    return (xmax - xmin) * (ymax - ymin)


def _sides_at_border(view: ImageStats) -> float:
    """How many sides of the box touch the frame, 0-4."""
    xmin, ymin, xmax, ymax = view.box
    return float(sum(margin <= _BORDER for margin in (xmin, ymin, 1 - xmax, 1 - ymax)))


def _outside_clutter(view: ImageStats) -> float:
    """The edge density outside the box. Undefined where under 5% of the image lies there."""
    left, top, right, bottom = (round(side * VIEW) for side in view.box)
    inside = view.edges[top:bottom, left:right]
    area = VIEW**2 - inside.size
    marked = cv2.countNonZero(view.edges) - (cv2.countNonZero(inside) if inside.size else 0)
    return marked / area if area >= 0.05 * VIEW**2 else math.nan


IMAGE_SCORES: Mapping[str, Callable[[ImageStats], float]] = {
    "brightness": _brightness,
    "edge_density": _edge_density,
    "sharpness": _sharpness,
    "contrast": _contrast,
    "noise": _noise,
    "colour_cast": _colour_cast,
    "saturation": _saturation,
    "resolution": lambda view: float(min(view.height, view.width)),
    "aspect_ratio": lambda view: view.width / view.height,
}
BOX_SCORES: Mapping[str, Callable[[ImageStats], float]] = {
    "object_scale": _object_scale,
    "sides_at_border": _sides_at_border,
    "outside_clutter": _outside_clutter,
}
