"""The result of a refit, and what its comparison proves."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, TypeAlias

from ifef.audit.cells.groups import cell_name, group_name
from ifef.audit.compare.comparison import Change, Comparison
from ifef.audit.gate.verdict import Decision
from ifef.core.formatting import listing, percent, points
from ifef.mitigation.refit.pressure import Trial
from ifef.mitigation.result import Patch

Outcome: TypeAlias = Literal["better", "mixed", "worse", "unproven"]

_LEAST_ROWS = 10
"""Of a set whose accuracy can be called the lowest."""


@dataclass(frozen=True)
class Cost:
    """What a model takes to serve."""

    size_bytes: int
    latency_ms: float | None
    """The median for one image, on this machine."""


@dataclass(frozen=True, kw_only=True)
class Refit:
    """A new head, judged on rows that it never saw. ``mitigation.json`` holds it."""

    format: int = 1
    method: str = "refit"
    outcome: Outcome
    """``mixed`` is a proven gain beside a proven loss."""
    conclusion: str
    next_steps: tuple[str, ...]
    comparison: Comparison
    """From the audited model to heads that each left out the rows that they score."""
    losers: tuple[Change, ...]
    """The cells, classes and groups that are provenly worse, the largest loss first."""
    decision_before: Decision
    decision_after: Decision
    target: str
    pressure: float
    trials: tuple[Trial, ...]
    """What the written head's pressure was chosen from. They are no proof."""
    least_accuracy: float | None
    """That a trial needed, to be chosen."""
    old_share: float
    """The part of each score that is the audited model's own."""
    backbone: str | None
    features: tuple[str, ...]
    """The tensors that the head reads."""
    rows_audited: int
    rows_trained: int
    """The photos that ``--train`` added."""
    cost_before: Cost
    cost_after: Cost
    patch: Patch
    files: tuple[str, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    seed: int


def losers_of(comparison: Comparison) -> tuple[Change, ...]:
    """Return the sets of rows that are provenly worse, the largest loss first."""
    levels = (comparison.cells, comparison.per_class, comparison.groups, comparison.views)
    lost = {
        _name(each): each
        for level in levels
        for each in level
        if each.significant and each.broken > each.fixed and each.n < comparison.overall.n
    }
    return tuple(sorted(lost.values(), key=lambda each: each.change.value or 0.0))


def conclude(comparison: Comparison) -> tuple[Outcome, str]:
    """Say what is proven. A gain is a rise in accuracy, or of a weak cell or group."""
    overall, losers = comparison.overall, losers_of(comparison)
    lifted = _lifted(comparison.cells, overall) or _lifted(comparison.groups, overall)
    rose = overall.significant and overall.fixed > overall.broken
    fell = overall.significant and not rose
    verb = "rises" if rose else "falls" if fell else "shows no proven change,"
    sentences = [f"Accuracy {verb} {_span(overall)}."]
    if lifted:
        sentences.append(f"{_name(lifted)} rises {_span(lifted)}.")
    if losers:
        lost = (f"{_name(each)} ({points(-(each.change.value or 0))} points)" for each in losers)
        sentences.append(f"Provenly worse: {listing(lost, most=3)}.")
    if rose or lifted:
        harmed = bool(fell or losers)
        sentences += [] if harmed else ["No cell is provenly worse."]
        return "mixed" if harmed else "better", " ".join(sentences)
    return "worse" if fell or losers else "unproven", " ".join(["No proven gain.", *sentences])


def _lifted(changes: Sequence[Change], overall: Change) -> Change | None:
    """Return the weakest set that provenly rose, unless another has only taken its place."""
    sized = [each for each in changes if each.n >= _LEAST_ROWS]
    before = [each.before.value or 0.0 for each in sized]
    if not sized or min(each.after.value or 0.0 for each in sized) <= min(before):
        return None
    risen = (
        each
        for each in sized
        if each.significant
        and each.fixed > each.broken
        and (each.before.value or 0.0) < (overall.before.value or 0.0)
    )
    return min(risen, key=lambda each: each.before.value or 0.0, default=None)


def _name(each: Change) -> str:
    return group_name(each.group) if each.class_ is None else cell_name(each.class_, each.group)


def _span(each: Change) -> str:
    return f"from {percent(each.before.value)} to {percent(each.after.value)}"
