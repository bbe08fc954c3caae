"""The result of ``ifef rank``."""

from dataclasses import dataclass

from ifef.rankings.parity import RankParity
from ifef.rankings.top_k import Selection


@dataclass(frozen=True, kw_only=True)
class TopGroup:
    """One combination of levels, and its places in the top k."""

    group: dict[str, str]
    n: int
    selected: int
    selected_after: int | None


@dataclass(frozen=True, kw_only=True)
class Top:
    """Who is in the top k. ``after`` fields are None without a method."""

    k: int
    groups: tuple[TopGroup, ...]
    mean_score: float
    mean_score_after: float | None
    precision: float | None
    """The share of the top k that is truly of the class, for an audit."""
    precision_after: float | None
    sweep: tuple[Selection, ...]
    """What the ``top-k`` method gives as its penalty grows."""


@dataclass(frozen=True, kw_only=True)
class Repair:
    """What a method did to the order."""

    method: str
    setting: float | None
    """The limit on the gaps for ``swap``, and the penalty for ``top-k``."""
    reached: bool | None
    """Whether the method met its aim, where it has one."""
    pairs_reversed: float
    """The share of pairs with different scores whose order changed."""
    unmoved_at_top: int
    """The rows above the first one that moved."""


@dataclass(frozen=True, kw_only=True)
class Ranking:
    """A ranking's parity, before and after any repair."""

    format: int = 1
    sources: tuple[str, ...]
    ranked_by: tuple[str, ...]
    """Several scores are merged by Borda count."""
    rows: int
    seed: int
    parity: tuple[RankParity, ...]
    top: Top | None
    repair: Repair | None
    order: tuple[str, ...]
    """Each row's identifier, best first, after any repair."""
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
