"""Penalties on what the predictions reveal of the group.

Both aim at demographic parity. Where the classes really differ between groups, that costs accuracy.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ifef.core.arrays import Floats, Ints
from ifef.core.errors import require
from ifef.training.fitting.heads import probabilities_of
from ifef.training.fitting.objective import Loop, Objective

_WARM_UP_STEPS = 100
"""Steps with no penalty, or a fifth of a run that is too short for that."""
_FORGETTING = 0.1
"""The share of the running counts that each batch replaces."""
_ADVERSARY_UNITS = 32


def soft_counts(scores: Any, groups: Any, count: int) -> Any:
    """Return the (G, K) sums of the rows' probabilities."""
    from keras import ops

    return ops.matmul(ops.transpose(ops.one_hot(groups, count)), ops.cast(scores, "float32"))


def soft_epsilon(counts: Any) -> Any:
    """Return differential fairness's ε for (G, K) counts, smoothed by one row a group."""
    from keras import ops

    sizes = ops.sum(counts, axis=1, keepdims=True)
    logs = ops.log((counts + 1 / counts.shape[1]) / (sizes + 1))
    highest = ops.max(ops.where(sizes > 0, logs, -1e9), axis=0)
    return ops.max(highest - ops.min(ops.where(sizes > 0, logs, 1e9), axis=0))


def mutual_information(counts: Any) -> Any:
    """Return I(group; prediction), in nats, for (G, K) counts."""
    from keras import ops

    joint = counts / ops.sum(counts)
    apart = ops.sum(joint, axis=1, keepdims=True) * ops.sum(joint, axis=0, keepdims=True)
    return ops.sum(joint * (ops.log(joint + 1e-12) - ops.log(apart + 1e-12)))


@dataclass(frozen=True)
class DifferentialOptions:
    """The options of ``differential``."""

    strength: float = 0.1
    amplification: bool = True
    """Penalise only the ε beyond the labels' own. With false, all of it."""

    def __post_init__(self) -> None:
        require("strength", self.strength, self.strength >= 0, "0 or more")


class Differential(Objective):
    """Cross-entropy plus a hinge on ε (Foulds et al. 2020), over running soft counts."""

    def __init__(self, options: DifferentialOptions) -> None:
        super().__init__()
        self._options = options

    def start(self, loop: Loop) -> None:
        self._groups, classes = group_count(loop), loop.top.output["logits"].shape[-1]
        labels = np.zeros((self._groups, classes), np.float32)
        np.add.at(labels, (loop.train.groups, loop.train.labels), 1)
        self._allowed = float(soft_epsilon(labels)) if self._options.amplification else 0.0
        self.state["counts"] = labels
        steps = loop.schedule.epochs * math.ceil(len(loop.train) / loop.schedule.batch_size)
        self._warm_up = min(_WARM_UP_STEPS, steps // 5)

    def inputs(self, loop: Loop, rows: Ints) -> Mapping[str, NDArray[Any]]:
        kept = (1 - _FORGETTING) * self.state["counts"]
        scale = _FORGETTING * len(loop.train) / len(rows)
        self.state["counts"] = kept.copy()
        scores = probabilities_of(loop.top, loop.train.features[rows])
        np.add.at(self.state["counts"], loop.train.groups[rows], scale * scores)
        strength = self._options.strength * (loop.step >= self._warm_up)
        return {"kept": kept, "scale": np.array(scale), "strength": np.array(strength, float)}

    def loss(self, outputs: Mapping[str, Any], batch: Mapping[str, Any]) -> Any:
        from keras import ops

        fresh = soft_counts(ops.softmax(outputs["logits"]), batch["groups"], self._groups)
        excess = ops.relu(soft_epsilon(batch["kept"] + batch["scale"] * fresh) - self._allowed)
        return super().loss(outputs, batch) + batch["strength"] * excess

    def validation_loss(self, loop: Loop, logits: Floats) -> float:
        counts = soft_counts(softmax(logits, axis=1), loop.val.groups, self._groups)
        excess = max(float(soft_epsilon(counts)) - self._allowed, 0)
        return super().validation_loss(loop, logits) + self._options.strength * excess


@dataclass(frozen=True)
class InfoFairOptions:
    """The options of ``infofair``."""

    strength: float = 0.1
    exact: bool = False
    """Compute the information in the predicted class from each batch, with no adversaries."""

    def __post_init__(self) -> None:
        require("strength", self.strength, self.strength >= 0, "0 or more")


class InfoFair(Objective):
    """Cross-entropy plus I(output; group) (Kang et al. 2022).

    A decoder predicts the group from the probabilities, and a discriminator estimates how far the
    decoder is off. Each player descends its own loss, with the others held still.
    """

    def __init__(self, options: InfoFairOptions) -> None:
        super().__init__()
        self._options = options

    def start(self, loop: Loop) -> None:
        import keras

        self._groups, classes = group_count(loop), loop.top.output["logits"].shape[-1]
        sizes = [(classes, _ADVERSARY_UNITS), (_ADVERSARY_UNITS, self._groups)] * 2
        for inputs, units in () if self._options.exact else sizes:
            self.layers.append(keras.layers.Dense(units, dtype="float32"))
            self.layers[-1].build((None, inputs))

    def inputs(self, loop: Loop, rows: Ints) -> Mapping[str, NDArray[Any]]:
        return {"gumbel": loop.rng.gumbel(size=(len(rows), self._groups))}

    def loss(self, outputs: Mapping[str, Any], batch: Mapping[str, Any]) -> Any:
        from keras import ops

        scores, plain = ops.softmax(outputs["logits"]), super().loss(outputs, batch)
        if self._options.exact:
            counts = soft_counts(scores, batch["groups"], self._groups)
            return plain + self._options.strength * mutual_information(counts)
        real = ops.one_hot(batch["groups"], self._groups)

        def at(values: Any, groups: Any) -> Any:
            return ops.sum(values * groups, axis=1)

        decoded, judged = self._players(ops.stop_gradient(scores), learning=True)
        sampled = ops.softmax(ops.stop_gradient(decoded) + batch["gumbel"])
        theirs = ops.mean(
            ops.softplus(-at(judged, real)) + ops.softplus(at(judged, sampled)) - at(decoded, real)
        )
        decoded, judged = self._players(scores, learning=False)
        information = ops.mean(at(decoded + judged, real))
        extra = self._options.strength * information + theirs
        # The extra terms add gradients only, so that the progress bar shows the cross-entropy.
        return plain + extra - ops.stop_gradient(extra)

    def _players(self, scores: Any, *, learning: bool) -> tuple[Any, Any]:
        """Return the decoder's log-probabilities and the discriminator's logits, one a group."""
        from keras import ops

        def apply(layer: Any, x: Any) -> Any:
            kernel, bias = (w if learning else ops.stop_gradient(w) for w in layer.weights)
            return ops.matmul(x, kernel) + bias

        # Probabilities vary too little for fresh layers to pick up within a few hundred steps.
        spread = 8 * (scores - 1 / scores.shape[1])
        decoded, judged = (
            apply(second, ops.relu(apply(first, spread)))
            for first, second in (self.layers[:2], self.layers[2:])
        )
        return ops.log_softmax(decoded), judged

    def validation_loss(self, loop: Loop, logits: Floats) -> float:
        counts = soft_counts(softmax(logits, axis=1), loop.val.groups, self._groups)
        penalty = self._options.strength * float(mutual_information(counts))
        return super().validation_loss(loop, logits) + penalty


def group_count(loop: Loop) -> int:
    """Return a number above every group index in the loop's examples."""
    return int(max(loop.train.groups.max(), loop.val.groups.max())) + 1
