"""The signs of a wrong class order or a model at chance, by simulation."""

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn.metrics import cohen_kappa_score

from ifef.inference.autoconfig.sanity import Reordering, find_reordering, measure_skill


def simulate(rng, classes, per_class, accuracy):
    """Return labels and predictions whose mistakes fall mostly on a few other classes."""
    confusion = rng.dirichlet(np.full(classes, 0.3), classes)
    np.fill_diagonal(confusion, 0)
    confusion *= (1 - accuracy) / confusion.sum(axis=1, keepdims=True)
    confusion += accuracy * np.eye(classes)
    y_pred = np.concatenate([rng.choice(classes, per_class, p=row) for row in confusion])
    return np.repeat(np.arange(classes), per_class), y_pred


@pytest.mark.parametrize(
    ("classes", "per_class", "accuracy"), [(2, 10, 0.5), (5, 5, 0.4), (5, 200, 0.35), (40, 2, 0.1)]
)
def test_a_weak_model_in_the_right_order_is_not_accused(classes, per_class, accuracy):
    rng = np.random.default_rng(0)
    runs = [simulate(rng, classes, per_class, accuracy) for _ in range(200)]

    assert not any(find_reordering(*run, classes).is_proven for run in runs)


@pytest.mark.parametrize("order", [[1, 0, 2, 3, 4], [1, 2, 3, 4, 0], [4, 3, 2, 1, 0]])
def test_a_wrong_order_is_found_and_mended(order):
    rng, mended = np.random.default_rng(1), 0
    for _ in range(100):
        y_true, y_pred = simulate(rng, 5, 30, 0.85)
        found = find_reordering(y_true, np.array(order)[y_pred], 5)
        names = found.apply(tuple("abcde"))
        mended += found.is_proven and [names[place] for place in order] == list("abcde")

    assert mended >= 97


def test_a_shift_is_found_though_a_class_has_no_images():
    y_true = np.repeat([0, 1, 2], 20)

    found = find_reordering(y_true, y_true + 1, 4)

    assert found.is_proven
    assert found.apply(tuple("abcd")) == tuple("dabc")


@pytest.mark.parametrize("said", [1, 3])
def test_one_class_that_always_fails_is_a_finding_and_not_an_order(said):
    y_true = np.repeat([0, 1, 2], [300, 100, 100])

    assert not find_reordering(y_true, np.where(y_true == 0, said, y_true), 4).moves


@pytest.mark.parametrize("lost", [0, 3, 40])
def test_a_proof_is_never_bolder_than_the_exact_sign_test(lost):
    least = next(n for n in range(999) if Reordering({}, n, lost).is_proven)

    assert 1e-6 < binomtest(least, least + lost, alternative="greater").pvalue < 1e-4


def test_chance_is_that_of_cohens_kappa():
    y_true, y_pred = simulate(np.random.default_rng(2), 4, 50, 0.6)

    skill = measure_skill(y_true[30:], y_pred[30:], 4)

    kappa = (skill.accuracy - skill.chance) / (1 - skill.chance)
    assert kappa == pytest.approx(cohen_kappa_score(y_true[30:], y_pred[30:]))


def test_always_naming_the_common_class_is_chance_but_one_class_alone_is_not():
    zeros = np.zeros(100, dtype=int)

    assert measure_skill(np.repeat([0, 1], [95, 5]), zeros, 2).is_near_chance
    assert not measure_skill(zeros, zeros, 2).is_near_chance
