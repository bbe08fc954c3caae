"""Heat maps: tables of coloured boxes, orange for worse and blue for better."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from markupsafe import Markup

from ifef.report.html.markup import opener, safe, scrolling, tag

_WORSE_STEPS = (0.03, 0.07, 0.12, 0.2, 0.3)
_BETTER_STEPS = (0.03, 0.07, 0.12)
_MOST_DOWN, _MOST_ACROSS = 30, 12


def shade(difference: float | None) -> str:
    """Return the colour class for a difference of rates: orange below zero, blue above."""
    if difference is None:
        return "empty"
    if difference < 0:
        return f"worse-{sum(-difference >= step for step in _WORSE_STEPS)}"
    return f"better-{sum(difference >= step for step in _BETTER_STEPS)}"


def shade_key(worse: str, better: str, *, weak: str | None = None) -> Markup:
    """Return the key to ``shade``'s colours, and to the hatching of weak evidence."""
    steps = [*(-step for step in reversed(_WORSE_STEPS)), 0.0, *_BETTER_STEPS]
    ramp = tag("span", (tag("i", class_=shade(step)) for step in steps), class_="ramp")
    hatched = tag("span", tag("i", class_="weak"), weak) if weak else None
    return tag("p", tag("span", worse, ramp, better), hatched, class_="key")


@dataclass(frozen=True)
class HeatBox:
    """One box of a heat map."""

    text: str
    detail: str = ""
    colour: str = "empty"
    """A class from ``shade``."""
    weak: bool = False
    """Hatched: too few rows to rely on."""
    flag: str = ""
    """A word in its corner."""
    opens: str | None = None
    """The id of the panel that a click shows."""
    name: str = ""
    """What a screen reader calls its button."""


def heat_map(
    label: str,
    corner: object,
    columns: Sequence[object],
    rows: Iterable[tuple[object, Sequence[HeatBox]]],
) -> Markup:
    """Return a grid of coloured boxes, as a table that reads well without the colours."""
    head = tag("tr", (tag("th", each, scope="col") for each in (corner, *columns)))
    body = [tag("tr", tag("th", name, scope="row"), map(_patch, row)) for name, row in rows]
    whole = tag("table", tag("thead", head), tag("tbody", body), class_="heat")
    return scrolling(whole, label, tall=len(body) > 14)


def class_grid(
    label: str,
    classes: Sequence[str],
    groups: Sequence[Mapping[str, str]],
    patch_at: Callable[[int | None, int | None], HeatBox],
    *,
    first: Sequence[tuple[int, int]],
    chosen_for: str,
    most_classes: int = _MOST_DOWN,
) -> Markup:
    """Return a heat map of classes by groups with its totals, turned so that it fits.

    ``patch_at`` takes a class's and a group's position, or None for all of them. Of too many it
    shows those of the cells in ``first``, and says that they are the ones ``chosen_for``.
    """
    turned = len(groups) > max(len(classes), 6)
    limits = (
        (min(most_classes, _MOST_ACROSS), _MOST_DOWN) if turned else (most_classes, _MOST_ACROSS)
    )
    places: list[list[int | None]] = []
    cuts = []
    for side, (noun, size) in enumerate((("classes", len(classes)), ("groups", len(groups)))):
        places.append(list(range(size)))
        if size > limits[side]:
            places[side] = [*islice(dict.fromkeys(cell[side] for cell in first), limits[side])]
            cuts.append(f"the {len(places[side])} of {size:,} {noun}")
        if size > 1:
            # On a long side the totals come first, where they are seen without scrolling.
            places[side].insert(0 if len(places[side]) > 8 else size, None)
    ks, gs = places
    names = [tag("b", "All classes") if k is None else classes[k] for k in ks]
    headings = [tag("b", "All groups") if g is None else _group_heading(groups[g]) for g in gs]
    if turned:
        rows = [(name, [patch_at(k, g) for k in ks]) for name, g in zip(headings, gs, strict=True)]
        grid = heat_map(label, tag("small", "Group ↓ Class →"), names, rows)
    else:
        down = [(name, [patch_at(k, g) for g in gs]) for name, k in zip(names, ks, strict=True)]
        grid = heat_map(label, tag("span", "Class", class_="unseen"), headings, down)
    note = f"This shows {' and '.join(cuts)} with the cells {chosen_for}. The totals cover all."
    return safe([grid, tag("p", note, class_="key") if cuts else None])


def _patch(patch: HeatBox) -> Markup:
    content: object = [
        tag("b", patch.text),
        tag("small", " ", patch.detail) if patch.detail else None,
        tag("em", " ", patch.flag) if patch.flag else None,
    ]
    if patch.opens:
        content = opener(patch.opens, tag("span", patch.name, ": ", class_="unseen"), content)
    return tag("td", content, class_=f"{patch.colour} weak" if patch.weak else patch.colour)


def _group_heading(group: Mapping[str, str]) -> Markup:
    """Return a group as a column's heading, one attribute a line."""
    lines = [tag("span", tag("small", name), " ", level, " ") for name, level in group.items()]
    return safe(lines or "all rows")
