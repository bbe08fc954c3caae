"""Resizing by a named filter. Pillow's bilinear one has a quicker twin, in SIMD code."""

import threading
from functools import cache
from importlib.util import find_spec

import cv2
import numpy as np
from PIL import Image

from ifef.core.arrays import Pixels

_PILLOW_FILTERS = {each.name.lower(): each for each in Image.Resampling}
_OPENCV_FILTERS = {
    "opencv-linear": cv2.INTER_LINEAR,
    "opencv-cubic": cv2.INTER_CUBIC,
    "opencv-area": cv2.INTER_AREA,
}
FILTERS = (*_PILLOW_FILTERS, *_OPENCV_FILTERS)

_MOST_SHRINKING = 32
"""SIMD weights have 15 bits, and beyond this factor each one gets too few of them."""
_threads = threading.local()


def scale(image: Pixels, size: tuple[int, int], filter_: str, *, simd: bool = False) -> Pixels:
    """Return an image at (height, width) ``size``.

    With ``simd``, about one value in 400 of a bilinear result is a grey level from Pillow's.
    """
    if image.shape[:2] == size:
        return image
    if filter_ in _OPENCV_FILTERS:
        return np.asarray(cv2.resize(image, size[::-1], interpolation=_OPENCV_FILTERS[filter_]))
    (height, width), (rows, columns) = image.shape[:2], size
    fits = image.ndim == 3 and max(height / rows, width / columns) <= _MOST_SHRINKING
    if not (simd and fits and filter_ == "bilinear" and _has_simd()):
        return np.asarray(Image.fromarray(image).resize(size[::-1], _PILLOW_FILTERS[filter_]))
    # Each pass rounds to 8 bits, so they must come in Pillow's order.
    rows_first = height - rows > max(0, 2 * (width - columns)) and _pillow_takes_rows_first()
    return _in_passes(image, (rows, width) if rows_first else (height, columns), size)


def _in_passes(image: Pixels, *sizes: tuple[int, int]) -> Pixels:
    from cykooz_resizer import FilterType, ImageData, PixelType, ResizeAlg, ResizeOptions, Resizer

    if not hasattr(_threads, "resizer"):
        bilinear = ResizeOptions(resize_alg=ResizeAlg.convolution(FilterType.bilinear))
        _threads.resizer, _threads.options = Resizer(), bilinear
    source = ImageData(image.shape[1], image.shape[0], PixelType.U8x3, image.tobytes())
    for height, width in sizes:
        target = ImageData(width, height, PixelType.U8x3)
        _threads.resizer.resize(source, target, _threads.options)
        source = target
    return np.frombuffer(source.get_buffer(), dtype=np.uint8).reshape(*sizes[-1], 3)


@cache
def _has_simd() -> bool:
    """It is not published for Linux on Arm. ``Run.versions`` shows whether it was there."""
    return find_spec("cykooz_resizer") is not None


@cache
def _pillow_takes_rows_first() -> bool:
    """Whether the installed Pillow shrinks a tall image's height first, as later releases do."""
    tall = Image.fromarray(np.random.default_rng(0).integers(256, size=(40, 9), dtype=np.uint8))
    bilinear = Image.Resampling.BILINEAR
    return tall.resize((8, 8), bilinear) == tall.resize((9, 8), bilinear).resize((8, 8), bilinear)
