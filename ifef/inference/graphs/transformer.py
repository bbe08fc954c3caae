"""The layers of a transformer, added to an ONNX graph from weights in PyTorch's layout."""

import hashlib
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ifef.core.arrays import Floats
from ifef.core.errors import UnavailableError, cause_of, require_extra
from ifef.inference.graphs.graph import Graph

WEIGHTS = "model.safetensors"
_HEAD_WIDTH = 64
"""Of every published size of DINOv2, and of SigLIP's base and large ones."""


def download(
    repository: str, file: str, *, revision: str, sha256: str, extra: str, flag: str
) -> Path:
    """Return a publisher's file, from the Hugging Face cache or else from the hub.

    ``flag`` is the option that takes a folder in its place.
    """
    hub = require_extra("huggingface_hub", extra=extra, purpose=f"Fetching {repository}")
    by_hand = f"give {flag} a folder that holds {file} from {repository}."
    try:
        path = Path(hub.hf_hub_download(repository, file, revision=revision))
    except Exception as error:  # The hub's client has errors of many kinds.
        raise UnavailableError(
            f"{repository} could not be downloaded: {cause_of(error)}.",
            f"Connect to a network, or {by_hand}",
        ) from error
    with path.open("rb") as stream:
        if hashlib.file_digest(stream, "sha256").hexdigest() != sha256:
            raise UnavailableError(
                f"{path} is not the file that the publisher released.",
                f"Delete it and run again, or {by_hand}",
            )
    return path


class Transformer:
    """A graph under construction. Tokens are (n, count, width), and ``name`` picks the weights."""

    def __init__(self, weights: Mapping[str, Floats], width: int) -> None:
        self.graph = Graph([], {}, (), (), {"": 17})
        self.add, self.constant = self.graph.add, self.graph.constant
        self._weights, self._width = weights, width

    def integers(self, *values: int) -> str:
        return self.constant(values, np.int64)

    def patches(self, image: str, name: str) -> str:
        """Return a token for each patch of (n, 3, height, width) images."""
        size = self._weights[f"{name}.weight"].shape[-2:]
        grid = self.add("Conv", image, *self._pair(name), strides=size)
        flat = self.add("Reshape", grid, self.integers(0, self._width, -1))
        return self.add("Transpose", flat, perm=(0, 2, 1))

    def normalise(self, tokens: str, name: str) -> str:
        return self.add("LayerNormalization", tokens, *self._pair(name), epsilon=1e-6)

    def dense(self, tokens: str, name: str, scale: Floats | float = 1.0) -> str:
        weight, bias = self._weights[f"{name}.weight"], self._weights[f"{name}.bias"]
        product = self.add("MatMul", tokens, self.constant(weight.T * scale))
        return self.add("Add", product, self.constant(bias * scale))

    def attend(self, tokens: str, names: tuple[str, ...], *, asking: str | None = None) -> str:
        """Return attention over the tokens, given the layers of the query, the key and the value.

        The queries come from the tokens themselves, or else from ``asking``.
        """

        def heads(values: str, *order: int) -> str:
            split = self.add("Reshape", values, self.integers(0, 0, -1, _HEAD_WIDTH))
            return self.add("Transpose", split, perm=order)

        query = heads(self.dense(asking or tokens, names[0], _HEAD_WIDTH**-0.5), 0, 2, 1, 3)
        key = heads(self.dense(tokens, names[1]), 0, 2, 3, 1)
        value = heads(self.dense(tokens, names[2]), 0, 2, 1, 3)
        shares = self.add("Softmax", self.add("MatMul", query, key), axis=-1)
        joined = self.add("Transpose", self.add("MatMul", shares, value), perm=(0, 2, 1, 3))
        return self.add("Reshape", joined, self.integers(0, 0, self._width))

    def gelu(self, values: str) -> str:
        add, constant = self.add, self.constant
        step = add("Add", add("Erf", add("Div", values, constant(np.sqrt(2)))), constant(1))
        return add("Mul", add("Mul", values, step), constant(0.5))

    def tanh_gelu(self, values: str) -> str:
        """Return GELU's approximation by tanh, spelt with (1 + tanh u) / 2 = sigmoid(2u)."""
        add, constant, slope = self.add, self.constant, np.sqrt(8 / np.pi)
        curve = add("Mul", add("Mul", values, values), constant(0.044715 * slope))
        return add(
            "Mul", values, add("Sigmoid", add("Mul", values, add("Add", curve, constant(slope))))
        )

    def _pair(self, name: str) -> list[str]:
        return [self.constant(self._weights[f"{name}.{part}"]) for part in ("weight", "bias")]
