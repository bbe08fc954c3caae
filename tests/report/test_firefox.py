"""The reader's steps that depend most on the browser, again in Firefox."""

import pytest

from tests.firefox import firefox
from tests.report.samples import browser_page

CELL, TABLE = "#cells .heat [data-opens]", "#explorer [data-sortable]"
CLOSED = r"!$('dialog[open]') && !/panel|~\d/.test(location.hash)"
NARROW = 390
"""Firefox may keep its window somewhat wider, but still within the phone's layout."""


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with firefox(tmp_path_factory.mktemp("profile")) as running:
        yield running


@pytest.fixture
def visit(tab, tmp_path):
    def visit(name, **options):
        (tmp_path / "page.html").write_text(browser_page(name), encoding="utf-8")
        tab.open(tmp_path / "page.html", **options)

    return visit


def open_a_cell(tab):
    tab.click(CELL)
    tab.wait("!!$('.panel[open]')")
    return tab.value("scrollY")


def test_back_and_escape_close_a_panel_in_the_same_place(tab, visit):
    visit("photos")
    place = open_a_cell(tab)
    tab.send("Back")
    tab.wait(CLOSED)
    assert place > 0 and tab.value("scrollY") == pytest.approx(place, abs=1)

    open_a_cell(tab)
    for x in (640, 20, 640):
        tab.wheel(x, 400, 4_000)
    tab.press("Escape")
    tab.wait(CLOSED)
    assert tab.value("scrollY") == pytest.approx(place, abs=1)


def test_a_photo_enlarges_and_brightens(tab, visit):
    visit("photos")
    open_a_cell(tab)

    tab.click(".panel [name=brightened]")
    tab.click(".panel .photo")

    width = tab.wait("$('.viewer[open] img')?.width")
    assert width > 2 * tab.value("$('.panel .photo').offsetWidth")
    assert tab.value("getComputedStyle($('.viewer img')).filter") == "brightness(5)"


def test_a_narrow_page_fits_and_keeps_its_headings_and_close_in_place(tab, visit):
    visit("photos", width=NARROW)
    assert tab.value("document.documentElement.scrollWidth") <= tab.value("innerWidth") < 640

    assert tab.value(
        f"$('{TABLE}').parentNode.scrollLeft = 1e6, $('{TABLE}').parentNode.scrollLeft"
    )
    lefts = "$$('{} {} tr:first-child > *').map(cell => cell.getBoundingClientRect().left)"
    assert tab.value(lefts.format(TABLE, "thead")) == tab.value(lefts.format(TABLE, "tbody"))

    open_a_cell(tab)
    assert tab.value("$('.panel').scrollTop = 1e6, $('.panel').scrollTop") > 300
    assert 0 <= tab.value("$('.panel .title button').getBoundingClientRect().top") < 100


def test_the_explorer_filters_shows_its_focus_and_keeps_pins_and_theme(tab, visit):
    visit("people")
    tab.value(f"$$('{TABLE} tbody a').at(-1).focus()")
    for _ in range(30):
        tab.press("Shift", "Tab")
    top = tab.value("document.activeElement.getBoundingClientRect().top")
    assert top >= tab.value(f"$('{TABLE} th').getBoundingClientRect().bottom")

    tab.fill("#explorer [type=search]", "asian")
    names = tab.value(f"$$('{TABLE} tbody tr:not([hidden]) th').map(th => th.textContent)")
    assert names and all("Asian" in name for name in names)

    tab.click('[aria-label="Pin Asian/Male"]')
    tab.click("#theme")
    tab.send("Refresh")
    assert "Asian/Male" in tab.value("$('.pinned').textContent")
    assert tab.value("getComputedStyle(document.body).backgroundColor") == "rgb(16, 19, 24)"
