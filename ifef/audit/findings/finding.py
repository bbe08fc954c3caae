"""One sentence of an audit's result, with the numbers behind it."""

from dataclasses import dataclass, field

from ifef.audit.cells.values import Disparity
from ifef.core.estimates import Estimate


@dataclass(frozen=True, kw_only=True)
class Finding:
    """A claim that the data supports."""

    kind: str
    """``class``, ``condition``, ``cell``, ``slice`` or ``explanation``."""
    text: str
    class_: str | None = None
    group: dict[str, str] = field(default_factory=dict)
    n: int = 0
    """The rows that the claim is about."""
    effect: Estimate = field(default_factory=lambda: Estimate(None))
    """The accuracy lost, as a positive difference of rates."""
    p_value: float | None = None
    """After correction for every test of its family."""
    affected: Disparity | None = None
    """The plain rates and counts behind a weak cell, condition or slice."""
    slice: int | None = None
    """For a slice, its place in the report's ``slices``."""
