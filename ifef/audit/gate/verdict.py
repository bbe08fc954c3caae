"""The verdict: each rule passes, fails or is inconclusive, and so does the whole."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ifef.audit.cells.counts import FEW_IMAGES, CellCounts
from ifef.audit.cells.groups import rows_name
from ifef.audit.cells.values import MetricValue, Scope
from ifef.audit.cells.views import count_views
from ifef.audit.gate.broken import why_broken
from ifef.audit.gate.decision import (
    Cleared,
    Decision,
    RuleResult,
    Uncleared,
    Verdict,
    cleared_sentences,
    rule_reason,
    rule_sentence,
    scope_name,
)
from ifef.audit.gate.metrics import METRICS, MetricInputs
from ifef.audit.gate.policy import Policy, Rule, cells_named
from ifef.audit.gate.sample_size import Need, Sample, images_to_settle
from ifef.core.arrays import Bools, Ints
from ifef.core.estimates import Estimate
from ifef.core.evidence.columns import MISSING
from ifef.core.formatting import counted, listing, percent
from ifef.core.remarks import Remark
from ifef.stats.intervals import ALPHA

__all__ = ["Decision", "Judgement", "RuleResult", "Verdict", "judge"]

WRONG_HOLD = 0.025
"""The chance that one rule may take of holding an even model on evidence."""
_FLOORS = ("accuracy", "group_accuracy", "worst_cell_accuracy", "worst_group_accuracy")


@dataclass(frozen=True, eq=False)
class Judgement:
    """A decision, with what it says of each (K, G) cell."""

    decision: Decision
    exempt: Bools
    more_images: Ints
    broken: Remark | None
    """Why the audit cannot pass whatever its rules say, and the remedy."""


@dataclass(frozen=True, eq=False)
class _Trial:
    """One rule, what it looked at and what it found."""

    rule: Rule
    facts: MetricInputs
    alpha: float
    reading: MetricValue

    @classmethod
    def of(cls, rule: Rule, facts: MetricInputs, alpha: float) -> "_Trial":
        if facts.scope.cells.any():
            return cls(rule, facts, alpha, METRICS[rule.metric].read(facts, alpha))
        lacking = f"the data has no {rows_name(rule.class_, rule.group)}"
        return cls(rule, facts, alpha, MetricValue(Estimate(None), unseen=lacking))

    @property
    def verdict(self) -> Verdict:
        return verdict_of(self.rule, self.reading)

    @property
    def blocks(self) -> bool:
        if self.verdict != "inconclusive":
            return self.verdict == "fail"
        if self.rule.on_inconclusive != "watch":
            return self.rule.on_inconclusive == "block"
        # A rule that can see nothing, or a group that has vanished, is no want of evidence.
        paired = self.facts.paired if METRICS[self.rule.metric].needs == "baseline" else None
        blind = not self.facts.scope.cells.any()
        return bool(self.reading.held or blind or (paired and paired.unseen))

    def result(self) -> RuleResult:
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
            affected=reading.affected() if proven else reading.held,
            text=rule_sentence(rule, reading, self.verdict),
        )


def judge(
    facts: MetricInputs, policy: Policy, *, plan: bool = True, share: float = 1.0
) -> Judgement:
    """Apply a policy. One failed rule fails it; else one blocking rule or a broken audit holds it.

    ``share`` is the part of the chances of a wrong fail and a wrong hold that this table may take,
    where several make one verdict.
    """
    policy.check(facts.evidence.by, has_baseline=facts.paired is not None)
    covered = [cells_named(facts.counts, each.class_, each.group) for each in policy.exemptions]
    exempt = np.any([np.zeros_like(facts.counts.judged), *covered], axis=0)
    facts = replace(facts, counts=facts.counts.exempting(exempt))
    tested = sum(r.decide == "bounds" and METRICS[r.metric].unit != "images" for r in policy.rules)
    alpha = share * ALPHA / max(tested, 1)
    trials = [_Trial.of(rule, _narrowed(facts, rule, share), alpha) for rule in policy.rules]
    by_group = any(METRICS[rule.metric].by_group for rule in policy.rules)
    broken = why_broken(facts.evidence, facts.counts, by_group=by_group)
    failed = any(trial.verdict == "fail" for trial in trials)
    held = broken or any(trial.blocks for trial in trials)
    verdict: Verdict = "fail" if failed else "inconclusive" if held else "pass"

    results, more_images = [trial.result() for trial in trials], np.zeros_like(facts.counts.n)
    waiting = _waiting(trials) if plan and not failed and not broken else []
    if waiting and (extra := _plan(facts, waiting)) is not None:
        more_images = extra
        for at in map(trials.index, waiting):
            results[at] = replace(results[at], more_images=int(extra.sum()))

    caveats = [
        f"The exemption {each.reason!r} matches no cell."
        for each, cells in zip(policy.exemptions, covered, strict=True)
        if not cells.any()
    ]
    affected = cleared = None
    if verdict == "pass":
        cleared = _cleared(facts.counts, trials)
        met = sum(trial.verdict == "pass" for trial in trials)
        reason = f"{met} of {len(trials)} rules are met."
        if cleared:
            # Rounded down, so that only all of the rows read as all.
            reach = percent(math.floor(cleared.share * 1000) / 1000)
            reason = f"The groups that hold {reach} of the rows are proven to be within the limit."
        caveats += _limits_of_a_pass(facts.counts, results, cleared)
    else:
        first = max(range(len(trials)), key=lambda at: _urgency(results[at], trials[at].reading))
        affected = results[first].affected if results[first].blocks else None
        reasons = [rule_reason(results[first], trials[first].reading)] if affected or failed else []
        reasons += [broken.lead] if broken else []
        reason = " ".join(reasons) or rule_reason(results[first], trials[first].reading)
    decision = Decision(
        verdict=verdict,
        policy=policy.name,
        summary=f"{affected.sentence()} {reason}" if affected else reason,
        reason=reason,
        affected=affected,
        cleared=cleared,
        rules=tuple(results),
        exemptions=policy.exemptions,
        caveats=tuple(caveats),
    )
    return Judgement(decision, exempt, more_images, broken)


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


def _narrowed(facts: MetricInputs, rule: Rule, share: float) -> MetricInputs:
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
    return replace(facts, counts=counts, within=scope, class_=class_, watch_rows=watch_rows)


def _urgency(result: RuleResult, reading: MetricValue) -> tuple[object, ...]:
    """Lead with a failure, then with who is affected, then with what is missing."""
    where = bool(result.affected and (result.affected.class_ or result.affected.group))
    return (
        result.verdict == "fail",
        result.blocks,
        where,
        bool(result.affected),
        bool(reading.unseen),
    )


def _waiting(trials: Sequence[_Trial]) -> list[_Trial]:
    """Return the undecided rules that more images could settle: those that block, if any do."""
    undecided = [trial for trial in trials if trial.verdict == "inconclusive"]
    blocking = [trial for trial in undecided if trial.blocks]
    warning = [trial for trial in undecided if trial.rule.on_inconclusive == "warn"]
    # The tails of a numeric attribute are no cells, and are settled by making them groups.
    return [t for t in blocking or warning if METRICS[t.rule.metric].grows and _needs(t)]


def _needs(trial: _Trial) -> list[Need]:
    """Return the sets of cells whose size keeps a rule undecided."""
    counts, scope, grows = trial.facts.counts, trial.facts.scope, METRICS[trial.rule.metric].grows
    if grows == "rows":
        return [Need(scope.cells.ravel().astype(np.int64), np.array([False, True]))]
    needs = []
    if held := trial.reading.held:
        class_ = held.class_ or (trial.facts.class_ if grows == "cells" else None)
        own, peers = cells_named(counts, class_, held.group), cells_named(counts, class_, {})
        if not own.any() or any(held is each.versus for each in trial.facts.slices):
            return []
        needs.append(Need((own.astype(np.int64) + peers).ravel(), np.array([False, True, True])))
    if trial.rule.on_inconclusive != "watch":
        for view in scope.views:
            groups, sets = view.to_clear(scope.min_share), view.cell_of
            by_cell = Need(sets, (view.judged & groups).ravel())
            needs.append(by_cell if grows == "cells" else Need(sets % len(groups), groups))
    return needs


def _plan(facts: MetricInputs, waiting: Sequence[_Trial]) -> Ints | None:
    """Find the images after which one of these rules would fail, or none would be waiting."""
    counts = facts.counts

    def again(trial: _Trial, more: Sample) -> _Trial:
        old = trial.facts
        views = tuple(view.with_more(*more, old.counts.judged) for view in old.scope.views)
        grown = replace(old.counts, n=counts.n + more.n, hits=counts.hits + more.correct)
        new = replace(old, counts=grown, within=replace(old.scope, views=views), watch_rows=False)
        return _Trial.of(trial.rule, new, trial.alpha)

    def settles(more: Sample) -> bool:
        settled = True
        for trial in waiting:
            now = again(trial, more)
            if now.verdict == "fail":
                return True
            settled &= now.verdict == "pass" or (trial.blocks and not now.blocks)
        return settled

    needs = [need for trial in waiting for need in _needs(trial)]
    return images_to_settle(
        counts, count_views(counts), needs, settles, seed=facts.evidence.run.seed
    )


def _cleared(counts: CellCounts, trials: Sequence[_Trial]) -> Cleared | None:
    """Say how far a proven limit on the condition gap reaches."""
    bounded = {t.rule.metric: t for t in reversed(trials) if t.rule.decide == "bounds"}
    proof, within = bounded.get("condition_gap"), bounded.get("eo_gap_within_class")
    if proof is None or proof.verdict != "pass":
        return None
    scope = proof.facts.scope
    finest = scope.views[-1]
    common, sizes = finest.to_clear(scope.min_share), finest.n.sum(axis=0)
    rare = ~common & finest.judged.any(axis=0)
    # A blank value forms a group with every level of the other attributes, nearly all empty.
    rare &= (sizes > 0) | [MISSING not in group.values() for group in finest.group_names]
    largest = sorted(np.flatnonzero(rare).tolist(), key=lambda group: -sizes[group])
    unseen = None
    if within is not None:
        unseen = 1.0 if within.reading.unseen else within.reading.estimate.high
    return Cleared(
        share=float(sizes[common].sum() / counts.n.sum()),
        not_cleared=tuple(Uncleared(group=finest.group_names[g], n=int(sizes[g])) for g in largest),
        unseen_gap=unseen,
    )


def _limits_of_a_pass(
    counts: CellCounts, results: Sequence[RuleResult], cleared: Cleared | None
) -> list[str]:
    undecided = [result for result in results if result.verdict == "inconclusive"]
    caveats = cleared_sentences(cleared) if cleared else []
    if len(undecided) == len(results):
        caveats.append("No rule was proven. This passes only because no rule blocks.")
    said = ("eo_gap_within_class", "watch") if cleared and cleared.unseen_gap else None
    caveats += dict.fromkeys(
        f"Not settled: {each.text}"
        for each in undecided
        if (each.metric, each.on_inconclusive) != said
    )
    sizes = counts.n.sum(axis=0).reshape(counts.groups.shape)
    for axis, name in enumerate(counts.groups.attributes):
        if np.count_nonzero(np.moveaxis(sizes, axis, 0).reshape(sizes.shape[axis], -1).any(1)) < 2:
            caveats.append(f"All rows have one value of {name}, so nothing is known of others.")
    if not any(result.metric in _FLOORS for result in results):
        accuracy = percent(counts.hits.sum() / counts.n.sum())
        caveats.append(f"The policy sets no accuracy floor. Accuracy is {accuracy}.")
    few = np.flatnonzero(counts.judged & counts.few_images).tolist()
    if few and not said:
        caveats.append(
            f"Too small to judge alone: {counted(len(few), 'cell')} with under {FEW_IMAGES} "
            f"images ({listing(map(counts.name_cell, few), most=4)})."
        )
    return caveats
