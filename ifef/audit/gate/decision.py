"""What a gate decided, and the sentences that say why."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from ifef.audit.cells.groups import rows_name
from ifef.audit.cells.values import Disparity, MetricValue
from ifef.audit.gate.metrics import METRICS
from ifef.audit.gate.policy import Exemption, Rule
from ifef.core.estimates import Estimate
from ifef.core.formatting import number, percent, points

Verdict: TypeAlias = Literal["pass", "fail", "inconclusive"]


@dataclass(frozen=True, kw_only=True)
class RuleResult(Rule):
    """One rule, judged."""

    verdict: Verdict
    blocks: bool
    """Whether it stands in the way of a pass."""
    estimate: Estimate
    """The bound that can fail the rule shares its 5% with the other rules and views."""
    unit: str
    title: str
    """The metric and the rule's scope, in words."""
    meaning: str
    where: str | None
    affected: Disparity | None
    """The weakness that fails or holds it."""
    text: str
    """The result as a sentence."""
    more_images: int | None = None
    """For an undecided rule: about how many more images would settle the gate, if that is known."""

    @property
    def urgency(self) -> tuple[float, ...]:
        """Highest for a failure, then for a block that names someone, by the surest loss."""
        found = self.affected
        where, loss = bool(found and (found.class_ or found.group)), found and found.gap.low
        return self.verdict == "fail", self.blocks, where, bool(found), loss or 0.0


@dataclass(frozen=True, kw_only=True)
class Uncleared:
    """A group that was too rare to need proof."""

    group: dict[str, str]
    n: int


@dataclass(frozen=True, kw_only=True)
class Cleared:
    """How far a pass reaches."""

    share: float
    """The share of the rows that lie in groups whose gaps are proven to be within the limit."""
    not_cleared: tuple[Uncleared, ...]
    """The largest first."""
    unseen_gap: float | None
    """The largest gap inside one class, between cleared groups, that the data leaves possible."""


@dataclass(frozen=True, kw_only=True)
class Decision:
    """A policy's judgement of an audit."""

    verdict: Verdict
    policy: str
    summary: str
    """Who is affected, where that is proven, and then the ``reason``."""
    reason: str
    """Why the verdict is what it is."""
    affected: Disparity | None
    cleared: Cleared | None
    """For a pass that proves a limit on ``condition_gap``."""
    rules: tuple[RuleResult, ...]
    exemptions: tuple[Exemption, ...]
    caveats: tuple[str, ...]
    """What the verdict does not cover. A pass must be shown with these."""
    head: str | None = None
    """In a verdict on several heads or labels: the one that fails or holds it."""


def show_value(value: float | None, unit: str) -> str:
    """Return a metric's value as reports print it, without its unit's name."""
    if unit in ("points", "rate"):
        # A bound a hair under zero would print as -0.0.
        value = 0.0 if value is not None and abs(value) < 0.0005 else value
        return points(value) if unit == "points" else percent(value)
    return number(value)


def scope_name(rule: Rule) -> str:
    """Return what a rule is narrowed to, as words that follow a metric's name, or nothing."""
    of = f" for {rows_name(rule.class_, rule.group)}" if rule.class_ or rule.group else ""
    of = (f" of {rule.head}" if rule.head else "") + of
    of += f" ({rule.edit})" if rule.edit else ""
    of += f" at strength {rule.strength}" if rule.strength else ""
    return of + (f" by {' and '.join(rule.view)}" if isinstance(rule.view, tuple) else "")


def _subject(rule: Rule) -> str:
    title = METRICS[rule.metric].title
    return f"{title[0].lower()}{title[1:]}{scope_name(rule)}"


def _limit(rule: Rule) -> str:
    unit = METRICS[rule.metric].unit
    noun, limit = ("limit", rule.max) if rule.min is None else ("floor", rule.min)
    return f"the {noun} of {show_value(limit, unit)}{_suffix(unit)}"


def _suffix(unit: str) -> str:
    return "" if unit in ("rate", "number") else f" {unit}"


def rule_sentence(rule: Rule, reading: MetricValue, verdict: Verdict) -> str:
    """Give a rule's value, its bounds and what follows from them."""
    found, unit = reading.estimate, METRICS[rule.metric].unit
    if found.value is None:
        why = (reading.unseen or "there is nothing to compare").rstrip(".")
        return f"The {_subject(rule)} is undefined: {why}."
    text = f"The {_subject(rule)} is {show_value(found.value, unit)}{_suffix(unit)}"
    if rule.decide == "bounds" and found.low != found.high:
        text += f" ({show_value(found.low, unit)} to {show_value(found.high, unit)})"
    if verdict == "fail":
        beyond = "above" if rule.min is None else "below"
        return f"{text}, {beyond} {_limit(rule)}{_place_of_failure(rule, reading)}."
    if verdict == "pass":
        return f"{text}, which keeps {_limit(rule)}."
    if reading.held:
        return f"{text} for {reading.where}: a real gap, and likely above {_limit(rule)}."
    if reading.unseen:
        return f"{text}, but that leaves out {reading.unseen}."
    return f"{text}, so it could lie on either side of {_limit(rule)}."


def _place_of_failure(rule: Rule, reading: MetricValue) -> str:
    proof = reading.proof() if rule.decide == "bounds" else None
    if proof and proof != reading.where:
        return f": {proof} proves it, and the value is that of {reading.where}"
    return f": {reading.where}" if reading.where else ""


def rule_reason(result: RuleResult, reading: MetricValue) -> str:
    """Say why a rule stops a release. Where it names who is affected, that has the figures."""
    if result.verdict == "fail" and result.affected:
        beyond = "above" if result.min is None else "below"
        return f"The {_subject(result)} is proven to be {beyond} {_limit(result)}."
    if result.affected:
        return f"The {_subject(result)} is real, and likely above {_limit(result)}."
    if result.verdict == "fail" or result.estimate.value is None:
        return result.text
    if reading.unseen:
        return f"The {_subject(result)} is not settled, because it leaves out {reading.unseen}."
    found, unit = result.estimate, result.unit
    reach, worst = ("large", found.high) if result.min is None else ("low", found.low)
    return (
        f"There is too little data to tell whether the {_subject(result)} keeps {_limit(result)}: "
        f"it could be as {reach} as {show_value(worst, unit)}{_suffix(unit)}."
    )
