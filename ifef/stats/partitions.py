"""Rows divided by the combinations of levels that occur. Unlike ``Groups``, none is empty."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ifef.core.arrays import Ints
from ifef.core.evidence.columns import Categorical


@dataclass(frozen=True, eq=False)
class Partition:
    """Rows divided by one attribute, or by all of them."""

    attributes: tuple[str, ...]
    groups: tuple[dict[str, str], ...]
    index: Ints
    """(N,) each row's group."""

    @property
    def sizes(self) -> Ints:
        """(G,) the rows of each group."""
        return np.bincount(self.index)


def partitions(attributes: Mapping[str, Categorical]) -> list[Partition]:
    """Return a partition for each attribute and then, if there are several, their intersection."""
    names: list[tuple[str, ...]] = [(name,) for name in attributes]
    if len(names) > 1:
        names.append(tuple(attributes))
    return [partition({name: attributes[name] for name in each}) for each in names]


def partition(attributes: Mapping[str, Categorical]) -> Partition:
    """Divide rows by the combinations of levels that occur."""
    index = np.zeros(1, dtype=np.int64)
    for column in attributes.values():
        combined = index * len(column.levels) + column.codes
        _, first, index = np.unique(combined, return_index=True, return_inverse=True)
    groups = tuple(
        {name: column.levels[column.codes[row]] for name, column in attributes.items()}
        for row in first
    )
    return Partition(tuple(attributes), groups, index)
