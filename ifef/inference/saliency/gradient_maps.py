"""Saliency from true gradients: S(x) = |∂ logit / ∂x|, the largest over the colour channels."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from ifef.core.arrays import Floats, Ints, Pixels
from ifef.core.parallel import slices
from ifef.inference.gradients.network import Backward, Network
from ifef.inference.graphs.features import logits_of
from ifef.inference.graphs.graph import Array, Graph
from ifef.inference.runners.classifier import Classifier
from ifef.inference.saliency.gradcam import FeatureMap, last_feature_map
from ifef.inference.saliency.targets import class_weights, logit_order

_GPU_BATCH = 8
"""A backward pass keeps every activation, so it takes fewer images than a forward one."""
_SMOOTHING = 0.03
"""The blur, as a share of the side, that makes a raw gradient readable as an overlay."""


@dataclass(frozen=True, eq=False)
class SaliencyMaps:
    """What one pass over n images gave."""

    maps: Floats
    """(n, height, width), at the model's input size."""
    predictions: Ints
    """The class that the graph which made the maps predicts."""
    features: Floats | None = None


@dataclass(frozen=True, eq=False)
class GradientMaps:
    """A classifier's gradient graph, checked. Images are results of ``Classifier.resize``."""

    classifier: Classifier
    network: Network
    backward: Backward
    order: Ints | None
    feature_map: FeatureMap | None

    @classmethod
    def open(cls, classifier: Classifier, graph: Graph, features: str | None) -> "GradientMaps":
        """Build the graph from ``modern_graph``'s result, or raise NoGradientError."""
        graph, batch = graph.copy(), classifier.model.input.batch or 1
        keep = [graph.add("Identity", features)] if features else []
        logits = logits_of(graph, classifier.output.name)
        probe = _probe(classifier, batch)
        network = Network.of(graph, probe.shape, logits, keep=keep)
        free = classifier.provider != "cpu" and not classifier.model.input.batch
        # The classifier has batches only where an image's outputs do not depend on its mates.
        if free and classifier.batches and (batch := min(network.affordable, _GPU_BATCH)) > 1:
            probe = _probe(classifier, batch)
            network = Network.of(graph, probe.shape, logits, keep=keep)
        backward = network.backward(also=keep, provider=_provider(classifier))
        seed = np.zeros((batch, classifier.output.width), np.float32)
        seed[:, backward(probe, seed)[1].reshape(batch, -1)[0].argmax()] = 1
        backward.check(probe, seed)
        order = logit_order(graph, classifier.output.name)
        return cls(classifier, network, backward, order, last_feature_map(network))

    def read(self, views: Pixels, classes: Ints) -> SaliencyMaps:
        """Return each image's saliency for its class, and its features if they were named."""
        gradients, logits, *features = self._run(self.backward, views, classes)
        colours = np.moveaxis(np.abs(self.classifier.model.input.channels_last(gradients)), -1, 0)
        scores = logits.reshape(len(views), -1)
        if self.order is not None:
            scores = scores[:, self.order]
        output = self.classifier.output
        if self.network.logits != output.name:
            output = replace(output, kind="logits")
        predictions = self.classifier.merge(output.probabilities(scores)).argmax(axis=1)
        maps = np.maximum.reduce([np.ascontiguousarray(colour) for colour in colours])
        return SaliencyMaps(maps, predictions, features[0] if features else None)

    def open_overlays(self) -> Backward | None:
        """Open the shorter backward pass that Grad-CAM needs, if the model has a feature map."""
        if self.feature_map is None:
            return None
        name = self.feature_map.name
        return self.network.backward(to=name, also=[name], provider=_provider(self.classifier))

    def overlays(self, backward: Backward | None, views: Pixels, classes: Ints) -> Floats:
        """Return maps for people to read: Grad-CAM through ``backward``, else blurred saliency."""
        if backward is None or self.feature_map is None:
            sigma = _SMOOTHING * max(self.classifier.size)
            maps = self.read(views, classes).maps
            return np.array([cv2.GaussianBlur(each, (0, 0), sigma) for each in maps])
        gradients, _, values = self._run(backward, views, classes)
        return self.feature_map.heat(values, gradients)

    def _run(self, backward: Backward, views: Pixels, classes: Ints) -> list[Floats]:
        """Run any number of images through a graph of a fixed batch. Results have a row each."""
        tensor = self.classifier.tensor_of_resized(views)
        seeds = class_weights(self.classifier, views, classes, self.order)
        shape = self.network.tape.shape(self.network.input)
        batch = shape[0] if self.classifier.model.input.batched else 1
        parts = []
        for piece in slices(len(views), batch):
            filled = np.minimum(np.arange(piece.start, piece.start + batch), piece.stop - 1)
            gradient, *others = backward(tensor[filled].reshape(shape), seeds[filled])
            if backward is self.backward:
                gradient = gradient.reshape(batch, *tensor.shape[1:])
            results = [_by_image(result, batch) for result in (gradient, *others)]
            parts.append([result[: piece.stop - piece.start] for result in results])
        return [np.concatenate(column) for column in zip(*parts, strict=True)]


def _provider(classifier: Classifier) -> str:
    """TensorRT would take longer to build an engine than CUDA takes for the whole sample."""
    return "cpu" if classifier.provider == "cpu" else "cuda"


def _by_image(values: Array, batch: int) -> Array:
    return values if values.ndim > 1 and len(values) == batch else values.reshape(batch, -1)


def _probe(classifier: Classifier, batch: int) -> Floats:
    """Return a smooth random picture with fine noise, in which no two pixels tie for a maximum."""
    rng = np.random.default_rng(0)
    height, width = classifier.size
    coarse = rng.integers(40, 216, (8, 8, 3), dtype=np.uint8)
    view = np.asarray(cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC), np.uint8)
    tensor = classifier.tensor_of_resized(np.stack([view] * batch)).astype(np.float32)
    tensor += 0.1 * tensor.std() * rng.standard_normal(tensor.shape, np.float32)
    return tensor if classifier.model.input.batched else np.asarray(tensor[0])
