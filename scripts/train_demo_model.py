"""Train the bundled demo model: ``make demo-model``.

Its weak cell is not painted on. The training set holds next to no image of that cell, so the
network learns that wooden furniture in a dark, cluttered room is a table.
"""

import os
from typing import Any, TypeAlias

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")

import keras
import numpy as np
import onnx
import tensorflow as tf
from onnx import TensorProto, helper, numpy_helper

from ifef.core.arrays import Floats, Ints
from ifef.core.storage.files import write_file
from ifef.data.images.edits import darken_to
from ifef.data.images.presets import PRESETS
from ifef.data.scenes import CELLS, CLASSES, DEMO_MODEL, TRAINING_SIZES, draw_scene
from ifef.inference.model.metadata import ModelMetadata, stamp

Layers: TypeAlias = tuple[tuple[int, int], ...]

RECIPE = PRESETS["unit"]
SEED = 20_240
SIDE = 48
EPOCHS, BATCH = 15, 32
LAYERS = ((12, 2), (24, 2), (32, 2), (48, 1))
"""The channels and stride of each 3x3 convolution."""


def draw(
    rng: np.random.Generator, sizes: dict[str, int], *, dimmed: float = 0.0
) -> tuple[Floats, Ints]:
    """Return model inputs, channels last, and their labels.

    A share of the dark scenes, ``dimmed``, are day scenes with the light turned down, so that the
    model knows the dark by more than the colour of the drawn night.
    """
    images, labels = [], []
    for cell, count in sizes.items():
        index, dark, cluttered = CELLS[cell]
        for _ in range(count):
            dim = dark and rng.random() < dimmed
            scene = draw_scene(rng, index, dark=dark and not dim, cluttered=cluttered)
            view = RECIPE.resize(scene.image, (SIDE, SIDE))
            images.append(darken_to(view, rng.uniform(30, 85), rng) if dim else view)
            labels.append(index)
    return RECIPE.normalise(np.stack(images)), np.array(labels)


def convolutions(side: int, layers: Layers) -> keras.Sequential:
    """Return a plain CNN with no head."""
    model = keras.Sequential([keras.Input((side, side, 3))])
    for channels, stride in layers:
        model.add(keras.layers.Conv2D(channels, 3, stride, padding="same", use_bias=False))
        model.add(keras.layers.BatchNormalization(momentum=0.9))
        model.add(keras.layers.ReLU())
    return model


def train(images: Floats, labels: Ints) -> keras.Model:
    """Fit a plain CNN with global average pooling and a linear head."""
    model = convolutions(SIDE, LAYERS)
    model.add(keras.layers.GlobalAveragePooling2D())
    model.add(keras.layers.Dense(len(CLASSES)))
    rate = keras.optimizers.schedules.CosineDecay(0.01, EPOCHS * len(images) // BATCH)
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(rate), loss, metrics=["accuracy"], jit_compile=False)
    model.fit(images, labels, batch_size=BATCH, epochs=EPOCHS, verbose=2)
    return model


def export_convolutions(
    model: keras.Model, layers: Layers
) -> tuple[list[onnx.NodeProto], dict[str, Any], str]:
    """Return their nodes, weights and output as PyTorch would: channels first, norms folded in."""
    nodes, weights, last = [], {}, "image"
    for number, (_, stride) in enumerate(layers):
        conv, norm = model.layers[3 * number : 3 * number + 2]
        gamma, beta, mean, variance = norm.get_weights()
        gain = gamma / np.sqrt(variance + norm.epsilon)
        name = f"conv{number + 1}"
        weights[f"{name}.weight"] = (conv.get_weights()[0] * gain).transpose(3, 2, 0, 1)
        weights[f"{name}.bias"] = beta - mean * gain
        # Keras's "same" puts the one row and column of padding that stride 2 needs at the end.
        pads = [1, 1, 1, 1] if stride == 1 else [0, 0, 1, 1]
        inputs = [last, f"{name}.weight", f"{name}.bias"]
        shape = {"kernel_shape": [3, 3], "strides": [stride, stride], "pads": pads}
        last = f"relu{number + 1}"
        nodes.append(helper.make_node("Conv", inputs, [name], name, **shape))
        nodes.append(helper.make_node("Relu", [name], [last], last))
    return nodes, weights, last


def export(model: keras.Model) -> onnx.ModelProto:
    """Write the network, with logits as its output."""
    nodes, weights, last = export_convolutions(model, LAYERS)
    kernel, weights["head.bias"] = model.layers[-1].get_weights()
    weights["head.weight"] = kernel.T
    head = ["features", "head.weight", "head.bias"]
    nodes += [
        helper.make_node("GlobalAveragePool", [last], ["pooled"], "pool"),
        helper.make_node("Flatten", ["pooled"], ["features"], "flatten"),
        helper.make_node("Gemm", head, ["logits"], "head", transB=1),
    ]
    return as_model(nodes, weights, SIDE, "logits", [len(CLASSES)])


def as_model(
    nodes: list[onnx.NodeProto], weights: dict[str, Any], side: int, output: str, shape: list[int]
) -> onnx.ModelProto:
    """Return a checked model that takes a batch of square images."""
    graph = helper.make_graph(
        nodes,
        "ifef-demo",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, ["batch", 3, side, side])],
        [helper.make_tensor_value_info(output, TensorProto.FLOAT, ["batch", *shape])],
        [numpy_helper.from_array(np.ascontiguousarray(w), name) for name, w in weights.items()],
    )
    proto = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    onnx.checker.check_model(proto, full_check=True)
    return proto


def main() -> None:
    keras.utils.set_random_seed(SEED)
    tf.config.experimental.enable_op_determinism()
    rng = np.random.default_rng(SEED)
    model = train(*draw(rng, TRAINING_SIZES, dimmed=0.3))
    proto = export(model)
    versions = {"keras": keras.__version__, "tensorflow": tf.__version__}
    stamp(proto, ModelMetadata(classes=CLASSES, recipe=RECIPE, seed=SEED, versions=versions))
    write_file(DEMO_MODEL, proto.SerializeToString())
    print(f"Wrote {DEMO_MODEL} ({DEMO_MODEL.stat().st_size:,} bytes). Accuracy on new scenes:")
    for cell in CELLS:
        images, labels = draw(rng, {cell: 50})
        print(f"  {cell:<20} {np.mean(np.argmax(model(images), axis=1) == labels):.0%}")


if __name__ == "__main__":
    main()
