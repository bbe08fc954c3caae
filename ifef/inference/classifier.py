"""A model with everything that it needs to turn photos into class probabilities."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ifef.core.arrays import Floats, Ints, Pixels
from ifef.core.errors import IfefError, InputError
from ifef.core.parallel import available_cores, in_threads, slices
from ifef.core.progress import log
from ifef.data.images.recipes import PRESETS, Recipe
from ifef.inference.model.file import Model, load_model
from ifef.inference.model.outputs import ScoreOutput, as_rows, find_scores, refuse_other_tasks
from ifef.inference.runtime.providers import GPU_BATCH, Session, open_session

_OLDEST_OPSET = 7
_MOST_PIXELS_IN_PAIRS = 384**2
"""With larger inputs the weights are a small part of what a call reads."""
_PIXELS_AT_ONCE = 8 * 224**2
"""Normalised together: enough to share Python's overhead, few enough to stay in the CPU's cache."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Classifier:
    """A running model, its recipe and its class names. Several threads may use it at once."""

    model: Model
    session: Session
    """On the CPU it has one thread, and callers bring the others."""
    output: ScoreOutput
    recipe: Recipe
    classes: tuple[str, ...]
    targets: Ints
    """(output.count,) the class that each of the model's scores adds to."""
    precision: str = "fp32"
    features: str | None = None
    """The tensor that ``score`` also returns, if embeddings were asked for."""
    feature_count: int = 0
    in_pairs: bool = False
    """Whether ``score`` runs two images a call on the CPU, to share each read of the weights."""

    @property
    def provider(self) -> str:
        return self.session.provider

    @property
    def size(self) -> tuple[int, int]:
        """The input's (height, width)."""
        return self.model.input.size(self.recipe)

    @property
    def batch_size(self) -> int:
        """Images a call. On the CPU it is one, so that no image's result depends on another's."""
        return self.model.input.batch or (1 if self.provider == "cpu" else GPU_BATCH)

    @property
    def scored_together(self) -> int:
        """Images a call in ``score``."""
        return 2 if self.in_pairs else self.batch_size

    def resize(self, image: Pixels) -> Pixels:
        """Return what the model sees of a photo."""
        return self.recipe.resize(image, self.size)

    def tensor(self, images: Sequence[Pixels]) -> NDArray[Any]:
        """Return photos of any size as the model's input, with a row an image."""
        return self.tensor_of_resized(np.stack([self.resize(image) for image in images]))

    def tensor_of_resized(self, views: Pixels) -> NDArray[Any]:
        """Return (n, height, width, 3) results of ``resize`` as the model's input."""
        return self.model.input.tensor(views, self.recipe)

    def feed(self, tensor: NDArray[Any]) -> dict[str, NDArray[Any]]:
        """Return one call's inputs."""
        return self.model.input.feed(tensor)

    def run(self, tensor: NDArray[Any], outputs: Sequence[str]) -> list[Any]:
        """Run any number of images on this thread. Each output comes back with a row an image."""
        return self._run((tensor[piece] for piece in slices(len(tensor), self.batch_size)), outputs)

    def score(self, views: Sequence[Pixels] | Pixels) -> Floats:
        """Return, for each resized image, the probabilities before ``merge``, then any features."""
        count, step = len(views), self.scored_together
        if self.in_pairs and count % 2:
            # Alone, the last image would take another kernel, which rounds differently.
            views = [*views, views[-1]]
        group = step * max(1, _PIXELS_AT_ONCE // (math.prod(self.size) * step))
        groups = (np.asarray(views[piece]) for piece in slices(len(views), group))
        tensors = map(self.tensor_of_resized, groups)
        batches = (tensor[piece] for tensor in tensors for piece in slices(len(tensor), step))
        if self.features is None:
            return self.output.probabilities(self._run(batches, [self.output.name])[0][:count])
        from ifef.inference.graphs.features import FEATURES, pool_features

        raw, features = self._run(batches, [self.output.name, FEATURES])
        return np.hstack([self.output.probabilities(raw), pool_features(features)])[:count]

    def _run(self, batches: Iterable[NDArray[Any]], outputs: Sequence[str]) -> list[Any]:
        parts: list[list[NDArray[Any]]] = [[] for _ in outputs]
        for batch in batches:
            rows = self.model.input.batch or len(batch)
            values = self.session.run(self.feed(batch), outputs)
            for name, value, part in zip(outputs, values, parts, strict=True):
                if name == self.output.name:
                    value = as_rows(value, rows, self.output.keys)
                elif value.ndim < 2 or len(value) != rows:
                    value = value.reshape(rows, -1)
                part.append(value[: len(batch)])
        return [np.concatenate(part) for part in parts]

    def merge(self, probabilities: Floats) -> Floats:
        """Turn the probabilities of the model's outputs into those of ``classes``."""
        return merge_outputs(probabilities, self.targets, len(self.classes))

    def probabilities(self, raw: Floats) -> Floats:
        """Turn (n, output.width) raw scores into (n, K) probabilities."""
        return self.merge(self.output.probabilities(raw))

    def predict(self, images: Sequence[Pixels]) -> Floats:
        """Return (n, K) probabilities, using every core. Non-finite scores give a row of NaN."""
        wanted = [self.output.name]
        parts = in_threads(
            lambda piece: self.probabilities(self.run(self.tensor(images[piece]), wanted)[0]),
            slices(len(images), self.batch_size),
            threads=available_cores(),
        )
        return np.concatenate([np.empty((0, len(self.classes)), dtype=np.float32), *parts])

    def with_model(
        self, path: Path | str, *, provider: str | None = None, precision: str = "fp32"
    ) -> "Classifier":
        """Open another build of this model, which inherits the recipe and the class order."""
        model, recipe = load_model(path), self.recipe
        if model.input.height is None or model.input.width is None:
            recipe = replace(recipe, size=self.size)
        if model.input.dtype == "uint8" and recipe != unscaled(recipe):
            log.info("%s takes 8-bit pixels, so it gets them without normalisation.", path)
            recipe = unscaled(recipe)
        names = [port.name for port in model.outputs]
        variant = open_classifier(
            model,
            provider=provider or self.provider,
            precision=precision,
            recipe=recipe,
            output=self.output.name if self.output.name in names else None,
        )
        if variant.output.count != self.output.count:
            raise InputError(
                f"{path} scores {variant.output.count:,} classes, but {self.model.path} scores "
                f"{self.output.count:,}.",
                "Give a build of the same model.",
            )
        return replace(variant, classes=self.classes, targets=self.targets)


def open_classifier(
    model: Model,
    *,
    provider: str = "auto",
    precision: str = "fp32",
    recipe: Recipe | None = None,
    output: str | None = None,
    embeddings: bool = False,
    feature_tensor: str | None = None,
) -> Classifier:
    """Load a model and try it once. Its classes are numbered, and its recipe is a plain one."""
    refuse_other_tasks(model, wanted=output)
    recipe = recipe or PRESETS["raw" if model.input.dtype == "uint8" else "unit"]
    noise = np.random.default_rng(0).integers(256, size=(*model.input.size(recipe), 3), dtype="u1")
    feed = model.input.feed(model.input.tensor(noise[None], recipe))

    def start(source: Path | bytes) -> Session:
        return open_session(
            source,
            provider=provider,
            precision=precision,
            threads=1,
            batch_size=model.input.batch or GPU_BATCH,
            shapes={name: value.shape[1:] for name, value in feed.items()},
            name=str(model.path),
        )

    try:
        session = start(model.path)
    except InputError as error:
        if (model.outline.opset or _OLDEST_OPSET) >= _OLDEST_OPSET:
            raise
        raise InputError(
            error.cause,
            f"It has opset {model.outline.opset}, and ONNX Runtime supports {_OLDEST_OPSET} and "
            f"later. {error.remedy}",
        ) from error
    trial = session.run(feed, [port.name for port in model.outputs])
    scores = find_scores(model, trial, rows=model.input.batch or 1, wanted=output)
    classifier = Classifier(
        model=model,
        session=session,
        output=scores,
        recipe=recipe,
        classes=tuple(map(str, range(scores.count))),
        targets=np.arange(scores.count),
        precision=precision,
    )
    if embeddings:
        from ifef.inference.graphs.features import expose_features, find_head

        proto = model.proto()
        head = find_head(proto, output=scores.name, feature_tensor=feature_tensor)
        exposed = start(expose_features(proto, head).SerializeToString())
        classifier = replace(classifier, session=exposed, features=head.features)
        width = classifier.score([noise]).shape[1]
        classifier = replace(classifier, feature_count=width - scores.count)
    return replace(classifier, in_pairs=_can_pair(classifier, noise))


def _can_pair(classifier: Classifier, noise: Pixels) -> bool:
    """Whether an image's scores are the same, to the bit, in either place beside any other.

    Dynamic quantisation scales by the whole batch, and some exports only claim a free batch.
    """
    model = classifier.model
    if classifier.provider != "cpu" or model.input.batch is not None:
        return False
    dynamic = any("DynamicQuantize" in node.op for node in model.outline.nodes)
    if dynamic or math.prod(classifier.size) > _MOST_PIXELS_IN_PAIRS:
        return False
    dim, black, white = noise // 2 + 32, np.zeros_like(noise), np.full_like(noise, 255)
    try:
        scores = replace(classifier, in_pairs=True).score([dim, black, white, dim])
    except (IfefError, ValueError):
        return False
    # If the other two scored alike as well, the outputs are saturated, and the trial says nothing.
    return np.array_equal(scores[0], scores[3]) and not np.array_equal(scores[1], scores[2])


def unscaled(recipe: Recipe) -> Recipe:
    """Return a recipe that leaves pixels in 0-255, for a model that takes them as bytes."""
    return replace(recipe, scale=1.0, mean=(0.0, 0.0, 0.0), std=(1.0, 1.0, 1.0))


def merge_outputs(probabilities: Floats, targets: Ints, classes: int) -> Floats:
    """Sum the columns that share a target. Every class is the target of at least one."""
    if np.array_equal(targets, np.arange(classes)):
        return probabilities
    order = np.argsort(targets, kind="stable")
    starts = np.searchsorted(targets[order], np.arange(classes))
    return np.asarray(np.add.reduceat(probabilities[:, order], starts, axis=1).clip(max=1))
