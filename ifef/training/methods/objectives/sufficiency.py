"""Bi-level training for group sufficiency (Shui et al. 2022).

Each group fits its own Gaussian over a linear head's weights, held near a shared one, and the
shared one then moves to the middle of them. The model averages heads drawn from the shared one.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from ifef.core.arrays import Floats, Ints
from ifef.core.errors import require
from ifef.core.progress import track
from ifef.training.data.augmentations import Augmentation
from ifef.training.fitting.heads import build_top, outputs_of
from ifef.training.fitting.task import TrainingRun
from ifef.training.methods.method import note_no_epochs

_ROWS, _STEPS, _DRAWS = 50, 10, 5
_DAMPING = 0.2
_LOGIT_NOISE = 2.0
"""The deviation that the first Gaussian gives a logit. It also sets how far a round can move."""
_EXPORTED_HEADS = 32


@dataclass(frozen=True)
class SufficiencyOptions:
    """The options of ``sufficiency``."""

    closeness: float = 0.4
    """The weight of each group's divergence from the shared Gaussian."""
    rounds: int = 200

    def __post_init__(self) -> None:
        require("closeness", self.closeness, self.closeness > 0, "above 0")
        require("rounds", self.rounds, 1 <= self.rounds <= 100_000, "from 1 to 100,000")


class Gaussian(NamedTuple):
    """Independent normal weights."""

    mean: Floats
    variance: Floats

    def draw(self, rng: np.random.Generator, count: int) -> Floats:
        """Return heads in opposite pairs, whose noise cancels to first order."""
        noise = rng.standard_normal(((count + 1) // 2, *self.mean.shape), dtype=np.float32)
        paired = np.concatenate([noise, -noise])[:count]
        return np.asarray(self.mean + np.sqrt(self.variance) * paired)


def centre_of(parts: Sequence[Gaussian]) -> Gaussian:
    """Return the Gaussian Q with the least Σ KL(part ‖ Q).

    >>> one = np.ones(1)
    >>> centre_of([Gaussian(0 * one, one), Gaussian(2 * one, one)])
    Gaussian(mean=array([1.]), variance=array([2.]))
    """
    means, variances = (np.stack(column) for column in zip(*parts, strict=True))
    return Gaussian(means.mean(axis=0), variances.mean(axis=0) + means.var(axis=0))


def _adapt(
    shared: Gaussian, x: Floats, labels: Ints, closeness: float, rng: np.random.Generator
) -> Gaussian:
    """Minimise the expected loss + closeness · KL(own ‖ shared), by damped fixed-point steps."""
    own, targets = shared, np.eye(shared.mean.shape[1], dtype=np.float32)[labels]
    for _ in range(_STEPS):
        scores = softmax(x @ own.draw(rng, _DRAWS), axis=2)
        slope = x.T @ (scores.mean(axis=0) - targets) / len(x)
        curvature = (x**2).T @ (scores * (1 - scores)).mean(axis=0) / len(x)
        mean = shared.mean - shared.variance * slope / closeness
        variance = 1 / (1 / shared.variance + curvature / closeness)
        own = Gaussian(own.mean + _DAMPING * (mean - own.mean), variance)
    return own


def fit_sufficiency(task: TrainingRun, views: Sequence[Augmentation]) -> Any:
    """Return a top that averages the probabilities of heads drawn from the shared Gaussian."""
    import keras

    note_no_epochs(task)
    train, pooling = task.examples(task.train, views), build_top(task, hidden=0, dropout=0)
    features = outputs_of(pooling, train.features, "features")
    centre, spread = features.mean(axis=0), features.std(axis=0) + 1e-3 * features.std()
    x = np.column_stack([(features - centre) / spread, np.ones(len(features), np.float32)])
    shape, rng = (x.shape[1], len(task.classes)), np.random.default_rng(task.seed)
    shared = Gaussian(np.zeros(shape, np.float32), np.full(shape, _LOGIT_NOISE**2 / shape[0], "f"))
    members = [np.flatnonzero(train.groups == group) for group in np.unique(train.groups)]
    with track("Training", task.options.rounds) as advance:
        for _ in range(task.options.rounds):
            samples = (rng.choice(rows, _ROWS, replace=len(rows) < _ROWS) for rows in members)
            closeness = task.options.closeness
            shared = centre_of(
                [_adapt(shared, x[s], train.labels[s], closeness, rng) for s in samples]
            )
            advance()

    heads = np.concatenate(list(shared.draw(rng, _EXPORTED_HEADS)), axis=1)
    kernel = heads[:-1] / spread[:, None]
    every = keras.layers.Dense(heads.shape[1], name="heads", dtype="float32")
    logits = keras.layers.Reshape((_EXPORTED_HEADS, shape[1]), dtype="float32")(
        every(pooling.output["features"])
    )
    every.set_weights([kernel, heads[-1] - centre @ kernel])
    mean = keras.ops.mean(keras.ops.softmax(logits), axis=1)
    return keras.Model(pooling.input, {"logits": keras.ops.log(mean + 1e-12)})
