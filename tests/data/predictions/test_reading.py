import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ifef.core.errors import InputError
from ifef.core.evidence.predictions import NO_PREDICTION
from ifef.data.predictions import read_predictions
from ifef.data.tables import csv_text, parse_table


def read(text, by=(), **options):
    """Read a table whose rows are written on one line, parted by spaces."""
    payload = text.replace(" ", "\n").encode()
    table = parse_table(payload, source="t.csv", expect=["label"], skip_ragged=True)
    return read_predictions(table, by=by, **options)


def said(evidence):
    """Return each row as label>prediction."""
    table = evidence.predictions
    names = [*table.classes, "?"]
    return " ".join(
        f"{names[a]}>{names[b]}" for a, b in zip(table.y_true, table.y_pred, strict=True)
    )


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("label,prediction cat,cat dog,Cat DOG,dog", {}, "cat>cat DOG>cat DOG>DOG"),
        ("label,prediction a,a A,a", {}, "a>a A>a"),
        ("Label,P_Dog,P_Cat cat,0.2,0.8 dog,0.4,0.6", {}, "cat>cat dog>cat"),
        ("y_true,y_pred 1.0,1 0.0,1", {}, "1>1 0>1"),
        ("label,prediction True,1 False,1", {}, "1>1 0>1"),
        ("label,prediction 01,1 1,1", {}, "01>1 1>1"),
        ("label,p_cat,p_dog 0,0.9,0.1 1,0.9,0.1", {}, "cat>cat dog>cat"),
        ("label,prediction cat,1 dog,1", {"classes": "dog,cat"}, "cat>cat dog>cat"),
        ("label,p_0,p_1 cat,0.1,0.9 dog,0.2,0.8", {"classes": "dog,cat"}, "cat>cat dog>cat"),
        ("label,p_cat,p_dog cat,0.9,0.1", {"classes": "dog,cat"}, "cat>cat"),
        ("label,p_True,p_False 1,0.9,0.1 0,0.2,0.8", {}, "1>1 0>0"),
        ("label,p_yes,p_no 1,0.9,0.1 0,0.2,0.8", {}, "yes>yes no>no"),
        ("label,p_0,p_1 True,0.1,0.9 False,0.2,0.8", {}, "True>True False>True"),
        ("label,p_1.0 1.0,0.9 0.0,0.2", {}, "1>1 0>0"),
        ("label,p_1 1.0,0.9 0.0,0.2", {}, "1>1 0>0"),
        ("label,prediction,p_value,p_adjusted 0,0,0.1,0.3 1,0,0.2,0.9", {}, "0>0 1>0"),
        ("label,prediction,p_sex,p_site 0,0,m,a 1,0,f,b", {}, "0>0 1>0"),
        ("label,prediction,p_cat,p_dog 0,0,0.9,0.1 1,0,0.6,0.4", {}, "cat>cat dog>cat"),
        ("label,score 0,0.2 1,0.5 1,0.7 0,", {}, "0>0 1>0 1>1 0>?"),
        ("label,score no,0.2 yes,0.7", {}, "no>no yes>yes"),
        ("label,score real,0.2 fake,0.7", {"classes": "real,fake"}, "real>real fake>fake"),
        ("label,p_fake real,0.2 fake,0.7", {}, "real>real fake>fake"),
        ("label,p_0 0,0.9 1,0.2", {}, "0>0 1>1"),
        ("t,s 0,0.9 1,0.9", {"label_column": "t", "score_column": "s"}, "0>1 1>1"),
        ("t,label a,a b,a", {"label_column": "t", "prediction_column": "label"}, "a>a b>a"),
        ("label,prediction missing,missing ok,", {}, "missing>missing ok>?"),
        ("label,prediction 0,NA 1,1 NA,NA", {}, "0>? 1>1"),
        ("label,prediction NA,NA EU,NA", {}, "NA>NA EU>NA"),
        ("label,prediction none,mild mild,mild", {}, "none>mild mild>mild"),
        ("label,p_a,p_b a,nan,nan b,0.1,0.9", {}, "a>? b>b"),
        ('label,probabilities 0,"[0.1,0.9]" 1,"[0.3,0.7]"', {}, "0>1 1>1"),
    ],
)
def test_each_row_gets_the_classes_that_the_table_means(text, options, expected):
    assert said(read(text, **options)) == expected


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("truth,prediction a,a", {}, "no column 'label'(.|\n)*--label-column"),
        ("label,site a,x", {}, "has no predictions"),
        ("label,prediction", {}, "no rows"),
        ("label,prediction ,a", {}, "no row with a label"),
        ("label,prediction cat,0 dog,1", {}, "No prediction .* is one of its labels"),
        ("label,prediction 0,0.12 1,0.98", {}, "--score-column prediction"),
        ("label,prediction 0,1 2,2", {"classes": "cat,dog"}, "row 3(.|\n)*or in 1-2"),
        ("label,p_cat,p_dog cat,1,0 dgo,0,1", {}, "row 3 has the label 'dgo'.*Did you mean 'dog'"),
        ("label,p_cat,p_dog cat,1,0 dog,x,1", {}, "row 3 has 'x' in the column 'p_cat'"),
        ("label,score real,0.2 fake,0.7", {}, "probability of 'fake' or of 'real'"),
        ("label,score 0,-2.5 1,3", {}, "-2.5, which is not a probability"),
        ("label,score a,0.1 b,0.2 c,0.3", {}, "only choose between two"),
        ('label,probabilities a,"[0.1,0.9]" b,"[1,0]"', {}, "which class each score"),
        ("label,prediction,site,site a,a,x,y", {}, "2 columns named 'site'"),
        ("label,prediction,site a,a,x", {"by": ["stie"]}, "Did you mean 'site'"),
        ("label,prediction,site a,a,x", {"by": ["label"]}, "no attribute 'label'"),
        ("label,prediction,site a,a,x", {"by": None}, "--by. Choose from: site"),
        ("label,prediction a,a", {"prediction_column": "label"}, "two purposes"),
    ],
)
def test_a_doubtful_table_is_refused_with_the_remedy(text, options, message):
    with pytest.raises(InputError, match=message):
        read(text, **options)


def test_numbered_classes_are_in_numeric_order():
    assert read("label,prediction 10,2 2,2 1,1").predictions.classes == ("1", "2", "10")


@pytest.mark.parametrize("cells", ["0.25,0.75", "25,75", "25%,75%", "-1.386294,-0.287682"])
def test_probabilities_may_be_percentages_or_logarithms(cells):
    probabilities = read(f"label,p_a,p_b a,{cells}").predictions.probabilities

    assert probabilities[0] == pytest.approx([0.25, 0.75], abs=1e-6)


def test_the_positive_class_does_not_hang_on_the_order_of_the_columns():
    table = read("label,P(ok),P(bad) ok,0.8,0.2").predictions

    assert (table.classes, table.probabilities.tolist()) == (("bad", "ok"), [[0.2, 0.8]])


def test_probability_columns_are_found_in_any_letter_case_beside_a_prediction():
    table = read("LABEL,PREDICTION,P_CAT,P_DOG cat,Cat,0.8,0.2 dog,dog,0.4,0.6").predictions

    assert table.probabilities.tolist() == [[0.8, 0.2], [0.4, 0.6]]
    assert not table.attributes


def test_a_row_of_totals_is_skipped_and_spoils_nothing():
    evidence = read("file,label,p_a,p_b x,a,0.8,0.2 y,b,0.4,0.6 Total,,1.2,0.8")

    assert evidence.predictions.probabilities.tolist() == [[0.8, 0.2], [0.4, 0.6]]
    assert [each.file for each in evidence.skipped] == ["Total"]


def test_logits_predict_but_are_not_passed_off_as_probabilities():
    evidence = read("label,p_a,p_b a,3.2,-1 b,0.1,0.2")

    assert (said(evidence), evidence.predictions.probabilities) == ("a>a b>b", None)
    assert "do not sum to 1" in evidence.warnings[0]


def test_a_p_value_is_an_attribute_and_an_absent_class_is_a_class():
    stranger = read("label,p_a,p_b,p_value a,0.6,0.4,0.3 b,0.1,0.9,0.7").predictions
    absent = read("label,p_a,p_b,p_c a,0.5,0.2,0.3 b,0.1,0.2,0.7").predictions

    assert (stranger.classes, list(stranger.attributes)) == (("a", "b"), ["p_value"])
    assert absent.classes == ("a", "b", "c")


@pytest.mark.parametrize(
    "scores", [(0.1, 0.4, 0.7, 0.95), (0.9, 0.6, 0.3, 0.05), (0.9, 0.6, 0.7, 0.95)]
)
def test_the_predictions_show_whose_probability_a_score_is(scores):
    columns = {"label": [0, 1, 0, 1], "prediction": [0, 0, 1, 1], "score": scores}

    probabilities = read_predictions(columns, by=()).predictions.probabilities

    assert probabilities[:, 1] == pytest.approx([0.1, 0.4, 0.7, 0.95])


def test_the_scored_class_is_the_positive_one():
    evidence = read("label,prediction,score fake,fake,0.9 real,real,0.1 real,fake,0.6")

    assert evidence.predictions.classes == ("real", "fake")
    assert said(evidence) == "fake>fake real>real real>fake"
    assert evidence.predictions.probabilities[:, 1].tolist() == [0.9, 0.1, 0.6]


def test_a_models_confidence_and_an_index_are_not_attributes():
    evidence = read(",label,prediction,score,site 0,a,a,0.9,x 1,b,c,0.4,y")

    assert list(evidence.predictions.attributes) == ["site"]


def test_an_empty_attribute_is_a_visible_level_and_names_are_text():
    evidence = read("label,prediction,Site a,a,NA a,a,None a,a,01 a,a,1 a,a,", by=["site"])

    column = evidence.predictions.attribute("site")
    assert column.values().tolist() == ["NA", "None", "01", "1", "missing"]


def test_lighting_and_background_are_the_default_and_follow_from_their_scores():
    given = read("label,prediction,Background,Lighting a,a,simple,high", by=None)
    derived = read("label,prediction,brightness a,a,84 a,a,85", by=["lighting"])

    assert given.by == ("lighting", "background")
    assert derived.predictions.attributes["lighting"].values().tolist() == ["low", "high"]


def test_lost_rows_are_listed_by_file_or_by_number():
    evidence = read(r"file,label,prediction x\1.jpg,a,a x\2.jpg,,a ,,a x\4.jpg,a x\5.jpg,a,a")

    assert evidence.predictions.files.tolist() == ["x/1.jpg", "x/5.jpg"]
    assert {each.file for each in evidence.skipped} == {"x/2.jpg", "row 4", "row 5"}


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        ("label,prediction,site a,a,Lab a,a,lab", "'Lab' and 'lab' are separate groups"),
        ("label,prediction cat,cat dog,dogs", "dog is never predicted, and dogs is never a label"),
        ("file,label,prediction x,a,a x,a,a", "named again in 1 row"),
        ("label,prediction cat,cat cat.,cat", "'cat.' is never predicted: is it 'cat'?"),
        ("label,prediction a, b,b", "No prediction in 1 row"),
        ("label,prediction,p_a,p_b,p_c a,a,0.1,0.9,0", "not have the highest"),
    ],
)
def test_likely_slips_are_pointed_out(text, warning):
    assert any(warning in each for each in read(text).warnings)


def test_arrays_in_memory_may_hold_a_matrix_of_probabilities():
    columns = {"label": np.array([0, 1]), "probabilities": np.array([[0.2, 0.8], [0.3, 0.7]])}

    assert said(read_predictions(columns, by=(), classes=["cat", "dog"])) == "cat>dog dog>dog"


def test_an_audits_own_table_keeps_its_orders_digests_and_embeddings(tmp_path):
    layout = {"format": 1, "classes": ["z", "a"], "attributes": {"grade": ["2", "1", "unseen"]}}
    pairs = pa.list_(pa.float32(), 2)
    columns = {
        "file": ["1.jpg", "2.jpg"],
        "label": pa.array(["a", "z"]).dictionary_encode(),
        "prediction": ["z", None],
        "probabilities": pa.array([[0.75, 0.25], [np.nan, np.nan]], pairs),
        "digest": pa.array([2**64 - 1, 7], pa.uint64()),
        "embedding": pa.array([[1, 2], [3, 4]], pairs),
        "grade": ["1", "2"],
        "contrast": [3.0, 4.0],
    }
    pq.write_table(pa.table(columns, metadata={"ifef": json.dumps(layout)}), tmp_path / "p.parquet")

    table = read_predictions(tmp_path / "p.parquet", by=["grade"]).predictions

    assert (table.classes, table.y_true.tolist()) == (("z", "a"), [1, 0])
    assert table.y_pred.tolist() == [0, NO_PREDICTION]
    assert table.probabilities[0].tolist() == [0.75, 0.25]
    assert (table.digests.tolist(), table.embeddings.tolist()) == ([2**64 - 1, 7], [[1, 2], [3, 4]])
    assert {name: x.levels for name, x in table.attributes.items()} == {
        "grade": ("2", "1", "unseen")
    }
    assert list(table.scores) == ["contrast"]


cells = st.sampled_from(["", "cat", "Cat", "dog", "0", "1", "1.0", "0.3", "0.7", "NA", "inf", "-2"])
extras = st.sampled_from(["prediction", "score", "p_cat", "p_dog", "p_0", "p_1", "probabilities"])


@given(st.lists(extras, unique=True, max_size=3), st.integers(1, 5), st.data())
def test_any_table_is_refused_or_has_every_row_accounted_for(names, count, data):
    rows = st.lists(cells, min_size=count, max_size=count)
    columns = {"file": [f"{n}.jpg" for n in range(count)], "site": data.draw(rows)}
    columns |= {name: data.draw(rows) for name in ["label", *names]}
    classes = data.draw(st.sampled_from([None, None, "dog,cat", "0,1,2"]))

    try:
        table = parse_table(csv_text(columns).encode(), source="t", expect=["label"])
        evidence = read_predictions(table, by=["site"], classes=classes)
    except InputError as error:
        assert "\n" in str(error)
    else:
        used = evidence.predictions
        assert sorted([*used.files, *(x.file for x in evidence.skipped)]) == columns["file"]
        assert used.y_true.min() >= 0
        assert max(used.y_true.max(), used.y_pred.max()) < len(used.classes)


def test_the_five_class_table_gives_its_known_counts(real_data):
    evidence = read_predictions(real_data / "tables/five_test_predictions.csv")

    table = evidence.predictions
    dark = table.attributes["lighting"].values() == "low"
    worst = dark & (table.attributes["background"].values() == "simple") & (table.y_true == 1)
    assert (len(table), table.correct.sum(), dark.sum()) == (863, 737, 441)
    assert (table.classes[1], worst.sum(), table.correct[worst].sum()) == ("chair", 74, 50)
    assert evidence.by == ("lighting", "background")
    assert evidence.warnings == evidence.skipped == ()


@pytest.mark.parametrize(
    ("race", "rates"), [("African-American", [0.4485, 0.2799]), ("Caucasian", [0.2345, 0.4772])]
)
def test_compas_gives_propublicas_error_rates(real_data, race, rates):
    table = read_predictions(real_data / "tables/compas.csv", by=["race"]).predictions

    group = table.take(table.attributes["race"].values() == race)

    errors = [1 - group.correct[group.y_true == label].mean() for label in (0, 1)]
    assert errors == pytest.approx(rates, abs=5e-5)
    assert list(table.scores) == ["priors"]


@pytest.mark.parametrize(
    ("table", "classes", "correct"),
    [
        ({"label": [1, 2, 3], "prediction": [1, 2, 2]}, "a,b,c", [True, True, False]),
        ({"label": [1, 2, 3], "prediction": [0, 1, 1]}, "a,b,c", [True, True, False]),
        ({"label": [1, 2], "probabilities": [[0.9, 0.1], [0.6, 0.4]]}, None, [True, False]),
        ({"label": [-1, 1, -1], "prediction": [0, 1, 1]}, None, [True, True, False]),
        ({"label": [-1, 0, 1], "prediction": [-1, 0, 0]}, None, [True, True, False]),
        ({"label": [-1, 0, 1], "prediction": [0, 0, 1]}, "-1,0,1", [False, True, True]),
    ],
)
def test_numbers_may_start_at_one_or_at_minus_one(table, classes, correct):
    assert read_predictions(table, by=(), classes=classes).predictions.correct.tolist() == correct


@pytest.mark.parametrize(("said", "first"), [([1, 1], 1), ([0, 1], 0), (["a", "b"], 0)])
def test_where_the_predictions_indices_start_is_recorded(said, first):
    table = {"label": [1, 2], "prediction": said}

    assert read_predictions(table, by=(), classes="a,b").run.first_index == first


def test_numbers_as_numpy_saves_them_are_the_same_classes():
    labels = [f"{n:.18e}" for n in (0, 1, 12, -1)]

    table = read_predictions({"label": labels, "prediction": [0, 1, 1, 0]}, by=()).predictions

    assert (table.classes, table.correct.tolist()) == (("0", "1", "12"), [True, True, False])
