"""Choosing the images to explain, and naming them afterwards."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ifef.audit.cells.groups import group_rows
from ifef.core.arrays import Bools, Ints, ranks_within
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import Predictions
from ifef.stats.design_effect import cluster_codes

CAP_IN_CELLS = 25
"""The whole sample holds at most this many cells' worth of images."""
_LEAST_A_CELL = 4
"""Spread thinner than this, a sample could compare nothing within a class."""
_LEAST_CLASSES = 10
_CLASSES_LISTED = 20
_CELLS_LISTED = 80


def cell_numbers(predictions: Predictions, by: Sequence[str]) -> Ints:
    """Return each row's cell, numbered as ``Groups.cells`` describes."""
    return group_rows(predictions, by).cells(predictions.y_true)


def light(predictions: Predictions, level: str) -> Bools:
    """Return the rows whose ``lighting`` is ``low``, or ``high``."""
    lighting = predictions.attributes.get("lighting")
    return np.zeros(len(predictions), dtype=bool) if lighting is None else lighting.has(level)


def sample_rows(
    predictions: Predictions, by: Sequence[str], *, per_cell: int, rng: np.random.Generator
) -> Ints:
    """Draw up to ``per_cell`` rows from each cell, blind to what the model predicted.

    Rows come a round at a time, one from each cell, so any leading part is an even sample too.
    Where the cap would leave too few in each cell, a random set of classes is drawn first.
    """
    cap = CAP_IN_CELLS * per_cell
    rows = rng.permutation(len(predictions))
    ranks = ranks_within(cell_numbers(predictions, by)[rows])
    labels = predictions.y_true[rows]
    classes = rng.permutation(np.unique(labels))
    needs = np.bincount(labels, ranks < min(per_cell, _LEAST_A_CELL))[classes]
    chosen = classes[: max(_LEAST_CLASSES, np.count_nonzero(np.cumsum(needs) <= cap))]
    kept = (ranks < per_cell) & np.isin(labels, chosen)
    return rows[kept][np.argsort(ranks[kept], kind="stable")][:cap]


@dataclass(frozen=True, eq=False)
class SampledRows:
    """Some rows of an audit. Each array has one value a sampled row."""

    evidence: Evidence
    rows: Ints
    labels: Ints
    cells: Ints
    cell_sizes: Ints
    """The size of each row's cell in the whole audit."""
    clusters: Ints | None

    @classmethod
    def whole(cls, evidence: Evidence) -> "SampledRows":
        """Describe every row, to ``take`` samples from."""
        table = evidence.predictions
        cells = cell_numbers(table, evidence.by)
        clusters = cluster_codes(table, evidence.cluster)
        sizes = np.bincount(cells)[cells]
        return cls(evidence, np.arange(len(table)), table.y_true, cells, sizes, clusters)

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, chosen: Ints | Bools) -> "SampledRows":
        """Return a part of this sample."""
        clusters = None if self.clusters is None else self.clusters[chosen]
        columns = (self.rows, self.labels, self.cells, self.cell_sizes)
        rows, labels, cells, sizes = (column[chosen] for column in columns)
        return SampledRows(self.evidence, rows, labels, cells, sizes, clusters)

    @property
    def units(self) -> Ints:
        """Numbers the independent units from 0: clusters, or else images."""
        if self.clusters is None:
            return np.arange(len(self))
        return np.unique(self.clusters, return_inverse=True)[1]

    def light(self, level: str) -> Bools:
        """Return which sampled rows are in ``low``, or in ``high``, light."""
        return light(self.evidence.predictions, level)[self.rows]

    def by_class(self) -> Iterator[tuple[str, Bools]]:
        """Yield the best sampled classes and their members. No outcome affects the choice."""
        for label in _commonest(self.labels, _CLASSES_LISTED):
            yield self.evidence.predictions.classes[label], self.labels == label

    def by_cell(self) -> Iterator[tuple[str, dict[str, str], Bools]]:
        """Yield the class, group and members of the best sampled cells of those classes."""
        table = self.evidence.predictions
        names = group_rows(table, self.evidence.by).names()
        listed = np.isin(self.labels, _commonest(self.labels, _CLASSES_LISTED))
        for cell in _commonest(self.cells[listed], _CELLS_LISTED):
            label, group = divmod(cell, len(names))
            yield table.classes[label], names[group], self.cells == cell


def _commonest(values: Ints, most: int) -> list[int]:
    kinds, counts = np.unique(values, return_counts=True)
    return sorted(kinds[np.argsort(-counts, kind="stable")[:most]].tolist())
