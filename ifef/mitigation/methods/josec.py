"""The JoSEC projection (Cheng, Kim and Liu, 2022), with a new last layer behind it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from scipy.special import softmax

from ifef.core.arrays import Floats
from ifef.core.estimates import Estimate
from ifef.core.evidence.columns import Categorical
from ifef.core.progress import log
from ifef.embeddings.probes import probe_accuracy
from ifef.embeddings.projections import Projection, centre_within, fit_josec
from ifef.mitigation.methods.last_layer import fit_balanced
from ifef.mitigation.problem import Problem, Rows

if TYPE_CHECKING:
    from ifef.inference.graphs.appender import GraphAppender


@dataclass(frozen=True, eq=False)
class ProjectedHead:
    """Takes directions out of the embedding, scales it to unit length, and classifies that."""

    SHAPES: ClassVar[dict[str, str]] = {"directions": "RD", "weights": "DK", "bias": "K"}
    directions: Floats
    weights: Floats
    bias: Floats

    def project(self, embeddings: Floats) -> Floats:
        """Return what the new layer sees."""
        return Projection(self.directions, renormalise=True).apply(embeddings)

    def apply(self, rows: Rows) -> Floats:
        """Return the new probabilities."""
        return np.asarray(softmax(self.project(rows.embeddings) @ self.weights + self.bias, axis=1))

    def build(self, tail: "GraphAppender", probabilities: str, embeddings: str) -> str:
        """Add the nodes that do what ``apply`` does."""
        along = tail.linear(tail.linear(embeddings, self.directions.T), self.directions)
        projected = tail.add("Sub", embeddings, along)
        ones = np.ones((len(self.weights), 1))
        squared = tail.linear(tail.add("Mul", projected, projected), ones, np.array([1e-30]))
        unit = tail.add("Div", projected, tail.add("Sqrt", squared))
        return tail.add("Softmax", tail.linear(unit, self.weights, self.bias), axis=1)


def fit_projected_head(problem: Problem, rng: np.random.Generator) -> ProjectedHead:
    """Remove the direction that the attributes share within classes, and fit a layer anew."""
    embeddings = problem.rows.embeddings
    projection = fit_josec(embeddings, _attributes(problem), classes=problem.y_true)
    for warning in projection.warnings:
        log.warning("%s", warning)
    one_group = np.zeros_like(problem.y_true)
    weights, bias = fit_balanced(
        projection.apply(embeddings), problem.y_true, one_group, rng, classes=problem.classes
    )
    return ProjectedHead(projection.directions, weights, bias)


def probe_accuracies(head: ProjectedHead, fitted: Problem, fresh: Problem) -> list[Estimate]:
    """Return how well a linear probe reads the attributes within classes, before and after.

    Each is the mean over attributes of a balanced accuracy, and of its limits.
    """
    results = []
    for view in (np.asarray, head.project):
        train, test = (centre_within(view(p.rows.embeddings), p.y_true) for p in (fitted, fresh))
        found = [
            probe_accuracy(train, first.codes, test, second.codes)[0]
            for first, second in zip(_attributes(fitted), _attributes(fresh), strict=True)
        ]
        known = [(each.value, each.low, each.high) for each in found if each.value is not None]
        results.append(Estimate.of(*np.array(known).mean(axis=0)) if known else Estimate(None))
    return results


def _attributes(problem: Problem) -> list[Categorical]:
    codes = np.unravel_index(problem.rows.group, problem.family.shape)
    return [Categorical(*pair) for pair in zip(codes, problem.family.levels, strict=True)]
