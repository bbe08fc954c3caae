"""One rule, judged on the part of an audit that it covers."""

import math
from dataclasses import dataclass, replace

from ifef.audit.cells.groups import rows_name
from ifef.audit.cells.values import Disparity, MetricValue, Scope
from ifef.audit.cells.views import count_views
from ifef.audit.gate.decision import (
    RuleResult,
    Verdict,
    rule_sentence,
    scope_name,
)
from ifef.audit.gate.metrics import METRICS, MetricInputs
from ifef.audit.gate.policy import Rule, cells_named
from ifef.core.estimates import Estimate
from ifef.data.names import NameIndex

WRONG_HOLD = 0.025
"""The chance that one rule may take of holding an even model on evidence."""


@dataclass(frozen=True, eq=False)
class Trial:
    """One rule, what it looked at and what it found."""

    rule: Rule
    facts: MetricInputs
    alpha: float
    reading: MetricValue

    @classmethod
    def of(cls, rule: Rule, facts: MetricInputs, alpha: float) -> "Trial":
        """Read the rule's metric. ``alpha`` is its chance of a wrong fail."""
        if facts.scope.cells.any():
            return cls(rule, facts, alpha, METRICS[rule.metric].read(facts, alpha))
        lacking = f"the data has no {rows_name(rule.class_, rule.group)}"
        return cls(rule, facts, alpha, MetricValue(Estimate(None), unseen=lacking))

    @property
    def verdict(self) -> Verdict:
        """What the reading proves."""
        return verdict_of(self.rule, self.reading)

    @property
    def blocks(self) -> bool:
        """Whether it stands in the way of a pass."""
        if self.verdict != "inconclusive":
            return self.verdict == "fail"
        if self.rule.on_inconclusive != "watch":
            return self.rule.on_inconclusive == "block"
        # A rule that can see nothing, or a group that has vanished, is no want of evidence.
        paired = self.facts.paired if METRICS[self.rule.metric].needs == "baseline" else None
        blind = not self.facts.scope.cells.any()
        return bool(self.reading.held or blind or (paired and paired.unseen))

    def result(self) -> RuleResult:
        """Return it as reports hold it."""
        rule, reading, metric = self.rule, self.reading, METRICS[self.rule.metric]
        proven = self.verdict == "fail" and rule.decide == "bounds"
        return RuleResult(
            **vars(rule),
            verdict=self.verdict,
            blocks=self.blocks,
            estimate=reading.estimate,
            unit=metric.unit,
            title=metric.title + scope_name(rule),
            meaning=metric.meaning,
            where=reading.where,
            affected=self._in_scope(reading.affected() if proven else reading.held),
            text=rule_sentence(rule, reading, self.verdict),
        )

    def _in_scope(self, found: Disparity | None) -> Disparity | None:
        """Add the rule's own class and group, which its counts are of."""
        if found is None or not (self.facts.class_ or self.facts.group):
            return found
        class_ = found.class_ or (self.facts.class_ if found.of_accuracy else None)
        group = {**self.facts.group, **found.group}
        return replace(found, class_=class_, group=group)


def verdict_of(rule: Rule, reading: MetricValue) -> Verdict:
    """Fail on proof that the limit is broken, and pass only on proof that it is kept."""
    found = reading.estimate
    low, high = (found.value, found.value) if rule.decide == "estimate" else (found.low, found.high)
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    floor = -math.inf if rule.min is None else rule.min
    ceiling = math.inf if rule.max is None else rule.max
    # The margin keeps 0.9 − 0.75 from breaking a limit of 0.15.
    if low > ceiling + 1e-12 or high < floor - 1e-12:
        return "fail"
    kept = floor - 1e-12 <= low and high <= ceiling + 1e-12
    return "pass" if kept and not reading.unseen and not reading.held else "inconclusive"


def narrowed(facts: MetricInputs, rule: Rule, share: float) -> MetricInputs:
    """Return what one rule looks at."""
    cells = cells_named(facts.counts, rule.class_, rule.group)
    counts = facts.counts.exempting(~cells)
    watch = rule.decide == "bounds" and (rule.view == "all" or rule.on_inconclusive == "watch")
    scope = Scope(
        views=count_views(counts, rule.views(facts.evidence.by)),
        cells=cells,
        limit=math.inf if rule.max is None else rule.max,
        min_share=rule.min_share,
        watch=watch * share * WRONG_HOLD,
    )
    class_ = counts.classes[int(cells.any(axis=1).argmax())] if rule.class_ else None
    watch_rows = watch and rule.view == "all"
    # The names as the audit spells them.
    first = counts.groups.name(int(cells.any(axis=0).argmax())) if rule.group else {}
    group = {name: first[name] for name in first if NameIndex(rule.group).find(name) is not None}
    facts = replace(facts, group=group, edit=rule.edit, strength=rule.strength)
    return replace(facts, counts=counts, within=scope, class_=class_, watch_rows=watch_rows)
