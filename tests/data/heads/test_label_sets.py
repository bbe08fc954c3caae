import numpy as np
import pytest

from ifef import InputError
from ifef.core.evidence.columns import Categorical
from ifef.data.heads.label_sets import from_columns, from_lists, holds_lists
from ifef.data.heads.specs import read_heads
from ifef.data.heads.thresholds import read_thresholds

NAMES = ("Mass", "Pleural effusion", "a, b")


def lists(*cells, names=NAMES):
    return from_lists(Categorical.from_values(cells), "labels", names, source="t.csv")


def columns(**cells):
    found = {name: Categorical.from_values(each) for name, each in cells.items()}
    return from_columns(found, list(cells), source="t.csv").truth.T.tolist()


@pytest.mark.parametrize(
    "cell",
    [
        "Mass|Pleural effusion",
        "pleural_effusion; mass",
        "['Mass', 'Pleural effusion']",
        "0 1",
        "[1, 1, 0]",
    ],
)
def test_a_list_is_read_however_it_is_written(cell):
    assert lists(cell, "a, b").truth.tolist() == [[1, 1, 0], [0, 0, 1]]


def test_a_blank_list_is_no_label_unless_the_table_has_a_word_for_that():
    assert lists("Mass", "").truth[1].tolist() == [0, 0, 0]
    assert lists("Mass", "", "No Finding").truth[1:].tolist() == [[-1, -1, -1], [0, 0, 0]]


def test_a_label_that_the_model_lacks_is_named_and_a_misspelt_one_is_refused():
    assert "Fracture" in lists("Mass|Fracture").warnings[0]
    for cell in ("Mass|Pleural efusion", "1 3"):
        with pytest.raises(InputError, match="no label of the model"):
            lists(cell)


def test_minus_one_is_unknown_unless_it_is_the_only_way_to_say_no():
    assert columns(a=["1", "-1", "0"], b=["Yes", "", "false"]) == [[1, -1, 0], [1, -1, 0]]
    assert columns(a=["1", "-1"], b=["-1", "1"]) == [[1, 0], [0, 1]]
    with pytest.raises(InputError, match=r"'a' of t.csv holds 0\.5"):
        columns(a=["1", "0.5"])


def test_thresholds_are_typed_or_stored(tmp_path):
    (tmp_path / "t.json").write_text('{"mass": 0.1, "a, b": 2e-1}')
    (tmp_path / "t.yaml").write_text("[0.1, 0.5, 0.2]")

    for given in ("Mass=0.1,a, b=.2", {"Mass": np.float32(0.1), "a, b": 0.2}, *tmp_path.iterdir()):
        assert read_thresholds(given, NAMES) == pytest.approx([0.1, 0.5, 0.2])
    assert read_thresholds("0.3,a, b=0.2", NAMES) == [0.3, 0.3, 0.2]


@pytest.mark.parametrize(
    "given", ["", "0,3", "30", "30%", "nan", "Mas=0.1", "Mass=", "0.1,0.2", 0, 1.0]
)
def test_a_threshold_that_cannot_be_meant_is_refused(given):
    with pytest.raises(InputError, match="--threshold"):
        read_thresholds(given, NAMES)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('[[head]]\nname = "a"', "format"),
        ('format = 2\n[[head]]\nname = "a"', "Upgrade"),
        ('format = 1\n[head]\nname = "a"', r"no \[\[head\]\]"),
        ('format = 1\n[[head]]\nname = "a"\nouput = "y"', "Did you mean 'output'"),
        ('format = 1\n[[head]]\noutput = "y"', "Head 1 of .* at name"),
        ('format = 1\n[[head]]\nname = "a"\nclasses = 3', "at classes"),
    ],
)
def test_a_faulty_file_of_heads_is_refused_with_its_place(tmp_path, text, words):
    (tmp_path / "heads.toml").write_text(text)

    with pytest.raises(InputError, match=words):
        read_heads([str(tmp_path / "heads.toml")])


def test_class_names_with_commas_are_no_lists():
    assert not holds_lists(Categorical.from_values(["tabby, tabby cat", "pug, pug-dog"]), ())
    assert holds_lists(Categorical.from_values(["cat, dog", "dog"]), ())
