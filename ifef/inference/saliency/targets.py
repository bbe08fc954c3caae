"""The score of a class: which raw logits stand for it, and its probability for an edited view."""

from dataclasses import replace

import numpy as np

from ifef.core.arrays import Floats, Ints, Pixels
from ifef.inference.graphs.graph import Graph
from ifef.inference.runners.classifier import Classifier


def predict_views(classifier: Classifier, views: Pixels) -> Floats:
    """Return (n, K) probabilities for results of ``Classifier.resize``, on this thread."""
    # These calls are short, so filling up the last pair would cost more than pairs save.
    paired = len(views) - len(views) % 2
    parts = ((classifier, views[:paired]), (replace(classifier, batches=None), views[paired:]))
    scores = np.concatenate([each.score(part) for each, part in parts if len(part)])
    return classifier.merge(scores[:, : classifier.output.count])


def logit_order(graph: Graph, output: str) -> Ints | None:
    """Return the logit behind each score, where a ZipMap's numbered keys reorder them."""
    node = graph.producers().get(output)
    keys = node.attributes.get("classlabels_int64s") if node and node.op == "ZipMap" else None
    return np.argsort(keys, kind="stable") if keys else None


def class_weights(
    classifier: Classifier, views: Pixels, classes: Ints, order: Ints | None
) -> Floats:
    """Return (n, width) weights on the logits, whose weighted sum is the score to explain.

    A class that merges several outputs scores their log-sum-exp, whose gradient weights each by
    its share of the probability. With one sigmoid, the first class scores minus the logit.
    """
    weights: Floats = (classifier.targets == classes[:, None]).astype(np.float32)
    if np.any(weights.sum(axis=1) > 1):
        outputs = classifier.score(views)[:, : weights.shape[1]]
        weights *= np.nan_to_num(outputs) + 1e-30
        weights /= weights.sum(axis=1, keepdims=True)
    weights = classifier.output.raw_weights(weights)
    return weights if order is None else weights[:, np.argsort(order)]
