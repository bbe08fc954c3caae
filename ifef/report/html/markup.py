"""The HTML that Python makes, for charts and templates. Text stays text in it."""

import base64
import re
from collections.abc import Iterable
from functools import cache

from markupsafe import Markup, escape

from ifef.core.estimates import Estimate
from ifef.core.formatting import Format, bounds, escape_controls, percent, points

_CODE = re.compile(
    r"(?<!\S)(ifef (?:audit|compare|deploy|gate|mitigate|train)\b"
    r"|--(?:method|by) [\w,-]{0,20}\w\b|--[a-z][a-z-]{1,20})"
)
_SPECIAL = re.compile("[&<>'\"]").search


def safe(content: object) -> Markup:
    """Escape text, join a list or a generator of pieces, and drop None."""
    pieces: list[str] = []
    _add(pieces, (content,))
    return _joined(pieces)


def _add(pieces: list[str], contents: Iterable[object]) -> None:
    for content in contents:
        if isinstance(content, str):
            pieces.append(content if isinstance(content, Markup) else _text(content))
        elif isinstance(content, Iterable):
            _add(pieces, content)
        elif content is not None:
            pieces.append(_text(str(content)))


def _joined(pieces: list[str]) -> Markup:
    return str.__new__(Markup, "".join(pieces))


def _text(text: str) -> str:
    # A page has thousands of elements, and both tests are far quicker than the escaping.
    if text.isprintable() and not _SPECIAL(text):
        return text
    return str(escape(escape_controls(text)))


@cache
def _attribute(keyword: str) -> str:
    return f' {keyword.rstrip("_").replace("_", "-")}="'


def tag(name: str, /, *children: object, **attributes: object) -> Markup:
    """Return an element. ``class_`` is written ``class``, and ``aria_label`` ``aria-label``.

    An attribute that is None or False is left out.

    >>> print(tag("b", "<cat>", class_="name", hidden=False))
    <b class="name">&lt;cat&gt;</b>
    """
    pieces = [f"<{name}"]
    for keyword, value in attributes.items():
        if value is not None and value is not False:
            shown = "" if value is True else value if type(value) is Markup else _text(str(value))
            pieces += (_attribute(keyword), shown, '"')
    pieces.append(">")
    _add(pieces, children)
    pieces.append(f"</{name}>")
    return _joined(pieces)


def data_url(picture: bytes) -> Markup:
    """Return a PNG or a JPEG as a URL that holds it."""
    kind = "png" if picture.startswith(b"\x89PNG") else "jpeg"
    return Markup(f"data:image/{kind};base64,{base64.b64encode(picture).decode()}")


def with_aside(value: str, aside: str) -> Markup:
    """Return a figure, then its interval or the like in small type and in brackets."""
    return _joined(
        [_text(value), ' <small class="bounds">', aside and f"({_text(aside)})", "</small>"]
    )


def estimate(measured: Estimate, form: Format = percent) -> Markup:
    """Return a value with its interval."""
    interval = bounds(measured, points if form is percent else form)
    return with_aside(form(measured.value), "" if measured.value is None else interval)


def with_code(sentence: str) -> Markup:
    """Set the commands and flags in a sentence as code, which no line break divides.

    >>> print(with_code("Run ifef audit --by <a>."))
    Run <code>ifef audit</code> <code>--by</code> &lt;a&gt;.
    """
    pieces = enumerate(_CODE.split(sentence))
    return safe(tag("code", piece) if place % 2 else piece for place, piece in pieces)


def scrolling(content: Markup, label: str, *, tall: bool = False) -> Markup:
    """Let a table scroll within the page, by keyboard too."""
    kind = "scroll tall" if tall else "scroll"
    return tag("div", content, class_=kind, tabindex=0, role="group", aria_label=label)


def opener(panel: str, *content: object) -> Markup:
    """Return a link that shows the panel of that id."""
    return tag("a", content, href=f"#{panel}", data_opens=True, aria_haspopup="dialog")


def breakable(name: str) -> Markup:
    """Let a name such as ``chair/low/simple`` wrap after each slash or equals sign."""
    return Markup(_text(name).replace("/", "/<wbr>").replace("=", "=<wbr>"))


def from_to(before: Estimate, after: Estimate) -> Markup:
    """Return a rate before and after, which wraps only after the arrow."""
    return Markup("{}&nbsp;→ {}").format(percent(before.value), percent(after.value))
