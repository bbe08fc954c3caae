"""A running model and its recipe. What its outputs mean is left to a subclass."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ifef.core.arrays import Floats, Pixels
from ifef.core.errors import InputError
from ifef.core.evidence.options import RunOptions
from ifef.core.parallel import slices
from ifef.data.images.recipes import Recipe
from ifef.inference.model.file import Model
from ifef.inference.model.precision import is_int8
from ifef.inference.runtime.batches import Batches
from ifef.inference.runtime.sessions import Session

_PIXELS_AT_ONCE = 8 * 224**2
"""Fetched together: enough to share Python's overhead, few enough to stay in the CPU's cache."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Runner(ABC):
    """Whatever the pipeline runs on each image. Several threads may use it at once."""

    model: Model
    session: Session
    """The model as it is. On the CPU it has one thread, and callers bring the others."""
    recipe: Recipe
    precision: str = "fp32"
    batches: Batches | None = None
    """How ``outputs`` runs several images a call, where ``batching.batched`` found that safe."""
    notes: tuple[str, ...] = ()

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

    def opener(self) -> Callable[[Model, RunOptions], "Runner"]:
        """Return a function that can be pickled, and opens this runner on another machine."""
        raise InputError(f"{self.model.path} cannot run on a cluster.", "Leave out --ray.")

    @property
    def provider(self) -> str:
        return self.session.provider

    @property
    def size(self) -> tuple[int, int]:
        """The input's (height, width)."""
        return self.model.input.size(self.recipe)

    @cached_property
    def simd(self) -> bool:
        """Whether the quicker resize serves. In int8, its rare grey level can turn a prediction."""
        return not is_int8(self.model.outline)

    @property
    def batch_size(self) -> int:
        """Images a call in ``run``."""
        return self.batches.size if self.batches and self.batches.fixed else 1

    @property
    def scored_together(self) -> int:
        """Images a call in ``outputs``."""
        return self.batches.size if self.batches else 1

    def resize(self, image: Pixels) -> Pixels:
        """Return what the model sees of an image."""
        return self.recipe.resize(image, self.size, simd=self.simd)

    def tensor(self, images: Sequence[Pixels]) -> NDArray[Any]:
        """Return images of any size as the model's input, with a row an image."""
        return self.tensor_of_resized(np.stack([self.resize(image) for image in images]))

    def tensor_of_resized(self, views: Pixels) -> NDArray[Any]:
        """Return (n, height, width, 3) results of ``resize`` as the model's input."""
        return self.model.input.tensor(views, self.recipe)

    def feed(self, tensor: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """Return one call's inputs."""
        return self.model.input.feed(tensor)

    def run(self, tensor: NDArray[Any], names: Sequence[str]) -> list[Any]:
        """Run any number of images on this thread. Each output comes back with a row an image."""
        batches = (tensor[piece] for piece in slices(len(tensor), self.batch_size))
        rows = self.model.input.batch or 1
        calls = ((self.session.run(self.feed(each), names), rows, len(each)) for each in batches)
        return self._joined(calls, names)

    def fetch(self, views: Pixels) -> dict[str, NDArray[Any]]:
        """Return ``tensors`` for some resized images, in the quickest way that is safe."""
        if self.batches is None:
            values = self.run(self.tensor_of_resized(views), self.tensors)
        else:
            values = self._joined(self.batches.run(views, self._feed, self.tensors), self.tensors)
        return dict(zip(self.tensors, values, strict=True))

    def outputs(self, views: Sequence[Pixels] | Pixels) -> dict[str, Floats]:
        """Return what is kept of each resized image, by name."""
        step = self.scored_together
        group = step * max(1, _PIXELS_AT_ONCE // (math.prod(self.size) * step))
        parts = [self.reduce(self.fetch(np.asarray(views[at]))) for at in slices(len(views), group)]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def as_rows(self, name: str, value: Any, rows: int) -> NDArray[Any]:
        """Return what the runtime gave for one output with a row an image."""
        return np.asarray(
            value if value.ndim > 1 and len(value) == rows else value.reshape(rows, -1)
        )

    def _feed(self, views: Pixels) -> dict[str, NDArray[Any]]:
        if self.batches is None or not self.batches.takes_pixels:
            return {self.model.input.name: self.tensor_of_resized(views)}
        from ifef.inference.graphs.batch_input import PIXELS, recipe_inputs

        return {PIXELS: views, **recipe_inputs(self.recipe, self.model.input)}

    def _joined(
        self, calls: Iterable[tuple[list[Any], int, int]], names: Sequence[str]
    ) -> list[Any]:
        parts: list[list[NDArray[Any]]] = [[] for _ in names]
        for values, rows, wanted in calls:
            for name, value, part in zip(names, values, parts, strict=True):
                part.append(self.as_rows(name, value, rows)[:wanted])
        return [np.concatenate(part) for part in parts]
