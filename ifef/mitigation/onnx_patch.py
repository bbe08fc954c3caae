"""Writing a correction into an ONNX model, behind the model's own scores and features."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from ifef.core.arrays import one_hot
from ifef.core.errors import InputError
from ifef.inference.graphs.appender import GraphAppender
from ifef.inference.graphs.extractor import FeatureExtractor
from ifef.inference.graphs.graph import FLOAT
from ifef.inference.runners.classifier import Classifier
from ifef.inference.runners.runner import Runner
from ifef.mitigation.problem import Patchable

if TYPE_CHECKING:
    from onnx import ModelProto


def patched_model(classifier: Classifier, correction: Patchable) -> "ModelProto":
    """Return the model with one output: the corrected probabilities of the classifier's classes.

    Raises InputError for a model that cannot be patched.
    """
    assert classifier.features is not None
    extractor = FeatureExtractor.of(classifier.model, classifier.recipe, [classifier.features])
    proto = classifier.model.proto()
    tail = GraphAppender(proto)
    result = correction.build(tail, class_probabilities(tail, classifier), extractor.build(tail))
    end_with(tail, result, classifier, classifier.classes)
    return proto


def end_with(tail: GraphAppender, result: str, runner: Runner, classes: Sequence[str]) -> None:
    """Make a tensor of probabilities the one output of a runner's model."""
    tail.only_output(result, "probabilities", [runner.model.input.batch or "batch", len(classes)])


def class_probabilities(tail: GraphAppender, classifier: Classifier) -> str:
    """Add what ``Classifier.probabilities`` does to the raw scores."""
    output = classifier.output
    if output.keys:
        raise InputError("Its output is a ZipMap.", "Export it with a plain tensor as its output.")
    scores = tail.rows(tail.add("Cast", output.name, to=FLOAT), output.width)
    if output.span is not None:
        scores = tail.add("Gather", scores, tail.integers(*range(*output.span)), axis=1)
    is_log = output.kind in ("logits", "log_probabilities")
    if output.is_single:
        first = np.array([[0.0 if is_log else -1.0, 1.0]])
        scores = tail.linear(scores, first, np.array([0.0 if is_log else 1.0, 0.0]))
    if is_log:
        scores = tail.add("Softmax", scores, axis=1)
    else:
        scores = tail.add("Div", scores, tail.linear(scores, np.ones((output.count, 1))))
    if np.array_equal(classifier.targets, np.arange(len(classifier.classes))):
        return scores
    return tail.linear(scores, one_hot(classifier.targets, len(classifier.classes)))
