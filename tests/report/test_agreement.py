"""One quantity has one value in the terminal, the page, the Markdown, JUnit and JSON."""

import json
from xml.etree import ElementTree

import pytest

from ifef.core.storage.records import to_json
from ifef.report.html.audit import render_audit as render_page
from ifef.report.junit import render_junit
from ifef.report.markdown.audit import render_summary
from ifef.report.markdown.model_card import render_model_card
from ifef.report.terminal.audit import render_audit
from tests.report.samples import printed, report_of
from tests.report.test_html import section, words


@pytest.fixture(scope="module", params=["usual", "passing", "undecided", "many groups", "unscored"])
def shown(request):
    report = report_of(request.param)
    return {
        "json": json.loads(to_json(report)),
        "terminal": printed(render_audit(report)),
        "page": render_page(report, {}),
        "summary": render_summary(report),
        "card": render_model_card(report),
        "junit": ElementTree.fromstring(render_junit(report).encode()),
    }


def figures(estimate):
    value, low, high = (f"{100 * estimate[end]:.1f}" for end in ("value", "low", "high"))
    return value, f"{low} to {high}"


def test_each_rule_has_the_same_value_and_bounds_everywhere(shown):
    tests = list(shown["junit"].iter("testcase"))
    for rule, test in zip(shown["json"]["decision"]["rules"], tests[:-1], strict=True):
        value, bounds = figures(rule["estimate"])
        (line,) = (x for x in shown["terminal"].splitlines() if x.startswith(rule["metric"] + " "))

        assert line.split()[1:5] == [value, *bounds.split()]
        assert f"| {rule['metric']} | {value} points | {bounds} |" in shown["summary"]
        assert f"{value} points ({bounds})" in words(section(shown["page"], "gate"))
        assert f"{value} points ({bounds})" in "".join(test.itertext())


def test_accuracy_has_the_same_interval_everywhere(shown):
    value, bounds = figures(shown["json"]["overall"]["accuracy"])

    for text in (shown["terminal"], shown["summary"], shown["card"], words(shown["page"])):
        assert f"{value}% ({bounds})" in text


def test_those_who_are_affected_have_the_same_rates_and_counts_everywhere(shown):
    affected, verdict = shown["json"]["decision"]["affected"], shown["json"]["verdict"]
    first = words(section(shown["page"], "decision"))
    texts = [" ".join(shown["terminal"].split()), shown["summary"], shown["card"]]
    texts.append("".join(shown["junit"].itertext()))

    assert affected or verdict != "fail"
    for side, event in (("own", " right"), ("other", "")) if affected else ():
        count, n = affected[side]["count"], affected[side]["n"]
        assert f"{count / n:.1%} {count:,} of {n:,}" in first
        assert all(f"{count / n:.1%}{event} ({count:,} of {n:,})" in text for text in texts)
