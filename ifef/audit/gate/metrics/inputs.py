"""What a metric is, and what it is read from."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from ifef.audit.cells.counts import CellCounts
from ifef.audit.cells.values import MetricValue, Scope
from ifef.audit.compare.paired import Paired
from ifef.audit.search.slices import Slice
from ifef.core.evidence.evidence import Evidence


@dataclass(frozen=True, eq=False)
class MetricInputs:
    """What metrics are read from."""

    evidence: Evidence
    counts: CellCounts
    paired: Paired | None = None
    slices: tuple[Slice, ...] = ()
    within: Scope | None = None
    """A rule's scope. With none, a metric is read on every cell of the full cross."""
    class_: str | None = None
    """The class that the rule names."""
    group: Mapping[str, str] = field(default_factory=dict)
    edit: str | None = None
    strength: int | None = None
    """Its keys of these names."""
    watch_rows: bool = False
    """Whether to watch finer cuts of numeric attributes and the confirmed slices too."""

    @cached_property
    def scope(self) -> Scope:
        """The part of the audit to read."""
        return self.within or Scope.whole(self.counts)


@dataclass(frozen=True, kw_only=True)
class Metric:
    """How to read one metric, and how it may be limited."""

    title: str
    meaning: str
    read: Callable[[MetricInputs, float], MetricValue]
    """Takes the error rate of the bound that can fail a rule. The other bound is at 5%."""
    limit: str = "max"
    unit: str = "points"
    """``points`` (a difference of rates), ``rate``, ``number``, or a unit such as ``ms``."""
    up_to_one: bool = True
    """Whether it lies between 0 and 1, so that a larger limit must be a mistake."""
    bounded: bool = True
    needs: str | None = None
    """``baseline``, ``timing``, ``stress``, ``probabilities`` or ``embeddings``."""
    by_group: bool = True
    """Whether it depends on how the rows are grouped."""
    one_class: bool = False
    """Whether a rule on it must name a class."""
    watches: bool = False
    """Whether it can find a weakness that holds a release."""
    grows: Literal["cells", "groups", "rows"] | None = None
    """What more images would have to be added to, where they can be planned."""
