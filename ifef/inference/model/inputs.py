"""How a graph takes images: axis order, type, size and batch."""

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
_REMEDY = "Export the classifier with one image input, such as float32 [N, 3, 224, 224]."


@dataclass(frozen=True)
class ImageInput:
    """A model's one input."""

    name: str
    dtype: str
    layout: Layout
    channels: int
    height: int | None
    width: int | None
    batch: int | None
    """The number of images that every call must hold, or None where it is free."""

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
        return {self.name: tensor if self.batched else tensor[0]}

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
        return np.ascontiguousarray(images, dtype=self.dtype)

    def channels_last(self, tensor: NDArray[Any]) -> NDArray[Any]:
        """Undo the axis order of ``arrange``, for a tensor or its gradient."""
        if self.layout in ("NCHW", "CHW"):
            return tensor.transpose(0, 2, 3, 1)
        return tensor[..., None] if self.layout == "NHW" else tensor


def image_input(outline: Outline, *, model: object) -> ImageInput:
    """Describe the input, or refuse a model that does not take one batch of images."""
    if len(outline.inputs) != 1:
        raise InputError(
            f"{model} has {len(outline.inputs)} inputs ({listing(outline.inputs)}), but an image "
            "classifier has one.",
            _REMEDY,
        )
    (port,) = outline.inputs
    layout = _layout(port, outline.nodes) if port.dtype in _TYPES else None
    if layout is None:
        raise InputError(
            f"{model} takes {port}, which is not a grey or colour image of {', '.join(_TYPES)}.",
            _REMEDY,
        )
    axes = dict(zip(layout, port.shape or (None,) * 4, strict=True))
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
    )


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
