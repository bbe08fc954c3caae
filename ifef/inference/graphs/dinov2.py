"""DINOv2 (Oquab et al., 2023) as an ONNX graph, built from its published weights."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import cv2
import numpy as np

from ifef.core.arrays import Floats
from ifef.core.errors import InputError, UnavailableError, cause_of, require_extra
from ifef.data.images.recipes import Recipe
from ifef.inference.graphs.graph import FLOAT, Graph
from ifef.inference.model.metadata import ModelMetadata, stamp

NAME = "dinov2-small"
REPOSITORY = f"facebook/{NAME}"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
WEIGHTS = "model.safetensors"

SIDE = 196
"""Fourteen patches a side. The whole photo is kept, since the object may lie at an edge."""
RECIPE = Recipe(
    name="dinov2", mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225), size=(SIDE, SIDE)
)

_HEAD_WIDTH = 64
"""Of every published size."""
_EXTRA = {"extra": "backbones", "purpose": "A DINOv2 backbone"}


def download_weights() -> Path:
    """Return the publisher's file, from the Hugging Face cache or else from the hub."""
    hub = require_extra("huggingface_hub", **_EXTRA)
    by_hand = f"give --backbone a folder that holds {WEIGHTS} from {REPOSITORY}."
    try:
        path = Path(hub.hf_hub_download(REPOSITORY, WEIGHTS, revision=REVISION))
    except Exception as error:  # The hub's client has errors of many kinds.
        raise UnavailableError(
            f"{REPOSITORY} could not be downloaded: {cause_of(error)}.",
            f"Connect to a network, or {by_hand}",
        ) from error
    with path.open("rb") as file:
        if hashlib.file_digest(file, "sha256").hexdigest() != SHA256:
            raise UnavailableError(
                f"{path} is not the file that the publisher released.",
                f"Delete it and run again, or {by_hand}",
            )
    return path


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
    graph = Graph([], {}, ("image",), (), {"": 17})
    add, constant = graph.add, graph.constant
    kernel = weights["embeddings.patch_embeddings.projection.weight"]
    width, patch = kernel.shape[0], kernel.shape[-1]
    count = (side // patch) ** 2

    def integers(*values: int) -> str:
        return constant(values, np.int64)

    def normalise(tokens: str, name: str) -> str:
        gain, shift = (constant(weights[f"{name}.{part}"]) for part in ("weight", "bias"))
        return add("LayerNormalization", tokens, gain, shift, epsilon=1e-6)

    def dense(tokens: str, name: str, scale: Floats | float = 1.0) -> str:
        product = add("MatMul", tokens, constant(weights[f"{name}.weight"].T * scale))
        return add("Add", product, constant(weights[f"{name}.bias"] * scale))

    def heads(tokens: str, *order: int) -> str:
        split = add("Reshape", tokens, integers(-1, count + 1, width // _HEAD_WIDTH, _HEAD_WIDTH))
        return add("Transpose", split, perm=order)

    def attend(tokens: str, name: str) -> str:
        query = heads(dense(tokens, f"{name}.query", _HEAD_WIDTH**-0.5), 0, 2, 1, 3)
        key = heads(dense(tokens, f"{name}.key"), 0, 2, 3, 1)
        value = heads(dense(tokens, f"{name}.value"), 0, 2, 1, 3)
        mixed = add("MatMul", add("Softmax", add("MatMul", query, key), axis=-1), value)
        joined = add("Transpose", mixed, perm=(0, 2, 1, 3))
        return add("Reshape", joined, integers(-1, count + 1, width))

    def gelu(values: str) -> str:
        step = add("Add", add("Erf", add("Div", values, constant(np.sqrt(2)))), constant(1))
        return add("Mul", add("Mul", values, step), constant(0.5))

    bias = constant(weights["embeddings.patch_embeddings.projection.bias"])
    patches = add("Conv", "image", constant(kernel), bias, strides=(patch, patch))
    tokens = add("Transpose", add("Reshape", patches, integers(-1, width, count)), perm=(0, 2, 1))
    # The class token is a constant, so it is added to a blank token along with its position.
    tokens = add("Pad", tokens, integers(0, 1, 0, 0, 0, 0))
    tokens = add("Add", tokens, constant(_positions(weights, side // patch)))
    for layer in range(max(1, sum(name.endswith("norm1.bias") for name in weights))):
        block = f"encoder.layer.{layer}"
        first, second = (weights[f"{block}.layer_scale{n}.lambda1"] for n in (1, 2))
        mixed = attend(normalise(tokens, f"{block}.norm1"), f"{block}.attention.attention")
        tokens = add("Add", tokens, dense(mixed, f"{block}.attention.output.dense", first))
        hidden = gelu(dense(normalise(tokens, f"{block}.norm2"), f"{block}.mlp.fc1"))
        tokens = add("Add", tokens, dense(hidden, f"{block}.mlp.fc2", second))
    tokens = normalise(tokens, "layernorm")
    outputs = [
        add("Gather", tokens, constant(0, np.int64), axis=1, output="class_token"),
        add("Slice", tokens, integers(1), integers(count + 1), integers(1), output="patch_tokens"),
    ]
    return graph.to_bytes({"image": (None, 3, side, side)}, outputs)


def _positions(weights: Mapping[str, Floats], grid: int) -> Floats:
    """Return what is added to each token, with the trained grid resized as PyTorch's bicubic."""
    stored = weights["embeddings.position_embeddings"][0].astype(np.float64)
    trained = round((len(stored) - 1) ** 0.5)
    resize = cv2.resize(np.eye(trained), (trained, grid), interpolation=cv2.INTER_CUBIC)
    square = stored[1:].reshape(trained, trained, -1)
    patches = np.einsum("ay,bx,yxd->abd", resize, resize, square, optimize=True)
    return np.vstack([stored[0] + weights["embeddings.cls_token"][0], np.vstack(patches)])
