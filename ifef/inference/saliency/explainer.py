"""The best means that one model allows of mapping its predictions and reading its features."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ifef.core.arrays import Floats, Ints, Pixels
from ifef.core.errors import IfefError, InputError, describe
from ifef.core.evidence.measurements import SaliencyMethod
from ifef.inference.gradients.tracing import modern_graph
from ifef.inference.graphs.features import FEATURES, Head, head_of
from ifef.inference.graphs.graph import Graph
from ifef.inference.runners.classifier import Classifier, open_classifier
from ifef.inference.saliency.gradient_maps import GradientMaps, SaliencyMaps
from ifef.inference.saliency.occlusion import occlusion_map
from ifef.inference.saliency.targets import class_weights, logit_order


@dataclass(frozen=True, eq=False, kw_only=True)
class Explainer:
    """Gradient maps where they can be trusted, else occlusion. Several threads may use it."""

    classifier: Classifier
    graph: Graph
    """The model's float32 form."""
    gradients: GradientMaps | None
    obstacle: str | None
    """Why there are no gradients, as a clause."""
    head: Head | None
    head_problem: str | None
    exposed: Classifier | None
    """The model with its features as an output, where no gradient graph supplies them."""

    @property
    def method(self) -> SaliencyMethod:
        return "gradient" if self.gradients else "occlusion"

    @property
    def method_note(self) -> str:
        if self.gradients:
            return "Saliency is the gradient of the predicted logit, checked by finite differences."
        return f"Saliency comes from occlusion, not from the model's gradient: {self.obstacle}."

    @property
    def overlay_method(self) -> str:
        if self.gradients is None:
            return "occlusion"
        return "Grad-CAM" if self.gradients.feature_map else "smoothed gradient"

    def read(self, views: Pixels, classes: Ints) -> SaliencyMaps:
        """Return the saliency of results of ``Classifier.resize``, each for its own class."""
        if self.gradients:
            return self.gradients.read(views, classes)
        return SaliencyMaps(self._occlude(views, classes), classes)

    def features(self, views: Pixels) -> Floats | None:
        """Return the features, where ``read`` does not and the model has any."""
        if self.exposed is None:
            return None
        return np.asarray(self.exposed.run(self.exposed.tensor_of_resized(views), [FEATURES])[0])

    def class_weights(self, views: Pixels, classes: Ints) -> Floats:
        """Return (n, width) weights on the logits, which pick out each image's class."""
        order = logit_order(self.graph, self.classifier.output.name)
        return class_weights(self.classifier, views, classes, order)

    def open_overlays(self) -> Callable[[Pixels, Ints], Floats]:
        """Return a function like ``read`` whose maps, of any size, suit drawing over a photo."""
        if self.gradients is None:
            return self._occlude
        return partial(self.gradients.overlays, self.gradients.open_overlays())

    def _occlude(self, views: Pixels, classes: Ints) -> Floats:
        pairs = zip(views, classes.tolist(), strict=True)
        return np.array([occlusion_map(self.classifier, *pair) for pair in pairs])


def _clause(error: Exception) -> str:
    """Return an error's cause, without a remedy that would be about the model's own file."""
    cause = IfefError(error.cause) if isinstance(error, IfefError) else error
    return describe(cause).rstrip(".")


def open_explainer(classifier: Classifier, *, feature_tensor: str | None = None) -> Explainer:
    """Prepare to explain a classifier. What the model does not allow is recorded, not raised."""
    proto = classifier.model.proto()
    head = gradients = exposed = obstacle = head_problem = None
    try:
        graph = modern_graph(proto)
    except Exception as error:  # Occlusion needs nothing of the graph, however odd that is.
        graph, obstacle = Graph.of(proto), _clause(error)
    try:
        head = head_of(graph, classifier.output.name, feature_tensor)
    except InputError as error:
        head_problem = str(error)
    if obstacle is None:
        try:
            gradients = GradientMaps.open(classifier, graph, head.features if head else None)
        except Exception as error:
            obstacle = _clause(error)
    if head and not gradients:
        try:
            exposed = open_classifier(
                classifier.model,
                provider=classifier.provider,
                precision=classifier.precision,
                recipe=classifier.recipe,
                output=classifier.output.name,
                embeddings=True,
                feature_tensor=feature_tensor,
            )
        except IfefError as error:
            head, head_problem = None, str(error)
    return Explainer(
        classifier=classifier,
        graph=graph,
        gradients=gradients,
        obstacle=obstacle,
        head=head,
        head_problem=head_problem,
        exposed=exposed,
    )
