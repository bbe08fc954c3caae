from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from ifef.stats.intervals import clopper_pearson, holm, inner_tail, rate, wilson


@pytest.mark.parametrize("confidence", [0.8, 0.95, 0.9999])
@pytest.mark.parametrize(("hits", "total"), [(0, 1), (0, 12), (3, 17), (12, 12), (1, 5000)])
@pytest.mark.parametrize(("limits", "method"), [(wilson, "wilson"), (clopper_pearson, "exact")])
def test_limits_match_scipy(hits, total, confidence, limits, method):
    oracle = binomtest(hits, total).proportion_ci(confidence, method=method)

    found = limits(hits, total, tail=(1 - confidence) / 2)

    assert found == pytest.approx((oracle.low, oracle.high), abs=1e-9)


@pytest.mark.parametrize("tail", [0.0125, 1e-4, 1e-10])
def test_wilsons_limits_at_the_inner_tail_lie_inside_the_exact_ones(tail):
    rng = np.random.default_rng(0)
    totals = 10 ** rng.uniform(-1, 6, 6000)
    rare = 10 ** rng.uniform(-7, 0, 1500)
    hits = totals * np.concatenate([rng.random(1500), rare, 1 - rare, rng.integers(0, 2, 1500)])

    low, high = wilson(hits, totals, tail=inner_tail(tail))
    exact_low, exact_high = clopper_pearson(hits, totals, tail=tail)

    assert (exact_low <= low + 1e-12).all()
    assert (high <= exact_high + 1e-12).all()


def test_three_right_of_three_is_not_certainty():
    assert (rate(3, 3).low, rate(3, 3).high) == pytest.approx((0.4385, 1), abs=1e-4)


def test_an_empty_group_is_undefined_and_rules_nothing_out():
    assert rate(0, 0).value is None
    assert wilson(0, 0) == clopper_pearson(0, 0) == (0, 1)


@given(st.lists(st.floats(0, 1), min_size=1, max_size=12))
def test_holm_matches_statsmodels(p_values):
    from statsmodels.stats.multitest import multipletests

    # statsmodels collects garbage in each call, which is slow beside the whole suite's objects.
    with mock.patch("gc.collect"):
        oracle = multipletests(p_values, method="holm")[1]

    np.testing.assert_allclose(holm(p_values), oracle, atol=1e-12)
