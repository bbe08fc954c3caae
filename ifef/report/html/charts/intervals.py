"""Estimates as dots on their intervals, one a row."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from ifef.core.estimates import Estimate
from ifef.core.formatting import Format, percent
from ifef.report.html.charts.parts import COLOURS, Axis, reference_key, series_key, x_labels
from ifef.report.html.markup import estimate, safe, scrolling, tag


@dataclass(frozen=True)
class Interval:
    """One row of an interval plot."""

    label: object
    estimate: Estimate
    note: object = ""
    """A last column, such as the count."""
    series: int = 0
    """Its colour. Series 1 is orange, and marks trouble where there is no key."""
    weak: bool = False
    """Drawn hollow: too few rows to rely on."""
    mark: float | None = None
    """A value of its own to compare with, drawn as an upright bar."""
    meaning: str = ""
    """Small print below the label."""


def interval_plot(
    label: str,
    rows: Sequence[Interval],
    *,
    headers: tuple[str, str, str],
    form: Format = percent,
    reference: float | None = None,
    reference_name: str = "",
    mark_name: str = "",
    weak_name: str = "",
    series_names: Sequence[str] = (),
    covers: Iterable[float] = (),
) -> Markup:
    """Return estimates as dots on their intervals, in a table that gives the numbers too.

    ``headers`` name the labels, the values and the notes; an empty last one drops that column.
    The axis reaches the values in ``covers`` too, and the other names go in the key.
    """
    ends = ((row.estimate.value, row.estimate.low, row.estimate.high, row.mark) for row in rows)
    axis = Axis.covering([reference, *covers, *(end for each in ends for end in each)])
    grid = safe(_across(axis, tick, "grid") for tick in axis.ticks())
    if reference is not None:
        grid += _across(axis, reference, "reference")
    scale = tag("svg", x_labels(axis, form, y="0"), aria_hidden="true")
    head = [
        tag("th", headers[0], scope="col", class_="text"),
        tag("td", tag("div", scale), class_="track"),
        (tag("th", header, scope="col") for header in headers[1:] if header),
    ]
    body = (
        tag(
            "tr",
            tag("th", row.label, row.meaning and tag("small", " ", row.meaning, class_="meaning")),
            tag("td", tag("svg", grid, _interval(row, axis), aria_hidden="true"), class_="track"),
            tag("td", estimate(row.estimate, form)),
            tag("td", row.note, class_="note") if headers[2] else None,
        )
        for row in rows
    )
    whole = tag("table", tag("thead", tag("tr", head)), tag("tbody", body), class_="intervals")
    marked = tag("span", tag("i", class_="upright"), mark_name) if mark_name else None
    hollow = tag("span", tag("i", class_="ring"), weak_name)
    weak = hollow if weak_name and any(row.weak for row in rows) else None
    key = series_key(series_names, reference_key(reference_name), marked, weak)
    return safe([scrolling(whole, label, tall=len(rows) > 24), key])


def gauge(measured: Estimate, limit: float, *, at_most: bool, bounded: bool = True) -> Markup:
    """Return a small picture of an estimate against a limit, with the forbidden side shaded."""
    measured = measured if bounded else Estimate(measured.value)
    axis = Axis.covering([0.0, measured.value, measured.low, measured.high, limit * 1.25])
    edge = axis.place(limit)
    start, width = (edge, 100 - edge) if at_most else (0, edge)
    shapes = [
        tag("rect", width="100%", height="100%", class_="allowed"),
        tag("rect", x=f"{start}%", width=f"{width:.2f}%", height="100%", class_="forbidden"),
        _across(axis, limit, "reference"),
        _interval(Interval("", measured), axis),
    ]
    return tag("svg", shapes, class_="gauge", aria_hidden="true")


def _interval(row: Interval, axis: Axis) -> Markup:
    value, low, high = row.estimate.value, row.estimate.low, row.estimate.high
    if value is None:
        return Markup()
    shapes = []
    if low is not None or high is not None:
        # A missing bound rules nothing out, so its line runs to the edge.
        start = 0 if low is None else axis.place(low)
        end = 100 if high is None else axis.place(high)
        shapes.append(tag("line", x1=f"{start}%", x2=f"{end}%", y1="50%", y2="50%", class_="span"))
    if row.mark is not None:
        x = f"{axis.place(row.mark)}%"
        shapes.append(tag("rect", x=x, y="50%", width=2, height=18, class_="mark"))
    hollow = "hollow" if row.weak else None
    shapes.append(tag("circle", cx=f"{axis.place(value)}%", cy="50%", r=4.5, class_=hollow))
    return tag("g", shapes, class_=f"series-{row.series % COLOURS}")


def _across(axis: Axis, value: float, kind: str) -> Markup:
    x = f"{axis.place(value)}%"
    return tag("line", x1=x, x2=x, y2="100%", class_=kind)
