"""Saying in plain words what a method did to the gap."""

from collections.abc import Mapping

from ifef.core.formatting import points
from ifef.stats.intervals import ALPHA
from ifef.training.experiment.result import Difference, Outcome

_WORTH_SAYING = 0.01
"""A gap that moves by less than a point has not been narrowed by any means."""
_LEVEL = 0.0005
"""A change that would print as 0.0 points."""
_WORST_CELL_SHARE = 0.25
"""A method levels down if the worst cell's rise is under this share of the gap's fall."""


def describe(name: str, reference: str, changes: Mapping[str, Difference]) -> tuple[Outcome, str]:
    """Return a method's outcome, and the sentences that state it."""
    gap, worst, best, accuracy = (
        changes[figure]
        for figure in ("eo_gap", "worst_cell_accuracy", "best_cell_accuracy", "accuracy")
    )
    fall = -(gap.value or 0.0)
    ends = f"the worst cell {_moves(worst)} and the best {_moves(best)}"
    how = "only" if (worst.value or 0.0) <= 0 else "mostly"
    from_above = fall >= _WORTH_SAYING and (worst.value or 0.0) < _WORST_CELL_SHARE * fall
    cause = f"{how} because good cells get worse: {ends}"
    outcome: Outcome
    if not _real(gap):
        outcome = "inconclusive"
        text = _within_noise(name, reference, gap) + (f" It falls {cause}." if from_above else "")
    elif from_above:
        outcome = "levels_down"
        text = f"{name} levels down. Its gap is {points(fall)} points below {reference}'s, {cause}."
    else:
        outcome = "narrows" if fall > 0 else "widens"
        text = f"{name} {outcome} {reference}'s gap by {points(abs(fall))} points: {ends}."
    return outcome, text + (f" Its accuracy {_moves(accuracy)}." if _real(accuracy) else "")


def _within_noise(name: str, reference: str, gap: Difference) -> str:
    value = gap.value or 0.0
    if abs(value) < _LEVEL:
        return f"{name}'s gap is the same as {reference}'s here."
    side = "above" if value > 0 else "below"
    # The interval is for one method, and the test for all of them.
    alone = (gap.low or 0.0) > 0 or (gap.high or 0.0) < 0
    noise = "noise, given how many methods were tried" if alone else "noise"
    return f"{name}'s gap is {points(abs(value))} points {side} {reference}'s, within {noise}."


def _real(change: Difference) -> bool:
    return change.p_value is not None and change.p_value <= ALPHA


def _moves(change: Difference) -> str:
    value = change.value or 0.0
    if abs(value) < _LEVEL:
        return "stays level"
    return f"{'rises' if value > 0 else 'falls'} by {points(abs(value))} points"
