import re
from dataclasses import replace
from pathlib import Path

import pytest
from rich.cells import cell_len

from ifef.audit.compare.comparison import compare
from ifef.audit.report import build_report
from ifef.core.remarks import Remark
from ifef.report.terminal.audit import render_audit, render_gate
from ifef.report.terminal.comparison import render_comparison
from ifef.report.terminal.parts import Screen, table
from ifef.report.wording.comparison import conclusion
from ifef.report.wording.rules import headline
from tests.report.samples import COMPARISONS, REPORTS, comparison_of, printed, report_of
from tests.tables import from_counts


def assert_tidy(text):
    lines = text.splitlines()
    assert max(map(cell_len, lines)) <= 80
    assert all(line == line.rstrip() for line in lines)
    assert not re.search(r"[\x00-\x09\x0b-\x1f…]|\n\n\n|\b(None|nan)\b", text)


@pytest.mark.parametrize("name", REPORTS)
def test_an_audit_fits_the_screen_and_gives_its_verdict(name):
    report = report_of(name)

    for text in (printed(render_audit(report)), printed(render_gate(report))):
        assert_tidy(text)
        assert text.startswith(report.brief.action.upper() + "  ")
        assert f"\n{report.verdict.upper()}  " in text
        assert name == "hostile" or text.count("\n") <= 60


@pytest.mark.parametrize("name", COMPARISONS)
def test_a_comparison_fits_the_screen(name):
    assert_tidy(printed(render_comparison(comparison_of(name))))


@pytest.mark.parametrize("name", ["better", "worse", "inconclusive", "identical"])
def test_a_comparison_claims_only_what_changed(name):
    assert conclusion(comparison_of(name))[0] == name
    assert f"\n{name.upper()}  " in printed(render_comparison(comparison_of(name)))


def test_a_gain_overall_does_not_hide_a_loss_in_one_group():
    before, after = (from_counts([hits] * 2, 100) for hits in ([90, 50, 50, 50], [60, 90, 90, 90]))

    assert conclusion(compare(before, after))[0] == "mixed"


def test_the_grid_gives_each_cell_under_its_group_and_marks_the_small_ones():
    report = build_report(from_counts([[30, 20, 5, 0]] * 3, [[40, 40, 10, 0]] * 3))

    rows = [line.split() for line in printed(render_audit(report)).splitlines()]

    assert ["lighting", "low", "low", "high", "high"] in rows
    assert ["c0", "75.0%", "40", "50.0%", "40", "50.0%*", "10", "-", "0"] in rows


def test_what_was_assumed_is_on_the_screen():
    report = replace(report_of("usual"), notes=("Of 10 recipes, unit won.",))

    assert "Note: Of 10 recipes, unit won." in printed(render_audit(report))


def test_crowded_remarks_keep_their_leading_sentences_and_point_to_the_report():
    detail = "This is detail, which takes up far more than a line. " * 3
    report = replace(
        report_of("usual"),
        warnings=(Remark("Few are St. Bernard.", detail.strip()), "All lead. Kept whole."),
        notes=(Remark("It is large.", detail * 2),),
    )

    summary, gate = (
        " ".join(printed(screen).split())
        for screen in (render_audit(report, folder=Path("out")), render_gate(report))
    )

    assert "It is large. Warning: Few are St. Bernard. Warning: All lead. Kept whole." in summary
    assert "Report, with each remark in full: out" in summary
    assert all(warning in gate for warning in report.warnings)


@pytest.mark.parametrize("name", ["a" * 30, "a" * 90])
def test_a_table_that_is_too_wide_keeps_each_figure_whole(name):
    figure = "-16.4 (-30.1 to -2.3)"

    text = printed(Screen(table(["method", *"xyz"], [[name, *[figure] * 3]])))

    assert_tidy(text)
    assert text.count("(-30.1 to -2.3)") == text.count("-16.4") == 3
    assert text.count("a") == len(name)


def test_a_comparison_says_how_many_proven_changes_it_leaves_out():
    before, after = (from_counts([[hits] * 4] * 3, 100) for hits in (90, 40))

    assert "The report has 9 more" in printed(render_comparison(compare(before, after)))


def test_a_pass_is_shown_with_what_it_does_not_cover():
    report = report_of("passing")

    text = " ".join(printed(render_gate(report)).split())

    assert report.verdict == "pass" and report.decision.caveats
    assert all(caveat in text for caveat in report.decision.caveats)
    assert "Accuracy is 94.5%" in text


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("usual", "gap between conditions is proven to be above"),
        ("undecided", "too little data to tell whether the gap between"),
        ("too many skipped", "files or rows were skipped"),
        ("passing", "hold 100.0% of the rows are proven"),
    ],
)
def test_the_headline_gives_the_real_reason(name, words):
    assert words in headline(report_of(name))


def test_a_pass_does_not_hide_a_weakness_that_no_rule_covers():
    report = build_report(from_counts([[400, 400, 450, 450]] * 2, 500), notions=(), search=False)

    assert report.verdict == "pass" and report.brief.affected.group == {"lighting": "low"}


def test_names_neither_style_nor_steer_the_terminal():
    text = printed(render_audit(report_of("hostile")), force_terminal=True)

    assert "[bold red]a|b[/]" in text and ":tada:" in text and r"\x1b[2J" in text
    assert "\x1b" not in re.sub(r"\x1b\[[\d;]*m", "", text)


def test_no_color_is_respected(monkeypatch):
    colour = re.compile(r"\x1b\[(\d+;)*3\d")
    options = {"force_terminal": True, "color_system": "standard"}
    monkeypatch.delenv("NO_COLOR", raising=False)
    assert colour.search(printed(render_audit(report_of("usual")), **options))

    monkeypatch.setenv("NO_COLOR", "1")

    assert not colour.search(printed(render_audit(report_of("usual")), **options))
