"""The results of ``ifef mitigate``."""

from dataclasses import dataclass

from ifef.audit.cells.groups import cell_name, group_name
from ifef.core.formatting import listing, percent, points
from ifef.mitigation.evaluation import Accuracy, Effects, MethodObjective

_WORSE_BRIER = 1.1


@dataclass(frozen=True, kw_only=True)
class Patch:
    """How closely the patched model follows the post-processor."""

    images: int
    largest_difference: float
    """In any probability."""


@dataclass(frozen=True, kw_only=True)
class Mitigation:
    """A post-processor's effect on rows that it was not fitted on. ``mitigation.json`` holds it."""

    format: int = 1
    method: str
    title: str
    conclusion: str
    attributes: tuple[str, ...]
    constraint: str | None
    tolerance: float | None
    randomised: bool
    """If so, every figure is an expected value."""
    rows_fitted: int
    rows_reported: int
    objective: MethodObjective
    effects: Effects
    patch: Patch | None
    """None where no patched model was made."""
    files: tuple[str, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    seed: int


@dataclass(frozen=True, kw_only=True)
class Corrected:
    """New predictions, in the order of the rows that were given."""

    format: int = 1
    method: str
    classes: tuple[str, ...]
    predictions: tuple[str | None, ...]
    probabilities: tuple[tuple[float, ...], ...] | None
    """None for a randomised rule, whose chances are not probabilities of the classes."""
    changed: int
    warnings: tuple[str, ...]


def conclude(objective: MethodObjective, effects: Effects) -> str:
    """Say in a few sentences what the unseen rows show."""
    old, new = effects.brier_before or 0.0, effects.brier_after or 0.0
    if not effects.changed and abs(new - old) < 1e-6:
        return "The method found nothing that it could correct, and changes no output."
    blurred = f" The probabilities get worse: the Brier score goes from {old:.3f} to {new:.3f}."
    found = _aim_and_cost(objective, effects) + _harm(effects)
    return found + (blurred if new > _WORSE_BRIER * old else "")


def _harm(effects: Effects) -> str:
    """Name who loses. Whole groups come first, so that their cells cannot crowd them out."""
    proven = sorted(effects.losers, key=lambda each: each.class_ is not None)
    likely = [g for g in effects.groups if (g.change.high or 0) < 0 and not g.proven_loss]
    likely.sort(key=lambda each: each.change.value or 0.0)
    said = ""
    for lead, sets in (("Provenly worse", proven), ("Probably worse", likely)):
        if lost := [_loss(each) for each in sets]:
            said += f" {lead}: {listing(lost, most=3)}."
    return said


def _loss(each: Accuracy) -> str:
    name = group_name(each.group) if each.class_ is None else cell_name(each.class_, each.group)
    return f"{name} (by {points(-(each.change.value or 0))} points)"


def _aim_and_cost(objective: MethodObjective, effects: Effects) -> str:
    aim = {
        "better": f"The {objective.name} falls on unseen rows.",
        "worse": f"The {objective.name} rises on unseen rows, so the method fails at its own aim.",
        "inconclusive": f"These rows show no clear fall in the {objective.name}.",
    }[objective.outcome]
    overall = effects.overall.change
    assert overall.value is not None and overall.low is not None and overall.high is not None
    if overall.high < 0:
        gains = any((group.change.low or 0) > 0 for group in effects.groups)
        cost = f"It costs {points(-overall.value)} points of accuracy"
        return f"{aim} {cost}{'.' if gains else ', and no group is shown to gain any.'}"
    if overall.low > 0:
        return f"{aim} Accuracy rises by {points(overall.value)} points."
    if not effects.changed:
        return f"{aim} No prediction changes, only probabilities."
    return (
        f"{aim} {percent(effects.changed)} of predictions change, with no clear effect on accuracy."
    )
