"""The recipe search, for a multi-label model.

Training with weights on rare labels shifts all their scores, and a wrong recipe that says no to
everything would then look likeliest. So each candidate's scores are first shifted to the sample's
own rates, and softened if that helps. It is then judged by what it adds to knowing those rates.
"""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit, logit

from ifef.core.arrays import Floats, Ints
from ifef.core.errors import InputError
from ifef.core.evidence.columns import Categorical
from ifef.core.formatting import counted, listing
from ifef.core.progress import track
from ifef.core.remarks import Remark
from ifef.core.storage.cache import open_cache
from ifef.data.heads.label_sets import UNKNOWN
from ifef.data.images.recipes import Recipe
from ifef.inference.autoconfig.class_order import Matching
from ifef.inference.autoconfig.recipe_search import TELLING_SAMPLE, search
from ifef.inference.autoconfig.sanity import Skill
from ifef.inference.autoconfig.trials import Sample, Trial
from ifef.stats.intervals import ratio
from ifef.workflows.scoring import ModelOnDataset
from ifef.workflows.scoring.opening import search_note
from ifef.workflows.scoring.searching import Searched
from ifef.workflows.tasks.heads.label_checks import check_labels, check_order, mean_auc

_FIRST_SAMPLE = 32
_SLOPES = (1.0, 0.5, 0.25, 0.1)
_NOISE = 0.005
_BETTER_OR_NOT = Matching(("worse", "better"), np.arange(2), {}, "")


@dataclass(frozen=True, eq=False)
class _LabelTrial(Trial):
    """An image is "right" where the scores make its labels likelier than the rates alone do."""

    truth: Ints
    scores: Floats
    gains: Floats

    @cached_property
    def log_likelihoods(self) -> Floats:
        return np.asarray(self.gains - np.log(2))

    @property
    def skill(self) -> Skill:
        return Skill(mean_auc(self.truth, self.scores), 0.5)


class _LabelSample(Sample):
    def __init__(self, subject: ModelOnDataset, truth: Ints, **settings: Any) -> None:
        # Each image stands for its rarest label, so that a small sample has all of them.
        rarity = np.where(truth == 1, (truth == 1).sum(axis=0, dtype=np.int32), len(truth) + 1)
        strata = np.where((truth == 1).any(axis=1), rarity.argmin(axis=1) + 1, 0)
        labels = Categorical(strata, ("", *subject.classifier.classes))
        super().__init__(subject.classifier, replace(subject.dataset, labels=labels), **settings)
        self._truth = truth

    def _trial(self, recipe: Recipe, matching: Matching, rows: Ints) -> _LabelTrial:
        truth = self._truth[rows]
        scores = np.array([self._scores[recipe][row] for row in rows.tolist()]).reshape(truth.shape)
        gains = _gains(truth, scores)
        better = np.stack([expit(-gains), expit(gains)], axis=1)
        ones = np.ones(len(rows), np.int64)
        return _LabelTrial(recipe, matching, rows, ones, better, truth, scores, gains)


def _gains(truth: Ints, scores: Floats) -> Floats:
    """Return each image's log-likelihood under the fitted scores, less that under the rates."""
    used = (truth == 1).any(axis=0) & (truth == 0).any(axis=0)
    known, has = truth[:, used] != UNKNOWN, truth[:, used] == 1
    logits = logit(np.nan_to_num(scores[:, used], nan=0.5).astype(float).clip(1e-30, 1 - 1e-7))

    def likelihoods(chances: Floats) -> Floats:
        own = _NOISE + (1 - 2 * _NOISE) * np.where(has, chances, 1 - chances)
        return np.asarray((np.log(own) * known).sum(axis=1))

    def fitted(slope: float) -> Floats:
        shift = np.zeros(has.shape[1])
        for step in 64 / 2 ** np.arange(16):
            shift += step * np.sign(((has - expit(slope * logits + shift)) * known).sum(axis=0))
        return likelihoods(expit(slope * logits + shift))

    return max(map(fitted, _SLOPES), key=np.sum) - likelihoods(ratio(has.sum(0), known.sum(0)))


def settle_recipe(
    subject: ModelOnDataset, recipes: Sequence[Recipe], truth: Ints
) -> ModelOnDataset:
    """Return the subject with the recipe that fits its labels best, and any doubt of it."""
    options = subject.options
    opened = open_cache(options.run.cache) if subject.kept is None else nullcontext(subject.kept)
    with opened as cache, track("Trying recipes") as advance:
        sample = _LabelSample(
            subject,
            truth,
            cache=cache,
            advance=advance,
            seed=options.seed,
            fast_decode=options.run.fast_decode,
            sources=options.sources(subject.dataset)[:1],
        )
        result = search(sample, recipes, [_BETTER_OR_NOT], first_sample=_FIRST_SAMPLE)
        if result is None:
            return subject
        best = result.best
        assert isinstance(best, _LabelTrial)
        if best.skill.is_near_chance:
            # Under a wrong order no recipe stands out, so each may hold the proof of it.
            candidates = [(recipe, _BETTER_OR_NOT) for recipe in recipes]
            for trial in sample.trials(candidates, sample.rows[:TELLING_SAMPLE]):
                assert isinstance(trial, _LabelTrial)
                check_order(subject, trial.truth, trial.scores)
    images = counted(len(best.rows), "image")
    subject = replace(
        subject,
        classifier=replace(subject.classifier, recipe=best.recipe),
        preprocess_source=f"found by trial on {images}",
        searched=True,
        notes=(search_note(Searched(result, len(best.rows)), len(recipes)),),
    )
    if len(best.rows) >= TELLING_SAMPLE:
        check_labels(subject, best.truth, best.scores)
    if not result.rivals:
        return subject
    doubt = Remark(
        f"{images} cannot tell the recipe {best.recipe.name} from "
        f"{listing((each.recipe.name for each in result.rivals), most=4)}.",
        "Pass --preprocess with the recipe that the model was trained with.",
    )
    if options.gated:
        check_labels(subject, best.truth, best.scores)
        raise InputError("A gate cannot rest on a guess.", doubt)
    return replace(subject, doubts=(doubt,))
