"""The metrics that a policy can limit. Each has one name in policies, reports and the docs."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ifef.audit.cells.counts import CellCounts
from ifef.audit.cells.gaps import GAPS, empty_cells, surest_ends
from ifef.audit.cells.values import MetricValue
from ifef.audit.compare.comparison import Paired
from ifef.audit.notions.measure import NOTIONS, measure_notions
from ifef.core.estimates import Estimate
from ifef.core.evidence.evidence import Evidence
from ifef.core.formatting import counted
from ifef.stats.bounds import Rate, largest
from ifef.stats.intervals import ALPHA

MOST_UNMATCHED = 0.02
"""The share of rows that may differ from the baseline's before a drop is no longer ruled out."""


@dataclass(frozen=True, eq=False)
class MetricInputs:
    """What metrics are read from."""

    evidence: Evidence
    counts: CellCounts
    paired: Paired | None = None


@dataclass(frozen=True, kw_only=True)
class Metric:
    """How to read one metric, and how it may be limited."""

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
    from_accuracies: bool = False
    """Whether the cells' hits and sizes settle it, so that the images it needs can be planned."""


def _gap(name: str, facts: MetricInputs, alpha: float) -> MetricValue:
    gap = GAPS[name](facts.counts, alpha)
    where = None if gap.value is None else f"{gap.worst} against {gap.best}"

    def proof() -> str:
        best, worst = surest_ends(name, facts.counts, alpha)
        return f"{worst} against {best}"

    return MetricValue(Estimate(gap.value, gap.low, gap.high), where, gap.unseen, proof)


def _accuracy(facts: MetricInputs, alpha: float) -> MetricValue:
    counts = facts.counts
    hits, n = (part.sum() / counts.clustering.overall() for part in (counts.hits, counts.n))
    loose, tight = Rate.exact(hits, n, ALPHA), Rate.exact(hits, n, alpha)
    return MetricValue(Estimate.of(loose.value, loose.low, tight.high))


def _worst_cell(facts: MetricInputs, alpha: float) -> MetricValue:
    hits, totals = (part.ravel() for part in facts.counts.effective())
    filled, unseen = np.flatnonzero(totals), empty_cells(facts.counts)
    if len(filled) == 0:
        return MetricValue(Estimate(None), unseen=unseen)
    loose = Rate.exact(hits[filled], totals[filled], ALPHA)
    tight = Rate.exact(hits[filled], totals[filled], alpha / len(filled))
    where = facts.counts.name_cell(int(filled[loose.value.argmin()]))
    proof = partial(facts.counts.name_cell, int(filled[tight.high.argmin()]))
    estimate = Estimate.of(loose.value.min(), loose.low.min(), tight.high.min())
    return MetricValue(estimate, where, unseen, proof)


def _fewest_images(facts: MetricInputs, alpha: float) -> MetricValue:
    judged = np.flatnonzero(facts.counts.judged)
    if len(judged) == 0:
        return MetricValue(Estimate(None))
    cell = int(judged[facts.counts.n.ravel()[judged].argmin()])
    n = facts.counts.n.flat[cell]
    return MetricValue(Estimate.of(n, n, n), facts.counts.name_cell(cell))


def _drop(level: str, facts: MetricInputs, alpha: float) -> MetricValue:
    assert facts.paired is not None, "Policy.check refuses this rule without a baseline"
    counts, pairing = facts.counts, facts.paired.pairing
    flips = facts.paired.flips(level, among=None if level == "overall" else counts.judged)
    judged = {"overall": np.ones(1, bool), "group": counts.judged.any(axis=0)}.get(
        level, counts.judged.ravel()
    )
    filled = np.flatnonzero(judged & (flips.n > 0))
    unseen = None
    if pairing.unmatched > MOST_UNMATCHED * len(facts.evidence.predictions):
        unseen = f"{counted(pairing.unmatched, 'row')} with no match in the other audit"
    elif pairing.identical:
        return MetricValue(Estimate(0.0, 0.0, 0.0))
    elif len(filled) < np.count_nonzero(judged):
        unseen = counted(np.count_nonzero(judged) - len(filled), f"empty {level}")
    if len(filled) == 0:
        return MetricValue(Estimate(None), unseen=unseen)
    drops = 0.0 - flips.change()[filled]
    lows = -flips.limits(tail=alpha / len(filled))[1][filled]
    high = largest(-flips.limits(tail=ALPHA)[0][filled], axis=None)
    estimate = Estimate.of(drops.max(), lows.max(), high)
    if level == "overall":
        return MetricValue(estimate, unseen=unseen)
    name = counts.name_group if level == "group" else counts.name_cell
    proof = partial(name, int(filled[lows.argmax()]))
    return MetricValue(estimate, name(int(filled[drops.argmax()])), unseen, proof)


def _timing(name: str, facts: MetricInputs, alpha: float) -> MetricValue:
    value = getattr(facts.evidence.run, name)
    return MetricValue(Estimate(value), unseen="no timing in this audit" if value is None else None)


def _notion(name: str, facts: MetricInputs, alpha: float) -> MetricValue:
    evidence, counts = facts.evidence, facts.counts
    notion = measure_notions(
        evidence.predictions,
        evidence.by,
        names=[name],
        seed=evidence.run.seed,
        alpha=alpha,
        cluster=counts.clustering.clusters,
    )[name]
    terms = [f"{key}={level}" for key, level in (notion.group or {}).items()]
    where = ", ".join([notion.class_, *terms] if notion.class_ else terms) or None
    empty = np.count_nonzero(counts.judged.any(axis=0) & (counts.n.sum(axis=0) == 0))
    unseen = notion.reason or (counted(empty, "empty group") if empty else None)
    return MetricValue(notion.estimate, where, unseen)


def _gap_metric(name: str, meaning: str) -> Metric:
    of_accuracy = not name.startswith("dp_")
    return Metric(meaning=meaning, read=partial(_gap, name), from_accuracies=of_accuracy)


def _drop_metric(level: str, meaning: str) -> Metric:
    return Metric(meaning=meaning, read=partial(_drop, level), needs="baseline")


_FLOOR = Metric(meaning="", read=_accuracy, limit="min", unit="rate", from_accuracies=True)

METRICS: dict[str, Metric] = {
    "condition_gap": _gap_metric(
        "condition_gap", "The largest accuracy gap between two groups, at an equal class mix."
    ),
    "eo_gap": _gap_metric("eo_gap", "The accuracy of the best cell minus that of the worst."),
    "eo_gap_within_class": _gap_metric(
        "eo_gap_within_class", "The largest accuracy gap between two cells of one class."
    ),
    "dp_gap": _gap_metric(
        "dp_gap", "The range, over all cells, of how often a group is given a class."
    ),
    "dp_gap_within_class": _gap_metric(
        "dp_gap_within_class", "The largest gap between groups in how often one class is given."
    ),
    "accuracy": replace(_FLOOR, meaning="The share of all rows that are predicted right."),
    "worst_cell_accuracy": replace(
        _FLOOR, meaning="The accuracy of the worst cell.", read=_worst_cell
    ),
    "cell_images": Metric(
        meaning="The images in the smallest cell.",
        read=_fewest_images,
        limit="min",
        unit="images",
        up_to_one=False,
    ),
    "accuracy_drop": _drop_metric("overall", "The accuracy lost against the baseline."),
    "group_accuracy_drop": _drop_metric(
        "group", "The most accuracy that a group lost against the baseline."
    ),
    "cell_accuracy_drop": _drop_metric(
        "cell", "The most accuracy that a cell lost against the baseline."
    ),
    "latency_ms": Metric(
        meaning="The median time for one image, host to host.",
        read=partial(_timing, "latency_ms"),
        unit="ms",
        up_to_one=False,
        bounded=False,
        needs="timing",
    ),
    "throughput": Metric(
        meaning="Images a second through the model.",
        read=partial(_timing, "throughput"),
        limit="min",
        unit="images/s",
        up_to_one=False,
        bounded=False,
        needs="timing",
    ),
    **{
        name: Metric(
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
