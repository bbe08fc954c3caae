"""Choosing a recipe and a class order by how likely they make a sample's labels.

Accuracy is a weak guide, since a wrong recipe often costs only a point or two. The likelihood also
sees the confidence that it takes from every image. All candidates see the same images, so they are
compared in pairs, and the sample doubles until one is left.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ifef.core.arrays import Floats, Ints, ranks_within
from ifef.core.evidence.predictions import predicted_classes
from ifef.core.progress import track
from ifef.core.storage.cache import Cache
from ifef.data.attributes.sources import AttributeSource
from ifef.data.datasets import Dataset
from ifef.data.images.recipes import PRESETS, Recipe
from ifef.inference.autoconfig.class_order import Matching
from ifef.inference.autoconfig.sanity import Reordering, Skill, find_reordering, measure_skill
from ifef.inference.classifier import Classifier, merge_outputs, unscaled
from ifef.inference.model.file import Model
from ifef.inference.scoring.pipeline import Pipeline, gather

FIRST_SAMPLE, LARGEST_SAMPLE = 32, 4096
TELLING_SAMPLE = 256
"""On fewer images a weak model may look like chance."""

_DECISIVE = 3.0
"""Standard errors by which a candidate must trail to be dropped while the sample still grows."""
_DECISIVE_AT_LAST = 2.0
_LABEL_NOISE = 0.01
"""The share of labels taken to be arbitrary, so that no single image decides the choice."""
_ALIKE = 1e-3
"""Candidates whose probabilities all differ by less, as on grey photos, are one candidate."""


@dataclass(frozen=True, eq=False)
class Trial:
    """One recipe and class order, and what the model made of the sample with them."""

    recipe: Recipe
    matching: Matching
    y_true: Ints
    probabilities: Floats

    @property
    def y_pred(self) -> Ints:
        return predicted_classes(self.probabilities)

    @property
    def accuracy(self) -> float:
        return float(np.mean(self.y_pred == self.y_true))

    @property
    def log_likelihoods(self) -> Floats:
        """(n,) of each image's label."""
        right = np.nan_to_num(self.probabilities[np.arange(len(self.y_true)), self.y_true])
        floor = _LABEL_NOISE / len(self.matching.classes)
        return np.asarray(np.log((1 - _LABEL_NOISE) * right.astype(np.float64) + floor))

    @property
    def skill(self) -> Skill:
        return measure_skill(self.y_true, self.y_pred, len(self.matching.classes))

    @property
    def reordering(self) -> Reordering:
        return find_reordering(self.y_true, self.y_pred, len(self.matching.classes))


@dataclass(frozen=True, eq=False)
class SearchResult:
    """The likeliest candidate, and those that the sample could not rule out, best first."""

    best: Trial
    rivals: tuple[Trial, ...]


def candidate_recipes(model: Model) -> list[Recipe]:
    """Return the presets that suit a model's input, then each in the other channel order."""
    recipes = list(PRESETS.values())
    if model.input.dtype == "uint8":
        recipes = [PRESETS["raw"], replace(unscaled(PRESETS["imagenet"]), name="raw-crop")]
    return recipes + [recipe.swapped() for recipe in recipes if model.input.channels == 3]


def run_trials(
    classifier: Classifier,
    dataset: Dataset,
    recipes: Sequence[Recipe],
    matchings: Sequence[Matching],
    *,
    cache: Cache,
    seed: int = 0,
    fast_decode: bool = False,
    sources: Sequence[AttributeSource] = (),
    first_sample: int = FIRST_SAMPLE,
) -> SearchResult | None:
    """Try every recipe with every class order. None means that no sampled image was readable.

    If some recipe proves that the class order is wrong, that trial is returned at once. With
    ``sources`` the attributes go into the cache too, which saves the audit a second decode.
    """
    order = _sample_order(dataset.labels.codes, seed)
    live = [(recipe, matching) for recipe in recipes for matching in matchings]
    seen: dict[Recipe, list[Floats]] = {recipe: [] for recipe in recipes}
    labels: list[str] = []
    outcome, done = None, 0
    with track("Trying recipes" if len(recipes) > 1 else "Checking the classes") as advance:
        while done < len(order):
            rows = order[done : max(first_sample, 2 * done)]
            done += len(rows)
            running = list(dict.fromkeys(recipe for recipe, _ in live))
            classifiers = [replace(classifier, recipe=recipe) for recipe in running]
            pipeline = Pipeline(
                classifiers, dataset, sources=sources, fast_decode=fast_decode, cache=cache
            )
            scored = gather(pipeline.stream(rows), len(rows), advance)
            read = [at for at in range(len(rows)) if at not in scored.problems]
            labels += dataset.labels.take(rows[read]).values().tolist()
            for recipe, outputs in zip(running, scored.outputs, strict=True):
                seen[recipe].append(outputs["probabilities"][read])
            last = done == len(order)
            if not labels or (len(labels) < first_sample / 2 and not last):
                continue
            trials = [_trial(recipe, matching, labels, seen[recipe]) for recipe, matching in live]
            outcome, doubt = _judge(trials, _DECISIVE_AT_LAST if last else _DECISIVE)
            if doubt is not None and doubt.reordering.is_proven:
                return SearchResult(doubt, ())
            # If nothing works, more images would only rank the failures.
            if done >= TELLING_SAMPLE and all(trial.skill.is_near_chance for trial in trials):
                break
            unclear = outcome.best.skill.is_near_chance and done < TELLING_SAMPLE
            if doubt is None and not outcome.rivals and not unclear:
                break
            kept = (outcome.best, *outcome.rivals, doubt)
            live = [(trial.recipe, trial.matching) for trial in trials if trial in kept]
    return outcome


def _sample_order(codes: Ints, seed: int) -> Ints:
    """Return rows in a random order of which every beginning covers the classes evenly."""
    shuffled = np.random.default_rng(seed).permutation(len(codes))
    turns = ranks_within(codes[shuffled])
    return np.asarray(shuffled[np.argsort(turns, kind="stable")][:LARGEST_SAMPLE])


def _trial(recipe: Recipe, matching: Matching, labels: list[str], seen: list[Floats]) -> Trial:
    probabilities = merge_outputs(np.concatenate(seen), matching.targets, len(matching.classes))
    y_true = np.array([matching.labels[label] for label in labels])
    return Trial(recipe, matching, y_true, probabilities)


def _judge(trials: list[Trial], decisive: float) -> tuple[SearchResult, Trial | None]:
    """Rank the trials. Also return one that another class order would make the best by far.

    Under a wrong order the right recipe is confidently wrong, and so the least likely of all.
    """
    distinct: list[Trial] = []
    for trial in trials:
        if not any(_are_alike(trial, other) for other in distinct):
            distinct.append(trial)
    best, *others = sorted(distinct, key=lambda trial: -trial.log_likelihoods.mean())
    rivals = tuple(trial for trial in others if _lead(best, trial) < decisive)

    def hits_if_reordered(trial: Trial) -> float:
        found = trial.reordering
        return trial.accuracy * len(trial.y_true) + found.gained - found.lost - len(found.moves)

    doubt = max(distinct, key=hits_if_reordered)
    most_hits = max(trial.accuracy for trial in distinct) * len(best.y_true)
    return SearchResult(best, rivals), doubt if hits_if_reordered(doubt) > most_hits + 0.5 else None


def _are_alike(one: Trial, other: Trial) -> bool:
    return one.matching is other.matching and np.allclose(
        one.probabilities, other.probabilities, rtol=_ALIKE, atol=1e-9, equal_nan=True
    )


def _lead(best: Trial, other: Trial) -> float:
    """Return the paired difference in log-likelihood, in standard errors."""
    differences = best.log_likelihoods - other.log_likelihoods
    if len(differences) < 8:
        return 0.0
    error = differences.std(ddof=1) / np.sqrt(len(differences))
    return float(differences.mean() / max(error, 1e-12))
