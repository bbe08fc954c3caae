"""What a measured notion holds, and the settings that change how it is measured."""

import math
from dataclasses import dataclass, field

from ifef.core.errors import require
from ifef.core.estimates import Estimate


@dataclass(frozen=True, kw_only=True)
class Notion:
    """One fairness notion, measured for the class and the group where it is worst."""

    title: str
    meaning: str
    higher_is_worse: bool
    estimate: Estimate
    """Where a notion has bounds, one that is None rules nothing out on its side."""
    reason: str | None = None
    """Why the value is undefined, if it is."""
    family: str
    """``independent``, ``intersectional`` or ``gerrymandering``."""
    class_: str | None = None
    group: dict[str, str] | None = None
    """Where the value is attained. It may fix only some attributes, or none for all rows."""
    versus: dict[str, str] | None = None
    """The other end of a comparison between two groups."""
    n: int | None = None
    """The rows behind the value in ``group``."""
    noise: float | None = None
    """The mean value of a model that meets the notion, on groups of these sizes."""
    matters: bool = False
    """Whether the value is past its customary limit, beyond noise, and not just the labels'."""
    by_class: dict[str, float | None] = field(default_factory=dict)
    """The value for each class against the rest, worst first, cut short for many classes."""
    details: dict[str, float | None] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class NotionSettings:
    """The constants in the notions' definitions."""

    concentration: float = 1.0
    """Differential fairness spreads this many imaginary rows over the classes of each group."""
    smoothing: float = 0.5
    """Morina's rates add this many imaginary events, and as many non-events."""
    degree: int = 2
    """Low-degree multicalibration weighs residuals by polynomials of lower degree than this."""
    delta: float = 0.1
    """The share of comparisons that probabilistic fairness may ignore."""
    slack: float = 0.05
    """How far two outputs may differ beyond their distance, in approximate metric fairness."""

    def __post_init__(self) -> None:
        for name in ("concentration", "smoothing"):
            require(name, getattr(self, name), 0 <= getattr(self, name) < math.inf, "0 or more")
        whole = isinstance(self.degree, int) and 1 <= self.degree <= 10
        require("degree", self.degree, whole, "a whole number from 1 to 10")
        require("delta", self.delta, 0 < self.delta < 1, "between 0 and 1")
        require("slack", self.slack, 0 <= self.slack <= 1, "from 0 to 1")
