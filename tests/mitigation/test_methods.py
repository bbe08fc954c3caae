"""Each post-processor's arithmetic: values that can be checked by hand, and independent oracles."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog, minimize
from scipy.special import softmax

from ifef.audit.notions.measure import measure_notions
from ifef.audit.notions.metric import Pairs
from ifef.core.arrays import one_hot
from ifef.core.errors import InputError
from ifef.mitigation.constraints import Constraints, FictitiousPlay
from ifef.mitigation.methods import groupfair, multicalibration
from ifef.mitigation.methods.groupfair import fit_mixture, largest_violation
from ifef.mitigation.methods.last_layer import _Sample, fit_balanced
from ifef.mitigation.methods.multiaccuracy import boost_multiaccuracy
from ifef.mitigation.methods.multicalibration import boost_multicalibration, multicalibration_error
from ifef.mitigation.methods.multifair import nearest_multifair
from ifef.mitigation.methods.randomised import fit_flipping
from ifef.mitigation.problem import project_to_simplex
from tests.mitigation.planted import (
    BY,
    biased,
    expected_error,
    problem_of,
    table_t_with_observed_rates,
)
from tests.table_t import table_t

PARITY_OPTIMUM = 0.330952


def constraints_of(problem):
    return Constraints.of(
        problem.y_true,
        problem.rows.group,
        problem.family.members(),
        classes=problem.classes,
        constraint=problem.constraint,
    )


def costs(problem, game, multipliers):
    """Return (N, K) the cost of choosing each class: its error, plus its price."""
    prices = game.prices(multipliers)[:, problem.rows.group]
    return 1 - problem.labels + (game.events * prices).sum(axis=0)


def flipped(problem):
    return fit_flipping(problem, None).apply(problem.rows)


class TestConstraints:
    @pytest.mark.parametrize(
        ("constraint", "notion"),
        [
            ("parity", "subgroup_parity"),
            ("false-positive", "subgroup_false_positive"),
            ("opportunity", "subgroup_false_negative"),
        ],
    )
    def test_the_largest_violation_is_subgroup_fairness(self, constraint, notion):
        table = biased(rows=500)
        problem, chosen = (
            problem_of(table, "gerrymandering", constraint=constraint),
            one_hot(table.y_pred, 3),
        )
        expected = measure_notions(table, BY, names=[notion])[notion].estimate.value

        assert np.abs(constraints_of(problem).violations(chosen)).max() == pytest.approx(expected)
        assert largest_violation(problem, None)(chosen, np.ones(500)) == pytest.approx(expected)

    def test_a_violation_is_a_gap_times_the_share_of_rows_that_it_concerns(self):
        problem = problem_of(table_t(), constraint="false-positive")
        found = constraints_of(problem).violations(one_hot(problem.rows.y_pred, 2))
        gaps = np.array([0.4, 0.1, 0.1, 0.6]) - 14 / 55
        assert found[0, :, 1] == pytest.approx(gaps * [0.2, 0.2, 0.1, 0.05])

    @given(st.integers(0, 10**6))
    def test_the_mean_cost_is_the_lagrangian(self, seed):
        rng = np.random.default_rng(seed)
        problem = problem_of(biased(seed, rows=20), "gerrymandering", constraint="odds")
        game = constraints_of(problem)
        chosen, multipliers = rng.dirichlet(np.ones(3), 20), rng.normal(size=game.shape)

        cost = (costs(problem, game, multipliers) * chosen).sum(axis=1).mean()

        penalty = (multipliers * game.violations(chosen)).sum()
        assert cost == pytest.approx(expected_error(problem, chosen) + penalty)

    @pytest.fixture
    def parity_on_t(self):
        problem = problem_of(table_t_with_observed_rates(), constraint="parity", tolerance=0.01)
        return problem, constraints_of(problem), 2 * problem.rows.group + problem.rows.y_pred

    def test_the_exact_optimum_on_table_t(self, parity_on_t):
        problem, game, case = parity_on_t
        rules = [one_hot(1 * (case == each), 2) for each in range(8)]
        base = expected_error(problem, one_hot(0 * case, 2))
        gaps = np.array([game.violations(rule)[0, :, 1] for rule in rules]).T
        errors = [expected_error(problem, rule) - base for rule in rules]

        solved = linprog(errors, np.vstack([gaps, -gaps]), np.full(8, 0.01), bounds=(0, 1))

        assert base + solved.fun == pytest.approx(PARITY_OPTIMUM, abs=1e-6)

    def test_plug_in_groupfair_reaches_it(self, parity_on_t, monkeypatch):
        monkeypatch.setattr(groupfair, "_MEMBERS", 10_000)
        problem, game, _ = parity_on_t

        chosen = fit_mixture(problem, np.random.default_rng(0)).apply(problem.rows)

        assert expected_error(problem, chosen) == pytest.approx(0.33087, abs=1e-4)
        assert np.abs(game.violations(chosen)).max() == pytest.approx(0.0101, abs=1e-4)

    def test_fictitious_play_comes_near_it(self, parity_on_t):
        problem, game, case = parity_on_t
        auditor, answers = FictitiousPlay(game.shape, tolerance=0.01, bound=10), []
        for _ in range(2000):
            answers.append(
                one_hot(
                    (one_hot(case, 8).T @ costs(problem, game, auditor.multipliers)).argmin(axis=1)[
                        case
                    ],
                    2,
                )
            )
            auditor.update(game.violations(answers[-1]))
        chosen = np.mean(answers, axis=0)

        assert expected_error(problem, chosen) == pytest.approx(PARITY_OPTIMUM, abs=0.01)
        assert np.abs(game.violations(chosen)).max() < 0.013


class TestMulticalibration:
    def test_three_patches_on_table_t(self, monkeypatch):
        # The rows that decide when to stop are a second copy of the table.
        monkeypatch.setattr(multicalibration, "set_aside", lambda count, _: np.arange(count) >= 100)
        monkeypatch.setattr(multicalibration, "_LEAST_ROWS", 0)
        problem = problem_of(table_t())
        twice = problem_of(table_t().take(np.arange(200) % 100), tolerance=0.01)

        patches = boost_multicalibration(twice, None)
        outputs = patches.apply(problem.rows)

        briers = [
            np.mean((problem.y_true - p[:, 1]) ** 2) for p in (problem.rows.probabilities, outputs)
        ]
        assert len(patches.shifts) == 3
        assert briers == pytest.approx([0.214, 0.200076], abs=1e-6)
        assert multicalibration_error(problem, None)(outputs, np.ones(100)) == pytest.approx(0.008)

    def test_stopping_early_spares_a_calibrated_model(self, monkeypatch):
        fitted, fresh = (
            problem_of(biased(seed, rows=n, lean=0)) for seed, n in ((0, 600), (1, 5000))
        )

        def harm(patches):
            before, after = fresh.rows.probabilities, patches.apply(fresh.rows)
            return ((fresh.labels - after) ** 2 - (fresh.labels - before) ** 2).sum(axis=1).mean()

        assert harm(boost_multicalibration(fitted, np.random.default_rng(0))) < 0.01
        # Stopping by the very rows that are patched is no stopping at all.
        monkeypatch.setattr(multicalibration, "set_aside", lambda count, _: np.arange(count) >= 600)
        twice = problem_of(biased(0, rows=600, lean=0).take(np.arange(1200) % 600))
        assert harm(boost_multicalibration(twice, None)) > 0.02

    @given(st.lists(st.floats(-2, 2), min_size=2, max_size=6))
    def test_the_projection_onto_the_simplex_is_the_nearest_point(self, values):
        (found,) = project_to_simplex(np.array([values]))
        assert found.sum() == pytest.approx(1) and found.min() >= 0
        # No corner of the simplex lies at an acute angle to the way back.
        assert ((np.eye(len(values)) - found) @ (values - found)).max() <= 1e-9


def test_multiaccuracy_boosting_shrinks_a_shift_along_one_direction_on_fresh_rows():
    fitted, fresh = problem_of(biased(0)), problem_of(biased(1))
    direction = fresh.rows.embeddings[:, 3] - fresh.rows.embeddings[:, 3].mean()

    outputs = boost_multiaccuracy(fitted, np.random.default_rng(0)).apply(fresh.rows)

    before, after = (
        abs(direction @ (fresh.labels - p)[:, -1]) for p in (fresh.rows.probabilities, outputs)
    )
    assert after < before / 5


class TestMultifair:
    SCORES = np.array([0.1, 0.2, 0.6, 0.9])
    START = np.c_[1 - SCORES, SCORES]
    PAIRS = Pairs(np.array([0, 0, 1, 1]), np.array([2, 3, 2, 3]), np.array([0.4, 1, 0.1, 0.7]))

    def solve(self, basis, tolerance):
        move = nearest_multifair(
            self.START, basis, self.PAIRS, np.zeros(4, int), tolerance=tolerance
        )
        return (self.START + basis @ move)[:, 1]

    def test_four_points_of_a_line(self):
        assert self.solve(np.eye(4), 0) == pytest.approx([0.125, 0.225, 0.575, 0.875], abs=1e-4)

    def test_outputs_that_are_fair_enough_stay(self):
        assert self.solve(np.eye(4), 0.06).tolist() == self.SCORES.tolist()

    def test_a_limit_that_cannot_be_met_is_reported(self):
        with pytest.raises(InputError, match="Raise --tolerance"):
            self.solve(np.zeros((4, 1)), 0)

    def test_several_sets_match_a_general_solver(self):
        rng = np.random.default_rng(0)
        group = np.arange(9) // 3
        scores = np.clip(0.15 + 0.35 * group + 0.03 * rng.normal(size=9), 0, 1)
        first, second = np.nonzero(group[:, None] < group)
        pairs, sets = (
            Pairs(first, second, 0.35 * rng.random(len(first))),
            group[first] + group[second] - 1,
        )

        def room(q):
            return 0.02 - np.bincount(sets, pairs.excess(np.c_[1 - q, q])) / 9

        exact = minimize(
            lambda q: ((q - scores) ** 2).sum(), scores, constraints={"type": "ineq", "fun": room}
        )
        move = nearest_multifair(np.c_[1 - scores, scores], np.eye(9), pairs, sets, tolerance=0.02)

        assert scores + move[:, 1] == pytest.approx(exact.x, abs=0.01)


class TestRandomised:
    @pytest.mark.parametrize(
        ("constraint", "epsilon", "error"),
        [("odds", 0, 0.425), ("parity", 0, 0.341302), ("odds", math.log(1.25), 0.347740)],
    )
    def test_the_cost_on_table_t(self, constraint, epsilon, error):
        problem = problem_of(table_t(), constraint=constraint, tolerance=epsilon)
        assert expected_error(problem, flipped(problem)) == pytest.approx(error, abs=1e-6)

    @pytest.mark.parametrize(
        ("ours", "theirs"), [("odds", "equalized_odds"), ("parity", "demographic_parity")]
    )
    def test_the_cost_matches_fairlearn(self, ours, theirs):
        from fairlearn.postprocessing import ThresholdOptimizer
        from sklearn.linear_model import LinearRegression

        table = biased(3, rows=600, classes=2)
        problem = problem_of(
            replace(table, probabilities=one_hot(table.y_pred, 2)), constraint=ours
        )
        said, group = table.y_pred[:, None], problem.rows.group
        identity = LinearRegression().fit(said, table.y_pred)
        oracle = ThresholdOptimizer(
            estimator=identity,
            prefit=True,
            predict_method="predict",
            constraints=theirs,
            flip=True,
            grid_size=6000,
        ).fit(said, table.y_true, sensitive_features=group)

        found = expected_error(problem, flipped(problem))

        assert found == pytest.approx(
            expected_error(problem, oracle._pmf_predict(said, sensitive_features=group)), abs=2e-4
        )

    def test_every_rate_of_three_classes_keeps_within_epsilon(self):
        problem = problem_of(biased(rows=900), constraint="odds", tolerance=0.3)
        chosen, group = flipped(problem), problem.rows.group
        spreads = [
            np.ptp(
                np.log(
                    [
                        chosen[(group == s) & ((problem.y_true == k) == positive), k].mean()
                        for s in range(4)
                    ]
                )
            )
            for k in range(3)
            for positive in (True, False)
        ]
        assert max(spreads) == pytest.approx(0.3)

    def test_moving_thresholds_costs_less_than_flipping(self):
        table = biased(classes=2)
        hard = replace(table, probabilities=one_hot(table.y_pred, 2))
        scored, plain = (problem_of(each, constraint="odds") for each in (table, hard))
        errors = [expected_error(each, flipped(each)) for each in (scored, plain)]
        assert errors[0] < errors[1] - 0.03

    def test_a_case_that_the_fit_never_saw_is_left_alone(self):
        table = table_t()
        unseen = (problem_of(table).rows.group == 3) & (table.y_pred == 0)
        rule = fit_flipping(problem_of(table.take(~unseen), constraint="parity"), None)
        assert rule.apply(problem_of(table.take(unseen)).rows).tolist() == [[1, 0]] * 3


class TestLastLayer:
    def test_one_fit_matches_scikit_learn(self):
        from sklearn.linear_model import LogisticRegression

        table, weights = biased(rows=300), np.random.default_rng(0).random(300)
        design = np.c_[table.embeddings, np.ones(300)]
        oracle = LogisticRegression(C=1 / (0.01 * weights.sum()), fit_intercept=False, tol=1e-8)
        oracle.fit(design, table.y_true, sample_weight=weights)

        layer = _Sample(design, one_hot(table.y_true, 3), np.zeros((300, 3)), weights).fit(0.01)

        assert softmax(design @ layer, axis=1) == pytest.approx(
            oracle.predict_proba(design), abs=0.01
        )

    def test_balancing_drops_a_spurious_feature(self):
        rng = np.random.default_rng(0)
        labels = rng.integers(2, size=4000)
        place = labels ^ (rng.random(4000) < 0.05)
        features = np.c_[labels + 0.5 * rng.normal(size=4000), 100 * place + rng.normal(size=4000)]

        def worst_cell(cells):
            weights, bias = fit_balanced(features, labels, cells, rng, classes=2)
            right = (features @ weights + bias).argmax(axis=1) == labels
            return (np.bincount(2 * labels + place, right) / np.bincount(2 * labels + place)).min()

        assert worst_cell(0 * labels) < 0.45
        assert worst_cell(2 * labels + place) > 0.75
