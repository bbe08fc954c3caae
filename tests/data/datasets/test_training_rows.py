"""However a dataset marks its training images, they are left out or they stop a gate."""

import pytest

from ifef.core.errors import InputError
from ifef.core.evidence.data_spec import DataSpec
from ifef.data.datasets import open_dataset
from ifef.data.datasets.pooling import pool_splits
from tests.data.datasets.test_datasets import labelled
from tests.data.datasets.test_labels import by_column, opened, published

PETS = "cat/a.jpg cat/b.jpg dog/c.jpg dog/d.jpg"
STORED = [f"images/{file}" for file in PETS.split()]
FLAT = "a.jpg b.jpg c.jpg d.jpg"
LABELS = "file,label / a.jpg,cat / b.jpg,cat / c.jpg,dog / d.jpg,dog"
HELD_OUT = {
    "Food-101": (
        STORED,
        {"meta/train.txt": "cat/a / dog/c", "meta/test.txt": "cat/b / dog/d"},
        "images",
    ),
    "lists beside the classes": (
        PETS,
        {"TrainImages.txt": "cat/a.jpg / dog/c.jpg", "TestImages.txt": "cat/b.jpg / dog/d.jpg"},
        "",
    ),
    "a test list alone": (PETS, {"splits/test.txt": "cat/b.jpg / dog/d.jpg"}, ""),
    "lists beside the metadata": (
        FLAT,
        {"metadata.csv": LABELS, "train.txt": "a / c", "val.txt": "b / d"},
        "",
    ),
    "lists beside a table": (
        FLAT,
        {"all.csv": LABELS, "train.txt": "a / c", "val.txt": "b / d"},
        "",
    ),
    "numbered lists with no extensions": (
        "images/a.jpg images/b.jpg images/c.jpg images/d.jpg",
        {
            "annotations/trainval.txt": "a cat 1 / c dog 2",
            "annotations/test.txt": "b cat 1 / d dog 2",
        },
        "",
    ),
    "a table of splits": (
        PETS,
        {"train_test_split.csv": "name,part / a,train / b,test / c,train / d,test"},
        "",
    ),
    "splits in the metadata and labels elsewhere": (
        FLAT,
        {"y.csv": LABELS, "metadata.csv": "file,split / a,0 / b,2 / c,0 / d,2"},
        "",
    ),
    "a table in a folder of its own": (
        PETS,
        {"annotations/all.csv": "id,p_id,split / a,1,train / b,1,test / c,2,train / d,2,test"},
        "",
    ),
    "splits far above the images": (
        "data/train/x/y/a.jpg data/test/x/y/b.jpg data/train/x/y/c.jpg data/test/train/d.jpg",
        {"all.csv": LABELS},
        "",
    ),
    "sets": (
        "training_set/cat/a.jpg training_set/dog/c.jpg test_set/cat/b.jpg test_set/dog/d.jpg",
        {},
        "",
    ),
    "a picture beside the splits": (
        [f"{x}/train/{n}.jpg" for x in ("cat", "dog") for n in range(5)]
        + ["cat/test/b.jpg", "dog/test/d.jpg", "cover.jpg"],
        {},
        "",
    ),
    "splits in the names": (
        "train_a.jpg test_b.jpg train_c.jpg test_d.jpg",
        {"list.txt": "train_a.jpg cat / test_b.jpg cat / train_c.jpg dog / test_d.jpg dog"},
        "",
    ),
}


@pytest.mark.parametrize("shape", HELD_OUT)
def test_the_held_out_images_are_taken(tmp_path, shape):
    images, tables, folder = HELD_OUT[shape]

    dataset = open_dataset(published(tmp_path, images, tables) / folder)

    assert {file[-5]: label for file, label in labelled(dataset).items()} == {
        "b": "cat",
        "d": "dog",
    }
    assert (dataset.doubts, dataset.skipped) == ((), ())
    assert labelled(open_dataset(dataset.location, dataset.spec)) == labelled(dataset)


@pytest.mark.parametrize(
    ("images", "tables"),
    [
        (PETS, {"train.txt": "cat/a.jpg / dog/c.jpg"}),
        (PETS, {"train_test_split.txt": "1 0 / 2 1 / 3 0 / 4 1"}),
        (FLAT, {"metadata.csv": LABELS, "train.csv": "id / a / c"}),
        (PETS, {"some.csv": "id,split / a,train / b,test / c,train"}),
        ("cat/train/a.jpg cat/test/b.jpg dog/c.jpg dog/d.jpg", {}),
    ],
)
def test_splits_that_cannot_be_followed_stop_a_gate(tmp_path, images, tables):
    dataset = opened(tmp_path, images, tables)

    assert (len(dataset), dataset.split) == (4, None)
    with pytest.raises(InputError, match=r"--labels|--where"):
        dataset.refuse_doubts()


def test_of_several_test_lists_none_is_picked(tmp_path):
    tables = {"test1.txt": "cat/a.jpg / dog/c.jpg", "test2.txt": "cat/b.jpg / dog/d.jpg"}

    with pytest.raises(InputError, match=r"--labels \S+test1.txt"):
        opened(tmp_path, PETS, tables)
    assert len(open_dataset(tmp_path, DataSpec(labels="test2.txt"))) == 2


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("split", "train train train"),
        ("split_1", "0 0 1"),
        ("fold_id", "1 2 3"),
        ("holdout", "no no yes"),
        ("TrainTest", "0 0 1"),
        ("set", "tr tr te"),
    ],
)
def test_other_columns_of_splits_stop_a_gate(tmp_path, heading, values):
    assert by_column(tmp_path, heading, values).doubts
    assert not by_column(tmp_path, heading, values, where={heading: values.split()[-1]}).doubts


def test_every_spelling_of_the_test_split_counts(tmp_path):
    assert len(by_column(tmp_path, "split", "train test Test holdout")) == 3


def test_choosing_a_fold_leaves_the_split_to_be_chosen(tmp_path):
    dataset = by_column(tmp_path, "fold,split", "0,train 0,test 1,test", where={"fold": 0})

    assert dataset.files.tolist() == ["1.jpg"]


def test_a_class_called_train_is_no_split(tmp_path):
    dataset = opened(tmp_path, "a.jpg b.jpg", {"t.csv": "file,bus,train / a,1,0 / b,0,1"})

    assert (labelled(dataset), dataset.doubts) == ({"a.jpg": "bus", "b.jpg": "train"}, ())


def test_lists_of_splits_choose_among_the_rows_of_a_named_table(tmp_path):
    tables = {
        "all.csv": LABELS,
        "test_list.txt": "b.jpg / d.jpg",
        "train_val_list.txt": "a.jpg / c.jpg",
    }

    dataset = opened(tmp_path, FLAT, tables, labels="all.csv")

    assert labelled(dataset) == {"b.jpg": "cat", "d.jpg": "dog"}


def test_the_training_labels_never_pass_for_those_of_their_namesakes(tmp_path):
    images = "train/1.jpg train/2.jpg train/3.jpg test/1.jpg test/2.jpg"

    found = opened(tmp_path, images, {"labels.csv": "id,label / 1,a / 2,b / 3,a"})
    (tmp_path / "labels.csv").rename(tmp_path / "train.csv")
    named = open_dataset(tmp_path / "test", DataSpec(labels=tmp_path / "train.csv"))

    assert (found.split.name, len(found), len(found.doubts)) == ("train", 3, 1)
    assert "is named for the train split" in named.doubts[0]


def test_one_splits_named_table_labels_no_other_split(tmp_path):
    tables = {"train.csv": "id,label / 1,a / 2,b", "val.csv": "id,label / 1,b / 2,a"}
    published(tmp_path, "train/1.jpg train/2.jpg val/1.jpg val/2.jpg", tables)

    pooled, _ = pool_splits(tmp_path, DataSpec(labels="train.csv"))

    assert pooled.labels.values().tolist() == ["a", "b", "b", "a"]
