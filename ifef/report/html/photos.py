"""Example images, embedded in a page that must stay small."""

from collections.abc import Iterable, Mapping

from markupsafe import Markup

from ifef.audit.compare.comparison import Flip
from ifef.audit.diagnostics.mistakes import Example
from ifef.core.evidence.evidence import Picture
from ifef.report.html.markup import data_url, tag
from ifef.report.wording.names import levels_name

_PICTURE_BYTES = 2_700_000
"""A third more as base64, which leaves over 1 MB of a 5 MB page for all the rest."""


def pictures_that_fit(pictures: Mapping[int, Picture], rows: Iterable[int]) -> dict[int, Picture]:
    """Return the pictures of those ``rows`` that have one, until a page has no more room."""
    kept, room = {}, _PICTURE_BYTES
    for row in filter(pictures.__contains__, rows):
        room -= len(pictures[row].photo) + len(pictures[row].overlay or b"")
        if room < 0:
            break
        kept[row] = pictures[row]
    return kept


def photo(picture: Picture, class_: str) -> Markup:
    """Return an example's photo alone."""
    return tag("img", src=data_url(picture.photo), alt=f"An image labelled {class_}")


def example_figure(
    example: Example | Flip, group: Mapping[str, str], said: object, picture: Picture | None
) -> Markup:
    """Return a row's photo and saliency, over what the model ``said`` and where the row is."""
    place = f"{levels_name(group)} · " if group else None
    caption = tag(
        "figcaption",
        tag("span", tag("b", example.class_), " ", said),
        tag("small", " ", place, example.file or f"row {example.row + 1:,}"),
    )
    images = None
    if picture:
        overlay = picture.overlay and tag("img", src=data_url(picture.overlay), alt="Its saliency")
        images = tag("div", photo(picture, example.class_), overlay, class_="photos")
    return tag("figure", images, caption, id=f"row-{example.row}")
