"""Reading a metric in every view of a rule's scope."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from ifef.audit.cells.counts import Counts
from ifef.audit.cells.disparities import RateTable, find_held, find_held_pair, surest_disparity
from ifef.audit.cells.gaps import GAPS, surest_ends
from ifef.audit.cells.groups import rows_name
from ifef.audit.cells.values import Disparity, MetricValue, Scope
from ifef.core.estimates import Estimate

_FOR_PAIRS = 0.4
"""A further chance of a wrong hold, as a part of the rule's own, for comparing two cells."""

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
    found = find_held(tables, limit=scope.limit, alpha=scope.watch)
    found = found or find_held_pair(tables, limit=scope.limit, alpha=scope.watch * _FOR_PAIRS)
    return held_by(*found, reading, scope.limit) if found else reading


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
