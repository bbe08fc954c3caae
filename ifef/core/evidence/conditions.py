"""What taggers said of an audit's images, and what the model said of edited ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ifef.core.arrays import Floats, Ints
from ifef.core.estimates import Estimate
from ifef.core.evidence.measurements import Measurements
from ifef.core.evidence.options import ModelSpec
from ifef.core.evidence.predictions import NO_PREDICTION
from ifef.core.storage.records import from_plain, to_plain

CONDITIONS_FILE = "conditions.npz"
STRENGTHS = (1, 2, 3)
_FIRST_MISTAKES = 48
"""These get saliency overlays, so they stay first among the pictures."""


class Edit(NamedTuple):
    """One edit of the stress test: its name in a sentence, and its amount at each strength."""

    title: str
    amounts: tuple[float, float, float]
    amount_form: str


EDITS = {
    "darkness": Edit("darkness", (0.5, 0.25, 0.125), "{:.0%} of the brightness"),
    "glare": Edit("glare", (0.4, 0.7, 0.95), "{:.0%} white at its centre"),
    "blur": Edit("blur", (0.005, 0.01, 0.02), "a deviation of {:.1%} of the side"),
    "motion": Edit("motion blur", (0.03, 0.06, 0.1), "a streak of {:.0%} of the side"),
    "noise": Edit("noise", (0.03, 0.06, 0.12), "a deviation of {:.0%} of white"),
    "jpeg": Edit("JPEG loss", (30, 15, 7), "quality {}"),
    "low_resolution": Edit("low resolution", (0.5, 0.3, 0.18), "{:.0%} of the width"),
    "colour_cast": Edit("a colour cast", (0.1, 0.2, 0.35), "red and blue moved by {:.0%}"),
    "occlusion": Edit("occlusion", (0.05, 0.12, 0.25), "{:.0%} of the area covered"),
}
"""Stored audits hold places in this order, so a new edit goes last."""


@dataclass(frozen=True, kw_only=True)
class TaggerSpec:
    """All that is needed to run a tagger again."""

    name: str
    model: str
    model_sha256: str
    spec: ModelSpec
    unsure_below: float
    """An image whose likeliest level has a lower probability is ``missing``."""
    assumed: tuple[str, ...] = ()
    """Which of ``classes`` and ``preprocess`` nothing stated or showed."""


@dataclass(frozen=True)
class TaggedPhoto:
    """One image that shows what a tagger means by a level."""

    row: int
    file: str
    class_: str


@dataclass(frozen=True, kw_only=True)
class TagLevel:
    """What a tagger did with one level."""

    name: str
    n: int
    """The rows that it gave this level."""
    samples: tuple[TaggedPhoto, ...]
    """Drawn at random from those."""
    checked: int
    """The rows that have this level in the metadata, and of which it was sure."""
    error: Estimate
    """The share of those that it gave another."""


@dataclass(frozen=True, kw_only=True)
class Tagging:
    """A model-labelled attribute."""

    tagger: TaggerSpec
    levels: tuple[TagLevel, ...]
    """The rows of which it was unsure come last, as ``missing``."""
    labelled: int
    """The rows that the metadata labels. They keep that label."""
    checked: int
    """Those of them of which the tagger was sure."""
    error: Estimate


@dataclass(frozen=True, eq=False)
class Trials:
    """The stress test. Each array has an entry for every edited image."""

    rows: Ints
    edits: Ints
    """Indices into ``EDITS``."""
    strengths: Ints
    weights: Floats
    """The inverse of its chance of being sampled, up to a factor."""
    y_pred: Ints
    scores: Floats
    """With two classes, their probabilities. Otherwise it has no columns."""

    @classmethod
    def joined(cls, parts: Sequence["Trials"]) -> "Trials":
        return cls(*map(np.concatenate, zip(*(vars(each).values() for each in parts), strict=True)))


@dataclass(frozen=True)
class _Header:
    taggings: tuple[Tagging, ...] = ()
    everyday: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Conditions(_Header):
    """The content of ``conditions.npz``. It is false for an audit that has none."""

    looks: Ints = field(default_factory=lambda: np.zeros((0, 0), np.uint8))
    """(N, few) each row's best matches among the ``everyday`` conditions."""
    trials: Trials | None = None

    def __bool__(self) -> bool:
        return bool(self.taggings or self.trials)

    def with_samples(self, rows: Sequence[int]) -> list[int]:
        """Add the taggers' sample photos to the mistakes that get a picture."""
        levels = (level for each in self.taggings for level in each.levels)
        samples = [photo.row for level in levels for photo in level.samples]
        return list(dict.fromkeys([*rows[:_FIRST_MISTAKES], *samples, *rows[_FIRST_MISTAKES:]]))

    def at_threshold(self, positive: int, threshold: float) -> "Conditions":
        """Return it with the class ``positive`` of two predicted from that score."""
        if self.trials is None:
            return self
        scores = self.trials.scores[:, positive]
        y_pred = np.where(scores >= scores.dtype.type(threshold), positive, 1 - positive)
        y_pred[~np.isfinite(scores)] = NO_PREDICTION
        return replace(self, trials=replace(self.trials, y_pred=y_pred))

    def to_bytes(self) -> bytes:
        """Return the file's content."""
        header = to_plain(_Header(self.taggings, self.everyday))
        trials = vars(self.trials) if self.trials else {}
        return Measurements(header, {"looks": self.looks, **trials}).to_bytes()

    @classmethod
    def read(cls, path: Path) -> "Conditions":
        """Read the file."""
        stored = Measurements.read(path)
        header = from_plain(_Header, stored.settings, source=path, remedy="Run the audit again.")
        arrays = (stored.arrays[each.name] for each in fields(Trials))
        trials = Trials(*arrays) if "rows" in stored.arrays else None
        return cls(header.taggings, header.everyday, stored.arrays["looks"], trials)


NO_CONDITIONS = Conditions()
