"""Scores as they would be if every row were in one group (Yang, Loftus and Stoyanovich, 2020)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

import numpy as np

from ifef.core.arrays import Floats
from ifef.core.errors import InputError
from ifef.core.evidence.columns import Categorical
from ifef.core.formatting import listing
from ifef.embeddings.projections import centre_within
from ifef.stats.partitions import partition

SCORE = "score"
"""The name of the ranked score in a graph."""


@dataclass(frozen=True)
class CausalGraph:
    """What causes what. A column with no entry in ``parents`` has no cause, and stays as it is."""

    parents: Mapping[str, Sequence[str]]
    legitimate: Sequence[str] = ()
    """Mediators that keep their observed values, although attributes affect them."""

    def ordered(self) -> list[str]:
        """Return every column of the graph, causes first."""
        try:
            return list(TopologicalSorter(self.parents).static_order())
        except CycleError as error:
            cycle = " → ".join(error.args[1])
            raise InputError(f"The graph has a cycle: {cycle}.", "Remove one arrow.") from error


def counterfactual_scores(
    columns: Mapping[str, Floats], attributes: Mapping[str, Categorical], graph: CausalGraph
) -> Floats:
    """Move every row to the largest group, keeping its residuals, and return the new ``score``.

    Each column is regressed on its numeric parents, with one intercept for each combination of
    its attribute parents. The model is linear, so another reference group would add a constant
    and leave the order as it is.

    >>> group = {"g": Categorical.from_values("aaabb")}
    >>> scores = {"score": np.array([1.0, 2, 3, 10, 12])}
    >>> counterfactual_scores(scores, group, CausalGraph({"score": ["g"]})).tolist()
    [1.0, 2.0, 3.0, 1.0, 3.0]
    """
    groups = partition(attributes)
    reference = int(np.argmax(groups.index == groups.sizes.argmax()))
    shifts = {name: np.zeros(len(groups.index)) for name in columns}
    for name in graph.ordered():
        if not graph.parents.get(name) or name in graph.legitimate:
            continue
        numeric = [parent for parent in graph.parents[name] if parent not in attributes]
        named = {each: attributes[each] for each in graph.parents[name] if each in attributes}
        index = partition(named).index if named else np.zeros_like(groups.index)
        remainder = np.array(columns[name], dtype=np.float64)
        if numeric:
            causes = np.column_stack([columns[parent] for parent in numeric])
            spread = np.linalg.norm(causes - causes.mean(axis=0), axis=0)
            within = centre_within(causes, index) / np.where(spread > 0, spread, np.inf)
            if np.linalg.matrix_rank(within, tol=1e-8) < len(numeric):
                raise InputError(
                    f"The effects of {listing(graph.parents[name])} on {name} cannot be told "
                    "apart: one of them is constant, or follows from the others.",
                    "Take it out of the graph.",
                )
            slopes = np.linalg.lstsq(within, remainder - remainder.mean())[0] / spread
            remainder -= causes @ slopes
            shifts[name] += np.column_stack([shifts[parent] for parent in numeric]) @ slopes
        intercepts = (np.bincount(index, weights=remainder) / np.bincount(index))[index]
        shifts[name] += intercepts[reference] - intercepts
    return np.asarray(columns[SCORE] + shifts[SCORE])
