"""Line and scatter charts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial

from markupsafe import Markup

from ifef.core.estimates import Estimate
from ifef.core.formatting import Format, number, percent
from ifef.report.html.charts.parts import (
    COLOURS,
    Axis,
    reference_key,
    series_key,
    tick_label,
    x_labels,
)
from ifef.report.html.markup import tag


@dataclass(frozen=True)
class Series:
    """Points of a chart. Bounds are drawn as a band, or as whiskers if it is not joined."""

    name: str
    x: Sequence[float]
    y: Sequence[Estimate]
    joined: bool = True
    labels: Sequence[str] = ()
    """What a pointer over each point shows."""
    banded: bool = True
    """Turn it off where several bands would hide each other."""


def line_chart(
    title: str,
    series: Sequence[Series],
    *,
    x_label: str,
    note: str = "",
    x_names: Sequence[str] = (),
    x_form: Format = number,
    y_form: Format = percent,
    reference: Sequence[tuple[float, float]] = (),
    reference_name: str = "",
    reference_in_range: bool = True,
    y_covers: Iterable[float | None] = (),
) -> Markup:
    """Return a line or scatter chart. ``title`` says what the vertical axis is.

    ``reference`` is a dashed line through (x, y) points; unless it is in range, it is cut at the
    top and the bottom. Give several charts the same ``y_covers`` to put them on one scale.
    ``x_names`` names even steps at x = 0, 1, 2 and so on.
    """
    across = Axis.covering([*(x for each in series for x in each.x), *(x for x, _ in reference)])
    if x_names:
        across = Axis(0, max(len(x_names) - 1, 1), 1)
        x_form = partial(_step_name, x_names)
    ends = (end for each in series for y in each.y for end in (y.value, y.low, y.high))
    up = Axis.covering([*ends, *(y for _, y in reference if reference_in_range), *y_covers])
    frame = []
    for tick in up.ticks():
        y = f"{100 - up.place(tick):g}%"
        frame.append(tag("line", x2="100%", y1=y, y2=y, class_="grid"))
        frame.append(tag("text", tick_label(y_form, tick), x=-8, y=y, dy=4, class_="end"))
    frame += x_labels(across, x_form, y="100%")
    frame.append(tag("text", x_label, x="50%", y="100%", dy=34, class_="middle"))
    drawn = [
        tag("g", _series(each, across, up, x_form, y_form), class_=f"series-{index % COLOURS}")
        for index, each in enumerate(series)
    ]
    dashed = _stretched(tag("polyline", points=_path(reference, across, up), class_="reference"))
    values = "; ".join(
        f"{each.name} "
        + ", ".join(f"{y_form(y.value)} at {x_form(x)}" for x, y in _known(each)[:12])
        for each in series
    )
    plot = tag(
        "svg", frame, dashed, drawn, role="img", aria_label=f"{title}, by {x_label}: {values}"
    )
    names, joined = [each.name for each in series], all(each.joined for each in series)
    key = series_key(names, reference_key(reference_name), lines=joined)
    return tag(
        "figure",
        tag("figcaption", title, tag("small", " ", note) if note else None),
        tag("div", plot, class_="plot"),
        key,
    )


def _step_name(names: Sequence[str], step: float | None) -> str:
    return names[int(step)] if step is not None and step < len(names) else ""


def _known(series: Series) -> list[tuple[float, Estimate]]:
    return [(x, y) for x, y in zip(series.x, series.y, strict=True) if y.value is not None]


def _path(points: Iterable[tuple[float, float | None]], across: Axis, up: Axis) -> str:
    return " ".join(f"{across.place(x)},{100 - up.place(y):g}" for x, y in points if y is not None)


def _stretched(*shapes: Markup) -> Markup:
    """Paths cannot take percentages, so they go in a 100x100 box that is stretched to fit."""
    return tag("svg", shapes, viewBox="0 0 100 100", preserveAspectRatio="none")


def _series(series: Series, across: Axis, up: Axis, x_form: Format, y_form: Format) -> list[Markup]:
    known, shapes = _known(series), []
    if series.joined:
        band = [*((x, y.low) for x, y in known), *((x, y.high) for x, y in reversed(known))]
        middle = _path(((x, y.value) for x, y in known), across, up)
        outline = tag("polygon", points=_path(band if series.banded else (), across, up))
        shapes.append(_stretched(outline, tag("polyline", points=middle)))
    for index, (x, y) in enumerate(zip(series.x, series.y, strict=True)):
        if y.value is None:
            continue
        at = f"{across.place(x)}%"
        if not series.joined and y.low is not None and y.high is not None:
            y1, y2 = (f"{100 - up.place(end):g}%" for end in (y.low, y.high))
            shapes.append(tag("line", x1=at, x2=at, y1=y1, y2=y2, class_="whisker"))
        name = series.labels[index] if series.labels else f"{series.name} {x_form(x)}".strip()
        hint = tag("title", f"{name}: {y_form(y.value)}")
        shapes.append(tag("circle", hint, cx=at, cy=f"{100 - up.place(y.value):g}%", r=3.5))
    return shapes
