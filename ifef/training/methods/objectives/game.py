"""A learner against an auditor (Kearns et al. 2018), and GroupFair (Yang et al. 2020).

The learner descends cross-entropy plus the constraints' Lagrangian term, and every few steps the
other player answers with new multipliers. The papers return a random mixture of the learner's
plays, which an ONNX classifier cannot be, so this keeps the best epoch and has no such guarantee.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ifef.audit.notions.families import Family
from ifef.core.arrays import Floats, Ints, one_hot
from ifef.core.errors import require
from ifef.mitigation.constraints import (
    CONSTRAINTS,
    DEFAULT_CONSTRAINT,
    Ascent,
    Constraints,
    FictitiousPlay,
    events_of,
)
from ifef.training.data.augmentations import Augmentation
from ifef.training.fitting.examples import Examples
from ifef.training.fitting.heads import probabilities_of
from ifef.training.fitting.objective import Loop, Objective
from ifef.training.fitting.task import TrainingRun
from ifef.training.methods.method import fit_paper_head

_STEPS_A_ROUND = 10
_AUDITED_ROWS = 2048
_ASCENT_STEP = 20.0
"""GroupFair's own step of 1 suits 10,000 rounds, and five epochs hold about 50."""

Player: TypeAlias = Ascent | FictitiousPlay


@dataclass(frozen=True)
class GameOptions:
    """The options of ``game`` and ``groupfair``."""

    constraint: str = DEFAULT_CONSTRAINT
    """What every subgroup must match: its selection, true-positive or false-positive rates."""
    tolerance: float = 0.002
    """The gap allowed, weighted by the share of the rows that it concerns."""
    bound: float = 10.0
    """The largest multiplier."""

    def __post_init__(self) -> None:
        choices = f"one of {', '.join(CONSTRAINTS)}"
        require("constraint", self.constraint, self.constraint in CONSTRAINTS, choices)
        require("tolerance", self.tolerance, 0 <= self.tolerance <= 1, "from 0 to 1")
        require("bound", self.bound, self.bound >= 0, "0 or more")


def auditor(shape: tuple[int, ...], options: GameOptions) -> Player:
    """Return the player who puts all its weight on the worst constraint so far."""
    return FictitiousPlay(shape, tolerance=options.tolerance, bound=options.bound)


def ascent(shape: tuple[int, ...], options: GameOptions) -> Player:
    """Return the player who raises every broken constraint's multiplier a little."""
    return Ascent(shape, tolerance=options.tolerance, bound=options.bound, step=_ASCENT_STEP)


class Game(Objective):
    """Cross-entropy plus the price of each choice, over the gerrymandering subgroups."""

    def __init__(
        self, task: TrainingRun, player: Callable[[tuple[int, ...], GameOptions], Player]
    ) -> None:
        super().__init__()
        names = task.train.group_names
        levels = tuple(tuple(dict.fromkeys(group[name] for group in names)) for name in names[0])
        self._members = Family("gerrymandering", tuple(names[0]), levels).members()
        self._classes, self._options, self._new_player = len(task.classes), task.options, player

    def _constraints(self, examples: Examples, rows: Ints | slice) -> Constraints:
        return Constraints.of(
            examples.labels[rows],
            examples.groups[rows],
            self._members,
            classes=self._classes,
            constraint=self._options.constraint,
        )

    def start(self, loop: Loop) -> None:
        self._rows = np.sort(loop.rng.permutation(len(loop.train))[:_AUDITED_ROWS])
        self._audit = self._constraints(loop.train, self._rows)
        self._player, self._rounds = self._new_player(self._audit.shape, self._options), 0
        # The player is rebuilt from this history, so that a resumed run plays on as before.
        self.state["violations"] = np.zeros((0, *self._audit.shape))

    def inputs(self, loop: Loop, rows: Ints) -> Mapping[str, NDArray[Any]]:
        if loop.step and loop.step % _STEPS_A_ROUND == 0:
            scores = probabilities_of(loop.top, loop.train.features[self._rows])
            seen = self._audit.violations(scores)
            self.state["violations"] = np.concatenate([self.state["violations"], seen[None]])
        for violations in self.state["violations"][self._rounds :]:
            self._player.update(violations)
            self._rounds += 1
        events = events_of(
            self._options.constraint, one_hot(loop.train.labels[rows], self._classes)
        )
        prices = self._audit.prices(self._player.multipliers)[:, loop.train.groups[rows]]
        return {"prices": (events * prices).sum(axis=0)}

    def loss(self, outputs: Mapping[str, Any], batch: Mapping[str, Any]) -> Any:
        from keras import ops

        paid = ops.sum(batch["prices"] * ops.softmax(outputs["logits"]), axis=1)
        return super().loss(outputs, batch) + ops.mean(paid)

    def validation_loss(self, loop: Loop, logits: Floats) -> float:
        """The learner's loss against the other player's best answer."""
        violations = self._constraints(loop.val, slice(None)).violations(softmax(logits, axis=1))
        excess = max(float(np.abs(violations).max()) - self._options.tolerance, 0)
        return super().validation_loss(loop, logits) + float(self._options.bound * excess)


def against(
    player: Callable[[tuple[int, ...], GameOptions], Player],
) -> Callable[[TrainingRun, Sequence[Augmentation]], Any]:
    """Return the fit that trains the paper's head against this player."""
    return lambda task, views: fit_paper_head(task, views, Game(task, player))
