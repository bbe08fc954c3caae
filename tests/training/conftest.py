"""A dataset and a backbone that are small enough to train on in a second."""

import gc
from importlib import import_module

import cv2
import numpy as np
import pytest
from PIL import Image

from ifef.data.attributes.measure import DEFAULT_BY
from ifef.training.data.corpus import read_corpus
from ifef.training.network.backbones.catalogue import BACKBONES, Backbone
from ifef.training.network.device import find_device
from ifef.training.settings import TrainSettings
from ifef.training.trainer import Trainer

TINTS = {"blue": (0.3, 0.3, 1.0), "green": (0.3, 1.0, 0.3), "red": (1.0, 0.3, 0.3)}


def _write_tinted(folder, counts, seed=0):
    """Write random textures whose tint is their class. Every third one is dark."""
    rng = np.random.default_rng(seed)
    for name, count in counts.items():
        (folder / name).mkdir(parents=True)
        for number in range(count):
            side = 40 if number % 2 else 6
            texture = cv2.resize(rng.uniform(0.1, 1, (side, side, 3)), (176, 176))
            pixels = texture * TINTS.get(name, 1) * (255 if number % 3 else 90)
            Image.fromarray(pixels.astype(np.uint8)).save(folder / name / f"{number}.jpg")
    return folder


@pytest.fixture(scope="module")
def keras():
    """Keras, loaded. Its many objects are hidden from the collection that each fit asks for."""
    find_device()
    gc.freeze()
    yield import_module("keras")
    gc.unfreeze()


@pytest.fixture(scope="session")
def write_tinted():
    return _write_tinted


@pytest.fixture(scope="session")
def tinted(tmp_path_factory):
    """A split dataset of three uneven classes. Do not change it."""
    folder = tmp_path_factory.mktemp("tinted")
    _write_tinted(folder / "train", {"blue": 48, "green": 24, "red": 12}, seed=1)
    _write_tinted(folder / "val", dict.fromkeys(TINTS, 6), seed=2)
    _write_tinted(folder / "test", dict.fromkeys(TINTS, 12), seed=3)
    return folder


@pytest.fixture(scope="session")
def corpus(tinted):
    return read_corpus(tinted, by=DEFAULT_BY, test=True, seed=0)


def _build_tiny(size, weights):
    import keras

    rng = np.random.default_rng(int(weights.read_text()))
    image = keras.Input((size, size, 3))
    x = keras.layers.Rescaling(2.0, offset=-1.0)(image)
    for block, filters in enumerate((8, 16, 24)):
        convolution = keras.layers.Conv2D(filters, 3, strides=2, use_bias=False)
        x = keras.layers.BatchNormalization()(convolution(x))
        x = keras.layers.ReLU(name=f"block{block}")(x)
        convolution.set_weights([rng.normal(0, 0.2, convolution.kernel.shape)])
    return keras.Model(image, x)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Settings for a backbone of three random convolutions, whose weights file holds a seed."""
    weights = tmp_path_factory.mktemp("tiny") / "seed.txt"
    weights.write_text("0")
    backbone = Backbone(
        build=_build_tiny,
        download=lambda: weights,
        cuts=("block2", "block1", "block0"),
        weights_kind="a seed",
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(BACKBONES, "tiny", backbone)
        yield TrainSettings(backbone="tiny", weights=weights, image_size=32, batch_size=24)


@pytest.fixture(scope="session")
def trainer(tiny):
    with Trainer(tiny) as trainer:
        yield trainer
