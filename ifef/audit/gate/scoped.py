"""Reading a metric in every view of a rule's scope, and the metrics of groups that allow it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from ifef.audit.cells.counts import Counts
from ifef.audit.cells.disparities import RateTable, find_held, surest_disparity
from ifef.audit.cells.gaps import GAPS, describe_empty, empty_cells, surest_ends
from ifef.audit.cells.groups import rows_name
from ifef.audit.cells.values import Disparity, MetricValue, Scope
from ifef.core.arrays import Floats, Ints
from ifef.core.estimates import Estimate
from ifef.stats.bounds import Rate, largest, range_bounds
from ifef.stats.intervals import ALPHA

Reader: TypeAlias = Callable[[Counts, float], MetricValue]
"""Takes one view, and the error rate of the bound that can fail a rule."""
Tabulate: TypeAlias = Callable[[Counts], RateTable]


def over_views(read: Reader, scope: Scope, alpha: float, *, floor: bool = False) -> MetricValue:
    """Return the worst of the views. Any group can fail a rule; those to clear must pass it."""
    wholes, parts = [], []
    for view in scope.views:
        wholes.append(read(view, alpha * view.weight))
        rare = view.judged & ~view.to_clear(scope.min_share)
        parts.append(read(view.exempting(rare), alpha * view.weight) if rare.any() else wholes[-1])
    return worst_of(wholes, parts, floor=floor)


def worst_of(
    wholes: Sequence[MetricValue], parts: Sequence[MetricValue], *, floor: bool
) -> MetricValue:
    """Take the bound that fails from ``wholes``, and the rest from ``parts``."""
    if len(parts) == 1 and parts[0] is wholes[0]:
        return parts[0]
    sign, (failing, passing) = (-1, ("high", "low")) if floor else (1, ("low", "high"))

    def worst(readings: Sequence[MetricValue], part: str) -> MetricValue:
        def badness(reading: MetricValue) -> float:
            value = getattr(reading.estimate, part)
            return -np.inf if value is None else float(sign * value)

        return max(readings, key=badness)

    surest = worst(wholes, failing)
    unseen = next((part.unseen for part in parts if part.unseen), None)
    bound, widest = getattr(surest.estimate, failing), worst(parts, "value")
    if widest.estimate.value is None:
        unseen = unseen or (None if surest.estimate.value is None else "groups that are all rare")
        return replace(surest, unseen=unseen)
    if bound is not None and sign * bound > sign * widest.estimate.value:
        widest, parts = surest, [*parts, surest]
    bounds = {failing: bound, passing: getattr(worst(parts, passing).estimate, passing)}
    estimate = replace(widest.estimate, **bounds)
    return replace(surest, estimate=estimate, where=widest.where, unseen=unseen)


def watched(
    reading: MetricValue, scope: Scope, tables: Sequence[tuple[RateTable, float]]
) -> MetricValue:
    """Look for a weakness that holds the rule, and give the value of what fails or holds it.

    The widest gap often lies between two small groups, and is then mostly luck.
    """
    if not scope.watch:
        return reading
    if (reading.estimate.low or 0) > scope.limit + 1e-12:
        proven = reading.affected()
        return reading if proven is None else centred_on(proven, reading)
    if found := find_held(tables, limit=scope.limit, alpha=scope.watch):
        return held_by(*found, reading, scope.limit)
    return reading


def held_by(disparity: Disparity, low: float, reading: MetricValue, limit: float) -> MetricValue:
    """Hold a rule. Its lower bound stops at the limit, since only the views' own bound fails it."""
    estimate = replace(reading.estimate, low=max(reading.estimate.low or 0, min(low, limit)))
    return replace(centred_on(disparity, replace(reading, estimate=estimate)), held=disparity)


def centred_on(disparity: Disparity, reading: MetricValue) -> MetricValue:
    """Make one disparity the value of a rule."""
    found, gap = reading.estimate, disparity.gap
    where = rows_name(disparity.class_, disparity.group)
    estimate = Estimate(gap.value, found.low, max(found.high or 0, gap.high or 0))
    return MetricValue(estimate, where, reading.unseen, affected=lambda: disparity)


def cell_gap(name: str, tabulate: Tabulate | None, counts: Counts, alpha: float) -> MetricValue:
    """Read one of the gaps that every report has."""
    gap = GAPS[name](counts, alpha)

    def proof() -> str:
        best, worst = surest_ends(name, counts, alpha)
        return f"{worst} against {best}"

    return MetricValue(
        Estimate(gap.value, gap.low, gap.high),
        None if gap.value is None else f"{gap.worst} against {gap.best}",
        gap.unseen,
        proof,
        lambda: surest_disparity(tabulate(counts), alpha) if tabulate else None,
    )


def class_rates(kind: str, counts: Counts) -> RateTable:
    """Return the rates at which each class is wrongly given, missed, rightly given or given."""
    hits, n, given, everyone = counts.hits, counts.n, counts.predicted, counts.group_n
    # A person has one label, so related rows agree more in their predictions than in their errors.
    related = counts.selection_effect
    good, among, effect, event = {
        "false_positive": (everyone - n - given + hits, everyone - n, related, "wrongly given {}"),
        "false_negative": (hits, n, counts.cell_effect, "of {} missed"),
        "precision": (hits, given, related, "right when given {}"),
        "selection": (given, everyone, related, "given {}"),
    }[kind]
    return RateTable(
        classes=counts.classes,
        groups=counts.groups,
        good=good * counts.judged,
        n=among * counts.judged,
        effect=effect,
        event=event,
        shows_bad=kind.startswith("false"),
    )


def _one_class(table: RateTable, counts: Counts) -> tuple[int, Ints, Floats, Floats, str | None]:
    """Return the class that a rule names, its filled groups, their counts and what is empty."""
    k = int(counts.judged.any(axis=1).argmax())
    filled = np.flatnonzero(table.n[k])
    empty = describe_empty(counts.judged[k] & (table.n[k] == 0), "group", counts.name_group)
    good, n = (part[k, filled] for part in table.effective())
    return k, filled, good, n, empty


def class_gap(tabulate: Tabulate, counts: Counts, alpha: float) -> MetricValue:
    """Read the range, over the groups, of one class's rate."""
    table = tabulate(counts)
    _, filled, good, n, unseen = _one_class(table, counts)
    if len(filled) < 2:
        return MetricValue(Estimate(None), unseen=unseen)
    bounds = range_bounds(good[None], n[None], alpha=alpha)
    ends = (counts.name_group(int(filled[pick(good / n)])) for pick in (np.argmin, np.argmax))
    estimate = Estimate.of(*(largest(part) for part in bounds))
    return MetricValue(
        estimate, " against ".join(ends), unseen, affected=lambda: surest_disparity(table, alpha)
    )


def selection_ratio(counts: Counts, alpha: float) -> MetricValue:
    """Read the lowest rate at which a group is given a class, over the highest."""
    table = class_rates("selection", counts)
    k, filled, good, n, unseen = _one_class(table, counts)
    if len(filled) < 2 or not good.any():
        return MetricValue(Estimate(None), unseen=unseen)
    # The lower bound needs only the truly extreme pair's limits to hold. The upper needs them all.
    loose, tight = Rate.wilson(good, n, ALPHA / 2), Rate.exact(good, n, alpha / (2 * len(filled)))
    ends = (counts.name_group(int(filled[pick(good / n)])) for pick in (np.argmin, np.argmax))
    worst, best = int(filled[tight.high.argmin()]), int(filled[tight.low.argmax()])
    estimate = Estimate.of(
        loose.value.min() / loose.value.max(),
        loose.low.min() / loose.high.max(),
        min(tight.high.min() / tight.low.max(), 1),
    )
    return MetricValue(
        estimate, " against ".join(ends), unseen, affected=lambda: table.disparity(k, worst, best)
    )


def lowest_accuracy(counts: Counts, alpha: float, *, pooled: bool) -> MetricValue:
    """Read the accuracy of the worst cell or, with its classes pooled, of the worst group."""
    table = RateTable.accuracy(counts, pooled=pooled)
    hits, totals = (part.sum(axis=0) if pooled else part.ravel() for part in table.effective())
    name: Callable[[int], str] = counts.name_cell
    unseen = empty_cells(counts)
    if pooled:
        name = counts.name_group
        unseen = describe_empty(counts.judged.any(axis=0) & (totals == 0), "group", name)
    filled = np.flatnonzero(totals)
    if len(filled) == 0:
        return MetricValue(Estimate(None), unseen=unseen)
    loose = Rate.exact(hits[filled], totals[filled], ALPHA)
    tight = Rate.exact(hits[filled], totals[filled], alpha / len(filled))
    surest = int(filled[tight.high.argmin()])

    def affected() -> Disparity | None:
        k, group = (None, surest) if pooled else divmod(surest, len(counts.groups))
        rest = np.delete(table.n if k is None else table.n[[k]], group, axis=1)
        return table.disparity(k, group) if rest.any() else None

    estimate = Estimate.of(loose.value.min(), loose.low.min(), tight.high.min())
    where = name(int(filled[loose.value.argmin()]))
    return MetricValue(estimate, where, unseen, lambda: name(surest), affected)
