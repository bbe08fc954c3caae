"""A running model and its recipe. What its outputs mean is left to a subclass."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ifef.core.arrays import Floats, Pixels
from ifef.core.parallel import slices
from ifef.data.images.recipes import Recipe
from ifef.inference.model.file import Model
from ifef.inference.runtime.providers import GPU_BATCH, Session

_PIXELS_AT_ONCE = 8 * 224**2
"""Normalised together: enough to share Python's overhead, few enough to stay in the CPU's cache."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Runner(ABC):
    """Whatever the pipeline runs on each image. Several threads may use it at once."""

    model: Model
    session: Session
    """On the CPU it has one thread, and callers bring the others."""
    recipe: Recipe
    precision: str = "fp32"
    in_pairs: bool = False
    """Whether it runs two images a call on the CPU, to share each read of the weights."""

    @property
    @abstractmethod
    def tensors(self) -> tuple[str, ...]:
        """The session's outputs to fetch."""

    @property
    @abstractmethod
    def widths(self) -> dict[str, int]:
        """How many numbers an image each of ``reduce``'s results has."""

    @property
    @abstractmethod
    def key(self) -> object:
        """All that decides ``reduce``'s results, besides the model and the recipe."""

    @abstractmethod
    def reduce(self, raw: Mapping[str, NDArray[Any]]) -> dict[str, Floats]:
        """Turn ``tensors``, with a row an image, into the float32 matrices that are kept."""

    @property
    def provider(self) -> str:
        return self.session.provider

    @property
    def size(self) -> tuple[int, int]:
        """The input's (height, width)."""
        return self.model.input.size(self.recipe)

    @property
    def batch_size(self) -> int:
        """Images a call in ``run``."""
        return self.model.input.batch or (1 if self.provider == "cpu" else GPU_BATCH)

    @property
    def scored_together(self) -> int:
        """Images a call in ``outputs``."""
        return 2 if self.in_pairs else self.batch_size

    def resize(self, image: Pixels) -> Pixels:
        """Return what the model sees of an image."""
        return self.recipe.resize(image, self.size)

    def tensor(self, images: Sequence[Pixels]) -> NDArray[Any]:
        """Return images of any size as the model's input, with a row an image."""
        return self.tensor_of_resized(np.stack([self.resize(image) for image in images]))

    def tensor_of_resized(self, views: Pixels) -> NDArray[Any]:
        """Return (n, height, width, 3) results of ``resize`` as the model's input."""
        return self.model.input.tensor(views, self.recipe)

    def feed(self, tensor: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """Return one call's inputs."""
        return self.model.input.feed(tensor)

    def run(self, tensor: NDArray[Any], names: Sequence[str], step: int = 0) -> list[Any]:
        """Run any number of images on this thread. Each output comes back with a row an image."""
        parts: list[list[NDArray[Any]]] = [[] for _ in names]
        for piece in slices(len(tensor), step or self.batch_size):
            batch = tensor[piece]
            values = self.session.run(self.feed(batch), names)
            for name, value, part in zip(names, values, parts, strict=True):
                part.append(self.as_rows(name, value, self.model.input.batch or len(batch)))
        return [np.concatenate(part)[: len(tensor)] for part in parts]

    def outputs(self, views: Sequence[Pixels] | Pixels) -> dict[str, Floats]:
        """Return what is kept of each resized image, by name."""
        count, step = len(views), self.scored_together
        if self.in_pairs and count % 2:
            # Alone, the last image would take another kernel, which rounds differently.
            views = [*views, views[-1]]
        group = step * max(1, _PIXELS_AT_ONCE // (math.prod(self.size) * step))
        parts = []
        for piece in slices(len(views), group):
            raw = self.run(self.tensor_of_resized(np.asarray(views[piece])), self.tensors, step)
            parts.append(self.reduce(dict(zip(self.tensors, raw, strict=True))))
        return {name: np.concatenate([part[name] for part in parts])[:count] for name in parts[0]}

    def as_rows(self, name: str, value: Any, rows: int) -> NDArray[Any]:
        """Return what the runtime gave for one output with a row an image."""
        return np.asarray(
            value if value.ndim > 1 and len(value) == rows else value.reshape(rows, -1)
        )
