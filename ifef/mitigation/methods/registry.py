"""The table of post-processors. A new one is a fit, an objective and an entry here."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ifef.audit.notions.registry import FOUR_FIFTHS_EPSILON
from ifef.mitigation.methods import (
    groupfair,
    josec,
    last_layer,
    multiaccuracy,
    multicalibration,
    multifair,
    randomised,
)
from ifef.mitigation.problem import Correction, Problem, Score


@dataclass(frozen=True, kw_only=True)
class MitigationMethod:
    """How a post-processor is fitted, judged and applied."""

    title: str
    kind: type[Correction]
    fit: Callable[[Problem, np.random.Generator], Correction]
    objective: str
    score: Callable[[Problem, np.random.Generator], Score] | None
    """None where the objective is about the embedding and not the outputs."""
    family: str = "intersectional"
    needs_probabilities: bool = True
    needs_embeddings: bool = False
    """A method reads either a new row's embedding or its attributes."""
    randomised: bool = False
    """Whether it draws its outputs, to meet a constraint on rates."""
    tolerance: float | None = None
    """The default, if it takes one."""


METHODS = {
    "last-layer": MitigationMethod(
        title="Last-layer refit on balanced cells",
        kind=last_layer.LogitShift,
        fit=last_layer.refit_last_layer,
        objective="mean error over cells",
        score=last_layer.balanced_error,
        needs_embeddings=True,
    ),
    "multiaccuracy": MitigationMethod(
        title="Multiaccuracy boosting",
        kind=last_layer.LogitShift,
        fit=multiaccuracy.boost_multiaccuracy,
        objective="multiaccuracy error",
        score=multiaccuracy.multiaccuracy_error,
        family="gerrymandering",
        needs_embeddings=True,
    ),
    "multifair": MitigationMethod(
        title="Metric-multifair post-processing",
        kind=multifair.LinearMap,
        fit=multifair.fit_multifair,
        objective="excess over distance",
        score=multifair.multifair_excess,
        needs_embeddings=True,
        tolerance=0.02,
    ),
    "josec": MitigationMethod(
        title="JoSEC projection",
        kind=josec.ProjectedHead,
        fit=josec.fit_projected_head,
        objective="accuracy of attribute probes",
        score=None,
        needs_probabilities=False,
        needs_embeddings=True,
    ),
    "multicalibration": MitigationMethod(
        title="Multicalibration boosting",
        kind=multicalibration.Patches,
        fit=multicalibration.boost_multicalibration,
        objective="multicalibration error",
        score=multicalibration.multicalibration_error,
        family="gerrymandering",
        tolerance=0.01,
    ),
    "randomised": MitigationMethod(
        title="Randomised post-processing",
        kind=randomised.Flipping,
        fit=randomised.fit_flipping,
        objective="largest log ratio of rates",
        score=randomised.rate_epsilon,
        needs_probabilities=False,
        randomised=True,
        tolerance=FOUR_FIFTHS_EPSILON,
    ),
    "groupfair": MitigationMethod(
        title="Plug-in GroupFair",
        kind=groupfair.Mixture,
        fit=groupfair.fit_mixture,
        objective="largest weighted gap",
        score=groupfair.largest_violation,
        family="gerrymandering",
        randomised=True,
        tolerance=0.01,
    ),
}
