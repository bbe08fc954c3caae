"""Rules that pick rows of a table, and how they read."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from ifef.core.arrays import Bools
from ifef.core.evidence.predictions import Predictions


class Region(Protocol):
    """Any way of picking rows that does not look at whether they were predicted right."""

    def rows(self, table: Predictions) -> Bools:
        """Return which rows it picks."""

    def text(self) -> str:
        """Return it in words that can follow "where"."""


@dataclass(frozen=True, kw_only=True)
class Term:
    """One condition: a column has a level, has none of some, or lies in ``[at_least, below)``."""

    column: str
    level: str | None = None
    other_than: tuple[str, ...] = ()
    at_least: float | None = None
    below: float | None = None

    def rows(self, table: Predictions) -> Bools:
        """Return the rows that meet it. A missing score meets only the level ``missing``."""
        if self.column in table.attributes:
            column = table.attributes[self.column]
            wanted = [
                level == self.level if self.level is not None else level not in self.other_than
                for level in column.levels
            ]
            return np.asarray(np.array(wanted)[column.codes])
        scores = table.scores[self.column]
        if self.level is not None:
            return np.asarray(np.isnan(scores))
        # A NumPy scalar keeps a float32 column from rounding the threshold.
        rows = scores >= np.float64(-np.inf if self.at_least is None else self.at_least)
        return np.asarray(rows if self.below is None else rows & (scores < np.float64(self.below)))

    def level_name(self) -> str:
        """Return what it asks of its column, as a level would be named.

        >>> Term(column="noise", at_least=2.0, below=3.5).level_name()
        '2 to < 3.5'
        """
        if self.level is not None:
            return self.level
        if self.other_than:
            return f" and {self.column} ".join(f"≠ {level}" for level in self.other_than)
        if self.at_least is None:
            return f"< {self.below:.15g}"
        if self.below is None:
            return f"≥ {self.at_least:.15g}"
        return f"{self.at_least:.15g} to < {self.below:.15g}"

    def condition(self) -> str:
        """Return the same in words that follow the column's name."""
        between = self.at_least is not None and self.below is not None
        return ("= " if self.level is not None else "is " * between) + self.level_name()


@dataclass(frozen=True)
class Conjunction:
    """The rows that meet every term, within one true class if it names one."""

    terms: tuple[Term, ...]
    class_: str | None = None

    @classmethod
    def of(cls, terms: Iterable[Term], class_: str | None = None) -> "Conjunction":
        """Build a rule with one term a column."""
        merged: dict[str, Term] = {}
        for term in terms:
            merged[term.column] = _both(merged.get(term.column, term), term)
        return cls(tuple(merged.values()), class_)

    def rows(self, table: Predictions) -> Bools:
        """Return which rows it picks."""
        rows = np.ones(len(table), dtype=bool)
        if self.class_ is not None:
            rows &= table.y_true == table.classes.index(self.class_)
        for term in self.terms:
            rows &= term.rows(table)
        return rows

    def text(self) -> str:
        """Return it in words."""
        parts = [f"{term.column} {term.condition()}" for term in self.terms]
        return " and ".join(parts if self.class_ is None else [*parts, f"class = {self.class_}"])


def _both(first: Term, second: Term) -> Term:
    if first.level is not None or second.level is not None:
        return first if first.level is not None else second
    pair = (first, second)
    return replace(
        first,
        other_than=tuple(dict.fromkeys(first.other_than + second.other_than)),
        at_least=max((each.at_least for each in pair if each.at_least is not None), default=None),
        below=min((each.below for each in pair if each.below is not None), default=None),
    )
