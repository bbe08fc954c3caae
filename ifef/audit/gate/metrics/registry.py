"""Every metric by name: its words, its kind of limit and its reader."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ifef.audit.cells.counts import Counts
from ifef.audit.cells.values import MetricValue
from ifef.audit.compare.drops import DROPS, Drop
from ifef.audit.conditions.limits import STRESS
from ifef.audit.gate.metrics import scoped
from ifef.audit.gate.metrics.accuracy import accuracy, accuracy_gap, lowest_accuracy
from ifef.audit.gate.metrics.false_alarms import read_false_alarms
from ifef.audit.gate.metrics.inputs import Metric, MetricInputs
from ifef.audit.gate.metrics.notions import read_notion
from ifef.audit.gate.metrics.of_class import class_gap, selection_ratio
from ifef.audit.notions.measure import NOTIONS
from ifef.core.estimates import Estimate


def _in_views(
    read: scoped.Reader, facts: MetricInputs, alpha: float, *, floor: bool = False
) -> MetricValue:
    return scoped.over_views(read, facts.scope, alpha, floor=floor)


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


def _stress(read: Callable[..., MetricValue], facts: MetricInputs, alpha: float) -> MetricValue:
    evidence, counts = facts.evidence, facts.counts
    return read(evidence, counts, facts.scope, alpha, edit=facts.edit, strength=facts.strength)


def _full_gap(name: str) -> Callable[[MetricInputs, float], MetricValue]:
    return partial(_in_views, partial(scoped.cell_gap, name, None))


def _floor(read: scoped.Reader) -> Callable[[MetricInputs, float], MetricValue]:
    return partial(_in_views, read, floor=True)


_of_a_class = partial(Metric, one_class=True, watches=True, grows="groups")
_rate_floor = partial(Metric, limit="min", unit="rate")
_of_boxes = partial(Metric, unit="number", up_to_one=False)

METRICS: dict[str, Metric] = {
    "condition_gap": Metric(
        title="Gap between conditions",
        meaning="The largest accuracy gap between two groups, at an equal class mix.",
        read=partial(accuracy_gap, "condition_gap"),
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
        read=partial(accuracy_gap, "eo_gap_within_class"),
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
        read=partial(class_gap, "false_positive"),
    ),
    "false_negative_gap": _of_a_class(
        title="Gap in false negatives",
        meaning="The largest gap between groups in how often one class is missed.",
        read=partial(class_gap, "false_negative"),
        grows="cells",
    ),
    "precision_gap": _of_a_class(
        title="Gap in precision",
        meaning="The largest gap between groups in how often a prediction of one class is right.",
        read=partial(class_gap, "precision"),
    ),
    "selection_ratio": _of_a_class(
        title="Ratio of selection rates",
        meaning="The lowest rate at which a group is given one class, over the highest.",
        read=_floor(selection_ratio),
        limit="min",
        unit="number",
        watches=False,
    ),
    "accuracy": _rate_floor(
        title="Accuracy",
        meaning="The share of the rows that are predicted right.",
        read=accuracy,
        by_group=False,
        grows="rows",
    ),
    "group_accuracy": _rate_floor(
        title="Accuracy of the worst group",
        meaning="The lowest accuracy of a group, with its classes pooled.",
        read=_floor(partial(lowest_accuracy, pooled=True)),
        grows="groups",
    ),
    "worst_cell_accuracy": _rate_floor(
        title="Accuracy of the worst cell",
        meaning="The lowest accuracy of one class in one group.",
        read=_floor(partial(lowest_accuracy, pooled=False)),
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
    **{
        name: Metric(
            title=title,
            meaning=meaning,
            read=partial(_stress, read),
            needs="stress",
            by_group=name == "stress_group_gap",
        )
        for name, (title, meaning, read) in STRESS.items()
    },
    "false_alarms": _of_boxes(
        title="Number of false alarms a photo",
        meaning="The mean number of a detector's boxes that match no object.",
        read=partial(read_false_alarms, "all"),
        by_group=False,
    ),
    "group_false_alarms": _of_boxes(
        title="Number of false alarms a photo in the worst group",
        meaning="The highest mean number, in a group, of a detector's boxes that match no object.",
        read=partial(read_false_alarms, "group"),
    ),
    "false_alarm_rise": _of_boxes(
        title="Rise in false alarms for each object",
        meaning="The false alarms added since the baseline, over the number of objects.",
        read=partial(read_false_alarms, "rise"),
        needs="baseline",
        by_group=False,
    ),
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
            read=partial(read_notion, name),
            limit="max" if spec.higher_is_worse else "min",
            unit="number",
            up_to_one=not spec.logarithmic,
            bounded=spec.bounded,
            needs=spec.needs,
        )
        for name, spec in NOTIONS.items()
    },
}

# A detector's accuracy is its recall, and a policy may call it that.
METRICS |= {
    f"{prefix}recall": replace(METRICS[f"{prefix}accuracy"], title=f"Recall{of}")
    for prefix, of in (
        ("", ""),
        ("group_", " of the worst group"),
        ("worst_cell_", " of the worst cell"),
    )
}
