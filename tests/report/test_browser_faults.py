"""What a reader does with a page, by mouse, by keyboard and on a phone."""

import io
import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper
from PIL import Image

from ifef.workflows.audit.demo import DemoInputs
from ifef.workflows.deploy import audit_deployment
from tests.browser import PHONE, check_page, opened, serious_findings
from tests.report.samples import browser_page, report_of

TABLE = "#explorer table[data-sortable]"


@pytest.fixture
def visit(browser, tmp_path):
    def visit(name, **options):
        (tmp_path / "page.html").write_text(browser_page(name), encoding="utf-8")
        return opened(browser, tmp_path / "page.html", **options)

    return visit


def open_a_cell(page):
    cell = page.locator("#cells .heat [data-opens]").first
    cell.scroll_into_view_if_needed()
    place = page.evaluate("scrollY")
    cell.click()
    page.get_by_role("dialog").wait_for()
    assert place > 0
    return place


def closed(page):
    page.wait_for_function(
        "() => !document.querySelector('dialog[open]') && !/panel|~\\d/.test(location.hash)"
    )


def box(locator):
    return locator.evaluate("element => element.getBoundingClientRect().toJSON()")


def shown_names(page, words):
    page.get_by_label("Name", exact=True).fill(words)
    return page.locator(f"{TABLE} tbody tr:visible th").all_text_contents()


def test_back_closes_a_panel_in_the_same_place_and_a_panel_has_a_link(visit):
    with visit("photos") as page:
        place = open_a_cell(page)
        link, title = page.url, page.locator("dialog[open] h2").inner_text()
        page.go_back()
        closed(page)
        assert page.evaluate("scrollY") == place

        page.goto("about:blank")
        page.goto(link)
        assert page.locator("dialog[open] h2").inner_text() == title
        page.get_by_role("button", name="Close").click()
        closed(page)
        assert page.url.startswith("file:")


def test_the_page_stays_where_it_was_behind_a_panel_that_is_scrolled(visit):
    with visit("photos") as page:
        place = open_a_cell(page)
        for x in (640, 20):
            page.mouse.move(x, 400)
            for _ in range(3):
                page.mouse.wheel(0, 4_000)
                page.wait_for_timeout(60)
        page.keyboard.press("Escape")
        closed(page)

        assert page.evaluate("scrollY") == place


def test_close_stays_in_reach_at_the_foot_of_a_panel_on_a_phone(visit):
    with visit("photos", viewport=PHONE) as page:
        open_a_cell(page)
        depth = page.get_by_role("dialog").evaluate("d => (d.scrollTop = 1e6, d.scrollTop)")

        assert depth > 300
        assert 0 <= box(page.get_by_role("button", name="Close"))["top"] < 100


def test_a_panel_reaches_every_mistake_of_its_cell_by_photo_or_by_name(visit):
    report = report_of("usual")
    wanted = {each.file for each in report.examples if each.cell == 0}

    with visit("photos") as page:
        open_a_cell(page)
        dialog = page.get_by_role("dialog")

        assert set(re.findall(r"\w+/\d+\.jpg", dialog.inner_text())) == wanted
        assert 0 < dialog.locator(".photo").count() < len(wanted)


def test_a_photo_enlarges_brightens_and_steps_and_back_returns_to_its_panel(visit):
    def level(locator):
        return np.asarray(Image.open(io.BytesIO(locator.screenshot())).convert("L"))[30:-30].mean()

    with visit("photos") as page:
        open_a_cell(page)
        photo, large = page.locator(".panel .photo").first, page.locator(".viewer img").first
        dark = level(photo)
        page.locator(".panel").get_by_label("Brighten dark photos").check()
        assert level(photo) > 2 * dark

        photo.click()
        large.wait_for()
        assert box(large)["width"] > 2 * box(photo)["width"]
        assert page.locator(".viewer img").count() == 2
        bright = level(large)
        page.locator(".viewer").get_by_label("Brighten").fill("1")
        assert level(large) < bright - 20
        assert serious_findings(page, context=".viewer") == []

        page.get_by_role("button", name="Next").click()
        page.get_by_text("Photo 2 of").wait_for()
        page.go_back()
        large.wait_for(state="hidden")
        assert photo.is_visible()


def test_names_in_the_explorer_are_whole_on_a_phone(visit):
    with visit("people", viewport=PHONE) as page:
        assert len(shown_names(page, "African")) >= 6

        for name in page.locator(f"{TABLE} tbody tr:visible th a").all():
            assert name.evaluate("a => a.parentNode.scrollWidth <= a.parentNode.clientWidth")
            assert box(name)["width"] > 50 and box(name)["right"] < PHONE["width"]


def test_headings_stay_over_their_columns_when_a_table_is_swiped(visit):
    with visit("photos", viewport=PHONE) as page:
        table = page.locator("#classes table[data-sortable]").first
        assert table.evaluate("t => (t.parentNode.scrollLeft = 1e6, t.parentNode.scrollLeft)") > 0

        lefts = "row => [...row.cells].map(cell => cell.getBoundingClientRect().left)"
        heads, cells = (
            table.locator(f"{part} tr").first.evaluate(lefts) for part in ("thead", "tbody")
        )
        assert heads == cells


def test_a_phone_shows_the_counts_and_says_where_a_table_goes_on(visit):
    with visit("people", viewport=PHONE) as page:
        page.locator("#explorer .more").first.wait_for()
        signs = page.locator(".scroll:visible").evaluate_all(
            """all => all.map(
                s => [s.scrollWidth > s.clientWidth + 1, !s.previousElementSibling.hidden])"""
        )

        assert {tuple(each) for each in signs} == {(True, True), (False, False)}
        page.get_by_text("How sure each figure is").click()
        assert page.locator("#cells .intervals .note").first.is_visible()
        assert page.locator("#cells .heat td small").first.is_visible()


def test_the_filter_matches_words_and_attributes_and_not_parts_of_words(visit):
    with visit("people") as page:
        for words, level in {"asian": "Asian", "male": "Male", "sex = Female": "Female"}.items():
            names = shown_names(page, words)
            assert names and all(level in re.split("[/ =,]", name) for name in names)
        assert shown_names(page, "afri") == shown_names(page, "race=african-american") != []
        assert shown_names(page, "(*") == []
    with visit("photos") as page:
        names = shown_names(page, "lighting=low")
        assert {"lighting=low", "low/simple", "cat/low/complex"} <= set(names)
        assert not any("high" in name for name in names)


def test_a_row_that_takes_the_focus_is_not_under_the_heading(visit):
    with visit("people") as page:
        page.locator(f"{TABLE} tbody a").last.focus()
        page.locator(f"{TABLE} th").first.evaluate(
            """heading => addEventListener("keyup", () => (window.clear ??= []).push(
                document.activeElement.getBoundingClientRect().top
                - heading.getBoundingClientRect().bottom))"""
        )
        for _ in range(30):
            page.keyboard.press("Shift+Tab")

        assert page.locator("#explorer > .scroll").evaluate("s => s.scrollTop") > 0
        assert 0 <= min(page.evaluate("window.clear")) < 60


def test_sorting_shows_the_top_printing_notes_the_filter_and_a_reload_keeps_the_choices(visit):
    with visit("people") as page:
        scroller = page.locator("#explorer > .scroll")
        assert scroller.evaluate("s => (s.scrollTop = 300, s.scrollTop)") > 0
        page.locator(TABLE).get_by_role("button", name="Size").click()
        assert scroller.evaluate("s => s.scrollTop") == 0

        shown_names(page, "asian")
        page.get_by_label("Pin Asian/Male").check()
        page.get_by_role("button", name="light and dark").click()
        pins = page.locator(".pinned tbody th").all_text_contents()
        page.emulate_media(media="print")
        assert page.get_by_text("Filtered by “asian”").is_visible()

        page.emulate_media(media="screen")
        page.reload()
        assert page.locator(".pinned tbody th").all_text_contents() == pins and len(pins) == 3
        assert page.evaluate("document.documentElement.dataset.theme") == "dark"


def test_a_cell_of_one_person_is_listed_but_not_pinned_and_no_guess_is_called_confident(visit):
    with visit("people") as page:
        assert page.locator(f"{TABLE} tbody tr").nth(1).locator("td").nth(1).inner_text() == "1"
        sizes = re.findall(r"n = ([\d,]+)", page.locator(".pinned").inner_text())

        assert len(sizes) == 2 and min(int(n.replace(",", "")) for n in sizes) >= 30
        assert "confident" not in page.locator("#mistakes").text_content().lower()


def test_a_fairness_score_cannot_be_taken_for_a_rate(visit):
    with visit("people") as page:
        row = page.locator("#notions tr", has_text="subgroup_false_positive").text_content()

        assert "False-positive gap × group share" in row and "%" not in row
        assert "scores, not error rates" in page.locator("#notions").inner_text()


def test_a_phone_shows_every_error_rate_of_a_group_under_its_label(visit):
    with visit("people", viewport=PHONE) as page:
        cell = page.locator("#groups [data-label='False negatives']").first

        assert 0 < box(cell)["left"] < box(cell)["right"] < PHONE["width"]
        assert "False negatives" in cell.evaluate("td => getComputedStyle(td, '::before').content")


@pytest.fixture(scope="module")
def deployed(demo, tmp_path_factory):
    """The folder of a deployment whose first build is broken, and whose last is to be shipped."""
    out, inputs = tmp_path_factory.mktemp("deploy"), DemoInputs.within(demo.folder)
    model = onnx.load(inputs.model)
    weights = next(each for each in model.graph.initializer if len(each.dims) == 4)
    values = numpy_helper.to_array(weights)
    noise = np.random.default_rng(0).normal(1, 0.5, values.shape).astype(values.dtype)
    weights.CopyFrom(numpy_helper.from_array(values * noise, weights.name))
    onnx.save(model, out / "broken.onnx")
    variants = f"cpu:{out / 'broken.onnx'},cpu:fp16"
    audit_deployment(inputs.model, inputs.data, variants=variants, out=out / "report")
    return out / "report"


def test_deploy_shows_a_phone_the_build_to_ship_its_file_and_the_broken_photos(browser, deployed):
    with opened(browser, deployed / "report.html", viewport=PHONE) as page:
        first = page.locator("#variants table:not(.intervals) thead th").nth(1)
        file = page.locator("#decision .command code").first

        assert page.locator("#decision h2").inner_text() == "Ship cpu:fp16"
        assert file.inner_text().endswith("fp16.onnx") and box(file)["bottom"] < PHONE["height"]
        assert first.inner_text() == "cpu:fp16" and box(first)["right"] < PHONE["width"]
        page.locator("#variants .more:visible").first.wait_for()
        page.locator("#variant-2 .photo").first.click()
        page.locator(".viewer img").wait_for()
    check_page(browser, deployed / "report.html")


def test_the_worst_cell_has_one_interval_on_the_audits_page_and_on_deploys(browser, demo, deployed):
    with opened(browser, demo.folder / "report.html") as page:
        row = page.locator(f"{TABLE} tbody tr", has_text="chair/low/complex")
        audited = row.locator("td").nth(2).inner_text()
    with opened(browser, deployed / "report.html") as page:
        row = page.locator("#variants tr", has_text="Worst cell")

        assert row.locator("td").nth(1).inner_text() == audited
        assert re.fullmatch(r"31\.2% \([\d.]+ to [\d.]+\)", audited)


def test_a_phone_gives_the_next_step_before_the_photos(visit):
    with visit("photos", viewport=PHONE) as page:
        step, photos = (box(page.locator(f"#decision {part}").last) for part in (".step", ".strip"))

        assert step["bottom"] < photos["top"]
