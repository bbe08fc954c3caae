"""Matching a model's outputs to a dataset's labels."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ifef.core.errors import InputError
from ifef.inference.autoconfig import imagenet
from ifef.inference.autoconfig.class_order import Names, find_matchings


def outputs(labels, count, names=None, **options):
    """Return, for each candidate matching, the outputs behind each label."""
    names = names and Names(tuple(names), "given")
    return [
        [(each.targets == each.labels[label]).nonzero()[0].tolist() for label in labels]
        for each in find_matchings(labels, count, model="m.onnx", names=names, **options)
    ]


def test_names_match_in_any_order_and_spelling():
    assert outputs(["Dining_Table", "cat"], 3, ["dog", "dining table", "Cat"]) == [[[1], [2]]]


def test_numbered_labels_pick_among_names():
    assert outputs(["2", "00"], 3, ["a", "b", "c"]) == [[[2], [0]]]
    assert outputs(["2", "0"], 3, ["2", "1", "0"]) == [[[0], [2]]]


def test_unnamed_outputs_may_be_in_text_or_numeric_order():
    assert outputs(["1", "10", "2"], 3) == [[[0], [1], [2]], [[0], [2], [1]]]
    assert outputs(["a", "b"], 2) == [[[0], [1]]]


def test_an_empty_folder_keeps_its_place():
    assert outputs(["a", "c"], 3, empty=["b"]) == [[[0], [2]]]
    assert outputs(["a", "c"], 2, empty=["b"]) == [[[0], [1]]]


@pytest.mark.parametrize("labels", [["a", "c"], ["0", "7"], list("abcd")])
def test_unequal_counts_with_no_names_stop(labels):
    with pytest.raises(InputError, match=r"scores 3 classes.*\n.*--classes"):
        outputs(labels, 3)


def test_a_wrong_number_of_names_and_an_unknown_label_stop():
    with pytest.raises(InputError, match="scores 3 classes, but 2 names"):
        outputs(["a"], 3, ["a", "b"])
    with pytest.raises(InputError, match=r"lacks: chairs\. Did you mean 'chair'"):
        outputs(["chairs"], 2, ["chair", "cat"])


@pytest.mark.parametrize(
    "labels",
    [
        ["n01440764", "n03000684"],
        ["n01440764-tench", "n03000684_chain_saw"],
        ["Tench", "chainsaw"],
        ["tench, Tinca tinca", "chain_saw"],
        ["0", "491"],
    ],
)
def test_imagenet_labels_need_no_flag(labels):
    assert outputs(labels, 1000) == [[[0], [491]]]
    assert outputs(labels, 1001) == [[[1], [492]], [[0], [491]]]


def test_a_thousand_names_leave_room_for_a_background_class():
    names = [f"c{number}" for number in range(1000)]

    assert outputs(["c0", "c999"], 1001, names)[0] == [[1], [1000]]


def test_wordnet_ids_find_a_models_own_imagenet_names_even_where_two_are_equal():
    names = ["background", *(name.partition(" (")[0] for name in imagenet.short_names())]

    assert outputs(["n02012849", "n03126707"], 1001, names) == [[[135], [518]]]


def test_every_imagenet_class_is_found_by_its_own_name():
    assert [imagenet.find_class(name) for name in imagenet.short_names()] == list(range(1000))


def test_a_name_that_two_imagenet_classes_share_is_not_guessed():
    with pytest.raises(InputError, match="No single ImageNet class is called crane"):
        outputs(["crane", "tench"], 1000)


def test_a_class_map_takes_names_numbers_and_ranges():
    class_map = {"151-268": "dog", "tabby": "cat", "282": "cat", "n02123394": "cat"}

    (found,) = outputs(["cat", "dog", "tench"], 1000, class_map=class_map)

    assert found == [[281, 282, 283], list(range(151, 269)), [0]]


def test_a_star_collects_the_outputs_that_a_class_map_leaves():
    class_map = {"*": "other", "b": "b"}

    assert outputs(["b", "other"], 3, ["a", "b", "c"], class_map=class_map) == [[[1], [0, 2]]]


@pytest.mark.parametrize(
    ("class_map", "message"),
    [({"7": "x"}, "no output"), ({"1-3": "x"}, "no output"), ({"0-1": "x", "1": "y"}, "in both")],
)
def test_a_bad_class_map_stops(class_map, message):
    with pytest.raises(InputError, match=message):
        outputs(["x"], 3, class_map=class_map)


@given(st.lists(st.text(min_size=1, max_size=3), min_size=2, max_size=6, unique=True), st.data())
def test_exact_names_always_find_their_own_output(names, data):
    labels = data.draw(st.lists(st.sampled_from(names), min_size=1, unique=True))

    assert outputs(labels, len(names), names) == [[[names.index(label)] for label in labels]]


def test_the_datasets_own_order_comes_first_with_or_without_its_unused_classes():
    assert outputs(["a", "b"], 2, order=["b", "unknown", "a"]) == [[[1], [0]], [[0], [1]]]
    assert outputs(["a", "b"], 3, order=["b", "unknown", "a"]) == [[[2], [0]]]


@pytest.mark.parametrize("labels", [["-1", "1"], ["False", "True"]])
def test_no_and_yes_pick_between_two_named_classes(labels):
    assert outputs(labels, 2, ["plain", "smiling"]) == [[[0], [1]]]
