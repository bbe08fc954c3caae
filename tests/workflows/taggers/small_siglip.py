"""A SigLIP of two narrow layers with seeded weights, in the publisher's layout."""

import io
from zlib import crc32

import numpy as np

WIDTH, LENGTH, WORDS = 128, 64, 300
IMAGE = np.random.default_rng(0).integers(256, size=(32, 32, 3), dtype=np.uint8)


def weights():
    shapes = {
        "text_model.embeddings.position_embedding.weight": (LENGTH, WIDTH),
        "text_model.embeddings.token_embedding.weight": (WORDS, WIDTH),
        "vision_model.embeddings.position_embedding.weight": (4, WIDTH),
        "vision_model.head.probe": (1, 1, WIDTH),
        "vision_model.head.attention.in_proj_weight": (3 * WIDTH, WIDTH),
        "vision_model.head.attention.in_proj_bias": (3 * WIDTH,),
    }
    dense = [
        "text_model.head",
        *(f"vision_model.head.{n}" for n in ("attention.out_proj", "mlp.fc1", "mlp.fc2")),
    ]
    norms = [
        "text_model.final_layer_norm",
        "vision_model.post_layernorm",
        "vision_model.head.layernorm",
    ]
    for block in (f"{t}_model.encoder.layers.{n}" for t in ("text", "vision") for n in (0, 1)):
        dense += [f"{block}.self_attn.{part}_proj" for part in ("q", "k", "v", "out")]
        dense += [f"{block}.mlp.fc1", f"{block}.mlp.fc2"]
        norms += [f"{block}.layer_norm1", f"{block}.layer_norm2"]
    layers = dict.fromkeys(dense, (WIDTH, WIDTH)) | dict.fromkeys(norms, (WIDTH,))
    layers["vision_model.embeddings.patch_embedding"] = (WIDTH, 3, 16, 16)
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": (WIDTH,)}
    drawn = {
        name: np.random.default_rng(crc32(name.encode())).normal(
            "norm" in name and "weight" in name, 0.15, shape
        )
        for name, shape in shapes.items()
    }
    return {
        name: np.asarray(each, np.float32)
        for name, each in (drawn | {"logit_scale": [4.0]}).items()
    }


def write(folder):
    """Write the weights, and a tokeniser that takes a letter for a token."""
    import sentencepiece
    from safetensors.numpy import save_file

    model, letters = io.BytesIO(), iter(["the quick brown fox jumps over a lazy dog"])
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=letters, model_writer=model, model_type="char", minloglevel=3
    )
    (folder / "spiece.model").write_bytes(model.getvalue())
    save_file(weights(), folder / "model.safetensors")
    return folder
