"""Explanations of models whose reasons are known, because their training data planted them."""

from itertools import pairwise

import cv2
import numpy as np
import pytest
from PIL import Image

from ifef.audit.explanations.findings import explanation_findings
from ifef.audit.explanations.summary import summarise
from ifef.core.evidence.measurements import SaliencyPart
from ifef.data.scenes import CLASSES, draw_scene
from ifef.inference.graphs.graph import Graph
from tests.workflows.explain.auditing import explained

NAMES = ("chair", "person")
SIDE = 56
WIDTHS = (3, 8, 16, 24)


@pytest.fixture(scope="module")
def training_scenes():
    """Images, labels and whether each is cluttered. Class, light and clutter are independent."""
    rng, numbers = np.random.default_rng(0), np.arange(640)
    labels, cluttered = numbers % 2, numbers // 2 % 2
    scenes = (
        draw_scene(rng, CLASSES.index(NAMES[label]), dark=rng.random() < 0.5, cluttered=bool(busy))
        for label, busy in zip(labels, cluttered, strict=True)
    )
    small = [cv2.resize(each.image, (SIDE, SIDE), interpolation=cv2.INTER_AREA) for each in scenes]
    return np.float32(small) / 255, labels, cluttered


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Unseen scenes, twelve a cell, with their masks."""
    root, rng = tmp_path_factory.mktemp("planted"), np.random.default_rng(1)
    lines = ["file_name,label,mask"]
    for number in range(96):
        name = NAMES[number % 2]
        scene = draw_scene(rng, CLASSES.index(name), dark=number % 4 < 2, cluttered=number % 8 < 4)
        Image.fromarray(scene.image).save(root / f"{number}.png", compress_level=1)
        Image.fromarray(scene.mask).save(root / f"{number}-mask.png")
        lines.append(f"{number}.png,{name},{number}-mask.png")
    (root / "metadata.csv").write_text("\n".join(lines))
    return root


def initial_weights(seed):
    rng = np.random.default_rng(seed)
    shapes = [(3, 3, *pair) for pair in pairwise(WIDTHS)] + [(WIDTHS[-1], 2)]
    kernels = [rng.normal(0, (2 / np.prod(shape[:-1])) ** 0.5, shape) for shape in shapes]
    return [np.float32(part) for kernel in kernels for part in (kernel, np.zeros(kernel.shape[-1]))]


def train(images, labels, *, steps=700):
    import tensorflow as tf

    weights = [tf.Variable(each) for each in initial_weights(0)]
    schedule = tf.keras.optimizers.schedules.CosineDecay(0.01, steps)
    optimiser = tf.keras.optimizers.Adam(schedule)

    @tf.function
    def step(x, y):
        with tf.GradientTape() as tape:
            x = 4 * x - 1.5
            for kernel, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
                x = tf.nn.relu(tf.nn.conv2d(x, kernel, 2, "SAME") + bias)
            logits = tf.reduce_mean(x, (1, 2)) @ weights[-2] + weights[-1]
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(y, logits))
        optimiser.apply(tape.gradient(loss, weights), weights)

    for rows in np.random.default_rng(0).integers(len(labels), size=(steps, 32)):
        step(images[rows], labels[rows])
    return [each.numpy() for each in weights]


def save(weights, path):
    graph = Graph([], {}, ("image",), ("logits",), {"": 17})
    x = graph.add("Sub", graph.add("Mul", "image", graph.constant(4)), graph.constant(1.5))
    for kernel, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
        layer = graph.constant(kernel.transpose(3, 2, 0, 1)), graph.constant(bias)
        x = graph.add("Relu", graph.add("Conv", x, *layer, strides=[2, 2], pads=[0, 0, 1, 1]))
    features = graph.add("Flatten", graph.add("GlobalAveragePool", x))
    graph.add("Gemm", features, *map(graph.constant, weights[-2:]), output="logits")
    path.write_bytes(graph.to_bytes({"image": (None, 3, SIDE, SIDE)}, ["logits"]))
    return path


@pytest.fixture(scope="module")
def audits(training_scenes, folder, tmp_path_factory):
    images, labels, cluttered = training_scenes
    tied = labels == cluttered
    weights = {
        # Every person stands in a cluttered room, and every chair in a plain one.
        "shortcut": train(images[tied], labels[tied]),
        # The room says nothing of the class, so there is nothing in it to learn.
        "honest": train(images, labels),
        "random": initial_weights(1),
    }
    models = tmp_path_factory.mktemp("models")
    return {
        name: explained(save(each, models / f"{name}.onnx"), folder, classes=NAMES)
        for name, each in weights.items()
    }


def test_the_models_learned_what_was_planted(audits):
    shortcut, honest = (audits[name].predictions for name in ("shortcut", "honest"))
    cluttered = shortcut.attributes["background"].values() == "complex"

    assert np.mean(shortcut.y_pred == cluttered) > 0.9
    assert honest.correct.mean() > 0.85


def test_the_shortcut_shows_in_the_background_share_and_the_environmental_share(audits):
    shortcut, honest = (summarise(audits[name]) for name in ("shortcut", "honest"))

    assert shortcut.saliency.regions == {"mask": 96}
    on_background = [each.saliency.overall.on_background.saliency for each in (shortcut, honest)]
    assert on_background[0].low > on_background[1].high
    assert shortcut.shap.overall.share.low > honest.shap.overall.share.high
    assert shortcut.shap.overall.share.low > 5 * shortcut.shap.overall.shuffled


def test_only_the_shortcut_is_said_to_need_its_background(audits):
    def blames_background(name):
        findings = explanation_findings(summarise(audits[name]))
        return any("background" in finding.text for finding in findings)

    assert not blames_background("honest")
    assert blames_background("shortcut")


def test_randomising_the_weights_destroys_the_map(audits):
    trained, random = (
        audits[name].explanations.part("saliency", SaliencyPart) for name in ("honest", "random")
    )
    pairs = zip(trained.maps.astype(float), random.maps.astype(float), strict=True)
    correlation = np.mean([np.corrcoef(a.ravel(), b.ravel())[0, 1] for a, b in pairs])
    lift = [part.shares[:, :2].sum() / part.areas[:, :2].sum() for part in (trained, random)]

    assert np.array_equal(trained.rows, random.rows)
    assert abs(correlation) < 0.3
    assert lift[0] > 1.5 > 1.2 > lift[1]
