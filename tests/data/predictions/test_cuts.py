import numpy as np
import pytest

import ifef
from ifef.core.errors import InputError
from ifef.data.predictions import read_predictions
from ifef.workflows.audit_folder import load_evidence

AGES = list(range(10, 90))
TABLE = {
    "label": [0, 1] * 40,
    "prediction": [0, 1] * 40,
    "age": AGES,
    "type": [1, 2, 3, 4, 5, 6, 6, None] * 10,
    "band": ["1", "2", "90+", "2"] * 20,
    "ratio:1": ["a", "b"] * 40,
}


def sizes(groups, name):
    return {each.group[name]: each.n for each in groups}


def test_cuts_form_the_groups_and_are_stored_beside_the_numbers(tmp_path):
    report = ifef.audit_predictions(TABLE, by="Age:60:30", out=tmp_path)

    stored = load_evidence(tmp_path)
    assert sizes(report.groups, "Age") == {"< 30": 20, "30 to < 60": 30, "≥ 60": 30}
    assert stored.by == ("Age",)
    assert stored.predictions.take(np.arange(5)).attribute("Age").edges == (30, 60)
    assert stored.predictions.scores["Age"].tolist() == AGES
    again = ifef.audit_predictions(tmp_path / "predictions.parquet", by="age:50.5")
    assert sizes(again.groups, "age") == {"< 50.5": 41, "≥ 50.5": 39}


def test_one_notion_is_measured_at_the_cuts_too():
    table = {**TABLE, "prediction": [1] * 30 + [0, 1] * 25}

    ratio = ifef.measure_notion(table, "parity_ratio", by="age:40", class_="1")

    assert (ratio.estimate.value, ratio.group) == (0.5, {"age": "≥ 40"})


def test_a_column_of_few_numbers_can_be_cut_too():
    report = ifef.audit_predictions(TABLE, by="type:3:5")

    assert sizes(report.groups, "type") == {"< 3": 20, "3 to < 5": 20, "≥ 5": 30, "missing": 10}


def test_a_column_whose_name_looks_like_a_cut_is_that_column():
    assert read_predictions(TABLE, by=["ratio:1"]).by == ("ratio:1",)


@pytest.mark.parametrize(
    ("by", "message"),
    [
        ("band:2", r"not all numbers: it holds '90\+'"),
        ("age:30,age:40", "in two ways"),
        ("age:thirty", "no attribute 'age:thirty'"),
        ("height:3", "no attribute 'height'"),
    ],
)
def test_a_cut_that_cannot_be_made_is_refused(by, message):
    with pytest.raises(InputError, match=message):
        ifef.audit_predictions(TABLE, by=by)


@pytest.mark.parametrize(
    "said",
    [
        {"score": ["NaN", "NaN"]},
        {"prediction": ["", "NA"]},
        {"p_0": [np.nan, np.nan], "p_1": [np.nan, np.nan]},
    ],
)
def test_a_table_with_no_predictions_is_refused(said):
    with pytest.raises(InputError, match=r"(?i)no prediction"):
        read_predictions({"label": [0, 1], "sex": ["f", "m"], **said}, by=["sex"])


def test_a_skipped_row_records_its_levels():
    table = {
        "label": ["0", "", "1", "NA"],
        "prediction": [0, 1, 1, 0],
        "skin": ["light", "dark", "light", ""],
        "age": [20, 70, 40, 10],
        "brightness": [200, 10, 20, 200],
    }

    skipped = read_predictions(table, by=["skin", "age:30", "lighting"]).skipped

    assert [each.attributes for each in skipped] == [
        {"skin": "dark", "age": "≥ 30", "lighting": "low"},
        {"age": "< 30", "lighting": "high"},
    ]
