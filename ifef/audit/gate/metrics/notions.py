"""The fairness notions, as metrics."""

from dataclasses import replace

import numpy as np

from ifef.audit.cells.groups import rows_name
from ifef.audit.cells.values import MetricValue
from ifef.audit.cells.views import View
from ifef.audit.gate.metrics import scoped
from ifef.audit.gate.metrics.inputs import MetricInputs
from ifef.audit.notions.measure import NOTIONS, measure_notions
from ifef.core.estimates import Estimate
from ifef.core.evidence.columns import Categorical
from ifef.core.formatting import counted


def read_notion(name: str, facts: MetricInputs, alpha: float) -> MetricValue:
    """Read a notion in the worst of the scope's views."""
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
