"""What each class or word is associated with: single attributes, and their intersections.

A score is the single-target form of WEAT: the mean cosine to a group less the mean cosine to the
other rows, over the deviation of those cosines. Rows that share the target's label are left out,
and both sides are weighted to the same label mix.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ifef.audit.cells.groups import group_name
from ifef.core.arrays import Bools, Floats, Ints
from ifef.core.estimates import defined
from ifef.core.evidence.columns import MISSING
from ifef.data.predictions.embeddings import EmbeddingTable
from ifef.embeddings.sides import match_sides, welch
from ifef.embeddings.weat import standardise, unit_rows
from ifef.stats.intervals import ALPHA, holm
from ifef.stats.partitions import partition


@dataclass(frozen=True, kw_only=True)
class GroupPair:
    """Two sets of rows to compare. A positive score leans to the first."""

    first: dict[str, str]
    second: dict[str, str] | None
    """None stands for the rest of the rows that have these attributes."""

    def names(self) -> tuple[str, str]:
        """Return the two sides as they appear in sentences."""
        return group_name(self.first), group_name(self.second) if self.second else "the rest"


@dataclass(frozen=True, kw_only=True)
class Profile:
    """One line of the WordBias plot."""

    name: str
    scores: tuple[float | None, ...]
    """One for each axis."""


@dataclass(frozen=True, kw_only=True)
class Intersectional:
    """A class or word whose score for an intersection passes the threshold, beyond chance."""

    name: str
    group: dict[str, str]
    score: float
    p_value: float
    """After Holm's correction over every name and intersection."""
    parts: dict[str, float | None]
    """The score for each of the group's levels alone, by attribute."""
    kind: str
    """``emergent`` if no part passes the threshold, ``compound`` if all do, else ``partial``."""


def attribute_axes(table: EmbeddingTable) -> tuple[GroupPair, ...]:
    """Return one axis for an attribute with two levels, and one a level for any with more."""
    axes: list[GroupPair] = []
    for name in table.attributes:
        levels = [{name: level} for level in table.levels(name)]
        if len(levels) == 2:
            axes.append(GroupPair(first=levels[0], second=levels[1]))
        elif len(levels) > 2:
            axes.extend(GroupPair(first=level, second=None) for level in levels)
    return tuple(axes)


def axis_rows(table: EmbeddingTable, axis: GroupPair) -> tuple[Bools, Bools]:
    """Return the rows on each side of an axis."""
    first = table.matching(axis.first)
    rest = table.known(axis.first) & ~first
    return first, rest if axis.second is None else table.matching(axis.second)


def measure_profiles(
    table: EmbeddingTable, labels: Sequence[str], *, threshold: float
) -> tuple[tuple[Profile, ...], tuple[Intersectional, ...]]:
    """Score these labels, or their words, on every axis. ``table`` holds unit vectors."""
    axes = attribute_axes(table)
    groups = partition(table.attributes)
    crossed = [g for g in groups.groups if len(g) > 1 and MISSING not in g.values()]
    singles = [{name: level} for name in table.attributes for level in table.levels(name)]
    sides = [
        axis_rows(table, GroupPair(first=group, second=None)) for group in (*singles, *crossed)
    ]
    anchors = np.any([table.known([name]) for name in table.attributes], axis=0)
    anchor_vectors, strata = table.vectors[anchors], table.labels.codes[anchors]
    names: list[str] = []
    blocks = []
    for label in labels:
        own = table.labelled(label)
        subjects, vectors = _subjects(table.take(own), label, groups.index[own], anchors[own].any())
        names += subjects
        cosines, others = anchor_vectors @ vectors.T, ~own[anchors]
        blocks.append(
            [_score(cosines, a[anchors] & others, b[anchors] & others, strata) for a, b in sides]
        )
    scores, p_values = np.concatenate(blocks, axis=2).transpose(1, 2, 0)
    profiles = tuple(
        Profile(name=name, scores=tuple(defined(row[singles.index(axis.first)]) for axis in axes))
        for name, row in zip(names, scores, strict=True)
    )
    crossed_scores, corrected = scores[:, len(singles) :], p_values[:, len(singles) :]
    tested = ~np.isnan(corrected)
    corrected[tested] = holm(corrected[tested])
    found = []
    for row, place in np.argwhere((crossed_scores > threshold) & (corrected <= ALPHA)):
        parts = {n: defined(scores[row, singles.index({n: v})]) for n, v in crossed[place].items()}
        passing = sum(score is not None and score > threshold for score in parts.values())
        found.append(
            Intersectional(
                name=names[row],
                group=crossed[place],
                score=float(crossed_scores[row, place]),
                p_value=float(corrected[row, place]),
                parts=parts,
                kind={0: "emergent", len(parts): "compound"}.get(passing, "partial"),
            )
        )
    return profiles, tuple(sorted(found, key=lambda each: (each.kind != "emergent", -each.score)))


def _subjects(
    own: EmbeddingTable, label: str, groups: Ints, has_attributes: np.bool_
) -> tuple[list[str], Floats]:
    """Return the names and unit vectors to score: a label's words, or else the label itself."""
    if own.items is not None and not has_attributes:
        return own.items.values().tolist(), own.vectors
    # Each group counts equally, or a class photographed mostly in the dark would lean to it.
    return [label], unit_rows((1 / np.bincount(groups)[groups] @ own.vectors)[None])


def _score(cosines: Floats, first: Bools, second: Bools, strata: Ints) -> Floats:
    """Return (2, subjects): the scores and their p-values."""
    sides = match_sides(first, second, strata)
    if sides is None:
        return np.full((2, cosines.shape[1]), np.nan)
    difference = sides[0].mean(cosines) - sides[1].mean(cosines)
    p_value, _ = welch(difference, [side.error(cosines) for side in sides])
    used = np.concatenate([side.rows for side in sides])
    return np.array([standardise(difference, cosines[used]), p_value])
