"""Opening a table, whatever its format, which is told by content and not by name."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ifef.core.errors import InputError
from ifef.core.formatting import listing, stored_text
from ifef.data.limits import MAX_TABLE_BYTES, size_name
from ifef.data.tables import values
from ifef.data.tables.delimited import read_delimited
from ifef.data.tables.table import Table
from ifef.data.text import decode_text, parse_json, read_payload, without_comments

IN_MEMORY = "The table"
"""The source of a table that is no file."""
_JSON = re.compile(rb'\s*((//|# ).*\n\s*)*(\[\s*)?\{\s*["}]')
_INDEX = re.compile(r"Unnamed: \d+|__index_level_\d+__|")


def read_table(
    path: str | Path,
    *,
    expect: Iterable[str] = (),
    skip_ragged: bool = False,
    headings: bool = True,
) -> Table:
    """Read CSV in any usual dialect, Parquet, Arrow, JSON or JSON Lines, gzipped or not.

    ``expect`` names columns that the table is likely to have, which helps to tell headings from
    title rows. A row with too few or too many cells is an error, unless ``skip_ragged`` is set:
    then it is listed in ``Table.skipped``. Empty rows are dropped. Without ``headings``, the
    columns are ``column 1``, ``column 2`` and so on.
    """
    payload = read_payload(path, limit=MAX_TABLE_BYTES)
    return parse_table(
        payload, source=str(path), expect=expect, skip_ragged=skip_ragged, headings=headings
    )


def parse_table(
    payload: bytes,
    *,
    source: str,
    expect: Iterable[str] = (),
    skip_ragged: bool = False,
    headings: bool = True,
) -> Table:
    r"""Do what ``read_table`` does, for bytes that are already read and decompressed.

    >>> table = parse_table(b"Name;Score\r\ncat;0,5\r\n", source="scores.csv")
    >>> table.texts("name").tolist(), table.numbers("score").tolist()
    (['cat'], [0.5])
    """
    if payload.startswith((b"PAR1\x15", b"ARROW1\x00")):
        return _read_columnar(payload, source)
    text, encoding = decode_text(payload, source=source)
    payload = text.encode()
    del text
    if _JSON.match(payload):
        table = _read_json(payload, source)
    else:
        cells = read_delimited(
            payload, source=source, expect=(*expect,), skip_ragged=skip_ragged, headings=headings
        )
        table = _checked(cells)
    note = f"{source} is not UTF-8, so it was read as Windows-1252."
    return replace(table, notes=(*table.notes, note)) if encoding == "cp1252" else table


def as_table(source: Any, *, expect: Iterable[str] = (), skip_ragged: bool = False) -> Table:
    """Return a path, a mapping of columns, a data frame or an Arrow table as a ``Table``."""
    if isinstance(source, Table):
        return source
    if isinstance(source, str | Path):
        return read_table(source, expect=expect, skip_ragged=skip_ragged)
    if isinstance(source, Mapping) or (hasattr(source, "items") and hasattr(source, "columns")):
        named = [(str(key), _to_column(key, column)) for key, column in source.items()]
        if len({len(column) for _, column in named}) > 1:
            sizes = listing(f"{key} {len(column):,}" for key, column in named)
            raise InputError(
                f"The columns differ in length: {sizes}.", "Give each one value a row."
            )
        table = pa.Table.from_arrays([each for _, each in named], names=[key for key, _ in named])
    elif isinstance(source, pa.Table):
        table = source
    elif hasattr(source, "__arrow_c_stream__"):
        table = pa.RecordBatchReader.from_stream(source).read_all()
    else:
        raise InputError(
            f"A {type(source).__name__} is not a table.",
            "Give a path, a dict of columns, a data frame or an Arrow table.",
        )
    return _from_arrow(table, IN_MEMORY)


def _to_column(name: object, column: Any) -> values.Column:
    if isinstance(column, pa.Array | pa.ChunkedArray):
        return column
    if isinstance(column, str | bytes | Mapping) or not isinstance(column, Iterable):
        raise InputError(f"The column {name!r} is not a sequence.", "Give one value for each row.")
    if hasattr(column, "__array__") and not hasattr(column, "iloc"):
        column = np.asarray(column)
    if getattr(column, "ndim", 1) == 2 and column.shape[1]:
        flat = pa.array(np.asarray(column).ravel())
        if column.shape[1] == 1:
            return flat
        return pa.FixedSizeListArray.from_arrays(flat, column.shape[1])
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowException, OverflowError, TypeError, UnicodeError):
        # Cells of mixed types. NaN is the one value that differs from itself.
        cells = (x if isinstance(x, float | np.generic | None) else str(x) for x in column)
        texts = [b"" if x is None or x != x else stored_text(str(x)) for x in cells]
        return pa.array(texts, pa.large_string())


def _read_columnar(payload: bytes, source: str) -> Table:
    import pyarrow.parquet

    try:
        if payload.startswith(b"ARROW1"):
            table = pa.ipc.open_file(pa.BufferReader(payload)).read_all()
        else:
            file = pyarrow.parquet.ParquetFile(pa.BufferReader(payload))
            _check_size(file.metadata, source)
            table = file.read()
        table.validate(full=True)
        return _from_arrow(table, source)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(
            f"{source} is damaged or cut short ({str(error)[:120]}).", "Write or copy it again."
        ) from error


def _check_size(metadata: Any, source: str) -> None:
    """Parquet packs repeated values so well that a small file can outgrow any memory."""
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    stored = sum(group.total_byte_size for group in groups)
    if max(stored, 4 * metadata.num_rows * metadata.num_columns) > MAX_TABLE_BYTES:
        raise InputError(
            f"{source} unpacks to more than {size_name(MAX_TABLE_BYTES)}, the limit for a table.",
            "Leave out the columns that you do not need, or take a sample of its rows.",
        )


def _read_json(payload: bytes, source: str) -> Table:
    import pyarrow.json

    if re.match(rb"\s*[/#]", payload):
        payload = without_comments(payload.decode()).encode()
    whole = re.match(rb"\s*\[", payload) is not None
    try:
        table = None if whole else pyarrow.json.read_json(pa.BufferReader(payload))
    except pa.ArrowException:
        table = None
    # Arrow reads text that looks like a date as one, which would change its spelling.
    if table is not None and "timestamp" not in str(table.schema.types):
        return _from_arrow(table, source)
    if whole:
        rows = parse_json(payload.decode(), source=source)
    else:
        lines = enumerate(payload.splitlines(), start=1)
        rows = [parse_json(x.decode(), source=f"{source} line {n}") for n, x in lines if x.strip()]
    for number, row in enumerate(rows, start=1):
        if not isinstance(row, dict):
            raise InputError(f"{source} row {number:,} is no object.", 'Write it as {"name": ...}.')
    names = list(dict.fromkeys(name for row in rows for name in row))
    columns = [_to_column(name, [row.get(name) for row in rows]) for name in names]
    names = [stored_text(name).decode() for name in names]
    return _from_arrow(pa.Table.from_arrays(columns, names=names), source)


def _from_arrow(table: Any, source: str) -> Table:
    metadata = table.schema.metadata
    while any(map(pa.types.is_struct, table.schema.types)):
        table = table.flatten()
    columns = list(map(_without_views, table.columns))
    arrow = pa.Table.from_arrays(columns, table.column_names, metadata=metadata)
    return _checked(Table(source=source, arrow=arrow, row_numbers=np.arange(1, len(table) + 1)))


def _without_views(column: values.Column) -> values.Column:
    """Polars hands text over as string views, which few of Arrow's functions take."""
    if pa.types.is_dictionary(column.type) and pa.types.is_string_view(column.type.value_type):
        return column.cast(pa.dictionary(column.type.index_type, pa.large_string()))
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column


def _checked(cells: Table) -> Table:
    """Name the columns that have no heading, and refuse repeated ones."""
    columns, unnamed, source = {}, [], cells.source
    headings = [re.sub(r"^'(?='*[=+\-@])", "", name.strip()) for name in cells.names]
    for name, count in Counter(headings).items():
        if name and count > 1:
            raise InputError(f"{source} has {count} columns named {name!r}.", "Rename all but one.")
    for position, (name, column) in enumerate(zip(headings, cells.arrow.columns, strict=True), 1):
        if not name and cells.separator is not None and values.is_blank(column).all():
            continue
        if _INDEX.fullmatch(name):
            name = name or f"column {position}"
            while name in columns or (not headings[position - 1] and name in headings):
                name += "_"
            unnamed.append(name)
        columns[name] = column
    if not columns:
        raise InputError(f"{source} has no columns.", "It needs headings, then the rows.")
    metadata = cells.arrow.schema.metadata
    arrow = pa.Table.from_arrays(list(columns.values()), list(columns), metadata=metadata)
    return replace(cells, arrow=arrow, unnamed=tuple(unnamed))
