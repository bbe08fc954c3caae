import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import kruskal, mannwhitneyu

from ifef.core.evidence.columns import Categorical
from ifef.rankings.parity import favoured_shares, measure_parity, rows_beaten
from ifef.rankings.summary import pairs_reversed
from ifef.stats.partitions import partitions


def parity_of(scores, seed=0, **columns):
    parts = partitions({name: Categorical.from_values(each) for name, each in columns.items()})
    return measure_parity(np.array(scores, float), parts, rng=np.random.default_rng(seed))


def test_the_worked_ranking_gives_the_values_of_fairranktune():
    a, b = zip(*["00", "00", "01", "10", "01", "11", "10", "11"], strict=True)

    first, second, both = parity_of(range(8, 0, -1), a=a, b=b)

    assert (first.metric, first.gap, second.gap) == ("arp", 0.875, 0.5)
    assert (both.metric, both.gap) == ("irp", pytest.approx(0.916667, abs=1e-6))


@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 2)), max_size=30))
def test_a_share_is_the_mann_whitney_statistic_with_ties_as_halves(rows):
    scores, index = np.array([*rows, (1, 0), (2, 1), (2, 2)]).T

    shares = favoured_shares(rows_beaten(scores), index)

    for group, share in enumerate(shares):
        inside, outside = scores[index == group], scores[index != group]
        oracle = mannwhitneyu(inside, outside, method="asymptotic").statistic
        assert share == pytest.approx(oracle / len(inside) / len(outside))


def test_equal_scores_in_a_sorted_file_show_no_gap():
    (parity,) = parity_of([1] * 10, g="aaaaabbbbb")

    assert (parity.gap, parity.p_value) == (0, 1)


def test_a_group_that_holds_every_row_has_no_share():
    lone, other, _ = parity_of([4, 3, 2, 1], a="xxxx", b="ppqq")

    assert (lone.gap, lone.p_value, lone.groups[0].share.value) == (None, None, None)
    assert other.gap == 1


def test_the_p_value_is_near_kruskal_and_wallis():
    rng = np.random.default_rng(3)
    group = rng.choice(3, 300, p=[0.6, 0.3, 0.1])
    scores = (rng.normal(size=300) + 0.2 * group).round(1)
    oracle = kruskal(*(scores[group == g] for g in range(3))).pvalue

    assert 0.02 < oracle < 0.9
    assert parity_of(scores, g=group)[0].p_value == pytest.approx(oracle, abs=0.03)


def test_a_tiny_group_does_not_hide_a_gap_between_large_ones():
    group = np.repeat([0, 1, 2], [500, 500, 1])
    scores = np.random.default_rng(0).normal(size=1001) + 0.3 * (group == 1)

    (parity,) = parity_of(scores, g=group)

    assert parity.p_value < 0.01
    assert parity.noise > 0.2


def test_intervals_cover_although_one_group_is_far_more_spread_out():
    rng, covered = np.random.default_rng(0), 0
    for _ in range(50):
        scores = np.concatenate([100 * rng.normal(size=20), rng.normal(size=60)])
        share = parity_of(scores, g="a" * 20 + "b" * 60)[0].groups[0].share
        covered += share.low <= 0.5 <= share.high

    assert covered >= 45


@given(st.lists(st.integers(0, 5), min_size=2, max_size=20))
def test_reversed_pairs_match_a_direct_count(scores):
    pairs = [a < b for i, a in enumerate(scores) for b in scores[i + 1 :] if a != b]

    assert pairs_reversed(np.array(scores, float)) == pytest.approx(np.mean(pairs or [0]))
