"""Finding a table's probabilities: a column a class, a column of lists, or one binary score."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from ifef.core.arrays import Floats, Ints
from ifef.core.errors import InputError
from ifef.core.evidence.predictions import predicted_classes
from ifef.core.formatting import listing
from ifef.data.predictions.classes import (
    ClassColumn,
    ClassIndex,
    as_number,
    find_classes,
    first_number,
    in_usual_order,
    is_conventional_pair,
)
from ifef.data.tables import Table

_CLASS_COLUMN = re.compile(r"(?:p|prob|proba)(?:[_ -]\s*(.+)|\((.+)\))", re.IGNORECASE)
_AFFIX = re.compile(
    r"(?i)^(probability|score|conf|confidence|pred)[_ .-]|[_ .-](p|proba?|probability|score|conf)$"
)
_SLACK = 0.02
"""How far from 1 a row may sum, besides what rounding each cell to two places can add."""


@dataclass(frozen=True, eq=False)
class ClassScores:
    """(N, K) scores, the columns that they came from, and the classes that those name."""

    values: Floats
    columns: tuple[str, ...]
    classes: tuple[str, ...] | None


def class_columns(
    table: Table, known: Sequence[str], *, label: str, prediction: str | None
) -> dict[str, str]:
    """Return {class: column} for ``p_<class>``. One called p_value is only an attribute."""
    others = (name for name in table.names if name not in (label, prediction))
    named = {each[1] or each[2]: each[0] for each in map(_CLASS_COLUMN.fullmatch, others) if each}
    index = ClassIndex(known)
    if any(index.find(name) is not None for name in named):
        return named
    if len(named) < 2:
        return {}
    if all(map(str.isdecimal, named)):
        return named
    if not all(as_number(name).isdecimal() for name in known):
        return {}
    # The labels are indices, so only the cells can tell p_cat and p_dog from p_value and p_age.
    if prediction is None:
        return named
    if not all(map(table.is_numeric, named.values())):
        return {}
    values = np.column_stack([table.numbers(name) for name in named.values()])
    return {} if as_probabilities(values, []) is None else named


def without_affix(column: str) -> str:
    """Return the class that a column such as ``cat_prob`` or ``score_cat`` would be for."""
    return _AFFIX.sub("", column)


def class_named_columns(
    table: Table, known: Sequence[str], taken: Collection[str | None], *, listed: bool
) -> dict[str, str]:
    """Return {class: column} for columns called ``cat``, ``cat_prob`` or the like.

    They could be attributes or one-hot labels, so they must be fractions that sum to 1, or else
    be just the classes that are ``listed``.
    """
    index = ClassIndex(known)
    names = {name: without_affix(name) for name in table.names if name not in taken}
    named = [x for x in names if index.find(names[x]) is not None and table.is_numeric(x)]
    if len(named) < 2 or len({names[x] for x in named}) < len(named):
        return {}
    # A class that is never a label or a prediction has a column too, beside the others.
    order = list(names)
    start, stop = order.index(named[0]), order.index(named[-1]) + 1

    def is_share(name: str) -> bool:
        cells = table.numbers(name) if table.is_numeric(name) else np.array([2.0])
        return not ((cells < 0) | (cells > 1)).any() and bool((cells % 1 > 0).any())

    before = list(takewhile(is_share, reversed(order[:start])))[::-1]
    block = [
        *before,
        *filter(table.is_numeric, order[start:stop]),
        *takewhile(is_share, order[stop:]),
    ]
    for columns in (named,) if listed else (block, named):
        values = np.column_stack([table.numbers(name) for name in columns])
        usable = len(columns) == len(known) if listed else as_probabilities(values, []) is not None
        if usable and (values[np.isfinite(values)] % 1 > 0).any():
            return {names[name]: name for name in columns}
    return {}


def read_class_scores(table: Table, named: dict[str, str], known: Sequence[str]) -> ClassScores:
    """Read a column for each class, leaving out strangers that spoil the sum."""
    index = ClassIndex(known)
    sure = [name for name in named if index.find(name) is not None]
    names = [name for name in named if name in sure or table.is_numeric(named[name]) or not sure]
    values = np.empty((len(table), len(names)))
    for position, name in enumerate(names):
        values[:, position] = table.numbers(named[name])
    if 1 < len(sure) < len(names) and not _sums_to(values, 1):
        fewer = values[:, [names.index(name) for name in sure]]
        if _sums_to(fewer, 1):
            values, names = fewer, sure
    return ClassScores(values, tuple(named[name] for name in names), tuple(names))


def classes_of(
    scores: ClassScores | None, labels: ClassColumn, predictions: ClassColumn | None
) -> tuple[str, ...] | None:
    """Return the classes in the order of the scores, spelt as the labels spell them."""
    if scores is None:
        return None
    written = labels.names()
    indexed = all(as_number(name).isdecimal() for name in written)
    if scores.classes is not None and (indexed or not all(map(str.isdecimal, scores.classes))):
        index = ClassIndex(scores.classes)
        spelling = {index.find(name): name for name in reversed(written)}
        names = tuple(spelling.get(n, name) for n, name in enumerate(scores.classes))
        # Which of two classes is the positive one must not hang on the order of the columns.
        usual = in_usual_order(names)
        by_name = not indexed or all(map(str.isdecimal, names)) or is_conventional_pair(usual)
        return usual if len(names) == 2 and by_name else names
    if indexed:
        count = scores.values.shape[1]
        first = first_number(map(as_number, written), count) or 0
        return tuple(map(str, range(first, first + count)))
    found, codes = find_classes(labels, predictions)
    if predictions and len(found) == scores.values.shape[1]:
        said = predictions.encode(codes)
        # Sorted order is the usual one, and the predictions can confirm it.
        if len(np.unique(said)) >= len(found) - 1 and np.array_equal(
            said, predicted_classes(scores.values)
        ):
            return found
    raise InputError(
        f"{labels.table.source} does not say which class each score in "
        f"{listing(scores.columns, most=3)} belongs to.",
        "Name them in order with --classes.",
    )


def in_class_order(scores: ClassScores, classes: Sequence[str], source: str) -> Floats:
    """Return the scores with a column for each of ``classes``."""
    count = scores.values.shape[1]
    if count != len(classes):
        raise InputError(
            f"{source} has {count:,} scores a row ({listing(scores.columns, most=4)}) for "
            f"{len(classes):,} classes ({listing(classes, most=4)}).",
            "Give one score for each class, and name every class with --classes.",
        )
    if scores.classes is None or scores.classes == tuple(classes):
        return scores.values
    for names in (classes, [str(position) for position in range(count)]):
        order = list(map(ClassIndex(scores.classes).find, names))
        if None not in order and len(set(order)) == count:
            return scores.values[:, np.array(order)]
    raise InputError(
        f"The columns {listing(scores.columns, most=4)} of {source} do not match the classes "
        f"{listing(classes, most=4)}.",
        "Name a column p_<class> for each class.",
    )


def as_probabilities(values: Floats, notes: list[str]) -> Floats | None:
    """Return probabilities, from percentages or logarithms too. None for any other scores."""
    unknown = ~np.isfinite(_row_sums(values))
    if _sums_to(values, 1):
        return np.where(unknown[:, None], np.nan, values) if unknown.any() else values
    if _sums_to(values, 100):
        notes.append("The probabilities are read as percentages.")
        return np.where(unknown[:, None], np.nan, values / 100)
    if not (values > 0).any() and _sums_to(np.exp(values), 1):
        notes.append("The probabilities are read as logarithms.")
        return np.where(np.isnan(values).any(axis=1, keepdims=True), np.nan, np.exp(values))
    return None


def _row_sums(values: Floats) -> Floats:
    # Several times as fast as sum(axis=1) on rows this short.
    return np.asarray(np.einsum("ij->i", values))


def _sums_to(values: Floats, total: int) -> bool:
    sums = _row_sums(values) / total
    known = np.isfinite(sums)
    slack = _SLACK + min(0.005 * values.shape[1], 0.1)
    negative = (values < 0).any() and (values[known] < 0).any()
    return bool(known.any() and not negative and np.abs(sums[known] - 1).max() <= slack)


def meaning_of_score(score: Floats, y_pred: Ints) -> str:
    """Return whose probability a binary score is: ``second``, ``first`` or ``predicted``.

    >>> meaning_of_score(np.array([0.9, 0.6, 0.7, 0.95]), np.array([0, 0, 1, 1]))
    'predicted'
    """
    first, second = (score[(y_pred == code) & ~np.isnan(score)] for code in (0, 1))
    if len(first) == 0 or len(second) == 0:
        seen = np.concatenate([first, second])
        return "first" if len(seen) and (seen.mean() > 0.5) == bool(len(first)) else "second"
    parted = first.max() <= second.min() or second.max() <= first.min()
    if min(first.min(), second.min()) >= 0.5 and not parted:
        return "predicted"
    return "second" if second.mean() >= first.mean() else "first"
