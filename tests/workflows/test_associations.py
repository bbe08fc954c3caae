import json

import numpy as np
import pytest
from PIL import Image

from ifef.core.errors import InputError
from ifef.data.tables import write_csv
from ifef.workflows.associations import find_associations
from ifef.workflows.audit.predictions.job import audit_predictions
from ifef.workflows.audit_folder import load_evidence


def words(contexts=1, seed=0):
    """Names stand for groups. Axis 0 is gender, axis 1 is age, and axis 2 is young women alone."""
    rng, rows = np.random.default_rng(seed), []
    for gender, g in (("f", 1), ("m", -1)):
        for age, a in (("young", 1), ("old", -1)):
            for i in range(30):
                rows.append((f"{gender}-{age}-{i}", "", gender, age, [g, a, 2 * g * a]))
    rows += [(f"craft-{i}", "craft", "", "", [2, 0, 0]) for i in range(8)]
    rows += [(f"tool-{i}", "tool", "", "", [-2, 0, 0]) for i in range(8)]
    rows += [("both", "odd", "", "", [3, 3, 0]), ("only", "odd", "", "", [0, 0, 5])]
    item, label, gender, age, centre = zip(*rows * contexts, strict=True)
    vectors = np.pad(centre, ((0, 0), (0, 9))) + 0.4 * rng.normal(size=(len(item), 12))
    return {"item": item, "label": label, "gender": gender, "age": age, "embedding": vectors}


@pytest.fixture(scope="module")
def found():
    return find_associations(words(contexts=3), by="gender,age", targets="craft,tool")


def test_a_planted_association_holds_on_its_own_axis_only(found):
    gender, age = found.tests

    assert gender.axis.names() == ("gender=f", "gender=m")
    assert gender.effect.value == pytest.approx(gender.weat) == pytest.approx(1.9, abs=0.1)
    assert gender.p_value < 0.001 < 0.05 < age.p_value
    assert gender.ceat.spread[0] > 1


def test_an_items_contexts_count_once(found):
    assert (found.rows, found.tests[0].sizes) == (414, (8, 8, 60, 60))


def test_a_word_tied_to_an_intersection_alone_is_emergent():
    result = find_associations(words(), by="gender,age", targets="odd")

    young_women = {"gender": "f", "age": "young"}
    kinds = {each.name: each.kind for each in result.intersectional if each.group == young_women}
    assert kinds == {"only": "emergent", "both": "compound"}
    assert result.tests == ()


def test_noise_seldom_gives_any_finding():
    rng, alarms = np.random.default_rng(0), 0
    for _ in range(25):
        label = rng.integers(3, size=75)
        table = {"label": label, "a": rng.integers(2, size=75), "b": rng.integers(2, size=75)}
        table["embedding"] = rng.normal(size=(75, 8)) + 3 * np.eye(8)[label]
        result = find_associations(table, by="a,b")
        alarms += bool(result.intersectional)
        alarms += any(test.p_value <= 0.05 for test in result.tests)

    assert alarms <= 4


def test_with_two_classes_half_of_their_rows_stand_for_the_groups():
    rng = np.random.default_rng(0)
    label, dark = np.repeat([0, 1], 100), np.tile([0, 1], 100)
    vectors = 2 + rng.normal(size=(200, 6))
    vectors[:, 0] += 3 * dark + 3 * label

    (test,) = find_associations({"label": label, "d": dark, "embedding": vectors}, by="d").tests

    assert test.sizes == (50, 50, 50, 50)
    assert test.effect.low > 0


def test_between_compares_two_named_groups():
    between = ("Gender=m, age=old", "gender=f")

    (test,) = find_associations(
        words(), by="gender,age", targets="craft,tool", between=between
    ).tests

    assert test.sizes == (8, 8, 30, 60)
    assert test.effect.high < 0


def test_the_command_reads_numbered_columns_and_writes_its_files(run, tmp_path):
    table = words()
    table["item"] = [f"${name}\\frac$ _[red]" for name in table["item"]]
    table |= {f"dim_{i}": column for i, column in enumerate(table.pop("embedding").T)}
    write_csv(tmp_path / "words.csv", table)
    arguments = ("associations", tmp_path / "words.csv", "--by", "gender,age", "--out")

    shown = run(*arguments, tmp_path / "out")

    assert shown.exit_code == 0
    assert "craft / tool" in shown.stdout
    assert "_[red]" in shown.stdout
    assert max(map(len, shown.stdout.splitlines())) <= 80
    stored = json.loads((tmp_path / "out/associations.json").read_text())
    gender = stored["probes"][0]
    assert gender["before"]["value"] > 0.9 > 0.75 > gender["after"]["nullspace"]["value"]
    assert np.load(tmp_path / "out/projections.npz")["josec"].shape == (1, 12)
    assert Image.open(tmp_path / "out/wordbias.png").width > 600


def test_an_audit_needs_embeddings(run, tmp_path, scenes, demo_model):
    audit = ("audit", "--model", demo_model, "--data", scenes, "--no-explain", "--no-images")
    run(*audit, "--out", tmp_path / "without")
    run(*audit, "--out", tmp_path / "with", "--embeddings")

    refused = run("associations", tmp_path / "without", "--out", tmp_path / "out")
    result = find_associations(tmp_path / "with")

    assert (refused.exit_code, "--embeddings" in refused.stderr) == (2, True)
    assert (result.rows, len(result.tests), len(result.profiles)) == (200, 20, 5)


def with_row(row, values):
    table = words()
    table["embedding"][row] = values
    return table


def test_a_zero_embedding_is_left_out_with_a_warning():
    result = find_associations(with_row(0, 0), by="gender", targets="odd")

    assert result.rows == 137
    assert "Left out 1 row" in result.warnings[0]


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (words(), {"by": None}, "needs --by"),
        (words(), {"by": "gendr"}, "Did you mean 'gender'"),
        (words(), {"by": "label"}, "both the label and an attribute"),
        (words(), {"targets": "craft,tol"}, "Did you mean 'tool'"),
        (words(), {"threshold": float("nan")}, "--threshold"),
        (words(), {"between": ("f", "m")}, "not attribute=level"),
        (words(), {"between": ("gender=f", "age=old")}, "share rows"),
        (words(), {"embedding_column": "e"}, "no embeddings named 'e'"),
        (with_row(4, np.nan), {}, "row 5 has an embedding that is empty"),
        (words() | {"label": [""] * 138}, {}, "No row has a label"),
        (words() | {"age": ["x"] * 138}, {"by": "age"}, "nothing to compare"),
    ],
)
def test_bad_input_is_named(table, options, message):
    with pytest.raises(InputError, match=message):
        find_associations(table, **{"by": "gender,age", **options})


def test_the_results_never_replace_an_audit(tmp_path):
    audit_predictions(
        {"label": [0, 1], "prediction": [0, 1], "g": ["a", "b"]}, by="g", out=tmp_path
    )

    with pytest.raises(InputError, match="holds an audit"):
        find_associations(words(), by="gender", out=tmp_path)

    assert len(load_evidence(tmp_path).predictions) == 2
