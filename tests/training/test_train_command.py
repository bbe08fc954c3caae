import json
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import ifef
from ifef.core.storage.digests import digest
from ifef.inference.model.file import load_model
from ifef.inference.runtime.providers import open_session
from ifef.training.network.backbones.pretrained import Pretrained
from ifef.training.network.device import find_device

pytestmark = pytest.mark.usefixtures("keras")


@pytest.fixture
def train(run, tiny, tmp_path):
    flags = ("--backbone", "tiny", "--image-size", 32, "--out", tmp_path / "model.onnx")
    return lambda data, *more: run("train", "--data", data, *flags, *more)


@pytest.fixture
def mobilenet_weights(keras, corpus, tmp_path):
    """Random weights, with batch statistics that keep the signal alive through the layers."""
    keras.utils.set_random_seed(0)
    network = keras.applications.MobileNetV2((32, 32, 3), include_top=False, weights=None)
    for layer in network.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
            # A random network of fifty layers is chaotic unless its ReLUs are mostly open.
            layer.beta.assign(layer.beta + 2.5)
    images = np.stack([corpus.train.image(row, 32) for row in range(len(corpus.train))])
    network(images.astype(np.float32) / 127.5 - 1, training=True)
    network.save_weights(tmp_path / "random.weights.h5")
    return tmp_path / "random.weights.h5"


def test_mobilenet_is_trained_exported_and_audited_as_it_is(
    run, tinted, mobilenet_weights, tmp_path
):
    model = tmp_path / "model.onnx"
    flags = ("--weights", mobilenet_weights, "--image-size", 32, "--batch-size", 14, "--seed", 7)

    trained = run("train", "--data", tinted, "--method", "bwa", "--out", model, *flags, "--json")
    flags = ("--out", tmp_path / "a", "--explain-samples", 1, "--json")
    audited = run("audit", "--model", model, "--data", tinted, *flags)

    assert (trained.exit_code, audited.exit_code) == (0, 0), trained.stderr + audited.stderr
    assert f"on the {find_device().name}" in trained.stderr
    assert json.loads(trained.stdout)["export"]["largest_difference"] < 1e-3
    report = json.loads(audited.stdout)
    assert (report["classes"], report["samples"]["audited"]) == (["blue", "green", "red"], 36)
    assert report["overall"]["accuracy"]["value"] > 0.7
    metadata = load_model(model).metadata
    assert (metadata.method, metadata.seed, metadata.recipe.name) == ("bwa", 7, "unit")
    assert {"keras", "tensorflow", "tf2onnx"} <= set(metadata.versions)
    learned = {digest(path.read_bytes()) for path in tinted.glob("train/*/*")}
    assert set(metadata.training_digests) == learned
    scores = open_session(model).run({"image": np.zeros((5, 32, 32, 3), np.float32)})[0]
    assert scores.sum(axis=1) == pytest.approx(np.ones(5))


def test_an_unreadable_photo_is_named_and_the_audit_keeps_to_unseen_ones(
    run, train, write_tinted, tmp_path
):
    data = write_tinted(tmp_path / "data", {"[bold]blue": 40, "red": 40})
    (data / "red/cut.jpg").write_bytes((data / "red/0.jpg").read_bytes()[:300])

    trained = train(data, "--online", "--epochs", 2, "--batch-size", 8)
    flags = ("--out", tmp_path / "audit", "--no-explain", "--json")
    audited = run("audit", "--model", tmp_path / "model.onnx", "--data", data, *flags)

    assert trained.exit_code == 0
    assert "Skipped 1 file" in trained.stderr
    assert "red/cut.jpg" in trained.stderr
    assert "56 to train on, 12 to validate, 1 skipped" in trained.stdout
    assert "[bold]blue, red" in trained.stdout
    samples = json.loads(audited.stdout)["samples"]
    assert (samples["audited"], samples["left_out"]) == (12, 68)


@pytest.mark.parametrize(
    ("counts", "message"),
    [
        ({"red": 9}, "only one class (red)"),
        ({"red": 9, "blue": 0}, "only one class (red)"),
        ({"red": 9, "blue": 9, "green": 1}, "green (1 image); a class needs at least 3"),
    ],
)
def test_too_few_classes_or_images_are_explained(counts, message, train, write_tinted, tmp_path):
    result = train(write_tinted(tmp_path / "data", counts))

    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr
    assert not (tmp_path / "model.onnx").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--method", "bwa-cel"), "Did you mean 'bwa-cell'?"),
        (("--method", "bwa:nois=1"), "Did you mean 'noise'?"),
        (("--method", "bwa:noise=0,05"), "bwa:noise is a number"),
        (("--method", "bwa:noise=0:noise=1"), "given twice"),
        (("--method", "bwa:noise=nan"), "bwa:noise is a number"),
        (("--method", "bwa:flip=50"), "flip must be from 0 to 1"),
        (("--method", "bwa:noise_as_variance"), "true or false"),
        (("--method", "bwa-cell", "--by", "lightning"), "Did you mean 'lighting'?"),
        (("--by", "lighting"), "baseline uses no attributes"),
        (("--backbone", "resnet"), "Did you mean 'resnet18'?"),
        (("--fine-tune", 3), "Choose from 0 to 2"),
        (("--weights", "nowhere.h5"), "no weights file at nowhere.h5"),
        (("--epochs", 0), "--epochs must be a whole number from 1"),
        (("--out", "model.pt"), "ends in .onnx"),
    ],
)
def test_a_bad_choice_is_exit_2_with_the_remedy(flags, message, train, tinted):
    result = train(tinted, *flags)

    assert (result.exit_code, message in result.stderr) == (2, True), result.stderr


def test_python_takes_text_where_the_flags_do(tiny, tinted, tmp_path):
    settings = replace(tiny, weights=str(tiny.weights), epochs=1)
    given = {"method": "bwa-cell", "by": "lighting", "settings": settings}

    preview = ifef.preview_method(tinted, out=tmp_path / "sheet.png", **given)

    assert {tuple(row.group) for row in preview.rows} == {("lighting",)}
    assert Pretrained(settings).sha256 == Pretrained(tiny).sha256


@pytest.mark.parametrize("command", ["train", "experiment"])
def test_a_missing_extra_is_exit_4_with_the_remedy(command, run, tinted, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorflow", None)

    result = run(command, "--data", tinted, "--out", tmp_path / "model.onnx")

    assert result.exit_code == 4
    assert "Install the train extra" in result.stderr


def test_the_preview_needs_no_extra_and_gives_each_class_its_weight(
    run, tinted, tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, "tensorflow", None)
    sheet = tmp_path / "sheet.png"

    result = run("train", "--data", tinted, "--method", "bwa", "--preview", sheet, "--json")

    rows = json.loads(result.stdout)["rows"]
    assert [(row["class"], round(row["weight"], 2)) for row in rows] == [
        ("blue", 0.58),
        ("green", 1.17),
        ("red", 2.33),
    ]
    # Each third of the sheet shows its own class's tint.
    bands = np.array_split(np.asarray(Image.open(sheet).convert("RGB")), 3)
    assert [band.mean(axis=(0, 1)).argmax() for band in bands] == [2, 1, 0]
