import numpy as np
import pytest
from scipy.stats import chi2

from ifef.stats.means import mean_counts


def test_lone_events_get_the_exact_poisson_limits():
    counts = np.arange(100_000) < 12

    found = mean_counts(counts, np.zeros(len(counts), int), 2)

    limits = (chi2.ppf(0.025, 24) / 2e5, chi2.ppf(0.975, 26) / 2e5)
    assert (found.low[0], found.high[0]) == pytest.approx(limits, rel=1e-3)
    assert np.isnan([part[1] for part in found]).all()


@pytest.mark.parametrize("rows", [30, 300])
@pytest.mark.parametrize(("mean", "shape"), [(0.05, 5), (0.5, 0.2), (3, 0.5), (3, 50)])
def test_each_limit_holds_for_counts_that_come_in_bursts(rows, mean, shape):
    rng, runs = np.random.default_rng(0), 2_000
    counts = rng.poisson(rng.gamma(shape, mean / shape, rows * runs))

    found = mean_counts(counts, np.arange(rows * runs) // rows, runs, tail=0.05)

    assert max(np.mean(found.low > mean), np.mean(found.high < mean)) <= 0.07
