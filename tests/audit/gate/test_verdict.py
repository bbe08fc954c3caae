from dataclasses import replace

import numpy as np
import pytest

from ifef.audit.cells.counts import count_evidence
from ifef.audit.compare.paired import Paired
from ifef.audit.gate.metrics import MetricInputs
from ifef.audit.gate.policy import BUILT_IN, Exemption, Policy, Rule
from ifef.audit.gate.verdict import judge
from ifef.core.errors import InputError
from ifef.core.evidence.evidence import Run, Skipped
from ifef.data.predictions import read_predictions
from tests.tables import draws, from_counts

DEFAULT = BUILT_IN["default"]
CLASSES = np.linspace(0.95, 0.72, 5)[:, None]
DARK = np.array([1, 1, 0, 0])


def only(metric, **limit):
    return Policy(name="test", rules=(Rule(metric=metric, **limit),))


def judged(evidence, policy=DEFAULT, baseline=None):
    paired = None if baseline is None else Paired.of(baseline, evidence)
    return judge(MetricInputs(evidence, count_evidence(evidence), paired), policy)


def verdict(*arguments):
    return judged(*arguments).decision.verdict


def verdicts(truth, sizes, policy, runs):
    evidence = from_counts(np.ones((5, 4), int), 1)
    found = [
        judge(MetricInputs(evidence, counts), policy, plan=False).decision.verdict
        for counts in draws(truth, sizes, runs)
    ]
    return {name: found.count(name) / runs for name in ("pass", "fail", "inconclusive")}


def test_default_spares_the_even_model_that_the_papers_rule_condemns():
    even, papers = np.full((5, 4), 0.85), only("eo_gap", max=0.15, decide="estimate")

    assert verdicts(even, 50, DEFAULT, 200)["fail"] <= 0.01
    assert verdicts(even, 50, papers, 200)["fail"] == pytest.approx(0.84, abs=0.08)


@pytest.mark.parametrize("size", [50, 2000])
def test_default_passes_a_model_whose_classes_merely_differ(size):
    found = verdicts(CLASSES + 0 * DARK, size, DEFAULT, 100)

    assert found["fail"] == 0
    assert found["pass"] > 0.9


@pytest.mark.parametrize("size", [50, 1000])
def test_both_rules_together_keep_their_error_rates_at_the_limit(size):
    found = verdicts(CLASSES - 0.15 * DARK, size, DEFAULT, 200)

    assert found["fail"] <= 0.05
    assert found["pass"] <= 0.05


@pytest.mark.parametrize(
    ("metric", "truth"),
    [
        ("accuracy", np.full((5, 4), 0.8)),
        ("worst_cell_accuracy", np.where(np.eye(5, 4), 0.8, 0.97)),
    ],
)
def test_a_floor_exactly_met_is_seldom_decided(metric, truth):
    assert verdicts(truth, 100, only(metric, min=0.8), 500)["inconclusive"] >= 0.89


@pytest.mark.parametrize(
    ("floor", "expected"), [(0.5, "pass"), (0.6, "inconclusive"), (0.8, "fail")]
)
def test_the_worst_cell_is_held_to_its_floor(floor, expected):
    evidence = from_counts([[120, 190], [190, 190]], 200)

    assert verdict(evidence, only("worst_cell_accuracy", min=floor)) == expected


def test_one_bad_cell_fails_default_although_the_conditions_are_close():
    hits = np.full((10, 4), 180)
    hits[3, 0] = 100

    decision = judged(from_counts(hits, 200)).decision

    assert [rule.verdict for rule in decision.rules] == ["pass", "fail"]
    assert decision.summary.startswith(
        "Class c3 where lighting is low and background is simple: 50"
    )


def test_strict_blocks_where_default_only_watches_and_a_pass_states_its_limits():
    evidence = from_counts(np.full((20, 4), 18), 20)

    passed = judged(evidence).decision

    assert (passed.verdict, verdict(evidence, BUILT_IN["strict"])) == ("pass", "inconclusive")
    caveats = " ".join(passed.caveats)
    assert "Inside one class, a gap of up to 17.5 points could have gone unseen" in caveats
    assert "no accuracy floor. Accuracy is 90.0%" in caveats


def test_an_estimate_exactly_at_its_limit_passes():
    evidence = from_counts([[90, 75]], 100)

    assert verdict(evidence, only("eo_gap", max=0.15, decide="estimate")) == "pass"


@pytest.mark.parametrize("decide", ["bounds", "estimate"])
def test_an_empty_cell_stalls_a_rule_over_cells_until_it_is_exempt(decide):
    sizes = np.array([[0, 900, 900, 900], [900] * 4])
    evidence, policy = from_counts(sizes, sizes), only("eo_gap", max=0.15, decide=decide)
    excuse = Exemption(class_="C0", group={"Lighting": "low", "background": "simple"}, reason="n/a")

    excused = judged(evidence, replace(policy, exemptions=(excuse,)))

    assert verdict(evidence, policy) == "inconclusive"
    assert (excused.decision.verdict, np.flatnonzero(excused.exempt).tolist()) == ("pass", [0])


def test_a_set_with_no_dark_image_cannot_pass_for_the_dark():
    sizes = np.tile([0, 0, 900, 900], (2, 1))
    excuse = Exemption(group={"lighting": "low"}, reason="Indoors only.")

    assert verdict(from_counts(sizes, sizes)) == "inconclusive"
    assert verdict(from_counts(sizes, sizes), replace(DEFAULT, exemptions=(excuse,))) == "pass"


def test_one_group_alone_is_no_evidence():
    assert verdict(from_counts([[900], [900]], 1000)) == "inconclusive"


def test_an_exemption_that_matches_nothing_excuses_nothing_and_says_so():
    excuse = Exemption(class_="c0", group={"lighting": "dim"}, reason="typo")

    decision = judged(
        from_counts([[100, 900, 900, 900]] * 2, 1000), replace(DEFAULT, exemptions=(excuse,))
    ).decision

    assert decision.verdict == "fail"
    assert "matches no cell" in decision.caveats[0]


@pytest.mark.parametrize(
    ("lost", "expected"),
    [({"c0": 40, "c1": 40}, "pass"), ({"c0": 90}, "inconclusive"), ({"gone": 5}, "inconclusive")],
)
def test_too_many_skipped_files_block_a_pass(lost, expected):
    skipped = [Skipped("x.jpg", "cut short", name) for name, n in lost.items() for _ in range(n)]
    evidence = replace(from_counts(np.full((2, 4), 450), 500), skipped=tuple(skipped))

    assert verdict(evidence) == expected


@pytest.mark.parametrize(("least", "expected"), [(12, "pass"), (13, "fail")])
def test_the_smallest_cell_is_counted_exactly(least, expected):
    assert verdict(from_counts([[11, 45]], [[12, 50]]), only("cell_images", min=least)) == expected


@pytest.mark.parametrize(
    ("latency", "expected"), [(9.0, "pass"), (11.0, "fail"), (None, "inconclusive")]
)
def test_latency_is_judged_only_where_it_was_measured(latency, expected):
    evidence = replace(from_counts(5, [[9, 9]]), run=Run(latency_ms=latency))

    assert verdict(evidence, only("latency_ms", max=10, decide="estimate")) == expected


def test_damage_in_the_dark_fails_by_group_where_the_overall_drop_is_allowed():
    sizes = np.tile([100, 100, 1000, 1000], (2, 1))
    before, after = from_counts(sizes, sizes), from_counts(sizes - 15 * DARK, sizes)

    rules = judged(after, only("accuracy", min=0.5).against_baseline(), before).decision.rules

    assert [rule.verdict for rule in rules] == ["pass", "pass", "fail", "inconclusive"]
    assert rules[2].estimate.value == pytest.approx(0.15)


def test_identical_probabilities_pass_outright_even_in_tiny_cells():
    plain = from_counts([[2, 3], [3, 3]], 3)
    scores = np.eye(2)[plain.predictions.y_pred]
    scored = replace(plain, predictions=replace(plain.predictions, probabilities=scores))
    policy = only("cell_accuracy_drop", max=0.01)

    assert verdict(scored, policy, scored) == "pass"
    assert verdict(plain, policy, plain) == "inconclusive"


def test_a_baseline_of_mostly_other_images_rules_nothing_out():
    after = from_counts(np.full((2, 4), 900), 1000)
    before = replace(after, predictions=after.predictions.take(np.arange(0, 8000, 2)))

    assert verdict(after, only("accuracy_drop", max=0.02), before) == "inconclusive"


def test_a_drop_exactly_at_the_margin_is_seldom_decided():
    before, rng, found = from_counts([[800, 800]], 1000), np.random.default_rng(0), []
    for _ in range(400):
        right = before.predictions.correct
        right = right ^ (rng.random(2000) < np.where(right, 0.05, 0.1))
        after = replace(before, predictions=replace(before.predictions, y_pred=1 - right))
        found.append(verdict(after, only("accuracy_drop", max=0.02), before))

    assert max(found.count("pass"), found.count("fail")) / 400 <= 0.075


def test_a_regression_rule_without_a_baseline_is_refused():
    with pytest.raises(InputError, match="--baseline"):
        verdict(from_counts(5, [[9, 9]]), only("accuracy_drop", max=0.02))


def test_the_same_scores_under_another_threshold_are_not_the_same_model():
    before, after = from_counts([[90, 90]] * 2, 100), from_counts([[90, 90], [40, 40]], 100)
    scores = np.full((400, 2), 0.5)
    before, after = (
        replace(each, predictions=replace(each.predictions, probabilities=scores))
        for each in (before, after)
    )

    rule = judged(after, only("accuracy_drop", max=0.02), before).decision.rules[0]

    assert (rule.verdict, rule.estimate.value) == ("fail", pytest.approx(0.25))


@pytest.mark.parametrize(
    ("metric", "expected"),
    [("group_accuracy_drop", "pass"), ("cell_accuracy_drop", "pass"), ("accuracy_drop", "fail")],
)
def test_an_exempt_cell_counts_only_in_the_overall_drop(metric, expected):
    before, after = from_counts([[450, 450]] * 2, 500), from_counts([[100, 450], [450, 450]], 500)
    policy = only(metric, max=0.05)
    excuse = Exemption(class_="c0", group={"site": "s0"}, reason="Withdrawn there.")

    assert verdict(after, policy, before) == "fail"
    assert verdict(after, replace(policy, exemptions=(excuse,)), before) == expected


@pytest.mark.parametrize(
    ("metric", "limit", "proof", "extreme"),
    [
        ("eo_gap", {"max": 0.15}, "c1/s1 against c1/s0", "c0/s2 against c0/s3"),
        ("eo_gap_within_class", {"max": 0.15}, "c1/s1 against c1/s0", "c0/s2 against c0/s3"),
        ("condition_gap", {"max": 0.15}, "site=s1 against site=s0", "site=s2 against site=s3"),
        ("worst_cell_accuracy", {"min": 0.7}, "c1/s1", "c0/s2"),
        ("cell_accuracy_drop", {"max": 0.15}, "c1/s1", "c0/s2"),
        ("group_accuracy_drop", {"max": 0.15}, "site=s1", "site=s2"),
    ],
)
def test_a_failure_names_the_cells_that_prove_it_and_not_only_the_tiny_extremes(
    metric, limit, proof, extreme
):
    sites, sizes = {"site": ("s0", "s1", "s2", "s3")}, np.array([[20, 20, 1, 1], [500, 500, 0, 0]])
    after = from_counts([[17, 17, 0, 1], [475, 250, 0, 0]], sizes, attributes=sites)

    decision = judged(after, only(metric, **limit), from_counts(sizes, sizes, attributes=sites))

    assert decision.decision.verdict == "fail"
    (rule,) = decision.decision.rules
    assert f": {proof} proves it, and the value is that of {extreme}." in rule.text
    assert "s2" not in decision.decision.summary or metric == "eo_gap"


def test_a_pass_that_proves_nothing_says_so_once():
    rule = Rule(metric="eo_gap", max=0.1, on_inconclusive="warn")

    decision = judged(from_counts(5, [[9, 9]]), Policy(name="test", rules=(rule, rule))).decision

    assert decision.verdict == "pass"
    assert "No rule was proven" in decision.caveats[0]
    assert sum("Not settled" in caveat for caveat in decision.caveats) == 1


def test_exempting_every_cell_clears_nothing():
    everything = tuple(Exemption(class_=name, reason="All of it.") for name in ("c0", "c1"))
    evidence = from_counts(np.full((2, 4), 900), 1000)

    assert verdict(evidence, replace(DEFAULT, exemptions=everything)) == "inconclusive"


@pytest.mark.parametrize(
    "metric",
    ["differential_fairness", "parity_epsilon", "opportunity_epsilon", "bias_amplification"],
)
def test_a_group_that_never_gets_a_class_fails_a_limit_on_epsilon(metric):
    table = {"label": [0, 1] * 100, "prediction": [0, 1] * 50 + [0] * 100}
    evidence = read_predictions(table | {"site": ["a"] * 100 + ["b"] * 100}, by=["site"])

    assert verdict(evidence, only(metric, max=2, decide="estimate")) == "fail"
