"""Settling a table's classes, and which of them each label and prediction means."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ifef.core.arrays import Ints
from ifef.core.errors import InputError
from ifef.core.evidence.columns import MISSING, WRITTEN_MISSING, Categorical
from ifef.core.formatting import counted, listing, suggestion
from ifef.data.limits import MAX_CLASSES
from ifef.data.names import (
    NameIndex,
    natural_key,
    normalise_name,
    one_spelling,
    unlabelled_marks,
    whole_number,
)
from ifef.data.tables import Table

ABSENT = -1
"""The code of a cell that names no class."""
_NO_VALUE = {"na", "n/a", "#n/a", "nan", "null", "<na>", "none"}
_WHOLE = re.compile(r"-?[0-9]+(\.0+)?")
_BINARY = (
    *(("0", "1"), ("-1", "1"), ("f", "t"), ("no", "yes"), ("n", "y")),
    *(("negative", "positive"), ("neg", "pos")),
)
_TRUTH = {"false": "0", "true": "1"}


@dataclass(frozen=True, eq=False)
class ClassColumn:
    """A column of class names. An empty cell's level is the empty text."""

    table: Table
    name: str
    cells: Categorical

    @classmethod
    def read(cls, table: Table, name: str) -> "ClassColumn":
        """Read a column, telling an empty cell from a class that is called ``missing``."""
        cells = table.categorical(name)
        names = {WRITTEN_MISSING: MISSING}
        if MISSING in cells.levels and table.blanks(name).any():
            names[MISSING] = ""
        levels = tuple(names.get(level, level) for level in cells.levels)
        if len(levels) > MAX_CLASSES + 2:
            raise InputError(
                f"The column {name!r} of {table.source} has {len(levels):,} different values, and "
                f"the limit is {MAX_CLASSES:,} classes.",
                "Check that it holds classes; for probabilities, use --score-column.",
            )
        return cls(table, name, Categorical(cells.codes, levels))

    def names(self) -> list[str]:
        """Return the names that occur, the commonest first."""
        counts = np.bincount(self.cells.codes, minlength=len(self.cells.levels))
        order = np.argsort(-counts, kind="stable")
        return [self.cells.levels[n] for n in order if counts[n] and self.cells.levels[n]]

    def renamed(self, names: Mapping[str, str]) -> "ClassColumn":
        """Return the column with some of its names changed."""
        new = [names.get(level, level) for level in self.cells.levels]
        return replace(self, cells=self.cells.recoded(new, list(dict.fromkeys(new))))

    def first_place(self, level: str) -> str:
        """Return where a name first occurs."""
        return self.table.place(int(np.argmax(self.cells.codes == self.cells.levels.index(level))))

    def encode(self, code_of: dict[str, int]) -> Ints:
        """Return each row's class, or ``ABSENT``."""
        codes = np.array([code_of.get(level, ABSENT) for level in self.cells.levels], np.int32)
        return codes[self.cells.codes]


def as_number(name: str) -> str:
    """Return the whole number that a name stands for, or else the name.

    >>> [as_number(name) for name in ("1.0", "True", "01", "cat")]
    ['1', '1', '01', 'cat']
    """
    return whole_number(name) or _TRUTH.get(normalise_name(name), name)


class ClassIndex:
    """Finds a class as ``NameIndex`` does, or else by its number: 1, 1.0 and True are one."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._names, self._numbers = NameIndex(classes), NameIndex(map(as_number, classes))

    def find(self, name: str) -> int | None:
        """Return the position of the class that ``name`` means, if there is one."""
        position = self._names.find(name)
        return self._numbers.find(as_number(name)) if position is None else position


def is_conventional_pair(classes: Sequence[str]) -> bool:
    """Whether two names say by themselves that the second is the positive class."""
    return tuple(normalise_name(as_number(name)) for name in classes) in _BINARY


def in_usual_order(names: Iterable[str]) -> tuple[str, ...]:
    """Sort classes, with numbers by value and a conventional positive class last."""
    classes = tuple(sorted(names, key=lambda name: (natural_key(name.casefold()), name)))
    return classes[::-1] if is_conventional_pair(classes[::-1]) else classes


def reconcile(
    labels: ClassColumn, predictions: ClassColumn | None, listed: Sequence[str]
) -> tuple[ClassColumn, ClassColumn | None, list[str]]:
    """Empty the labels that stand for none, and read 0 as -1 beside labels of -1 and 1."""
    true, said = labels.names(), predictions.names() if predictions else []
    numbers = [set(map(as_number, names)) for names in (true, said)]
    if predictions and numbers[0] == {"-1", "1"} and "0" in numbers[1] <= {"0", "1"}:
        zeros = {name: "-1" for name in said if as_number(name) == "0"}
        warning = "The labels are -1 and 1, so the prediction 0 is taken for -1."
        return labels, predictions.renamed(zeros), [warning]
    columns = filter(None, (labels.table.find(f"p_{name}") for name in unlabelled_marks(true)))
    index = ClassIndex([*listed, *said, *(name[2:] for name in columns)])
    marks = [x for x in unlabelled_marks(true) if normalise_name(x) not in _NO_VALUE]
    unknown = [name for name in marks if index.find(name) is None]
    warnings = [
        f"The label {name} is taken for a class, since it is also predicted. If it marks rows "
        "with no label, leave those cells empty."
        for name in marks
        if name not in unknown and not listed and numbers[0] != {"-1", "0", "1"}
    ]
    if unknown:
        rows = counted(sum(int(labels.cells.has(name).sum()) for name in unknown), "row")
        warnings.append(
            f"The label {listing(unknown)} is taken for none, in {rows}. If it is a class, name "
            "it in --classes."
        )
    return labels.renamed(dict.fromkeys(unknown, "")), predictions, warnings


def first_number(names: Iterable[str], count: int) -> int | None:
    """Return whether some indices of ``count`` classes start at 0 or at 1, if they show it."""
    present = set(names)
    return 0 if "0" in present else 1 if str(count) in present else None


def find_classes(
    labels: ClassColumn, predictions: ClassColumn | None
) -> tuple[tuple[str, ...], dict[str, int]]:
    """Return the classes of a table that does not list them, and each spelling's code."""
    true, said = labels.names(), predictions.names() if predictions else []
    written = list(dict.fromkeys([*true, *said]))
    named = [name for name in written if normalise_name(name) not in _NO_VALUE]
    numeric = all(_WHOLE.fullmatch(as_number(name)) for name in named)
    # NA is a class where both columns use it beside other words. Otherwise it is R's blank.
    shared = set(map(normalise_name, true)) & set(map(normalise_name, said))
    kept = (
        named
        if numeric
        else [x for x in written if x in named or normalise_name(x) in shared | {"none"}]
    )
    meaning = one_spelling(kept)
    if numeric and not all(normalise_name(name) in _TRUTH for name in kept):
        meaning = {name: as_number(name) for name in kept}
    classes = in_usual_order(set(meaning.values()))
    code_of = {name: code for code, name in enumerate(classes)}
    codes = {name: code_of[plain] for name, plain in meaning.items()}
    if predictions and true and said:
        _check_overlap(labels, predictions, codes)
    return classes, codes


def _check_overlap(labels: ClassColumn, predictions: ClassColumn, codes: dict[str, int]) -> None:
    true, said = labels.names(), predictions.names()
    fractions = [
        name for name in said if re.fullmatch(r"0?\.[0-9]*[1-9][0-9]*|.*[0-9][eE]-.*", name)
    ]
    if fractions and not set(fractions) & set(true):
        raise InputError(
            f"{predictions.first_place(fractions[0])} has the prediction {fractions[0]}, which "
            "looks like a probability.",
            f"Pass --score-column {predictions.name}.",
        )
    common = {codes.get(name) for name in true} & {codes.get(name) for name in said} - {None}
    if not common and len(true) > 1:
        raise InputError(
            f"No prediction in {labels.table.source} is one of its labels: the labels are "
            f"{listing(true, most=4)} and the predictions {listing(said, most=4)}.",
            "Spell them alike. If one column holds indices, give the names in order with "
            "--classes.",
        )


def match_classes(
    column: ClassColumn, classes: Sequence[str], *, first: int, origin: str, notes: list[str]
) -> dict[str, int]:
    """Return the code of each name in a column, among known classes: by name, else by index.

    Indices start at ``first``, unless the column itself shows where.
    """
    index, codes, unknown = ClassIndex(classes), {}, []
    for name in column.names():
        if (position := index.find(name)) is not None:
            codes[name] = position
        elif normalise_name(name) not in _NO_VALUE:
            unknown.append((name, as_number(name)))
    if not unknown:
        return codes
    if not codes and all(_WHOLE.fullmatch(plain) for _, plain in unknown):
        own = first_number((plain for _, plain in unknown), len(classes))
        first = first if own is None else own
        for name, plain in unknown:
            if len(plain) > 9 or not 0 <= int(plain) - first < len(classes):
                raise InputError(
                    f"{column.first_place(name)} has the {column.name} {name}, but there are "
                    f"{len(classes):,} classes in {origin}.",
                    f"Indices must lie in 0-{len(classes) - 1}, or in 1-{len(classes)}.",
                )
        notes.append(f"The column {column.name!r} is read as indices: {first} is {classes[0]}.")
        return {name: int(plain) - first for name, plain in unknown}
    name = unknown[0][0]
    raise InputError(
        f"{column.first_place(name)} has the {column.name} {name!r}, which is not among the "
        f"classes of {origin}.{suggestion(name, classes)}",
        f"Those are {listing(classes)}. Mend the row, or add the class.",
    )
