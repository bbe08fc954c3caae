"""HTML elements in which text stays text: only ``Markup`` passes through as it is."""

import base64
import re
from collections.abc import Iterable
from functools import cache

from markupsafe import Markup, escape

from ifef.core.formatting import escape_controls

_VOID = frozenset({"img", "input", "br"})
_SPECIAL = re.compile("[&<>'\"]").search


def safe(content: object) -> Markup:
    """Escape text, join a list or a generator of pieces, and drop None."""
    pieces: list[str] = []
    _add(pieces, (content,))
    return _joined(pieces)


def _add(pieces: list[str], contents: Iterable[object]) -> None:
    # Photos make a page megabytes long, so nested lists are flattened and joined only once.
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
    if name not in _VOID:
        _add(pieces, children)
        pieces.append(f"</{name}>")
    return _joined(pieces)


def data_url(picture: bytes) -> Markup:
    """Return a PNG or a JPEG as a URL that holds it."""
    kind = "png" if picture.startswith(b"\x89PNG") else "jpeg"
    return Markup(f"data:image/{kind};base64,{base64.b64encode(picture).decode()}")
