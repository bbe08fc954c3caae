"""Which of a table's columns hold the label, and what each row's label is."""

import re
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from ifef.core.arrays import Bools, Texts
from ifef.core.errors import InputError
from ifef.core.formatting import counted, listing, suggestion
from ifef.data.datasets.scan import NoLabelsError
from ifef.data.names import NameIndex, one_spelling, unlabelled_marks, whole_number
from ifef.data.tables import Table, values

LABEL_COLUMNS = ("label", "class")
_USUAL = ("y", "dx", "classid", "class_id", "label_id", "y_true", "true_label", "ground_truth")
"""Headings that mean a label in published tables, and hardly ever anything else."""
_POSSIBLE = ("labels", "target", "category", "class_name", "classname", "diagnosis", "cls")
"""Headings that are taken for the label only where nothing else gives one."""
LABEL_HEADINGS = (*LABEL_COLUMNS, *_USUAL, *_POSSIBLE)
_ON, _OFF = {"1", "true"}, {"0", "-1", "false"}
_BLANK = {"missing", "nan", "na", "n/a", "#n/a"}
_LIST = re.compile(r"""\[.*['"\d],\s*['"\d].*\]""")


@dataclass(frozen=True, eq=False)
class Labels:
    """Each row's label as it is written, and the columns that it came from."""

    texts: Texts
    columns: tuple[str, ...]
    note: str = ""
    order: tuple[str, ...] | None = None
    guessed: bool = False
    """Whether the column's heading only suggests a label, so that class folders may name it."""


def read_labels(table: Table, column: str | None, folders: Texts | None) -> Labels | None:
    """Return the labels, if the table has any. ``folders`` has each row's class folder."""
    if column is not None:
        return _chosen(table, column)
    return next(filter(None, (read(table, folders) for read in _READERS)), None)


def has_labels(table: Table, column: str | None) -> bool:
    """Whether a table gives labels, or would once a choice is made."""
    try:
        return read_labels(table, column, None) is not None
    except InputError as error:
        return not isinstance(error, NoLabelsError)


def _chosen(table: Table, column: str) -> Labels:
    if name := table.find(column):
        return Labels(_cells(table, name), (name,))
    names = [table.find(part.strip()) for part in column.split(",")]
    if not all(names):
        raise NoLabelsError(
            f"{table.source} has no column {column!r}.{suggestion(column, table.names)}",
            f"Give --label-column one of {listing(table.names, most=40)}.",
        )
    marks = {name: _marks(table, name) for name in filter(None, names)}
    if other := [name for name, each in marks.items() if each is None]:
        raise InputError(
            f"--label-column names several columns, but {listing(other)} holds more than 0 and 1.",
            "Name one column, or one for each class.",
        )
    return _from_marks(table, {name: each for name, each in marks.items() if each is not None})


def _by_heading(table: Table, folders: Texts | None) -> Labels | None:
    name = table.find(*LABEL_COLUMNS)
    both = all(map(table.find, LABEL_COLUMNS))
    note = f"The labels are the column {name!r}." if both else ""
    return None if name is None else Labels(_cells(table, name), (name,), note)


def _by_other_heading(table: Table, folders: Texts | None) -> Labels | None:
    usual = [name for name in _USUAL if name != "y" or not _y_is_a_place(table, folders)]
    names = list(dict.fromkeys(filter(None, map(table.find, usual))))
    if folders is None:
        names = names or list(dict.fromkeys(filter(None, map(table.find, _POSSIBLE))))
    if not names:
        return None
    cells = [_cells(table, name) for name in names]
    if not all(are_alike(each, cells[0]) for each in cells):
        raise _two_readings(table, names)
    return Labels(cells[0], tuple(names), f"The labels are the column {names[0]!r}.", guessed=True)


def _y_is_a_place(table: Table, folders: Texts | None) -> bool:
    """Whether y lies beside x, or has more values than there are class folders."""
    if table.find("x") or not (name := table.find("y")) or not table.is_plain(name):
        return True
    return folders is not None and len(set(table.texts(name)) - {""}) > max(2, len(set(folders)))


def _one_column_a_class(table: Table, folders: Texts | None) -> Labels | None:
    """Find neighbouring columns of 0 and 1 in which each row has a single 1."""
    names = table.names if folders is None else filter(set(folders).__contains__, table.names)
    marks = {name: each for name in names if (each := _marks(table, name)) is not None}
    order, runs, start = list(marks), [], 0
    while start < len(order) - 1:
        taken, end = marks[order[start]], start + 1
        while end < len(order) and not (taken & marks[order[end]]).any():
            taken, end = taken | marks[order[end]], end + 1
        # Some rows may be unlabelled, if no other column could hold their 1.
        whole = taken.all() or (end - start == len(order) and taken.mean() > 0.9)
        if whole and sum(marks[name].any() for name in order[start:end]) > 1:
            runs.append(order[start:end])
            start = end
        else:
            start = max(start + 1, end - 100)
    if len(runs) > 1:
        raise _two_readings(table, [",".join(run) for run in runs])
    return _from_marks(table, {name: marks[name] for name in runs[0]}) if runs else None


def _imagenet_solution(table: Table, folders: Texts | None) -> Labels | None:
    """Each cell lists a class and four corners for every object, and all share one class."""
    name = table.find("PredictionString")
    cells = [] if name is None else [set(cell.split()[::5]) for cell in table.texts(name)]
    if name is None or any(len(classes) > 1 for classes in cells):
        return None
    texts = np.array(["".join(classes) for classes in cells], dtype=object)
    return Labels(texts, (name,), f"The labels are the first words of the column {name!r}.")


_READERS: tuple[Callable[[Table, Texts | None], Labels | None], ...] = (
    _by_heading,
    _by_other_heading,
    _imagenet_solution,
    _one_column_a_class,
)


def are_alike(first: Texts, second: Texts) -> bool:
    """Whether two columns are the same classes under other names."""
    pairs = {pair for pair in zip(first, second, strict=True) if all(pair)}
    return len(pairs) == len({one for one, _ in pairs}) == len({other for _, other in pairs})


def numbered_order(numbers: Texts, names: Texts) -> tuple[str, ...] | None:
    """Return the names in the order of the numbers that stand for them, if they are numbers."""
    pairs = {pair for pair in zip(numbers, names, strict=True) if all(pair)}
    if not all(number.isdecimal() for number, _ in pairs):
        return None
    return tuple(name for _, name in sorted(pairs, key=lambda pair: int(pair[0])))


def _two_readings(table: Table, choices: list[str]) -> InputError:
    return InputError(
        f"The label in {table.source} could be {' or '.join(choices[:5])}.",
        f"Choose one, as in --label-column {choices[0]}. The columns are "
        f"{listing(table.names, most=20)}.",
    )


def _cells(table: Table, name: str) -> Texts:
    """Return a column's labels, and refuse one that lists several for an image."""
    if values.is_list_type(table.column(name).type):
        lists = [list(map(str, cell or ())) for cell in table.column(name).to_pylist()]
        cells = np.array([", ".join(cell) for cell in lists], dtype=object)
        several = {", ".join(cell) for cell in lists if len(cell) > 1}
    else:
        cells = table.texts(name)
        kinds = set(cells)
        joined = {
            x for x in kinds if any(part.strip() in kinds for part in re.split("[|;]", x)[1:])
        }
        several = joined | set(filter(_LIST.fullmatch, kinds))
    if several:
        row = next(row for row, cell in enumerate(cells) if cell in several)
        raise _several_labels(table, row, f"{cells[row]!r:.80} in the column {name!r}")
    return cells


def _several_labels(table: Table, row: int, labels: str) -> InputError:
    return InputError(
        f"{table.place(row)} has several labels: {labels}. An audit takes one label an image.",
        "Give --label-column a column that has one, such as a finding's own column of 0 and 1: "
        f"{listing(table.names, most=20)}.",
    )


def _marks(table: Table, name: str) -> Bools | None:
    """Return where a column of 0 and 1, or of -1 and 1, holds 1. None for any other column."""
    if not table.is_plain(name) or name in table.unnamed:
        return None
    column = table.categorical(name)
    if len(column.levels) > 20:
        return None
    levels = [whole_number(level) or level.lower() for level in column.levels]
    if not set(levels) - _BLANK or not set(levels) <= _ON | _OFF | _BLANK:
        return None
    return np.array([level in _ON for level in levels])[column.codes]


def _from_marks(table: Table, marks: dict[str, Bools]) -> Labels:
    names, ones = np.array(list(marks), dtype=object), np.column_stack(list(marks.values()))
    if (ones.sum(axis=1) > 1).any():
        row = int((ones.sum(axis=1) > 1).argmax())
        raise _several_labels(table, row, listing(names[ones[row]]))
    note = f"Each label is the column that holds 1, among {listing(names)}."
    texts = np.where(ones.any(axis=1), names[ones.argmax(axis=1)], "")
    return Labels(texts, (*marks,), note, order=(*marks,))


def tidy_labels(written: Texts, folders: Collection[str]) -> tuple[Texts, Bools, list[str]]:
    """Spell each label as its folder does, or else as most rows do.

    Also return which rows are marked as unlabelled, and a warning if any is.
    """
    common = [label for label, _ in Counter(written).most_common() if label]
    marks = [label for label in unlabelled_marks(common) if label not in folders]
    common = [label for label in common if label not in marks]
    classes = sorted(folders)
    index, spelling = NameIndex(classes), one_spelling(common)
    # A data frame writes whole numbers as 1.0 once a column has a gap.
    whole = all(map(whole_number, common))
    for label in common:
        plain = (whole_number(label) or "") if whole else spelling[label]
        position = index.find(plain if whole else label)
        spelling[label] = plain if position is None else classes[position]
    labels = np.array([spelling.get(label, "") for label in written], dtype=object)
    marked = (labels == "") & (written != "")
    warning = f"The label {listing(marks)} is taken for none, in {counted(marked.sum(), 'row')}."
    return labels, marked, [warning] * bool(marks)
