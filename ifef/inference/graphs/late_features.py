"""Choosing the tensors of any network that a new head can learn from.

Exporters name and spell activations in many ways, but every network feeds them to layers with
weights. So the candidates are those layers' inputs, and the layer tells which axis is the features.
"""

from collections.abc import Iterator, Sequence

from ifef.core.errors import InputError
from ifef.data.images.recipes import Recipe
from ifef.inference.graphs.extractor import FeatureExtractor, FeatureTensor, trial_shapes
from ifef.inference.graphs.graph import Graph
from ifef.inference.model.file import Model

MOST_FEATURES = 6144
_WEIGHTS_AT = {
    **dict.fromkeys(("Conv", "FusedConv", "ConvInteger", "Gemm", "FusedGemm", "MatMul"), 1),
    **dict.fromkeys(("FusedMatMul", "MatMulInteger", "DynamicQuantizeMatMul", "MatMulNBits"), 1),
    **dict.fromkeys(("QLinearConv", "QLinearMatMul", "QGemm"), 3),
}
"""The layers, and which of each one's inputs is its weights."""
_MAPS_A_STAGE = (2, 1)
"""How many maps to take at the last resolution, and at the one before."""


def late_features(
    model: Model, recipe: Recipe, *, scores: str | None, named: str | None = None
) -> FeatureExtractor:
    """Return the network's final features and up to three late maps, each of unit length.

    The last layers are fitted to the model's own task, and the earlier maps keep what those drop.
    ``scores`` is a classifier's output, and ``named`` its ``--feature-tensor``. A backbone has
    neither, and its outputs are its final features unless it ends in a head.
    """
    outputs = [port.name for port in model.outputs if port.dtype.startswith("float")]
    axes = dict(_layer_inputs(Graph.of(model.proto()), [scores] if scores else outputs))
    shapes = trial_shapes(model, recipe, list(axes)) if axes else []
    tensors = [
        FeatureTensor(name, (1, *shape[1:]), axis % len(shape))
        for (name, axis), shape in zip(axes.items(), shapes, strict=True)
        if len(shape) > 1 and shape[0] == (model.input.batch or 1)
    ]
    last_map = max((at for at, each in enumerate(tensors) if each.positions > 1), default=-1)
    vectors = [each for each in tensors[last_map + 1 :] if each.width <= MOST_FEATURES]
    final: Sequence[FeatureTensor] = sorted(vectors, key=lambda each: each.width)[-1:]
    if named or not (scores or final):
        final = FeatureExtractor.of(model, recipe, [named] if named else outputs[:2]).tensors
    # The first layer reads the image itself.
    maps = [each for each in tensors if each.positions > 1 and each.name != next(iter(axes))]
    chosen: list[FeatureTensor] = []
    for each in dict.fromkeys([*final, *_widest_late(maps)]):
        if 1 < each.width <= MOST_FEATURES - sum(tensor.width for tensor in chosen):
            chosen.append(each)
    if not chosen:
        raise InputError(
            f"{model.path} has no features to fit a head on: none of its layers with weights "
            f"reads from 2 to {MOST_FEATURES:,} of them.",
            "Name a tensor with ifef audit --feature-tensor, or give --backbone dinov2-small.",
        )
    return FeatureExtractor(tuple(chosen), unit_length=True)


def _layer_inputs(graph: Graph, outputs: Sequence[str]) -> Iterator[tuple[str, int]]:
    """Yield what each layer that mixes features reads, in order, and the axis of the features."""
    varying, producers = set(graph.inputs), graph.producers()
    for node in graph.ancestors(outputs):
        if node.op == "Shape" or varying.isdisjoint(node.reads):
            continue
        varying.update(node.outputs)
        place = _WEIGHTS_AT.get(node.op)
        if place is None or node.input(place) in varying or node.attributes.get("group", 1) > 1:
            continue
        name, before = node.inputs[0], producers.get(node.inputs[0])
        if node.op == "Gemm" and before and before.op == "Reshape":
            # Gemm takes no tokens, so exporters fold them into the batch just ahead of it.
            source = producers.get(before.inputs[0])
            if source and source.op in ("LayerNormalization", "Gelu", "Mul", "Add"):
                yield source.output, -1
        yield name, 1 if "Conv" in node.op else -1


def _widest_late(maps: Sequence[FeatureTensor]) -> Iterator[FeatureTensor]:
    """Yield the last maps of the last stages, passing over the narrow ones in bottlenecks."""
    stages = dict.fromkeys(each.positions for each in reversed(maps))
    for positions, count in zip(stages, _MAPS_A_STAGE, strict=False):
        stage = [each for each in reversed(maps) if each.positions == positions]
        widest = max(each.width for each in stage)
        yield from [each for each in stage if 2 * each.width >= widest][:count]
