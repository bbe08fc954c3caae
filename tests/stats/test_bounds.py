"""Bounds on gaps: worked values, a brute-force oracle, and error rates by seeded simulation."""

from itertools import permutations
from math import hypot

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.proportion import proportion_confint

from ifef.audit.cells.gaps import condition_gap, eo_gap_within_class
from ifef.audit.cells.null_gaps import measure_gaps, simulate_gaps
from ifef.stats.bounds import range_bounds
from tests.tables import counts_of, draws

LIMIT = 0.15
CLASSES = np.linspace(0.95, 0.72, 5)[:, None]
DARK = np.array([1, 1, 0, 0])


def newcombe(first, second, tail, method):
    (r1, (l1, u1)), (r2, (l2, u2)) = (
        (x / n, proportion_confint(x, n, 2 * tail, method)) for x, n in (first, second)
    )
    return r1 - r2 - hypot(r1 - l1, u2 - r2), r1 - r2 + hypot(u1 - r1, r2 - l2)


def brute_force(cells):
    count, pairs = len(cells), list(permutations(cells, 2))
    hits, total = np.sum(cells, axis=0)
    lows = [newcombe(*pair, 0.05 / (2 * count * (count - 1)), "beta")[0] for pair in pairs]
    lows += [newcombe((hits - x, total - n), (x, n), 0.025 / count, "beta")[0] for x, n in cells]
    return max(0, *lows), max(newcombe(*pair, 0.05, "wilson")[1] for pair in pairs)


cell = st.integers(1, 300).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))


@given(st.lists(cell, min_size=2, max_size=4))
def test_range_bounds_match_a_pair_by_pair_oracle(cells):
    hits, totals = np.array([*cells, (0, 0)], float).T

    found = range_bounds(hits[None], totals[None])

    assert (found.low[0], found.high[0]) == pytest.approx(brute_force(cells), abs=1e-9)


@given(st.lists(cell, min_size=2, max_size=30))
def test_the_shortcut_for_many_cells_changes_nothing(cells):
    hits, totals = np.array(cells, float).T
    padded = (np.pad(part, (0, 100))[None] for part in (hits, totals))

    np.testing.assert_allclose(range_bounds(*padded), range_bounds(hits[None], totals[None]))


@pytest.mark.parametrize(("first", "expected"), [(110, (0.192624, 0.368837)), (170, (0, 0.059083))])
def test_worked_values(first, expected):
    found = range_bounds(np.array([[first] + [170.0] * 19]), np.full((1, 20), 200.0))

    assert (found.low[0], found.high[0]) == pytest.approx(expected, abs=1e-6)


def simulate(truth, sizes, runs):
    sizes = np.broadcast_to(sizes, (runs, len(truth)))
    return range_bounds(np.random.default_rng(1).binomial(sizes, truth) * 1.0, sizes * 1.0)


def near(share, expected_percent, runs):
    """Within four standard errors of a figure that was itself simulated and rounded."""
    p = expected_percent / 100
    return abs(share - p) <= 4 * np.sqrt(p * (1 - p) / runs) + 0.004


@pytest.mark.parametrize(
    ("weak", "sizes", "mean_gap", "naive", "fail", "passed"),
    [
        (0.85, 50, 0.186, 84.1, 0, 0),
        (0.85, np.linspace(10, 90, 20).astype(int), 0.241, 95.3, 0, 0),
        (0.85, 200, 0.094, 0.3, 0, 47.1),
        (0.85, 300, 0.077, 0, 0, 94.8),
        (0.55, 50, 0.386, 100, 17.8, 0),
        (0.55, 200, 0.345, 100, 90.3, 0),
        (0.55, 300, 0.337, 100, 98.9, 0),
    ],
)
def test_twenty_cells_decide_as_tabulated(weak, sizes, mean_gap, naive, fail, passed):
    found = simulate([weak] + [0.85] * 19, sizes, runs=2000)

    assert found.value.mean() == pytest.approx(mean_gap, abs=0.008)
    assert near(np.mean(found.value > LIMIT), naive, 2000)
    assert near(np.mean(found.low > LIMIT), fail, 2000)
    assert near(np.mean(found.high <= LIMIT), passed, 2000)


@pytest.mark.parametrize(
    ("weak", "size", "warned"),
    [(0.85, 50, 2.7), (0.85, 200, 3.8), (0.55, 50, 93.7), (0.55, 200, 100)],
)
def test_the_permutation_warning_fires_as_tabulated(weak, size, warned, monkeypatch):
    monkeypatch.setattr("ifef.audit.cells.null_gaps._MOST_ROUNDS", 199)
    rng, p_values = np.random.default_rng(2), []
    for counts in draws([weak] + [0.85] * 19, size, runs=200):
        noise = simulate_gaps(counts, rng)["eo_gap"]
        p_values.append((1 + np.sum(noise >= np.ptp(counts.hits / size) - 1e-12)) / 200)

    assert near(np.mean(np.array(p_values) <= 0.05), warned, 200)


@pytest.mark.parametrize(
    ("weak", "size", "condemned"), [(0.85, 50, 96), (0.85, 200, 0), (0.55, 50, 100)]
)
def test_a_bootstrap_would_condemn_an_even_model_which_is_why_none_is_used(weak, size, condemned):
    rng, lows = np.random.default_rng(3), []
    for counts in draws([weak] + [0.85] * 19, size, runs=150):
        resampled = rng.binomial(size, counts.hits[0] / size, (300, 20)) / size
        lows.append(np.percentile(np.ptp(resampled, axis=1), 2.5))

    assert near(np.mean(np.array(lows) > LIMIT), condemned, 150)


def test_the_noise_level_is_the_mean_gap_of_an_even_model():
    gaps = measure_gaps(counts_of(np.full((5, 4), 85), 100), np.random.default_rng(0))
    fresh = list(draws(np.full((5, 4), 0.85), 100, runs=300))

    assert gaps["eo_gap"].noise == pytest.approx(
        np.mean([np.ptp(counts.hits) / 100 for counts in fresh]), abs=0.006
    )
    assert gaps["condition_gap"].noise == pytest.approx(
        np.mean([np.ptp(counts.hits.sum(axis=0)) / 500 for counts in fresh]), abs=0.004
    )


@pytest.mark.parametrize(
    ("truth", "sizes", "most_wrong_passes"),
    [
        *(([0.7, 0.85], size, 0.06) for size in (10, 50, 200, 1000)),
        *(([0.7] + [0.85] * 19, size, 0.06) for size in (10, 200, 1000)),
        ([0.7] * 10 + [0.85] * 10, 200, 0.06),
        ([0.84, 0.99], 100, 0.06),
        ([0.7, 0.85], [20, 1000], 0.08),
        ([0.7, 0.85], [1000, 20], 0.08),
    ],
)
def test_a_gap_exactly_at_the_limit_is_seldom_decided(truth, sizes, most_wrong_passes):
    found = simulate(truth, sizes, runs=8000 if len(truth) == 2 else 1000)

    assert np.mean(found.low > LIMIT) <= 0.05
    assert np.mean(found.high <= LIMIT) <= most_wrong_passes


@pytest.mark.parametrize(
    ("truth", "size", "fail", "passed"),
    [
        (CLASSES - 0 * DARK, 50, 0, 98),
        (CLASSES - 0.30 * DARK, 50, 98, 0),
        (CLASSES - 0.15 * DARK, 50, 0.5, 0.1),
        (np.linspace(0.95, 0.72, 100)[:, None] - 0 * DARK, 12, 0, 100),
        (np.linspace(0.95, 0.72, 100)[:, None] - 0.5 * DARK, 12, 100, 0),
    ],
)
def test_the_condition_gap_decides_as_tabulated(truth, size, fail, passed):
    gaps = [condition_gap(counts) for counts in draws(truth, size, runs=500)]

    assert near(np.mean([gap.low > LIMIT for gap in gaps]), fail, 500)
    assert near(np.mean([gap.high <= LIMIT for gap in gaps]), passed, 500)


@pytest.mark.parametrize(
    ("sizes", "most_wrong_passes"),
    [(100, 0.065), (np.array([[5, 400], [300, 8], [12, 500], [9, 90], [40, 40]]), 0.08)],
)
def test_a_condition_gap_exactly_at_the_limit_is_seldom_decided(sizes, most_wrong_passes):
    gaps = [condition_gap(counts) for counts in draws(CLASSES - [0.15, 0], sizes, runs=2000)]

    assert np.mean([gap.low > LIMIT for gap in gaps]) <= 0.05
    assert np.mean([gap.high <= LIMIT for gap in gaps]) <= most_wrong_passes


def test_many_classes_each_exactly_at_the_limit_seldom_fail_the_gap_within_class():
    truth = np.full((40, 1), 0.9) - [0.15, 0]
    gaps = [eo_gap_within_class(counts) for counts in draws(truth, 300, runs=300)]

    assert np.mean([gap.low > LIMIT for gap in gaps]) <= 0.05


def test_the_condition_gap_is_not_fooled_by_the_class_mix():
    # The dark holds mostly the hard class, so raw accuracy is 28 points lower there.
    counts = counts_of([[95, 855], [540, 60]], [[100, 900], [900, 100]])

    assert condition_gap(counts).value == pytest.approx(0, abs=1e-12)


def test_groups_with_no_class_in_common_stay_undecided():
    gap = condition_gap(counts_of([[900, 0, 900], [0, 900, 900]], [[999, 0, 999], [0, 999, 999]]))

    assert gap.high < LIMIT
    assert "no class in common" in gap.unseen


def pair_by_pair(hits, totals):
    """Return the condition gap and its bounds, from the formulas in docs/methods.md."""
    count = np.count_nonzero(totals.sum(axis=0))
    found = []
    for pair in permutations(range(totals.shape[1]), 2):
        shared = totals[:, pair].all(axis=1)
        if shared.any():
            x, n = hits[shared][:, pair], totals[shared][:, pair]
            weights = n.prod(axis=1) / n.sum(axis=1)
            weights /= weights.sum()
            rates, sizes = weights @ (x / n), 1 / (weights**2 @ (1 / n))
            ends = list(zip(rates * sizes, sizes, strict=True))
            low = newcombe(*ends, 0.05 / (2 * count * (count - 1)), "beta")[0]
            found.append((rates[0] - rates[1], max(low, 0), newcombe(*ends, 0.05, "wilson")[1]))
    return np.max(found, axis=0)


@pytest.mark.parametrize("seed", range(6))
def test_the_condition_gap_matches_a_pair_by_pair_oracle(seed):
    rng = np.random.default_rng(seed)
    totals = rng.choice([0, 9, 40, 300], size=(3, 6))
    hits = rng.binomial(totals, rng.uniform(0.8 - 0.1 * seed, 0.85, size=6))

    gap = condition_gap(counts_of(hits, totals))

    assert (gap.value, gap.low, gap.high) == pytest.approx(pair_by_pair(hits, totals), abs=1e-9)
