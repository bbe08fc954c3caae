from dataclasses import replace

import numpy as np
import pytest
from statsmodels.stats.proportion import proportion_confint

from ifef.audit.diagnostics.curves import accuracy_curves
from tests.audit.search.planted import table


def test_each_point_is_the_accuracy_between_its_edges_with_a_wilson_band():
    rows = table(np.random.default_rng(0), 3000, chance=lambda c: 0.4 * c["s1"], scores=3)

    curve, *others = accuracy_curves(rows)

    assert (curve.score, curve.varies, [each.varies for each in others]) == (
        "s1",
        True,
        [False] * 2,
    )
    scores = rows.scores["s1"]
    for point in curve.points:
        below = scores <= point.high_edge if point is curve.points[-1] else scores < point.high_edge
        right = rows.correct[(scores >= point.low_edge) & below]
        band = proportion_confint(right.sum(), len(right), method="wilson")
        assert (point.n, point.accuracy.value) == (len(right), pytest.approx(right.mean()))
        assert (point.accuracy.low, point.accuracy.high) == pytest.approx(band)
        assert point.accuracy.value == pytest.approx(1 - 0.4 * point.x, abs=0.09)


def test_a_score_that_only_marks_a_hard_class_does_not_vary():
    rows = table(np.random.default_rng(0), chance=lambda c: 0.05 + 0.2 * c["class"], scores=1)

    (curve,) = accuracy_curves(replace(rows, scores={"mark": rows.y_true + rows.scores["s0"]}))

    assert curve.points[0].expected - curve.points[-1].expected == pytest.approx(0.4, abs=0.05)
    assert not curve.varies


def test_flat_curves_are_seldom_said_to_vary():
    runs = [table(np.random.default_rng(seed), 900, levels=(), scores=4) for seed in range(200)]
    assert sum(any(curve.varies for curve in accuracy_curves(rows)) for rows in runs) <= 14


def test_ties_and_missing_scores():
    rows = table(np.random.default_rng(0), 1000, levels=())
    rare = np.r_[np.zeros(970), np.ones(20), np.full(9, np.nan), np.inf]
    scores = {"rare": rare, "constant": np.ones(1000), "empty": np.full(1000, np.nan)}

    (curve,) = accuracy_curves(replace(rows, scores=scores))

    assert [(point.x, point.n) for point in curve.points] == [(0, 970), (1, 20)]
    assert curve.missing == 10
