"""Metrics of accuracy: its gaps between groups, and its floors."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ifef.audit.cells.counts import Counts
from ifef.audit.cells.disparities import RateTable
from ifef.audit.cells.gaps import describe_empty, empty_cells
from ifef.audit.cells.many_classes import find_held_classes
from ifef.audit.cells.numeric import finer_cuts
from ifef.audit.cells.values import Disparity, MetricValue
from ifef.audit.gate.metrics import scoped
from ifef.audit.gate.metrics.inputs import MetricInputs
from ifef.audit.search.rules import Conjunction
from ifef.core.estimates import Estimate
from ifef.stats.bounds import Rate
from ifef.stats.intervals import ALPHA

_POOLED_WATCH = 0.4
"""Whole groups take less of a chance of a wrong hold, since their cells are tested as well."""
_SHARED_WATCH = 0.2
"""A further chance of one, for a weakness that many classes share."""


def accuracy_gap(name: str, facts: MetricInputs, alpha: float) -> MetricValue:
    """Read the gap between conditions or within a class, and look for what holds its rule."""
    pooled, scope = name == "condition_gap", facts.scope
    tabulate = partial(RateTable.accuracy, pooled=pooled)
    reading = scoped.over_views(partial(scoped.cell_gap, name, tabulate), scope, alpha)
    tables = [(tabulate(view), view.weight) for view in scope.views]
    predictions = facts.evidence.predictions
    for column in facts.evidence.by if facts.watch_rows else ():
        if column not in predictions.attributes:
            cuts = finer_cuts(predictions, facts.counts, column)
            tables += [(replace(t, pooled=pooled), scope.views[0].weight / len(cuts)) for t in cuts]
    watch = scope.watch * (_POOLED_WATCH if pooled else 1)
    reading = scoped.watched(reading, replace(scope, watch=watch), tables)
    if not facts.watch_rows or (reading.estimate.low or 0) > scope.limit:
        return reading
    surest = max(_weak_slices(facts, of_a_class=not pooled), key=_proven_loss, default=None)
    if surest and _proven_loss(surest) > _proven_loss(reading.held):
        reading = scoped.held_by(surest, _proven_loss(surest), reading, scope.limit)
    if reading.held or pooled:
        return reading
    watch, seed = scope.watch * _SHARED_WATCH, facts.evidence.run.seed
    shared = find_held_classes(scope.views, limit=scope.limit, alpha=watch, seed=seed)
    return scoped.held_by(*shared, reading, scope.limit) if shared else reading


def _proven_loss(found: Disparity | None) -> float:
    return found.gap.low or 0.0 if found else -1.0


def _weak_slices(facts: MetricInputs, *, of_a_class: bool) -> list[Disparity]:
    """Return the slices over the limit that the audit's own attributes and judged cells form."""
    predictions, counts = facts.evidence.predictions, facts.counts
    return [
        each.versus
        for each in facts.slices
        if each.terms
        and {term.column for term in each.terms} <= set(facts.evidence.by)
        and (each.class_ is not None) == of_a_class
        and (each.effect.value or 0) > facts.scope.limit
        and counts.judged.flat[
            counts.index[Conjunction(each.terms, each.class_).rows(predictions)]
        ].all()
    ]


def accuracy(facts: MetricInputs, alpha: float) -> MetricValue:
    """Read the share of the scope's rows that are right."""
    counts, cells = facts.counts, facts.scope.cells
    effect = counts.clustering.overall()
    if counts.clustering.clusters is not None and not cells.all():
        effect = counts.clustering.effects(cells.flat[counts.index].astype(np.int64), 2)[1]
    hits, n = (part[cells].sum() / effect for part in (counts.hits, counts.n))
    loose, tight = Rate.exact(hits, n, ALPHA), Rate.exact(hits, n, alpha)
    return MetricValue(Estimate.of(loose.value, loose.low, tight.high) if n else Estimate(None))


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
