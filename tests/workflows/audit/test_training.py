"""``--train`` and ``--train-labels``: what is read, what is stored, and what draws a warning."""

import json
import shlex
import shutil

import numpy as np
import pytest
from PIL import Image

from ifef.core.errors import InputError
from ifef.core.evidence.data_spec import DataSpec
from ifef.data.scenes import write_scenes
from ifef.workflows.audit.gate import gate_audit
from ifef.workflows.audit.model import audit_model
from ifef.workflows.audit.predictions.job import audit_predictions
from ifef.workflows.audit.training import TrainingSet
from tests.audit.causes.planted import planted
from tests.tables import from_counts

SIZES = {"cat,north": 10, "cat,south": 490, "dog,north": 250, "dog,south": 250}


def training_table(path, sizes=SIZES, heading="label,site"):
    rows = [row for row, count in sizes.items() for _ in range(count)]
    path.write_text("\n".join([heading, *rows]) + "\n")
    return path


@pytest.fixture
def table():
    label, site = np.repeat(["cat", "dog"], 400), np.tile(np.repeat(["north", "south"], 200), 2)
    wrong = np.arange(800) % np.where((label == "cat") & (site == "north"), 2, 20) == 0
    prediction = np.where(wrong == (label == "cat"), "dog", "cat")
    return {"label": label, "prediction": prediction, "site": site}


def test_the_gate_and_a_new_audit_of_the_folder_weigh_the_stored_training_set(table, tmp_path):
    labels, out = training_table(tmp_path / "train.csv"), tmp_path / "audit"
    report = audit_predictions(table, by="site", train_labels=labels, out=out)
    labels.unlink()

    assert "1.0% of training (10 of 1,000), against 25.0% here" in report.brief.cause
    assert gate_audit(out).causes == report.causes
    assert audit_predictions(out / "predictions.parquet", by="site").causes == report.causes
    for name in ("report.html", "summary.md"):
        text = (out / name).read_text()
        assert "1.0% of training" in text and "AUDIT_DIR" not in text


@pytest.mark.parametrize(
    ("heading", "spell"),
    [
        ("Label,Site", str.upper),
        ("label,site", lambda row: row.replace("cat", "0").replace("dog", "1")),
    ],
)
def test_other_spellings_of_the_same_training_table_count_alike(table, tmp_path, heading, spell):
    labels = training_table(tmp_path / "t.csv", {spell(k): n for k, n in SIZES.items()}, heading)

    assert "(10 of 1,000)" in audit_predictions(table, by="site", train_labels=labels).brief.cause


def test_a_class_under_another_name_is_refused_and_not_taken_for_scarce(table, tmp_path):
    sizes = {row.replace("cat", "kitten"): n for row, n in SIZES.items()}

    with pytest.raises(InputError, match=r"has no cat.*kitten"):
        audit_predictions(table, by="site", train_labels=training_table(tmp_path / "t.csv", sizes))


def test_levels_and_classes_that_only_training_has_draw_warnings(table, tmp_path):
    sizes = {row.replace("north", "N"): n for row, n in SIZES.items()} | {"fox,south": 7}

    report = audit_predictions(
        table, by="site", train_labels=training_table(tmp_path / "t.csv", sizes)
    )

    assert "site has north only in the audit, and N only in training" in " ".join(report.warnings)
    assert report.causes[0].lead is None
    assert "7 training rows of other classes are not counted: fox." in report.warnings


def test_a_table_without_the_attribute_cannot_tell(table, tmp_path):
    labels = training_table(tmp_path / "t.csv", heading="label,camera")

    causes = audit_predictions(table, by="site", train_labels=labels).causes[0].causes

    assert "has no site" in next(each.text for each in causes if each.name == "scarcity")


def test_files_and_people_in_both_tables_draw_warnings(table, tmp_path):
    table |= {"file": [f"a/{n}.jpg" for n in range(800)], "person": np.arange(800) // 2}
    rows = {"cat,north,a/3.jpg,1": 1, "dog,south,b/4.jpg,2": 1, "dog,south,b/5.jpg,9000": 1}
    labels = training_table(tmp_path / "t.csv", rows, "label,site,file,person")

    report = audit_predictions(table, by="site", cluster="person", train_labels=labels)

    assert (
        report.warnings[0].startswith("1 of the 800 audited images") and "a/3" in report.warnings[0]
    )
    assert "shares 2 values of person" in report.warnings[1]


def test_training_images_are_measured_and_copies_of_audited_ones_found(demo_model, tmp_path):
    test, train = tmp_path / "test", tmp_path / "train"
    write_scenes(test, per_cell=1, seed=1)
    write_scenes(train, per_cell=1, seed=2)

    def audit():
        return audit_model(demo_model, test, train=train, explain=False, out=tmp_path / "audit")

    assert not any("training set" in each for each in audit().warnings)
    (train / "metadata.csv").unlink()
    shutil.copy(test / "cat/high-simple-000.jpg", train / "cat/copy.jpg")
    Image.open(test / "dog/high-complex-000.jpg").resize((180, 180)).save(train / "dog/small.png")
    (train / "dog/broken.jpg").write_bytes(b"no photo")
    warnings = audit().warnings

    assert warnings[0].startswith("2 of the 20 audited images are also in the training set")
    assert "1 training row could not be used: dog/broken.jpg." in warnings
    stored = audit_predictions(tmp_path / "audit/predictions.parquet", by="lighting")
    assert stored.run.train == str(train)


@pytest.mark.parametrize("name", ["attribute", "operating_point"])
def test_the_command_of_a_cause_runs_as_printed(name, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = planted(name, 0, rows=600).predictions
    table = {key: column.values() for key, column in rows.attributes.items()}
    table |= {"label": rows.y_true, "score": rows.probabilities[:, 1]}
    report = audit_predictions(table, by="lighting", out="my audit").at("my audit")
    lead = report.causes[report.brief.diagnosis].lead

    result = run(*shlex.split(lead.command)[1:], "--json")

    assert lead.name == name and result.exit_code == 0
    assert "lighting" in json.dumps(json.loads(result.stdout))


def test_black_women_are_found_to_be_scarce_in_the_face_models_training(real_data):
    report = audit_model(
        real_data / "models/faces_18.onnx",
        real_data / "faces",
        data_spec=DataSpec(label_column="gender", where={"race": ["Black", "White"]}),
        output="fc[7:9]",
        classes="Male,Female",
        preprocess="unit",
        by="race",
        explain=False,
        train_labels=real_data / "faces/fairface_label_train.csv",
    )

    assert "Female where race is Black are 0.7% of training (13 of 1,890)" in report.brief.cause
    assert report.brief.command == "ifef mitigate AUDIT_DIR"
    assert not any("training set" in each for each in report.warnings)


def test_a_training_table_may_hold_the_attributes_that_ifef_measures(table, tmp_path):
    table["lighting"] = table.pop("site")
    labels = training_table(tmp_path / "t.csv", heading="label,lighting")

    report = audit_predictions(table, by="lighting", train_labels=labels)

    assert "(10 of 1,000)" in report.brief.cause


def test_the_labels_of_one_head_are_an_attribute_for_another(tmp_path):
    rows = {"c0,s0": 3, "c0,s1": 5, "c1,s0": 7, "c1,s1": 11}
    labels = training_table(tmp_path / "t.csv", rows, "animal,site")
    training = TrainingSet.open(None, labels, DataSpec(label_column="site"))

    table = training.join(
        from_counts(1, np.full((2, 2), 2)), None, tuple, label_column="animal"
    ).training

    assert np.bincount(2 * table.y_true + table.attributes["site"].codes).tolist() == [3, 5, 7, 11]
