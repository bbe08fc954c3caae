"""A detector's false alarms. They belong to photos, where every other metric counts rows."""

from collections.abc import Iterator

import numpy as np
from scipy.special import stdtrit

from ifef.audit.cells.groups import group_name, group_rows
from ifef.audit.cells.values import MetricValue
from ifef.audit.gate.metrics import scoped
from ifef.audit.gate.metrics.inputs import MetricInputs
from ifef.core.arrays import Bools, Floats, Ints
from ifef.core.estimates import Estimate
from ifef.core.evidence.detections import Detections
from ifef.core.evidence.evidence import Evidence
from ifef.stats.bounds import Rate
from ifef.stats.design_effect import cluster_codes
from ifef.stats.intervals import ALPHA, ratio
from ifef.stats.means import mean_counts


class _UndefinedError(Exception):
    """The audit cannot give the metric. The message says why."""


def read_false_alarms(kind: str, facts: MetricInputs, alpha: float) -> MetricValue:
    """Read the false alarms of ``all`` photos, those of the worst ``group``, or their ``rise``."""
    try:
        if kind == "rise":
            return _rise(facts, alpha)
        readings = list(_by_view(facts, alpha) if kind == "group" else [_worst(facts, (), alpha)])
    except _UndefinedError as reason:
        return MetricValue(Estimate(None), unseen=str(reason))
    return scoped.worst_of(readings, readings, floor=False)


def _detections(evidence: Evidence) -> Detections:
    if evidence.detections is None:
        raise _UndefinedError("only a detector has false alarms")
    return evidence.detections


def _alarms(evidence: Evidence, class_: str | None) -> Ints:
    """Return each photo's false alarms. A model that lacks the class has none of it."""
    classes = (*evidence.predictions.classes, class_)
    return _detections(evidence).false_alarm_counts(classes.index(class_) if class_ else None)


def _in_scope(facts: MetricInputs) -> Bools:
    """Mark the photos of the rule's group."""
    detections, by = _detections(facts.evidence), facts.evidence.by
    columns = detections.photos_by(facts.evidence.predictions, by).attributes
    kept = np.ones(len(detections.photos), dtype=bool)
    for name, level in facts.group.items():
        if name not in columns:
            raise _UndefinedError(f"{name} describes an object, and a false alarm has none")
        kept &= columns[name].has(level)
    return kept


def _clusters(evidence: Evidence) -> Ints:
    photos = _detections(evidence).photos
    declared = evidence.cluster in (*photos.attributes, *photos.scores)
    codes = cluster_codes(photos, evidence.cluster) if declared else None
    return np.arange(len(photos)) if codes is None else codes


def _by_view(facts: MetricInputs, alpha: float) -> Iterator[MetricValue]:
    """Leave out of each view the attributes of objects."""
    known = _detections(facts.evidence).photos_by(facts.evidence.predictions, facts.evidence.by)
    views = dict.fromkeys(
        tuple(name for name in view.groups.attributes if name in known.attributes)
        for view in facts.scope.views
    )
    if not any(views):
        raise _UndefinedError("its groups are by attributes of objects, and a false alarm has none")
    return (_worst(facts, view, alpha / len(views)) for view in views)


def _worst(facts: MetricInputs, view: tuple[str, ...], alpha: float) -> MetricValue:
    evidence, kept = facts.evidence, _in_scope(facts)
    groups = group_rows(_detections(evidence).photos_by(evidence.predictions, view), view)
    index, alarms = groups.index[kept], _alarms(evidence, facts.class_)[kept]
    photos = np.bincount(index, minlength=len(groups))
    filled = np.flatnonzero(photos)
    if not len(filled):
        raise _UndefinedError("no photo lies in its group")
    pairs = np.column_stack([index, _clusters(evidence)[kept]])
    blocks, block = np.unique(pairs, axis=0, return_inverse=True)
    totals, sets = np.bincount(block.ravel(), alarms), blocks[:, 0]
    per_photo: Floats = ratio(np.bincount(sets, minlength=len(groups)), photos)
    loose, tight = (
        Rate(*(part * per_photo for part in mean_counts(totals, sets, len(groups), tail=tail)))
        for tail in (ALPHA, alpha / len(filled))
    )
    common = (photos >= facts.scope.min_share * photos.sum()) | (len(view) < 2)
    wanted = [
        all(facts.group.get(key, level) == level for key, level in each.items())
        for each in groups.names()
    ]
    empty = np.flatnonzero(common & wanted & (photos == 0))
    shown = np.flatnonzero((photos > 0) & (common | (tight.low > facts.scope.limit)))
    shown = shown if len(shown) else filled
    worst, surest = (int(shown[part[shown].argmax()]) for part in (loose.value, tight.low))
    return MetricValue(
        Estimate.of(loose.value[worst], tight.low[surest], loose.high[shown].max()),
        group_name(groups.name(worst)) if view else None,
        f"{group_name(groups.name(empty[0]))}, which has no photo" if len(empty) else None,
        lambda: group_name(groups.name(surest)) if view else None,
    )


def _rise(facts: MetricInputs, alpha: float) -> MetricValue:
    """Pair the photos by name. Dividing by the objects puts the rise on the scale of recall."""
    assert facts.paired is not None, "Policy.check refuses this rule without a baseline"
    sides = (facts.paired.baseline, facts.evidence)
    earlier, later = (np.asarray(_detections(side).photos.files) for side in sides)
    _, old, new = np.intersect1d(earlier, later, return_indices=True)
    old, new = (places[_in_scope(facts)[new]] for places in (old, new))
    counted = _detections(facts.evidence).counted
    if facts.class_:
        counted = counted.take(
            counted.classes == facts.evidence.predictions.classes.index(facts.class_)
        )
    before, after = (_alarms(side, facts.class_) for side in sides)
    cluster = np.unique(_clusters(facts.evidence)[new], return_inverse=True)[1]
    rises = np.bincount(cluster, after[new] - before[old])
    objects = np.bincount(cluster, np.bincount(counted.photos, minlength=len(after))[new])
    if len(rises) < 2 or not objects.any():
        raise _UndefinedError("the audits share too few photos with objects by name")
    value = rises.sum() / objects.sum()
    # One more false alarm stands for what a sample with no change cannot rule out.
    error = np.sqrt(np.sum((rises - value * objects) ** 2) + 1) / objects.sum()
    low, high = (value + error * stdtrit(len(rises) - 1, tail) for tail in (alpha, 1 - ALPHA))
    return MetricValue(Estimate.of(value, low, high), unseen=facts.paired.unseen)
