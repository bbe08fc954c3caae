"""The groups that a post-processor was fitted on, kept so that new rows fall into the same ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ifef.core.arrays import Floats, Ints
from ifef.core.errors import InputError
from ifef.core.evidence.columns import MISSING, Categorical, number_texts
from ifef.core.evidence.predictions import Predictions
from ifef.data.predictions.classes import ClassIndex

UNSEEN = -1


@dataclass(frozen=True)
class Attribute:
    """A column's levels, and for a numeric one the edges at which it was cut."""

    name: str
    levels: tuple[str, ...]
    edges: tuple[float, ...] | None = None

    @classmethod
    def of(cls, table: Predictions, name: str) -> "Attribute":
        """Record a column as the audit groups it."""
        column = table.attribute(name)
        return cls(name, column.levels, column.edges)

    def codes(self, table: Predictions) -> Ints:
        """Return each row's level, or ``UNSEEN``."""
        if self.edges is None:
            column = table.attributes.get(self.name) or _as_levels(table, self.name)
            index = ClassIndex(self.levels)
            known = [index.find(level) for level in column.levels]
            return np.array([UNSEEN if code is None else code for code in known])[column.codes]
        scores = (
            table.scores[self.name] if self.name in table.scores else _as_numbers(table, self.name)
        )
        missing = self.levels.index(MISSING) if MISSING in self.levels else UNSEEN
        return np.where(np.isnan(scores), missing, np.searchsorted(self.edges, scores, "right"))


def groups_of(table: Predictions, attributes: Sequence[Attribute]) -> Ints:
    """Return each row's group, or ``UNSEEN`` if one of its levels is new."""
    group, known = np.zeros(len(table), dtype=np.int64), np.ones(len(table), dtype=bool)
    for attribute in attributes:
        codes = attribute.codes(table)
        group, known = group * len(attribute.levels) + codes, known & (codes != UNSEEN)
    return np.where(known, group, UNSEEN)


# Whether a column of numbers is read as levels depends on how many different ones a table has.


def _as_levels(table: Predictions, name: str) -> Categorical:
    if name not in table.scores:
        return table.attribute(name)
    return Categorical.from_values(number_texts(table.scores[name]))


def _as_numbers(table: Predictions, name: str) -> Floats:
    column = table.attribute(name)
    try:
        numbers = [np.nan if level == MISSING else float(level) for level in column.levels]
    except ValueError as error:
        raise InputError(
            f"The post-processor was fitted on numbers in {name!r}, but here: {error}.",
            "Give that column as numbers.",
        ) from error
    return np.array(numbers)[column.codes]
