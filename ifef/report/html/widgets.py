"""The pieces of every page: verdicts, key figures and tables."""

import re
from collections.abc import Collection, Iterable, Sequence

from markupsafe import Markup

from ifef.core.estimates import Estimate
from ifef.core.formatting import Format, bounds, percent, points
from ifef.report.html.markup import safe, tag

_CODE = re.compile(
    r"(?<!\S)(ifef (?:audit|compare|gate|mitigate|train)\b"
    r"|--(?:method|by) [\w,-]{0,20}\w\b|--[a-z][a-z-]{1,20})"
)
_SIGNS = {"pass": "✓", "fail": "✕", "inconclusive": "?"}


def badge(verdict: str, label: str | None = None) -> Markup:
    """Return a verdict as a small label, with a sign for those who cannot see its colour."""
    sign = tag("span", _SIGNS[verdict], " ", aria_hidden="true") if verdict in _SIGNS else None
    return tag("span", sign, label or verdict.capitalize(), class_=f"badge {verdict}")


def banner(verdict: str, headline: object, *details: object, label: str | None = None) -> Markup:
    """Return a page's answer. Any ``verdict`` but pass, fail and inconclusive is drawn neutral."""
    sign = tag("span", _SIGNS.get(verdict, "="), class_="sign", aria_hidden="true")
    word = tag("p", label or verdict.capitalize(), class_="word")
    lines = (tag("p", detail) for detail in details if detail)
    body = tag("div", word, tag("p", headline, class_="headline"), lines)
    return tag("div", sign, body, class_=f"banner {verdict}")


def tiles(figures: Iterable[Sequence[object]]) -> Markup:
    """Return key figures side by side. Each is a label, a value and any lines of detail."""
    boxes = (
        tag("div", tag("dt", label), tag("dd", value, class_="value"), (tag("dd", d) for d in rest))
        for label, value, *rest in figures
    )
    return tag("dl", boxes, class_="tiles")


def with_aside(value: str, aside: str) -> Markup:
    """Return a figure, then its interval or the like in small type and in brackets."""
    return safe([value, " ", tag("small", aside and f"({aside})", class_="bounds")])


def estimate(measured: Estimate, form: Format = percent) -> Markup:
    """Return a value with its interval."""
    if measured.value is None:
        return with_aside(form(None), "")
    return with_aside(form(measured.value), bounds(measured, points if form is percent else form))


def facts(pairs: Iterable[tuple[object, object]]) -> Markup:
    """Return labelled facts. One that is None or empty is left out."""
    rows = ([tag("dt", name), tag("dd", fact)] for name, fact in pairs if fact not in (None, ""))
    return tag("dl", rows, class_="facts")


def with_code(sentence: str) -> Markup:
    """Set the commands and flags in a sentence as code, which no line break divides.

    >>> print(with_code("Run ifef audit --by <a>."))
    Run <code>ifef audit</code> <code>--by</code> &lt;a&gt;.
    """
    pieces = enumerate(_CODE.split(sentence))
    return safe(tag("code", piece) if place % 2 else piece for place, piece in pieces)


def notices(sentences: Iterable[str], *, warning: bool = False) -> Markup:
    """Return a list of notes or warnings, or nothing if there are none."""
    items = [
        tag("li", tag("b", "Warning: ") if warning else None, with_code(each)) for each in sentences
    ]
    return (
        tag("ul", items, class_="notices warning" if warning else "notices") if items else Markup()
    )


def command(words: str) -> Markup:
    """Return a command line, which gets a button that copies it."""
    return tag("div", tag("pre", tag("code", words)), class_="command")


def scrolling(content: Markup, label: str, *, tall: bool = False) -> Markup:
    """Let a table scroll within the page, by keyboard too."""
    kind = "scroll tall" if tall else "scroll"
    return tag("div", content, class_=kind, tabindex=0, role="group", aria_label=label)


def table(
    label: str,
    headers: Sequence[object],
    rows: Iterable[Sequence[object]],
    *,
    left: Collection[int] = (0,),
    sortable: bool = False,
    tall: bool = True,
) -> Markup:
    """Return a table whose first column names the rows. ``label`` is for screen readers.

    Columns are aligned right and sorted by their first number, but for those in ``left``.
    A long table scrolls within the page, unless ``tall`` is off.
    """

    def cell(name: str, place: int, content: object, scope: str | None) -> Markup:
        return tag(name, content, scope=scope, class_="text" if place in left else None)

    head = tag("tr", (cell("th", place, each, "col") for place, each in enumerate(headers)))
    body = [
        tag("tr", cell("th", 0, first, "row"), (cell("td", *at, None) for at in enumerate(rest, 1)))
        for first, *rest in rows
    ]
    whole = tag("table", tag("thead", head), tag("tbody", body), data_sortable=sortable)
    return scrolling(whole, label, tall=tall and len(body) > 24)


def opener(panel: str, *content: object) -> Markup:
    """Return a button that shows the panel of that id."""
    return tag("button", content, type="button", data_opens=panel, aria_haspopup="dialog")
