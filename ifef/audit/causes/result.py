"""The causes of a finding, as the report holds them."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from ifef.audit.diagnostics.mistakes import Example
from ifef.audit.explanations.result import UNDEFINED
from ifef.core.estimates import Estimate

CauseName: TypeAlias = Literal[
    "scarcity", "shortcut", "condition", "attribute", "operating_point", "labels"
]
Status: TypeAlias = Literal["supported", "undecided", "ruled out"]

TITLES: dict[CauseName, str] = {
    "scarcity": "Too few training examples",
    "shortcut": "A shortcut",
    "condition": "The condition itself",
    "attribute": "Another attribute",
    "operating_point": "The threshold",
    "labels": "Doubtful labels",
}
"""Where several causes are supported, the first of these leads."""
AUDIT_DIR = "AUDIT_DIR"
"""Stands for the audit's folder in a command, so that a report does not depend on where it lies."""


@dataclass(frozen=True, kw_only=True)
class Cause:
    """What the evidence says of one possible cause."""

    name: CauseName
    status: Status = "undecided"
    """``ruled out`` means as the main cause: it accounts for under half of the gap."""
    text: str
    weighed: bool = True
    """False where the audit lacks what it takes. The text then says what that is."""
    share: Estimate = UNDEFINED
    """The part of the finding's gap that it accounts for, where that can be measured."""
    column: str | None = None
    """The other attribute."""
    examples: tuple[Example, ...] = ()
    """The rows whose labels are worth checking, the most doubtful first."""
    next_step: str | None = None
    command: str | None = None

    @property
    def title(self) -> str:
        return TITLES[self.name]


@dataclass(frozen=True, kw_only=True)
class Diagnosis:
    """The six causes of one finding."""

    finding: int
    """Its place in the report's ``findings``."""
    about: str
    """Its rows, in words."""
    causes: tuple[Cause, ...]
    """The supported ones first, led by the likeliest. Then the undecided ones."""

    @property
    def lead(self) -> Cause | None:
        """The likeliest cause, if any is supported."""
        return self.causes[0] if self.causes[0].status == "supported" else None


def not_weighed(name: CauseName, why: str) -> Cause:
    """Return a cause on which the audit holds no evidence."""
    return Cause(name=name, text=why, weighed=False)


def judge_share(share: Estimate, *, least: float = 0.5) -> Status:
    """Support a cause that accounts for ``least`` of a gap, and surely for two fifths of that."""
    if share.value is None or share.low is None or share.high is None:
        return "undecided"
    if share.value >= least and share.low > 0.4 * least:
        return "supported"
    return "ruled out" if share.high < 0.5 else "undecided"


def share_words(share: Estimate) -> str:
    """Return a share of a gap with its range, both cut to what a share can be.

    >>> share_words(Estimate(0.59, -0.4, 1.3)), share_words(Estimate(-0.1, -0.4, 0.2))
    ('59% of the gap (from none to all)', 'at most 20% of the gap')
    """
    value, low, high = (
        "none" if x < 0.005 else "all" if x > 0.995 else f"{x:.0%}"
        for x in (share.value or 0.0, share.low or 0.0, share.high or 0.0)
    )
    if low == high:
        return f"{value} of the gap"
    if value == "none":
        return f"at most {high} of the gap" if high != "all" else "none to all of the gap"
    return f"{value} of the gap (from {low} to {high})"
