"""Every form of one classifier gives the same probabilities."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx.helper import make_node

from ifef.core.errors import InputError
from ifef.data.images.presets import PRESETS
from ifef.inference.model.file import load_model
from ifef.inference.runners.classifier import merge_outputs, open_classifier
from tests.colour_models import COLOURS, GREYS, expected, patches, tensor, write_model, zip_map

IMAGES = [image for _, image in patches(11, noise=45)]
GREY_IMAGES = [image for _, image in patches(11, colours=GREYS, noise=45, grey=True)]
SPELT_OUT_SOFTMAX = [
    make_node("Exp", ["logits"], ["e"]),
    make_node("ReduceSum", ["e", "one"], ["sum"]),
    make_node("Div", ["e", "sum"], ["scores"]),
]


@pytest.fixture
def opened(tmp_path):
    def open_model(output=None, embeddings=False, **form):
        model = load_model(write_model(tmp_path / "m.onnx", **form))
        return open_classifier(model, output=output, embeddings=embeddings)

    return open_model


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"layout": "NHWC"},
        {"layout": "CHW"},
        {"layout": "HWC"},
        {"shape": [1, 3, 16, 16]},
        {"shape": [32, 3, 16, 16]},
        {"shape": [-1, 3, 9, 20]},
        {"shape": ["batch", 3, "height", "width"]},
        {"shape": ["batch", "channels", "height", "width"]},
        {"layout": "NHWC", "shape": [None, None, None, None]},
        {"dtype": "float16"},
        {"dtype": "uint8", "recipe": "raw", "layout": "NHWC"},
        {"opset": 7},
        {"tail": ["Softmax"]},
        {"tail": ["Softmax", "Flatten", "Identity"]},
        {"tail": ["LogSoftmax"]},
        {"tail": ["Softmax", "Log"]},
        {"tail": SPELT_OUT_SOFTMAX, "constants": {"one": np.array([1])}},
        {
            "tail": [make_node("Unsqueeze", ["logits", "axes"], ["scores"])],
            "constants": {"axes": np.array([2, 3])},
        },
        {"layout": "CHW", "tail": ["Softmax", "Squeeze"]},
        zip_map([0, 1, 2]),
        {"shape": [32, 3, 16, 16], **zip_map([0, 1, 2])},
        {"outputs": [tensor("features"), tensor("scores")]},
        {"tail": ["Softmax"], "outputs": [tensor("logits"), tensor("scores")]},
    ],
    ids=lambda form: str({key: str(value)[:24] for key, value in form.items()}),
)
def test_every_form_gives_the_same_probabilities(opened, form):
    assert opened(**form).predict(IMAGES) == pytest.approx(expected(IMAGES), abs=2e-3)


@pytest.mark.parametrize(
    "form",
    [
        {"shape": ["n", 1, 28, 28]},
        {"layout": "NHWC", "shape": ["n", 28, 28, 1]},
        {"layout": "NHW", "shape": ["n", 28, 28]},
        {"layout": "CHW", "shape": [1, 28, 28]},
    ],
    ids=str,
)
def test_a_grey_model_gets_one_channel(opened, form):
    probabilities = opened(colours=GREYS, **form).predict(GREY_IMAGES)

    assert probabilities == pytest.approx(expected(GREY_IMAGES, GREYS), abs=2e-4)


def test_a_grey_model_sees_the_luma_of_a_colour_photo(opened):
    red = np.full((5, 5, 3), (255, 0, 0), dtype=np.uint8)

    assert opened(shape=[1, 1, 4, 4]).tensor([red]) == pytest.approx(0.299, abs=0.002)


@pytest.mark.parametrize("tail", [["Sigmoid"], ["Identity"], ["Sigmoid", "Squeeze"]], ids=str)
def test_one_output_stands_for_two_classes(opened, tail):
    classifier = opened(colours=COLOURS[:2], binary=True, tail=tail)

    assert classifier.classes == ("0", "1")
    assert classifier.predict(IMAGES) == pytest.approx(expected(IMAGES, COLOURS[:2]), abs=1e-4)


def test_independent_sigmoids_keep_their_ranking_and_sum_to_one(opened):
    probabilities = opened(tail=["Sigmoid"]).predict(IMAGES)

    assert probabilities.sum(axis=1) == pytest.approx(1)
    assert (probabilities.argmax(axis=1) == expected(IMAGES).argmax(axis=1)).all()


def test_a_zip_map_is_ordered_by_its_keys(opened):
    classifier = opened(**zip_map(["zebra", "ant", "moth"]))

    assert classifier.output.keys == ("zebra", "ant", "moth")
    assert classifier.predict(IMAGES) == pytest.approx(expected(IMAGES), abs=1e-4)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_one_score_that_is_not_finite_voids_its_row_alone(opened, value):
    probabilities = opened().probabilities(np.array([[1, value, 0], [0, 0, 0]]))

    assert np.isnan(probabilities[0]).all()
    assert probabilities[1] == pytest.approx(1 / 3)


def test_outputs_that_cannot_be_told_apart_need_a_name(opened):
    form = {
        "tail": [make_node("Identity", ["logits"], ["a"]), make_node("Neg", ["logits"], ["b"])],
        "outputs": [tensor("b"), tensor("a")],
    }

    with pytest.raises(InputError, match=r"several outputs.*\n.*--output"):
        opened(**form)
    with pytest.raises(InputError, match="no output 'c'"):
        opened(output="c", **form)
    assert opened(output="a", **form).predict(IMAGES) == pytest.approx(expected(IMAGES), abs=1e-4)


@pytest.mark.parametrize(
    ("form", "reason"),
    [
        ({"outputs": [tensor("first")]}, "a detector, a segmenter"),
        ({"properties": {"task": "detect"}}, "the task 'detect'"),
        (
            {
                "tail": ["Identity", make_node("Identity", ["features"], ["boxes"])],
                "outputs": [tensor("boxes"), tensor("logits")],
            },
            "object detector",
        ),
        (
            {"tail": ["ArgMax"], "outputs": [tensor("scores", TensorProto.INT64)]},
            "no floating-point score",
        ),
    ],
)
def test_other_kinds_of_model_are_refused_with_the_reason(opened, form, reason):
    with pytest.raises(InputError, match=reason):
        opened(**form)


def test_embeddings_are_the_last_layers_input(opened):
    classifier = opened(embeddings=True, shape=[4, 3, 16, 16])

    values = classifier.outputs(IMAGES)

    assert values["probabilities"] == pytest.approx(expected(IMAGES), abs=1e-4)
    assert values["features"] == pytest.approx(np.array(IMAGES)[:, 0, 0] / 255, abs=1e-5)


def test_a_variant_inherits_the_recipe(tmp_path):
    reference = load_model(write_model(tmp_path / "a.onnx", recipe="tf"))
    classifier = open_classifier(reference, recipe=PRESETS["tf"])
    half = write_model(tmp_path / "b.onnx", recipe="tf", dtype="float16", layout="NHWC")
    whole_bytes = write_model(tmp_path / "c.onnx", recipe="raw", dtype="uint8")

    for path in (half, whole_bytes):
        assert classifier.with_model(path).predict(IMAGES) == pytest.approx(
            expected(IMAGES), abs=2e-3
        )
    with pytest.raises(InputError, match="scores 2 classes"):
        classifier.with_model(write_model(tmp_path / "d.onnx", colours=COLOURS[:2]))


def test_merged_outputs_add_up():
    merged = merge_outputs(np.array([[0.1, 0.2, 0.3, 0.4]]), np.array([1, 0, 1, 2]), 3)

    assert merged == pytest.approx(np.array([[0.2, 0.4, 0.4]]))


def test_an_image_scores_the_same_to_the_bit_alone_and_in_a_pair(opened):
    classifier = opened(embeddings=True)

    together = classifier.score(IMAGES)

    assert classifier.scored_together == 2
    assert len(IMAGES) % 2 == 1
    assert np.array_equal(together, np.concatenate([classifier.score([each]) for each in IMAGES]))
    assert together[:, :3] == pytest.approx(expected(IMAGES), abs=1e-5)


@pytest.mark.parametrize(
    "tail",
    [
        [make_node("Reshape", ["logits", "single"], ["scores"])],
        [make_node("ReduceMean", ["logits"], ["scores"], axes=[0])],
        [
            make_node("ReduceMax", ["logits"], ["top"], axes=[0]),
            make_node("Sub", ["top", "logits"], ["lead"]),
            make_node("Add", ["logits", "lead"], ["scores"]),
        ],
        [
            make_node("DynamicQuantizeLinear", ["logits"], ["bytes", "step", "zero"]),
            make_node("DequantizeLinear", ["bytes", "step", "zero"], ["scores"]),
        ],
    ],
    ids=["a batch that is not free", "one row for all", "mixed rows", "dynamic int8"],
)
def test_a_model_that_mixes_the_images_of_a_batch_gets_one_at_a_time(opened, tail):
    classifier = opened(tail=tail, constants={"single": np.array([1, 3])})

    assert classifier.score(IMAGES) == pytest.approx(expected(IMAGES), abs=0.03)
    assert classifier.scored_together == 1
