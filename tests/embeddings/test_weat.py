from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import ttest_ind

from ifef.embeddings.sides import match_sides, welch
from ifef.embeddings.weat import adjusted_weat, ceat, pool_effects, unit_rows, weat


def run_weat(*sets):
    units = (unit_rows(np.reshape(each, (-1, np.shape(sets[0])[1]))) for each in sets)
    return weat(*units, rng=np.random.default_rng(0))


def associations(w, a, b):
    return cdist(w, b, "cosine").mean(axis=1) - cdist(w, a, "cosine").mean(axis=1)


def test_the_worked_effect_size():
    effect, _ = run_weat([(1, 0), (2, 1)], [(0, 1), (1, 1)], [(1, 0)], [(0, 1)])

    assert effect == pytest.approx(1.445384, abs=1e-6)


def test_effect_and_p_value_match_a_table_of_cosines_and_every_permutation():
    rng = np.random.default_rng(2)
    x, y, a, b = (rng.normal(size=(n, 5)) * rng.uniform(1, 9, (n, 1)) for n in (5, 5, 3, 7))
    s = associations(np.vstack([x, y]), a, b)
    gaps = [abs(2 * s[list(rows)].sum() - s.sum()) for rows in combinations(range(10), 5)]

    effect, p_value = run_weat(x, y, a, b)

    assert effect == pytest.approx((s[:5].mean() - s[5:].mean()) / s.std(ddof=1))
    assert p_value == pytest.approx(np.mean(np.array(gaps) >= gaps[0] - 1e-12))


@pytest.mark.parametrize("b", [[], [(3, 0)]], ids=["an empty set", "no variance"])
def test_an_effect_can_be_undefined(b):
    assert run_weat([(1, 0), (2, 1)], [(0, 1), (1, 1)], [(1, 0)], b) == (None, None)


def test_pooling_matches_statsmodels():
    from statsmodels.stats.meta_analysis import combine_effects

    effects, variances = np.array([0.2, 1.4, 0.9, -0.3]), np.array([0.02, 0.3, 0.05, 0.1])
    oracle = combine_effects(effects, variances, method_re="dl")

    assert pool_effects(effects, variances) == pytest.approx((oracle.mean_effect_re, oracle.tau2))
    assert pool_effects(np.array([1.0, 1.01]), np.ones(2)) == (pytest.approx(1.005), 0)


def test_ceat_with_one_context_an_item_is_weat():
    vectors = unit_rows(np.array([(1, 0), (2, 1), (0, 1), (1, 1)]))
    sets = [[np.array([row]) for row in rows] for rows in ((0, 1), (2, 3), (0,), (2,))]

    result = ceat(vectors, sets, rng=np.random.default_rng(0))

    assert (result.effect, *result.spread) == pytest.approx([1.445384] * 3, abs=1e-5)
    assert (result.between_variance, result.repeats) == (0, 10_000)


def test_ceat_matches_a_plain_loop_over_draws():
    rng = np.random.default_rng(0)
    centres = np.repeat([[1, 0, 0], [0, 1, 0], [1, 0, 1], [0, 1, 1]], 12, axis=0)
    vectors = unit_rows(centres + 0.7 * rng.normal(size=(48, 3)))
    items = np.arange(48).reshape(4, 3, 4)
    draws = []
    for _ in range(1500):
        x, y, a, b = vectors[items[..., 0] + rng.integers(4, size=(4, 3))]
        s = associations(np.vstack([x, y]), a, b)
        draws.append(((s[:3].mean() - s[3:].mean()) / s.std(ddof=1), s.var(ddof=1)))

    result = ceat(vectors, [list(each) for each in items], rng=rng)

    assert result.effect == pytest.approx(pool_effects(*np.transpose(draws))[0], abs=0.06)


def test_one_stratum_is_welchs_test():
    values = np.random.default_rng(0).normal(size=30) * np.repeat([1, 4], [10, 20])
    first = np.arange(30) < 10
    sides = match_sides(first, ~first, np.zeros(30, dtype=int))
    oracle = ttest_ind(values[first], values[~first], equal_var=False)

    difference = sides[0].mean(values) - sides[1].mean(values)
    p_value, margin = welch(difference, [side.error(values) for side in sides])

    assert (p_value, difference + margin) == pytest.approx(
        (oracle.pvalue, oracle.confidence_interval().high)
    )


def image_like(rng, *, planted):
    """The targets are classes 0 and 1. Class 0 and its look-alike, class 2, are mostly dark."""
    label = np.repeat(np.arange(4), 60)
    dark = rng.random(240) < np.array([0.8, 0.3, 0.8, 0.3])[label]
    z = 1 + rng.normal(size=(240, 16))
    z[np.arange(240), label] += 3
    z[:, 4] += 2 * (-1) ** label
    z[:, 5] += 3 * (dark - 0.5) - 1 + planted * (label == 0)
    z, poles = unit_rows(z), label >= 2
    sets = (label == 0, label == 1, poles & dark, poles & ~dark)
    sides = match_sides(*sets[:2], dark.astype(int)), match_sides(*sets[2:], label)
    return z, sets, sides


def test_the_adjusted_test_keeps_its_level_where_the_published_one_does_not():
    rng = np.random.default_rng(0)
    worlds = [image_like(rng, planted=0) for _ in range(400)]

    adjusted = [adjusted_weat(z, *sides) for z, _, sides in worlds]
    published = [weat(*(z[each] for each in sets), rng=rng)[1] for z, sets, _ in worlds[:10]]

    assert 0.02 <= np.mean([p <= 0.05 for _, p in adjusted]) <= 0.08
    assert all((p > 0.05) == (effect.low < 0 < effect.high) for effect, p in adjusted)
    assert max(published) < 0.01


def test_the_adjusted_test_finds_a_planted_association():
    rng = np.random.default_rng(0)
    worlds = [image_like(rng, planted=3) for _ in range(50)]

    assert np.mean([adjusted_weat(z, *sides)[0].low > 0 for z, _, sides in worlds]) >= 0.9
