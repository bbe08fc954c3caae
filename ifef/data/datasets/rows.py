"""Choosing a table's rows: by ``--where``, and by a column that marks the splits."""

import re
import shlex
from collections.abc import Mapping, Sequence

import numpy as np

from ifef.core.arrays import Bools, Ints
from ifef.core.errors import InputError
from ifef.core.evidence.columns import MISSING, Categorical
from ifef.core.formatting import listing
from ifef.core.remarks import Remark
from ifef.data.datasets.layout import SPLITS, split_in_name, split_named
from ifef.data.names import NameIndex, normalise_name
from ifef.data.tables import Table
from ifef.data.tables.table import MAX_ATTRIBUTES

_SPLIT = re.compile(r"(.*_)?(split|partition)(_name|_id)?")
_MAYBE_SPLIT = re.compile(r"(sub|data_?|image_?)?set|usage|phase")
"""Such a column marks the splits only if its values say so."""
_SUSPECT = re.compile(r"(.*_|k)?(fold|split|partition)(_?\d+|_(id|no|num|type|index|idx))?")
_FLAG = re.compile(
    r"(is_?|in_)?(train|val|test|eval|hold_?out|held_?out)(ing|idation|uation)?"
    r"|(is_?|in_)(train|val|test).*|train.{0,4}(test|val)"
)
"""Such a column marks a split if it holds only yes and no, or a few numbers."""
_YES_OR_NO = {"true", "false", "yes", "no", "y", "n", "t", "f", MISSING}
_ABBREVIATIONS = {"tr", "trn", "te", "tst"}
_NUMBERINGS = (("0", "1", "2"), ("1", "2", "3"))
_MOST_SPLITS, _PROBED_CELLS = 100, 12


def choose_rows(table: Table, where: Mapping[str, Sequence[str]]) -> Bools:
    """Return which rows have, in every column of ``where``, one of its values."""
    kept = np.ones(len(table), dtype=bool)
    for name, values in where.items():
        column = table.categorical(table.require(name, remedy="Name one of them in --where."))
        codes = [code for value in values for code in _codes(table, name, column, value)]
        kept &= np.isin(column.codes, codes)
    if where and not kept.any():
        conditions = (f"{name}={' or '.join(values)}" for name, values in where.items())
        raise InputError(
            f"No row of {table.source} has {' and '.join(conditions)}.", "Leave out a --where."
        )
    return kept


def _codes(table: Table, name: str, column: Categorical, value: str) -> list[int]:
    levels = [level.removesuffix(".0") for level in column.levels]
    index = NameIndex(levels)
    if (code := index.find(value.removesuffix(".0") or MISSING)) is not None:
        return [code]
    if meant := splits_of(name, column.levels).get(split_named(value) or ""):
        return list(map(column.levels.index, meant))
    if "," in value:
        return [code for x in value.split(",") for code in _codes(table, name, column, x.strip())]
    raise InputError(
        f"No row of {table.source} has {name}={value}.",
        f"The values of {name} are {listing(column.levels, most=20)}.",
    )


def splits_of(name: str, levels: Sequence[str]) -> dict[str, list[str]]:
    """Return the levels that stand for each split. Empty unless the column surely marks them.

    >>> splits_of("Split", ["0", "2"]), splits_of("set", ["holdout", "Test"])
    ({'train': ['0'], 'test': ['2']}, {'test': ['holdout', 'Test']})
    """
    heading = normalise_name(name)
    if _SPLIT.fullmatch(heading):
        known = {level.removesuffix(".0"): level for level in levels if level != MISSING}
        for numbers in _NUMBERINGS:
            # Two numbers alone could be either way round, unless there is a gap between them.
            if {numbers[0], numbers[2]} <= set(known) <= set(numbers):
                return {x: [known[n]] for x, n in zip(SPLITS, numbers, strict=True) if n in known}
    elif not _MAYBE_SPLIT.fullmatch(heading):
        meant = {split_named(level) for level in levels if level != MISSING}
        if None in meant or not meant > {"train"}:
            return {}
    found = {split: [x for x in levels if split_named(x) == split] for split in SPLITS}
    return {split: named for split, named in found.items() if named}


def split_columns(table: Table) -> dict[str, Categorical]:
    """Return the columns that look like splits, by their headings or by their values."""
    likely = (x for at, x in enumerate(table.names) if _may_mark_splits(table, x, at))
    columns = ((name, table.categorical(name)) for name in likely)
    return {name: column for name, column in columns if looks_like_split(name, column.levels)}


def _may_mark_splits(table: Table, name: str, position: int) -> bool:
    if any(x.fullmatch(normalise_name(name)) for x in (_SPLIT, _MAYBE_SPLIT, _SUSPECT, _FLAG)):
        return table.is_plain(name)
    if position > MAX_ATTRIBUTES or not table.is_plain(name):
        return False
    column = table.column(name)
    cells = {column[row].as_py() for row in range(0, len(column), 1 + len(column) // _PROBED_CELLS)}
    return any(isinstance(x, str) and 2 < len(x) < 20 and split_in_name(x) for x in cells)


def looks_like_split(name: str, levels: Sequence[str]) -> bool:
    """Whether a column seems to part training rows from others, or to hold training rows alone."""
    heading = normalise_name(name)
    if not 1 < len(levels) <= _MOST_SPLITS:
        return len(levels) == 1 and "train" in splits_of(name, levels)
    spelt = {level.lower().removesuffix(".0") for level in levels}
    words = set(map(split_in_name, levels)) - {None}
    numbers = all(level.lstrip("-").isdecimal() for level in spelt - {MISSING})
    return bool(
        _SPLIT.fullmatch(heading)
        or _SUSPECT.fullmatch(heading)
        or (_FLAG.fullmatch(heading) and ((numbers and len(spelt) < 4) or spelt <= _YES_OR_NO))
        or (_MAYBE_SPLIT.fullmatch(heading) and (words or numbers or spelt & _ABBREVIATIONS))
        or ("train" in words and len(words) > 1)
        or ("training" in spelt and heading.startswith(("column_", "ml_use")))
    )


def split_doubts(
    columns: Mapping[str, Categorical], kept: Ints | Bools, *, source: str, only_sure: bool = False
) -> list[Remark]:
    """Return a doubt for each of these columns by which some kept rows may be training rows.

    With ``only_sure``, the column must say so.
    """
    doubts = []
    for name, column in columns.items():
        present = [column.levels[code] for code in np.unique(column.codes[kept])]
        sure = {x: split for split, named in splits_of(name, column.levels).items() for x in named}
        meant = {sure.get(level) or split_in_name(level) for level in present}
        if "train" in meant or (None in meant and len(present) > 1 and not only_sure):
            lead = (
                f"The column {name!r} of {source} looks like a split "
                f"({listing(present, most=5)}), so some of these images may be training images."
            )
            flag = f"--where {shlex.quote(f'{name}=VALUE')}"
            remedy = f"Choose the rows with {flag}. Repeat it for each value to keep."
            doubts.append(Remark(lead, remedy))
    return doubts


def prediction_doubts(
    columns: Mapping[str, Categorical], kept: Ints | Bools, *, used: Sequence[str], source: str
) -> list[Remark]:
    """Return ``split_doubts`` for rows of predictions. A column that is ``used`` raises none."""
    index = NameIndex(used)
    free = {
        name: column
        for name, column in columns.items()
        # Every prediction of a cross-validation is for a row that its model has not seen.
        if index.find(name) is None and "fold" not in name.lower()
    }
    return split_doubts(free, kept, source=source)
