"""What a rule asks of a metric, and what the metric answers."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from ifef.audit.cells.counts import FOUND, RIGHT, CellCounts
from ifef.audit.cells.groups import plain_name
from ifef.audit.cells.views import View, count_views
from ifef.core.arrays import Bools
from ifef.core.estimates import Estimate
from ifef.core.formatting import bounds, listing, percent, points


@dataclass(frozen=True)
class Tally:
    """A plain rate: ``count`` of ``n`` rows."""

    count: int
    n: int

    @property
    def rate(self) -> float:
        """NaN for no rows."""
        return self.count / self.n if self.n else math.nan

    def words(self, event: str = "") -> str:
        """Return the rate with its counts.

        >>> Tally(58, 99).words("right")
        '58.6% right (58 of 99)'
        """
        rate = percent(self.rate if self.n else None)
        return f"{rate} {event}".strip() + f" ({self.count:,} of {self.n:,})"


@dataclass(frozen=True, kw_only=True)
class Disparity:
    """Who is affected: the rate of some rows, beside the rate that it is set against."""

    class_: str | None = None
    classes: tuple[str, ...] = ()
    """For a weakness that several classes share: those, the weakest first."""
    group: dict[str, str] = field(default_factory=dict)
    rule: str | None = None
    """For rows that a class and a group cannot describe: words that can follow "where"."""
    cut: tuple[str, str] | None = None
    """For a part of a numeric attribute: its name, and where it was cut, as ``--by`` takes it."""
    event: str = RIGHT
    """What the rates count, in words that follow a percentage."""
    own: Tally
    other: Tally
    against: str
    """Whose ``other`` is, in words that follow a rate: "for the rest", "in the baseline"."""
    adjusted: tuple[float, float] | None = None
    """The two rates at an equal class mix, where the classes were pooled."""
    adjusted_for: str = "class mix"
    gap: Estimate
    """The distance between the two rates (the adjusted ones, if any), with a 95% interval."""

    @property
    def of_accuracy(self) -> bool:
        """Whether the rates are accuracies, or a detector's recalls."""
        return self.event in (RIGHT, FOUND)

    @property
    def who(self) -> str:
        """The rows, in words that can open a sentence."""
        name = f"where {self.rule}" if self.rule else plain_name(self.class_, self.group)
        if self.classes:
            name = f"classes {listing(self.classes, most=3)} {name}"
        return name[0].upper() + name[1:]

    def sentence(self) -> str:
        """Say who is affected, with both rates and their counts."""
        own = self.own.words(self.event) if self.own.n else "no rows are left"
        text = f"{self.who}: {own}, against {self.other.words()} {self.against}."
        plain = [percent(each.rate) for each in (self.own, self.other)]
        if self.adjusted and (pair := [percent(rate) for rate in self.adjusted]) != plain:
            text += f" At an equal {self.adjusted_for} that is {pair[0]} against {pair[1]}."
        return text

    def loss(self) -> str:
        """Give the accuracy lost, with the two rates whose difference it is."""
        own, other = self.adjusted or (self.own.rate, self.other.rate)
        mix = f", at an equal {self.adjusted_for}" if self.adjusted else ""
        name, interval = "recall" if self.event == FOUND else "accuracy", bounds(self.gap)
        return (
            f"{name} is {percent(own)} against {percent(other)} {self.against}{mix}: "
            f"{points(self.gap.value)} points lost ({interval})"
        )


@dataclass(frozen=True, eq=False, kw_only=True)
class Scope:
    """The part of an audit that one rule looks at, and how it looks."""

    views: tuple[View, ...]
    """The coarsest first. Exempt cells, and those outside ``cells``, are not judged in them."""
    cells: Bools
    """(K, G) the cells of the full cross in the rule's class and group, exempt ones included."""
    limit: float = math.inf
    min_share: float = 0.0
    """What ``View.to_clear`` takes. Rarer groups can fail or hold a rule, and need no proof."""
    watch: float = 0.0
    """The chance of a wrong hold that the search for ``MetricValue.held`` may take, if any."""

    @classmethod
    def whole(cls, counts: CellCounts) -> "Scope":
        """Return the scope of a rule that sets none: every cell of the full cross."""
        return cls(views=count_views(counts, [counts.groups.attributes]), cells=counts.n >= 0)


@dataclass(frozen=True)
class MetricValue:
    """A metric's value, where it lies, and any part of the data that it could not see."""

    estimate: Estimate
    where: str | None = None
    unseen: str | None = None
    proof: Callable[[], str | None] = lambda: None
    """Names the place behind the bound that fails a rule. It need not be where the value lies."""
    affected: Callable[[], Disparity | None] = lambda: None
    """Gives the two rates behind that bound."""
    held: Disparity | None = None
    """A weakness that is proven to exist, and whose estimate is over the limit."""
