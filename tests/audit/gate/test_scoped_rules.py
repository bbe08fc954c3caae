"""Rules about one view, class or group, and at a decision threshold."""

from dataclasses import replace

import numpy as np
import pytest

from ifef.audit.cells.counts import count_evidence
from ifef.audit.gate.metrics import MetricInputs
from ifef.audit.gate.policy_file import parse_policy
from ifef.audit.gate.verdict import judge
from ifef.audit.report import build_report
from ifef.core.errors import InputError
from ifef.data.predictions import read_predictions
from tests.report.samples import simulate
from tests.tables import counts_of, from_counts

EVIDENCE = simulate("abc", 6_000, {"site": "xyz", "sex": "fm"})


def policy_of(rule, top=""):
    return parse_policy(f"format = 1\n{top}\n[[rule]]\n" + rule.replace("; ", "\n"), name="p")


def decision_of(rule, evidence=EVIDENCE):
    facts = MetricInputs(evidence, count_evidence(evidence))
    return judge(facts, policy_of(rule), plan=False).decision


def by_rows(event, among, attribute="site"):
    """The rate in each level, counted from the rows."""
    codes = EVIDENCE.predictions.attributes[attribute].codes
    return np.array([event[among & (codes == level)].mean() for level in np.unique(codes)])


TRUE, GIVEN = EVIDENCE.predictions.y_true == 1, EVIDENCE.predictions.y_pred == 1
RIGHT, WOMEN = EVIDENCE.predictions.correct, EVIDENCE.predictions.attributes["sex"].codes == 0
SITE_B = 'view = "site"; class = "b"'


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (f'"false_positive_gap"; max = 0.9; {SITE_B}', np.ptp(by_rows(GIVEN, ~TRUE))),
        (f'"false_negative_gap"; max = 0.9; {SITE_B}', np.ptp(by_rows(~GIVEN, TRUE))),
        (f'"precision_gap"; max = 0.9; {SITE_B}', np.ptp(by_rows(TRUE, GIVEN))),
        (f'"eo_gap_within_class"; max = 0.9; {SITE_B}', np.ptp(by_rows(RIGHT, TRUE))),
        (f'"dp_gap_within_class"; max = 0.9; {SITE_B}', np.ptp(by_rows(GIVEN, True))),
        (
            f'"selection_ratio"; min = 0.8; {SITE_B}',
            by_rows(GIVEN, True).min() / by_rows(GIVEN, True).max(),
        ),
        (
            f'"parity_ratio"; min = 0.8; {SITE_B}; group = {{ sex = "f" }}',
            by_rows(GIVEN, WOMEN).min() / by_rows(GIVEN, WOMEN).max(),
        ),
        (
            f'"false_positive_gap"; max = 0.9; {SITE_B}; group = {{ Sex = "F" }}',
            np.ptp(by_rows(GIVEN, ~TRUE & WOMEN)),
        ),
        ('"group_accuracy"; min = 0.7; view = ["sex"]', by_rows(RIGHT, True, "sex").min()),
        ('"accuracy"; min = 0.7; class = "b"; group = { sex = "f" }', RIGHT[TRUE & WOMEN].mean()),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_scoped_rule_measures_just_its_rows(rule, expected):
    (result,) = decision_of(f"metric = {rule}").rules

    assert result.estimate.value == pytest.approx(expected)
    assert result.estimate.low <= expected <= result.estimate.high


def test_a_failed_gap_in_false_positives_gives_both_rates():
    evidence = from_counts([[550, 770], [700, 700]], 1_000)

    decision = decision_of('metric = "false_positive_gap"; max = 0.1; class = "c1"', evidence)

    assert decision.summary.startswith(
        "Where site is s0: 45.0% wrongly given class c1 (450 of 1,000), against 23.0% (230 of"
    )
    assert decision.rules[0].estimate.value == pytest.approx(0.22)


def test_who_is_affected_includes_the_rules_own_class_and_group():
    evidence = from_counts([[900] * 4, [500, 900, 900, 900]], 1_000)
    scope = 'class = "c1"; view = "background"; group = { Lighting = "LOW" }'

    decision = decision_of(f'metric = "condition_gap"; max = 0.1; {scope}', evidence)

    assert decision.summary.startswith(
        "Class c1 where lighting is low and background is simple: 50.0% right (500 of 1,000)"
    )


# The accuracies of a negative and a positive class in three groups put each metric at its limit.
AT_THE_LIMIT = {
    '"false_positive_gap"; max = 0.1': [[0.9, 0.8, 0.85], [0.7, 0.7, 0.7]],
    '"false_negative_gap"; max = 0.1': [[0.9, 0.9, 0.9], [0.7, 0.8, 0.8]],
    '"precision_gap"; max = 0.1': [[0.8, 0.9, 0.9], [0.8, 0.9, 0.9]],
    '"selection_ratio"; min = 0.8': [[0.9, 0.9, 0.9], [0.7, 0.9, 0.9]],
    '"group_accuracy"; min = 0.8': [[0.9, 0.9, 0.9], [0.8, 0.95, 0.95]],
}


@pytest.mark.parametrize("rule", AT_THE_LIMIT)
def test_at_its_limit_a_rule_seldom_passes_or_fails(rule):
    rng, policy = np.random.default_rng(0), policy_of(f'metric = {rule}; class = "c1"')
    evidence, found = from_counts(np.ones((2, 3), int), 1), []
    for _ in range(300):
        positives = rng.binomial([300, 600, 200], 0.5)
        n = np.array([[300, 600, 200] - positives, positives])
        hits = rng.binomial(n, AT_THE_LIMIT[rule])
        counts = replace(counts_of(hits, n), predicted=hits + (n - hits)[::-1])
        found.append(judge(MetricInputs(evidence, counts), policy, plan=False).decision.verdict)

    assert max(found.count("pass"), found.count("fail")) / 300 <= 0.07


def test_the_advice_for_a_gap_in_false_positives_settles_it():
    rule, sizes = 'metric = "false_positive_gap"; max = 0.1; class = "c1"', np.full((2, 2), 60)
    report = build_report(from_counts(48, sizes), policy=policy_of(rule), notions=(), search=False)
    more = np.array([cell.more_images for cell in report.cells]).reshape(2, 2)

    later = from_counts((sizes + more) * 4 // 5, sizes + more)

    assert (report.verdict, decision_of(rule, later).verdict) == ("inconclusive", "pass")


@pytest.mark.parametrize("scope", ['class = "q"', 'group = { site = "q" }'])
def test_a_scope_that_matches_nothing_never_passes(scope):
    decision = decision_of(
        f'metric = "condition_gap"; max = 0.9; on_inconclusive = "watch"; {scope}'
    )

    assert decision.verdict == "inconclusive" and "the data has no" in decision.summary


@pytest.mark.parametrize("scope", ['view = "sites"', 'group = { sites = "x" }'])
def test_an_attribute_that_is_not_audited_is_refused(scope):
    with pytest.raises(InputError, match="Did you mean 'site'"):
        decision_of(f'metric = "condition_gap"; max = 0.1; {scope}')


def test_a_policy_with_no_new_key_judges_the_full_cross_alone_and_may_merely_warn():
    evidence = from_counts([[33, 33, 46, 46]] + [[46] * 4] * 4, 50)
    rule = 'metric = "eo_gap_within_class"; max = 0.15; on_inconclusive = '

    old, new = (
        decision_of(rule + '"warn"', evidence),
        decision_of(rule + '"watch"; view = "all"', evidence),
    )

    assert (old.verdict, new.verdict) == ("pass", "inconclusive")


@pytest.mark.parametrize(
    ("top", "right"),
    [
        ("", 4),
        ("threshold = 0.7", 5),
        ('threshold = 0.35\npositive_class = "0"', 5),
        ("threshold = 0.1", 2),
    ],
)
def test_a_threshold_sets_the_predictions_that_are_audited(top, right):
    table = {"label": [0, 0, 0, 1, 1], "score": [0.1, 0.2, 0.6, 0.7, 0.9], "site": [*"ababa"]}
    policy = policy_of('metric = "accuracy"; min = 0.5', top)

    report = build_report(read_predictions(table, by=["site"]), policy=policy, notions=())

    assert report.overall.correct == right
    assert any("policy's threshold" in note for note in report.notes) == bool(top)


def test_a_rule_on_the_stress_test_is_undecided_where_none_was_run():
    decision = decision_of('metric = "stress_loss"; max = 0.1; edit = "Low resolution"')

    assert decision.verdict == "inconclusive" and "add --stress" in decision.summary


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        ('"stress_loss"; edit = "blurr"', "Choose from: darkness"),
        ('"stress_loss"; strength = 0', "Choose from: 1, 2, 3"),
        ('"eo_gap"; edit = "blur"', "unedited"),
    ],
)
def test_an_edit_or_strength_that_would_be_ignored_is_refused(rule, words):
    with pytest.raises(InputError, match=words):
        policy_of(f"metric = {rule}; max = 0.1")


def test_a_threshold_needs_the_scores_of_two_classes():
    with pytest.raises(InputError, match="3 classes"):
        build_report(
            EVIDENCE, policy=policy_of('metric = "accuracy"; min = 0.5', "threshold = 0.3")
        )
