"""The examples train with the weights: of two equal photos, the heavier one's label wins."""

from pathlib import Path
from runpy import run_path

import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax

from ifef.data.tables import write_csv

EXAMPLES = Path(__file__).parents[2] / "examples"
CLASSES = ("cat", "dog")


@pytest.fixture
def table(tmp_path):
    Image.new("RGB", (9, 7)).save(path := tmp_path / "café, 1.png")
    columns = {"file": [path.name] * 2, "path": [str(path)] * 2, "label": CLASSES}
    write_csv(tmp_path / "sample_weights.csv", columns | {"weight": [0.4, 1.6]})
    return tmp_path / "sample_weights.csv"


def test_pytorch(table):
    torch = pytest.importorskip("torch")
    example = run_path(str(EXAMPLES / "weighted_pytorch.py"))
    model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(48, 2))

    example["train"](
        model, example["WeightedPhotos"](table, CLASSES, 4), epochs=80, learning_rate=0.05
    )

    assert softmax(model[1].bias.detach().numpy()) == pytest.approx([0.2, 0.8], abs=0.03)


def test_keras(table):
    keras = pytest.importorskip("keras")
    example, layers = run_path(str(EXAMPLES / "weighted_keras.py")), keras.layers
    model = keras.Sequential([keras.Input((4, 4, 3)), layers.Flatten(), layers.Dense(2)])
    photos = example["weighted_photos"](table, CLASSES, 4).repeat(80)

    example["train"](model, photos, epochs=1, learning_rate=0.05)

    assert softmax(np.array(model.layers[1].bias.numpy())) == pytest.approx([0.2, 0.8], abs=0.03)
