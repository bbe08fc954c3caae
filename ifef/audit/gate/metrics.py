"""The metrics that a policy can limit. Each has one name in policies, reports and the docs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Literal

import numpy as np

from ifef.audit.cells.counts import CellCounts, Counts
from ifef.audit.cells.disparities import RateTable
from ifef.audit.cells.groups import rows_name
from ifef.audit.cells.numeric import finer_cuts
from ifef.audit.cells.values import Disparity, MetricValue, Scope
from ifef.audit.cells.views import View
from ifef.audit.compare.drops import DROPS, Drop
from ifef.audit.compare.paired import Paired
from ifef.audit.gate import scoped
from ifef.audit.notions.measure import NOTIONS, measure_notions
from ifef.audit.search.rules import Conjunction
from ifef.audit.search.slices import Slice
from ifef.core.estimates import Estimate
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.evidence import Evidence
from ifef.core.formatting import counted
from ifef.stats.bounds import Rate
from ifef.stats.intervals import ALPHA

_POOLED_WATCH = 0.4
"""Whole groups take less of a chance of a wrong hold, since their cells are tested as well."""


@dataclass(frozen=True, eq=False)
class MetricInputs:
    """What metrics are read from."""

    evidence: Evidence
    counts: CellCounts
    paired: Paired | None = None
    slices: tuple[Slice, ...] = ()
    within: Scope | None = None
    """A rule's scope. With none, a metric is read on every cell of the full cross."""
    class_: str | None = None
    """The class that the rule names."""
    watch_rows: bool = False
    """Whether to watch finer cuts of numeric attributes and the confirmed slices too."""

    @cached_property
    def scope(self) -> Scope:
        """The part of the audit to read."""
        return self.within or Scope.whole(self.counts)


@dataclass(frozen=True, kw_only=True)
class Metric:
    """How to read one metric, and how it may be limited."""

    title: str
    meaning: str
    read: Callable[[MetricInputs, float], MetricValue]
    """Takes the error rate of the bound that can fail a rule. The other bound is at 5%."""
    limit: str = "max"
    unit: str = "points"
    """``points`` (a difference of rates), ``rate``, ``number``, or a unit such as ``ms``."""
    up_to_one: bool = True
    """Whether it lies between 0 and 1, so that a larger limit must be a mistake."""
    bounded: bool = True
    needs: str | None = None
    """``baseline``, ``timing``, ``probabilities`` or ``embeddings``."""
    by_group: bool = True
    """Whether it depends on how the rows are grouped."""
    one_class: bool = False
    """Whether a rule on it must name a class."""
    watches: bool = False
    """Whether it can find a weakness that holds a release."""
    grows: Literal["cells", "groups", "rows"] | None = None
    """What more images would have to be added to, where they can be planned."""


def _in_views(
    read: scoped.Reader, facts: MetricInputs, alpha: float, *, floor: bool = False
) -> MetricValue:
    return scoped.over_views(read, facts.scope, alpha, floor=floor)


def _class_gap(kind: str, facts: MetricInputs, alpha: float) -> MetricValue:
    tabulate, scope = partial(scoped.class_rates, kind), facts.scope
    reading = scoped.over_views(partial(scoped.class_gap, tabulate), scope, alpha)
    return scoped.watched(reading, scope, [(tabulate(view), view.weight) for view in scope.views])


def _accuracy_gap(name: str, facts: MetricInputs, alpha: float) -> MetricValue:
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
    if facts.watch_rows and not reading.held and (reading.estimate.low or 0) <= scope.limit:
        for found in _weak_slices(facts, of_a_class=not pooled):
            return scoped.held_by(found, found.gap.low or 0, reading, scope.limit)
    return reading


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


def _accuracy(facts: MetricInputs, alpha: float) -> MetricValue:
    counts, cells = facts.counts, facts.scope.cells
    effect = counts.clustering.overall()
    if counts.clustering.clusters is not None and not cells.all():
        effect = counts.clustering.effects(cells.flat[counts.index].astype(np.int64), 2)[1]
    hits, n = (part[cells].sum() / effect for part in (counts.hits, counts.n))
    loose, tight = Rate.exact(hits, n, ALPHA), Rate.exact(hits, n, alpha)
    return MetricValue(Estimate.of(loose.value, loose.low, tight.high) if n else Estimate(None))


def _fewest_images(counts: Counts, alpha: float) -> MetricValue:
    judged = np.flatnonzero(counts.judged)
    if len(judged) == 0:
        return MetricValue(Estimate(None))
    cell = int(judged[counts.n.ravel()[judged].argmin()])
    n = counts.n.flat[cell]
    return MetricValue(Estimate.of(n, n, n), counts.name_cell(cell))


def _drop(read: Drop, facts: MetricInputs, alpha: float) -> MetricValue:
    assert facts.paired is not None, "Policy.check refuses this rule without a baseline"
    reading, scope = read(facts.paired, facts.counts, facts.scope, alpha), facts.scope
    if (reading.estimate.low or 0) > scope.limit:
        proven = reading.affected() if scope.watch else None
        return scoped.centred_on(proven, reading) if proven else reading
    held = reading.held
    return scoped.held_by(held, held.gap.low or 0, reading, scope.limit) if held else reading


def _timing(name: str, facts: MetricInputs, alpha: float) -> MetricValue:
    value = getattr(facts.evidence.run, name)
    return MetricValue(Estimate(value), unseen="no timing in this audit" if value is None else None)


def _notion(name: str, facts: MetricInputs, alpha: float) -> MetricValue:
    readings = [_notion_in(name, facts, view, alpha * view.weight) for view in facts.scope.views]
    return scoped.worst_of(readings, readings, floor=not NOTIONS[name].higher_is_worse)


def _notion_in(name: str, facts: MetricInputs, view: View, alpha: float) -> MetricValue:
    predictions, counts = facts.evidence.predictions, facts.counts
    clusters, groups = counts.clustering.clusters, np.asarray(facts.scope.cells.any(axis=0))
    if not groups.all():
        rows = np.flatnonzero(groups[counts.groups.index])
        kept = {each: predictions.attribute(each).take(rows) for each in view.groups.attributes}
        # The levels outside the scope would otherwise count as groups with no rows.
        kept = {each: Categorical.from_values(column.values()) for each, column in kept.items()}
        predictions = replace(predictions.take(rows), attributes=kept, scores={}, cuts={})
        clusters = counts.clustering.take(rows).clusters
    notion = measure_notions(
        predictions,
        view.groups.attributes,
        names=[name],
        class_=facts.class_,
        seed=facts.evidence.run.seed,
        alpha=alpha,
        cluster=clusters,
    )[name]
    if facts.class_ and not notion.reason and notion.class_ != facts.class_:
        return MetricValue(Estimate(None), unseen="it is not measured for one class")
    where = rows_name(notion.class_, notion.group or {}) if notion.class_ or notion.group else None
    rows_held = np.bincount(view.group_of, counts.n.sum(axis=0) * groups)
    empty = np.count_nonzero(view.judged.any(axis=0) & (rows_held == 0))
    unseen = notion.reason or (counted(empty, "empty group") if empty else None)
    return MetricValue(notion.estimate, where, unseen)


def _full_gap(name: str) -> Callable[[MetricInputs, float], MetricValue]:
    return partial(_in_views, partial(scoped.cell_gap, name, None))


def _floor(read: scoped.Reader) -> Callable[[MetricInputs, float], MetricValue]:
    return partial(_in_views, read, floor=True)


_of_a_class = partial(Metric, one_class=True, watches=True, grows="groups")
_rate_floor = partial(Metric, limit="min", unit="rate")

METRICS: dict[str, Metric] = {
    "condition_gap": Metric(
        title="Gap between conditions",
        meaning="The largest accuracy gap between two groups, at an equal class mix.",
        read=partial(_accuracy_gap, "condition_gap"),
        watches=True,
        grows="groups",
    ),
    "eo_gap": Metric(
        title="Gap across all cells (ΔEO)",
        meaning="The accuracy of the best cell minus that of the worst.",
        read=_full_gap("eo_gap"),
        grows="cells",
    ),
    "eo_gap_within_class": Metric(
        title="Gap within a class",
        meaning="The largest accuracy gap between two cells of one class.",
        read=partial(_accuracy_gap, "eo_gap_within_class"),
        watches=True,
        grows="cells",
    ),
    "dp_gap": Metric(
        title="Prediction-rate gap (ΔDP)",
        meaning="The range, over all cells, of how often a group is given a class.",
        read=_full_gap("dp_gap"),
    ),
    "dp_gap_within_class": Metric(
        title="Prediction-rate gap within a class",
        meaning="The largest gap between groups in how often one class is given.",
        read=_full_gap("dp_gap_within_class"),
    ),
    "false_positive_gap": _of_a_class(
        title="Gap in false positives",
        meaning="The largest gap between groups in how often other classes are taken for one.",
        read=partial(_class_gap, "false_positive"),
    ),
    "false_negative_gap": _of_a_class(
        title="Gap in false negatives",
        meaning="The largest gap between groups in how often one class is missed.",
        read=partial(_class_gap, "false_negative"),
        grows="cells",
    ),
    "precision_gap": _of_a_class(
        title="Gap in precision",
        meaning="The largest gap between groups in how often a prediction of one class is right.",
        read=partial(_class_gap, "precision"),
    ),
    "selection_ratio": _of_a_class(
        title="Ratio of selection rates",
        meaning="The lowest rate at which a group is given one class, over the highest.",
        read=_floor(scoped.selection_ratio),
        limit="min",
        unit="number",
        watches=False,
    ),
    "accuracy": _rate_floor(
        title="Accuracy",
        meaning="The share of the rows that are predicted right.",
        read=_accuracy,
        by_group=False,
        grows="rows",
    ),
    "group_accuracy": _rate_floor(
        title="Accuracy of the worst group",
        meaning="The lowest accuracy of a group, with its classes pooled.",
        read=_floor(partial(scoped.lowest_accuracy, pooled=True)),
        grows="groups",
    ),
    "worst_cell_accuracy": _rate_floor(
        title="Accuracy of the worst cell",
        meaning="The lowest accuracy of one class in one group.",
        read=_floor(partial(scoped.lowest_accuracy, pooled=False)),
        grows="cells",
    ),
    "cell_images": Metric(
        title="Size of the smallest cell",
        meaning="The images in the smallest cell.",
        read=_floor(_fewest_images),
        limit="min",
        unit="images",
        up_to_one=False,
    ),
    **{
        name: Metric(
            title=title,
            meaning=meaning,
            read=partial(_drop, read),
            needs="baseline",
            by_group=name != "accuracy_drop",
            watches=True,
        )
        for name, (title, meaning, read) in DROPS.items()
    },
    "latency_ms": Metric(
        title="Latency",
        meaning="The median time for one image, host to host.",
        read=partial(_timing, "latency_ms"),
        unit="ms",
        up_to_one=False,
        bounded=False,
        needs="timing",
        by_group=False,
    ),
    "throughput": Metric(
        title="Throughput",
        meaning="Images a second through the model.",
        read=partial(_timing, "throughput"),
        limit="min",
        unit="images/s",
        up_to_one=False,
        bounded=False,
        needs="timing",
        by_group=False,
    ),
    **{
        name: Metric(
            title=spec.title,
            meaning=spec.meaning,
            read=partial(_notion, name),
            limit="max" if spec.higher_is_worse else "min",
            unit="number",
            up_to_one=not spec.logarithmic,
            bounded=spec.bounded,
            needs=spec.needs,
        )
        for name, spec in NOTIONS.items()
    },
}
