"""Choosing a recipe and a class order by how likely they make a sample's labels.

Accuracy is a weak guide, since a wrong recipe often costs only a point or two. The likelihood also
sees the confidence that it takes from every image. All candidates see the same images, so they are
compared in pairs, and the sample grows until one is left.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ifef.core.arrays import Ints
from ifef.data.images.presets import PRESETS, other_geometry
from ifef.data.images.recipes import Recipe
from ifef.inference.autoconfig import imagenet
from ifef.inference.autoconfig.class_order import Matching
from ifef.inference.autoconfig.trials import Sample, Trial
from ifef.inference.model.file import Model

FIRST_SAMPLE, TELLING_SAMPLE = 8, 256
"""On fewer images than the second, a weak model may look like chance."""

_FEW = 32
"""Below this many images, standard errors alone drop nothing."""
_DECISIVE = 3.0
"""Standard errors by which a candidate must trail to be dropped while the sample still grows."""
_DECISIVE_AT_LAST = 2.0
_DECISIVE_IF_UNUSUAL = 1.5
"""With odds of 4 to 1 against a candidate beforehand, this leaves it less than 2 does at evens."""
_ALIKE = 1e-3
"""Candidates whose probabilities all differ by less, as on grey photos, are one candidate."""


@dataclass(frozen=True, eq=False)
class SearchResult:
    """The chosen candidate, and those that the sample could not rule out, likeliest first."""

    best: Trial
    rivals: tuple[Trial, ...] = ()
    by_custom: bool = False
    """Whether a rival is a little likelier, but less usual for the exporter and the layout."""


def candidate_recipes(model: Model) -> list[Recipe]:
    """Return the recipes that suit a model's input, then each in the other channel order.

    The other presets meet their other geometry only if they win, in ``_settle_geometry``.
    """
    recipes = [*PRESETS.values(), other_geometry(PRESETS["imagenet"])]
    if model.input.dtype == "uint8":
        recipes = [PRESETS["raw"], other_geometry(PRESETS["raw"])]
    return recipes + [recipe.swapped() for recipe in recipes if model.input.channels == 3]


def search(
    sample: Sample,
    recipes: Sequence[Recipe],
    matchings: Sequence[Matching],
    *,
    first_sample: int = FIRST_SAMPLE,
) -> SearchResult | None:
    """Try every recipe with every class order. None means that no sampled image was readable.

    If some recipe proves that the class order is wrong, that trial is returned at once.
    """
    result = _race(sample, [(r, m) for r in recipes for m in matchings], first_sample)
    if result is None or len(recipes) == 1:
        return result
    if result.best.reordering.is_proven or result.best.skill.is_near_chance:
        return result
    result = _break_tie(result, sample.classifier.model)
    return replace(result, best=_settle_geometry(sample, result.best))


def is_settled(sample: Sample, result: SearchResult) -> bool:
    """Whether the winner would win on other images too. Grey ones leave the channel order open."""
    best = result.best
    if result.rivals or best.skill.is_near_chance or len(best.rows) < _FEW:
        return False
    pair = [(best.recipe, best.matching), (best.recipe.swapped(), best.matching)]
    grey = _are_alike(*sample.trials(pair, best.rows[:FIRST_SAMPLE]))
    return not grey or sample.classifier.model.input.channels == 1


def _growing(rows: Ints, first: int) -> list[Ints]:
    """Return the first 8, 12, 16, 24, 32, 48 rows and so on, ending with all."""
    sizes = (size << power for power in range(len(rows).bit_length()) for size in (2, 3))
    return [rows[:size] for size in sizes if first <= size < len(rows)] + [rows]


def _race(sample: Sample, live: list[tuple[Recipe, Matching]], first: int) -> SearchResult | None:
    result = None
    for rows in _growing(sample.rows, first):
        trials, last = sample.trials(live, rows), len(rows) == len(sample.rows)
        read = len(trials[0].rows)
        if not read or (read < first / 2 and not last):
            continue
        distinct: list[Trial] = []
        for trial in trials:
            if not any(_are_alike(trial, other) for other in distinct):
                distinct.append(trial)
        best, *others = sorted(distinct, key=lambda trial: -trial.log_likelihoods.mean())
        kept = [trial for trial in others if not _is_beaten(trial, best, last=last)]
        result = SearchResult(best, tuple(t for t in kept if not _same_values(t, best)))
        doubt = _best_if_reordered(distinct)
        if doubt is not None and doubt.reordering.is_proven:
            return SearchResult(doubt)
        # If nothing works, more images would only rank the failures.
        if len(rows) >= TELLING_SAMPLE and all(trial.skill.is_near_chance for trial in trials):
            break
        unclear = read < _FEW or (best.skill.is_near_chance and len(rows) < TELLING_SAMPLE)
        if doubt is None and not result.rivals and not unclear:
            break
        # A few images may all be grey, so candidates that are alike on them stay in.
        kept += [best, *(t for t in trials if read < _FEW and t not in distinct)]
        live = [(t.recipe, t.matching) for t in trials if t in kept or t is doubt]
    return result


def _is_beaten(trial: Trial, best: Trial, *, last: bool) -> bool:
    lead, nats = best.lead(trial), (best.log_likelihoods - trial.log_likelihoods).sum()
    # Under a wrong class order the true recipe is the least likely, so the leader must be good.
    works = best.log_likelihoods.mean() > -math.log(len(best.matching.classes))
    if works and lead >= 2 and nats >= 6 and best.correct.sum() > trial.correct.sum():
        return True
    if len(trial.rows) < _FEW and not last:
        return False
    swapped = replace(trial, recipe=trial.recipe.swapped())
    if _same_values(swapped, best) and _in_usual_order(best.recipe) and nats >= 3:
        return lead >= _DECISIVE_IF_UNUSUAL
    return lead >= (_DECISIVE_AT_LAST if last else _DECISIVE)


def _best_if_reordered(trials: list[Trial]) -> Trial | None:
    """Return a trial that another class order would make the most accurate."""

    def correct_if_reordered(trial: Trial) -> int:
        found = trial.reordering
        return int(trial.correct.sum()) + found.gained - found.lost - len(found.moves)

    doubt = max(trials, key=correct_if_reordered)
    return doubt if correct_if_reordered(doubt) > max(t.correct.sum() for t in trials) else None


def _are_alike(one: Trial, other: Trial) -> bool:
    return one.matching is other.matching and np.allclose(
        one.probabilities, other.probabilities, rtol=_ALIKE, atol=1e-9, equal_nan=True
    )


def _same_values(one: Trial, other: Trial) -> bool:
    """Whether two trials differ in no more than their geometry."""
    twins = (other.recipe, other_geometry(other.recipe))
    return one.matching is other.matching and one.recipe in twins


def _preset(recipe: Recipe) -> Recipe:
    return PRESETS[recipe.name.partition("-")[0]]


def _in_usual_order(recipe: Recipe) -> bool:
    return recipe.channel_order == _preset(recipe).channel_order


def _usual_presets(model: Model) -> tuple[str, ...]:
    """Return the presets that are usual for a model's exporter, or else for its layout."""
    exporter = model.outline.producer.lower()
    if "caffe" in exporter:
        return ("caffe",)
    from_tensorflow = any(word in exporter for word in ("tf2onnx", "keras", "tensorflow"))
    if from_tensorflow or (model.input.layout in ("NHWC", "HWC") and "torch" not in exporter):
        return "unit", "tf", "raw", "caffe"
    return "imagenet", "unit"


def _break_tie(result: SearchResult, model: Model) -> SearchResult:
    """Prefer an expected recipe to one that is hardly likelier. The others stay rivals."""
    ranked = (result.best, *result.rivals)
    close = [
        trial
        for trial in ranked
        if trial.matching is result.best.matching and result.best.lead(trial) < _DECISIVE_IF_UNUSUAL
    ]
    usual = _usual_presets(model)
    expected = (t for t in close if _in_usual_order(t.recipe) and _preset(t.recipe).name in usual)
    chosen = next(expected, result.best)
    if chosen is result.best:
        return result
    return SearchResult(chosen, tuple(t for t in ranked if not _same_values(t, chosen)), True)


def _settle_geometry(sample: Sample, best: Trial) -> Trial:
    """Keep a preset's own geometry, unless the other is plainly likelier.

    A crop enlarges the object, and so can flatter a model that was trained without one. But a
    model that was fine-tuned with ImageNet's values stretches as often as it crops. An ImageNet
    classifier from Caffe or TensorFlow keeps the geometry that it was published with.
    """
    preset, count = _preset(best.recipe), sample.classifier.output.count
    own = best.recipe if best.recipe.geometry == preset.geometry else other_geometry(best.recipe)
    pair = [(own, best.matching), (other_geometry(own), best.matching)]
    published = count in (imagenet.COUNT, imagenet.COUNT + 1)
    if published and preset.name != "imagenet":
        return best
    at_evens = preset.name == "imagenet" and not published
    for rows in _growing(sample.rows[:TELLING_SAMPLE], _FEW // 2):
        usual, other = sample.trials(pair, rows)
        lead = 0.0 if _are_alike(usual, other) else other.lead(usual)
        if len(usual.rows) >= _FEW and abs(lead) >= _DECISIVE:
            break
        if lead <= 0.5 and not (at_evens and lead):
            break
    chosen = other if lead > (0 if at_evens else _DECISIVE) else usual
    return sample.trial(chosen.recipe, best.matching, best.rows)
