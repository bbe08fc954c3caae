"""DINOv2 (Oquab et al., 2023) as an ONNX graph, built from its published weights."""

from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from ifef.core.arrays import Floats
from ifef.core.errors import InputError, cause_of, require_extra
from ifef.data.images.recipes import Recipe
from ifef.inference.graphs.graph import FLOAT
from ifef.inference.graphs.transformer import WEIGHTS as WEIGHTS
from ifef.inference.graphs.transformer import Transformer, download
from ifef.inference.model.metadata import ModelMetadata, stamp

NAME = "dinov2-small"
REPOSITORY = f"facebook/{NAME}"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"

SIDE = 196
"""Fourteen patches a side. The whole photo is kept, since the object may lie at an edge."""
RECIPE = Recipe(
    name="dinov2", mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225), size=(SIDE, SIDE)
)

_EXTRA = {"extra": "backbones", "purpose": "A DINOv2 backbone"}


def download_weights() -> Path:
    """Return the publisher's file, from the Hugging Face cache or else from the hub."""
    return download(
        REPOSITORY, WEIGHTS, revision=REVISION, sha256=SHA256, extra="backbones", flag="--backbone"
    )


def convert_weights(path: Path) -> bytes:
    """Return an ONNX model, with its recipe inside, from a file in transformers' layout."""
    import onnx

    safetensors = require_extra("safetensors", **_EXTRA)
    load_file = require_extra("safetensors.numpy", **_EXTRA).load_file
    try:
        proto = onnx.load_model_from_string(build_graph(load_file(path), SIDE))
    except (OSError, KeyError, TypeError, ValueError, safetensors.SafetensorError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else cause_of(error)
        raise InputError(
            f"{path} cannot be read as weights of DINOv2: {cause}.",
            f"Give --backbone a folder that holds {WEIGHTS} from {REPOSITORY}, or an ONNX file.",
        ) from error
    for output in proto.graph.output:
        output.type.tensor_type.elem_type = FLOAT
    stamp(proto, ModelMetadata(recipe=RECIPE))
    return bytes(proto.SerializeToString())


def build_graph(weights: Mapping[str, Floats], side: int) -> bytes:
    """Return a model from (n, 3, side, side) to ``class_token`` and ``patch_tokens``."""
    if "embeddings.register_tokens" in weights:
        raise ValueError("it is the variant with registers")
    projection = "embeddings.patch_embeddings.projection"
    width, *_, patch = weights[f"{projection}.weight"].shape
    net, count = Transformer(weights, width), (side // patch) ** 2
    add, constant, integers = net.add, net.constant, net.integers
    normalise, dense = net.normalise, net.dense
    tokens = net.patches("image", projection)
    # The class token is a constant, so it is added to a blank token along with its position.
    tokens = add("Pad", tokens, integers(0, 1, 0, 0, 0, 0))
    tokens = add("Add", tokens, constant(_positions(weights, side // patch)))
    for layer in range(max(1, sum(name.endswith("norm1.bias") for name in weights))):
        block = f"encoder.layer.{layer}"
        first, second = (weights[f"{block}.layer_scale{n}.lambda1"] for n in (1, 2))
        names = tuple(f"{block}.attention.attention.{part}" for part in ("query", "key", "value"))
        mixed = net.attend(normalise(tokens, f"{block}.norm1"), names)
        tokens = add("Add", tokens, dense(mixed, f"{block}.attention.output.dense", first))
        hidden = net.gelu(dense(normalise(tokens, f"{block}.norm2"), f"{block}.mlp.fc1"))
        tokens = add("Add", tokens, dense(hidden, f"{block}.mlp.fc2", second))
    tokens = normalise(tokens, "layernorm")
    outputs = [
        add("Gather", tokens, constant(0, np.int64), axis=1, output="class_token"),
        add("Slice", tokens, integers(1), integers(count + 1), integers(1), output="patch_tokens"),
    ]
    return net.graph.to_bytes({"image": (None, 3, side, side)}, outputs)


def _positions(weights: Mapping[str, Floats], grid: int) -> Floats:
    """Return what is added to each token, with the trained grid resized as PyTorch's bicubic."""
    stored = weights["embeddings.position_embeddings"][0].astype(np.float64)
    trained = round((len(stored) - 1) ** 0.5)
    resize = cv2.resize(np.eye(trained), (trained, grid), interpolation=cv2.INTER_CUBIC)
    square = stored[1:].reshape(trained, trained, -1)
    patches = np.einsum("ay,bx,yxd->abd", resize, resize, square, optimize=True)
    return np.vstack([stored[0] + weights["embeddings.cls_token"][0], np.vstack(patches)])
