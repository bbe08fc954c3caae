"""A label's misses, false alarms and AUC, in every view of an audit."""

import numpy as np

from ifef.audit.cells.counts import CellCounts, count_evidence
from ifef.audit.cells.views import View, count_views, view_names
from ifef.audit.heads.result import LabelErrors, LabelRates
from ifef.audit.notions.auc import auc_by_subgroup
from ifef.core.estimates import Estimate
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import Predictions
from ifef.stats.auc import auc_limits
from ifef.stats.intervals import rates


def label_rates(evidence: Evidence, threshold: float) -> LabelRates:
    """Measure a table whose classes are a label's absence and its presence."""
    counts = count_evidence(evidence)
    views = count_views(counts, list(dict.fromkeys([(), *view_names(evidence.by)])))
    overall, *groups = (
        each for view in views for each in _errors(evidence.predictions, counts, view)
    )
    return LabelRates(threshold=threshold, overall=overall, groups=tuple(groups))


def _errors(table: Predictions, counts: CellCounts, view: View) -> list[LabelErrors]:
    shape, held = (2, len(view.groups)), [table.classes.index(name) for name in view.classes]
    n, wrong, effect = np.zeros(shape, np.int64), np.zeros(shape, np.int64), np.ones(shape)
    n[held], wrong[held], effect[held] = view.n, view.n - view.hits, view.cell_effect
    false_alarms, misses = (rates(wrong[k], n[k], design_effect=effect[k]) for k in (0, 1))
    areas = np.full(shape[1], np.nan)
    if table.probabilities is not None:
        scores, group = table.probabilities[:, 1], view.group_of[counts.groups.index]
        scored = np.isfinite(scores)
        areas = auc_by_subgroup(group[scored], scores[scored], table.y_true[scored] == 1, shape[1])
    low, high = auc_limits(areas, *(n / effect))
    return [
        LabelErrors(
            group=view.group_names[g],
            positives=int(n[1, g]),
            missed=int(wrong[1, g]),
            miss_rate=misses[g],
            negatives=int(n[0, g]),
            false_alarms=int(wrong[0, g]),
            false_alarm_rate=false_alarms[g],
            auc=Estimate.of(areas[g], low[g], high[g]),
        )
        for g in np.flatnonzero(n.any(axis=0)).tolist()
    ]
