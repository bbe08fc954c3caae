"""Where a dataset is thin, and what to collect (Asudeh, Jin and Jagadish, 2019).

A pattern gives the class and each attribute a value or a wildcard. It is *uncovered* if too few
rows match it, and *maximal* if turning any one value into a wildcard would cover it. The maximal
patterns are the shortest description of every thin spot.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ifef.audit.cells.counts import FEW_IMAGES
from ifef.core.arrays import Bools, Ints
from ifef.core.errors import InputError
from ifef.core.evidence.columns import MISSING, Categorical
from ifef.core.evidence.predictions import Predictions
from ifef.core.formatting import listing

_MAX_PATTERNS = 60_000_000
"""Every pattern is counted in one array, which this keeps to a few hundred megabytes."""


@dataclass(frozen=True, kw_only=True)
class Pattern:
    """Rows of one kind, and how many more of them are wanted."""

    class_: str | None
    """None stands for any class."""
    group: dict[str, str]
    """An attribute that is absent may have any level."""
    n: int
    more_images: int


@dataclass(frozen=True, kw_only=True)
class Coverage:
    """The thin spots of a dataset. The lists are cut short; the counts are not."""

    min_images: int
    uncovered: tuple[Pattern, ...]
    """Maximal uncovered patterns: the most general first, then the emptiest."""
    uncovered_count: int
    plan: tuple[Pattern, ...]
    """Cells to collect for, so that each new image counts towards many patterns."""
    left_after_plan: int
    """The maximal patterns that are still short when a plan was cut short."""
    images_to_fill_cells: int
    """What it would take to bring every single cell to ``min_images``."""


def pattern_name(pattern: Pattern) -> str:
    """Return a pattern as it appears in sentences.

    >>> pattern_name(Pattern(class_="chair", group={"lighting": "low"}, n=3, more_images=27))
    'chair, lighting=low'
    """
    terms = [f"{name}={level}" for name, level in pattern.group.items()]
    return ", ".join(terms if pattern.class_ is None else [pattern.class_, *terms]) or "all rows"


def measure_coverage(predictions: Predictions, by: Sequence[str]) -> Coverage:
    """Return the coverage of an audit's rows. A class that they lack is left out."""
    held, codes = np.unique(predictions.y_true, return_inverse=True)
    labels = Categorical(codes, tuple(predictions.classes[k] for k in held))
    attributes = {name: predictions.attribute(name) for name in by}
    return uncovered_patterns(labels, attributes)


def uncovered_patterns(
    labels: Categorical,
    attributes: Mapping[str, Categorical],
    *,
    min_images: int = FEW_IMAGES,
    most: int = 50,
) -> Coverage:
    """Find the maximal patterns with fewer than ``min_images`` rows, and plan how to fill them.

    Levels with no rows count, so an absent condition is reported. The level ``missing`` is never
    asked for. Each list holds at most ``most`` entries.

    >>> rooms = {"light": Categorical.from_values(["dark"] + ["lit"] * 7)}
    >>> pets = Categorical.from_values(["cat", "dog"] * 4)
    >>> [pattern_name(each) for each in uncovered_patterns(pets, rooms, min_images=3).uncovered]
    ['light=dark']
    """
    columns = [labels, *attributes.values()]
    levels = [labels.levels, *(_collectable(column) for column in attributes.values())]
    if math.prod(len(each) + (len(each) > 1) for each in levels) > _MAX_PATTERNS:
        raise InputError(
            f"The levels of {listing(attributes)} form too many patterns to count.",
            "Name fewer attributes in --by, or merge levels.",
        )
    # A column with one value throughout adds no pattern, and would double the array.
    axes = [i for i, column in enumerate(columns) if levels[i] and len(column.levels) > 1]
    counts = _count([columns[i] for i in axes], [levels[i] for i in axes], rows=len(labels))
    maximal = _maximal(counts < min_images)
    found = np.argwhere(maximal)

    def describe(index: Ints, more: int, *, whole_cell: bool) -> Pattern:
        values = {i: levels[i][0] for i in range(len(levels)) if whole_cell and levels[i]}
        values |= {i: levels[i][v] for i, v in zip(axes, index, strict=True) if v < len(levels[i])}
        group = {name: values[i] for i, name in enumerate(attributes, 1) if i in values}
        n = int(counts[tuple(index)])
        return Pattern(class_=values.get(0), group=group, n=n, more_images=int(more))

    short = min_images - counts[maximal]
    terms = (found < np.subtract(counts.shape, 1)).sum(axis=1)
    first = np.lexsort((-short, terms))[:most]
    cells = counts[(slice(-1),) * counts.ndim]
    plan, left = _plan(maximal, short, np.asarray(cells), most=most)
    return Coverage(
        min_images=min_images,
        uncovered=tuple(describe(found[i], short[i], whole_cell=False) for i in first),
        uncovered_count=len(found),
        plan=tuple(describe(np.array(at), more, whole_cell=True) for at, more in plan.items()),
        left_after_plan=left,
        images_to_fill_cells=int(np.maximum(min_images - cells, 0).sum()),
    )


def _collectable(column: Categorical) -> tuple[str, ...]:
    return tuple(level for level in column.levels if level != MISSING)


def _count(columns: Sequence[Categorical], levels: Sequence[Sequence[str]], *, rows: int) -> Ints:
    """Count the rows of every pattern. The last index of each axis is its wildcard."""
    shape = tuple(len(each) + 1 for each in levels)
    flat = np.zeros(rows, dtype=np.int64)
    for column, each in zip(columns, levels, strict=True):
        place = {level: index for index, level in enumerate(each)}
        places = np.array([place.get(level, len(each)) for level in column.levels])
        flat = flat * (len(each) + 1) + places[column.codes]
    counts = np.bincount(flat, minlength=math.prod(shape)).astype(np.int32).reshape(shape)
    for axis in range(counts.ndim):
        along = np.moveaxis(counts, axis, 0)
        along[-1] = along.sum(axis=0)
    return counts


def _maximal(uncovered: Bools) -> Bools:
    maximal = np.array(uncovered)
    for axis in range(maximal.ndim):
        np.moveaxis(maximal, axis, 0)[:-1] &= ~np.moveaxis(uncovered, axis, 0)[-1]
    return maximal


def _plan(
    maximal: Bools, short: Ints, cells: Ints, *, most: int
) -> tuple[dict[tuple[int, ...], int], int]:
    """Keep adding to the cell that matches the most short patterns, the emptiest on a tie."""
    patterns, short = np.argwhere(maximal), np.array(short)
    wild = patterns == np.array(cells.shape, dtype=int)
    matches = maximal.astype(np.int32)
    for axis in range(matches.ndim):
        along = np.moveaxis(matches, axis, 0)
        matches = np.moveaxis(along[:-1] + along[-1], 0, axis)
    sizes = cells.astype(np.int64)
    plan: dict[tuple[int, ...], int] = {}
    while (short > 0).any():
        best = np.where(matches == matches.max(), sizes, np.inf).argmin()
        cell = tuple(int(index) for index in np.unravel_index(best, cells.shape))
        if cell not in plan and len(plan) == most:
            break
        helped = np.flatnonzero((short > 0) & (wild | (patterns == cell)).all(axis=1))
        step = int(short[helped].min())
        plan[cell] = plan.get(cell, 0) + step
        sizes[cell] += step
        short[helped] -= step
        for done in helped[short[helped] == 0]:
            spans = zip(wild[done], cell, strict=True)
            matches[tuple(slice(None) if any_level else at for any_level, at in spans)] -= 1
    return plan, int((short > 0).sum())
