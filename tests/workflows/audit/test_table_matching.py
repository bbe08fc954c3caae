"""Tables of predictions beside a dataset that has splits."""

import pytest

import ifef
from ifef.core.errors import InputError
from ifef.data.tables import write_csv
from tests.photos import photo, put

NAMES = [f"{n}.jpg" for n in range(8)]
LABELS = ["cat", "dog"] * 4


@pytest.fixture(scope="module")
def splits(tmp_path_factory):
    """Two splits with the same names. In val the photos are dark, and the labels the other way."""
    root = tmp_path_factory.mktemp("splits")
    for split, labels in (("val", LABELS[::-1]), ("train", LABELS), ("test", LABELS)):
        for n, name in enumerate(NAMES):
            put(root / split / name, photo(n, brightest=60 if split == "val" else 255))
        write_csv(root / split / "metadata.csv", {"file_name": NAMES, "label": labels})
    return root


def audit(table, data, *, gate=False, **spec):
    spec = ifef.DataSpec(**spec)
    return ifef.audit_predictions(table, data=data, by="lighting", gate=gate, data_spec=spec)


def test_rows_about_training_images_are_left_out(splits):
    files = [f"{split}/{name}" for split in ("train", "val") for name in NAMES]

    report = audit({"photo": files, "prediction": LABELS[::-1] * 2}, splits)

    assert (report.overall.n, report.overall.correct, report.samples.skipped) == (8, 8, ())
    assert "Left out 8 rows about other images." in report.notes


def test_names_that_fit_two_splits_need_a_choice(splits):
    table = {"file": NAMES, "prediction": LABELS[::-1]}

    with pytest.raises(InputError, match="--where split="):
        audit(table, splits)
    assert audit(table, splits, where={"split": "val"}).overall.correct == 8


def test_a_table_about_the_namesakes_in_another_split_stops_a_gate(splits):
    table = {"file": NAMES, "label": LABELS[::-1], "prediction": LABELS[::-1]}

    with pytest.raises(InputError, match="8 of 8 images another label"):
        audit(table, splits / "test", gate=True)
    assert audit(table, splits / "val", gate=True).overall.n == 8


@pytest.mark.parametrize(("marks", "stops"), [([0, 2], False), ([0, 1], True)])
def test_the_datasets_own_columns_choose_the_rows(tmp_path, marks, stops):
    for n, name in enumerate(NAMES):
        put(tmp_path / name, photo(n))
    columns = {"file": NAMES, "split": sorted(marks * 4), "site": list("aaabaaab")}
    write_csv(tmp_path / "metadata.csv", columns)
    table = {"file": NAMES, "label": LABELS, "prediction": LABELS}

    if stops:
        with pytest.raises(InputError, match="looks like a split"):
            audit(table, tmp_path, gate=True)
    else:
        assert audit(table, tmp_path, gate=True).overall.n == 4
    chosen = audit(table, tmp_path, gate=True, where={"split": marks[1], "site": "a"})
    assert (chosen.overall.n, chosen.samples.skipped) == (3, ())
