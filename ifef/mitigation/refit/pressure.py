"""Choosing how hard the cells are evened out, on rows that the weights were not fitted on."""

from dataclasses import dataclass

import numpy as np

from ifef.core.arrays import Bools, Floats
from ifef.mitigation.refit.weights import HeldOut, weight_path

PRESSURES = (0.0, 1.0, 2.0, 3.0, 5.0, 8.0, 12.0, 20.0)
TARGETS = ("balanced", "worst", "accuracy")

_PRICE = {"balanced": 0.5, "worst": 0.1}
"""The points of the weakest cell that a point of accuracy is worth. It stops a flat curve's luck
from being bought with real accuracy."""
_SPARE = 0.005
"""Accuracy that may be spent even if the gain over the old model is within two standard errors."""
_SOFTNESS = 0.02
"""Cells within about this much of the weakest count toward it."""
_LEAST_ROWS = 10
"""Of a cell that can be the weakest."""


@dataclass(frozen=True)
class Trial:
    """What one pressure gave on held-out folds of the fitting rows."""

    pressure: float
    accuracy: float
    weakest: float
    """The shrunken accuracy of the weakest cells, or of the cell that was named."""


@dataclass(frozen=True, eq=False)
class Choice:
    """A pressure, its (K, G) weights, and the trials that it was chosen from."""

    pressure: float
    weights: Floats
    trials: tuple[Trial, ...]
    floor: float | None
    """The least accuracy that was allowed."""
    accuracy: float
    worth: float
    """Of the chosen trial, to the target."""

    def beats(self, other: "Choice") -> bool:
        """Whether it serves the target clearly better, on the same rows."""
        return self.accuracy >= (other.floor or 0) and self.worth > other.worth + _SOFTNESS


def choose_pressure(
    held: HeldOut,
    base: Floats,
    *,
    target: str | int = "balanced",
    audited: Bools | None = None,
    before: Bools | None = None,
) -> Choice:
    """Try each pressure, with the weights fitted inside each fold, and take the best.

    ``target`` is one of ``TARGETS``, or a cell. Accuracy is that of the ``audited`` rows' mix of
    cells, and must not fall below the old model's, which got the rows ``before`` of them right.
    With no old model it may fall a point below the best.
    """
    cell = target if isinstance(target, int) else None
    correct = np.zeros((len(PRESSURES), len(held.cells)), dtype=bool)
    for fold in np.unique(held.folds):
        inside = held.folds == fold
        fresh, seen = held.take(inside), held.take(~inside)
        for row, weights in enumerate(weight_path(seen, base, PRESSURES, cell=cell)):
            correct[row, inside] = fresh.correct(weights)
    weakest = np.array([_weakest(held, each, cell) for each in correct])
    accuracy = correct.mean(axis=1)
    floor: float | None = accuracy.max() - 2 * _SPARE
    if audited is not None and before is not None:
        # All rows tell the pressures apart, and the audit's own give the level.
        mix = np.bincount(held.cells, audited) / np.maximum(np.bincount(held.cells), 1)
        accuracy = np.average(correct, axis=1, weights=mix[held.cells])
        accuracy = (accuracy + correct[:, audited].mean() - accuracy.mean()).clip(0, 1)
        noise = np.std(1.0 * correct[0, audited] - before) / np.sqrt(len(before))
        old, best = float(before.mean()), float(accuracy.max())
        floor = min(best, max(old, min(old + 2 * noise, best - _SPARE)))
    if target in ("worst", "accuracy"):
        floor = None
    worth = accuracy if target == "accuracy" else weakest + _PRICE.get(str(target), 0.1) * accuracy
    chosen = int(np.where(accuracy >= (floor or 0), worth, -np.inf).argmax())
    *_, weights = weight_path(held, base, PRESSURES[: chosen + 1], cell=cell)
    trials = map(Trial, PRESSURES, accuracy.tolist(), weakest.tolist())
    least, found = floor and float(floor), (float(accuracy[chosen]), float(worth[chosen]))
    return Choice(PRESSURES[chosen], weights, tuple(trials), least, *found)


def _weakest(held: HeldOut, correct: Bools, cell: int | None) -> float:
    accuracy = held.shrunken_accuracy(correct).ravel().clip(0, 1)
    if cell is not None:
        return float(accuracy[cell])
    sizes = np.bincount(held.cells, minlength=len(accuracy))
    accuracy = accuracy[sizes >= min(_LEAST_ROWS, np.median(sizes[sizes > 0]))]
    return float(np.average(accuracy, weights=np.exp((accuracy.min() - accuracy) / _SOFTNESS)))
