"""A policy's rules and its verdict, in plain words."""

from collections.abc import Iterable

from ifef.audit.gate.decision import RuleResult, scope_name, show_value
from ifef.audit.gate.metrics import METRICS
from ifef.audit.report import Report
from ifef.core.formatting import bounds


def metric_title(metric: str) -> str:
    """Return a metric's name in plain words."""
    return METRICS[metric].title


def in_reading_order(gaps: Iterable[str]) -> list[str]:
    """Put the gaps in accuracy before those in prediction rates, which say less."""
    return sorted(gaps, key=lambda name: name.startswith("dp_"))


def headline(report: Report) -> str:
    """Give the reason for the verdict to a reader who knows no metric's name."""
    return report.brief.reason


def rule_name(rule: RuleResult) -> str:
    """Return a rule's metric as policies spell it, with its scope."""
    return rule.metric + scope_name(rule)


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
    """Return a rule's verdict, and that it does not block where that is so."""
    if rule.verdict == "pass" or rule.blocks:
        return rule.verdict
    return "inconclusive, warns" if rule.on_inconclusive == "warn" else "watched"
