from xml.etree import ElementTree

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from ifef.core.formatting import escape_controls
from ifef.report.junit import render_junit
from ifef.report.markdown.audit import render_summary
from ifef.report.markdown.parts import bullet_list, escape, table
from tests.report.samples import HOSTILE, REPORTS, report_of

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
SYNTAX = st.lists(
    st.sampled_from([*"\\`*_[]()<>|~$&#!-+=.:@ 1a\n", "amp;", "http://", "www."]), min_size=1
).map("".join)


def inline_pieces(markdown):
    return [token.children for token in PARSER.parse(markdown) if token.type == "inline"]


def shown(pieces):
    assert {piece.type for piece in pieces} <= {"text"}
    return "".join(piece.content for piece in pieces).replace("\N{ZERO WIDTH SPACE}", "")


@given(SYNTAX | st.text(min_size=1))
@example("1. a")
@example("1)")
@example("\\|")
@example("---")
@example(HOSTILE[1])
def test_markdown_shows_any_text_as_it_is_in_a_list_and_in_a_table(text):
    wanted = escape_controls(text).strip()

    in_table = inline_pieces(table(["a", "b"], [[text, "end"]]))
    in_list = inline_pieces(bullet_list([text]))

    assert [shown(pieces) for pieces in in_table] == ["a", "b", wanted, "end"]
    assert "".join(map(shown, in_list)) == wanted


@pytest.mark.parametrize("text", ["@team", "#12", ":tada:", "https://a.example", "www.a.example"])
def test_a_name_cannot_mention_link_or_become_an_emoji(text):
    (pieces,) = inline_pieces(escape(f"see {text}"))

    assert text not in "".join(piece.content for piece in pieces)


@pytest.mark.parametrize("name", REPORTS)
def test_the_summary_fits_a_comment_and_leads_with_the_verdict(name):
    report = report_of(name)

    summary = render_summary(report)

    assert summary.splitlines()[0].endswith(f"ifef: {report.verdict}")
    assert len(summary) < 30_000
    for sentence in (*report.decision.caveats, *(finding.text for finding in report.findings[:3])):
        assert escape(sentence) in summary
    assert "<img" not in PARSER.render(summary)


@pytest.mark.parametrize("name", REPORTS)
def test_junit_is_green_exactly_when_the_gate_passes(name):
    report = report_of(name)

    suite = ElementTree.fromstring(render_junit(report).encode()).find("testsuite")

    red = {kind: len(suite.findall(f"testcase/{kind}")) for kind in ("failure", "error")}
    assert any(red.values()) == (report.verdict != "pass")
    assert bool(red["failure"]) == (report.verdict == "fail")
    assert (int(suite.get("failures")), int(suite.get("errors"))) == tuple(red.values())
    assert (
        int(suite.get("tests")) == len(suite.findall("testcase")) == len(report.decision.rules) + 1
    )


def test_junit_gives_each_rule_its_own_outcome():
    suite = ElementTree.fromstring(render_junit(report_of("hostile")).encode())

    outcomes = {case.get("name"): case[0].tag for case in suite.iter("testcase")}

    assert outcomes["condition_gap at most 5.0"] == "failure"
    assert outcomes["accuracy at least 10.0%"] == "system-out"
    assert outcomes["latency_ms at most 5"] == "error"
    assert outcomes["throughput at least 5"] == "skipped"
    assert suite.find(".//property[@name='policy']").get("value") == HOSTILE[1]
