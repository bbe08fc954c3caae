"""The counts that notions share, and the draws that show what noise alone does to them.

Arrays are by group (G) or subgroup (F) and then by class, and draws add a last axis. Every default
notion works on these counts, so only the counting grows with the number of rows.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from ifef.audit.cells.groups import group_rows
from ifef.audit.notions.families import Family
from ifef.audit.notions.notion import NotionSettings
from ifef.core.arrays import Floats, Ints
from ifef.core.evidence.predictions import Predictions
from ifef.core.parallel import slices
from ifef.stats.intervals import ALPHA, ratio
from ifef.stats.probabilities import BINS, probability_bins, scored_rows

Rate: TypeAlias = Literal["label", "selection", "true_positive", "false_positive", "accuracy"]

ENOUGH_DRAWS = 19
"""With fewer draws, beating them all is no surprise, though their mean is still worth showing."""
_MOST_DRAWS = 199
_LARGEST_TABLE = 20_000_000
_CHUNK = 1 << 18


class UndefinedError(Exception):
    """A notion has no value on this table. The message is the reason, as a sentence."""


@dataclass(frozen=True, eq=False)
class Events:
    """``hits`` out of ``totals`` by subgroup and class, and hits drawn at one rate for all."""

    hits: Floats
    totals: Floats
    drawn: Floats


@dataclass(frozen=True, eq=False)
class Binned:
    """(G, C, BINS) sums over the rows whose probability of a class lies in each bin."""

    rows: Floats
    probability: Floats
    positives: Floats


def count_draws(size: int) -> int:
    """Return how many draws of ``size`` numbers each to take, or refuse a table too large."""
    if size > _LARGEST_TABLE:
        raise UndefinedError("There are too many groups and classes; name fewer attributes.")
    # The largest of very many numbers hardly varies, so a few draws give its mean.
    affordable = max(1, 4_000_000 // size)
    return min(_MOST_DRAWS, max(ENOUGH_DRAWS, 400_000 // size), affordable)


def design_effect(relatives: Floats, rows: Floats) -> Floats:
    """Return how many rows count as one: the size of the average row's cluster, or 1 for none."""
    return ratio(relatives, rows, otherwise=1)


class Study:
    """A table, its groups, and the C classes that are measured."""

    def __init__(
        self,
        predictions: Predictions,
        by: Sequence[str],
        *,
        class_: int | None = None,
        settings: NotionSettings | None = None,
        seed: int = 0,
        alpha: float = ALPHA,
        cluster: Ints | None = None,
    ) -> None:
        self.predictions = predictions
        self.groups = group_rows(predictions, by)
        self.settings = settings or NotionSettings()
        self.seed, self.alpha, self._cluster = seed, alpha, cluster
        count = len(predictions.classes)
        occurs = np.bincount(predictions.y_true, minlength=count) > 0
        self.held = np.flatnonzero(occurs | (count == 2))
        """The classes that the data holds. Both classes of a binary table count."""
        self.classes = self.held if class_ is None else np.array([class_])
        self._events: dict[tuple[Rate, Family], Events] = {}

    def family(self, name: str, *, everyone: bool = False) -> Family:
        """Return a family of subgroups over these groups."""
        return Family(name, self.groups.attributes, self.groups.levels, everyone)

    def rng(self, purpose: str) -> np.random.Generator:
        """Return a stream of its own, so that no notion's draws depend on which others ran."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode())])

    @cached_property
    def sizes(self) -> Floats:
        """(G,) the rows in each group."""
        return np.bincount(self.groups.index, minlength=len(self.groups)).astype(np.float64)

    @cached_property
    def relatives(self) -> Floats:
        """(G,) the sum over each group's rows of the size of the row's cluster."""
        if self._cluster is None:
            return self.sizes
        _, cluster, sizes = np.unique(self._cluster, return_inverse=True, return_counts=True)
        return np.asarray(np.bincount(self.groups.index, sizes[cluster], len(self.groups)), float)

    @property
    def overall_effect(self) -> float:
        """The design effect of all rows together."""
        return float(design_effect(self.relatives.sum(), self.sizes.sum()))

    def effects(self, family: Family) -> Floats:
        """Return (F, 1) the design effect of each subgroup."""
        return design_effect(family.sum(self.relatives), family.sum(self.sizes))[:, None]

    @cached_property
    def scored(self) -> tuple[Ints, Ints, Floats]:
        """The group, true class and probabilities of each row that has them."""
        table = self.predictions
        assert table.probabilities is not None
        known = scored_rows(table)
        if not known.any():
            raise UndefinedError("No row has probabilities.")
        rows = slice(None) if known.all() else known
        return self.groups.index[rows], table.y_true[rows], table.probabilities[rows]

    def counts(self, rate: Rate) -> tuple[Floats, Floats]:
        """Return a rate's hits and totals by group: (G, C), or (G, 1) for accuracy."""
        sizes = self.sizes[:, None]
        if rate == "accuracy":
            hits = np.bincount(self.groups.index[self.predictions.correct], minlength=len(sizes))
            return hits[:, None].astype(np.float64), sizes
        labelled, selected, found = self._confusion
        everyone = np.broadcast_to(sizes, labelled.shape)
        return {
            "label": (labelled, everyone),
            "selection": (selected, everyone),
            "true_positive": (found, labelled),
            "false_positive": (selected - found, sizes - labelled),
        }[rate]

    def events(self, rate: Rate, family: Family) -> Events:
        """Return a rate's counts by subgroup, with draws."""
        if (rate, family) not in self._events:
            draws = count_draws(len(family) * len(self.classes))
            hits, totals = self.counts(rate)
            drawn = self._draw(rate, draws)
            self._events[rate, family] = Events(*map(family.sum, (hits, totals, drawn)))
        return self._events[rate, family]

    def binomial(self, totals: Floats, rates: Floats, draws: int, purpose: str) -> Floats:
        """Draw hits by group. Related rows vary as fewer independent ones would, scaled up."""
        effects = design_effect(self.relatives, self.sizes).reshape(-1, *[1] * (totals.ndim - 1))
        units = np.ceil(totals / effects).astype(np.int64)[..., None]
        chances = np.clip(np.nan_to_num(rates), 0, 1)[..., None]
        hits = self.rng(purpose).binomial(units, chances, size=(*totals.shape, draws))
        return np.asarray(hits * (totals[..., None] / np.maximum(units, 1)))

    @cached_property
    def binned(self) -> Binned:
        """Rows, probabilities and true labels, summed by group, class and bin of probability."""
        group, y_true, probabilities = self.scored
        shape = (len(self.groups), len(self.classes), BINS)
        size = int(np.prod(shape))
        rows, total, positives = np.zeros((3, size))
        offsets = np.arange(len(self.classes)) * BINS
        step = max(1, max(_CHUNK, size) // len(self.classes))
        for part in slices(len(group), step):
            p = probabilities[part].take(self.classes, axis=1)
            slots = probability_bins(p) + (group[part, None] * (shape[1] * BINS) + offsets)
            rows += np.bincount(slots.ravel(), minlength=size)
            total += np.bincount(slots.ravel(), p.ravel(), minlength=size)
            positives += np.bincount(slots[y_true[part, None] == self.classes], minlength=size)
        return Binned(rows.reshape(shape), total.reshape(shape), positives.reshape(shape))

    @cached_property
    def _confusion(self) -> tuple[Floats, Floats, Floats]:
        """(G, C) rows labelled as each class, predicted as it, and both."""
        table, count = self.predictions, len(self.classes)
        # One spare column takes the other classes, and NO_PREDICTION, which indexes the last.
        column = np.full(len(table.classes) + 1, count)
        column[self.classes] = np.arange(count)
        base = self.groups.index * (count + 1)
        labelled = base + column[table.y_true]
        size = len(self.groups) * (count + 1)
        true, selected, found = (
            np.bincount(slots, minlength=size).reshape(-1, count + 1)[:, :count].astype(np.float64)
            for slots in (labelled, base + column[table.y_pred], labelled[table.correct])
        )
        return true, selected, found

    def _draw(self, rate: Rate, draws: int) -> Floats:
        hits, totals = self.counts(rate)
        mirrored = len(self.classes) == len(self.predictions.classes) == 2
        if mirrored and rate == "false_positive":
            # One class's false positives are the other's misses, not a second chance to differ.
            return totals[..., None] - self._draw("true_positive", draws)[:, ::-1]
        drawn = self.binomial(totals, ratio(hits.sum(axis=0), totals.sum(axis=0)), draws, rate)
        if mirrored and rate in ("label", "selection"):
            drawn[:, 0] = totals[:, :1] - drawn[:, 1]
        return drawn
