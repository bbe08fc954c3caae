"""How much less related rows (one person, one camera) say than independent ones.

Kish's design effect for a set of rows is 1 + (m − 1)ρ, where m is the size of the average row's
cluster within the set and ρ the correlation between two rows of one cluster. Dividing counts by
it gives the effective counts that every interval and test then uses.
"""

from dataclasses import dataclass

import numpy as np

from ifef.core.arrays import Floats, Ints
from ifef.core.evidence.columns import MISSING
from ifef.core.evidence.predictions import Predictions
from ifef.stats.intervals import ratio


@dataclass(frozen=True, eq=False)
class Clustering:
    """Each row's cluster, and ρ. With no clusters, rows are independent."""

    clusters: Ints | None = None
    correlation: float = 0.0

    @classmethod
    def fit(cls, clusters: Ints | None, outcomes: Floats, cells: Ints) -> "Clustering":
        """Estimate ρ for ``outcomes``, after removing each cell's mean."""
        if clusters is None:
            return cls()
        cells = np.unique(cells, return_inverse=True)[1]
        residuals = outcomes - (np.bincount(cells, outcomes) / np.bincount(cells))[cells]
        if not residuals.any():
            # Nothing shows that a cluster's rows can differ, so each cluster counts once.
            return cls(clusters, 1.0)
        # Pairs miss what a cell's mean absorbed, and the nested estimate misses clusters that span
        # cells. Each errs low where it is blind, so take the larger.
        found = max(_from_pairs(clusters, residuals), _nested(clusters, residuals, cells))
        return cls(clusters, float(np.clip(found, 0, 1)))

    def effects(self, index: Ints, size: int) -> Floats:
        """Return the design effect of each of ``size`` sets; ``index`` gives each row's set."""
        if self.clusters is None:
            return np.ones(size)
        return 1 + (_cluster_sizes(self.clusters, index, size) - 1) * self.correlation

    def take(self, rows: Ints) -> "Clustering":
        """Return the clustering of some rows, with the same ρ."""
        return Clustering(None if self.clusters is None else self.clusters[rows], self.correlation)

    def overall(self) -> float:
        """Return the design effect of all rows together."""
        if self.clusters is None:
            return 1.0
        return float(self.effects(np.zeros_like(self.clusters), 1)[0])


def cluster_codes(predictions: Predictions, column: str | None) -> Ints | None:
    """Number the clusters that a column marks. A row with no value is a cluster of its own."""
    if column is None:
        return None
    if column in predictions.scores:
        return np.unique(predictions.scores[column], return_inverse=True, equal_nan=False)[1]
    levels = predictions.attribute(column)
    alone = levels.has(MISSING)
    codes = np.where(alone, len(levels.levels) + np.arange(len(levels)), levels.codes)
    return np.unique(codes, return_inverse=True)[1]


def _blocks(clusters: Ints, index: Ints) -> tuple[Ints, Ints, Ints]:
    """Split clusters by set. Return each block's set and size, and each row's block."""
    width = int(clusters.max()) + 1
    keys, block, sizes = np.unique(
        index.astype(np.int64) * width + clusters, return_inverse=True, return_counts=True
    )
    return keys // width, sizes, block


def _cluster_sizes(clusters: Ints, index: Ints, size: int) -> Floats:
    sets, sizes, _ = _blocks(clusters, index)
    return ratio(np.bincount(sets, sizes**2, size), np.bincount(sets, sizes, size), otherwise=1)


def _from_pairs(clusters: Ints, residuals: Floats) -> float:
    sizes = np.bincount(clusters)
    pairs = np.sum(sizes * (sizes - 1))
    products = np.sum(np.bincount(clusters, residuals) ** 2) - np.sum(residuals**2)
    return float(products / pairs / np.mean(residuals**2)) if pairs else 0.0


def _nested(clusters: Ints, residuals: Floats, cells: Ints) -> float:
    """Return the analysis-of-variance estimate for clusters within cells."""
    _, sizes, block = _blocks(clusters, cells)
    rows, count = len(cells), int(cells.max()) + 1
    if len(sizes) == rows:
        return 0.0
    if len(sizes) == count:
        return 1.0
    spread = residuals - (np.bincount(block, residuals) / sizes)[block]
    within = np.sum(spread**2) / (rows - len(sizes))
    absorbed = np.sum(_cluster_sizes(clusters, cells, count) - 1)
    total = (np.sum(residuals**2) - within * absorbed) / (rows - count - absorbed)
    return float(1 - within / total) if total > 0 else 0.0
