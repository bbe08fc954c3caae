"""What a rule asks of a metric, and what the metric answers."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from ifef.audit.cells.counts import CellCounts
from ifef.audit.cells.groups import rows_name
from ifef.audit.cells.views import View, count_views
from ifef.core.arrays import Bools
from ifef.core.estimates import Estimate
from ifef.core.formatting import percent


@dataclass(frozen=True)
class Tally:
    """A plain rate: ``count`` of ``n`` rows."""

    count: int
    n: int

    def words(self, event: str = "") -> str:
        """Return the rate with its counts.

        >>> Tally(58, 99).words("right")
        '58.6% right (58 of 99)'
        """
        rate = percent(self.count / self.n if self.n else None)
        return f"{rate} {event}".strip() + f" ({self.count:,} of {self.n:,})"


@dataclass(frozen=True, kw_only=True)
class Disparity:
    """Who is affected: the rate of some rows, beside the rate that it is set against."""

    class_: str | None = None
    group: dict[str, str] = field(default_factory=dict)
    event: str = "right"
    """What the rates count, in words that follow a percentage."""
    own: Tally
    other: Tally
    against: str
    """Whose ``other`` is, in words that follow a rate: "for the rest", "in the baseline"."""
    adjusted: tuple[float, float] | None = None
    """The two rates at an equal class mix, where the classes were pooled."""
    gap: Estimate
    """The distance between the two rates (the adjusted ones, if any), with a 95% interval."""

    def sentence(self) -> str:
        """Say who is affected, with both rates and their counts."""
        text = (
            f"{rows_name(self.class_, self.group)}: {self.own.words(self.event)}, against "
            f"{self.other.words()} {self.against}."
        )
        plain = [percent(each.count / max(each.n, 1)) for each in (self.own, self.other)]
        if self.adjusted and (pair := [percent(rate) for rate in self.adjusted]) != plain:
            text += f" At an equal class mix that is {pair[0]} against {pair[1]}."
        return text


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
