"""What ``ifef prepare`` was asked and what it made. A dataset keeps this as ``prepare.json``."""

from dataclasses import dataclass

from ifef.core.evidence.evidence import Skipped
from ifef.core.version import __version__
from ifef.data.sources.catalogue import Request

PREPARATION_FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class PrepareSettings(Request):
    """Everything that decides which images are taken, and where each goes."""

    kind: str
    per_class: int | None
    several: str
    min_area: float
    crop: bool
    shares: tuple[float, ...]
    cluster: str | None
    seed: int


@dataclass(frozen=True, kw_only=True)
class Preparation:
    """A finished dataset."""

    format: int = PREPARATION_FORMAT
    ifef_version: str = __version__
    out: str
    settings: PrepareSettings
    annotations_sha256: str
    """Of the names, labels and boxes that the source offered."""
    images: dict[str, dict[str, int]]
    """By class, then by split."""
    with_box: int
    with_mask: int
    near_duplicates: int
    """Images that look like another one. Each such set lies in one split."""
    left_out: dict[str, int]
    """Photos of the wanted classes that were set aside on purpose, by reason."""
    skipped: tuple[Skipped, ...]
    """Files that could not be used."""
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
