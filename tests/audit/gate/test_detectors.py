"""The gate on a detector: recall with the objects of a photo as a cluster, and false alarms."""

from dataclasses import replace

import numpy as np
import pytest

from experiments.gate_truths import detector
from ifef.audit.cells.counts import count_evidence
from ifef.audit.cells.rates import class_rates, group_rates
from ifef.audit.compare.paired import Paired
from ifef.audit.gate.metrics import MetricInputs
from ifef.audit.gate.policy import BUILT_IN
from ifef.audit.gate.verdict import judge
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.detections import FALSE_ALARM, Detected, Detections, MatchRule, Objects
from ifef.stats.design_effect import cluster_codes
from tests.audit.gate.test_scoped_rules import decision_of, policy_of

PHOTOS = 600
EVEN = detector(np.random.default_rng(0), PHOTOS)
DARK = np.arange(PHOTOS) % 3 == 0


def with_alarms(counts, evidence=EVEN):
    """Add false alarms of the first class."""
    table = evidence.predictions
    photo, first = np.unique(table.files, return_inverse=True, return_index=True)[:0:-1]
    none, where = np.zeros(len(table), bool), np.repeat(np.arange(PHOTOS), counts)
    detections = Detections(
        rule=MatchRule(),
        photos=replace(table.take(first), boxes=None),
        objects=Objects(photo, table.y_true, table.boxes, none, none),
        fates=none * 0,
        detected=Detected(where, where * 0, np.zeros((len(where), 4)), np.ones(len(where))),
        outcomes=np.full(len(where), FALSE_ALARM),
    )
    return replace(evidence, detections=detections)


def test_a_miss_is_no_missing_score_and_a_verdict_speaks_of_recall():
    night = detector(np.random.default_rng(0), PHOTOS, in_the_dark=0.3)
    counts = count_evidence(night)

    decision = judge(MetricInputs(night, counts), BUILT_IN["default"]).decision

    assert decision.verdict == "fail" and "% found (" in decision.summary
    assert not counts.unscored.any() and counts.clustering.overall() > 1.5
    assert group_rates(night.predictions, counts)[0].binary is None
    assert class_rates(night.predictions, counts)[0].precision.value is None


@pytest.mark.parametrize(
    "rule",
    [
        '"dp_gap"; max = 0.9',
        '"precision_gap"; max = 0.9; class = "c0"',
        '"false_positive_gap"; max = 0.9; class = "c0"',
        '"selection_ratio"; min = 0.1; class = "c0"',
        '"parity_ratio"; min = 0.1',
    ],
)
def test_a_rule_that_needs_every_prediction_never_passes(rule):
    decision = decision_of(f"metric = {rule}", EVEN)

    assert decision.verdict == "inconclusive" and "not apply to a detector" in decision.summary


@pytest.mark.parametrize(
    ("rule", "value", "verdict"),
    [
        ('"false_alarms"; max = 1', 2 / 3, "pass"),
        ('"false_alarms"; max = 1; group = { lighting = "low" }', 2, "fail"),
        ('"false_alarms"; max = 0.1; class = "c1"', 0, "pass"),
        ('"group_false_alarms"; max = 1', 2, "fail"),
        ('"group_false_alarms"; max = 2; view = "all"', 2, "inconclusive"),
        ('"group_false_alarms"; max = 1; group = { Lighting = "High" }', 0, "pass"),
        ('"recall"; min = 0.5', EVEN.predictions.correct.mean(), "pass"),
    ],
)
def test_false_alarms_and_recall_can_be_limited(rule, value, verdict):
    decision = decision_of(f"metric = {rule}", with_alarms(2 * DARK))

    assert (decision.rules[0].estimate.value, decision.verdict) == (pytest.approx(value), verdict)


def test_a_classifier_has_no_false_alarms_to_pass_on():
    assert decision_of('metric = "false_alarms"; max = 9').verdict == "inconclusive"


@pytest.mark.parametrize(("more", "verdict"), [(0, "pass"), (2, "fail")])
def test_a_build_that_adds_boxes_is_a_regression(more, verdict):
    before, after = with_alarms(DARK * 1), with_alarms(DARK + more)
    paired = Paired.of(before, after)

    decision = judge(MetricInputs(after, paired.counts, paired), BUILT_IN["regression"]).decision

    assert decision.verdict == verdict
    assert decision.rules[-1].estimate.value == more * PHOTOS / len(after.predictions)


def test_a_rise_in_bursts_exactly_at_its_limit_is_seldom_decided():
    rng, before, found = np.random.default_rng(0), with_alarms(DARK * 0), []
    paired, policy = Paired.of(before, before), policy_of('metric = "false_alarm_rise"; max = 0.1')
    mean = 0.1 * len(EVEN.predictions) / PHOTOS
    for _ in range(400):
        after = with_alarms(rng.poisson(rng.gamma(0.3, mean / 0.3, PHOTOS)))
        found.append(judge(MetricInputs(after, paired.counts, paired), policy).decision.verdict)

    assert max(found.count("pass"), found.count("fail")) / 400 <= 0.08


def test_objects_with_no_value_of_the_cluster_column_stay_with_their_photo():
    blank = Categorical(np.zeros(len(EVEN.predictions), int), ("missing",))
    table = replace(EVEN.predictions, attributes={"camera": blank})

    assert cluster_codes(table, "camera").max() + 1 == PHOTOS
