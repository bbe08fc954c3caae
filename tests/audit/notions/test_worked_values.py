"""Values that can be checked by hand, most of them on table T."""

import csv
import gzip
import math

import numpy as np
import pytest

from ifef.audit.notions import probabilistic
from ifef.audit.notions.families import Family
from ifef.audit.notions.measure import measure_notions
from ifef.audit.notions.metric import Pairs, set_means
from ifef.audit.notions.multicalibration import smooth_error
from ifef.audit.notions.notion import NotionSettings
from ifef.audit.notions.registry import FOUR_FIFTHS_EPSILON
from ifef.core.arrays import sum_by_code
from tests.audit.notions.tables import build
from tests.table_t import BY, columns, table_t

GROUPS, RAW = "intersectional", NotionSettings(concentration=0, smoothing=0)
ADULT_EPSILON = 1.7547611985549287


def measure(name, table=None, by=BY, **options):
    return measure_notions(table_t() if table is None else table, by, names=[name], **options)[name]


def at(text):
    return dict(zip(BY, text, strict=True))


def test_table_t_has_its_stated_error():
    assert (len(table_t()), np.count_nonzero(~table_t().correct)) == (100, 29)


def test_families_have_the_stated_number_of_groups():
    levels = (("x", "y"), ("p", "q", "r"), ("1", "2", "3", "4"))
    sizes = [
        len(Family(f, ("a", "b", "c"), levels)) for f in ("independent", GROUPS, "gerrymandering")
    ]
    assert sizes == [2 + 3 + 4, 2 * 3 * 4, 3 * 4 * 5 - 1]


@pytest.mark.parametrize(
    ("name", "options", "value", "group"),
    [
        ("subgroup_parity", {"family": GROUPS}, 0.064, at("00")),
        ("subgroup_parity", {"family": "independent"}, 0.026, None),
        ("subgroup_false_positive", {"family": GROUPS, "class_": "1"}, 0.030909, at("01")),
        ("multiaccuracy", {"family": GROUPS, "class_": "1"}, 0.030, at("10")),
        ("multiaccuracy", {"class_": "1"}, 0.032, {"a": "0"}),
        ("smooth_multicalibration", {"family": GROUPS, "class_": "1"}, 0.030, at("10")),
        ("multicalibration", {"family": GROUPS, "class_": "1"}, 0.032, at("00")),
        ("differential_fairness", {}, 0.956782, at("10")),
        ("differential_fairness", {"settings": RAW}, 1.029619, at("10")),
        ("bias_amplification", {}, 0.567317, None),
        ("impact_epsilon", {"settings": RAW, "class_": "1"}, math.log(1.5), at("01")),
        ("parity_epsilon", {"settings": RAW, "class_": "1"}, math.log(2.8), at("10")),
        ("opportunity_epsilon", {"settings": RAW, "class_": "1"}, math.log(2), at("10")),
        ("false_positive_epsilon", {"settings": RAW, "class_": "1"}, math.log(6), None),
        ("equalised_odds_epsilon", {"settings": RAW, "class_": "1"}, math.log(6), None),
        ("elift_epsilon", {"settings": RAW, "class_": "1"}, 0.300105, at("01")),
        ("parity_ratio", {"class_": "1"}, 0.357143, at("10")),
        ("opportunity_ratio", {"class_": "1"}, 0.5, at("10")),
        ("equalised_odds_ratio", {"class_": "1"}, 1 / 6, None),
        ("accuracy_ratio", {}, 0.75, at("11")),
        ("worst_group_accuracy", {}, 0.6, at("11")),
        ("worst_group_auc", {}, 0.6, at("11")),
        ("worst_cell_auc", {}, 0.6, at("11")),
        ("probabilistic_fairness", {}, 0.875469, None),
        ("sufficiency_gap", {}, 0.066299, None),
    ],
)
def test_notion_on_table_t(name, options, value, group):
    notion = measure(name, **options)

    assert notion.estimate.value == pytest.approx(value, abs=1e-6)
    assert group is None or notion.group == group


def test_subgroup_fairness_gives_the_signed_unweighted_gap():
    notion = measure("subgroup_false_positive", family=GROUPS, class_="1")
    assert notion.details["gap"] == pytest.approx(2 / 20 - 14 / 55)
    assert notion.n == 20


def test_the_labels_epsilon_is_what_amplification_subtracts():
    assert measure("bias_amplification").details["of_labels"] == pytest.approx(0.389465, abs=1e-6)


def test_the_four_fifths_rule_in_logs():
    assert pytest.approx(-math.log(0.8), abs=1e-4) == FOUR_FIFTHS_EPSILON


def test_the_first_monomial_and_the_smooth_error_within_one_group():
    a, b, y_true, _ = columns()
    p = table_t().probabilities[:, 1]
    residuals = (y_true - p) / 100
    first = (a == 0) & (b == 0)
    sums = np.array([residuals[first & (p == score)].sum() for score in (0.2, 0.8)])

    monomial = sum_by_code(2 * a + b, (p * residuals)[:, None], 4)

    assert np.abs(monomial).max() == pytest.approx(0.024)
    assert smooth_error(np.array([0.2, 0.8]), sums) == pytest.approx(0.0288)


def test_metric_fairness_on_four_points_of_a_line():
    scores, places = np.array([0.1, 0.2, 0.6, 0.9]), np.array([0, 0.3, 0.4, 1])
    first, second = np.triu_indices(4, 1)
    pairs = Pairs(first, second, places[second] - places[first])

    excess = pairs.excess(np.c_[1 - scores, scores])
    means, _ = set_means(
        pairs, excess, np.array([0, 0, 1, 1]), Family(GROUPS, ("g",), (("l", "r"),))
    )

    assert np.mean(excess > 0.05) == pytest.approx(1 / 3)
    assert means[0, 1] == pytest.approx(0.05)


def test_differential_fairness_counts_every_one_of_three_classes():
    y_pred = np.repeat([0, 1, 2, 0, 1, 2], [8, 1, 1, 2, 5, 3])
    table = build(y_pred, y_pred, classes=3, g=[0] * 10 + [1] * 10)
    value = measure("differential_fairness", table, ("g",)).estimate.value
    assert value == pytest.approx(math.log(4))


def test_probabilistic_fairness_and_its_marginal_bound():
    a, b, _, y_pred = columns()
    selected = np.bincount(4 * a + 2 * b + y_pred).reshape(2, 2, 2).astype(float)
    sizes, blocks = selected.sum(axis=2), [(0,), (1,)]
    details = measure("probabilistic_fairness").details

    above = probabilistic.share_above(selected.reshape(4, 2), sizes.ravel())

    assert above(0.5) == pytest.approx(0.434253, abs=1e-6)
    assert probabilistic.dependence(sizes[..., None], blocks) == pytest.approx(0.088929, abs=1e-6)
    assert probabilistic.dependence(selected, blocks) == pytest.approx(0.345128, abs=1e-6)
    assert details["marginal_estimate"] == pytest.approx(0.387312, abs=1e-6)
    assert details["marginal_bound"] == pytest.approx(5.527808, abs=1e-6)


def test_adult_epsilon_from_its_published_counts():
    high = [1455, 8752, 126, 408, 65, 304, 14, 39, 9, 36]
    totals = [11883, 27020, 2084, 2144, 436, 867, 166, 269, 126, 227]
    labels = np.concatenate([np.arange(n) < x for x, n in zip(high, totals, strict=True)]) * 1
    table = build(labels, labels, group=np.repeat(np.arange(10), totals))
    value = measure("differential_fairness", table, ("group",)).estimate.value
    assert value == pytest.approx(ADULT_EPSILON, abs=1e-12)


def test_adult_epsilon_from_the_table(real_data):
    with gzip.open(real_data / "tables/adult.csv.gz", "rt") as file:
        rows = list(csv.DictReader(file))
    labels = [int(row["label"]) for row in rows]
    table = build(labels, labels, **{name: [row[name] for row in rows] for name in ("sex", "race")})

    notion = measure("differential_fairness", table, ("sex", "race"))

    assert notion.estimate.value == pytest.approx(ADULT_EPSILON, abs=1e-12)
    assert not notion.matters, "a model that is always right only mirrors the labels"
