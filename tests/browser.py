"""Opens reports in Chromium, and checks what must hold for every one of them."""

import shutil
from contextlib import contextmanager

import pytest

_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_REPEATS = "tbody tr:nth-child(n + 9), .gallery figure:nth-child(n + 5)"
PHONE = {"width": 390, "height": 740}
DESKTOP = {"width": 1280, "height": 800}


@contextmanager
def chromium():
    """Yield the Chromium on PATH, or skip the test."""
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("no Chromium on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=_FLAGS)
        yield browser
        browser.close()


@contextmanager
def opened(browser, file, **options):
    """Yield a page, and fail if it logged anything, threw, or asked for another file."""
    page = browser.new_page(**{"viewport": DESKTOP, **options})
    page.set_default_timeout(60_000)
    trouble, requests = [], []
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(str(error)))
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: requests.append(request.url))
    try:
        page.goto(file.as_uri())
        yield page
    finally:
        page.close()
    assert not trouble, trouble
    fetched = {url.split("#")[0] for url in requests if not url.startswith("data:")}
    assert fetched == {file.as_uri()}, fetched


def serious_findings(page, context=None, **options):
    """Return axe-core's findings but the minor, each with the first element at fault.

    It cuts the page's long lists short.
    """
    from axe_playwright_python.sync_playwright import Axe

    # Like rows have like faults, and axe takes seconds over each thousand.
    page.evaluate(f"document.querySelectorAll({_REPEATS!r}).forEach(each => each.remove())")
    found = Axe().run(page, context, options={"resultTypes": ["violations"], **options}).response
    return [
        (each["id"], each["nodes"][0]["html"][:200], each["nodes"][0]["failureSummary"])
        for each in found["violations"]
        if each["impact"] != "minor"
    ]


def sort_by(table, heading):
    """Click a column's heading, and return the texts that are then in that column."""
    table.locator("thead").get_by_role("button", name=heading, exact=True).click()
    return table.evaluate(
        """table => [...table.tBodies[0].rows].map(
            row => row.cells[table.querySelector("[aria-sort]").cellIndex].textContent)"""
    )


def check_page(browser, file, *, contrast=True):
    """Sort a table, open a cell, and check accessibility and the fit on a phone."""
    assert file.stat().st_size < 5_000_000
    with opened(browser, file) as page:
        page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
        for table in page.locator("table[data-sortable]").all()[:1]:
            heading = table.locator("thead th").first.text_content()
            assert sort_by(table, heading)[0] == sort_by(table, heading)[-1]
        page.set_viewport_size(PHONE)
        width = page.evaluate("document.documentElement.scrollWidth")
        assert width <= PHONE["width"], f"the page is {width} pixels wide on a phone"
        for cell in page.locator(".heat [data-opens]").all()[:1]:
            cell.click()
            page.get_by_role("dialog").wait_for()
            assert page.get_by_role("dialog").evaluate("d => d.scrollWidth - d.clientWidth") == 0
            page.keyboard.press("Escape")
        page.set_viewport_size(DESKTOP)
        found = serious_findings(page, rules={"color-contrast": {"enabled": contrast}})
        assert not found, found
