"""A check on the recipe that won: does another mean and deviation do far better?

Many models are trained with their own dataset's values, which no preset has. The check fits a scale
and an offset on some images, and judges them on others. It asks for far fewer errors, not for a
higher likelihood, which any overconfident model gains from a lower contrast.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ifef.core.arrays import Floats, Ints
from ifef.data.images.recipes import Recipe
from ifef.inference.autoconfig.trials import Sample, Trial

_PART = 256
"""The most images to fit on, and to judge on. The audit reuses the winner's scores for them."""
_SCREENED, _WRONG, _CORRECT = 8, 16, 32
_MOVES = ((0.16, 1.0), (-0.16, 1.0), (0.0, 1.6), (0.0, 1 / 1.6))
"""Each is a shift of the mean, as a share of the pixels' range, and a factor on the deviation."""
_DIAGONALS = tuple((shift, factor) for shift in (0.16, -0.16) for factor in (1.6, 1 / 1.6))
"""A wrong mean and a wrong deviation partly cancel, so the way out may change both."""
_FAR = tuple((mean, std) for mean in (0.1, 0.3, 0.5, 0.7) for std in (0.12, 0.25))
"""Means and deviations, as shares of the pixels' range, for when the winner is a poor start."""
_MANY_ERRORS = 0.2
_MOST_STEPS, _LEAST_STEP = 12, 0.25
_P = 1e-3


@dataclass(frozen=True, eq=False)
class BetterFit:
    """The winner and a fitted recipe, on images that played no part in the fit."""

    preset: Trial
    fitted: Trial


def find_better_fit(sample: Sample, best: Trial) -> BetterFit | None:
    """Return a normalisation that at least halves the winner's errors, if one can be found."""
    if sample.classifier.model.input.dtype == "uint8":
        return None
    size = min(_PART, len(sample.rows) // 2)
    fitted = _fit(sample, sample.trial(best.recipe, best.matching, sample.rows[:size]))
    if fitted is None:
        return None
    pair = [(best.recipe, best.matching), (fitted, best.matching)]
    for count in (_PART // 4, _PART):
        preset, rival = sample.trials(pair, sample.rows[size : size + count])
        gained, lost = (
            (rival.correct > preset.correct).sum(),
            (rival.correct < preset.correct).sum(),
        )
        if gained <= lost:
            return None
    changed = int(gained + lost)
    by_luck = sum(math.comb(changed, fewer) for fewer in range(lost + 1)) / 2**changed
    halved = gained - lost >= (~preset.correct).sum() / 2
    return BetterFit(preset, rival) if halved and by_luck < _P else None


def _fit(sample: Sample, base: Trial) -> Recipe | None:
    """Search from the winner. Most probes end on a few of its errors, which they fail to mend."""
    wrong, correct = base.rows[~base.correct][:_WRONG], base.rows[base.correct][:_CORRECT]
    if len(wrong) < 4:
        return None
    rows, errors = np.concatenate([wrong, correct]), 1 - base.accuracy
    shares = [errors / len(wrong), (1 - errors) / max(len(correct), 1)]
    weights = np.repeat(shares, [len(wrong), len(correct)])

    def tried(recipes: list[Recipe], rows: Ints) -> list[Trial]:
        return sample.trials([(recipe, base.matching) for recipe in recipes], rows)

    def likelihood(trial: Trial) -> float:
        return float(weights @ trial.log_likelihoods)

    probes = [_own_statistics(sample, base), *_neighbours(base.recipe, 1.0, _MOVES)]
    if errors > _MANY_ERRORS:
        span = np.full(3, 255 * base.recipe.scale)
        probes += [_with(base.recipe, mean * span, std * span) for mean, std in _FAR]
    for some in (wrong[:_SCREENED], wrong):
        probes = [trial.recipe for trial in tried(probes, some) if trial.accuracy > 1 / 3]
    promising = [trial for trial in tried(probes, rows) if weights @ ~trial.correct < 0.7 * errors]
    if not promising:
        return None
    best, step = max(promising, key=likelihood), 1.0
    for _ in range(_MOST_STEPS):
        around = _neighbours(best.recipe, step, _MOVES + _DIAGONALS)
        nearby = max(tried(around, rows), key=likelihood)
        if likelihood(nearby) > likelihood(best):
            best = nearby
        elif (step := step / 2) < _LEAST_STEP:
            break
    return best.recipe


def _neighbours(recipe: Recipe, step: float, moves: Sequence[tuple[float, float]]) -> list[Recipe]:
    return [
        _with(
            recipe,
            np.array(recipe.mean) + step * shift * 255 * recipe.scale,
            np.array(recipe.std) * factor**step,
        )
        for shift, factor in moves
    ]


def _own_statistics(sample: Sample, base: Trial) -> Recipe:
    """Return the winner with the mean and the deviation of the dataset's own pixels."""
    pixels = sample.views(base.recipe, base.rows[:_CORRECT])[:, ::4, ::4].reshape(-1, 3)
    mean, std = pixels.mean(axis=0), np.maximum(pixels.std(axis=0), 1)
    return _with(base.recipe, mean * base.recipe.scale, std * base.recipe.scale)


def _with(recipe: Recipe, mean: Floats, std: Floats) -> Recipe:
    mean, std = mean.round(3), np.maximum(std.round(3), 0.001)
    return replace(recipe, name="fitted", mean=tuple(mean.tolist()), std=tuple(std.tolist()))
