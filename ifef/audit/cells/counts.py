"""The counts of every cell, from which all rates and gaps follow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ifef.audit.cells.groups import Grid, Groups, cell_name, group_name, group_rows
from ifef.core.arrays import Bools, Floats, Ints
from ifef.core.errors import InputError
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import NO_PREDICTION, Predictions
from ifef.stats.design_effect import Clustering, cluster_codes

FEW_IMAGES = 30
"""Below this, a cell's interval is some 25 points wide at usual accuracies."""
RIGHT, FOUND = "right", "found"
NOT_FOR_DETECTORS = "it does not apply to a detector, whose false alarms are no rows"


@dataclass(frozen=True, eq=False, kw_only=True)
class Counts:
    """(K, G) tables over the K classes that the data holds and the G groups."""

    classes: tuple[str, ...]
    groups: Grid
    n: Ints
    hits: Ints
    predicted: Ints
    """The rows of group g that were predicted as class k, rightly or not."""
    judged: Bools
    """False for a cell that a policy exempts."""
    cell_effect: Floats
    """(K, G) design effects, 1 for independent rows."""
    group_effect: Floats
    """(G,) design effects."""
    selection_effect: Floats
    """(G,) design effects for what is predicted, in which each cluster counts once."""
    detects: bool = False
    """Whether the rows are a detector's objects. ``predicted`` then lacks its false alarms."""

    @property
    def hit(self) -> str:
        """What ``hits`` are called in sentences."""
        return FOUND if self.detects else RIGHT

    @cached_property
    def group_names(self) -> list[dict[str, str]]:
        """Each group as ``{attribute: level}``."""
        return self.groups.names()

    @property
    def group_n(self) -> Ints:
        """(K, G) the rows, of any class, that each entry of ``predicted`` is a part of."""
        return np.broadcast_to(self.n.sum(axis=0), self.n.shape)

    @cached_property
    def few_images(self) -> Bools:
        """(K, G) the cells that are too small to judge alone."""
        return self.n / self.cell_effect < FEW_IMAGES

    def name_group(self, group: int) -> str:
        """Return a group's name for sentences."""
        return group_name(self.group_names[group])

    def name_cell(self, cell: int) -> str:
        """Return the name of the cell with this flat index."""
        k, g = divmod(cell, len(self.groups))
        return cell_name(self.classes[k], self.group_names[g])

    def effective(self, *, pooled: bool = False) -> tuple[Floats, Floats]:
        """Return the hits and sizes to test with: exempt cells emptied, related rows discounted.

        ``pooled`` is for statistics that add up a group's classes, which clusters may span.
        """
        weight = self.judged / (self.group_effect if pooled else self.cell_effect)
        return self.hits * weight, self.n * weight

    def exempting(self, exempt: Bools) -> Self:
        """Return the same counts with these cells left out of every gap."""
        return replace(self, judged=self.judged & ~exempt)

    def unexempted(self) -> Self:
        """Return the same counts with every cell judged."""
        return replace(self, judged=np.ones_like(self.judged))


@dataclass(frozen=True, eq=False, kw_only=True)
class CellCounts(Counts):
    """The counts of the full cross of an audit's attributes, and where each row went."""

    groups: Groups
    index: Ints
    """(N,) each row's cell, ``k * G + g``."""
    unscored: Ints
    """Rows with no finite scores. They are in ``n``, as errors."""
    clustering: Clustering

    @cached_property
    def class_effect(self) -> Floats:
        """(K,) design effects."""
        if self.clustering.clusters is None:
            return np.ones(len(self.classes))
        return self.clustering.effects(self.index // len(self.groups), len(self.classes))


def count_cells(
    predictions: Predictions, by: Sequence[str], *, clusters: Ints | None = None
) -> CellCounts:
    """Count each cell's rows. A class that the data lacks forms no cells."""
    if len(predictions) == 0:
        raise InputError("There are no rows to audit.", "Check that the data holds labelled rows.")
    groups = group_rows(predictions, by)
    held = np.bincount(predictions.y_true, minlength=len(predictions.classes)) > 0
    shape = (int(held.sum()), len(groups))
    # The extra entry lets NO_PREDICTION, which is -1, index as a class that is not held.
    position = np.append(np.where(held, np.cumsum(held) - 1, -1), -1)
    index = groups.cells(position[predictions.y_true])
    guessed = position[predictions.y_pred]

    def tally(cells: Ints) -> Ints:
        return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape)

    detects = predictions.boxes is not None
    clustering = Clustering.fit(clusters, predictions.correct.astype(np.float32), index)
    return CellCounts(
        classes=tuple(name for name, kept in zip(predictions.classes, held, strict=True) if kept),
        groups=groups,
        index=index,
        n=tally(index),
        hits=tally(index[predictions.correct]),
        predicted=tally(groups.cells(guessed)[guessed >= 0]),
        unscored=tally(index[predictions.y_pred == NO_PREDICTION]) * (not detects),
        detects=detects,
        judged=np.ones(shape, dtype=bool),
        clustering=clustering,
        cell_effect=clustering.effects(index, shape[0] * shape[1]).reshape(shape),
        group_effect=clustering.effects(groups.index, shape[1]),
        selection_effect=Clustering(clusters, 1.0).effects(groups.index, shape[1]),
    )


def count_evidence(evidence: Evidence) -> CellCounts:
    """Count the cells of an audit, by its own attributes and clusters."""
    clusters = cluster_codes(evidence.predictions, evidence.cluster)
    return count_cells(evidence.predictions, evidence.by, clusters=clusters)
