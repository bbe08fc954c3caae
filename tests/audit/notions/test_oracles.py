"""The notions beside other packages, and beside their definitions written out row by row."""

from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog

from ifef.audit.notions.families import FAMILIES, Family
from ifef.audit.notions.measure import measure_notions
from ifef.audit.notions.multicalibration import smooth_error
from ifef.audit.notions.notion import NotionSettings
from ifef.audit.notions.probabilistic import marginal_estimate, merged_blocks
from tests.audit.notions.tables import group_of, lopsided

BY = ("a", "b")


def values(table, **options):
    found = measure_notions(table, BY, **options)
    return {name: notion.estimate.value for name, notion in found.items()}


def subgroups_of(table, family):
    a, b = (table.attributes[name].codes for name in BY)
    singles = [a == level for level in range(3)] + [b == level for level in range(2)]
    groups = [group_of(table) == group for group in range(6)]
    return {"independent": singles, "intersectional": groups}.get(family, singles + groups)


@pytest.mark.parametrize("seed", range(3))
def test_ratios_and_worst_cases_match_fairlearn(seed):
    from fairlearn import metrics
    from sklearn.metrics import accuracy_score, roc_auc_score

    table = lopsided(seed)
    data = {"y_true": table.y_true, "y_pred": table.y_pred, "sensitive_features": group_of(table)}
    accuracy = metrics.MetricFrame(metrics=accuracy_score, **data)
    auc = metrics.MetricFrame(metrics=roc_auc_score, **data | {"y_pred": table.probabilities[:, 1]})
    expected = {
        "parity_ratio": metrics.demographic_parity_ratio(**data),
        "opportunity_ratio": metrics.equal_opportunity_ratio(**data),
        "equalised_odds_ratio": metrics.equalized_odds_ratio(**data),
        "accuracy_ratio": accuracy.ratio(),
        "worst_group_accuracy": accuracy.group_min(),
        "worst_group_auc": auc.group_min(),
    }

    assert values(table, names=expected, class_="1") == pytest.approx(expected)


@pytest.mark.parametrize(("seed", "concentration"), [(0, 1.0), (1, 1.0), (2, 3.5)])
def test_differential_fairness_matches_aif360(seed, concentration):
    import pandas as pd
    from aif360.datasets import BinaryLabelDataset
    from aif360.metrics import ClassificationMetric

    table = lopsided(seed)
    attributes = {name: table.attributes[name].codes for name in BY}
    truth, said = (
        BinaryLabelDataset(
            df=pd.DataFrame(attributes | {"y": y}), label_names=["y"], protected_attribute_names=BY
        )
        for y in (table.y_true, table.y_pred)
    )
    amplification = ClassificationMetric(truth, said).differential_fairness_bias_amplification
    epsilon = ClassificationMetric(said, said).smoothed_empirical_differential_fairness
    expected = {
        "differential_fairness": epsilon(concentration),
        "bias_amplification": amplification(concentration),
    }

    settings = NotionSettings(concentration=concentration)
    assert values(table, names=expected, settings=settings) == pytest.approx(expected)


@pytest.mark.parametrize("family", FAMILIES)
def test_weighted_notions_match_their_definitions_for_three_classes(family):
    table = lopsided(4, classes=3)
    y, said, p = table.y_true, table.y_pred, table.probabilities
    subgroups = subgroups_of(table, family)
    wider = subgroups if family == "intersectional" else [*subgroups, y >= 0]
    residuals = np.eye(3)[y] - p

    def subgroup(event):
        return max(
            np.mean(g & event(k))
            * abs(np.mean(said[event(k)] == k) - np.mean(said[g & event(k)] == k))
            for g, k in product(subgroups, range(3))
        )

    def calibration(weights):
        return max(
            abs(np.mean(g * w * residuals[:, k]))
            for g in wider
            for k in range(3)
            for w in weights(k)
        )

    expected = {
        "subgroup_parity": subgroup(lambda k: y >= 0),
        "subgroup_false_positive": subgroup(lambda k: y != k),
        "subgroup_false_negative": subgroup(lambda k: y == k),
        "multiaccuracy": calibration(lambda k: [1]),
        "low_degree_multicalibration": calibration(lambda k: [1, *p.T, p[:, k] ** 2]),
        "multicalibration": calibration(lambda k: [p[:, k] * 10 // 1 == b for b in range(10)]),
    }

    found = values(table, names=expected, family=family, settings=NotionSettings(degree=3))
    assert found == pytest.approx(expected)


def test_notions_over_groups_match_their_definitions_for_three_classes():
    from sklearn.metrics import roc_auc_score

    table = lopsided(5, rows=240, classes=3)
    y, said, p, group = table.y_true, table.y_pred, table.probabilities, group_of(table)
    groups = subgroups_of(table, "intersectional")
    soft = np.log([(p[g].sum(axis=0) + 1 / 3) / (g.sum() + 1) for g in groups])
    triples = sorted(
        (
            abs(np.log(np.mean(said[g] == k) / np.mean(said[h] == k))),
            np.mean(said == k) * np.mean(g[said == k]) * np.mean(h[said == k]),
        )
        for k, g, h in product(range(3), groups, groups)
        if (said[g] == k).any() and (said[h] == k).any()
    )
    units = table.embeddings / np.linalg.norm(table.embeddings, axis=1, keepdims=True)
    i, j = np.array(list(combinations(range(240), 2))).T
    excess = (
        np.abs(p[i] - p[j]).sum(axis=1) / 2 - np.arccos((units[i] * units[j]).sum(axis=1)) / np.pi
    )
    sets = np.minimum(group[i], group[j]) * 6 + np.maximum(group[i], group[j])
    expected = {
        "soft_differential_fairness": np.ptp(soft, axis=0).max(),
        "probabilistic_fairness": triples[np.argmax(np.cumsum([w for _, w in triples]) > 0.9)][0],
        "worst_cell_auc": min(roc_auc_score(y[g] == k, p[g, k]) for g in groups for k in range(3)),
        "worst_group_auc": min(roc_auc_score(y[g], p[g], multi_class="ovr") for g in groups),
        "metric_fairness": np.mean(excess > 0.05),
        "metric_multifairness": max(excess[sets == each].mean() for each in np.unique(sets)),
        "sufficiency_gap": max(
            sum(
                np.mean(g & b) * abs(np.mean(y[b] == k) - np.mean(y[g & b] == k))
                for b in (p[:, k] * 5 // 1 == each for each in range(5))
                for g in groups
                if (g & b).any()
            )
            for k in range(3)
        ),
    }

    assert values(table, names=expected) == pytest.approx(expected)


def by_linear_programme(scores, residuals):
    steps, gaps = np.diff(np.eye(len(scores)), axis=0), np.diff(scores)
    limits = {"A_ub": np.vstack([steps, -steps]), "b_ub": np.r_[gaps, gaps], "bounds": (0, 1)}
    return max(-linprog(sign * residuals, **limits).fun for sign in (1, -1))


@given(st.integers(0, 10**6), st.integers(2, 40))
def test_smooth_error_solves_its_linear_programme(seed, count):
    rng = np.random.default_rng(seed)
    scores, residuals = np.sort(rng.random(count)), rng.normal(size=count)
    assert smooth_error(scores, residuals) == pytest.approx(by_linear_programme(scores, residuals))


def test_smooth_multicalibration_is_within_its_rounding_of_the_exact_value():
    table = lopsided(6, rows=200)
    order = np.argsort(table.probabilities[:, 1])
    p, y, group = table.probabilities[order, 1], table.y_true[order], group_of(table)[order]
    exact = max(by_linear_programme(p[group == s], (y - p)[group == s] / 200) for s in range(6))

    found = values(table, names=["smooth_multicalibration"], family="intersectional")

    assert found["smooth_multicalibration"] == pytest.approx(exact, abs=5e-4)


@given(st.lists(st.integers(1, 3), max_size=4), st.sampled_from(FAMILIES), st.booleans())
def test_sums_by_subgroup_add_the_groups_that_each_names(shape, name, everyone):
    attributes = tuple("abcd"[: len(shape)])
    family = Family(name, attributes, tuple(tuple("xyz"[:size]) for size in shape), everyone)
    groups = [dict(zip(attributes, each, strict=True)) for each in product(*family.levels)]
    by_group = np.random.default_rng(0).random((len(groups), 2))
    members = [
        [family.subgroup(g).items() <= c.items() for c in groups] for g in range(len(family))
    ]

    assert family.members().tolist() == members
    assert family.sum(by_group) == pytest.approx(np.array(members) @ by_group)


def test_the_marginal_estimate_is_exact_for_independent_attributes():
    # Each attribute is independent of the other, outright and given the prediction.
    sizes = np.outer([300, 100], [20, 80]).astype(float)
    chosen = sizes * np.outer([0.2, 0.4], [0.3, 0.9])
    assert marginal_estimate(chosen[..., None], sizes, [(0,), (1,)]) == pytest.approx(np.log(6))


def test_attributes_merge_only_while_every_count_stays_large():
    selected = np.full((2, 2, 2, 2), 6.0)
    selected[0, 0] = selected[1, 1] = 30
    assert sorted(merged_blocks(selected, selected.sum(axis=3))) == [(0, 1), (2,)]
