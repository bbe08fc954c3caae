"""A policy's rules, each drawn against its limit."""

from markupsafe import Markup

from ifef.audit.gate.verdict import Decision, RuleResult
from ifef.core.estimates import Estimate
from ifef.report.html.charts.intervals import gauge
from ifef.report.html.markup import safe, tag
from ifef.report.html.widgets import badge, table
from ifef.report.wording.rules import (
    metric_title,
    rule_bounds,
    rule_limit,
    rule_outcome,
    rule_value,
)


def rule_table(decision: Decision) -> Markup:
    """Return each rule with its meaning, its result and what was measured."""
    rows = (
        (
            metric_label(
                rule.metric, rule.meaning + (f" Here: {rule.where}." if rule.where else "")
            ),
            badge(rule.verdict, rule_outcome(rule).capitalize()),
            _measured(rule),
        )
        for rule in decision.rules
    )
    headers = ["Rule", "Result", "Measured"]
    return tag("div", table("The policy's rules", headers, rows, left=(0, 1, 2)), class_="rules")


def metric_label(name: str, meaning: str, title: str = "") -> Markup:
    """Return a metric's title, its name in policies, and what it means."""
    words = [tag("b", title or metric_title(name)), " ", tag("code", name)]
    return safe([words, " ", tag("small", meaning, class_="meaning")])


def _measured(rule: RuleResult) -> Markup:
    interval, limit = rule_bounds(rule), rule.min if rule.max is None else rule.max
    shown = rule.estimate if interval else Estimate(rule.estimate.value)
    words = [tag("b", rule_value(rule)), f" ({interval})" if interval else None]
    bar = gauge(shown, limit or 0.0, at_most=rule.max is not None)
    return safe([words, f"; must be {rule_limit(rule)}", bar])
