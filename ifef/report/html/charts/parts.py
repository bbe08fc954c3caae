"""What every chart has: an axis with round ticks, and a key."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from ifef.core.formatting import Format
from ifef.report.html.markup import tag

TOO_FEW = "too few to judge alone"
COLOURS = 6
"""The style sheet's series. Each has its own dashes too, for readers who cannot tell colours."""


@dataclass(frozen=True)
class Axis:
    """A linear scale with round ticks."""

    low: float
    high: float
    step: float

    @classmethod
    def covering(cls, values: Iterable[float | None]) -> "Axis":
        """Return the tightest axis of at most five steps that holds the values.

        >>> Axis.covering([0.43, None, 0.97]).ticks()
        [0.4, 0.6, 0.8, 1.0]
        """
        known = [value for value in values if value is not None and math.isfinite(value)]
        low, high = min(known, default=0.0), max(known, default=1.0)
        if high - low <= 1e-9 * max(abs(low), 1e-3):
            reach = abs(low) / 10 or 0.1
            low, high = (low - reach, high) if low > 0 else (low, high + reach)
        unit = 10.0 ** math.floor(math.log10((high - low) / 5))
        for step in (unit, 2 * unit, 5 * unit, 10 * unit, 20 * unit):
            first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
            if last - first <= 5:
                break
        return cls(first * step, last * step, step)

    def ticks(self) -> list[float]:
        """Return the round values from one end to the other."""
        first, last = round(self.low / self.step), round(self.high / self.step)
        return [float(f"{index * self.step:.12g}") for index in range(first, last + 1)]

    def place(self, value: float) -> float:
        """Return how far along a value lies, from 0 to 100."""
        return round(min(max(100 * (value - self.low) / (self.high - self.low), 0), 100), 2)


def tick_label(form: Format, value: float) -> str:
    """Return a round value without its idle decimal."""
    text = form(value)
    return text.replace(".0%", "%").removesuffix(".0")


def x_labels(axis: Axis, form: Format, *, y: str) -> list[Markup]:
    """Return the labels of a horizontal axis, below the height ``y``."""
    return [
        tag("text", tick_label(form, tick), x=f"{axis.place(tick)}%", y=y, dy=16, class_="middle")
        for tick in axis.ticks()
    ]


def series_key(names: Sequence[str], *more: Markup | None, lines: bool = False) -> Markup | None:
    """Return the key to the series that have a name, and to any ``more`` marks."""
    line = tag("svg", tag("polyline", points="0,4 24,4"), width=24, height=8, aria_hidden="true")
    marks = [
        tag(
            "span",
            line if lines else tag("i", class_="dot"),
            name,
            class_=f"series-{index % COLOURS}",
        )
        for index, name in enumerate(names)
        if name
    ]
    return tag("p", marks, more, class_="key") if marks or any(more) else None


def reference_key(name: str) -> Markup | None:
    """Return the key to a dashed line, if it has a name."""
    return tag("span", tag("i", class_="dashes"), name) if name else None
