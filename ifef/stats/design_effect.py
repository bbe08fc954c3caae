"""How much less related rows (one person, one camera) say than independent ones.

Kish's design effect for a set of rows is 1 + (m − 1)ρ, where m is the size of the average row's
cluster within the set and ρ the correlation between two rows of one cluster. Dividing counts by
it gives the effective counts that every interval and test then uses. One site may send video
frames and another unrelated photos, so each set has its own ρ.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from ifef.core.arrays import Floats, Ints
from ifef.core.evidence.columns import MISSING
from ifef.core.evidence.predictions import Predictions
from ifef.stats.intervals import ratio, z_score

_POOLED_WORTH = 10
"""The whole table's ρ counts as this many clusters in a set whose own estimate is lower."""
_TAIL = 0.01
"""Where Student's t is matched. Tests that are corrected for their number go beyond 2.5%."""


@dataclass(frozen=True, eq=False)
class Clustering:
    """Each row's cluster and outcome. With no clusters, rows are independent."""

    clusters: Ints | None = None
    correlation: float = 0.0
    """ρ over the whole table. With no outcomes, every set is given it."""
    outcomes: Floats | None = None

    @classmethod
    def fit(cls, clusters: Ints | None, outcomes: Floats, cells: Ints) -> "Clustering":
        """Estimate ρ for ``outcomes`` (0 or 1, or a change in that), less each cell's mean."""
        if clusters is None:
            return cls()
        cells = np.unique(cells, return_inverse=True)[1]
        residuals = outcomes - (np.bincount(cells, outcomes) / np.bincount(cells))[cells]
        if not residuals.any():
            # Nothing shows that a cluster's rows can differ, so each cluster counts once.
            return cls(clusters, 1.0, outcomes)
        # Pairs miss what a cell's mean absorbed, and the nested estimate misses clusters that span
        # cells. Each errs low where it is blind, so take the larger.
        found = max(_from_pairs(clusters, residuals), _nested(clusters, residuals, cells))
        return cls(clusters, float(np.clip(found, 0, 1)), outcomes)

    def effects(self, index: Ints, size: int) -> Floats:
        """Return the design effect of each of ``size`` sets; ``index`` gives each row's set.

        It lies between 1 and m. Few clusters give a rough ρ, which Korn and Graubard's (1998)
        factor allows for: it widens a normal interval to Student's.
        """
        if self.clusters is None:
            return np.ones(size)
        sets, sizes, block = _blocks(self.clusters, index)
        rows = np.bincount(sets, sizes, size)
        m = ratio(np.bincount(sets, sizes**2, size), rows, otherwise=1)
        if self.outcomes is None:
            return 1 + (m - 1) * self.correlation
        residuals = self.outcomes - ratio(np.bincount(index, self.outcomes, size), rows)[index]
        # The set's mean has absorbed a share of each cluster's total (Bell and McCaffrey 2002).
        totals = ratio(np.bincount(block, residuals) ** 2, 1 - sizes / rows[sets], otherwise=0)
        # One more error, shared by its whole cluster, stands for what few errors cannot rule out.
        found = (np.bincount(sets, totals, size) + m) / (np.bincount(index, residuals**2, size) + 1)
        freedom = np.maximum(rows / m - 1, 0.1)
        shortfall = np.maximum(1 + (m - 1) * self.correlation - found, 0)
        found = np.maximum(found + shortfall * _POOLED_WORTH / (_POOLED_WORTH + freedom), 1)
        return np.asarray(np.minimum(found * (stdtrit(freedom, _TAIL) / z_score(_TAIL)) ** 2, m))

    def take(self, rows: Ints) -> "Clustering":
        """Return the clustering of some rows."""
        if self.clusters is None:
            return self
        outcomes = None if self.outcomes is None else self.outcomes[rows]
        return Clustering(self.clusters[rows], self.correlation, outcomes)

    def overall(self) -> float:
        """Return the design effect of all rows together."""
        if self.clusters is None:
            return 1.0
        return float(self.effects(np.zeros_like(self.clusters), 1)[0])


def cluster_codes(predictions: Predictions, column: str | None) -> Ints | None:
    """Number the clusters that a column marks, or with ``file``, the rows of each file.

    A row with no value is a cluster of its own or, if it is an object, one with its photo's others.
    """
    if column is None:
        return None
    by_file = column == "file" and column not in (*predictions.attributes, *predictions.scores)
    own = np.arange(len(predictions))
    if predictions.files is not None and (by_file or predictions.boxes is not None):
        own = np.unique(predictions.files, return_inverse=True)[1]
        if by_file:
            return own
    codes: Ints
    if column in predictions.scores:
        values = predictions.scores[column]
        codes, alone = np.unique(values, return_inverse=True)[1], np.isnan(values)
    else:
        levels = predictions.attribute(column)
        codes, alone = levels.codes, levels.has(MISSING)
    return np.unique(np.where(alone, codes.max(initial=0) + 1 + own, codes), return_inverse=True)[1]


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
