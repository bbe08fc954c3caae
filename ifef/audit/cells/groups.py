"""Groups (combinations of attribute levels) and how they are named."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from ifef.core.arrays import Ints
from ifef.core.errors import InputError
from ifef.core.evidence.columns import MISSING
from ifef.core.evidence.predictions import Predictions
from ifef.core.formatting import listing

MAX_GROUPS = 2_000
"""Gap bounds compare every pair of groups, and no test set fills more than this."""
MAX_CELLS = 200_000


@dataclass(frozen=True, eq=False)
class Grid:
    """Every combination of some attributes' levels, the empty ones included."""

    attributes: tuple[str, ...]
    levels: tuple[tuple[str, ...], ...]
    """Each attribute's levels."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of levels of each attribute."""
        return tuple(len(levels) for levels in self.levels)

    def __len__(self) -> int:
        return math.prod(self.shape)

    def names(self) -> list[dict[str, str]]:
        """Return each group as ``{attribute: level}``."""
        return [dict(zip(self.attributes, each, strict=True)) for each in product(*self.levels)]

    def name(self, group: int) -> dict[str, str]:
        """Return one group likewise."""
        places = zip(self.attributes, self.levels, np.unravel_index(group, self.shape), strict=True)
        return {name: levels[at] for name, levels, at in places}


@dataclass(frozen=True, eq=False)
class Groups(Grid):
    """A grid, and where each row lies in it."""

    index: Ints
    """(N,) each row's group. The last attribute varies fastest."""

    def cells(self, classes: Ints) -> Ints:
        """Return each row's cell, given its class. Cell ``(k, g)`` is ``k * len(self) + g``."""
        return classes.astype(np.int64) * len(self) + self.index


def group_rows(predictions: Predictions, by: Sequence[str]) -> Groups:
    """Assign each row to its group."""
    index = np.zeros(len(predictions), dtype=np.int64)
    levels = []
    for name in by:
        column = predictions.attribute(name)
        # A declared level with no rows stays: a set with no dark photo proves nothing of the dark.
        kept = np.bincount(column.codes, minlength=len(column.levels)) > 0
        kept |= np.array(column.levels) != MISSING
        levels.append(tuple(column.levels[code] for code in np.flatnonzero(kept)))
        index = index * len(levels[-1]) + (np.cumsum(kept) - 1)[column.codes]
    groups = Groups(tuple(by), tuple(levels), index)
    count = math.prod(groups.shape)
    cells = count * np.count_nonzero(np.bincount(predictions.y_true))
    if count > MAX_GROUPS or cells > MAX_CELLS:
        sizes = listing(f"{name} ({size:,})" for name, size in zip(by, groups.shape, strict=True))
        raise InputError(
            f"The levels of {sizes} form {count:,} groups and {cells:,} cells; the limits are "
            f"{MAX_GROUPS:,} and {MAX_CELLS:,}.",
            "Name fewer attributes in --by, or merge levels.",
        )
    return groups


def group_name(group: Mapping[str, str]) -> str:
    """Return a group as it appears in sentences.

    >>> group_name({"lighting": "low", "background": "simple"})
    'lighting=low, background=simple'
    """
    terms = (
        f"{name}{' ' if level[:2] in ('< ', '≥ ', '≠ ') else '='}{level}"
        for name, level in group.items()
    )
    return ", ".join(terms) or "all rows"


def cell_name(class_: str, group: Mapping[str, str]) -> str:
    """Return a cell's short name.

    >>> cell_name("chair", {"lighting": "low", "background": "simple"})
    'chair/low/simple'
    """
    return "/".join((class_, *group.values()))


def rows_name(class_: str | None, group: Mapping[str, str]) -> str:
    """Return a class, a group or a cell in words that need no legend.

    >>> rows_name("chair", {"lighting": "low"}), rows_name(None, {"age": "≥ 78"})
    ('chair with lighting=low', 'age ≥ 78')
    """
    if class_ is None:
        return group_name(group)
    # A bare number would not read as a class.
    name = f"class {class_}" if class_.lstrip("-").isdigit() else class_
    return f"{name} with {group_name(group)}" if group else name


def plain_name(class_: str | None, group: Mapping[str, str]) -> str:
    """Return the same for a reader who has never seen a report.

    >>> plain_name("chair", {"lighting": "low", "age": "≥ 78"})
    'class chair where lighting is low and age is ≥ 78'
    """
    where = " and ".join(f"{name} is {level}" for name, level in group.items())
    parts = ([] if class_ is None else [f"class {class_}"]) + ([f"where {where}"] if where else [])
    return " ".join(parts) or "all rows"
