import base64
import html
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ifef.audit.cells.groups import cell_name
from ifef.audit.report import build_report
from ifef.core.estimates import Estimate
from ifef.core.evidence.evidence import Picture
from ifef.core.formatting import escape_controls, percent
from ifef.report.html.audit import render_audit
from ifef.report.html.charts.intervals import Interval, gauge, interval_plot
from ifef.report.html.charts.lines import Series, line_chart
from ifef.report.html.charts.parts import Axis
from ifef.report.html.comparison import render_comparison
from ifef.report.html.markup import tag
from tests.report.samples import COMPARISONS, REPORTS, comparison_of, report_of, simulate
from tests.tables import from_counts


def body(page):
    return page[page.index("<main") : page.index("</main>")] if "<main" in page else page


def words(page):
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", body(page))).split())


def section(page, name):
    return re.search(rf'<section id="{name}".*?</section>', page, re.DOTALL)[0]


def assert_whole(page):
    ids = re.findall(r' id="([^"]+)"', body(page))
    links = re.findall(r' href="#([^"]+)"', page)
    rows = " ".join(re.findall(r'data-rows="([^"]+)"', page)).split()

    assert len(ids) == len(set(ids))
    assert {*links, *(f"row-{row}" for row in rows)} <= set(ids)
    assert not re.search(r"\b(None|nan|inf)\b|Markup\(|Estimate\(|&lt;(small|b)&gt;", body(page))
    assert all(escape_controls(line) == line for line in page.split("\n"))
    assert len(page.encode()) < 1_400_000


@pytest.mark.parametrize("name", REPORTS)
def test_any_audit_gives_a_whole_page_with_every_sentence(name):
    report = report_of(name)

    page = render_audit(report, {})

    assert_whole(page)
    said = (*report.next_steps, *report.warnings, *report.notes, *report.decision.caveats)
    text = words(page)
    for sentence in (*said, *(finding.text for finding in report.findings)):
        assert escape_controls(sentence) in text


@pytest.mark.parametrize("name", COMPARISONS)
def test_any_comparison_gives_a_whole_page(name):
    assert_whole(render_comparison(comparison_of(name), {}))


@pytest.mark.parametrize("groups", [4, 9])
def test_each_box_of_the_heat_map_holds_its_own_cell_whichever_way_it_is_turned(groups):
    totals = 20 + np.arange(3 * groups).reshape(3, groups)
    report = build_report(from_counts(totals // 2, totals))

    heat = re.search(r'<table class="heat">.*?</table>', render_audit(report, {}))[0]

    assert heat.count("<tr>") == 2 + (groups if groups > 6 else 3)
    for cell in report.cells:
        name = cell_name(cell.class_, cell.group)
        box = next(box for box in heat.split("<td") if f">{name}: <" in box)
        assert f"{cell.correct} of {cell.n}" in box
        assert ("weak" in box) == (cell.n < 30)


@pytest.mark.parametrize("name", [name for name in REPORTS if name != "hostile"])
def test_the_first_screen_says_what_to_do_and_who_is_affected_in_plain_words(name):
    report = report_of(name)
    affected = report.brief.affected

    text = words(section(render_audit(report, {}), "decision"))

    assert text[2:].lower().startswith(report.brief.action)
    assert report.brief.reason in text and report.brief.next_step in text
    for tally in (affected.own, affected.other) if affected else ():
        assert f"{percent(tally.rate)} {tally.count:,} of {tally.n:,}" in text
    assert not re.search(r"(?i)\bcells?\b|noise|Cramér|\w/\w+/\w|_gap", text), text


def test_a_rule_and_a_plot_do_not_give_one_gap_two_values():
    rules = words(section(render_audit(report_of("usual"), {}), "gate"))

    assert rules.count("condition_gap") == rules.count("eo_gap_within_class") == 1
    assert "dp_gap" in rules


def test_a_two_class_page_gives_false_positives_by_each_attribute_alone():
    evidence = simulate("ny", 2_000, {"race": "abc", "sex": "fm"})
    table = evidence.predictions
    negatives = (table.attributes["race"].codes == 0) & (table.y_true == 0)

    groups = section(render_audit(build_report(evidence), {}), "groups")

    _, _, accuracy, false_positives, *_ = groups.split("<tbody>")[1].split("<tr>")[1].split("<td")
    assert false_positives.startswith(f">{percent(table.y_pred[negatives].mean())}")
    assert accuracy.startswith(
        f">{percent(table.correct[table.attributes['race'].codes == 0].mean())}"
    )
    assert re.findall(r">By ([\w ]+)<", groups) == ["race", "sex", "race and sex"]


def test_six_attributes_of_many_levels_still_give_a_small_page():
    attributes = {name: [f"{name}{level}" for level in range(3)] for name in "uvwxyz"}
    evidence = simulate([f"class {k}" for k in range(12)], 6_000, attributes)

    page = render_audit(build_report(evidence, notions=(), search=False), {})

    assert_whole(page)
    assert section(page, "groups").count("<details>") == 15


def test_the_heat_map_flags_a_hard_class_at_its_total():
    page = render_audit(build_report(from_counts([[60] * 4, [95] * 4, [95] * 4], 100)), {})

    (box,) = (box for box in section(page, "cells").split("<td") if "<em> finding" in box)
    assert "240 of 400" in box


def test_flips_with_a_photo_come_first():
    comparison = comparison_of("worse")
    last = [flip for flip in comparison.flips if not flip.fixed][-1]

    page = render_comparison(comparison, {last.row: Picture(b"photo")})

    assert re.search(r"\w+/\d+\.jpg", section(page, "flips"))[0] == last.file


def test_an_empty_cell_is_shown_as_empty_and_not_as_zero():
    heat = section(render_audit(report_of("empty cells"), {}), "cells")

    assert heat.count("no data") == sum(cell.n == 0 for cell in report_of("empty cells").cells) + 1


def test_a_long_list_of_classes_keeps_the_weakest_and_says_what_it_left_out():
    hits = np.full((200, 4), 20)
    hits[137] = 4
    page = render_audit(build_report(from_counts(hits, 20), notions=(), search=False), {})

    assert "c137/low/simple: " in section(page, "cells")
    assert "the 30 of 200 classes" in section(page, "cells")


def test_a_hard_class_is_on_the_map_though_many_cells_look_worse():
    hits, totals = np.full((60, 4), 19), np.full((60, 4), 20)
    hits[:40, 0], totals[:40, 0] = 0, 1
    hits[59], totals[59] = 1_750, 2_000
    report = build_report(from_counts(hits, totals), notions=(), search=False)

    heat = re.search(r'<table class="heat">.*?</table>', render_audit(report, {}))[0]

    assert "c59" in {finding.class_ for finding in report.findings}
    assert "c59/low/simple" in heat


def test_the_page_does_not_grow_with_the_data():
    rooms = {"lighting": ("low", "high")}
    small, large = (
        len(render_audit(build_report(simulate("abcde", rows, rooms)), {}))
        for rows in (20_000, 100_000)
    )

    assert large < 1.25 * small


def test_pictures_stop_short_of_five_megabytes_and_the_page_says_so():
    report = report_of("a thousand classes")
    rng = np.random.default_rng(0)
    pictures = {each.row: Picture(rng.bytes(40_000), rng.bytes(40_000)) for each in report.examples}

    page = render_audit(report, pictures)

    assert 3_000_000 < len(page.encode()) < 5_000_000
    assert base64.b64encode(pictures[report.examples[0].row].overlay).decode() in page
    assert re.search(r"\d+ have a photo and the rest are named", page)


def test_the_command_is_quoted_for_a_shell():
    report = report_of("usual")
    run = replace(report.run, command=("ifef", "audit", "--data", "my photos"))

    assert "ifef audit --data 'my photos'" in words(render_audit(replace(report, run=run), {}))


@given(st.text())
def test_text_cannot_leave_its_element_or_attribute(text):
    element = str(tag("p", text, title=text))

    attribute, content = re.fullmatch(r'<p title="([^"<>]*)">([^<>]*)</p>', element).groups()
    assert html.unescape(attribute) == html.unescape(content) == escape_controls(text)


@given(st.lists(st.floats(-1e12, 1e12) | st.none(), max_size=5))
def test_an_axis_holds_its_values_in_a_few_steps(values):
    axis = Axis.covering(values)
    slack = axis.step * 1e-6

    assert 2 <= len(axis.ticks()) <= 6
    assert all(axis.low - slack <= v <= axis.high + slack for v in values if v is not None)


def test_marks_are_drawn_where_their_values_lie():
    rows = [Interval("a", Estimate(0.25, 0.0, 0.5)), Interval("b", Estimate(1.0, 0.75, None))]
    plot = interval_plot("", rows, headers=("", "", ""))
    chart = line_chart("", [Series("", [0, 10], [Estimate(0.2), Estimate(1.0)])], x_label="")

    assert re.findall(r'cx="([\d.]+)%"', plot) == ["25.0", "100.0"]
    spans = re.findall(r'x1="([\d.]+)%" x2="([\d.]+)%" y1="50%"', plot)
    assert [tuple(map(float, span)) for span in spans] == [(0, 50), (75, 100)]
    assert re.findall(r'cx="([\d.]+)%" cy="([\d.]+)%"', chart) == [("0.0", "100"), ("100.0", "0")]


@pytest.mark.parametrize(("at_most", "shaded"), [(True, (40, 60)), (False, (0, 40))])
def test_a_gauge_shades_the_side_that_breaks_the_rule(at_most, shaded):
    picture = gauge(Estimate(1.0), 0.4, at_most=at_most)

    assert (
        tuple(map(float, re.search(r'x="([\d.]+)%" width="([\d.]+)%"', picture).groups())) == shaded
    )


def test_a_head_that_passes_does_not_say_to_ship_a_model_that_fails():
    report = report_of("heads")
    passing = report.heads[0]

    whole, part = (section(render_audit(each, {}), "decision") for each in (report, passing))

    assert (report.verdict, passing.verdict) == ("fail", "pass")
    assert "Who is affected for <colour>" in words(whole) and "shape: pass" in words(whole)
    assert words(part)[2:].startswith("This head passes") and 'href="report.html"' in part


def test_a_label_is_given_by_its_misses_and_not_by_an_accuracy_that_rewards_saying_no():
    report = report_of("labels")
    errors = report.head.label.overall

    text = words(section(render_audit(report, {}), "decision"))

    assert f"in {errors.missed} of the {errors.positives} that have it" in text
    assert "Overall" not in text


def test_a_pass_does_not_say_that_no_class_does_worse_beside_a_hard_class():
    report = build_report(from_counts([[300] * 4, [475] * 4, [475] * 4], 500), notions=())

    text = words(section(render_audit(report, {}), "decision"))

    assert report.verdict == "pass" and "No class" not in text
    assert "60.0% 1,200 of 2,000 right" in text and "95.0% 3,800 of 4,000 for the other" in text
