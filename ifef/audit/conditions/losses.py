"""The accuracy that one edit costs, in any set of an audit's cells."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ifef.audit.cells.counts import CellCounts
from ifef.audit.cells.views import View
from ifef.core.arrays import Bools, Ints
from ifef.core.evidence.conditions import EDITS, STRENGTHS
from ifef.core.evidence.evidence import Evidence
from ifef.stats.weighted import Change, Changes

FEWEST_PHOTOS = 10
"""A class or group with fewer edited photos is not set against the rest."""


@dataclass(frozen=True, eq=False)
class Subgroup:
    """A class or a group, and which of an edit's images lie in it."""

    class_: str | None
    group: dict[str, str]
    rows: Bools


@dataclass(frozen=True, eq=False)
class Losses:
    """The images under one edit. Each array has an entry for every one of them."""

    edit: str
    counts: CellCounts
    rows: Ints
    strengths: Ints
    before: Bools
    after: Bools
    """Whether the prediction is right."""
    changes: Changes

    @classmethod
    def of(cls, evidence: Evidence, counts: CellCounts) -> Iterator["Losses"]:
        """Yield each edit that the audit tried."""
        table, trials = evidence.predictions, evidence.conditions.trials
        for code, edit in enumerate(EDITS):
            if trials is None or not (mine := trials.edits == code).any():
                continue
            rows, related = trials.rows[mine], counts.clustering.clusters
            before, after = table.correct[rows], trials.y_pred[mine] == table.y_true[rows]
            clusters = np.unique(rows if related is None else related[rows], return_inverse=True)[1]
            changes = Changes(1.0 * before - after, trials.weights[mine], clusters)
            yield cls(edit, counts, rows, trials.strengths[mine], before, after, changes)

    @cached_property
    def cells(self) -> Ints:
        return self.counts.index[self.rows]

    @cached_property
    def classes(self) -> Ints:
        return self.cells // len(self.counts.groups)

    def photos(self, rows: Bools) -> int:
        """Count the photos behind some of the images."""
        return len(np.unique(self.rows[rows]))

    def subgroups(self, view: View | None) -> Iterator[Subgroup]:
        """Yield the groups of a view, or else the classes."""
        if view is None:
            for code, name in enumerate(self.counts.classes):
                yield Subgroup(name, {}, self.classes == code)
        else:
            groups = view.group_of[self.cells % len(self.counts.groups)]
            for code, group in enumerate(view.group_names):
                yield Subgroup(None, group, groups == code)

    def strata(self, subgroup: Subgroup) -> Ints:
        """Return what is held equal between a subgroup and the rest: strength, and else class."""
        if subgroup.class_ is not None:
            return self.strengths
        return self.strengths + self.classes * len(STRENGTHS)

    def excess(self, subgroup: Subgroup, among: Bools) -> Change | None:
        """Return how much more a subgroup loses than the rest of some images, if both are seen."""
        own, rest = subgroup.rows & among, ~subgroup.rows & among
        if self.photos(own) < FEWEST_PHOTOS or self.photos(rest) < FEWEST_PHOTOS:
            return None
        return self.changes.difference(own, rest, self.strata(subgroup))
