from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from fairlearn import metrics as fair
from scipy.stats import pearsonr
from sklearn import metrics as sk

from ifef.audit.cells.counts import count_cells
from ifef.audit.cells.gaps import dp_gap, dp_gap_within_class, eo_gap, eo_gap_within_class
from ifef.audit.cells.rates import cell_rates, class_rates, group_rates
from ifef.audit.diagnostics.confounding import confounding, share_against_accuracy
from ifef.audit.diagnostics.mistakes import confusion, surest_mistakes
from ifef.core.errors import InputError
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.predictions import NO_PREDICTION, Predictions, predicted_classes
from tests.tables import from_counts


def random_table(classes, seed=0, rows=400):
    rng = np.random.default_rng(seed)
    y_true = rng.choice(classes, rows, p=rng.dirichlet(np.full(classes, 5)))
    scores = rng.dirichlet(np.ones(classes), rows) + 0.3 * np.eye(classes)[y_true]
    return Predictions(
        classes=tuple(map(str, range(classes))),
        y_true=y_true,
        y_pred=predicted_classes(scores),
        probabilities=scores / 1.3,
        attributes={
            "site": Categorical.from_values(rng.choice(list("abc"), rows, p=[0.6, 0.3, 0.1]))
        },
    )


def cells_of(table, by=("site",)):
    counts = count_cells(table, by)
    return cell_rates(counts, exempt=~counts.judged, more_images=0 * counts.n)


def by_site(metrics, table, k):
    return fair.MetricFrame(
        metrics=metrics,
        y_true=(table.y_true == k).astype(int),
        y_pred=(table.y_pred == k).astype(int),
        sensitive_features=table.attributes["site"].values(),
    ).by_group


@pytest.mark.parametrize("seed", range(3))
def test_cell_rates_and_gaps_agree_with_fairlearn(seed):
    table = random_table(4, seed)
    oracles = {
        "accuracy": fair.true_positive_rate,
        "recall": sk.recall_score,
        "precision": sk.precision_score,
        "f1": sk.f1_score,
        "dp": fair.selection_rate,
    }
    frames = [by_site(oracles, table, k) for k in range(4)]
    counts = count_cells(table, ["site"])

    for cell in cells_of(table):
        expected = frames[int(cell.class_)].loc[cell.group["site"]].to_dict()
        assert {name: getattr(cell, name).value for name in oracles} == pytest.approx(expected)
    recall, dp = (np.array([frame[name] for frame in frames]) for name in ("recall", "dp"))
    assert eo_gap(counts).value == pytest.approx(np.ptp(recall))
    assert eo_gap_within_class(counts).value == pytest.approx(np.ptp(recall, axis=1).max())
    assert dp_gap(counts).value == pytest.approx(np.ptp(dp))
    assert dp_gap_within_class(counts).value == pytest.approx(np.ptp(dp, axis=1).max())


def test_binary_rates_agree_with_fairlearn():
    table = random_table(2)
    names = ("selection_rate", "false_positive_rate", "false_negative_rate")
    frame = by_site({name: getattr(fair, name) for name in names}, table, 1)

    for group in group_rates(table, count_cells(table, ["site"])):
        found = {name: getattr(group.binary, name).value for name in names}
        assert found == pytest.approx(frame.loc[group.group["site"]].to_dict())


def test_class_rates_and_confusion_agree_with_scikit_learn():
    table = random_table(5)
    per_class = class_rates(table, count_cells(table, ["site"]))

    for name, oracle in (("precision", sk.precision_score), ("f1", sk.f1_score)):
        expected = partial(oracle, average=None)(table.y_true, table.y_pred)
        assert [getattr(each, name).value for each in per_class] == pytest.approx(expected)
    assert np.array_equal(confusion(table).matrix, sk.confusion_matrix(table.y_true, table.y_pred))


def test_share_against_accuracy_agrees_with_scipy():
    counts = count_cells(random_table(5), ["site"])
    oracle = pearsonr(counts.n.ravel(), (counts.hits / counts.n).ravel())

    found = share_against_accuracy(counts)

    assert (found.value, found.p_value) == pytest.approx((oracle.statistic, oracle.pvalue))
    assert (found.low, found.high) == pytest.approx(tuple(oracle.confidence_interval()))


def test_dp_bounds_cover_the_true_gap_although_cells_share_rows():
    table, rng = from_counts(np.zeros((2, 2), int), 60).predictions, np.random.default_rng(0)
    gaps = [
        dp_gap(count_cells(replace(table, y_pred=(rng.random(240) < 0.575) * 1), ["site"]))
        for _ in range(600)
    ]

    assert np.mean([gap.low > 0.15 for gap in gaps]) <= 0.05
    assert np.mean([gap.high <= 0.15 for gap in gaps]) <= 0.05


def test_the_low_light_drop_is_high_minus_low():
    evidence = from_counts([[30, 40, 45, 45], [50, 50, 50, 50]], 50)

    per_class = class_rates(evidence.predictions, count_cells(evidence.predictions, ["background"]))

    assert [each.low_light_drop.value for each in per_class] == pytest.approx([0.2, 0])


def test_an_empty_cell_is_listed_as_undefined_and_gives_a_perfect_model_no_gap():
    table = from_counts([[9, 9], [9, 0]], [[9, 9], [9, 0]]).predictions

    assert (cells_of(table)[3].n, cells_of(table)[3].accuracy.value) == (0, None)
    gap = eo_gap(count_cells(table, ["site"]))
    assert (gap.value, gap.unseen) == (0, "1 empty cell: c1/s1")


def test_a_class_that_the_data_lacks_forms_no_cells():
    table = from_counts([[5, 5], [0, 0], [9, 9]], [[9, 9], [0, 0], [9, 9]]).predictions

    assert {cell.class_ for cell in cells_of(table)} == {"c0", "c2"}
    assert dp_gap(count_cells(table, ["site"])).value == pytest.approx(4 / 18)


def test_opposite_errors_do_not_cancel():
    counts = count_cells(from_counts([[90, 60], [65, 90]], 100).predictions, ["site"])

    assert eo_gap_within_class(counts).value == pytest.approx(0.3)


def test_scores_that_are_not_finite_are_errors_of_their_cell_and_no_vote_for_class_zero():
    scores = np.array([[np.nan, np.nan], [0.9, 0.1], [0.2, 0.8]])
    table = Predictions(
        classes=("a", "b"),
        y_true=np.array([0, 0, 1]),
        y_pred=predicted_classes(scores),
        probabilities=scores,
    )

    first = cells_of(table, by=())[0]

    assert table.y_pred[0] == NO_PREDICTION
    assert (first.unscored, first.accuracy.value, first.dp.value) == (1, 0.5, pytest.approx(1 / 3))


def test_examples_are_each_cells_most_confident_mistakes():
    table = random_table(3)
    counts = count_cells(table, ["site"])
    confidence = np.where(table.correct, 0, table.probabilities.max(axis=1))

    rows = surest_mistakes(table, counts)

    assert not table.correct[rows].any()
    for cell in set(counts.index[~table.correct]):
        assert np.argmax(confidence * (counts.index == cell)) in rows


def test_attributes_that_go_together_are_warned_of():
    by = ("lighting", "background")
    tied, free = (from_counts(0, [sizes]).predictions for sizes in ([90, 10, 30, 70], [50] * 4))

    assert "lighting goes with background" in confounding(tied, by, None)[0]
    assert confounding(free, by, None) == []


def test_several_ties_make_one_warning_that_names_the_column_to_audit():
    table = from_counts(0, [[90, 10, 30, 70]]).predictions
    table = replace(table, attributes={**table.attributes, "site": table.attributes["lighting"]})

    (warning,) = confounding(table, ("lighting", "background"), None)

    assert warning.startswith("lighting goes with site and background, and background with site,")
    assert "--by site too." in warning and warning.count("Cramér's V") == 3


def test_too_many_groups_are_refused_with_the_cause():
    table = random_table(2, rows=3000)
    table = replace(table, attributes={"id": Categorical.from_values(range(3000))})

    with pytest.raises(InputError, match=r"id \(3,000\).*\n.*--by"):
        count_cells(table, ["id"])
