"""Awkward tables, and what the catalogue promises of every notion."""

import json
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ifef.audit.notions import study
from ifef.audit.notions.families import FAMILIES
from ifef.audit.notions.measure import NOTIONS, measure_notions, select_notions
from ifef.core.errors import InputError
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.predictions import NO_PREDICTION, predicted_classes
from ifef.core.storage.records import to_json
from ifef.workflows.audit.notion import measure_notion
from ifef.workflows.audit.predictions.job import audit_predictions
from tests.audit.notions.tables import build, lopsided
from tests.table_t import columns

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
BY = ("a", "b")


@given(st.integers(0, 10**6), st.integers(1, 12), st.integers(2, 4), st.sampled_from(FAMILIES))
def test_a_tiny_table_gives_a_value_or_a_reason_for_every_notion(seed, rows, classes, family):
    rng = np.random.default_rng(seed)
    probabilities = rng.dirichlet(np.full(classes, 0.05), rows)
    probabilities[rng.random(rows) < 0.2] = np.nan
    table = build(
        rng.integers(classes, size=rows),
        predicted_classes(probabilities),
        classes=classes,
        probabilities=probabilities,
        embeddings=rng.integers(2, size=(rows, 2)) * 1.0,
        a=rng.integers(3, size=rows),
        b=rng.integers(2, size=rows),
    )

    with mock.patch.object(study, "_MOST_DRAWS", 3):
        found = measure_notions(table, BY, names=["all"], family=family)

    for name, notion in found.items():
        value, low, high = notion.estimate.value, notion.estimate.low, notion.estimate.high
        assert (value is None) == (notion.reason is not None), name
        if value is not None:
            assert (low is None or low <= value + 1e-9) and (high is None or value <= high + 1e-9)
    assert json.loads(to_json(found)).keys() == found.keys()


def test_what_a_table_lacks_is_the_reason():
    table = lopsided(0)
    bare = measure_notions(replace(table, probabilities=None), BY, names=["all"])
    for name, spec in NOTIONS.items():
        assert ("probabilities" in (bare[name].reason or "")) == (spec.needs is not None)
    flat = measure_notions(replace(table, embeddings=None), BY, names=["metric_fairness"])
    assert "--embeddings" in flat["metric_fairness"].reason


def test_a_group_without_a_class_is_listed_and_never_cleared():
    labels = [0, 1, 0, 1, 0, 0]
    notion = measure_notions(build(labels, labels, g=list("xxyyzz")), ["g"])["opportunity_ratio"]

    assert (notion.estimate.value, notion.estimate.low) == (1.0, 0.0)
    assert "g=z" in notion.notes[0]


def test_one_group_has_no_disparity():
    found = measure_notions(build([0, 1, 1], [0, 1, 0], g=list("xxx")), ["g"])
    defined = [name for name, notion in found.items() if notion.estimate.value is not None]
    assert defined == ["worst_group_accuracy"]


def test_a_class_that_is_never_predicted_is_flagged():
    table = build([0, 1] * 20, [0] * 40, g=["x"] * 36 + ["y"] * 4)
    assert "smoothing" in measure_notions(table, ["g"])["differential_fairness"].notes[0]


def test_a_row_with_no_prediction_is_a_miss_but_has_no_probabilities():
    table = lopsided(0)
    lost = (table.attributes["a"].codes == 2) & (table.y_true == 1)
    broken = replace(
        table,
        y_pred=np.where(lost, NO_PREDICTION, table.y_pred),
        probabilities=np.where(lost[:, None], np.nan, table.probabilities),
    )

    found, without = measure_notions(broken, BY), measure_notions(table.take(~lost), BY)

    assert found["opportunity_ratio"].estimate.value == 0
    assert found["multicalibration"].estimate == without["multicalibration"].estimate
    assert f"{lost.sum()} rows" in found["multicalibration"].notes[0]


def test_a_thousand_classes_give_a_short_result_about_those_in_the_data():
    rng = np.random.default_rng(0)
    y_true = rng.integers(900, size=3000)
    probabilities = rng.random((3000, 1000), dtype=np.float32) / 1000
    probabilities[np.arange(3000), y_true] += 0.5
    table = build(y_true, y_true, classes=1000, probabilities=probabilities, g=y_true % 2)

    found = measure_notions(table, ["g"])

    assert len(to_json(found)) < 40_000
    assert f"{1000 - len(set(y_true))} classes" in found["multiaccuracy"].notes[-1]


def test_too_many_groups_is_a_reason_and_not_a_crash(monkeypatch):
    monkeypatch.setattr(study, "_LARGEST_TABLE", 100)
    found = measure_notions(lopsided(0), BY)
    assert "too many groups" in found["multicalibration"].reason
    assert found["parity_ratio"].reason is None


def test_a_result_depends_on_the_seed_but_not_on_what_else_is_measured():
    table, name = lopsided(0), "equalised_odds_ratio"
    alone = measure_notions(table, BY, names=[name])[name]
    assert measure_notions(table, BY)[name] == alone
    assert measure_notions(table, BY, seed=1)[name].noise != alone.noise


def test_a_declared_level_with_no_rows_changes_no_value():
    table = lopsided(0)
    wider = Categorical(table.attributes["b"].codes, ("0", "1", "unused"))
    padded = replace(table, attributes={**table.attributes, "b": wider})
    first, second = (measure_notions(each, BY, names=["all"]) for each in (table, padded))
    for name in NOTIONS:
        assert second[name].estimate.value == pytest.approx(first[name].estimate.value), name


def test_names_expand_and_a_misspelt_one_is_refused():
    assert select_notions(["all"]) == tuple(NOTIONS)
    assert select_notions([]) == ()
    assert set(select_notions(["default", "worst_cell_auc"])) - set(select_notions(None)) == {
        "worst_cell_auc"
    }
    with pytest.raises(InputError, match="Did you mean 'multiaccuracy'"):
        select_notions(["multi_accuracy"])


class TestFromPython:
    @pytest.fixture
    def table(self):
        return dict(zip(("a", "b", "label", "prediction"), columns(), strict=True))

    def test_a_table_and_its_audit_give_the_same_notion(self, table, tmp_path):
        report = audit_predictions(table, by="a,b", out=tmp_path)
        notion = measure_notion(table, "differential_fairness", by="a,b")

        assert notion.estimate.value == pytest.approx(0.956782, abs=1e-6)
        assert notion == measure_notion(tmp_path, "differential_fairness")
        assert notion == report.notions["differential_fairness"]

    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"name": "parity"}, "no notion 'parity'"),
            ({"family": "gerrymander"}, "Did you mean 'gerrymandering'"),
            ({"class_": "cat"}, "no class 'cat'"),
            ({"delta": float("nan")}, "delta must be between 0 and 1, not nan"),
        ],
    )
    def test_a_bad_option_is_named(self, table, options, message):
        with pytest.raises(InputError, match=message):
            measure_notion(table, **{"name": "parity_ratio", "by": "a"} | options)
