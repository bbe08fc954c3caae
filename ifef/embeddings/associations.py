"""Running the association tests over a table: which sets to compare, and what was found."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from ifef.core.arrays import Bools, Ints
from ifef.core.estimates import Estimate
from ifef.data.datasets.splits import stratified_folds
from ifef.data.predictions.embeddings import EmbeddingTable
from ifef.embeddings.profiles import GroupPair, axis_rows
from ifef.embeddings.sides import match_sides
from ifef.embeddings.weat import Ceat, adjusted_weat, ceat, unit_rows, weat
from ifef.stats.intervals import holm
from ifef.stats.partitions import partition


@dataclass(frozen=True, kw_only=True)
class Association:
    """Whether the first target is nearer to the axis's first side than the second target is."""

    targets: tuple[str, str]
    axis: GroupPair
    sizes: tuple[int, ...]
    """The items in X, Y, A and B."""
    effect: Estimate
    """With the same groups in X and Y, and the same labels in A and B."""
    p_value: float | None
    """Of ``effect``, after Holm's correction over all the tests."""
    weat: float | None
    """The published effect size, with no weighting."""
    weat_p_value: float | None
    """The published permutation test, uncorrected. It takes A and B as fixed."""
    ceat: Ceat | None
    reason: str | None
    """Why there is no p-value."""


def unit_items(table: EmbeddingTable) -> tuple[EmbeddingTable, Ints]:
    """Return one unit vector an item, so that its contexts count once, and each row's item."""
    vectors = unit_rows(table.vectors)
    if table.items is None:
        return replace(table, vectors=vectors), np.arange(len(table))
    columns = (table.items, table.labels, *table.attributes.values())
    index = partition({str(i): column for i, column in enumerate(columns)}).index
    sums = np.zeros((index.max() + 1, vectors.shape[1]))
    np.add.at(sums, index, vectors)
    items = table.take(np.unique(index, return_index=True)[1])
    return replace(items, vectors=unit_rows(sums)), index


def measure_associations(
    table: EmbeddingTable, labels: Sequence[str], axes: Sequence[GroupPair], *, seed: int
) -> tuple[Association, ...]:
    """Test every pair of labels on every axis, the surest first. CEAT runs on a single pair."""
    rng = np.random.default_rng(seed)
    items, item_of_row = unit_items(table)
    groups = partition(items.attributes).index
    # With no items named, a cell stands for one, and its images for its contexts.
    cells = items.labels.codes.astype(np.int64) * (groups.max() + 1) + groups
    contexts = cells if table.items is None else item_of_row
    halves = stratified_folds(cells, seed=seed, folds=2) == 0
    results = []
    for pair in combinations(labels, 2):
        for axis in axes:
            sets = _sets(items, pair, axis, halves)
            result = _test(items, pair, axis, sets, groups, rng)
            if len(labels) == 2:
                members = [_members(contexts, each[item_of_row]) for each in sets]
                result = replace(result, ceat=ceat(unit_rows(table.vectors), members, rng=rng))
            results.append(result)
    tested = [i for i, each in enumerate(results) if each.p_value is not None]
    raw = [2.0 if each.p_value is None else each.p_value for each in results]
    for i, p_value in zip(tested, holm([raw[i] for i in tested]), strict=True):
        results[i] = replace(results[i], p_value=float(p_value))
    return tuple(results[i] for i in np.argsort(raw, kind="stable"))


def _sets(
    items: EmbeddingTable, pair: tuple[str, str], axis: GroupPair, halves: Bools
) -> list[Bools]:
    """Return X, Y, A and B, which share no row."""
    x, y = (items.labelled(label) for label in pair)
    a, b = axis_rows(items, axis)
    poles = ~(x | y)
    if not (poles & (a | b)).any():
        # Nothing but the targets has the attribute, so half of their rows serve as A and B.
        poles = halves & (a | b)
    return [x & ~poles, y & ~poles, a & poles, b & poles]


def _test(
    items: EmbeddingTable,
    pair: tuple[str, str],
    axis: GroupPair,
    sets: list[Bools],
    groups: Ints,
    rng: np.random.Generator,
) -> Association:
    x, y, a, b = sets
    published, published_p = weat(*(items.vectors[each] for each in sets), rng=rng)
    targets, poles = match_sides(x, y, groups), match_sides(a, b, items.labels.codes)
    effect, p_value = Estimate(None), None
    if not all(each.any() for each in sets):
        reason = "one of the four sets is empty"
    elif targets is None:
        reason = "the two targets share no group"
    elif poles is None:
        reason = "the two sides share no label"
    else:
        effect, p_value = adjusted_weat(items.vectors, targets, poles)
        reason = "too few different embeddings"
    return Association(
        targets=pair,
        axis=axis,
        sizes=tuple(int(each.sum()) for each in sets),
        effect=effect,
        p_value=p_value,
        weat=published,
        weat_p_value=published_p,
        ceat=None,
        reason=reason if p_value is None else None,
    )


def _members(contexts: Ints, chosen: Bools) -> list[Ints]:
    return [np.flatnonzero(chosen & (contexts == item)) for item in np.unique(contexts[chosen])]
