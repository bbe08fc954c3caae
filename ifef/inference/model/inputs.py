"""How a graph takes images: axis order, type, size and batch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from ifef.core.arrays import Floats, Pixels
from ifef.core.errors import InputError
from ifef.core.formatting import listing
from ifef.data.images.recipes import Recipe
from ifef.data.limits import MAX_INPUT_SIDE
from ifef.inference.model.outline import Operator, Outline, Port

Layout = Literal["NCHW", "NHWC", "CHW", "HWC", "NHW"]

_DEFAULT_SIDE = 224
"""For a model that takes any size, when its recipe names none."""
_TYPES = ("float32", "float16", "float64", "uint8")
_LEAST_FLAT_SIDE = 8
"""A shorter vector is likelier to be a row of a table than a picture."""
_COMPANIONS = ("pixel_mask", "orig_target_sizes")
"""The second inputs of DETR and of RT-DETR, whose values follow from the image's size."""
_REMEDY = "Export the classifier with one image input, such as float32 [N, 3, 224, 224]."


@dataclass(frozen=True)
class ImageInput:
    """A model's image input."""

    name: str
    dtype: str
    layout: Layout
    channels: int
    height: int | None
    width: int | None
    batch: int | None
    """The number of images that every call must hold, or None where it is free."""
    flat: tuple[int, ...] | None = None
    """The shape of one image, where the graph takes a square's rows one after another."""
    companions: tuple[Port, ...] = ()

    @property
    def batched(self) -> bool:
        """Whether the input has a batch axis at all."""
        return self.layout.startswith("N")

    def size(self, recipe: Recipe) -> tuple[int, int]:
        """Return the (height, width) that the graph fixes, else the recipe's, else the usual."""
        height, width = recipe.size or (_DEFAULT_SIDE, _DEFAULT_SIDE)
        return self.height or height, self.width or width

    def tensor(self, views: Pixels, recipe: Recipe) -> NDArray[Any]:
        """Normalise (n, height, width, 3) resized images, and arrange them as the input."""
        usual = (self.layout, self.channels, self.dtype, self.flat) == ("NCHW", 3, "float32", None)
        if usual and views.dtype == np.uint8:
            return recipe.normalise_planes(views)
        if self.channels == 3:
            return self.arrange(recipe.normalise(views))
        grey = cv2.cvtColor(views.reshape(-1, *views.shape[2:]), cv2.COLOR_RGB2GRAY)
        mean, std = np.float32(np.mean(recipe.mean)), np.float32(np.mean(recipe.std))
        values = (grey.reshape(*views.shape[:3], 1) * np.float32(recipe.scale) - mean) / std
        return self.arrange(values)

    def feed(self, tensor: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """Return one call's inputs. A fixed batch is filled with copies of the last image."""
        if (missing := (self.batch or 0) - len(tensor)) > 0:
            tensor = np.concatenate([tensor, np.repeat(tensor[-1:], missing, axis=0)])
        others = {port.name: self._companion(port, tensor) for port in self.companions}
        return {self.name: tensor if self.batched else tensor[0], **others}

    def _companion(self, port: Port, tensor: NDArray[Any]) -> NDArray[Any]:
        """Say that every pixel is real, or that boxes are wanted in the input's own pixels."""
        size = self.channels_last(tensor).shape[1:3]
        if port.name == "orig_target_sizes":
            return np.tile(size[::-1], (len(tensor), 1)).astype(port.dtype)
        fixed = (port.shape or (None, None))[-2:]
        sides = [own or side for own, side in zip(fixed, size, strict=True)]
        return np.ones((len(tensor), *sides), dtype=port.dtype)

    def arrange(self, images: Floats) -> NDArray[Any]:
        """Turn (n, height, width, channels) into the input's axis order and type.

        The first axis always counts images, even for a model that has no batch axis.
        """
        if self.layout in ("NCHW", "CHW"):
            images = images.transpose(0, 3, 1, 2)
        elif self.layout == "NHW":
            images = images[..., 0]
        if self.dtype == "uint8":
            images = np.rint(images).clip(0, 255)
        tensor = np.ascontiguousarray(images, dtype=self.dtype)
        return tensor if self.flat is None else tensor.reshape(len(tensor), *self.flat)

    def channels_last(self, tensor: NDArray[Any]) -> NDArray[Any]:
        """Undo the axis order of ``arrange``, for a tensor or its gradient."""
        if self.flat is not None:
            sizes = {"C": self.channels, "H": self.height or 1, "W": self.width or 1}
            tensor = tensor.reshape(len(tensor), *(sizes[axis] for axis in self.layout[1:]))
        if self.layout in ("NCHW", "CHW"):
            return tensor.transpose(0, 2, 3, 1)
        return tensor[..., None] if self.layout == "NHW" else tensor


def image_input(outline: Outline, *, model: object) -> ImageInput:
    """Describe the input, or refuse a model that does not take one batch of images."""
    companions = tuple(port for port in outline.inputs if port.name in _COMPANIONS)
    if len(outline.inputs) - len(companions) != 1:
        raise InputError(
            f"{model} has {len(outline.inputs)} inputs ({listing(outline.inputs)}), but an image "
            "classifier has one.",
            _REMEDY,
        )
    (port,) = (port for port in outline.inputs if port not in companions)
    square = _square(port.shape or ())
    layout, shape = square or (_layout(port, outline.nodes), port.shape or (None,) * 4)
    is_flat = not square and _is_vector(shape) and port.dtype in _TYPES
    if layout is None or is_flat or port.dtype not in _TYPES:
        raise InputError(
            f"{model} takes {port}, "
            + (
                "a flat vector that is not a batch of grey squares, so the order of its values "
                "is unknown."
                if is_flat
                else f"which is not a grey or colour image of {', '.join(_TYPES)}."
            ),
            _REMEDY,
        )
    axes = dict(zip(layout, shape, strict=True))
    if max(size or 0 for size in axes.values()) > MAX_INPUT_SIDE:
        raise InputError(
            f"{model} takes {port}, and the limit for a side or a batch is {MAX_INPUT_SIDE:,}.",
            _REMEDY,
        )
    return ImageInput(
        name=port.name,
        dtype=port.dtype,
        layout=layout,
        channels=axes.get("C", 1) or 3,
        height=axes["H"],
        width=axes["W"],
        batch=axes.get("N", 1),
        flat=tuple(size or 1 for size in port.shape[1:]) if square and port.shape else None,
        companions=companions,
    )


def _square(shape: tuple[int | None, ...]) -> tuple[Layout, tuple[int | None, ...]] | None:
    """Return the layout and the shape of the square pictures that an input flattens, if it does.

    >>> _square((1, 784, 1)), _square((None, 3, 1024)), _square((256, 256, 1))
    (('NHW', (1, 28, 28)), ('NCHW', (None, 3, 32, 32)), None)
    """
    sizes = [size or 0 for size in shape[1:] if size != 1]
    pixels = max(sizes, default=0)
    side = math.isqrt(pixels)
    if side**2 != pixels or side < _LEAST_FLAT_SIDE:
        return None
    # With three axes the first may be a height, unless the picture would be a thin strip.
    if len(shape) == 3 and pixels < 16 * (shape[0] or 1):
        return None
    if sizes == [pixels]:
        return "NHW", (shape[0], side, side)
    if len(shape) == 3 and sizes == [pixels, 3]:
        return "NHWC", (shape[0], side, side, 3)
    return ("NCHW", (shape[0], 3, side, side)) if shape[1:] == (3, pixels) else None


def _is_vector(shape: tuple[int | None, ...]) -> bool:
    """Whether an input has one long axis, where a picture has two."""
    return len(shape) < 3 or (shape[0] in (None, 1) and sum(size != 1 for size in shape[1:]) <= 1)


def _layout(port: Port, nodes: Sequence[Operator]) -> Layout | None:
    shape = (None,) * 4 if port.shape is None else port.shape
    if len(shape) == 3:
        if shape[2] in (1, 3):
            return "HWC"
        return "CHW" if shape[0] == 3 else "NHW"
    if len(shape) != 4:
        return None
    first, last = shape[1], shape[3]
    if (first in (1, 3)) != (last in (1, 3)):
        return "NCHW" if first in (1, 3) else "NHWC"
    if first not in (None, 1, 3) and last not in (None, 1, 3):
        return None
    if (first is None) != (last is None):
        return "NCHW" if first is None else "NHWC"
    return "NHWC" if _is_transposed_first(port.name, nodes) else "NCHW"


def _is_transposed_first(name: str, nodes: Sequence[Operator]) -> bool:
    """Tell the layout where the shape does not: ONNX convolves channels first only."""
    reached = {name}
    for node in nodes:
        if node.op != "Shape" and reached.intersection(node.inputs):
            if node.op == "Transpose" or "Conv" in node.op:
                return node.op == "Transpose"
            reached.update(node.outputs)
    return False
