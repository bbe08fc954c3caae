"""Datasets for several heads, for detectors, and as a model's training set."""

import pytest

from ifef.core.errors import InputError
from ifef.core.evidence.data_spec import DataSpec
from ifef.data.datasets import open_dataset
from ifef.data.datasets.labels.cells import listed_labels
from ifef.data.datasets.training import open_training_set
from tests.data.datasets.test_labels import FAIRFACE, SHAPES, WATERBIRDS, published


def cells(dataset):
    return {name: each.values().tolist() for name, each in dataset.label_columns.items()}


def test_several_label_columns_come_as_written_and_no_row_is_skipped(tmp_path):
    published(tmp_path, *SHAPES["CheXpert"][:2])

    dataset = open_dataset(tmp_path, label_columns=["edema", "Hernia"])

    assert (cells(dataset), dataset.skipped) == ({"edema": ["1", "0", "-1", "missing"]}, ())
    assert cells(dataset.take([2, 0])) == {"edema": ["-1", "1"]}
    with pytest.raises(InputError, match="one of Path, Edema"):
        open_dataset(tmp_path, label_columns=["Hernia"])


def test_an_empty_list_of_labels_differs_from_a_blank(tmp_path):
    rows = '{"file": "a", "tags": ["x", "y"]} / {"file": "b", "tags": []} / {"file": "c"}'
    published(tmp_path, "a.jpg b.jpg c.jpg", {"t.jsonl": rows})

    assert cells(open_dataset(tmp_path, label_columns=["tags"])) == {
        "tags": ["x|y", "[]", "missing"]
    }


@pytest.mark.parametrize(
    "cell", ["1|2", "1; 2", "1,2", "[1, 2]", "[1 2]", "['1', \"2\"]", "(1,2,)"]
)
def test_each_way_of_listing_labels_gives_the_same_ones(cell):
    assert (listed_labels(cell), listed_labels("[]")) == (("1", "2"), ())


def test_with_no_label_asked_for_the_split_is_still_chosen(tmp_path):
    published(tmp_path, "images/train/a.jpg images/val/b.jpg", {"labels/val/b.txt": "0 1 1 1 1"})

    assert open_dataset(tmp_path, label_columns=()).files.tolist() == ["images/val/b.jpg"]


@pytest.mark.parametrize("photos", [True, False])
@pytest.mark.parametrize(
    ("shape", "table", "spec", "labels"),
    [
        (FAIRFACE, "fairface_label_train.csv", {"label_column": "gender"}, ["Female", "Male"]),
        (WATERBIRDS, "metadata.csv", {"where": {"split": 2}}, ["1", "0"]),
    ],
)
def test_the_training_rows_come_with_or_without_their_photos(
    tmp_path, shape, table, spec, labels, photos
):
    published(tmp_path, *shape)

    training = open_training_set(tmp_path if photos else None, tmp_path / table, DataSpec(**spec))

    assert (training.labels.values().tolist(), training.doubts) == (labels, ())
    assert training.files[0].endswith(".jpg")
    assert not {"file", "img_filename"} & set(training.attributes)


def test_the_audits_table_serves_the_training_set_only_if_it_names_its_photos(tmp_path):
    published(tmp_path / "f", *FAIRFACE)
    published(tmp_path, "d/train/a.jpg d/test/b.jpg", {"all.csv": "file,label / a,cat / b,dog"})
    faces = DataSpec(labels=tmp_path / "f/fairface_label_val.csv", label_column="gender")

    one = open_training_set(tmp_path / "f", None, faces)
    other = open_training_set(tmp_path / "d", None, DataSpec(labels=tmp_path / "all.csv"))

    assert one.labels.values().tolist() == ["Female", "Male"]
    assert other.labels.values().tolist() == ["cat"]
