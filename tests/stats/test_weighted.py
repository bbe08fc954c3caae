"""Weighted paired changes agree with a regression, and their intervals cover."""

import numpy as np
import pytest

from ifef.stats.weighted import Changes


def test_a_mean_and_a_difference_match_a_cluster_robust_regression():
    sm = pytest.importorskip("statsmodels.api")
    rng = np.random.default_rng(0)
    clusters = np.repeat(np.arange(1500), 3)
    side, weights = rng.random(4500) < 0.3, rng.uniform(0.5, 3, 4500)
    values = 1.0 * (rng.random(1500)[clusters] < 0.2 + 0.2 * side) - (rng.random(4500) < 0.05)
    changes, every = Changes(values, weights, clusters), np.ones(4500, bool)

    found = [changes.mean(every), changes.difference(side, ~side, np.zeros(4500, int))]

    for change, columns in zip(found, ([every], [every, side]), strict=True):
        model = sm.WLS(values, np.column_stack(columns).astype(float), weights)
        oracle = model.fit(cov_type="cluster", cov_kwds={"groups": clusters})
        assert change.value == pytest.approx(oracle.params[-1])
        assert change.error == pytest.approx(oracle.bse[-1], rel=0.01)


@pytest.mark.parametrize(("clusters", "size"), [(12, 1), (40, 1), (300, 1), (8, 20), (40, 3)])
@pytest.mark.parametrize(("broken", "fixed"), [(0.02, 0), (0.1, 0.03), (0.5, 0.05), (0.95, 0)])
def test_neither_limit_is_wrong_much_more_often_than_stated(clusters, size, broken, fixed):
    rng, index, misses = np.random.default_rng(1), np.repeat(np.arange(clusters), size), np.zeros(2)
    for _ in range(500):
        values = rng.choice([1.0, -1, 0], clusters, p=[broken, fixed, 1 - broken - fixed])[index]
        found = (
            Changes(values, rng.uniform(1, 3, clusters)[index], index).mean(index >= 0).estimate()
        )
        misses += [found.low > broken - fixed, found.high < broken - fixed]

    assert misses.max() / 500 <= 0.045


def test_sides_that_share_no_stratum_cannot_be_compared():
    side = np.arange(40) < 20
    changes = Changes(1.0 * side, np.ones(40), np.arange(40))

    assert changes.difference(side, ~side, side.astype(int)) is None
