"""Bias-weighted augmentation (BWA) and the paper's baseline, on NumPy images.

Drawing an edit and applying it are separate steps, so the draws can be checked on their own.
"""

import math
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from ifef.core.errors import InputError, require


@dataclass(frozen=True, kw_only=True)
class BwaSettings:
    """BWA's constants. ``w`` is the weight of the image's class."""

    flip: float = 0.5
    """The chance of a horizontal flip."""
    rotation: float = 30.0
    """The turn is within ±rotation·w degrees."""
    shrink: float = 0.2
    zoom: float = 0.2
    """The scale is between 1 − shrink and 1 + zoom·w."""
    shift: float = 0.2
    """The move on each axis is within ±shift·w of the side."""
    brightness: float = 0.5
    contrast: float = 0.3
    """With chance w / max w, each is multiplied by a factor within 1 ± its constant."""
    occlusion: float = 0.15
    patch: int = 10
    """⌊occlusion·height·w⌋ black squares, of ``patch`` pixels a side, cover the image."""
    noise: float = 0.1
    noise_as_variance: bool = False
    """Gaussian noise on the 0-1 scale has noise·w as its deviation, or else its variance."""
    cap: float = 3.0
    """The largest w that is used, since a very rare class would otherwise be erased."""

    def __post_init__(self) -> None:
        _check_ranges(self, shares=("flip", "brightness", "contrast"))
        require("shrink", self.shrink, self.shrink < 1, "below 1")
        require("cap", self.cap, self.cap > 0, "above 0")
        whole = isinstance(self.patch, int) and self.patch >= 1
        require("patch", self.patch, whole, "a whole number, 1 or more")


@dataclass(frozen=True, kw_only=True)
class BaselineSettings:
    """The constants of the baseline's augmentation, which treats all classes alike."""

    flip: float = 0.5
    rotation: float = 15.0
    brightness: float = 0.2

    def __post_init__(self) -> None:
        _check_ranges(self, shares=("flip", "brightness"))


def _check_ranges(settings: object, *, shares: tuple[str, ...]) -> None:
    for name, value in vars(settings).items():
        if name in shares:
            require(name, value, 0 <= value <= 1, "from 0 to 1")
        else:
            require(name, value, 0 <= value < math.inf, "0 or more")


@dataclass(frozen=True, kw_only=True)
class Edit:
    """One drawn augmentation, in the order in which it is applied."""

    flip: bool = False
    degrees: float = 0.0
    scale: float = 1.0
    shift: tuple[float, float] = (0.0, 0.0)
    """Right and down, as shares of the width and the height."""
    brightness: float = 1.0
    contrast: float = 1.0
    patches: int = 0
    patch: int = 10
    noise: float = 0.0
    """A standard deviation on the 0-1 scale."""


PAPER = BwaSettings()


def bwa(
    image: ArrayLike,
    *,
    weight: float,
    max_weight: float,
    rng: np.random.Generator,
    settings: BwaSettings = PAPER,
) -> NDArray[Any]:
    """Return one bias-weighted copy of an image, to train on beside the original.

    ``image`` is (height, width, channels) or (height, width), as uint8 or as floats in 0-1, and
    already at the size that the model takes. The copy has the same shape and type. ``weight`` is
    that of the image's class, from ``bias_weights``, and ``max_weight`` the largest of any class.

    >>> image, rng = np.zeros((64, 64, 3), np.uint8), np.random.default_rng(0)
    >>> bwa(image, weight=1.2, max_weight=1.5, rng=rng).shape
    (64, 64, 3)
    """
    pixels = _checked(image)
    if not 0 < weight <= max_weight:
        raise InputError(
            f"weight must be above 0 and at most max_weight, but they are {weight} and "
            f"{max_weight}.",
            "Take both from bias_weights(counts), the second with numpy.nanmax.",
        )
    return apply_edit(pixels, draw_bwa(weight, max_weight, len(pixels), rng, settings), rng)


def draw_bwa(
    weight: float,
    max_weight: float,
    height: int,
    rng: np.random.Generator,
    settings: BwaSettings = PAPER,
) -> Edit:
    """Draw BWA's edit for an image that is ``height`` pixels high."""
    w = min(weight, settings.cap)
    flip = rng.random() < settings.flip
    degrees, right, down = w * rng.uniform(-1, 1, 3)
    scale = rng.uniform(1 - settings.shrink, 1 + settings.zoom * w)
    relit = rng.random() < w / min(max_weight, settings.cap)
    brighter, harder = relit * rng.uniform(-1, 1, 2)
    noise = settings.noise * w
    return Edit(
        flip=flip,
        degrees=settings.rotation * degrees,
        scale=scale,
        shift=(settings.shift * right, settings.shift * down),
        brightness=1 + settings.brightness * brighter,
        contrast=1 + settings.contrast * harder,
        # In binary, a product such as 0.15 × 100 × 8.2 falls just short of its whole value.
        patches=math.floor(round(settings.occlusion * height * w, 9)),
        patch=settings.patch,
        noise=math.sqrt(noise) if settings.noise_as_variance else noise,
    )


def draw_baseline(rng: np.random.Generator, settings: BaselineSettings) -> Edit:
    """Draw the baseline's edit: a flip, a small turn and a small change of brightness."""
    return Edit(
        flip=rng.random() < settings.flip,
        degrees=rng.uniform(-settings.rotation, settings.rotation),
        brightness=1 + rng.uniform(-settings.brightness, settings.brightness),
    )


def apply_edit(image: NDArray[Any], edit: Edit, rng: np.random.Generator) -> NDArray[Any]:
    """Return an edited copy. ``rng`` places the patches and draws the noise."""
    whole = image.dtype == np.uint8
    white = 255 if whole else 1
    copy = _moved(image if whole else image.astype(np.float32), edit).astype(np.float32)
    copy *= np.float32(edit.brightness)
    if edit.contrast != 1:
        mean = copy.mean()
        copy *= np.float32(edit.contrast)
        copy += mean * np.float32(1 - edit.contrast)
    room = np.maximum(np.array(image.shape[:2]) - edit.patch, 0)
    for top, left in rng.integers(0, room, (edit.patches, 2), endpoint=True):
        copy[top : top + edit.patch, left : left + edit.patch] = 0
    if edit.noise:
        copy += np.float32(edit.noise * white) * rng.standard_normal(copy.shape, dtype=np.float32)
    np.clip(copy, 0, white, out=copy)
    return np.asarray(np.rint(copy, out=copy) if whole else copy, dtype=image.dtype)


def _moved(image: NDArray[Any], edit: Edit) -> NDArray[Any]:
    """Flip, turn, scale and shift in one resampling, reflecting at the borders."""
    height, width = image.shape[:2]
    matrix = cv2.getRotationMatrix2D(((width - 1) / 2, (height - 1) / 2), edit.degrees, edit.scale)
    matrix[:, 2] += (edit.shift[0] * width, edit.shift[1] * height)
    if edit.flip:
        matrix = matrix @ np.array([[-1.0, 0, width - 1], [0, 1, 0], [0, 0, 1]])
    moved = cv2.warpAffine(
        np.ascontiguousarray(image), matrix, (width, height), borderMode=cv2.BORDER_REFLECT
    )
    return moved.reshape(image.shape)


def _checked(image: ArrayLike) -> NDArray[Any]:
    pixels = np.asarray(image)
    if pixels.ndim not in (2, 3) or pixels.size == 0 or pixels[0, 0].size > 4:
        raise InputError(
            f"The image has shape {pixels.shape}, not (height, width, channels).",
            "Give one image with its channels last: for a PyTorch tensor, x.permute(1, 2, 0).",
        )
    floats = pixels.dtype.kind == "f"
    if pixels.dtype != np.uint8 and not (floats and pixels.min() >= 0 and pixels.max() <= 1):
        raise InputError(
            f"The image holds {pixels.dtype} values that are not all in 0-1.",
            "Give uint8, or floats in 0-1: augment before you normalise.",
        )
    return pixels
