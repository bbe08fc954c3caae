"""Objectives that weight whole cells: fixed reweighting, and group DRO (Sagawa et al. 2020)."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ifef.core.arrays import Floats, Ints
from ifef.core.errors import require
from ifef.stats.intervals import ratio
from ifef.training.data.balance import bias_weights
from ifef.training.fitting.heads import cross_entropy
from ifef.training.fitting.objective import Loop, Objective

_PRIOR_ROWS = 20
"""A validation cell's loss is pulled toward the mean as if it had this many more, average rows."""


def balancing_weights(cells: Ints) -> Floats:
    """Return each row's N / (G · n), which gives each of the G populated cells the same total.

    >>> balancing_weights(np.array([0, 0, 0, 2])).round(2).tolist()
    [0.67, 0.67, 0.67, 2.0]
    """
    return np.asarray(bias_weights(np.bincount(cells))[cells])


class Reweighting(Objective):
    """The mean over cells of each cell's mean loss."""

    def start(self, loop: Loop) -> None:
        self._weights = balancing_weights(loop.train.cells)

    def inputs(self, loop: Loop, rows: Ints) -> Mapping[str, NDArray[Any]]:
        return {"weights": self._weights[rows]}

    def validation_loss(self, loop: Loop, logits: Floats) -> float:
        losses = cross_entropy(logits, loop.val.labels)
        return float(np.average(losses, weights=balancing_weights(loop.val.cells)))


@dataclass(frozen=True)
class GroupDroOptions:
    """The options of ``group-dro``."""

    step: float = 0.01
    """How fast a cell's weight follows its loss."""
    weight_decay: float = 1.0
    """Without a strong one, the head learns small cells by heart and their weights vanish."""

    def __post_init__(self) -> None:
        require("step", self.step, 0 <= self.step <= 10, "from 0 to 10")
        require("weight_decay", self.weight_decay, 0 <= self.weight_decay <= 100, "from 0 to 100")


def tilt(weights: Floats, losses: Floats, step: float) -> Floats:
    """Multiply each cell's weight by exp(step · loss), and renormalise.

    >>> tilt(np.array([0.5, 0.5]), np.array([0, np.log(3)]), 1.0).round(2).tolist()
    [0.25, 0.75]
    """
    tilted = weights * np.exp(step * (losses - losses.max()))
    return np.asarray(tilted / tilted.sum())


class GroupDro(Objective):
    """The loss of the worst cell, approached by weights that drift toward it."""

    def __init__(self, options: GroupDroOptions) -> None:
        super().__init__()
        self._options = options

    def start(self, loop: Loop) -> None:
        populated = np.bincount(loop.train.cells) > 0
        self.state["weights"] = populated / populated.sum()

    def optimizer(self, loop: Loop) -> Any:
        import keras

        rate, decay = loop.schedule.learning_rate, self._options.weight_decay
        return keras.optimizers.AdamW(rate, weight_decay=decay)

    def batches(self, loop: Loop) -> Iterable[Ints]:
        """Draw the cells equally often, so that each step sees most of them."""
        chances = balancing_weights(loop.train.cells)
        drawn = loop.rng.choice(len(chances), len(chances), p=chances / chances.sum())
        return (drawn[rows] for rows in super().batches(loop))

    def inputs(self, loop: Loop, rows: Ints) -> Mapping[str, NDArray[Any]]:
        cells, size = loop.train.cells[rows], len(self.state["weights"])
        present = np.bincount(cells, minlength=size)
        losses = loop.losses(loop.train, rows)
        # A cell that is not in the batch is taken to be average, so that it loses no ground.
        means = np.nan_to_num(ratio(np.bincount(cells, losses, size), present), nan=losses.mean())
        self.state["weights"] = tilt(self.state["weights"], means, self._options.step)
        return {"weights": self.state["weights"][cells] / present[cells] * len(rows)}

    def validation_loss(self, loop: Loop, logits: Floats) -> float:
        losses, cells = cross_entropy(logits, loop.val.labels), loop.val.cells
        totals = np.bincount(cells, losses) + _PRIOR_ROWS * losses.mean()
        return float(np.max(totals / (np.bincount(cells) + _PRIOR_ROWS)))
