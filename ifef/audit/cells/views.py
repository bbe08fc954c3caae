"""Views: the audit's counts by each attribute alone, by each pair, and by all of them."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from ifef.audit.cells.counts import CellCounts, Counts
from ifef.audit.cells.groups import Grid
from ifef.core.arrays import Bools, Floats, Ints
from ifef.core.evidence.columns import MISSING
from ifef.stats.design_effect import Clustering
from ifef.stats.intervals import ratio

COMMON = 0.02
"""A test set would need tens of thousands of rows to clear rarer groups, and would never pass."""


@dataclass(frozen=True, eq=False, kw_only=True)
class View(Counts):
    """The counts by some of the attributes. The rows of exempt cells are not in them."""

    group_of: Ints
    """For each group of the full cross, its group here."""
    among: Ints
    weight: float
    """This view's part of an error rate that the views share."""

    @property
    def group_n(self) -> Ints:
        """(K, G) the rows, of any class, that each entry of ``predicted`` is a part of."""
        return self.among

    @cached_property
    def cell_of(self) -> Ints:
        """For each cell of the full cross, its cell here. Index it with ``CellCounts.index``."""
        return (np.arange(len(self.classes))[:, None] * len(self.groups) + self.group_of).ravel()

    def add_up(self, table: Ints) -> Ints:
        """Turn a (K, G) table of the full cross into one of this view."""
        sums = np.bincount(self.cell_of, table.ravel(), self.n.size)
        return sums.astype(np.int64).reshape(self.n.shape)

    def to_clear(self, min_share: float) -> Bools:
        """(G,) the groups that a pass needs proof for.

        Those are all the levels of one attribute, and the crossed groups that hold ``min_share``
        of the rows. The level ``missing`` must hold that share too.
        """
        sizes = self.among.max(axis=0)
        common: Bools = sizes >= min_share * sizes.sum()
        if len(self.groups.levels) == 1:
            common |= np.array(self.groups.levels[0]) != MISSING
        return common & self.judged.any(axis=0)

    def with_more(self, extra: Ints, correct: Ints, predicted: Ints, judged: Bools) -> "View":
        """Add independent rows, as (K, G) tables of the full cross, to its ``judged`` cells."""
        added = self.add_up(extra * judged)
        n, everyone = self.n + added, np.bincount(self.group_of, extra.sum(axis=0))
        before = self.among.max(axis=0)

        def diluted(effect: Floats, rows: Ints, more: Ints | Floats) -> Floats:
            return ratio(rows + more, rows / effect + more, otherwise=1)

        return replace(
            self,
            n=n,
            hits=self.hits + self.add_up(correct * judged),
            predicted=self.predicted + self.add_up(predicted * judged),
            among=self.among + self.add_up(extra.sum(axis=0) * judged),
            cell_effect=diluted(self.cell_effect, self.n, added),
            group_effect=diluted(self.group_effect, before, everyone),
            selection_effect=diluted(self.selection_effect, before, everyone),
        )


def view_names(by: Sequence[str]) -> list[tuple[str, ...]]:
    """Return each view's attributes, the coarsest first and the full cross last.

    >>> ["+".join(view) for view in view_names("abc")]
    ['a', 'b', 'c', 'a+b', 'a+c', 'b+c', 'a+b+c']
    """
    return list(dict.fromkeys([*combinations(by, 1), *combinations(by, 2), tuple(by)]))


def count_views(
    counts: CellCounts, names: Sequence[Sequence[str]] | None = None
) -> tuple[View, ...]:
    """Count these views, by default all.

    Single attributes, pairs and the full cross get equal parts of the weight, so that the many
    fine views of a long ``--by`` do not drown the few coarse ones.
    """
    names = view_names(counts.groups.attributes) if names is None else names
    alike = Counter(map(len, names))
    return tuple(_count(counts, each, 1 / len(alike) / alike[len(each)]) for each in names)


def _count(counts: CellCounts, attributes: Sequence[str], weight: float) -> View:
    full = counts.groups
    axes = [axis for axis, name in enumerate(full.attributes) if name in attributes]
    grid = Grid(tuple(full.attributes[a] for a in axes), tuple(full.levels[a] for a in axes))
    group_of = np.zeros(len(full), dtype=np.int64)
    for axis in axes:
        level = np.unravel_index(np.arange(len(full)), full.shape)[axis]
        group_of = group_of * full.shape[axis] + level
    shape = (len(counts.classes), len(grid))
    others = tuple(1 + axis for axis in range(len(full.shape)) if axis not in axes)

    def add_up(table: Ints | Bools) -> Ints:
        kept = (table * counts.judged).reshape(shape[0], *full.shape)
        return np.asarray(kept.sum(axis=others, dtype=np.int64)).reshape(shape)

    cell_effect: Floats = np.ones(shape)
    group_effect = selection_effect = cell_effect[0]
    if not others:
        cell_effect, group_effect = counts.cell_effect, counts.group_effect
        selection_effect = counts.selection_effect
    elif counts.clustering.clusters is not None:
        group = group_of[full.index]
        cell = counts.index // len(full) * len(grid) + group
        cell_effect = counts.clustering.effects(cell, cell_effect.size).reshape(shape)
        group_effect = counts.clustering.effects(group, len(grid))
        selection_effect = Clustering(counts.clustering.clusters, 1.0).effects(group, len(grid))
    return View(
        classes=counts.classes,
        groups=grid,
        n=add_up(counts.n),
        hits=add_up(counts.hits),
        predicted=add_up(counts.predicted),
        judged=add_up(counts.judged) > 0,
        cell_effect=cell_effect,
        group_effect=group_effect,
        selection_effect=selection_effect,
        detects=counts.detects,
        group_of=group_of,
        among=add_up(counts.group_n),
        weight=weight,
    )
