"""The figures that only a head or a label has."""

from dataclasses import dataclass

from ifef.core.estimates import Estimate


@dataclass(frozen=True, kw_only=True)
class LabelErrors:
    """One label's two kinds of error, in a group or in all rows."""

    group: dict[str, str]
    positives: int
    missed: int
    miss_rate: Estimate
    negatives: int
    false_alarms: int
    false_alarm_rate: Estimate
    auc: Estimate
    """The chance that a positive scores above a negative. It does not depend on the threshold."""


@dataclass(frozen=True, kw_only=True)
class LabelRates:
    """One label of a multi-label model."""

    threshold: float
    overall: LabelErrors
    groups: tuple[LabelErrors, ...]
    """Those of every view that hold rows, the coarsest view first."""


@dataclass(frozen=True, kw_only=True)
class HeadResult:
    """Which head or label a report is of."""

    name: str
    output: str | None
    """As ``--output`` spells it."""
    page: str
    """The file that shows its report."""
    exactly_right: int | None = None
    """Where a class next to the true one counts as right: the rows given the true one itself."""
    label: LabelRates | None = None
