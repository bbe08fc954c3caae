"""Attribute columns: named levels, and the binning that turns numbers into levels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from ifef.core.arrays import Bools, Floats, Ints, Texts

MISSING = "missing"
"""The level of a row that has no value. Such rows stay in every count."""
WRITTEN_MISSING = "missing (as written)"
"""The level of cells that hold that word, in a column that also has empty ones."""


def level_names(texts: Sequence[str]) -> list[str]:
    """Return the level that each text of a column stands for."""
    names = {"": MISSING, MISSING: WRITTEN_MISSING} if "" in texts else {}
    return [names.get(text, text) for text in texts]


@dataclass(frozen=True, eq=False)
class Categorical:
    """A column of named levels: row ``i`` has ``levels[codes[i]]``. A level may have no rows."""

    codes: Ints
    levels: tuple[str, ...]
    edges: tuple[float, ...] | None = None
    """Where the numbers behind the levels were cut. None for a column of names."""

    @classmethod
    def from_values(cls, values: Iterable[object]) -> "Categorical":
        """Encode values as text, in sorted order. None and empty text become ``missing``.

        >>> Categorical.from_values(["b", "", "a"]).levels
        ('a', 'b', 'missing')
        """
        texts = level_names(["" if value is None else str(value) for value in values])
        levels = sorted(set(texts), key=lambda level: (level == MISSING, level))
        return cls(np.arange(len(texts)), ()).recoded(texts, levels)

    def __len__(self) -> int:
        return len(self.codes)

    def values(self) -> Texts:
        """Return each row's level."""
        return np.array(self.levels, dtype=object)[self.codes]

    def has(self, level: str) -> Bools:
        """Return which rows have a level. None has one that the column lacks."""
        return np.asarray(self.codes == (*self.levels, level).index(level))

    def recoded(self, names: Sequence[str], levels: Sequence[str]) -> "Categorical":
        """Return the column with its levels renamed to ``names``, in the order of ``levels``."""
        code_of = {level: code for code, level in enumerate(levels)}
        codes = np.array([code_of[name] for name in names], dtype=np.int32)
        return Categorical(codes[self.codes], tuple(levels))

    def take(self, rows: Ints | Bools) -> "Categorical":
        """Return the chosen rows, with the same levels."""
        return replace(self, codes=self.codes[rows])


def bin_scores(scores: Floats, *, bins: int = 4) -> Categorical:
    """Cut numbers at their quantiles into levels that are named by their edges.

    Edges are rounded before the cut, so a level's name is exactly its rule. Ties give fewer
    bins, never empty ones. NaN becomes ``missing``.

    >>> bin_scores(np.arange(1.0, 10.0)).levels
    ('< 3', '3 to < 5', '5 to < 7', '≥ 7')
    """
    return cut_at(scores, _edges(scores[np.isfinite(scores)].astype(np.float64), bins))


def cut_at(scores: Floats, edges: Sequence[float]) -> Categorical:
    """Cut numbers at rising edges. A number that is an edge goes to the level above it.

    >>> cut_at(np.array([18.0, 60.0, np.nan]), [30, 60]).values().tolist()
    ['< 30', '≥ 60', 'missing']
    """
    known = ~np.isnan(scores)
    names = [np.format_float_positional(edge, trim="-") for edge in edges]
    if names:
        inner = (f"{low} to < {high}" for low, high in pairwise(names))
        levels = [f"< {names[0]}", *inner, f"≥ {names[-1]}"]
    else:
        levels = ["any"] if known.any() else []
    codes = np.full(len(scores), len(levels), dtype=np.int32)
    codes[known] = np.searchsorted(edges, scores[known].astype(np.float64), side="right")
    return Categorical(codes, tuple(levels if known.all() else [*levels, MISSING]), tuple(edges))


def number_texts(numbers: Floats) -> list[str]:
    """Spell numbers as the levels that a table would have given. NaN is empty.

    >>> number_texts(np.array([3.0, 0.1, np.nan]))
    ['3', '0.1', '']
    """
    return [f"{number:.15g}" if number == number else "" for number in numbers.tolist()]


def _edges(values: Floats, bins: int) -> list[float]:
    """Return the shortest decimals that cut ``values`` nearly where their quantiles do."""
    if len(values) == 0:
        return []
    ordered = np.sort(values)
    exact = np.unique(ordered[np.arange(1, bins) * len(ordered) // bins])
    # Most rows may tie at the minimum (a count that is usually 0): cut just above it instead.
    above_least = ordered[np.searchsorted(ordered, ordered[0], side="right") :][:1]
    exact = np.unique(np.maximum(exact, above_least)) if len(above_least) else exact[:0]
    wanted = np.searchsorted(ordered, exact)
    for digits in range(3, 18):
        edges = [float(f"{edge:.{digits}g}") for edge in exact]
        cuts = np.searchsorted(ordered, edges)
        filled = np.all(np.diff(cuts, prepend=0, append=len(ordered)) > 0)
        if filled and np.all(np.abs(cuts - wanted) <= max(1, len(ordered) // 50)):
            break
    return edges
