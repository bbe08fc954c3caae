"""The head, its folds and its pressure, on features with a known truth."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import softmax
from sklearn.linear_model import Ridge

from ifef.audit.compare.comparison import compare
from ifef.core.errors import InputError
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import Predictions
from ifef.mitigation.refit import crossfit, pressure
from ifef.mitigation.refit.crossfit import FittingRows, cross_fit
from ifef.mitigation.refit.kernel import PENALTY, CellRegression, NystroemFeatures
from ifef.mitigation.refit.result import conclude

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.fixture(autouse=True)
def few_landmarks(monkeypatch):
    monkeypatch.setattr(crossfit, "LANDMARKS", 200)


def rows_of(features, y_true, groups, *, old=None, relatives=None, audited=None):
    before = np.zeros(len(y_true), bool) if old is None else old.argmax(axis=1) == y_true
    return FittingRows(
        features=features.astype(np.float32),
        y_true=y_true,
        groups=groups,
        relatives=np.arange(len(y_true)) if relatives is None else relatives,
        classes=int(y_true.max()) + 1,
        before=before[:audited],
        old=None if old is None else old[:audited],
    )


def planted(seed, count, *, rare=0.5, classes=2):
    """Return rows on which a model is as good as can be, with a class ``rare`` in group 1."""
    rng = np.random.default_rng(seed)
    groups = rng.integers(2, size=count)
    priors = np.full((2, classes), 1 / classes)
    priors[1] = [*[(1 - rare) / (classes - 1)] * (classes - 1), rare]
    y_true = (np.log(priors[groups]) + rng.gumbel(size=(count, classes))).argmax(axis=1)
    signal = 1.2 * np.eye(classes)[y_true] + rng.normal(size=(count, classes))
    marks = groups[:, None] + 0.2 * rng.normal(size=(count, 2))
    features = np.c_[signal, marks, rng.normal(size=(count, 20))]
    return rows_of(features, y_true, groups, old=softmax(1.2 * signal + np.log(priors[groups]), 1))


def judged(rows, probabilities):
    def side(scores):
        table = Predictions(
            classes=tuple(map(str, range(rows.classes))),
            y_true=rows.y_true,
            y_pred=scores.argmax(axis=1),
            attributes={"g": Categorical(rows.groups, ("a", "b"))},
            files=np.arange(len(scores)).astype(str).astype(object),
        )
        return Evidence(predictions=table, by=("g",))

    return conclude(compare(side(rows.old), side(probabilities)))


def test_a_fit_without_a_fold_is_the_ridge_regression_of_the_other_rows():
    rng = np.random.default_rng(0)
    features, cells = rng.normal(size=(150, 12)).astype(np.float32), rng.integers(4, size=150)
    folds, kernel = np.arange(150) % 3, NystroemFeatures.fit(features, 40, rng)
    similarities = kernel(features)
    regression = CellRegression(kernel, folds, cells=4)
    regression.add(similarities, cells, folds)

    weights, bias = regression.solve({1})

    kept = folds[kernel.rows] != 1
    among = np.exp(kernel.landmarks[kept] @ kernel.landmarks[kept].T - 1).astype(float)
    whitened = similarities[:, kept] @ np.linalg.inv(np.linalg.cholesky(among)).T
    oracle = Ridge(alpha=PENALTY).fit(whitened[folds != 1], np.eye(4)[cells[folds != 1]])
    assert similarities @ weights + bias == pytest.approx(oracle.predict(whitened), abs=2e-3)


def test_no_rows_score_depends_on_the_labels_of_its_fold(monkeypatch):
    rows = planted(0, 400, rare=0.2)
    monkeypatch.setattr(crossfit, "stratified_folds", lambda cells, **_: np.arange(len(cells)) % 5)
    inside = np.arange(400) % 5 == 2
    spoilt = replace(rows, y_true=rows.y_true ^ inside, before=rows.before ^ inside)

    first, second = (cross_fit(x, target="balanced", seed=0).probabilities for x in (rows, spoilt))

    assert first[inside] == pytest.approx(second[inside], abs=1e-5)
    assert np.abs(first - second)[~inside].max() > 0.1


@pytest.mark.parametrize("audited", [None, 300], ids=["in the audit", "in --train"])
@pytest.mark.parametrize(("noise", "declared"), [(0, True), (0.1, False), (0.8, True)])
def test_copies_and_relatives_cannot_tell_a_row_its_random_label(noise, declared, audited):
    rng, source = np.random.default_rng(1), np.arange(600) % 150
    features = rng.normal(size=(150, 200))[source] + noise * rng.normal(size=(600, 200))
    rows = rows_of(features, rng.integers(2, size=150)[source], source % 2, audited=audited)

    def accuracy(rows):
        scores = cross_fit(rows, target="accuracy", seed=0).probabilities
        return np.mean(scores.argmax(axis=1) == rows.y_true[: len(scores)])

    assert accuracy(replace(rows, relatives=source) if declared else rows) < 0.62
    if noise > 0.5:
        assert accuracy(rows) > 0.7, "a cluster that is not declared does leak"


def test_one_cluster_cannot_judge_itself():
    with pytest.raises(InputError, match="more clusters"):
        cross_fit(replace(planted(0, 100), relatives=np.arange(100) % 2), target="worst", seed=0)


def test_each_target_gets_what_it_asks_for_on_new_rows():
    rows, fresh = planted(0, 2000, rare=0.15), planted(1, 20_000, rare=0.15)
    rows = replace(rows, before=np.random.default_rng(0).random(2000) < 0.7, old=None)

    def on_new_rows(target):
        head = cross_fit(rows, target=target, seed=0).fit.head
        right = head.probabilities(head.kernel(fresh.features), None).argmax(1) == fresh.y_true
        cells = 2 * fresh.y_true + fresh.groups
        return right.mean(), np.bincount(cells, right) / np.bincount(cells)

    plain, balanced, named = map(on_new_rows, ("accuracy", "balanced", (1, 0)))

    assert plain[0] > balanced[0] > 0.7
    assert balanced[1].min() > plain[1].min() + 0.2
    assert named[1][2] > max(plain[1][2], balanced[1][2]) + 0.05


def test_by_default_accuracy_is_not_sold_for_a_weak_cell():
    rows = planted(0, 2000, rare=0.15)

    kept, sold = (cross_fit(rows, target=aim, seed=0) for aim in ("balanced", "worst"))

    kept, sold = (np.mean(x.probabilities.argmax(axis=1) == rows.y_true) for x in (kept, sold))
    assert kept > rows.before.mean() - 0.015 and sold < kept - 0.02


def test_an_even_model_is_seldom_said_to_gain():
    outcomes = []
    for seed in range(20):
        rows = planted(seed, 200, rare=1 / 3, classes=3)
        found = cross_fit(rows, target="balanced", seed=seed)
        outcomes.append(judged(rows, found.probabilities))

    claims = [outcome for outcome, _ in outcomes if outcome in ("better", "mixed")]
    assert len(claims) <= 1
    assert sum(words.startswith("No proven gain.") for _, words in outcomes) == 20 - len(claims)


def test_a_gain_that_costs_a_cell_names_it():
    rows = planted(0, 3000, rare=0.15)

    outcome, words = judged(rows, cross_fit(rows, target="worst", seed=0).probabilities)

    assert outcome == "mixed" and "1/b rises" in words and "Provenly worse: 0/b" in words


def test_weights_for_retraining_favour_the_weak_cell():
    rows = planted(0, 2000, rare=0.15)

    weights = cross_fit(rows, target="worst", seed=0).sample_weights(2000)

    weak = (rows.y_true == 1) & (rows.groups == 1)
    assert weights.mean() == pytest.approx(1) and weights[weak].min() > 1.5 * weights[~weak].max()


def test_memory_does_not_grow_with_rows_times_cells(monkeypatch):
    monkeypatch.setattr(crossfit, "LANDMARKS", 32)
    monkeypatch.setattr(pressure, "PRESSURES", (0.0, 1.0))
    rng = np.random.default_rng(0)
    y_true, groups = np.arange(5000) % 1000, rng.integers(100, size=5000)
    rows = rows_of(rng.normal(size=(5000, 32)), y_true, groups, audited=500)

    tracemalloc.start()
    cross_fit(rows, target="balanced", seed=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 250e6, "a score for each row and cell would take 2,000 MB"
