"""Metrics of one class against the rest: false positives and negatives, precision, selection."""

from functools import partial

import numpy as np

from ifef.audit.cells.counts import NOT_FOR_DETECTORS, Counts
from ifef.audit.cells.disparities import RateTable, surest_disparity
from ifef.audit.cells.gaps import describe_empty
from ifef.audit.cells.values import MetricValue
from ifef.audit.gate.metrics import scoped
from ifef.audit.gate.metrics.inputs import MetricInputs
from ifef.audit.gate.metrics.scoped import Tabulate
from ifef.core.arrays import Floats, Ints
from ifef.core.estimates import Estimate
from ifef.stats.bounds import Rate, largest, range_bounds
from ifef.stats.intervals import ALPHA


def class_gap(kind: str, facts: MetricInputs, alpha: float) -> MetricValue:
    """Read the gap in one of ``class_rates``, and look for what holds its rule."""
    if facts.counts.detects and kind != "false_negative":
        return MetricValue(Estimate(None), unseen=NOT_FOR_DETECTORS)
    tabulate, scope = partial(class_rates, kind), facts.scope
    reading = scoped.over_views(partial(_range_of, tabulate), scope, alpha)
    if (reading.estimate.low or 0) > scope.limit and (proven := reading.affected()):
        return scoped.centred_on(proven, reading)
    return scoped.watched(reading, scope, [(tabulate(view), view.weight) for view in scope.views])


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


def _range_of(tabulate: Tabulate, counts: Counts, alpha: float) -> MetricValue:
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
    if counts.detects:
        return MetricValue(Estimate(None), unseen=NOT_FOR_DETECTORS)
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
