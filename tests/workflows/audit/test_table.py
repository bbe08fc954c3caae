"""Tables with their images, with scores in another order, and with unusual columns."""

import json

import numpy as np
import pytest

import ifef
from ifef.core.errors import InputError
from ifef.data.predictions import read_predictions
from ifef.data.tables import write_csv
from ifef.inference.scoring import preparing
from ifef.workflows.audit_folder import load_evidence
from tests.photos import photo, put


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Twelve cats and twelve dogs, of which every other one is dark."""
    root = tmp_path_factory.mktemp("pets")
    for n, name in enumerate(FILES):
        put(root / name, photo(n, brightest=60 if n % 2 else 255))
    return root


FILES = [f"{name}/{name}{n}.jpg" for name in ("cat", "dog") for n in range(12)]
LABELS = [name[:3] for name in FILES]
DARK_CATS_WRONG = ["dog" if n % 2 else label for n, label in enumerate(LABELS)]
PETS = {"file": FILES, "label": LABELS, "prediction": DARK_CATS_WRONG}


def correct_by_cell(report):
    return {(cell.class_, *cell.group.values()): (cell.correct, cell.n) for cell in report.cells}


EXPECTED = {
    ("cat", "low"): (0, 6),
    ("cat", "high"): (6, 6),
    ("dog", "low"): (6, 6),
    ("dog", "high"): (6, 6),
}


def test_a_table_and_a_folder_give_lighting_and_the_wrong_images(run, folder, tmp_path):
    write_csv(tmp_path / "t.csv", {name: column[::-1] for name, column in PETS.items()})
    given = ("--predictions", tmp_path / "t.csv", "--data", folder, "--out", tmp_path / "out")

    assert run("audit", *given).exit_code == 0

    stored = load_evidence(tmp_path / "out")
    table = stored.predictions
    assert stored.by == ("lighting", "background")
    assert table.attributes["lighting"].values().tolist() == ["low", "high"] * 12
    assert stored.pictures and not table.correct[list(stored.pictures)].any()
    assert "data:image/jpeg" in (tmp_path / "out/report.html").read_text()
    assert run("audit", *given, "--no-images").exit_code == 0
    assert not load_evidence(tmp_path / "out").pictures


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (PETS, {}),
        ({"image_id": [name[4:-4] for name in FILES], "prediction": DARK_CATS_WRONG}, {}),
        (
            {"shot": [f"C:\\x\\{name}" for name in FILES], "y": LABELS, "pred": DARK_CATS_WRONG},
            {"data_spec": ifef.DataSpec(file_column="shot", label_column="y")},
        ),
    ],
    ids=["plain", "labels from the folders", "named columns"],
)
def test_rows_find_their_images(folder, table, options):
    report = ifef.audit_predictions(table, data=folder, by="lighting", **options)

    assert correct_by_cell(report) == EXPECTED


def test_the_tables_columns_and_the_images_are_crossed_and_cut(folder, monkeypatch):
    table = {**PETS, "age": range(24)}
    ifef.audit_predictions(table, data=folder)
    monkeypatch.delattr(preparing, "decode_photo")

    report = ifef.audit_predictions(table, data=folder, by="brightness:70,age:12")

    assert correct_by_cell(report)["cat", "< 70", "< 12"] == (0, 6)


def test_rows_with_no_image_and_images_with_no_row_are_reported(folder):
    table = {**PETS, "file": ["cat/gone.jpg", *FILES[1:]], "site": ["a"] + ["b"] * 23}

    report = ifef.audit_predictions(table, data=folder, by="site")

    (lost,) = report.samples.skipped
    assert (lost.file, lost.class_, lost.attributes) == ("cat/gone.jpg", "cat", {"site": "a"})
    assert report.overall.n == 23
    assert "No row is about 1 image" in " ".join(report.warnings)


def test_the_table_may_lie_among_its_images(tmp_path):
    for n, name in enumerate(FILES):
        put(tmp_path / name, photo(n, brightest=60 if n % 2 else 255))
    write_csv(tmp_path / "out.csv", PETS)

    report = ifef.audit_predictions(tmp_path / "out.csv", data=tmp_path, by="lighting")

    assert correct_by_cell(report) == EXPECTED


def test_a_table_of_other_images_and_options_with_no_images_are_refused(folder):
    with pytest.raises(InputError, match="No row of The table names an image"):
        ifef.audit_predictions({**PETS, "file": range(100, 124)}, data=folder)
    with pytest.raises(InputError, match="no attribute 'lightning'"):
        ifef.audit_predictions(PETS, data=folder, by="lightning")
    with pytest.raises(InputError, match="--low-light-below does not apply"):
        ifef.audit_predictions(PETS, low_light_below=50)


@pytest.mark.parametrize(("train", "test"), [(0, 2), ("train", "test")])
def test_a_table_that_holds_training_rows_stops_a_gate_until_rows_are_chosen(train, test):
    table = {**PETS, "site": ["a", "b"] * 12, "split": [train, train, test] * 8}
    chosen = ifef.DataSpec(where={"split": test})

    with pytest.raises(InputError, match="--where split="):
        ifef.audit_predictions(table, by="site", gate=True)

    assert "looks like a split" in ifef.audit_predictions(table, by="site").warnings[0]
    assert ifef.audit_predictions(table, by="site", gate=True, data_spec=chosen).overall.n == 8
    assert ifef.audit_predictions(table, by="split", gate=True).overall.n == 24


def test_folds_and_held_out_splits_stop_nothing():
    table = {**PETS, "site": ["a", "b"] * 12, "fold": [0, 1, 2] * 8, "split": ["val", "test"] * 12}

    assert ifef.audit_predictions(table, by="site", gate=True).overall.n == 24


TEXT_ORDER = sorted(range(12), key=str)
NUMBERS = [label for label in range(12) for _ in range(20)]
PLACES = [TEXT_ORDER.index(label) for label in NUMBERS]
SITES = ["a", "b"] * 120


def test_scores_in_another_class_order_stop_the_audit_with_the_order_that_fits(run, tmp_path):
    lists = [json.dumps(row.tolist()) for row in np.eye(12)[PLACES] * 0.76 + 0.02]
    write_csv(tmp_path / "t.csv", {"label": NUMBERS, "probabilities": lists, "site": SITES})
    order = ",".join(map(str, TEXT_ORDER))

    result = run("audit", "--predictions", tmp_path / "t.csv", "--by", "site", "--out", tmp_path)

    assert result.exit_code == 2
    assert f"--classes {order}" in result.stderr
    mended = ifef.audit_predictions(tmp_path / "t.csv", by="site", classes=order)
    assert mended.overall.accuracy.value == 1


def test_indices_in_another_class_order_stop_the_audit_or_its_pass(tmp_path):
    named = {"label": ["cat", "dog", "dog", "cat"] * 60, "prediction": [1, 0, 0, 1] * 60}
    with pytest.raises(InputError, match="--classes dog,cat"):
        ifef.audit_predictions({**named, "site": SITES}, by="site", classes="cat,dog")

    swapped = [{2: 3, 3: 2}.get(label, label) for label in NUMBERS] * 10
    table = {"label": NUMBERS * 10, "prediction": swapped, "site": SITES * 10}
    report = ifef.audit_predictions(table, by="site", out=tmp_path)

    assert load_evidence(tmp_path).doubts
    assert report.verdict != "pass"
    assert "2 as 3, 3 as 2" in " ".join(report.warnings)


SHARES = {"cat": [0.7, 0.2, 0.3], "dog": [0.2, 0.7, 0.2], "fox": [0.1, 0.1, 0.5]}


@pytest.mark.parametrize("form", ["{}", "{}_prob", "score_{}", "Probability {}"])
def test_columns_named_after_the_classes_are_their_probabilities(form):
    columns = {form.format(name): cells for name, cells in SHARES.items()}

    table = read_predictions({"label": ["cat", "dog", "dog"], **columns, "n": [0, 1, 0]}, by=["n"])

    assert table.predictions.classes == ("cat", "dog", "fox")
    assert table.predictions.y_pred.tolist() == [0, 1, 2]
    assert table.predictions.probabilities[0].tolist() == [0.7, 0.2, 0.1]


def test_one_hot_labels_are_never_predictions_and_logits_need_their_classes():
    labels = {"label": ["cat", "dog"]}
    logits = {**labels, "cat": [-1.5, 2.0], "dog": [3.0, 4.5]}

    for classes in (None, "cat,dog"):
        with pytest.raises(InputError, match="has no predictions"):
            read_predictions({**labels, "cat": [1, 0], "dog": [0, 1]}, by=(), classes=classes)
    with pytest.raises(InputError, match="pass --classes"):
        read_predictions(logits, by=())
    assert read_predictions(logits, by=(), classes="cat,dog").predictions.y_pred.tolist() == [1, 1]


def test_ages_with_a_unit_give_the_audit_of_plain_ages():
    ages = np.random.default_rng(0).integers(18, 81, 240)
    table = {"label": [0, 1] * 120, "prediction": (ages > 60) ^ np.array([0, 1] * 120)}

    plain, spelt = (
        correct_by_cell(ifef.audit_predictions({**table, "age": cells}, by="age"))
        for cells in (ages, [f"{age:03}Y" for age in ages])
    )

    assert spelt == plain
    assert len(plain) == 8


def test_thousands_of_unused_columns_are_left_unread(tmp_path):
    unused = {f"c{n}": [n] * 24 for n in range(5_001)}
    write_csv(tmp_path / "t.csv", {**PETS, **unused, "site": SITES[:24], "who": range(24)})

    evidence = read_predictions(tmp_path / "t.csv", by=["site"], cluster="who")

    assert [*evidence.predictions.attributes, *evidence.predictions.scores] == ["site", "who"]
    assert "5,003 other columns" in " ".join(evidence.notes)
