"""Train the bundled demo detector: ``make demo-model``.

Its weakness is not painted on. Next to none of its training rooms is dark.
"""

import os
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import keras
import numpy as np
import onnx
import tensorflow as tf
from onnx import helper

from ifef.core.arrays import Floats
from ifef.core.storage.files import write_file
from ifef.data.scenes import CLASSES
from ifef.data.scenes.groups import DEMO_DETECTOR, draw_group
from ifef.inference.model.metadata import ModelMetadata, stamp
from scripts.train_demo_model import RECIPE, SEED, as_model, convolutions, export_convolutions

SIDE, STRIDE = 64, 8
GRID = SIDE // STRIDE
ROOMS, DARK = 1600, 0.02
EPOCHS, BATCH = 16, 32
LAYERS = ((12, 2), (24, 2), (32, 2), (40, 1), (40, 1))
CENTRES = np.indices((GRID, GRID))[::-1].reshape(2, -1).T + 0.5
"""Each cell's x and y, in cells."""
USUAL_SIDE = 2.5


def draw(rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Return model inputs, and each cell's box, in cells from its centre, and its classes."""
    views, targets = [], np.zeros((ROOMS, GRID**2, 4 + len(CLASSES)), dtype=np.float32)
    for target in targets:
        image, classes, boxes = draw_group(
            rng, dark=rng.random() < DARK, cluttered=rng.random() < 0.5
        )
        views.append(RECIPE.resize(image, (SIDE, SIDE)))
        for index, (start, stop) in zip(classes, GRID * boxes.reshape(-1, 2, 2), strict=True):
            offsets = (start + stop) / 2 - CENTRES
            near = np.abs(offsets).max(axis=1) < 0.75
            target[near, :2], target[near, 2:4] = offsets[near], stop - start - USUAL_SIDE
            target[near, 4 + index] = 1
    return RECIPE.normalise(np.stack(views)), targets.reshape(ROOMS, GRID, GRID, -1)


def loss(wanted: Any, found: Any) -> Any:
    """Add a sigmoid's loss for each class, and the box's error where there is an object."""
    classes = tf.nn.sigmoid_cross_entropy_with_logits(wanted[..., 4:], found[..., 4:])
    boxes = tf.abs(wanted[..., :4] - found[..., :4]) * tf.reduce_max(wanted[..., 4:], -1, True)
    return tf.reduce_sum(classes, -1) + tf.reduce_sum(boxes, -1)


def export(model: keras.Model) -> onnx.ModelProto:
    """Write it in YOLOv8's layout: a centre and a size in pixels, and then the classes' scores."""
    nodes, weights, last = export_convolutions(model, LAYERS)
    kernel, weights["head.bias"] = model.layers[-1].get_weights()
    origins = np.c_[CENTRES, np.full_like(CENTRES, USUAL_SIDE)].T
    weights |= {
        "head.weight": kernel.transpose(3, 2, 0, 1),
        "shape": np.array([0, 0, -1]),
        "parts": np.array([4, len(CLASSES)]),
        "origins": origins.astype(np.float32),
        "stride": np.float32([STRIDE]),
    }
    nodes += [
        helper.make_node("Conv", [last, "head.weight", "head.bias"], ["head"], "head"),
        helper.make_node("Reshape", ["head", "shape"], ["cells"], "flatten"),
        helper.make_node("Split", ["cells", "parts"], ["offsets", "logits"], "split", axis=1),
        helper.make_node("Add", ["offsets", "origins"], ["in_cells"], "place"),
        helper.make_node("Mul", ["in_cells", "stride"], ["in_pixels"], "scale"),
        helper.make_node("Sigmoid", ["logits"], ["scores"], "sigmoid"),
        helper.make_node("Concat", ["in_pixels", "scores"], ["output0"], "join", axis=1),
    ]
    return as_model(nodes, weights, SIDE, "output0", [4 + len(CLASSES), GRID**2])


def main() -> None:
    keras.utils.set_random_seed(SEED)
    tf.config.experimental.enable_op_determinism()
    model = convolutions(SIDE, LAYERS)
    # Most cells hold nothing, so the classes start at a low score.
    start = keras.initializers.Constant([0] * 4 + [-4] * len(CLASSES))
    model.add(keras.layers.Conv2D(4 + len(CLASSES), 1, bias_initializer=start))
    rate = keras.optimizers.schedules.CosineDecay(0.01, EPOCHS * ROOMS // BATCH)
    model.compile(keras.optimizers.Adam(rate), loss, jit_compile=False)
    model.fit(*draw(np.random.default_rng(SEED)), batch_size=BATCH, epochs=EPOCHS, verbose=2)
    proto, versions = export(model), {"keras": keras.__version__, "tensorflow": tf.__version__}
    stamp(proto, ModelMetadata(classes=CLASSES, recipe=RECIPE, seed=SEED, versions=versions))
    write_file(DEMO_DETECTOR, proto.SerializeToString())
    print(f"Wrote {DEMO_DETECTOR} ({DEMO_DETECTOR.stat().st_size:,} bytes).")


if __name__ == "__main__":
    main()
