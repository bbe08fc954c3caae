"""Saliency of the right class for every form of model, against a closed form."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import helper

from ifef.data.images.presets import PRESETS
from ifef.inference.gradients import network
from ifef.inference.model.file import load_model
from ifef.inference.runners.classifier import open_classifier
from ifef.inference.runtime.batches import Batches
from ifef.inference.saliency import gradient_maps
from ifef.inference.saliency.explainer import open_explainer
from tests import colour_models as colours
from tests.inference.gradients.graphs import Builder, resnet, vit

VIEWS = np.stack([image for _, image in colours.patches(1)])
CLASSES = np.arange(3)
SLOPES = colours.COLOURS / colours.SPREAD**2 * 255 / colours.SIDE**2
"""The gradient of each class's logit at any pixel, by channel, under the recipe ``unit``."""


def explainer(path, **options):
    return open_explainer(open_classifier(load_model(path), provider="cpu"), **options)


def saved(proto, folder):
    onnx.save(proto, folder / "model.onnx")
    return folder / "model.onnx"


def test_a_gpu_lowers_its_batch_before_it_gives_up_gradients(tmp_path, monkeypatch):
    alone = explainer(colours.write_model(tmp_path / "m.onnx"))
    room = 3 * alone.gradients.network.kept_bytes
    monkeypatch.setattr(network, "_SHARED_ACTIVATION_BYTES", room)
    monkeypatch.setattr(network, "_MOST_ACTIVATION_BYTES", 2 * room)
    monkeypatch.setattr(gradient_maps, "_provider", lambda _: "cpu")
    classifier = replace(alone.classifier, batches=Batches(session=None, size=32, fixed=False))
    monkeypatch.setattr(classifier.session, "provider", "cuda")

    opened = open_explainer(classifier)

    assert (opened.method, opened.gradients.backward.logits_shape[0]) == ("gradient", 3)
    expected = alone.read(VIEWS, CLASSES).maps
    np.testing.assert_allclose(opened.read(VIEWS, CLASSES).maps, expected, rtol=1e-5)


@pytest.mark.parametrize(
    "form",
    [
        {},
        {"tail": ["Softmax"]},
        {"tail": ["LogSoftmax", "Identity"]},
        {"layout": "NHWC"},
        {"layout": "CHW"},
        {"layout": "HWC"},
        {"shape": [2, 3, 16, 16]},
        {"dtype": "float16"},
        {"opset": 9},
    ],
    ids=str,
)
def test_the_map_is_the_largest_slope_of_the_class_logit(form, tmp_path):
    opened = explainer(colours.write_model(tmp_path / "m.onnx", **form))

    reading = opened.read(VIEWS, CLASSES[::-1])

    assert opened.method == "gradient"
    assert reading.maps.shape == (3, 16, 16)
    np.testing.assert_allclose(reading.maps[:, 5, 7], SLOPES.max(axis=1)[::-1], rtol=1e-4)
    np.testing.assert_allclose(reading.features, VIEWS.mean(axis=(1, 2)) / 255, atol=1e-3)
    assert reading.predictions.tolist() == [0, 1, 2]


def test_a_model_of_bytes_is_differentiated_in_real_numbers(tmp_path):
    opened = explainer(colours.write_model(tmp_path / "m.onnx", dtype="uint8", recipe="raw"))

    maps = opened.read(VIEWS, CLASSES).maps

    np.testing.assert_allclose(maps[:, 0, 0], SLOPES.max(axis=1) / 255, rtol=1e-4)


@pytest.mark.parametrize("keys", [["c", "a", "b"], [2, 0, 1]], ids=str)
def test_a_zip_map_is_explained_by_the_logit_behind_the_prediction(keys, tmp_path):
    opened = explainer(colours.write_model(tmp_path / "m.onnx", **colours.zip_map(keys)))
    predicted = opened.classifier.predict(VIEWS).argmax(axis=1)

    reading = opened.read(VIEWS, predicted)

    np.testing.assert_allclose(reading.maps[:, 0, 0], SLOPES.max(axis=1), rtol=1e-4)
    assert np.array_equal(reading.predictions, predicted)


def test_with_one_sigmoid_the_first_class_is_explained_by_minus_the_logit(tmp_path):
    form = {"colours": colours.COLOURS[:2], "binary": True, "tail": ["Sigmoid"]}
    opened = explainer(colours.write_model(tmp_path / "m.onnx", **form))

    assert opened.class_weights(VIEWS[:2], CLASSES[:2]).tolist() == [[-1], [1]]
    expected = np.abs(SLOPES[1] - SLOPES[0]).max()
    np.testing.assert_allclose(opened.read(VIEWS[:2], CLASSES[:2]).maps, expected, rtol=1e-4)


def test_a_merged_class_weights_its_outputs_by_their_probability(tmp_path):
    classifier = open_classifier(load_model(colours.write_model(tmp_path / "m.onnx")))
    merged = replace(classifier, classes=("warm", "cool"), targets=np.array([0, 1, 1]))
    cool = colours.expected(VIEWS)[:, 1:]

    maps = open_explainer(merged).read(VIEWS, np.ones(3, int)).maps

    expected = cool / cool.sum(axis=1, keepdims=True) @ SLOPES[1:]
    np.testing.assert_allclose(maps[:, 0, 0], expected.max(axis=1), rtol=1e-3)


def corner_reader(op):
    """A model whose scores depend on the top right quarter alone."""
    net = Builder(17)
    corner = net.op("Slice", "image", net.ints(0, 8), net.ints(8, 16), net.ints(2, 3))
    x = net.op(op, net.conv(corner, 3, 6, 1))
    return net.finish(net.op("Flatten", net.op("GlobalAveragePool", x)), 6)


def test_an_operator_with_no_rule_is_named_and_occlusion_takes_over(tmp_path):
    opened = explainer(saved(corner_reader("Softsign"), tmp_path))
    view = np.full((1, 16, 16, 3), 40, np.uint8)
    view[:, :8, 8:] = view[:, 8:, :8] = 250

    (heat,) = opened.read(view, np.array([0])).maps

    assert (opened.method, opened.overlay_method) == ("occlusion", "occlusion")
    assert "occlusion" in opened.method_note
    assert "Softsign" in opened.method_note
    assert heat[:8, 8:].sum() > 0.6 * heat.sum()
    assert heat[10:, :6].max() == 0
    assert opened.features(view).shape == (1, 6)


def test_a_gradient_that_fails_its_check_is_not_used(tmp_path, monkeypatch):
    from ifef.inference.gradients.rules import RULES

    monkeypatch.setitem(RULES, "Relu", (lambda tape, node, grad, position: grad, 1))

    opened = explainer(saved(resnet(), tmp_path))

    assert opened.method == "occlusion"
    assert "finite differences" in opened.method_note


@pytest.mark.parametrize("limit", ["_MOST_WEIGHT_BYTES", "_MOST_ACTIVATION_BYTES"])
def test_a_model_too_large_to_differentiate_is_occluded(limit, tmp_path, monkeypatch):
    monkeypatch.setattr(f"ifef.inference.gradients.network.{limit}", 1000)

    opened = explainer(saved(resnet(), tmp_path))

    assert opened.method == "occlusion"
    assert " GB" in opened.method_note


def test_grad_cam_is_the_class_activation_map_of_an_averaging_head(tmp_path):
    from ifef.inference.runtime.providers import open_session

    proto = resnet()
    opened = explainer(saved(proto, tmp_path))
    views = np.random.default_rng(0).integers(256, size=(2, 16, 16, 3), dtype=np.uint8)
    (pooled,) = (node for node in proto.graph.node if node.op_type == "GlobalAveragePool")
    proto.graph.output.append(helper.make_tensor_value_info(pooled.input[0], 1, None))
    tensor = PRESETS["unit"].normalise(views).transpose(0, 3, 1, 2)
    last_map = open_session(proto.SerializeToString()).run({"image": tensor})[1]

    for label in range(4):
        heat = opened.open_overlays()(views, np.full(2, label))

        evidence = np.einsum("nchw,c->nhw", last_map, opened.head.weights[:, label])
        np.testing.assert_allclose(heat, np.maximum(evidence, 0) / 4, atol=1e-5)
    assert opened.overlay_method == "Grad-CAM"


def test_a_transformer_is_overlaid_with_its_smoothed_gradient(tmp_path):
    opened = explainer(saved(vit(), tmp_path))

    heat = opened.open_overlays()(VIEWS, CLASSES)

    assert opened.overlay_method == "smoothed gradient"
    assert heat.shape == (3, 16, 16)
    assert heat.min() > 0
