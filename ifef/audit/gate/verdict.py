"""The verdict: each rule passes, fails or is inconclusive, and so does the whole."""

import math
from collections import Counter
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from ifef.audit.cells.counts import FEW_IMAGES
from ifef.audit.cells.values import MetricValue
from ifef.audit.gate.metrics import METRICS, MetricInputs
from ifef.audit.gate.policy import Exemption, Policy, Rule
from ifef.audit.gate.sample_size import images_to_settle
from ifef.core.arrays import Bools, Ints
from ifef.core.estimates import Estimate
from ifef.core.evidence.evidence import Evidence
from ifef.core.formatting import counted, listing, number, percent, points
from ifef.stats.intervals import ALPHA

Verdict: TypeAlias = Literal["pass", "fail", "inconclusive"]

MOST_SKIPPED = 0.02
"""Files are seldom lost at random, and a larger share could hide a gap of a few points."""
MOST_SKIPPED_OF_A_CLASS = 0.2
_FEW_SKIPPED = 5
"""Fewer lost files than this never count against one class, however small it is."""


@dataclass(frozen=True, kw_only=True)
class RuleResult(Rule):
    """One rule, judged."""

    verdict: Verdict
    estimate: Estimate
    """The bound that can fail the rule shares its 5% with the policy's other rules."""
    unit: str
    meaning: str
    where: str | None
    text: str
    """The result as a sentence."""
    more_images: int | None = None
    """For an undecided rule: about how many more images would settle it, where that is known."""


@dataclass(frozen=True, kw_only=True)
class Decision:
    """A policy's judgement of an audit."""

    verdict: Verdict
    policy: str
    summary: str
    """Why, in one sentence."""
    rules: tuple[RuleResult, ...]
    exemptions: tuple[Exemption, ...]
    caveats: tuple[str, ...]
    """What the verdict does not cover. A pass must be shown with these."""


@dataclass(frozen=True, eq=False)
class Judgement:
    """A decision, with what it says of each (K, G) cell."""

    decision: Decision
    exempt: Bools
    more_images: Ints


def judge(facts: MetricInputs, policy: Policy, *, plan: bool = True) -> Judgement:
    """Apply a policy. One failed rule fails it; else one undecided blocking rule stalls it."""
    policy.check(facts.evidence.by, has_baseline=facts.paired is not None)
    covered = [exemption.cells(facts.counts) for exemption in policy.exemptions]
    exempt = np.any([np.zeros_like(facts.counts.judged), *covered], axis=0)
    facts = replace(facts, counts=facts.counts.exempting(exempt))
    tested = sum(r.decide == "bounds" and METRICS[r.metric].unit != "images" for r in policy.rules)
    alpha = ALPHA / max(tested, 1)
    results = [_judge_rule(rule, facts, alpha) for rule in policy.rules]
    lost = too_many_skipped(facts.evidence)
    failed = [result for result in results if result.verdict == "fail"]
    undecided = [result for result in results if result.verdict == "inconclusive"]
    blocking = [result for result in undecided if result.on_inconclusive == "block"]

    more_images = np.zeros_like(facts.counts.n)
    for result in (blocking or undecided) if plan and not failed else ():
        if (extra := _plan(result, facts, alpha)) is not None:
            more_images = np.maximum(more_images, extra)
            results[results.index(result)] = replace(result, more_images=int(extra.sum()))

    verdict: Verdict = "fail" if failed else "inconclusive" if blocking or lost else "pass"
    summary = failed[0].text if failed else lost or (blocking[0].text if blocking else None)
    unused = [
        each for each, cells in zip(policy.exemptions, covered, strict=True) if not cells.any()
    ]
    caveats = [f"The exemption {each.reason!r} matches no cell." for each in unused]
    if failed and lost:
        caveats.append(lost)
    if verdict == "pass":
        caveats += _limits_of_a_pass(facts, policy, undecided)
    decision = Decision(
        verdict=verdict,
        policy=policy.name,
        summary=summary or f"{len(results) - len(undecided)} of {len(results)} rules are met.",
        rules=tuple(results),
        exemptions=policy.exemptions,
        caveats=tuple(caveats),
    )
    return Judgement(decision, exempt, more_images)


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
    return "pass" if kept and reading.unseen is None else "inconclusive"


def too_many_skipped(evidence: Evidence) -> str | None:
    """Say why the lost rows block a pass, if they do. No policy can excuse them."""
    predictions, lost = evidence.predictions, len(evidence.skipped)
    if lost > MOST_SKIPPED * (lost + len(predictions)):
        return (
            f"{lost:,} of {lost + len(predictions):,} files or rows were skipped, and more than "
            f"{MOST_SKIPPED:.0%} blocks a pass."
        )
    sizes = np.bincount(predictions.y_true, minlength=len(predictions.classes))
    held = dict(zip(predictions.classes, sizes.tolist(), strict=True))
    for name, count in Counter(skipped.class_ for skipped in evidence.skipped).most_common():
        total = count + held.get(name or "", 0)
        if name and count >= min(_FEW_SKIPPED, total) and count > MOST_SKIPPED_OF_A_CLASS * total:
            return (
                f"{count:,} of the {total:,} files of {name} were skipped, and more than "
                f"{MOST_SKIPPED_OF_A_CLASS:.0%} of a class blocks a pass."
            )
    return None


def show_value(value: float | None, unit: str) -> str:
    """Return a metric's value as reports print it, without its unit's name."""
    if unit in ("points", "rate"):
        return points(value) if unit == "points" else percent(value)
    return number(value)


def _judge_rule(rule: Rule, facts: MetricInputs, alpha: float) -> RuleResult:
    metric = METRICS[rule.metric]
    reading = metric.read(facts, alpha)
    verdict = verdict_of(rule, reading)
    return RuleResult(
        **vars(rule),
        verdict=verdict,
        estimate=reading.estimate,
        unit=metric.unit,
        meaning=metric.meaning,
        where=reading.where,
        text=_sentence(rule, reading, verdict, metric.unit),
    )


def _sentence(rule: Rule, reading: MetricValue, verdict: Verdict, unit: str) -> str:
    found = reading.estimate
    if found.value is None:
        return f"{rule.metric} is undefined: {reading.unseen or 'there is nothing to compare'}."
    limit = show_value(rule.max if rule.min is None else rule.min, unit)
    suffix = "" if unit in ("rate", "number") else f" {unit}"
    text = f"{rule.metric} is {show_value(found.value, unit)}{suffix}"
    if rule.decide == "bounds" and found.low != found.high:
        text += f" ({show_value(found.low, unit)} to {show_value(found.high, unit)})"
    noun, beyond = ("limit", "above") if rule.min is None else ("floor", "below")
    if verdict == "fail":
        return f"{text}, {beyond} the {noun} of {limit}{_place_of_failure(rule, reading)}."
    if verdict == "pass":
        return f"{text}, which keeps the {noun} of {limit}."
    if reading.unseen:
        return f"{text}, but that leaves out {reading.unseen}."
    return f"{text}, so it could lie on either side of the {noun} of {limit}."


def _place_of_failure(rule: Rule, reading: MetricValue) -> str:
    proof = reading.proof() if rule.decide == "bounds" else None
    if proof and proof != reading.where:
        return f": {proof} proves it, and the value is that of {reading.where}"
    return f": {reading.where}" if reading.where else ""


def _plan(rule: Rule, facts: MetricInputs, alpha: float) -> Ints | None:
    metric = METRICS[rule.metric]
    if not metric.from_accuracies:
        return None
    return images_to_settle(
        facts.counts,
        lambda counts: (
            verdict_of(rule, metric.read(replace(facts, counts=counts), alpha)) != "inconclusive"
        ),
        seed=facts.evidence.run.seed,
    )


def _limits_of_a_pass(
    facts: MetricInputs, policy: Policy, undecided: list[RuleResult]
) -> list[str]:
    counts = facts.counts
    caveats = list(dict.fromkeys(f"Not settled: {result.text}" for result in undecided))
    if len(undecided) == len(policy.rules):
        caveats.insert(0, "No rule was proven. This passes only because every rule merely warns.")
    if not any(rule.metric in ("accuracy", "worst_cell_accuracy") for rule in policy.rules):
        accuracy = percent(counts.hits.sum() / counts.n.sum())
        caveats.append(f"The policy sets no accuracy floor. Accuracy is {accuracy}.")
    if few := np.flatnonzero(counts.judged & counts.few_images).tolist():
        caveats.append(
            f"Too small to judge alone: {counted(len(few), 'cell')} with under {FEW_IMAGES} "
            f"images ({listing(map(counts.name_cell, few), most=4)})."
        )
    return caveats
