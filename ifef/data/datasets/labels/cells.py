"""Label columns for models with several heads or several labels, cell by cell as written."""

import re
from collections.abc import Sequence

from ifef.core.evidence.columns import MISSING, Categorical
from ifef.data.names import whole_number
from ifef.data.tables import Table, values

NO_LABELS = "[]"
"""The level of an empty list, which says that no label applies. A blank cell says nothing."""
_QUOTED = re.compile(r"""'([^']*)'|"([^"]*)\"""")


def read_label_columns(table: Table, names: Sequence[str]) -> dict[str, Categorical]:
    """Return those of the columns that the table has, unless they are wholly blank."""
    found = {name: table.find(name) for name in names}
    columns = {name: _levels(table, column) for name, column in found.items() if column}
    known = any(set(column.levels) - {MISSING} for column in columns.values())
    return columns if known else {}


def _levels(table: Table, name: str) -> Categorical:
    if values.is_list_type(table.column(name).type):
        return Categorical.from_values(
            cell if cell is None else "|".join(map(str, cell)) or NO_LABELS
            for cell in table.column(name).to_pylist()
        )
    column = table.categorical(name)
    # A data frame writes whole numbers as 1.0 once a column has a gap.
    plain = [whole_number(level) or level for level in column.levels]
    return column.recoded(plain, list(dict.fromkeys(plain)))


def listed_labels(cell: str) -> tuple[str, ...]:
    """Return the labels that one cell lists. Commas part them only where nothing else does.

    >>> listed_labels("Mass|Hernia"), listed_labels("['a, b', 'c']"), listed_labels("[0, 3]")
    (('Mass', 'Hernia'), ('a, b', 'c'), ('0', '3'))
    """
    if cell[:1] + cell[-1:] in ("[]", "()", "{}"):
        cell = cell[1:-1]
        if quoted := _QUOTED.findall(cell):
            return tuple(single or double for single, double in quoted)
        if re.fullmatch(r"[0-9\s]*", cell):
            return tuple(cell.split())
    mark = next((mark for mark in "|;" if mark in cell), ",")
    return tuple(filter(None, map(str.strip, cell.split(mark))))
