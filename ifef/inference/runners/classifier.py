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
from ifef.data.images.presets import PRESETS
from ifef.data.images.recipes import Recipe
from ifef.inference.model.file import Model, load_model
from ifef.inference.model.outputs import (
    ScoreOutput,
    as_independent,
    as_rows,
    find_scores,
    refuse_other_tasks,
)
from ifef.inference.runners.batching import batched, noise_image, open_plain
from ifef.inference.runners.runner import Runner
from ifef.inference.runners.task import Task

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
    heads: tuple[ScoreOutput, ...] = ()
    """Where one call serves several heads, all of them. ``output`` is then one of these.

    The cache holds the same bytes for an image whichever that is.
    """

    @property
    def kept(self) -> dict[str, ScoreOutput]:
        """Each head by the name of its probabilities among ``reduce``'s results."""
        heads = self.heads or (self.output,)
        own = heads.index(self.output)
        return {"probabilities" if at == own else f"head {at}": x for at, x in enumerate(heads)}

    @property
    def tensors(self) -> tuple[str, ...]:
        names = tuple(dict.fromkeys(head.name for head in self.kept.values()))
        if self.features is None:
            return names
        from ifef.inference.graphs.features import FEATURES

        return (*names, FEATURES)

    @property
    def widths(self) -> dict[str, int]:
        features = {} if self.features is None else {"features": self.feature_count}
        return {name: head.count for name, head in self.kept.items()} | features

    @property
    def key(self) -> object:
        return self.heads or self.output, self.features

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
        return partial(_reopen, self.spec({}, self.features), self._reading)

    @property
    def _reading(self) -> dict[str, Any]:
        """The arguments with which ``open_classifier`` finds the same heads or labels."""
        return {"heads": [head.spec for head in self.heads], "multi_label": self.output.independent}

    def as_rows(self, name: str, value: Any, rows: int) -> NDArray[Any]:
        for head in self.heads or (self.output,):
            if name == head.name:
                return as_rows(value, rows, head.keys)
        return super().as_rows(name, value, rows)

    def reduce(self, raw: Mapping[str, NDArray[Any]]) -> dict[str, Floats]:
        kept = {name: head.probabilities(raw[head.name]) for name, head in self.kept.items()}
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
            **self._reading,
        )
        if [x.count for x in variant.kept.values()] != [x.count for x in self.kept.values()]:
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
    heads: Sequence[str] = (),
    multi_label: bool = False,
) -> Classifier:
    """Load a model and try it once. Its classes are numbered, and its recipe is a plain one.

    ``heads`` are spelt as ``output`` is, and the first of them takes its place.
    """
    output = heads[0] if heads else output
    refuse_other_tasks(model, wanted=output)
    recipe = recipe or PRESETS["raw" if model.input.dtype == "uint8" else "unit"]
    noise = noise_image(model.input.size(recipe))
    session, graph = open_plain(model, recipe, provider=provider, precision=precision), None
    feed = model.input.feed(model.input.tensor(noise[None], recipe))
    trial = session.run(feed, [port.name for port in model.outputs])
    rows = model.input.batch or 1
    found = tuple(find_scores(model, trial, rows=rows, wanted=each) for each in heads)
    scores = found[0] if found else find_scores(model, trial, rows=rows, wanted=output)
    if multi_label:
        value = trial[[port.name for port in model.outputs].index(scores.name)]
        scores = as_independent(model, scores, as_rows(value, rows, scores.keys))
    classifier = Classifier(
        model=model,
        session=session,
        output=scores,
        recipe=recipe,
        classes=tuple(map(str, range(scores.count))),
        targets=np.arange(scores.count),
        chosen_output=output,
        heads=found,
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
    model: Model, spec: ModelSpec, options: RunOptions, *, embeddings: bool = False, **reading: Any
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
        **reading,
    )
    return replace(classifier, classes=spec.classes, targets=np.array(spec.targets))


def _reopen(
    spec: ModelSpec, reading: dict[str, Any], model: Model, options: RunOptions
) -> Classifier:
    embeddings = spec.feature_tensor is not None
    return reopen_classifier(model, spec, options, embeddings=embeddings, **reading)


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
