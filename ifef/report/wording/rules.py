"""A policy's rules and its verdict, in plain words."""

from collections.abc import Iterable

from ifef.audit.gate.verdict import Decision, RuleResult, show_value
from ifef.audit.report import Report
from ifef.core.formatting import bounds, counted
from ifef.report.wording.audit import weaknesses

_TITLES = {
    "condition_gap": "Gap between conditions",
    "eo_gap_within_class": "Gap within a class",
    "eo_gap": "Gap across all cells (ΔEO)",
    "dp_gap": "Prediction-rate gap (ΔDP)",
    "dp_gap_within_class": "Prediction-rate gap within a class",
    "worst_cell_accuracy": "Accuracy of the worst cell",
    "cell_images": "Size of the smallest cell",
    "accuracy_drop": "Drop from the baseline",
    "group_accuracy_drop": "Largest drop in a group",
    "cell_accuracy_drop": "Largest drop in a cell",
    "latency_ms": "Latency",
}
_FAULTS = {
    "condition_gap": "accuracy depends too much on the conditions",
    "eo_gap_within_class": "one class does much worse in some conditions than in others",
    "eo_gap": "the best and the worst cell are too far apart",
    "accuracy": "accuracy is too low",
    "accuracy_drop": "the model has lost too much accuracy against the baseline",
    "group_accuracy_drop": "one group has lost too much accuracy against the baseline",
    "cell_accuracy_drop": "one cell has lost too much accuracy against the baseline",
    "cell_images": "a cell has too few images",
}
"""What it means for a rule to be broken, as a clause."""


def metric_title(metric: str) -> str:
    """Return a metric's name in plain words."""
    return _TITLES.get(metric) or metric.replace("_", " ").capitalize()


def in_reading_order(gaps: Iterable[str]) -> list[str]:
    """Put the gaps in accuracy before those in prediction rates, which say less."""
    return sorted(gaps, key=lambda name: name.startswith("dp_"))


def blocks(rule: RuleResult) -> bool:
    """Whether a rule stands in the way of a pass."""
    return rule.verdict == "fail" or (
        rule.verdict == "inconclusive" and rule.on_inconclusive == "block"
    )


def headline(report: Report) -> str:
    """Give the reason for the verdict to a reader who knows no metric's name."""
    rules = report.decision.rules
    if report.verdict == "pass":
        met = "every rule of the policy on this data"
        if any(rule.verdict != "pass" for rule in rules):
            met = "the rules that block a release"
        if weak := len(weaknesses(report)):
            return f"The model meets {met}, but has {counted(weak, 'weakness', 'weaknesses')}."
        return f"The model meets {met}."
    deciding = [rule for rule in rules if blocks(rule) and rule.verdict == report.verdict]
    if not deciding:
        return "Too much of the data was skipped to clear the model."
    first, others = deciding[0], len(deciding) - 1
    side = "too high" if first.min is None else "too low"
    fault = _FAULTS.get(first.metric) or f"{_in_a_sentence(first.metric, 'the')} is {side}"
    if report.verdict == "inconclusive":
        return f"This data cannot tell whether {fault}."
    more = f" {counted(others, 'more rule fails', 'more rules fail')} too." if others else ""
    return f"{fault[0].upper()}{fault[1:]}.{more}"


def in_plain_words(sentence: str, decision: Decision) -> str:
    """Return one of a decision's sentences with each metric's title in place of its name."""
    for rule in decision.rules:
        name = f"{rule.metric} is "
        if sentence.startswith(name):
            sentence = f"{_in_a_sentence(rule.metric, 'The')} is {sentence.removeprefix(name)}"
        sentence = sentence.replace(f": {name}", f": {_in_a_sentence(rule.metric, 'the')} is ")
    return sentence


def _in_a_sentence(metric: str, article: str) -> str:
    title = metric_title(metric)
    return f"{article} {title[0].lower()}{title[1:]}"


def rule_value(rule: RuleResult) -> str:
    """Return what a rule measured, with its unit."""
    named = rule.unit not in ("rate", "number") and rule.estimate.value is not None
    return show_value(rule.estimate.value, rule.unit) + (f" {rule.unit}" if named else "")


def rule_bounds(rule: RuleResult) -> str:
    """Return the bounds that decided a rule, if any did."""
    if rule.decide != "bounds" or rule.estimate.low == rule.estimate.high:
        return ""
    return bounds(rule.estimate, lambda value: show_value(value, rule.unit))


def rule_limit(rule: RuleResult) -> str:
    """Return what a rule demands."""
    if rule.min is None:
        return f"at most {show_value(rule.max, rule.unit)}"
    return f"at least {show_value(rule.min, rule.unit)}"


def rule_outcome(rule: RuleResult) -> str:
    """Return a rule's verdict, and that it only warns where that is so."""
    return rule.verdict if rule.verdict == "pass" or blocks(rule) else "inconclusive, warns"
