import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import fisher_exact, hypergeom

from ifef.stats.additive import fit_two_way, predict_from_others
from ifef.stats.contrasts import Contrasts


def contrast(*strata):
    return Contrasts(*np.array(strata, float).T[:, :, None])


@given(st.integers(1, 40), st.integers(1, 400), st.data())
def test_one_stratum_is_fishers_test(size, rest, data):
    hits, rest_hits = data.draw(st.integers(0, size // 2)), data.draw(st.integers(rest // 2, rest))
    oracle = fisher_exact([[hits, size - hits], [rest_hits, rest - rest_hits]], "less").pvalue

    found = contrast((hits, size, rest_hits, rest)).p_values()[0]

    assert found == pytest.approx(oracle, rel=1e-6) if found < 0.15 else oracle > 0.1


def test_strata_add_up_as_independent_hypergeometric_counts():
    strata = [(2, 9, 50, 60), (10, 14, 30, 31), (5, 5, 7, 7), (0, 0, 3, 9)]
    chances = np.ones(1)
    for hits, n, rest_hits, rest in strata:
        errors = n - hits + rest - rest_hits
        chances = np.convolve(chances, hypergeom.pmf(np.arange(n + 1), n + rest, errors, n))

    assert contrast(*strata).p_values()[0] == pytest.approx(chances[11:].sum(), rel=1e-9)


def test_the_cost_is_the_mantel_haenszel_risk_difference():
    weights = np.array([10 * 60 / 70, 40 * 20 / 60])
    expected = np.average([50 / 60 - 0.5, 19 / 20 - 30 / 40], weights=weights)

    assert contrast((5, 10, 50, 60), (30, 40, 19, 20)).costs()[0].value == pytest.approx(expected)


def design(shape):
    return np.hstack(
        [np.eye(size)[index.ravel()] for size, index in zip(shape, np.indices(shape), strict=True)]
    )


@pytest.mark.parametrize("shape", [(5, 3), (2, 6)])
def test_the_two_way_fit_is_weighted_least_squares(shape):
    rng = np.random.default_rng(0)
    values, weights, x = rng.normal(size=shape), rng.uniform(1, 50, shape), design(shape)
    hat = x @ np.linalg.pinv(x.T @ (weights.reshape(-1, 1) * x)) @ x.T

    fitted, variance = fit_two_way(values, weights)

    np.testing.assert_allclose(fitted.ravel(), hat @ (weights * values).ravel(), atol=1e-9)
    np.testing.assert_allclose(variance.ravel(), np.diag(hat), atol=1e-9)


def test_a_cell_does_not_enter_its_own_prediction():
    truth = np.array([[0.9], [0.8], [0.7]]) - [0, 0.05, 0.2]
    hits = truth * 1000
    hits[1, 2] = 100

    _, by_points = predict_from_others(hits, np.full((3, 3), 1000.0))

    assert by_points.rate[1, 2] == pytest.approx(0.6)
