"""Putting tables under and beside one another."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ifef.core.arrays import Ints
from ifef.data.names import match_spelling
from ifef.data.tables import Table, values


def stack(tables: Sequence[Table], source: str) -> Table:
    """Return the rows of all. A column that one table lacks is empty there."""
    arrows = [
        table.arrow.rename_columns(list(match_spelling(table.names, tables[0].names).values()))
        for table in tables
    ]
    try:
        arrow = pa.concat_tables(arrows, promote_options="permissive")
    except pa.ArrowException:
        texts = (
            pa.table({x: values.as_text(table.column(x)) for x in table.names if table.is_plain(x)})
            for table in (replace(x, arrow=each) for x, each in zip(tables, arrows, strict=True))
        )
        arrow = pa.concat_tables(texts, promote_options="permissive")
    return replace(
        tables[0],
        source=source,
        arrow=arrow,
        row_numbers=np.concatenate([table.row_numbers for table in tables]),
        notes=tuple(dict.fromkeys(note for table in tables for note in table.notes)),
    )


def spread(table: Table, rows: Ints) -> Table:
    """Return the chosen rows, with an empty one for each -1."""
    if np.array_equal(rows, np.arange(len(table))):
        return table
    # Built from buffers, since pyarrow.array imports pandas wherever that is installed.
    known = pa.py_buffer(np.packbits(rows >= 0, bitorder="little"))
    numbers = pa.py_buffer(np.maximum(rows, 0).astype(np.int64))
    arrow = table.arrow.take(pa.Array.from_buffers(pa.int64(), len(rows), [known, numbers]))
    return replace(table, arrow=arrow, row_numbers=np.append(table.row_numbers, 0)[rows])


def beside(first: Table | None, second: Table) -> Table:
    """Return the columns of two tables about the same rows. Of two alike, the first's is kept."""
    if first is None:
        return second
    fresh = [name for name in second.names if first.find(name) is None]
    columns = [*first.arrow.columns, *map(second.column, fresh)]
    return replace(first, arrow=pa.Table.from_arrays(columns, names=[*first.names, *fresh]))
