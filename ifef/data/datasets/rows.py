"""Choosing a table's rows: by ``--where``, and by a column that marks the splits."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from ifef.core.arrays import Bools
from ifef.core.errors import InputError
from ifef.core.evidence.columns import MISSING, Categorical
from ifef.core.formatting import listing
from ifef.core.remarks import Remark
from ifef.data.datasets.layout import SPLITS, split_in_name
from ifef.data.names import NameIndex, normalise_name
from ifef.data.tables import Table

_SPLIT = re.compile(r"(.*_)?(split|partition)(_name|_id)?")
_MAYBE_SPLIT = re.compile(r"(sub|data_?|image_?)?set|usage|phase")
"""Such a column marks the splits only if its values say so."""
_SUSPECT = re.compile(
    r"(.*_|k)?fold|(is_?|in_)(train|val|valid|test)(ing|ation)?(_.*)?|train(ing)?"
)
_NUMBERINGS = (("0", "1", "2"), ("1", "2", "3"))
_MOST_SPLITS = 100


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
    meant = splits_of(name, column.levels).get(split_in_name(value) or "")
    if meant is not None and any(value.lower() in spellings for spellings in SPLITS.values()):
        return [column.levels.index(meant)]
    if "," in value:
        return [code for x in value.split(",") for code in _codes(table, name, column, x.strip())]
    raise InputError(
        f"No row of {table.source} has {name}={value}.",
        f"The values of {name} are {listing(column.levels, most=20)}.",
    )


def splits_of(name: str, levels: Sequence[str]) -> dict[str, str]:
    """Return the level that stands for each split. Empty unless the column surely marks them.

    >>> splits_of("Split", ["0", "1", "2"]), splits_of("set", ["holdout", "train"])
    ({'train': '0', 'val': '1', 'test': '2'}, {'train': 'train', 'test': 'holdout'})
    """
    heading = normalise_name(name)
    if _SPLIT.fullmatch(heading):
        known = {level.removesuffix(".0"): level for level in levels if level != MISSING}
        for numbers in _NUMBERINGS:
            # Two numbers alone could be either way round, unless there is a gap between them.
            if {numbers[0], numbers[2]} <= set(known) <= set(numbers):
                return {x: known[n] for x, n in zip(SPLITS, numbers, strict=True) if n in known}
    elif not _MAYBE_SPLIT.fullmatch(heading):
        return {}
    spelt = {level.lower(): level for level in levels}
    found = {x: [spelt[each] for each in words if each in spelt] for x, words in SPLITS.items()}
    return {split: named[0] for split, named in found.items() if named}


def split_columns(table: Table) -> dict[str, Categorical]:
    """Return the columns that look like splits, by their headings or by their values."""
    found = {}
    for name in filter(table.is_plain, table.names):
        heading = normalise_name(name)
        column = table.categorical(name) if _may_mark_splits(table, name, heading) else None
        if column is None or not 1 < len(column.levels) <= _MOST_SPLITS:
            continue
        words = set(map(split_in_name, column.levels)) - {None}
        numbers = all(level.isdecimal() for level in column.levels)
        if (
            _SPLIT.fullmatch(heading)
            or _SUSPECT.fullmatch(heading)
            or (_MAYBE_SPLIT.fullmatch(heading) and (words or numbers))
            or ("train" in words and len(words) > 1)
        ):
            found[name] = column
    return found


def _may_mark_splits(table: Table, name: str, heading: str) -> bool:
    if any(pattern.fullmatch(heading) for pattern in (_SPLIT, _MAYBE_SPLIT, _SUSPECT)):
        return True
    cells = table.column(name)
    ends = (cells[row].as_py() for row in (0, len(cells) // 2, -1) if len(cells))
    return any(isinstance(cell, str) and len(cell) < 20 and split_in_name(cell) for cell in ends)


def unused_split(table: Table, name: str, levels: Sequence[str]) -> Remark:
    """Return the doubt about rows that a column seems to put in different splits."""
    return Remark(
        f"The column {name!r} of {table.source} looks like a split ({listing(levels, most=5)}), "
        "so some of these images may be training images.",
        f"Choose the rows with --where {name}=VALUE. Repeat it for each value to keep.",
    )
