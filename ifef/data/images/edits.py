"""Edits that change a photo's light or background and leave its object what it was.

Each takes an upright RGB image and returns a new one of the same size. A ``mask`` is (height,
width) and true on the object.
"""

import math

import cv2
import numpy as np
from scipy.special import ndtri

from ifef.core.arrays import Bools, Pixels

GAMMA = 2.2
FULL_WELL = 400_000.0
"""Electrons behind a white pixel. A pixel of a shrunken photo pools many of the sensor's."""
READ_NOISE = 20.0
"""Electrons of noise that the sensor adds whatever the light. With ``FULL_WELL`` it gives about
the noise of real night photos at 224 pixels. More would charge darkness with what noise costs."""
_STEEPEST = 12.92
"""The slope of sRGB's curve near black, where a pure power would be infinitely steep."""

_LEVELS = np.arange(256, dtype=np.float32)


def mean_brightness(image: Pixels) -> float:
    """Return the mean of max(R, G, B) on 0-255, at the image's own size."""
    red, green, blue = cv2.split(image)
    return float(cv2.mean(cv2.max(cv2.max(red, green), blue))[0])


def darken(image: Pixels, factor: float, rng: np.random.Generator, *, noise: float = 1.0) -> Pixels:
    """Underexpose a photo so that it keeps about ``factor`` (0 to 1) of its brightness.

    The light is scaled where it is linear, and there gains the shot noise of the photons that
    were lost and the sensor's read noise. ``noise`` multiplies their deviation; 0 leaves them out.
    """
    if not 0 < factor <= 1:
        raise ValueError(f"factor must lie in (0, 1], got {factor}")
    levels = factor * _LEVELS
    light = (levels / 255) ** GAMMA
    # The photo has its own noise already, scaled down with it, so a factor of 1 adds none.
    variance = (1 - factor**GAMMA) * (light / FULL_WELL + (READ_NOISE / FULL_WELL) ** 2)
    slope = np.minimum(np.maximum(light, 1e-9) ** (1 / GAMMA - 1) / GAMMA, _STEEPEST)
    deviation = noise * 255 * slope * np.sqrt(variance)
    # A table of the outcome for each level and each of 256 equally likely draws of the noise
    # costs a fraction of a normal draw for every pixel.
    outcomes = levels[:, None] + deviation[:, None] * ndtri((_LEVELS + 0.5) / 256)
    table = np.rint(outcomes.clip(0, 255)).astype(np.uint8)
    draws = np.frombuffer(rng.bytes(image.size), np.uint8).reshape(image.shape)
    return np.asarray(table.take((image.astype(np.uint16) << 8) | draws))


def darken_to(
    image: Pixels, brightness: float, rng: np.random.Generator, *, noise: float = 1.0
) -> Pixels:
    """Underexpose a photo to a ``brightness`` on 0-255. One that is darker stays as it is."""
    factor = max(brightness, 1.0) / max(mean_brightness(image), 1.0)
    return darken(image, min(factor, 1.0), rng, noise=noise)


def brighten(image: Pixels, gain: float) -> Pixels:
    """Multiply the shadows by ``gain``, easing off towards white so that lamps do not clip."""
    if gain < 1:
        raise ValueError(f"gain must be at least 1, got {gain}")
    table = np.rint(255 * (1 - (1 - _LEVELS / 255) ** gain)).astype(np.uint8)
    return np.asarray(cv2.LUT(image, table), np.uint8)


def blur_background(image: Pixels, mask: Bools, radius: float) -> Pixels:
    """Blur all but the object. ``radius`` is the Gaussian's deviation, as a share of the side."""
    return _composite(image, _spread(image, ~mask, radius), mask)


def remove_object(image: Pixels, mask: Bools) -> Pixels:
    """Paint over the object with the colours around it, which leaves a background."""
    margin = 2 * round(0.02 * _side(mask)) + 1
    hole = cv2.dilate(mask.astype(np.uint8), np.ones((margin, margin), np.uint8)) > 0
    return _composite(image, _spread(image, ~hole, 0.1), ~hole)


def replace_background(image: Pixels, mask: Bools, background: Pixels) -> Pixels:
    """Set the object on another ``background`` of any size (see ``remove_object``).

    The new background is made as bright as the old, so the light stays.
    """
    height, width = mask.shape
    other = cv2.resize(background, (width, height), interpolation=cv2.INTER_AREA)
    outside = (~mask).astype(np.uint8)
    wanted, found = (sum(cv2.mean(each, outside)) for each in (image, other))
    other = cv2.convertScaleAbs(other, alpha=wanted / max(found, 1.0))
    return _composite(image, np.asarray(other, np.uint8), mask)


def _side(mask: Bools) -> float:
    return math.sqrt(mask.size)


def _spread(image: Pixels, known: Bools, radius: float) -> Pixels:
    """Blur the ``known`` pixels alone, so that the others leave no halo in the result."""
    height, width = known.shape
    sigma = radius * _side(known)
    # A wide blur has no fine detail, so it is made small, where it is cheap.
    shrink = max(1, int(sigma / 2))
    size = (max(1, width // shrink), max(1, height // shrink))
    weighted = cv2.merge([*cv2.split(image), np.ones_like(known, np.uint8)])
    weighted = cv2.copyTo(weighted, known.astype(np.uint8)).astype(np.float32)
    small = cv2.resize(weighted, size, interpolation=cv2.INTER_AREA)
    # Far from every known pixel, this trace of their mean is all that is left.
    trace = 1e-3 * np.array(cv2.mean(small), np.float32)
    small = cv2.GaussianBlur(small, (0, 0), sigma / shrink) + trace
    colours = cv2.convertScaleAbs(small[..., :3] / np.maximum(small[..., 3:], 1e-9))
    return np.asarray(cv2.resize(colours, (width, height)), np.uint8)


def _composite(front: Pixels, back: Pixels, mask: Bools) -> Pixels:
    """Lay ``front`` over ``back``. The edge is softened outwards, so the masked part is intact."""
    hard = mask.astype(np.float32)
    soft = cv2.GaussianBlur(hard, (0, 0), max(0.5, 0.006 * _side(mask)))
    alpha = np.maximum(hard, np.minimum(2 * soft, 1, dtype=np.float32))
    return np.asarray(cv2.blendLinear(front, back, alpha, 1 - alpha), np.uint8)
