import numpy as np
import pytest
from scipy.special import ndtri

from ifef.stats.auc import auc_limits


@pytest.mark.parametrize(("area", "positives"), [(0.6, 10), (0.8, 40), (0.97, 15), (0.9, 150)])
def test_the_interval_covers_the_true_area(area, positives):
    rng, runs, negatives = np.random.default_rng(0), 1000, 150
    high = rng.normal(np.sqrt(2) * ndtri(area), 1, (runs, positives, 1))
    found = (high > rng.normal(0, 1, (runs, 1, negatives))).mean(axis=(1, 2))

    lower, upper = auc_limits(found, np.full(runs, positives), np.full(runs, negatives))

    assert 0.935 <= np.mean((lower <= area) & (area <= upper)) <= 0.998
