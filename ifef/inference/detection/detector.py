"""A model with everything that it needs to turn photos into a short list of boxes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ifef.core.arrays import Floats, Ints
from ifef.core.errors import InputError
from ifef.core.evidence.detections import Detected
from ifef.core.evidence.options import RunOptions
from ifef.data.images.presets import PRESETS
from ifef.data.images.recipes import Recipe
from ifef.inference.detection.layouts import FIELDS, MOST_BOXES, Layout, unpack
from ifef.inference.detection.recipes import RECIPES, sized
from ifef.inference.detection.recognition import (
    Outputs,
    declares_boxes,
    describe,
    find_layouts,
    scores_places,
    suppresses,
)
from ifef.inference.model.file import Model, load_model
from ifef.inference.runners.batching import batched, noise_image, open_plain
from ifef.inference.runners.runner import Runner
from ifef.inference.runtime.sessions import Session

BOXES = "boxes"


@dataclass(frozen=True, eq=False, kw_only=True)
class Detector(Runner):
    """A model that finds objects. It keeps ``boxes``, as ``Layout.decode`` returns them."""

    layout: Layout

    @property
    def tensors(self) -> tuple[str, ...]:
        return self.layout.tensors

    @property
    def widths(self) -> dict[str, int]:
        return {BOXES: MOST_BOXES * FIELDS}

    @property
    def key(self) -> object:
        return repr(self.layout)

    @property
    def ragged(self) -> bool:
        """Whether the outputs' length may change from image to image."""
        shapes = [port.shape for port in self.model.outputs if port.name in self.tensors]
        free = any(not shape or len(shape) < 2 or None in shape[1:] for shape in shapes)
        return suppresses(self.model) or (self.layout.labels is not None and free)

    def as_rows(self, name: str, value: Any, rows: int) -> NDArray[Any]:
        flat = np.asarray(value).reshape(rows, -1)
        if self.batches:
            return flat
        # An array for each image, since their lengths may differ.
        return np.fromiter(flat, dtype=object, count=rows)

    def reduce(self, raw: Mapping[str, NDArray[Any]]) -> dict[str, Floats]:
        images = (dict(zip(raw, each, strict=True)) for each in zip(*raw.values(), strict=True))
        return {BOXES: np.stack([self.layout.decode(each, self.size).ravel() for each in images])}

    def on_photos(self, kept: Floats, sizes: Ints) -> Detected:
        """Map what was kept of each view back onto photos of these heights and widths."""
        boxes = unpack(kept)
        placed = [self.recipe.placement((h, w), self.size) for h, w in sizes.tolist()]
        top, left, height, width = np.array(placed)[boxes.photos].T
        pixels = boxes.corners.reshape(-1, 2, 2) * self.size[::-1]
        corners = (pixels - np.c_[left, top][:, None]) / np.c_[width, height][:, None]
        return replace(boxes, corners=corners.reshape(-1, 4).clip(0, 1).astype(np.float32))

    def opener(self) -> Callable[[Model, RunOptions], Runner]:
        return partial(_reopen, recipe=self.recipe, layout=self.layout)

    def in_batches(self, size: int | None) -> "Detector":
        """Return the detector with several images a call, where that is safe."""
        return self if self.ragged or self.model.input.companions else batched(self, size=size)

    def with_model(
        self, path: Path | str, *, provider: str | None = None, precision: str = "fp32"
    ) -> "Detector":
        """Open another build of this model, which inherits the recipe and the layout."""
        model, recipe = load_model(path), replace(self.recipe, size=self.size)
        session = open_plain(model, recipe, provider=provider or self.provider, precision=precision)
        outputs = trial_outputs(model, session, recipe)
        # A converter may rename the outputs.
        for layout in find_layouts(model, outputs, model.input.size(recipe)):
            own = self.layout
            if (layout.family, layout.traits, layout.scores[1:]) == (
                own.family,
                own.traits,
                own.scores[1:],
            ):
                return Detector(
                    model=model, session=session, recipe=recipe, layout=layout, precision=precision
                ).in_batches(None)
        raise InputError(
            f"{path} returns {describe(outputs)}, which is not the layout of {self.model.path}.",
            "Give a build of the same model. Or audit each, and use ifef compare.",
        )


def _reopen(model: Model, options: RunOptions, *, recipe: Recipe, layout: Layout) -> Detector:
    session = open_plain(model, recipe, provider=options.provider)
    detector = Detector(model=model, session=session, recipe=recipe, layout=layout)
    return detector.in_batches(options.batch_size)


def open_detector(model: Model, recipe: Recipe | None, *, provider: str) -> Detector:
    """Load a model in the likeliest layout that its outputs could have, one image a call."""
    recipe = sized(recipe or RECIPES["raw" if model.input.dtype == "uint8" else "unit"], model)
    session = open_plain(model, recipe, provider=provider)
    layouts = find_layouts(model, trial_outputs(model, session, recipe), model.input.size(recipe))
    return Detector(model=model, session=session, recipe=recipe, layout=layouts[0])


def trial_outputs(model: Model, session: Session, recipe: Recipe) -> Outputs:
    """Return every output for an image of noise."""
    tensor = model.input.tensor(noise_image(model.input.size(recipe))[None], recipe)
    names = [port.name for port in model.outputs if port.name not in model.unsorted.values()]
    return dict(
        zip(names, map(np.asarray, session.run(model.input.feed(tensor), names)), strict=True)
    )


def is_detector(model: Model, output: str | None) -> bool:
    """Whether a model scores places, not whole images. ``find_layouts`` refuses the other kinds."""
    declared = declares_boxes(model, output)
    if declared is not None:
        return declared
    recipe = PRESETS["raw" if model.input.dtype == "uint8" else "unit"]
    outputs = trial_outputs(model, open_plain(model, recipe, provider="cpu"), recipe)
    return scores_places([each.shape for each in outputs.values()])
