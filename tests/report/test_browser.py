import json
import re

import pytest

from ifef.report.html.audit import render_audit
from ifef.report.html.comparison import render_comparison
from ifef.report.html.mitigation import render_mitigation_page, render_refit_page
from tests.browser import DESKTOP, check_page, opened, serious_findings, sort_by
from tests.report.samples import HOSTILE, comparison_of, report_of


@pytest.fixture
def saved(tmp_path):
    def save(html):
        (tmp_path / "page.html").write_text(html, encoding="utf-8")
        return tmp_path / "page.html"

    return save


@pytest.fixture
def page(browser, demo):
    with opened(browser, demo.folder / "report.html") as open_page:
        yield open_page


def numbers(texts):
    return [float(re.match(r"[-+\d.,]+", text)[0].replace(",", "")) for text in texts if text]


def test_the_demo_page_is_sound(browser, demo):
    check_page(browser, demo.folder / "report.html")


@pytest.mark.parametrize("name", ["hostile", "a thousand classes"])
def test_an_unusual_audit_page_is_sound(browser, saved, name):
    # Contrast is axe's slowest rule, and a long page has no colours of its own.
    check_page(browser, saved(render_audit(report_of(name), {})), contrast=name == "hostile")


def test_the_comparison_page_is_sound(browser, saved):
    check_page(browser, saved(render_comparison(comparison_of("hostile"), {})))


def test_the_pages_of_mitigate_are_sound(browser, saved, refit, post_processor):
    check_page(browser, saved(render_refit_page(refit, {})))
    check_page(browser, saved(render_mitigation_page(post_processor)))


def test_the_checks_notice_a_bad_page(browser, saved):
    file = saved('<html lang="en"><title>t</title><img src="missing.png">')

    with pytest.raises(AssertionError, match="ERR_FILE_NOT_FOUND"), opened(browser, file) as page:
        found = serious_findings(page)

    assert "image-alt" in [name for name, *_ in found]


def test_the_first_screen_holds_the_action_who_is_affected_and_the_next_step(page, demo):
    report = json.loads((demo.folder / "report.json").read_text())

    for words in (
        "Do not ship",
        report["brief"]["reason"],
        report["brief"]["next_step"],
        "10 of 32 right",
    ):
        box = page.locator("#decision").get_by_text(words).first.bounding_box()
        assert box["y"] + box["height"] <= DESKTOP["height"]


def test_a_click_on_a_cell_shows_its_own_mistakes_with_confidence_and_saliency(page, demo):
    report = json.loads((demo.folder / "report.json").read_text())
    wanted = [each for each in report["examples"] if each["file"].startswith("chair/low-complex")]

    page.locator("#cells .heat").get_by_role("link", name="chair/low/complex").click()
    page.get_by_role("dialog").wait_for()

    figures = page.get_by_role("dialog", name="chair where lighting is low").locator("figure")
    assert figures.count() == len(wanted) > 0
    surest = max(wanted, key=lambda example: example["confidence"])
    assert surest["file"] in figures.first.inner_text()
    assert f"{int(100 * surest['confidence'])}% sure" in figures.first.inner_text()
    decode = "images => Promise.all(images.map(async i => (await i.decode(), i.naturalWidth)))"
    widths = figures.first.locator("img").evaluate_all(decode)
    assert len(widths) == 2 and min(widths) > 0
    assert serious_findings(page) == []


def test_a_click_on_a_slice_shows_its_mistakes(browser, saved):
    report = report_of("usual")
    found = report.slices[0]

    with opened(browser, saved(render_audit(report, {}))) as page:
        page.locator("#slices").get_by_role("link", name=found.rule, exact=True).click()

        assert f"/{found.examples[0]}.jpg" in page.get_by_role("dialog").inner_text()


def test_a_cell_opens_and_closes_by_keyboard(page):
    cell = page.locator(".heat [data-opens]").nth(1)
    page.locator(".heat [data-opens]").first.focus()

    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    title = page.get_by_role("dialog").get_by_role("heading", level=2).inner_text()
    page.keyboard.press("Escape")

    assert title == "Class cat where lighting is low and background is complex"
    assert page.get_by_role("dialog").count() == 0
    page.wait_for_function("cell => cell === document.activeElement", arg=cell.element_handle())


def test_the_explorer_sorts_numbers_as_numbers_with_blanks_last(browser, saved):
    with opened(browser, saved(render_audit(report_of("usual"), {}))) as page:
        table = page.locator("#explorer table[data-sortable]")
        sizes = numbers(sort_by(table, "Size"))
        up, down = sort_by(table, "Precision"), sort_by(table, "Precision")

    assert sizes == sorted(sizes) and sizes[0] < 100 and sizes[-1] == 1_200
    assert numbers(up) == sorted(numbers(up)) == numbers(down)[::-1]
    assert up[-1] == down[-1] == ""


def test_the_explorer_filters_and_pins(page):
    page.get_by_label("Name", exact=True).fill("LOW chair")
    shown = page.locator("#explorer [data-sortable] tbody tr:visible th").all_inner_texts()
    page.get_by_label("Pin chair/low/simple").check()
    page.get_by_label("Pin chair/low/complex").uncheck()
    pinned = page.locator(".pinned tbody th").all_inner_texts()

    assert sorted(shown) == ["chair/low/complex", "chair/low/simple"]
    assert pinned == ["Overall n = 816", "chair/low/simple n = 40"]


def test_dark_follows_the_system_is_legible_and_prints_light(browser, demo):
    def brightness():
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(re.search(r"\d+", colour)[0])

    with opened(browser, demo.folder / "report.html", color_scheme="dark") as page:
        assert brightness() < 50
        assert serious_findings(page, runOnly=["color-contrast"]) == []
        page.emulate_media(media="print")
        assert brightness() == 255
        assert not page.locator("nav").is_visible()
        page.emulate_media(media="screen")
        page.get_by_role("button", name="light and dark").click()
        assert brightness() > 200


def test_the_page_reads_without_its_script(browser, demo):
    with opened(browser, demo.folder / "report.html", java_script_enabled=False) as page:
        assert page.locator(".heat").first.is_visible()
        assert page.locator("#mistakes img").first.is_visible()
        assert page.locator("#explorer tbody tr").count() > 20


def test_names_that_hold_markup_are_shown_as_they_are(browser, saved):
    with opened(browser, saved(render_audit(report_of("hostile"), {}))) as page:
        names = page.locator("#classes [data-sortable] tbody th").all_text_contents()
        page.locator(".heat [data-opens]").first.click()
        title = page.locator("dialog[open] h2").text_content()

        assert page.locator("img").count() == 0
    assert names[:2] == list(HOSTILE[:2])
    assert names[2] == r"\x1b[2J\x07" + "\\u202e" + r"\n=cmd() ]]> {{ 7*7 }}"
    assert title.startswith(f"Class {HOSTILE[0]}")


def test_no_table_is_wider_than_the_paper(browser, demo):
    paper = {"width": 703, "height": 1_000}
    with opened(browser, demo.folder / "report.html", viewport=paper) as page:
        page.emulate_media(media="print")
        page.evaluate("dispatchEvent(new Event('beforeprint'))")

        assert page.evaluate("document.documentElement.scrollWidth") <= paper["width"]
