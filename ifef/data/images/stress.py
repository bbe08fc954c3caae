"""The edits of the stress test, each at three strengths.

They take and return what the model sees of a photo. Lengths are shares of its side.
"""

import math
from collections.abc import Callable

import cv2
import numpy as np
from numpy.random import Generator

from ifef.core.arrays import Pixels
from ifef.core.evidence.conditions import EDITS
from ifef.data.images.edits import darken

_GLARE_RADIUS = 0.35


def edited(view: Pixels, edit: str, strength: int, rng: Generator) -> Pixels:
    """Return a copy under one of ``EDITS``, at a strength from 1 to 3."""
    return _FUNCTIONS[edit](view, EDITS[edit].amounts[strength - 1], rng)


def _side(view: Pixels) -> float:
    return math.sqrt(view.shape[0] * view.shape[1])


def _glare(view: Pixels, peak: float, rng: Generator) -> Pixels:
    """Wash out the photo towards white, most of all round one point."""
    down, across = (
        np.exp(-0.5 * ((np.linspace(0, 1, length) - rng.uniform(0.2, 0.8)) / _GLARE_RADIUS) ** 2)
        for length in view.shape[:2]
    )
    veil = (peak * np.outer(down, across)).astype(np.float32)
    return np.asarray(cv2.blendLinear(np.full_like(view, 255), view, veil, 1 - veil), np.uint8)


def _blur(view: Pixels, deviation: float, rng: Generator) -> Pixels:
    return np.asarray(cv2.GaussianBlur(view, (0, 0), deviation * _side(view)), np.uint8)


def _motion(view: Pixels, length: float, rng: Generator) -> Pixels:
    """Average along a line at a random angle."""
    half, angle = length * _side(view) / 2, rng.uniform(0, np.pi)
    places, along = np.arange(-math.ceil(half), math.ceil(half) + 1), np.linspace(-half, half, 101)
    # Each point of the line is shared among its four nearest pixels.
    down, across = (
        np.maximum(1 - np.abs(places[:, None] - along * turn(angle)), 0)
        for turn in (np.sin, np.cos)
    )
    return np.asarray(cv2.filter2D(view, -1, down @ across.T / len(along)), np.uint8)


def _noise(view: Pixels, deviation: float, rng: Generator) -> Pixels:
    noise = rng.standard_normal(view.shape, np.float32)
    return np.asarray(
        cv2.addWeighted(view, 1, noise, 255 * deviation, 0, dtype=cv2.CV_8U), np.uint8
    )


def _jpeg(view: Pixels, quality: float, rng: Generator) -> Pixels:
    options = [cv2.IMWRITE_JPEG_QUALITY, int(quality)]
    file = cv2.imencode(".jpg", cv2.cvtColor(view, cv2.COLOR_RGB2BGR), options)[1]
    return np.asarray(cv2.imdecode(file, cv2.IMREAD_COLOR_RGB), np.uint8)


def _low_resolution(view: Pixels, share: float, rng: Generator) -> Pixels:
    height, width = view.shape[:2]
    size = (max(1, round(width * share)), max(1, round(height * share)))
    small = cv2.resize(view, size, interpolation=cv2.INTER_AREA)
    return np.asarray(cv2.resize(small, (width, height)), np.uint8)


def _colour_cast(view: Pixels, shift: float, rng: Generator) -> Pixels:
    """Move the white balance, towards warm or cold at random."""
    gains = 1 + rng.choice([-shift, shift]) * np.array([1, 0, -1])
    return np.asarray(cv2.transform(view, np.diag(gains)), np.uint8)


def _occlusion(view: Pixels, area: float, rng: Generator) -> Pixels:
    height, width = (max(1, round(length * math.sqrt(area))) for length in view.shape[:2])
    top, left = rng.integers(np.subtract(view.shape[:2], (height, width)), endpoint=True)
    covered = view.copy()
    covered[top : top + height, left : left + width] = np.rint(cv2.mean(view)[:3])
    return covered


_FUNCTIONS: dict[str, Callable[[Pixels, float, Generator], Pixels]] = {
    "darkness": darken,
    "glare": _glare,
    "blur": _blur,
    "motion": _motion,
    "noise": _noise,
    "jpeg": _jpeg,
    "low_resolution": _low_resolution,
    "colour_cast": _colour_cast,
    "occlusion": _occlusion,
}
