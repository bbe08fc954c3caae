"""Inputs and outputs as published models have them, from the file to the audit."""

import shutil

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.helper import make_node
from PIL import Image

from ifef.core.errors import InputError
from ifef.inference.model.file import load_model
from ifef.inference.runners.classifier import open_classifier
from ifef.inference.saliency.explainer import open_explainer
from ifef.workflows.scoring import collect_evidence, open_model_on_dataset
from tests.colour_models import (
    COLOURS,
    TWELVE,
    expected,
    patches,
    tensor,
    write_model,
    write_patches,
)
from tests.model_options import model_options

IMAGES = [image for _, image in patches(4, noise=45)]
HEADS = np.vstack([TWELVE[:4], COLOURS, TWELVE[4:6]])
"""Three heads in one output. The classes are at 4 to 6."""


def opened(path, output=None):
    return open_classifier(load_model(path), output=output)


def audit(model, data, **options):
    options = model_options(preprocess="unit", **options)
    return collect_evidence(open_model_on_dataset(model, data, options))


@pytest.mark.parametrize("output", ["scores[4:7]", "[4:7]", "scores[ -5 : -2 ]"])
@pytest.mark.parametrize("last", ["Identity", "Softmax", "LogSoftmax"])
def test_a_slice_gives_its_own_classes_probabilities(tmp_path, output, last):
    classifier = opened(write_model(tmp_path / "m.onnx", colours=HEADS, tail=[last]), output)

    assert classifier.output.spec == "scores[4:7]"
    assert classifier.predict(IMAGES) == pytest.approx(expected(IMAGES), abs=1e-4)


@pytest.mark.parametrize(("head", "output"), [("Softmax", "[3:]"), ("Identity", "[:3]")])
def test_each_of_two_joined_heads_is_read_as_its_own_kind(tmp_path, head, output):
    tail = ["Identity", make_node("Softmax", ["logits"], ["p"])]
    tail.append(make_node("Concat", ["step1", "p"], ["scores"], axis=1))

    classifier = opened(write_model(tmp_path / "m.onnx", tail=tail), output)

    assert classifier.output.kind == ("probabilities" if head == "Softmax" else "logits")
    assert classifier.predict(IMAGES) == pytest.approx(expected(IMAGES), abs=1e-4)


@pytest.mark.parametrize("last", ["Identity", "Sigmoid"])
def test_one_value_of_an_output_stands_for_two_classes(tmp_path, last):
    path = write_model(tmp_path / "m.onnx", tail=[last])
    whole = opened(write_model(tmp_path / "logits.onnx"))
    logits = whole.run(whole.tensor(IMAGES), ["scores"])[0][:, 1]

    found = opened(path, "scores[1]").predict(IMAGES)

    assert found[:, 1] == pytest.approx(1 / (1 + np.exp(-logits)), abs=1e-5)


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("scores[1:4]", r"has 3 values.*\n.*scores\[0:3\]"),
        ("scores[2:1]", "does not fit"),
        ("scores[3]", "does not fit"),
        ("scores[]", "does not fit"),
        ("scores[0:2:1]", r"NAME\[START:STOP\]"),
        ("score[0:2]", "no output 'score'"),
        ("scores[1]", "one score of a softmax"),
    ],
)
def test_a_slice_that_does_not_fit_is_refused(tmp_path, output, message):
    with pytest.raises(InputError, match=message):
        opened(write_model(tmp_path / "m.onnx", tail=["Softmax"]), output)


def top_k(k, outputs=("best", "indices"), **attributes):
    kinds = {"best": TensorProto.FLOAT, "indices": TensorProto.INT64}
    first = "Neg" if attributes else "Softmax"
    return {
        "tail": [first, make_node("TopK", ["step1", "k"], list(kinds), **attributes)],
        "constants": {"k": np.array([k])},
        "outputs": [tensor(name, kinds[name]) for name in outputs],
    }


@pytest.mark.parametrize("form", [top_k(3), top_k(1), top_k(2, ["indices"]), top_k(3, largest=0)])
def test_sorted_scores_are_read_before_the_sort(tmp_path, form):
    path = write_model(tmp_path / "m.onnx", **form)
    onnx.save(load_model(path).proto(), tmp_path / "build.onnx")

    for each in (opened(path), opened(path, "indices"), opened(tmp_path / "build.onnx")):
        assert each.predict(IMAGES) == pytest.approx(expected(IMAGES), abs=1e-4)


@pytest.mark.parametrize(
    ("form", "output"), [({"colours": HEADS}, "scores[4:7]"), (top_k(2), None)]
)
def test_explanations_are_those_of_the_plain_model(tmp_path, form, output):
    views, classes = np.stack(IMAGES), expected(IMAGES).argmax(axis=1)
    plain = open_explainer(opened(write_model(tmp_path / "plain.onnx")))

    explainer = open_explainer(opened(write_model(tmp_path / "m.onnx", **form), output))

    found = explainer.read(views, classes)
    assert explainer.method == "gradient"
    assert found.maps == pytest.approx(plain.read(views, classes).maps)
    assert np.array_equal(found.predictions, classes)


def test_a_build_of_a_model_keeps_its_slice(tmp_path):
    path = write_model(tmp_path / "m.onnx", colours=HEADS)

    build = opened(path, "[4:7]").with_model(path)

    assert build.predict(IMAGES) == pytest.approx(expected(IMAGES), abs=1e-4)


@pytest.mark.parametrize("batch", [1, 3, 32, "n"])
@pytest.mark.parametrize("last", ["Softmax", "LogSoftmax"])
def test_a_softmax_across_the_batch_is_refused(tmp_path, batch, last):
    def write(axis):
        tail = [make_node(last, ["logits"], ["scores"], axis=axis)]
        return write_model(tmp_path / "m.onnx", shape=[batch, 3, 16, 16], tail=tail)

    with pytest.raises(InputError, match="depend on the others in its batch"):
        opened(write(0))
    assert opened(write(1)).predict(IMAGES) == pytest.approx(expected(IMAGES), abs=1e-4)


def test_a_number_beside_the_scores_is_pointed_out_and_can_be_left_out(tmp_path):
    data = write_patches(tmp_path / "data", colours=COLOURS[:2])
    tail = [make_node("Add", ["logits", "extra"], ["scores"])]
    constants = {"extra": np.array([0, 0, 2.9], np.float32)}
    model = write_model(tmp_path / "m.onnx", tail=tail, constants=constants)

    with pytest.raises(InputError, match=r"--output '\[0:2\]'"):
        audit(model, data)
    assert (
        "are other, which has no images"
        in audit(model, data, classes="amber,blue,other").warnings[0]
    )
    assert audit(model, data, output="scores[0:2]").predictions.correct.all()


def write_dense(path, shape, weights):
    graph = helper.make_graph(
        [make_node("Flatten", ["x"], ["f"]), make_node("MatMul", ["f", "w"], ["y"])],
        "dense",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [tensor("y")],
        [numpy_helper.from_array(weights.astype(np.float32), "w")],
    )
    opsets = [helper.make_opsetid("", 17)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return path


@pytest.mark.parametrize(
    "shape",
    [
        [1, 784],
        ["n", 784],
        [1, 784, 1],
        [4, 784, 1],
        ["n", 1, 784],
        [1, 1, 784, 1],
        ["n", 784, 3],
        [1, 3, 784],
    ],
    ids=str,
)
def test_a_flat_input_gets_a_square_row_by_row(tmp_path, shape):
    rng = np.random.default_rng(0)
    photo = rng.integers(256, size=(28, 28, 3), dtype=np.uint8)
    if 3 not in shape:
        photo = np.array(Image.fromarray(photo[..., 0]).convert("RGB"))
    values = photo[..., 0] if 3 not in shape else np.moveaxis(photo, 2, 0 if shape[1] == 3 else 2)
    weights = rng.normal(0, 0.05, (values.size, 2))
    logits = values.ravel() / 255 @ weights

    classifier = opened(write_dense(tmp_path / "m.onnx", shape, weights))

    assert classifier.predict([photo])[0] == pytest.approx(
        np.exp(logits) / np.exp(logits).sum(), abs=1e-4
    )
    maps = open_explainer(classifier).read(photo[None], np.array([0])).maps
    slopes = np.abs(weights[:, 0]).reshape(values.shape)
    slopes = slopes if slopes.ndim == 2 else slopes.max(axis=slopes.shape.index(3))
    assert maps[0] == pytest.approx(slopes, abs=1e-6)


@pytest.mark.parametrize("shape", [[1, 3072], [1, 780, 1], ["n", 16], [784]], ids=str)
def test_any_other_vector_is_refused_as_one(tmp_path, shape):
    with pytest.raises(InputError, match="a flat vector"):
        load_model(write_dense(tmp_path / "m.onnx", shape, np.ones((1, 2))))


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("absent", [(0,), (2,), (11,), (0, 11)], ids=str)
@pytest.mark.parametrize("order", ["named", "numeric", "text"])
def test_labels_that_number_the_outputs_may_lack_some(tmp_path, first, absent, order):
    numbers = sorted(map(str, range(first, first + 12)), key=str if order == "text" else int)
    data = write_patches(tmp_path / "data", numbers, count=3, colours=TWELVE)
    for at in absent:
        shutil.rmtree(data / str(first + at))
    classes = [f"c{at}" for at in range(12)] if order == "named" else None

    evidence = audit(
        write_model(tmp_path / "m.onnx", colours=TWELVE), data, classes=classes, gated=True
    )

    assert evidence.predictions.correct.all()
    assert len(evidence.predictions.classes) == 12
