"""The shared rows of two audits, divided by class and by every view."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np

from ifef.audit.cells.counts import CellCounts, count_evidence
from ifef.audit.cells.groups import cell_name, group_name, group_rows
from ifef.audit.cells.views import view_names
from ifef.audit.compare.row_matching import Pairing, pair_rows
from ifef.core.arrays import Bools, Ints
from ifef.core.evidence.evidence import Evidence
from ifef.core.formatting import counted
from ifef.stats.design_effect import Clustering, cluster_codes
from ifef.stats.paired import Flips

MOST_UNMATCHED = 0.02
"""The share of rows that may differ from the baseline's before a drop is no longer ruled out."""
_MOST_UNMATCHED_OF_A_SUBGROUP = 0.2
"""Beyond the share that the whole audit lost."""
_FEW_UNMATCHED = 5


@dataclass(frozen=True, eq=False)
class Partition:
    """Cells merged into subgroups: by some of the attributes, with or without the class."""

    classes: tuple[str, ...] | None
    levels: dict[str, tuple[str, ...]]
    of_cell: Ints
    """(K × G,) each cell's subgroup."""

    def __len__(self) -> int:
        return int(self.of_cell[-1]) + 1

    @cached_property
    def every(self) -> list[tuple[str | None, dict[str, str]]]:
        """Each subgroup's class and levels."""
        groups = [dict(zip(self.levels, g, strict=True)) for g in product(*self.levels.values())]
        return list(product(self.classes or (None,), groups))

    def name(self, subgroup: int) -> str:
        """Return a subgroup's name for sentences."""
        return subgroup_name(*self.every[subgroup])


def subgroup_name(class_: str | None, group: dict[str, str]) -> str:
    """Name a cell, a class, a group, or all rows.

    >>> subgroup_name("7", {}), subgroup_name("chair", {"lighting": "low"})
    ('class 7', 'chair/low')
    """
    if class_ is None:
        return group_name(group)
    return cell_name(class_, group) if group else f"class {class_}"


def partition(
    classes: tuple[str, ...],
    levels: dict[str, tuple[str, ...]],
    view: tuple[str, ...],
    *,
    by_class: bool,
) -> Partition:
    """Merge the cells of these classes and attributes, keeping only the attributes of ``view``."""
    shape = (len(classes), *map(len, levels.values()))
    kept = np.where([by_class, *(name in view for name in levels)], shape, 1)
    of_cell = np.broadcast_to(np.arange(kept.prod()).reshape(kept), shape).ravel()
    return Partition(classes if by_class else None, {a: levels[a] for a in view}, of_cell)


def partitions(classes: tuple[str, ...], levels: dict[str, tuple[str, ...]]) -> list[Partition]:
    """Return the classes, and each view without and with them, the coarsest first."""
    return [
        partition(classes, levels, view, by_class=by_class)
        for view in dict.fromkeys([(), *view_names(tuple(levels))])
        for by_class in (False, True)
        if view or by_class
    ]


@dataclass(frozen=True, eq=False)
class Paired:
    """The shared rows of two audits, laid out in the later one's cells."""

    pairing: Pairing
    counts: CellCounts
    """Of the whole later audit."""
    clustering: Clustering
    """Of the changes."""
    unseen: str | None
    """The rows that were not compared, if they are enough to hide a drop."""
    baseline: Evidence

    @classmethod
    def of(cls, before: Evidence, after: Evidence) -> "Paired":
        """Match the rows. Numeric attributes keep the bins of the whole later audit."""
        pairing = pair_rows(before, after)
        counts = count_evidence(after)
        changes = pairing.after.correct.astype(np.float32) - pairing.before.correct
        declared = (
            cluster_codes(pairing.after, after.cluster),
            cluster_codes(pairing.before, before.cluster),
        )
        # Where both audits name a column, the one with fewer clusters is the safer.
        clusters = min((each for each in declared if each is not None), key=np.max, default=None)
        clustering = Clustering.fit(clusters, changes, counts.index[pairing.rows])
        return cls(pairing, counts, clustering, _unseen(before, pairing, after.by), before)

    @cached_property
    def cells(self) -> Ints:
        """Each shared row's cell."""
        return np.asarray(self.counts.index[self.pairing.rows])

    @property
    def _levels(self) -> dict[str, tuple[str, ...]]:
        return dict(zip(self.counts.groups.attributes, self.counts.groups.levels, strict=True))

    def partition(self, view: tuple[str, ...], *, by_class: bool) -> Partition:
        """Return the groups of a view, or its cells."""
        return partition(self.counts.classes, self._levels, view, by_class=by_class)

    def partitions(self) -> list[Partition]:
        """Return the classes, and each view without and with them."""
        return partitions(self.counts.classes, self._levels)

    def flips(self, subgroups: Partition, *, among: Bools | None = None) -> Flips:
        """Count each subgroup's flips. ``among`` keeps only the rows of these (K, G) cells."""
        size, of_cell = len(subgroups), subgroups.of_cell
        index = (of_cell if among is None else np.where(among.ravel(), of_cell, size))[self.cells]
        old, new = self.pairing.before.correct, self.pairing.after.correct
        return Flips.count(old, new, index, size + 1, self.clustering).take(np.arange(size))


def _unseen(before: Evidence, pairing: Pairing, by: tuple[str, ...]) -> str | None:
    named = next(_vanished(before, pairing, by), None)
    if pairing.unmatched <= MOST_UNMATCHED * (len(pairing.rows) + pairing.unmatched):
        return named and f"{named}, which have no match now"
    total = f"{counted(pairing.unmatched, 'row')} with no match in the other audit"
    return f"{total}, among them {named}" if named else total


def _vanished(before: Evidence, pairing: Pairing, by: tuple[str, ...]) -> Iterator[str]:
    """Name the earlier audit's subgroups that the later one lacks, wholly or in good part."""
    table, lost = before.predictions, pairing.lost[0]
    if len(pairing.rows) == len(table):
        return
    held, y_true = np.unique(table.y_true, return_inverse=True)
    classes = tuple(table.classes[k] for k in held)
    shared = tuple(name for name in by if name in table.attributes or name in table.scores)
    for names in dict.fromkeys((before.by, shared)):
        groups = group_rows(table, names)
        cells = groups.cells(y_true)
        for subgroups in partitions(classes, dict(zip(names, groups.levels, strict=True))):
            index = subgroups.of_cell[cells]
            n, kept, gone = (
                np.bincount(rows, minlength=len(subgroups))
                for rows in (index, index[pairing.earlier_rows], index[lost])
            )
            # A class or a level counts however small it is. Tiny crossings go missing by chance.
            alone = len(subgroups.levels) + bool(subgroups.classes) == 1
            gone = np.where(alone & (kept == 0), n, gone)
            enough = gone >= (np.minimum(n, _FEW_UNMATCHED) if alone else _FEW_UNMATCHED)
            share = np.where(enough, gone / np.maximum(gone + kept, 1), 0)
            if share[at := int(share.argmax())] > lost.mean() + _MOST_UNMATCHED_OF_A_SUBGROUP:
                rows = counted(int(n[at]), "row")
                yield f"{gone[at]:,} of the earlier audit's {rows} of {subgroups.name(at)}"
