"""Trying recipes and class orders on a sample of a dataset."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ifef.core.arrays import Bools, Floats, Ints, Pixels, ranks_within
from ifef.core.evidence.predictions import predicted_classes
from ifef.core.progress import Advance
from ifef.core.storage.cache import Cache
from ifef.data.attributes.source import AttributeSource
from ifef.data.datasets import Dataset
from ifef.data.images.recipes import Recipe
from ifef.inference.autoconfig.class_order import Matching
from ifef.inference.autoconfig.sanity import Reordering, Skill, find_reordering, measure_skill
from ifef.inference.runners.classifier import Classifier, merge_outputs
from ifef.inference.scoring.pipeline import Pipeline, gather

LARGEST_SAMPLE = 4096
_LABEL_NOISE = 0.01
"""The share of labels taken to be arbitrary, so that no single image decides a choice."""


@dataclass(frozen=True, eq=False)
class Trial:
    """One recipe and class order, and what the model made of some images with them."""

    recipe: Recipe
    matching: Matching
    rows: Ints
    y_true: Ints
    probabilities: Floats

    @cached_property
    def y_pred(self) -> Ints:
        return predicted_classes(self.probabilities)

    @property
    def correct(self) -> Bools:
        return np.asarray(self.y_pred == self.y_true)

    @property
    def accuracy(self) -> float:
        return float(self.correct.mean())

    @cached_property
    def log_likelihoods(self) -> Floats:
        """(n,) of each image's label."""
        own = np.nan_to_num(self.probabilities[np.arange(len(self.y_true)), self.y_true])
        floor = _LABEL_NOISE / len(self.matching.classes)
        return np.asarray(np.log((1 - _LABEL_NOISE) * own.astype(np.float64) + floor))

    @property
    def skill(self) -> Skill:
        return measure_skill(self.y_true, self.y_pred, len(self.matching.classes))

    @cached_property
    def reordering(self) -> Reordering:
        return find_reordering(self.y_true, self.y_pred, len(self.matching.classes))

    def lead(self, other: "Trial") -> float:
        """Return the paired difference in log-likelihood, in standard errors."""
        differences = self.log_likelihoods - other.log_likelihoods
        if len(differences) < 8:
            return 0.0
        error = differences.std(ddof=1) / np.sqrt(len(differences))
        return float(differences.mean() / max(error, 1e-12))


class Sample:
    """A seeded sample of a dataset. No image goes through the model twice with one recipe.

    Scores go into the cache, as do the attributes of ``sources``, where the audit finds them.
    """

    def __init__(
        self,
        classifier: Classifier,
        dataset: Dataset,
        *,
        cache: Cache,
        advance: Advance,
        seed: int = 0,
        fast_decode: bool = False,
        sources: Sequence[AttributeSource] = (),
    ) -> None:
        self.classifier, self._dataset, self._cache = classifier, dataset, cache
        self._advance, self._fast_decode, self._sources = advance, fast_decode, sources
        shuffled = np.random.default_rng(seed).permutation(len(dataset))
        turns = ranks_within(dataset.labels.codes[shuffled])
        self.rows: Ints = shuffled[np.argsort(turns, kind="stable")][:LARGEST_SAMPLE]
        """In a random order, of which every beginning covers the classes evenly."""
        self._scores: dict[Recipe, dict[int, Floats]] = defaultdict(dict)
        self._unreadable: set[int] = set()

    def trials(self, candidates: Sequence[tuple[Recipe, Matching]], rows: Ints) -> list[Trial]:
        """Try each candidate on those of ``rows`` that can be read."""
        waiting: dict[tuple[int, ...], list[Recipe]] = defaultdict(list)
        for recipe in dict.fromkeys(recipe for recipe, _ in candidates):
            missing = set(rows.tolist()) - self._scores[recipe].keys() - self._unreadable
            waiting[tuple(sorted(missing))].append(recipe)
        for some, recipes in waiting.items():
            if some:
                self._score(recipes, some)
        rows = rows[~np.isin(rows, list(self._unreadable))]
        return [self._trial(recipe, matching, rows) for recipe, matching in candidates]

    def trial(self, recipe: Recipe, matching: Matching, rows: Ints) -> Trial:
        """Try one candidate."""
        return self.trials([(recipe, matching)], rows)[0]

    def views(self, recipe: Recipe, rows: Ints) -> Pixels:
        """Return what the model sees of images that a trial has read."""
        classifier = replace(self.classifier, recipe=recipe)
        return np.stack([classifier.resize(self._dataset.image(row)) for row in rows.tolist()])

    def _score(self, recipes: list[Recipe], rows: tuple[int, ...]) -> None:
        pipeline = Pipeline(
            [replace(self.classifier, recipe=recipe) for recipe in recipes],
            self._dataset,
            sources=self._sources,
            fast_decode=self._fast_decode,
            cache=self._cache,
        )
        scored = gather(pipeline.stream(np.array(rows)), len(rows), self._advance)
        self._unreadable.update(rows[at] for at in scored.problems)
        for recipe, outputs in zip(recipes, scored.outputs, strict=True):
            self._scores[recipe].update(zip(rows, outputs["probabilities"], strict=True))

    def _trial(self, recipe: Recipe, matching: Matching, rows: Ints) -> Trial:
        scores = np.array([self._scores[recipe][row] for row in rows.tolist()], np.float32)
        scores = scores.reshape(len(rows), self.classifier.output.count)
        labels = self._dataset.labels.take(rows).values().tolist()
        y_true = np.array([matching.labels[label] for label in labels], dtype=np.int64)
        merged = merge_outputs(scores, matching.targets, len(matching.classes))
        return Trial(recipe, matching, rows, y_true, merged)
