"""Bounds and noise levels, checked on tables whose truth is known."""

import numpy as np
import pytest

from ifef.audit.notions import study
from ifef.audit.notions.measure import NOTIONS, measure_notions
from ifef.audit.notions.notion import NotionSettings
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.predictions import Predictions
from tests.audit.notions.tables import build, lopsided

BY = ("a", "b")
BOUNDED = [name for name, spec in NOTIONS.items() if spec.bounded]
RUNS = 120
# By group: the rate of class 1, then its true-positive and false-positive rates, in twentieths.
TRUTHS = {
    "even": ([8] * 6, [16] * 6, [4] * 6),
    "even, near the edges": ([2] * 6, [19] * 6, [1] * 6),
    "one weak group": ([8] * 6, [17, 17, 17, 17, 17, 11], [3, 3, 3, 3, 3, 8]),
    "all different": ([4, 6, 8, 10, 12, 14], [18, 12, 15, 19, 10, 16], [1, 6, 3, 2, 8, 5]),
}


def joint(truth):
    """Return (groups, 4) chances of a true negative, false positive, miss and true positive."""
    base, found, false = np.array(truth) / 20
    return np.c_[(1 - base) * (1 - false), (1 - base) * false, base * (1 - found), base * found]


def table_of(counts):
    group, outcome = np.divmod(np.repeat(np.arange(24), np.ravel(counts)), 4)
    attributes = {
        "a": Categorical(group // 2, tuple("xyz")),
        "b": Categorical(group % 2, ("p", "q")),
    }
    return Predictions(
        classes=("0", "1"), y_true=outcome // 2, y_pred=outcome % 2, attributes=attributes
    )


@pytest.mark.parametrize(
    "sizes", [[200] * 6, [400, 240, 120, 60, 30, 15]], ids=["equal", "unequal"]
)
@pytest.mark.parametrize("truth", TRUTHS)
def test_each_bound_misses_the_truth_in_at_most_one_run_in_twenty(truth, sizes, monkeypatch):
    monkeypatch.setattr(study, "count_draws", lambda size: 1)
    chances, rng = joint(TRUTHS[truth]), np.random.default_rng(0)
    population = table_of(np.rint(400 * chances * np.c_[sizes]).astype(int))
    exact = measure_notions(
        population, BY, names=BOUNDED, settings=NotionSettings(concentration=0, smoothing=0)
    )
    misses = {name: np.zeros(2) for name in BOUNDED}
    for _ in range(RUNS):
        sample = table_of(rng.multinomial(sizes, chances))
        for name, notion in measure_notions(sample, BY, names=BOUNDED).items():
            value, low, high = exact[name].estimate.value, notion.estimate.low, notion.estimate.high
            misses[name] += [low > value + 1e-9, high is not None and high < value - 1e-9]

    # The margin over 5% is this simulation's own noise, for the worst of 26 bounds.
    assert {name: list(m) for name, m in misses.items() if m.max() > 0.09 * RUNS} == {}


def test_bounds_close_in_on_the_value_and_a_smaller_alpha_moves_only_the_fail_side():
    table = table_of(np.rint(20_000 * joint(TRUTHS["one weak group"])).astype(int))
    usual, strict = (measure_notions(table, BY, names=BOUNDED, alpha=a) for a in (0.05, 0.001))
    small = table_of(np.rint(400 * joint(TRUTHS["one weak group"])).astype(int))
    wide = measure_notions(small, BY, names=BOUNDED)
    for name in set(BOUNDED) - {"impact_epsilon"}:
        first, second = usual[name].estimate, strict[name].estimate
        assert first.low < first.value < first.high
        assert first.high - first.low < (wide[name].estimate.high - wide[name].estimate.low) / 2
        if NOTIONS[name].higher_is_worse:
            assert second.low < first.low and second.high == first.high
        else:
            assert second.high > first.high and second.low == first.low


def test_copies_of_each_row_in_one_cluster_add_no_certainty():
    table = lopsided(0)
    copies = np.repeat(np.arange(len(table)), 5)
    names = ["parity_ratio", "subgroup_false_negative", "worst_group_accuracy"]

    once = measure_notions(table, BY, names=names)
    five = measure_notions(table.take(copies), BY, names=names, cluster=copies)

    for name in names:
        assert five[name].estimate.low == pytest.approx(once[name].estimate.low)
        assert five[name].estimate.high == pytest.approx(once[name].estimate.high)
        assert five[name].noise == pytest.approx(once[name].noise)


def test_a_group_that_is_one_cluster_counts_as_one_row_however_many_others_there_are():
    # One person's 40 photos, all wrong, beside 2,000 people with a photo each.
    y_true = np.arange(2040) % 2
    lone = np.arange(2040) >= 2000
    table = build(y_true, np.where(lone, 1 - y_true, y_true), g=lone)
    names = ["accuracy_ratio", "worst_group_accuracy"]

    found = measure_notions(table, ["g"], names=names, cluster=np.minimum(np.arange(2040), 2000))

    # One miss in one try rules out only an accuracy above 97.5%.
    assert found["worst_group_accuracy"].estimate.high == pytest.approx(0.975)
    assert found["accuracy_ratio"].estimate.high > 0.95


@pytest.mark.parametrize("classes", [2, 3])
def test_noise_is_what_an_even_calibrated_model_scores_and_it_seldom_matters(classes):
    runs = [
        measure_notions(lopsided(seed, rows=1200, classes=classes, uneven=0), BY, seed=seed)
        for seed in range(40)
    ]
    for name in runs[0]:
        value, noise = np.mean(
            [(run[name].estimate.value, run[name].noise) for run in runs], axis=0
        )
        if name in ("bias_amplification", "worst_group_accuracy"):
            assert noise == pytest.approx(value, abs=0.06), name
        else:
            ideal = 0 if NOTIONS[name].higher_is_worse else 1
            assert noise - ideal == pytest.approx(value - ideal, rel=0.25), name
    assert sum(any(notion.matters for notion in run.values()) for run in runs) <= 4


def test_the_slower_notions_stay_near_their_noise_until_the_model_is_uneven():
    names = ["low_degree_multicalibration", "smooth_multicalibration", "probabilistic_fairness"]
    names.append("soft_differential_fairness")
    even, uneven = (
        measure_notions(lopsided(1, rows=3000, uneven=shift), BY, names=names) for shift in (0, 1.5)
    )
    for name in names:
        assert 0.3 < even[name].estimate.value / even[name].noise < 2.5, name
        assert uneven[name].estimate.value > 3 * uneven[name].noise, name
        assert uneven[name].matters == (NOTIONS[name].limit is not None)
