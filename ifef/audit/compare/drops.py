"""The accuracy lost against a baseline, as the metrics that a policy can limit."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import TypeAlias

import numpy as np

from ifef.audit.cells.counts import CellCounts
from ifef.audit.cells.values import Disparity, MetricValue, Scope, Tally
from ifef.audit.compare.paired import Paired, Partition
from ifef.core.arrays import Bools, Floats
from ifef.core.estimates import Estimate
from ifef.core.formatting import counted, listing
from ifef.stats.bounds import largest
from ifef.stats.intervals import ALPHA
from ifef.stats.paired import Flips

IN_THE_BASELINE = "in the baseline"


@dataclass(frozen=True, eq=False)
class _Family:
    """The subgroups of one partition, which share its part of an error rate."""

    subgroups: Partition
    weight: float
    to_clear: Bools
    """The subgroups that a pass needs proof for. The others can only fail or hold it."""


@dataclass(frozen=True, eq=False)
class _Drops:
    """One family's drops. Each array is NaN for the subgroups that it does not concern."""

    family: _Family
    flips: Flips
    value: Floats
    low: Floats
    high: Floats
    p_value: Floats
    """One-sided, and corrected for all the families."""

    @classmethod
    def of(cls, family: _Family, flips: Flips, alpha: float) -> "_Drops":
        share = family.weight / max(int(np.count_nonzero(flips.n)), 1)
        drop, low = 0.0 - flips.change(), -flips.limits(tail=alpha * share)[1]
        counts = family.to_clear | (low > 0)
        value, low, high = (
            np.where(counts, part, np.nan) for part in (drop, low, -flips.limits(tail=ALPHA)[0])
        )
        p_value = np.where(drop > 0, flips.p_values() / 2 / share, np.nan)
        return cls(family, flips, value, low, high, p_value)


def _drop(
    families: Callable[[Paired, CellCounts, Scope], Iterator[_Family]],
    paired: Paired,
    counts: CellCounts,
    scope: Scope,
    alpha: float,
) -> MetricValue:
    """Return the largest drop among the families' subgroups."""
    if paired.pairing.identical and paired.unseen is None:
        return MetricValue(Estimate(0.0, 0.0, 0.0))
    # An exemption excuses a subgroup, and not the model as a whole.
    among = scope.cells if families is _all_rows else counts.judged
    found = [
        _Drops.of(family, paired.flips(family.subgroups, among=among), alpha)
        for family in families(paired, counts, scope)
    ]
    empty = [
        each.family.subgroups.name(at)
        for each in found
        for at in np.flatnonzero(each.family.to_clear & (each.flips.n == 0)).tolist()
    ]
    unseen = paired.unseen
    if empty and not unseen:
        unseen = f"{counted(len(empty), 'empty subgroup')}: {listing(empty, most=3)}"

    def top(scores: Callable[[_Drops], Floats]) -> tuple[_Drops, int] | None:
        """Find the highest score. A tie goes to the coarser subgroup."""
        peaks = [largest(scores(each)) for each in found]
        if np.isnan(peaks).all():
            return None
        best = found[int(np.nanargmax(peaks))]
        return best, int(np.nanargmax(scores(best)))

    def disparity(drops: _Drops, at: int) -> Disparity:
        subgroups, flips = drops.family.subgroups, drops.flips.take(np.array([at]))
        rows = (among.ravel() & (subgroups.of_cell == at))[paired.cells]
        now, n = int(paired.pairing.after.correct[rows].sum()), int(flips.n[0])
        class_, group = subgroups.every[at]
        low, high = flips.limits()
        return Disparity(
            class_=class_,
            group=group,
            own=Tally(now, n),
            other=Tally(int(paired.pairing.before.correct[rows].sum()), n),
            event=counts.hit,
            against=IN_THE_BASELINE,
            gap=Estimate.of(0.0 - flips.change()[0], -high[0], -low[0]),
        )

    def over_the_limit(drops: _Drops) -> Floats:
        proven = (drops.p_value <= scope.watch) & (-drops.flips.change() > scope.limit)
        low = -drops.flips.limits()[1]
        return np.where(proven & (low > 0), low, np.nan)

    weak = top(over_the_limit) if scope.watch else None
    held = disparity(*weak) if weak else None
    worst, surest = top(lambda each: each.value), top(lambda each: each.low)
    if worst is None or surest is None:
        return MetricValue(Estimate(None), unseen=unseen, held=held)
    high = largest(np.concatenate([each.high for each in found]))
    estimate = Estimate.of(worst[0].value[worst[1]], surest[0].low[surest[1]], high)
    where, proof = (
        None if families is _all_rows else drops.family.subgroups.name(at)
        for drops, at in (worst, surest)
    )
    return MetricValue(estimate, where, unseen, lambda: proof, partial(disparity, *surest), held)


def _all_rows(paired: Paired, counts: CellCounts, scope: Scope) -> Iterator[_Family]:
    yield _Family(paired.partition((), by_class=False), 1.0, np.ones(1, dtype=bool))


def _groups(paired: Paired, counts: CellCounts, scope: Scope) -> Iterator[_Family]:
    for view in scope.views:
        subgroups = paired.partition(view.groups.attributes, by_class=False)
        yield _Family(subgroups, view.weight, view.to_clear(scope.min_share))


def _cells(paired: Paired, counts: CellCounts, scope: Scope) -> Iterator[_Family]:
    for view in scope.views:
        common = view.judged & (view.n >= scope.min_share * view.n.sum())
        subgroups = paired.partition(view.groups.attributes, by_class=True)
        yield _Family(subgroups, view.weight, common.ravel())


def _subgroups(paired: Paired, counts: CellCounts, scope: Scope) -> Iterator[_Family]:
    """Give the classes, the groups and the cells a third each. Cells need no clearing."""
    sizes = (counts.n * counts.judged).sum(axis=1)
    common = (sizes > 0) & (sizes >= scope.min_share * sizes.sum())
    yield _Family(paired.partition((), by_class=True), 1 / 3, common)
    for family in _groups(paired, counts, scope):
        yield _Family(family.subgroups, family.weight / 3, family.to_clear)
    for family in _cells(paired, counts, scope):
        yield _Family(family.subgroups, family.weight / 3, np.zeros_like(family.to_clear))


Drop: TypeAlias = Callable[[Paired, CellCounts, Scope, float], MetricValue]

DROPS: dict[str, tuple[str, str, Drop]] = {
    "accuracy_drop": (
        "Drop from the baseline",
        "The accuracy lost against the baseline.",
        partial(_drop, _all_rows),
    ),
    "group_accuracy_drop": (
        "Largest drop in a group",
        "The most accuracy that a group lost against the baseline.",
        partial(_drop, _groups),
    ),
    "cell_accuracy_drop": (
        "Largest drop in a cell",
        "The most accuracy that a cell lost against the baseline.",
        partial(_drop, _cells),
    ),
    "subgroup_accuracy_drop": (
        "Largest drop in a class or group",
        "The most accuracy that a class or group lost against the baseline, or that a cell is "
        "proven to have lost.",
        partial(_drop, _subgroups),
    ),
}
"""Each metric's title, meaning and function, which takes the error rate of the failing bound."""
