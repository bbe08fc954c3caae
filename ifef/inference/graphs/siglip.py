"""SigLIP (Zhai et al., 2023) as ONNX graphs, built from its published weights."""

import string
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ifef.core.arrays import Floats
from ifef.core.errors import InputError, cause_of, require_extra
from ifef.core.parallel import available_cores, slices
from ifef.core.progress import track
from ifef.data.images.recipes import Recipe
from ifef.inference.graphs.graph import FLOAT
from ifef.inference.graphs.transformer import WEIGHTS, Transformer, download
from ifef.inference.runtime.providers import open_session

if TYPE_CHECKING:
    from onnx import ModelProto

REPOSITORY = "google/siglip-base-patch16-224"
RECIPE = Recipe(name="siglip", filter="bicubic", mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5))
EMBEDDING = "embedding"
"""The output that holds a photo's unit vector."""
LEVEL_VECTORS, CONDITION_VECTORS = "level_vectors", "condition_vectors"
"""The (width, phrases) constants that it is multiplied by. The first gives the logits."""

_REVISION = "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed"
_SHA256 = {
    WEIGHTS: "2c63cb7d1f2e95ba501893cbb8faeb4ea9a3af295498d35097126228659c2af8",
    "spiece.model": "1e5036bed065526c3c212dfbe288752391797c4bb1a284aa18c9a0b23fcaf8ec",
}
_EXTRA = {"extra": "words", "purpose": "A tagger from words"}
_PUNCTUATION = str.maketrans("", "", string.punctuation)
_TEXTS_AT_ONCE = 8


@dataclass(frozen=True, eq=False)
class Siglip:
    """The weights in transformers' layout, and the SentencePiece tokeniser."""

    weights: Mapping[str, Floats]
    tokeniser: Any

    @classmethod
    def open(cls, folder: Path | None = None) -> "Siglip":
        """Read a folder, or else the publisher's files."""
        pieces = require_extra("sentencepiece", **_EXTRA)
        safetensors = require_extra("safetensors", **_EXTRA)
        load_file = require_extra("safetensors.numpy", **_EXTRA).load_file
        source = {"revision": _REVISION, "extra": _EXTRA["extra"], "flag": "--weights"}
        weights, vocabulary = (
            folder / file if folder else download(REPOSITORY, file, sha256=sha256, **source)
            for file, sha256 in _SHA256.items()
        )
        try:
            tokeniser = pieces.SentencePieceProcessor()
            tokeniser.load_from_serialized_proto(vocabulary.read_bytes())
            found = cls(load_file(weights), tokeniser)
            # Wider models have wider heads, which the weights alone do not show.
            if found.weights["vision_model.head.probe"].shape[-1] > 1024:
                raise ValueError("it is neither the base size nor the large one")
        except (
            OSError,
            KeyError,
            TypeError,
            ValueError,
            RuntimeError,
            safetensors.SafetensorError,
        ) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else cause_of(error)
            raise InputError(
                f"{weights.parent} cannot be read as SigLIP: {cause}.",
                f"Give --weights a folder that holds {' and '.join(_SHA256)} from {REPOSITORY}.",
            ) from error
        return found

    def tokens(self, text: str) -> list[int]:
        """Return a text's tokens as in training: lower case, no punctuation, and one length."""
        length = len(self.weights["text_model.embeddings.position_embedding.weight"])
        ids = self.tokeniser.encode(" ".join(text.lower().translate(_PUNCTUATION).split()))
        if self.tokeniser.unk_id() in ids or not 0 < len(ids) < length:
            raise InputError(
                f"SigLIP cannot read the phrase {text!r:.100}.",
                "Write it in English, in at most 40 words.",
            )
        return [*ids, *[self.tokeniser.eos_id()] * (length - len(ids))]

    def embed(self, texts: Sequence[str]) -> Floats:
        """Return a unit vector for each text."""
        ids = np.array([self.tokens(text) for text in texts])
        table = self.weights["text_model.embeddings.token_embedding.weight"]
        net = Transformer(self.weights, table.shape[1])
        tokens = net.normalise(
            self._encode(net, "words", "text_model"), "text_model.final_layer_norm"
        )
        last = net.add("Gather", tokens, net.constant(ids.shape[1] - 1, np.int64), axis=1)
        vectors = _unit(net, net.dense(last, "text_model.head"))
        graph = net.graph.to_bytes({"words": (None, ids.shape[1], table.shape[1])}, [vectors])
        session = open_session(graph, provider="cpu", threads=available_cores(), name=REPOSITORY)
        parts = []
        with track("Reading the phrases", len(ids)) as advance:
            for piece in slices(len(ids), _TEXTS_AT_ONCE):
                parts += session.run({"words": table[ids[piece]].astype(np.float32)}, [vectors])
                advance(len(parts[-1]))
        return np.concatenate(parts)

    def classifier(self, levels: Floats, conditions: Floats) -> "ModelProto":
        """Return a model from images to ``probabilities`` over some unit vectors of texts.

        It also gives ``EMBEDDING``, and its cosine with each of ``conditions``.
        """
        import onnx

        weights, head = dict(self.weights), "vision_model.head"
        projections = tuple(f"{head}.attention.{part}" for part in "qkv")
        for part in ("weight", "bias"):
            thirds = np.split(weights[f"{head}.attention.in_proj_{part}"], 3)
            weights |= {f"{n}.{part}": third for n, third in zip(projections, thirds, strict=True)}
        patch = "vision_model.embeddings.patch_embedding"
        grid = round(len(weights["vision_model.embeddings.position_embedding.weight"]) ** 0.5)
        side, net = (
            grid * weights[f"{patch}.weight"].shape[-1],
            Transformer(weights, levels.shape[1]),
        )
        tokens = self._encode(net, net.patches("image", patch), "vision_model")
        tokens = net.normalise(tokens, "vision_model.post_layernorm")
        mixed = net.attend(tokens, projections, asking=net.constant(weights[f"{head}.probe"]))
        pooled = net.dense(mixed, f"{head}.attention.out_proj")
        pooled = _with_mlp(net, pooled, f"{head}.layernorm", f"{head}.mlp")
        net.add("Identity", _unit(net, net.add("Flatten", pooled)), output=EMBEDDING)
        logits = (levels.T * np.exp(weights["logit_scale"])).astype(np.float32)
        net.graph.constants |= {
            LEVEL_VECTORS: logits,
            CONDITION_VECTORS: conditions.T.astype(np.float32),
        }
        outputs = [
            net.add("Softmax", net.add("MatMul", EMBEDDING, LEVEL_VECTORS), output="probabilities"),
            EMBEDDING,
            net.add("MatMul", EMBEDDING, CONDITION_VECTORS, output="conditions"),
        ]
        proto = onnx.load_model_from_string(
            net.graph.to_bytes({"image": (None, 3, side, side)}, outputs)
        )
        for output in proto.graph.output:
            output.type.tensor_type.elem_type = FLOAT
        return proto

    def _encode(self, net: Transformer, tokens: str, tower: str) -> str:
        positions = self.weights[f"{tower}.embeddings.position_embedding.weight"]
        tokens, layers = net.add("Add", tokens, net.constant(positions)), f"{tower}.encoder.layers"
        depth = sum(n.startswith(layers) and n.endswith("norm1.bias") for n in self.weights)
        for block in (f"{layers}.{layer}" for layer in range(depth)):
            names = tuple(f"{block}.self_attn.{part}_proj" for part in "qkv")
            mixed = net.attend(net.normalise(tokens, f"{block}.layer_norm1"), names)
            tokens = net.add("Add", tokens, net.dense(mixed, f"{block}.self_attn.out_proj"))
            tokens = _with_mlp(net, tokens, f"{block}.layer_norm2", f"{block}.mlp")
        return tokens


def _with_mlp(net: Transformer, tokens: str, norm: str, mlp: str) -> str:
    hidden = net.tanh_gelu(net.dense(net.normalise(tokens, norm), f"{mlp}.fc1"))
    return net.add("Add", tokens, net.dense(hidden, f"{mlp}.fc2"))


def _unit(net: Transformer, rows: str) -> str:
    return net.add("Div", rows, net.add("ReduceL2", rows, axes=[1]))
