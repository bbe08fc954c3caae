"""Subgroup fairness (Kearns, Neel, Roth and Wu, 2018): gaps in a rate, weighted by size."""

import numpy as np

from ifef.audit.notions.families import Family
from ifef.audit.notions.study import Events, Rate, Study, design_effect
from ifef.audit.notions.value import NotionValue, peak
from ifef.core.arrays import Floats
from ifef.stats.bounds import largest
from ifef.stats.intervals import ALPHA, clopper_pearson, ratio, wilson

_SHORTLIST = 50
"""Exact limits are slow, and any few subgroups give a valid lower bound, so the likeliest do."""


def weighted_gaps(hits: Floats, totals: Floats, overall: Floats, rows: float) -> Floats:
    """Return P(subgroup, event) × (its rate − the overall rate). An empty one gets 0."""
    return (hits - totals * overall) / rows


def subgroup_fairness(study: Study, family: Family, *, rate: Rate) -> NotionValue:
    """Return the largest weighted gap between a subgroup's rate and everyone's."""
    rows = len(study.predictions)
    events = study.events(rate, family)
    group_hits, group_totals = study.counts(rate)
    all_hits, all_totals = group_hits.sum(axis=0), group_totals.sum(axis=0)
    compared = np.count_nonzero(group_totals, axis=0) >= 2
    overall = np.where(compared, ratio(all_hits, all_totals), np.nan)
    scores = np.abs(weighted_gaps(events.hits, events.totals, overall, rows))
    subgroup, class_ = peak(scores)

    # Every group lies in equally many subgroups, so sums over subgroups keep the overall rate.
    pooled = ratio(events.drawn.sum(axis=0), events.totals.sum(axis=0)[:, None])
    drawn = weighted_gaps(events.drawn, events.totals[..., None], pooled, rows)
    inside = float(ratio(events.hits[subgroup, class_], events.totals[subgroup, class_]))
    outside = float(overall[class_])
    if rate == "true_positive":
        inside, outside = 1 - inside, 1 - outside
    low, high = _bounds(study, family, events, all_hits, all_totals)
    return NotionValue(
        value=float(scores[subgroup, class_]),
        low=low,
        high=high,
        by_class=largest(scores),
        class_=class_,
        subgroup=subgroup,
        n=events.totals[subgroup, class_],
        draws=largest(np.abs(drawn), axis=(0, 1)),
        of_labels=_of_labels(study, family) if rate == "selection" else None,
        details={"group_rate": inside, "overall_rate": outside, "gap": inside - outside},
    )


def _of_labels(study: Study, family: Family) -> float:
    hits, totals = study.counts("label")
    rows = len(study.predictions)
    gaps = weighted_gaps(family.sum(hits), family.sum(totals), hits.sum(axis=0) / rows, rows)
    return float(np.abs(gaps).max())


def _bounds(
    study: Study, family: Family, events: Events, all_hits: Floats, all_totals: Floats
) -> tuple[float, float]:
    """Bound the score, which is a fixed weight times the gap between a subgroup and the rest."""
    hits, totals = events.hits, events.totals
    weights = ratio(totals * (all_totals - totals), all_totals * len(study.predictions))
    weights = np.nan_to_num(weights).ravel()
    relatives, rows = (each.sum() - family.sum(each) for each in (study.relatives, study.sizes))
    effects = np.stack([study.effects(family), design_effect(relatives, rows)[:, None]])
    x = (np.stack([hits, all_hits - hits]) / effects).reshape(2, -1)
    n = (np.stack([totals, all_totals - totals]) / effects).reshape(2, -1)

    low, high = wilson(x, n, tail=ALPHA / 2)
    upper = weights * (high - low[::-1]).max(axis=0)
    tail = study.alpha / (4 * max(1, int(np.count_nonzero(weights))))
    low, high = wilson(x, n, tail=tail)
    likeliest = np.argsort(weights * (low - high[::-1]).max(axis=0))[-_SHORTLIST:]
    low, high = clopper_pearson(x[:, likeliest], n[:, likeliest], tail=tail)
    lower = weights[likeliest] * (low - high[::-1]).max(axis=0)
    return max(0.0, float(lower.max())), float(upper.max())
