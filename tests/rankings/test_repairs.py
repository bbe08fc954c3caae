from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ifef.core.errors import InputError
from ifef.core.evidence.columns import Categorical
from ifef.rankings.causal import CausalGraph, counterfactual_scores
from ifef.rankings.swaps import swap_to_parity
from ifef.rankings.top_k import mildest, select_top, sweep_penalties


def shares_of(order, index):
    groups = index[order]
    above = np.triu(groups[:, None] != groups, 1).sum(axis=1)
    sizes = np.bincount(groups)
    return np.bincount(groups, weights=above) / (sizes * (len(order) - sizes))


def swapped_one_at_a_time(order, indices, max_gap):
    order = list(order)
    for _ in range(len(order) ** 2):
        shares = [shares_of(order, index) for index in indices]
        widest = np.argmax([np.ptp(each) for each in shares])
        if np.ptp(shares[widest]) <= max_gap + 1e-12:
            return order
        groups = list(indices[widest][order])
        most, least = shares[widest].argmax(), shares[widest].argmin()
        i = max(i for i, g in enumerate(groups) if g == most and least in groups[i:])
        j = groups.index(least, i)
        order[i], order[j] = order[j], order[i]
    raise AssertionError("the limit was not reached")


def biased(size, seed):
    rng = np.random.default_rng(seed)
    a, b = rng.integers(2, size=(2, size))
    return np.argsort(rng.normal(size=size) + a + 0.5 * a * b), [a, b, 2 * a + b]


@pytest.mark.parametrize("seed", range(5))
def test_with_no_stride_the_swaps_are_the_published_ones(seed):
    order, indices = biased(60, seed)

    repaired, reached = swap_to_parity(order, indices, stride=0)

    assert reached
    assert repaired.tolist() == swapped_one_at_a_time(order, indices, 0.1) != order.tolist()


def test_a_long_ranking_ends_just_inside_the_limit():
    order, indices = biased(2000, 0)

    repaired, reached = swap_to_parity(order, indices, max_gap=0.05)

    assert reached
    assert sorted(repaired) == list(range(2000))
    assert 0.049 < max(np.ptp(shares_of(repaired, index)) for index in indices) <= 0.05 + 1e-9


def test_an_unreachable_limit_is_reported_with_the_nearest_order():
    index = np.array([0, 0, 0, 1])

    order, reached = swap_to_parity(np.arange(4), [index], max_gap=0.1)

    assert not reached
    assert np.ptp(shares_of(order, index)) == pytest.approx(1 / 3)


def objective(scores, index, rows, penalty):
    rates = np.bincount(index[list(rows)], minlength=index.max() + 1) / np.bincount(index)
    return scores[list(rows)].sum() - penalty * np.abs(rates - len(rows) / len(scores)).sum()


@pytest.mark.parametrize(("penalty", "counts", "value"), [(0, (4, 0), 34), (4, (3, 1), 31)])
def test_the_worked_selection(penalty, counts, value):
    scores, index = np.array([10.0, 9, 8, 7, 6, 5, 2, 1]), np.repeat([0, 1], 4)

    rows, selection = select_top(scores, index, 4, penalty=penalty)

    assert selection.counts == counts
    assert objective(scores, index, rows, penalty) == value
    assert 34 - 4 * selection.score_lost - penalty * selection.discrepancy == value


@given(
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 2)), min_size=4, max_size=9),
    st.integers(1, 4),
    st.floats(0, 40),
)
def test_the_selection_is_the_best_of_all_subsets(rows, k, penalty):
    scores, groups = np.array(rows).T
    index = np.unique(groups, return_inverse=True)[1]

    chosen, _ = select_top(scores.astype(float), index, k, penalty=penalty)

    best = max(
        objective(scores, index, each, penalty) for each in combinations(range(len(rows)), k)
    )
    assert objective(scores, index, chosen, penalty) == pytest.approx(best)


@pytest.mark.parametrize("scale", [1e-4, 1, 1e6])
def test_the_sweep_trades_score_for_evenness_at_any_scale(scale):
    index = np.repeat([0, 1, 2], [500, 300, 200])
    scores = scale * (np.random.default_rng(0).normal(size=1000) - index)

    sweep = sweep_penalties(scores, index, 100)

    assert sweep[0].score_lost == 0
    assert sweep[-1].counts == (50, 30, 20)
    assert np.all(np.diff([each.score_lost for each in sweep]) > 0)
    assert mildest(sweep).rate_ratio >= 0.8 > sweep[sweep.index(mildest(sweep)) - 1].rate_ratio


@pytest.fixture
def world():
    """Site b gets 2 more hours and 3 more points directly. An hour is worth 1.5 points."""
    rng = np.random.default_rng(0)
    site = (rng.random(5000) < 0.3).astype(int)
    effort, luck = rng.normal(size=(2, 5000))
    hours = effort + 2 * site
    columns = {"hours": hours, "score": 1.5 * hours + 3 * site + luck}
    return columns, {"site": Categorical(site, ("a", "b"))}, site


@pytest.mark.parametrize(("legitimate", "removed"), [((), 6), (("hours",), 3)])
def test_counterfactual_scores_undo_the_planted_effects(world, legitimate, removed):
    columns, attributes, site = world
    graph = CausalGraph({"hours": ["site"], "score": ["site", "hours"]}, legitimate)

    moved = counterfactual_scores(columns, attributes, graph)

    assert moved == pytest.approx(columns["score"] - removed * site, abs=0.15)


def test_the_direct_effect_is_that_of_statsmodels(world):
    from statsmodels.regression.linear_model import OLS

    columns, attributes, site = world
    fit = OLS(columns["score"], np.column_stack([site, columns["hours"], np.ones(5000)])).fit()

    moved = counterfactual_scores(columns, attributes, CausalGraph({"score": ["site", "hours"]}))

    assert moved == pytest.approx(columns["score"] - fit.params[0] * site)


def test_a_mediator_that_is_the_attribute_in_disguise_is_refused(world):
    columns, attributes, site = world
    graph = CausalGraph({"score": ["site", "hours"]})

    with pytest.raises(InputError, match="cannot be told apart"):
        counterfactual_scores({**columns, "hours": 0.1 * site + 7}, attributes, graph)
