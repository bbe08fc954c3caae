"""Objectives that protect groups without being told them. All three also chase wrong labels."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ifef.core.arrays import Floats, Ints
from ifef.core.errors import require
from ifef.training.fitting.heads import cross_entropy
from ifef.training.fitting.objective import Loop, Objective

_FLOOR = 0.01
"""Blind Pareto's least weight. It keeps every row relevant, which gives Pareto efficiency."""
_GAIN = 60.0
"""Speeds ARL's adversary up. Its paper trains for many thousands of steps, and we for hundreds."""
_MOST_MOVEMENT = 0.05
"""The mean change in a weight that one of Blind Pareto's rounds may make."""


@dataclass(frozen=True)
class ShareOptions:
    """The options of ``chi-square-dro`` and ``blind-pareto``."""

    share: float = 0.2
    """Every group with at least this share of the rows is protected."""

    def __post_init__(self) -> None:
        require("share", self.share, _FLOOR < self.share <= 1, f"above {_FLOOR} and at most 1")


def chi_square_risk(losses: Floats, share: float) -> tuple[float, float]:
    """Return Hashimoto et al.'s (2018) bound on any large group's mean loss, and its η.

    >>> [round(part, 3) for part in chi_square_risk(np.arange(10.0), 0.5)]
    [8.0, 5.0]
    """
    from scipy.optimize import minimize_scalar

    losses = losses.astype(np.float64)
    if share == 1 or np.ptp(losses) == 0:
        return float(losses.mean()), -math.inf
    scale = math.sqrt(2 * (1 / share - 1) ** 2 + 1)
    # Where no loss is clipped, the minimum has this closed form, and it can lie no lower.
    lowest = min(losses.mean() - losses.std() / math.sqrt(scale**2 - 1), losses.min())
    best = minimize_scalar(
        lambda eta: scale * np.sqrt(np.mean(np.maximum(losses - eta, 0) ** 2)) + eta,
        bounds=(lowest - 1e-9, losses.max()),
        method="bounded",
        options={"xatol": 1e-8},
    )
    return float(best.fun), float(best.x)


def chi_square_weights(losses: Floats, share: float) -> Floats:
    """Return weights with mean 1 whose weighted loss has the gradient of that bound."""
    eta = chi_square_risk(losses, share)[1]
    excess = np.maximum(losses - eta, 0) if math.isfinite(eta) else np.ones(len(losses))
    excess = excess if excess.any() else (losses == losses.max()) * 1.0
    return np.asarray(excess / excess.mean())


class ChiSquareDro(Objective):
    """The worst mean loss over all reweightings within a χ² ball."""

    def __init__(self, options: ShareOptions) -> None:
        super().__init__()
        self._share = options.share

    def inputs(self, loop: Loop, rows: Ints) -> Mapping[str, NDArray[Any]]:
        return {"weights": chi_square_weights(loop.losses(loop.train, rows), self._share)}

    def validation_loss(self, loop: Loop, logits: Floats) -> float:
        return chi_square_risk(cross_entropy(logits, loop.val.labels), self._share)[0]


def worst_share_risk(losses: Floats, share: float) -> float:
    """Return the worst weighted loss over weights in [0.01, 1] whose mean is ``share``.

    >>> round(worst_share_risk(np.arange(10.0), 0.2), 2)
    8.32
    """
    room = 1 - _FLOOR
    budget = (share - _FLOOR) * len(losses)
    weights = _FLOOR + np.clip(budget - room * np.arange(len(losses)), 0, room)
    return float(np.average(np.sort(losses)[::-1], weights=weights))


def raise_weights(weights: Floats, losses: Floats, share: float) -> Floats:
    """Take the adversary's projected step: toward high losses, at an unchanged mean."""
    from scipy.optimize import brentq

    def project(target: Floats) -> Floats:
        def surplus(shift: float) -> float:
            return float(np.clip(target - shift, _FLOOR, 1).mean()) - share

        shift = brentq(surplus, target.min() - 2, target.max())
        return np.asarray(np.clip(target - shift, _FLOOR, 1))

    step = 5.0
    while np.abs((moved := project(weights + step * losses)) - weights).mean() > _MOST_MOVEMENT:
        step *= 0.75
    return moved


class BlindPareto(Objective):
    """The loss of the worst ``share`` of the rows (Martinez et al. 2021). An epoch is a round."""

    def __init__(self, options: ShareOptions) -> None:
        super().__init__()
        self._share = options.share

    def start(self, loop: Loop) -> None:
        self.state["weights"] = np.full(len(loop.train), self._share)

    def batches(self, loop: Loop) -> Iterable[Ints]:
        if loop.epoch:
            losses = loop.losses(loop.train)
            self.state["weights"] = raise_weights(self.state["weights"], losses, self._share)
        return super().batches(loop)

    def inputs(self, loop: Loop, rows: Ints) -> Mapping[str, NDArray[Any]]:
        return {"weights": self.state["weights"][rows] / self._share}

    def validation_loss(self, loop: Loop, logits: Floats) -> float:
        return worst_share_risk(cross_entropy(logits, loop.val.labels), self._share)


def adversary_weights(logits: Any) -> Any:
    """Return ARL's weights for a batch: 1 plus each row's share of the adversary's attention."""
    from keras import ops

    attention = ops.sigmoid(logits)
    return 1 + attention / ops.maximum(ops.mean(attention), 1e-4)


class Arl(Objective):
    """Adversarially reweighted learning (Lahoti et al. 2020), with a linear adversary."""

    def start(self, loop: Loop) -> None:
        import keras

        adversary = keras.layers.Dense(1, kernel_initializer="zeros", dtype="float32")
        outputs = loop.top.output
        adversary.build((None, outputs["features"].shape[-1] + outputs["logits"].shape[-1]))
        self.layers = [adversary]

    def optimizer(self, loop: Loop) -> Any:
        import keras

        return keras.optimizers.Adagrad(loop.schedule.learning_rate)

    def inputs(self, loop: Loop, rows: Ints) -> Mapping[str, NDArray[Any]]:
        """The first fifth of training is plain, so that the adversary sees real weaknesses."""
        return {"active": np.array(float(loop.epoch >= loop.schedule.epochs // 5))}

    def loss(self, outputs: Mapping[str, Any], batch: Mapping[str, Any]) -> Any:
        from keras import ops

        labels = ops.one_hot(batch["labels"], outputs["logits"].shape[-1])
        seen = ops.concatenate([ops.stop_gradient(outputs["features"]), labels], axis=1)
        weights = adversary_weights(self.layers[0](seen)[:, 0] * _GAIN / math.sqrt(seen.shape[1]))
        losses = batch["losses"]
        # The adversary starts at zero, where all weights are 2, and stays there until active.
        gain = ops.mean(weights * ops.stop_gradient(losses)) * batch["active"]
        return ops.mean(ops.stop_gradient(weights) * losses) - gain + ops.stop_gradient(gain)

    def validation_loss(self, loop: Loop, logits: Floats) -> float:
        """Judge epochs by the harder half of the rows, since the groups are not known."""
        return worst_share_risk(cross_entropy(logits, loop.val.labels), 0.5)
