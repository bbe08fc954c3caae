"""A model with everything that it needs to turn photos into class probabilities."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ifef.core.arrays import Floats, Ints, Pixels
from ifef.core.errors import InputError
from ifef.core.evidence.options import ModelSpec, RunOptions
from ifef.core.evidence.predictions import Predictions, predicted_classes
from ifef.core.parallel import available_cores, in_threads, slices
from ifef.core.progress import log
from ifef.core.storage.matrices import new_matrix
from ifef.data.images.recipes import PRESETS, Recipe
from ifef.inference.batching import batched, noise_image, open_plain
from ifef.inference.model.file import Model, load_model
from ifef.inference.model.outputs import ScoreOutput, as_rows, find_scores, refuse_other_tasks
from ifef.inference.runner import Runner
from ifef.inference.task import Task

_VALUES_AT_ONCE = 1 << 22


@dataclass(frozen=True, eq=False, kw_only=True)
class Classifier(Runner, Task):
    """A model that gives one score a class. It keeps ``probabilities``, and any ``features``."""

    output: ScoreOutput
    classes: tuple[str, ...]
    targets: Ints
    """(output.count,) the class that each of the model's scores adds to."""
    chosen_output: str | None = None
    """What ``--output`` said."""
    features: str | None = None
    """The penultimate tensor, if embeddings were asked for."""
    feature_count: int = 0

    @property
    def tensors(self) -> tuple[str, ...]:
        if self.features is None:
            return (self.output.name,)
        from ifef.inference.graphs.features import FEATURES

        return self.output.name, FEATURES

    @property
    def widths(self) -> dict[str, int]:
        features = {} if self.features is None else {"features": self.feature_count}
        return {"probabilities": self.output.count, **features}

    @property
    def key(self) -> object:
        return self.output, self.features

    def spec(self, labels: Mapping[str, int], feature_tensor: str | None) -> ModelSpec:
        """Return what ``reopen_classifier`` needs, with the class of each label of a dataset."""
        return ModelSpec(
            classes=self.classes,
            targets=tuple(self.targets.tolist()),
            labels=dict(labels),
            recipe=self.recipe.to_plain(),
            output=self.chosen_output,
            feature_tensor=feature_tensor,
        )

    def opener(self) -> Callable[[Model, RunOptions], "Classifier"]:
        """Return a function that can be pickled, and opens this runner on another machine."""
        return partial(_reopen, self.spec({}, self.features))

    def as_rows(self, name: str, value: Any, rows: int) -> NDArray[Any]:
        if name == self.output.name:
            return as_rows(value, rows, self.output.keys)
        return super().as_rows(name, value, rows)

    def reduce(self, raw: Mapping[str, NDArray[Any]]) -> dict[str, Floats]:
        kept = {"probabilities": self.output.probabilities(raw[self.output.name])}
        if self.features is not None:
            from ifef.inference.graphs.features import FEATURES, pool_features

            kept["features"] = pool_features(raw[FEATURES])
        return kept

    def tables(self, outputs: Mapping[str, Floats], images: Predictions) -> dict[str, Predictions]:
        probabilities, y_pred = outputs["probabilities"], np.empty(len(images), dtype=np.int32)
        as_they_are = np.array_equal(self.targets, np.arange(len(self.classes)))
        merged = probabilities if as_they_are else new_matrix(len(images), len(self.classes))
        for piece in slices(len(images), max(1, _VALUES_AT_ONCE // self.output.count)):
            merged[piece] = self.merge(probabilities[piece])
            y_pred[piece] = predicted_classes(merged[piece])
        features = outputs.get("features")
        return {"": replace(images, y_pred=y_pred, probabilities=merged, embeddings=features)}

    def score(self, views: Sequence[Pixels] | Pixels) -> Floats:
        """Return, for each resized image, the probabilities before ``merge``."""
        return self.outputs(views)["probabilities"]

    def merge(self, probabilities: Floats) -> Floats:
        """Turn the probabilities of the model's outputs into those of ``classes``."""
        return merge_outputs(probabilities, self.targets, len(self.classes))

    def probabilities(self, raw: Floats) -> Floats:
        """Turn (n, output.width) raw scores into (n, K) probabilities."""
        return self.merge(self.output.probabilities(raw))

    def predict(self, images: Sequence[Pixels]) -> Floats:
        """Return (n, K) probabilities, using every core. Non-finite scores give a row of NaN."""
        parts = in_threads(
            lambda piece: self.merge(self.score([self.resize(each) for each in images[piece]])),
            slices(len(images), self.scored_together),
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
            output=self.output.spec if self.output.name in names else None,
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
    batch_size: int | None = None,
    recipe: Recipe | None = None,
    output: str | None = None,
    embeddings: bool = False,
    feature_tensor: str | None = None,
) -> Classifier:
    """Load a model and try it once. Its classes are numbered, and its recipe is a plain one."""
    refuse_other_tasks(model, wanted=output)
    recipe = recipe or PRESETS["raw" if model.input.dtype == "uint8" else "unit"]
    noise = noise_image(model.input.size(recipe))
    session, graph = open_plain(model, recipe, provider=provider, precision=precision), None
    feed = model.input.feed(model.input.tensor(noise[None], recipe))
    trial = session.run(feed, [port.name for port in model.outputs])
    scores = find_scores(model, trial, rows=model.input.batch or 1, wanted=output)
    classifier = Classifier(
        model=model,
        session=session,
        output=scores,
        recipe=recipe,
        classes=tuple(map(str, range(scores.count))),
        targets=np.arange(scores.count),
        chosen_output=output,
        precision=precision,
    )
    if embeddings:
        from ifef.inference.graphs.features import expose_features, find_head

        proto = model.proto()
        head = find_head(proto, output=scores.name, feature_tensor=feature_tensor)
        graph = expose_features(proto, head).SerializeToString()
        exposed = open_plain(
            model, recipe, provider=session.provider, precision=precision, graph=graph
        )
        classifier = replace(classifier, session=exposed, features=head.features)
        width = classifier.outputs([noise])["features"].shape[1]
        classifier = replace(classifier, feature_count=width)
    return batched(classifier, size=batch_size, graph=graph)


def reopen_classifier(
    model: Model, spec: ModelSpec, options: RunOptions, *, embeddings: bool = False
) -> Classifier:
    """Open a model as an audit read it."""
    classifier = open_classifier(
        model,
        provider=options.provider,
        batch_size=options.batch_size,
        recipe=Recipe.from_plain(spec.recipe, source="The audit's recipe"),
        output=spec.output,
        embeddings=embeddings,
        feature_tensor=spec.feature_tensor,
    )
    return replace(classifier, classes=spec.classes, targets=np.array(spec.targets))


def _reopen(spec: ModelSpec, model: Model, options: RunOptions) -> Classifier:
    return reopen_classifier(model, spec, options, embeddings=spec.feature_tensor is not None)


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
