"""The result of ``ifef associations``."""

from dataclasses import dataclass

from ifef.embeddings.associations import Association
from ifef.embeddings.profiles import GroupPair, Intersectional, Profile
from ifef.embeddings.removal import Probe


@dataclass(frozen=True, kw_only=True)
class Associations:
    """What a set of embeddings associates with groups, and what projections can remove."""

    format: int = 1
    source: str
    rows: int
    dimensions: int
    attributes: tuple[str, ...]
    seed: int
    tests: tuple[Association, ...]
    threshold: float
    axes: tuple[GroupPair, ...]
    profiles: tuple[Profile, ...]
    intersectional: tuple[Intersectional, ...]
    probes: tuple[Probe, ...]
    directions_removed: dict[str, int]
    """By projection."""
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
