"""The verdict: each rule passes, fails or is inconclusive, and so does the whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ifef.audit.cells.values import Disparity
from ifef.audit.gate.broken import why_broken
from ifef.audit.gate.cleared import limits_of_a_pass, reach_of, why_it_passes
from ifef.audit.gate.decision import (
    Decision,
    RuleResult,
    Verdict,
    rule_reason,
)
from ifef.audit.gate.metrics import METRICS, MetricInputs
from ifef.audit.gate.policy import Policy, cells_named
from ifef.audit.gate.trial import Trial, narrowed
from ifef.audit.gate.undecided import plan_images, waiting_rules
from ifef.core.arrays import Bools, Ints
from ifef.core.remarks import Remark
from ifef.stats.intervals import ALPHA

__all__ = ["Decision", "Judgement", "RuleResult", "Verdict", "judge"]


@dataclass(frozen=True, eq=False)
class Judgement:
    """A decision, with what it says of each (K, G) cell."""

    decision: Decision
    exempt: Bools
    more_images: Ints
    broken: Remark | None
    """Why the audit cannot pass whatever its rules say, and the remedy."""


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
    rules = policy.rules_for(facts.evidence.predictions)
    tested = sum(r.decide == "bounds" and METRICS[r.metric].unit != "images" for r in rules)
    alpha = share * ALPHA / max(tested, 1)
    trials = [Trial.of(rule, narrowed(facts, rule, share), alpha) for rule in rules]
    broken = why_broken(facts.evidence, facts.counts, rules)
    failed = any(trial.verdict == "fail" for trial in trials)
    held = broken or any(trial.blocks for trial in trials)
    verdict: Verdict = "fail" if failed else "inconclusive" if held else "pass"

    results, more_images = [trial.result() for trial in trials], np.zeros_like(facts.counts.n)
    waiting = waiting_rules(trials) if plan and not failed and not broken else []
    if waiting and (extra := plan_images(facts, waiting)) is not None:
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
        cleared = reach_of(facts.counts, trials)
        reason = why_it_passes(results, cleared)
        caveats += limits_of_a_pass(facts, results, cleared)
    else:
        affected, reason = _why_not(trials, results, broken)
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


def _why_not(
    trials: Sequence[Trial], results: Sequence[RuleResult], broken: Remark | None
) -> tuple[Disparity | None, str]:
    """Return who is affected, if that is proven, and why there is no pass."""
    faults = [broken.lead] if broken else []
    blocking = [pair for pair in zip(results, trials, strict=True) if pair[0].blocks]
    if not blocking:
        return None, faults[0]
    result, trial = max(blocking, key=lambda pair: (*pair[0].urgency, bool(pair[1].reading.unseen)))
    shown = result.affected or result.verdict == "fail" or not broken
    return result.affected, " ".join([rule_reason(result, trial.reading)] * bool(shown) + faults)
