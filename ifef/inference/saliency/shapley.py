"""SHAP values of the penultimate features, against the sample's mean features."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ifef.core.arrays import Floats
from ifef.core.errors import InputError, require_extra
from ifef.core.formatting import escape_controls
from ifef.core.parallel import slices
from ifef.inference.graphs.features import Head, channel_axis, head_of
from ifef.inference.graphs.graph import Graph, Shape
from ifef.inference.runtime.providers import open_session

Game = Callable[[Floats], Floats]
"""Takes (m, D) rows of 1 for a feature that is present, 0 for one at its mean. Returns m scores."""

_VALUES_A_CALL = 4_000_000
_OVERHEAD = 100
"""What shap's own work on one feature of one coalition costs, in multiplications."""


def linear_shap(head: Head, features: Floats, class_weights: Floats) -> Floats:
    """Return the exact (n, D) values φ_j = W_jk (z_j − mean z_j) of a linear head.

    Each row adds up to the image's logit less the mean features' logit.
    """
    if head.weights is None:
        raise ValueError("the head is not linear")
    return np.asarray((class_weights @ head.weights.T) * (features - features.mean(axis=0)))


@dataclass(frozen=True, eq=False)
class SampledHead:
    """A head that is not linear, for shap's permutation explainer."""

    game: Callable[[Floats, Floats, Floats], Game]
    """Takes one image's features, their means and its class's weights on the logits."""
    cost: int
    """Roughly the multiplications that one image takes."""

    @classmethod
    def open(cls, graph: Graph, head: Head, shape: Shape, *, batch: int | None) -> "SampledHead":
        """Cut the head out of a float graph. ``shape`` is that of one image's features."""
        nodes = graph.ancestors([head.logits], given=[head.features])
        if any(
            name in graph.inputs for node in nodes for name in node.reads if name != head.features
        ):
            raise InputError(
                f"The model's scores do not depend on {escape_controls(head.features)} alone.",
                "Give --feature-tensor a tensor that no connection skips.",
            )
        count = shape[channel_axis((1, *shape)) - 1]
        places, coalitions = math.prod(shape) // count, 2 * count + 1
        if game := _rectified_map(graph, head):
            return cls(game, coalitions * count * (places + _OVERHEAD))
        weights = sum(
            graph.constants[n].size for node in nodes for n in node.reads if n in graph.constants
        )
        cost = coalitions * (places * (weights + 10 * count) + count * _OVERHEAD)
        return cls(_any_head(graph, head, shape, batch), cost)

    def explain(self, values: Floats, means: Floats, class_weights: Floats, seed: int) -> Floats:
        """Return one image's (D,) values, from one permutation of the features and its reverse.

        That is exact up to interactions of two features, and always adds up to the logit.
        """
        shap = require_extra("shap", extra="shap", purpose="SHAP for a head that is not linear")
        count = len(means)
        game = self.game(values, means, class_weights)
        # shap seeds and draws from NumPy's global generator, which belongs to the caller.
        state = np.random.get_state()  # noqa: NPY002
        try:
            explainer = shap.PermutationExplainer(game, np.zeros((1, count)), seed=seed)
            found = explainer(np.ones((1, count)), max_evals=2 * count + 1, silent=True)
        finally:
            np.random.set_state(state)  # noqa: NPY002
        return np.asarray(found.values[0])


def _any_head(
    graph: Graph, head: Head, shape: Shape, batch: int | None
) -> Callable[[Floats, Floats, Floats], Game]:
    model = graph.to_bytes({head.features: (batch, *shape)}, [head.logits])
    session = open_session(model, provider="cpu", name="the model's head")
    axis = channel_axis((1, *shape)) - 1
    by_channel = [-1 if each == axis else 1 for each in range(len(shape))]
    size = batch or max(1, _VALUES_A_CALL // math.prod(shape))

    def game(values: Floats, means: Floats, class_weights: Floats) -> Game:
        def score(present: Floats) -> Floats:
            scores = []
            for piece in slices(len(present), size):
                rows = np.resize(
                    np.arange(piece.start, piece.stop), batch or piece.stop - piece.start
                )
                chosen = np.stack([row.reshape(by_channel) for row in present[rows] > 0])
                mixed = np.where(chosen, values, means.reshape(by_channel)).astype(np.float32)
                logits = session.run({head.features: mixed})[0].reshape(len(rows), -1)
                scores.append(logits[: piece.stop - piece.start] @ class_weights)
            return np.concatenate(scores).astype(np.float64)

        return score

    return game


def _rectified_map(graph: Graph, head: Head) -> Callable[[Floats, Floats, Floats], Game] | None:
    """Play SqueezeNet's head (1x1 convolution, ReLU, average) for the explained class alone.

    Running all of its classes for every coalition would cost a thousand times as much.
    """
    nodes = graph.ancestors([head.logits], given=[head.features])
    steps = [node for node in nodes if node.op not in ("Identity", "Flatten", "Reshape", "Squeeze")]
    if [node.op for node in steps] != ["Conv", "Relu", "GlobalAveragePool"]:
        return None
    layer = head_of(graph, steps[0].output)
    weights, bias = layer.weights, layer.bias
    if weights is None or bias is None:
        return None

    def game(values: Floats, means: Floats, class_weights: Floats) -> Game:
        used = np.flatnonzero(class_weights)
        moves = values.reshape(len(means), -1, 1) - means[:, None, None]
        effects = (moves * weights[:, None, used]).reshape(len(means), -1)
        base = means @ weights[:, used] + bias[used]

        def score(present: Floats) -> Floats:
            maps = (present.astype(np.float32) @ effects).reshape(len(present), -1, len(used))
            return np.asarray(np.maximum(maps + base, 0).mean(axis=1) @ class_weights[used], float)

        return score

    return game
