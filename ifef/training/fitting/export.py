"""Joining trunk and top into one ONNX file, and checking it against Keras."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ifef.core.arrays import Floats
from ifef.core.errors import UnavailableError
from ifef.core.parallel import available_cores, in_threads, slices
from ifef.inference.model.metadata import ModelMetadata, stamp
from ifef.inference.runtime.providers import open_session
from ifef.training.data.images import RECIPE, Photos
from ifef.training.fitting.heads import probabilities_of
from ifef.training.network.convert import IMAGE, PROBABILITIES, SEAM, convert, set_policy
from ifef.training.network.trunk import Trunk

TOLERANCE = 1e-3
"""Of a probability. Rounding gives about 1e-6, and a wrongly converted layer far more."""
_CHECKED_IMAGES = 16


@dataclass(frozen=True)
class Check:
    """How closely the exported model follows Keras on real images."""

    images: int
    largest_difference: float


def export(trunk: Trunk, top: Any, metadata: ModelMetadata, photos: Photos) -> tuple[bytes, Check]:
    """Return a model from images to probabilities, which has passed its check on ``photos``."""
    import keras
    import onnx

    set_policy(top, "float32")
    head = convert(
        top,
        source=SEAM,
        result=PROBABILITIES,
        finish=lambda outputs: keras.ops.softmax(outputs["logits"]),
    )
    # tf2onnx numbers its constants afresh in each process, so the halves' names could clash.
    head.graph.CopyFrom(onnx.compose.add_prefix_graph(head.graph, "top/", rename_outputs=False))
    for node in head.graph.node:
        node.output[:] = [PROBABILITIES if n == f"top/{PROBABILITIES}" else n for n in node.output]
    proto = onnx.compose.merge_models(
        onnx.load_from_string(trunk.onnx),
        head,
        [(SEAM, f"top/{SEAM}")],
        name=f"{trunk.backbone.name} classifier",
        doc_string="",
        producer_name="ifef",
    )
    stamp(proto, metadata)
    model = proto.SerializeToString()
    return model, _check(model, trunk, top, photos)


def run_exported(model: bytes, photos: Photos, size: int) -> Floats:
    """Return an exported model's class probabilities, in ONNX Runtime on the CPU."""
    session = open_session(model, provider="cpu", threads=1, name="the exported model")

    def run(row: int) -> Any:
        return session.run({IMAGE: RECIPE.normalise(photos.image(row, size)[None])})[0]

    return np.concatenate(list(in_threads(run, range(len(photos)), threads=available_cores())))


def _check(model: bytes, trunk: Trunk, top: Any, photos: Photos) -> Check:
    import keras

    rows = np.unique(np.linspace(0, len(photos) - 1, _CHECKED_IMAGES).astype(int))
    tensor = RECIPE.normalise(np.stack([photos.image(row, trunk.backbone.size) for row in rows]))
    # A GPU would round float32 products to ten bits, and so blur the reference.
    with keras.device("cpu"):
        # A few at a time, since Keras holds every layer's output until a call ends.
        parts = [trunk.model(tensor[piece]) for piece in slices(len(tensor), 4)]
        wanted = probabilities_of(top, keras.ops.convert_to_numpy(keras.ops.concatenate(parts)))
    session = open_session(model, provider="cpu", name="the exported model")
    difference = float(np.abs(session.run({IMAGE: tensor})[0] - wanted).max())
    if not difference <= TOLERANCE:
        raise UnavailableError(
            f"The exported model's probabilities differ from Keras's by {difference:.2g}, so it "
            "was not kept.",
            "Install the locked versions of tensorflow, keras and tf2onnx, then "
            "run again with --no-cache.",
        )
    return Check(len(rows), difference)
