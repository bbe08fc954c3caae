"""Preprocessing recipes: how a decoded photo becomes the numbers that a model was trained on."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from types import GenericAlias
from typing import Annotated, Any, Literal, TypeAlias

import cv2
import numpy as np

from ifef.core.arrays import Bools, Floats, Pixels
from ifef.core.errors import InputError
from ifef.core.formatting import listing, suggestion
from ifef.core.storage.records import check_format, to_plain
from ifef.data.images.resize import FILTERS, scale
from ifef.data.limits import MAX_INPUT_SIDE

FORMAT = 2
"""Written only for a recipe that format 1 cannot hold."""
Colour: TypeAlias = int | tuple[int, ...]
# Past this many times the input's area, a photo is a sliver, and is cropped before the resize.
_SLIVER = 64
_NEWER_GEOMETRIES = ("letterbox", "pad-corner")


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """A resize, then ``(pixel * scale - mean) / std``, then the channel order.

    >>> centred = Recipe(mean=(0.5,) * 3, std=(0.5,) * 3)
    >>> centred.normalise(np.array([[[0, 51, 255]]], dtype=np.uint8)).tolist()[0][0][::2]
    [-1.0, 1.0]
    """

    name: str = "custom"
    geometry: str = "stretch"
    """``stretch`` ignores the aspect ratio, ``crop`` fills the input, ``pad`` fits inside it.

    ``letterbox`` pads with Ultralytics' rounding, and ``pad-corner`` at the right and bottom.
    """
    crop_fraction: float = 1.0
    """The photo is resized for an input of ``size / crop_fraction``, and its centre is kept.

    Above 1, that leaves a border.
    """
    filter: str = "bilinear"
    """One of Pillow's antialiased filters, or one of OpenCV's, such as ``opencv-linear``."""
    pad_value: Colour = 0
    """A grey, or red, green and blue."""
    rounding: str = "torchvision"
    """Whose way with half a pixel. ``transformers`` rounds the crop's offset down, not to the
    nearest. ``timm`` rounds the resized photo's free side to the nearest, not down."""
    scale: float = 1 / 255
    mean: tuple[float, ...] = (0.0, 0.0, 0.0)
    """Of red, green and blue, whatever the channel order. So is ``std``."""
    std: tuple[float, ...] = (1.0, 1.0, 1.0)
    channel_order: str = "rgb"
    size: tuple[int, int] | None = None
    """(height, width), for a model that takes any size."""

    def resize(self, image: Pixels, size: tuple[int, int], *, simd: bool = False) -> Pixels:
        """Return one image at (height, width) ``size``. ``resize.scale`` explains ``simd``."""
        return self._fit(image, size, self.filter, self.pad_value, simd)

    def resize_mask(self, mask: Bools, size: tuple[int, int]) -> Bools:
        """Return a mask of the whole photo as it lies over ``resize``'s result."""
        return self._fit(mask.astype(np.uint8) * np.uint8(255), size, "bilinear", 0) >= 128

    def placement(self, photo: tuple[int, int], size: tuple[int, int]) -> tuple[int, ...]:
        """Return the top, left, height and width of a whole photo in ``resize``'s result."""
        scaled = self._scaled_size(photo, size)
        return (*(-self._offset(scaled[axis] - size[axis]) for axis in (0, 1)), *scaled)

    def least_side(self, size: tuple[int, int]) -> int:
        """Return the shorter side below which a photo would have to be enlarged."""
        return math.ceil(max(size) / self.crop_fraction)

    def normalise(self, pixels: Pixels) -> Floats:
        """Return float32 values, channels last, for an image or a batch."""
        if pixels.dtype != np.uint8 or pixels.size == 0:
            values = (pixels * self.scale - np.array(self.mean)) / np.array(self.std)
            return np.asarray(values[..., :: self._step], dtype=np.float32, order="C")
        rows = pixels.reshape(-1, pixels.shape[-2] if pixels.ndim > 1 else 1, 3)
        ordered = rows if self.channel_order == "rgb" else cv2.cvtColor(rows, cv2.COLOR_RGB2BGR)
        return np.asarray(cv2.LUT(ordered, self._table), dtype=np.float32).reshape(pixels.shape)

    def normalise_planes(self, views: Pixels) -> Floats:
        """Return ``normalise``'s values for (n, height, width, 3) images, but channels first."""
        planes = np.empty((len(views), 3, *views.shape[1:3]), dtype=np.float32)
        tables = np.broadcast_to(self._table.reshape(256, -1).T, (3, 256)).copy()
        for view, targets in zip(views, planes, strict=True):
            for plane, table, target in zip(
                cv2.split(view)[:: self._step], tables, targets, strict=True
            ):
                cv2.LUT(plane, table, dst=target)
        return planes

    def swapped(self) -> "Recipe":
        """Return the same recipe in the other channel order.

        >>> Recipe(name="unit").swapped().name, Recipe(name="unit").swapped().swapped().name
        ('unit-bgr', 'unit')
        """
        order = self.channel_order[::-1]
        name = self.name.removesuffix(f"-{self.channel_order}")
        name = f"{name}-{order}" if name == self.name else name
        return replace(self, name=name, channel_order=order)

    def to_plain(self) -> dict[str, Any]:
        """Return the content of ``preprocess.json``."""
        plain = to_plain(self)
        if self.rounding == Recipe.rounding:
            del plain["rounding"]
        is_new = "rounding" in plain or self.crop_fraction > 1 or isinstance(self.pad_value, tuple)
        is_new |= self.geometry in _NEWER_GEOMETRIES
        return {"format": FORMAT if is_new else 1, **plain}

    @classmethod
    def from_plain(cls, plain: Any, *, source: object = "The recipe") -> "Recipe":
        """Build a recipe from parsed JSON. Keys that are left out are those of ``unit``."""
        remedy = "Start from the preprocess.json that an audit writes."
        if not isinstance(plain, Mapping) or not plain:
            raise InputError(f"{source} holds no recipe.", remedy)
        given = {key.strip().lower(): value for key, value in plain.items()}
        if len(given) < len(plain):
            raise InputError(f"{source} gives a key twice, in other letter case.", "Keep one.")
        check_format({"format": FORMAT, **given}, newest=FORMAT, source=source, remedy=remedy)
        given.pop("format", None)
        if unknown := [key for key in given if key not in _rules()]:
            raise InputError(
                f"{source} has the unknown key {unknown[0]!r}.{suggestion(unknown[0], _rules())}",
                f"The keys are {listing(_rules(), most=12)}.",
            )
        try:
            return cls.checked(**given)
        except InputError as error:
            raise InputError(f"{source} is not valid. {error}", remedy) from error

    @classmethod
    def checked(cls, **given: Any) -> "Recipe":
        """Build a recipe from values that come from outside. One number may stand for several."""
        from pydantic import TypeAdapter, ValidationError

        for key, value in given.items():
            kind, expected = _rules()[key]
            try:
                given[key] = TypeAdapter(kind).validate_python(value)
            except ValidationError as error:
                raise InputError(
                    f"The recipe's {key} is {value!r:.80}, but must be {expected}."
                ) from error
        return cls(**given)

    @property
    def _step(self) -> int:
        return 1 if self.channel_order == "rgb" else -1

    @cached_property
    def _table(self) -> Floats:
        """The result for each of the 256 levels: a look-up is exact, and releases the GIL."""
        table = (np.arange(256)[:, None] * self.scale - np.array(self.mean)) / np.array(self.std)
        alike = len(set(self.mean)) == len(set(self.std)) == 1
        chosen = table[:, 0] if alike else table[:, None, :: self._step]
        return np.ascontiguousarray(chosen, dtype=np.float32)

    def _fit(
        self, image: Pixels, size: tuple[int, int], filter_: str, pad: Colour, simd: bool = False
    ) -> Pixels:
        height, width = self._scaled_size((image.shape[0], image.shape[1]), size)
        if height * width > _SLIVER * size[0] * size[1] and self.geometry == "crop":
            keep = 4 * min(image.shape[:2]) * math.ceil(max(size) / min(size))
            if max(image.shape[:2]) > keep:
                kept = (min(image.shape[0], keep), min(image.shape[1], keep))
                return self._fit(self._centre(image, kept, pad), size, filter_, pad, simd)
        return self._centre(scale(image, (height, width), filter_, simd=simd), size, pad)

    def _scaled_size(self, photo: tuple[int, int], size: tuple[int, int]) -> tuple[int, int]:
        # Rounding down matches torchvision and timm. The margin keeps 224 / (224 / 232) at 232.
        height, width = (int(side / self.crop_fraction + 1e-6) for side in size)
        if self.geometry == "stretch":
            return height, width
        if self.geometry == "letterbox":
            factor = min(height / photo[0], width / photo[1])
            return max(1, round(photo[0] * factor)), max(1, round(photo[1] * factor))
        whole = round if self.rounding == "timm" else math.floor
        if (height * photo[1] >= width * photo[0]) == (self.geometry == "crop"):
            return height, max(1, whole(height * photo[1] / photo[0]))
        return max(1, whole(width * photo[0] / photo[1])), width

    def _centre(self, image: Pixels, size: tuple[int, int], pad: Colour) -> Pixels:
        """Crop or pad to ``size``."""
        top, left = (self._offset(image.shape[axis] - size[axis]) for axis in (0, 1))
        kept = image[max(top, 0) :, max(left, 0) :][: size[0], : size[1]]
        if kept.shape[:2] == size:
            return np.ascontiguousarray(kept)
        canvas = np.full((*size, *image.shape[2:]), pad, dtype=np.uint8)
        canvas[max(-top, 0) :, max(-left, 0) :][: kept.shape[0], : kept.shape[1]] = kept
        return canvas

    def _offset(self, excess: int) -> int:
        """Return where the input starts along a side of the resized photo: below 0 if it pads."""
        if self.geometry == "pad-corner" and excess < 0:
            return 0
        if self.rounding == "transformers":
            return excess // 2
        return round(excess / 2) if excess >= 0 else -(-excess // 2)


@cache
def _rules() -> dict[str, tuple[Any, str]]:
    """Return each key's type, and the same in words. Presets go unchecked: pydantic takes 0.1 s."""
    from pydantic import BeforeValidator, Field

    def number(kind: Any, **limits: Any) -> Any:
        return Annotated[kind, Field(strict=True, **limits)]

    def several(kind: Any, count: int) -> Any:
        def repeat(given: Any) -> Any:
            values = given if isinstance(given, list | tuple) else [given]
            return values * count if len(values) == 1 else values

        return Annotated[GenericAlias(tuple, (kind,) * count), BeforeValidator(repeat)]

    def choice(*names: str) -> tuple[Any, str]:
        tidy = BeforeValidator(lambda given: str(given).strip().lower())
        return Annotated[Literal[names], tidy], f"one of {listing(names, most=12)}"

    colours = "one number, or three for red, green and blue"
    level, side = number(int, ge=0, le=255), number(int, gt=0, le=MAX_INPUT_SIDE)
    return {
        "name": (str, "text"),
        "geometry": choice("stretch", "crop", "pad", *_NEWER_GEOMETRIES),
        "crop_fraction": (number(float, ge=0.1, le=2), "a number from 0.1 to 2"),
        "filter": choice(*FILTERS),
        "pad_value": (level | several(level, 3), f"whole, from 0 to 255: {colours}"),
        "rounding": choice("torchvision", "transformers", "timm"),
        "scale": (number(float, gt=0, lt=255), "what pixels are multiplied by, such as 0.00392157"),
        "mean": (several(number(float, gt=-1e9, lt=1e9), 3), colours),
        "std": (several(number(float, ge=1e-9, lt=1e9), 3), f"above 0: {colours}"),
        "channel_order": choice("rgb", "bgr"),
        "size": (several(side, 2) | None, f"[height, width], up to {MAX_INPUT_SIDE}"),
    }
