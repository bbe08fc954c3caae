"""Reading CSV and its relatives: by Arrow where the file is regular, else row by row."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ifef.core.arrays import Ints
from ifef.core.errors import InputError
from ifef.core.evidence.evidence import Skipped
from ifef.core.formatting import counted
from ifef.data.limits import MAX_COLUMNS
from ifef.data.tables import values
from ifef.data.tables.dialects import ONE_COLUMN, Dialect, Record, records, sniff

_SAMPLE_BYTES = 1 << 16
_BLOCK_BYTES = 1 << 22
_END = "\x00"
"""Cannot occur in text. If a row of it is swallowed, a quote was left open."""
_Reading: TypeAlias = tuple[list[values.Column], Ints, list["_Ragged"]]
"""The columns, their rows' numbers, and the rows that are not in them."""


@dataclass
class Cells:
    """What a reader found, before the headings are checked."""

    names: list[str]
    columns: list[values.Column]
    row_numbers: Ints
    separator: str | None = None
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    metadata: Any = None


def read_delimited(
    payload: bytes, *, source: str, expect: tuple[str, ...], skip_ragged: bool
) -> Cells:
    """Read valid UTF-8 with no byte-order mark. Every cell stays text."""
    sample = _sample(payload)
    dialect = sniff(sample, expect)
    if dialect is None:
        raise InputError(f"{source} is empty.", "It needs a row of headings, then the rows.")
    if len(dialect.header.cells) > MAX_COLUMNS:
        raise InputError(
            f"{source} has more than {MAX_COLUMNS:,} columns, which is the limit.",
            "Check that each row is on a line of its own.",
        )
    start = len(sample[: dialect.header.end].encode())
    reading = _read_regular(payload, start, dialect)
    columns, numbers, ragged = reading or _read_irregular(payload[start:].decode(), dialect, source)
    # Where most rows are ragged, the fault is in the headings or in the way of quoting.
    if ragged and (not skip_ragged or len(ragged) > len(numbers)):
        raise _refusal(source, ragged[0], dialect.separator)
    skipped = [Skipped(f"row {row.number}", f"the row {row}") for row in ragged]
    cells = Cells(dialect.header.cells, columns, numbers, dialect.separator, skipped)
    if dialect.titles:
        cells.notes.append(
            f"The headings of {source} are in row {dialect.header.number}; "
            f"{counted(dialect.titles, 'row')} of text above them went unread."
        )
    _drop_repeated_headings(cells, source)
    return cells


def _sample(payload: bytes) -> str:
    """Return whole lines from the start: enough of them, even if they are very long."""
    size = _SAMPLE_BYTES
    while size < min(len(payload), 1 << 24):
        if sum(bool(line.strip(b"\t;|, ")) for line in payload[:size].splitlines()) > 8:
            break
        size *= 4
    if size >= len(payload):
        return payload.decode()
    end = max(payload.rfind(b"\n", 0, size), payload.rfind(b"\r", 0, size - 1)) + 1
    return payload[: end or size].decode(errors="ignore")


@dataclass(frozen=True)
class _Ragged:
    """A row with too few or too many cells."""

    number: int
    cells: int
    headings: int

    def __str__(self) -> str:
        return f"has {counted(self.cells, 'cell')} under {counted(self.headings, 'heading')}"


def _raggedness(record: Record, header: Record, number: int) -> _Ragged | None:
    """Empty cells at the end of a row, or of the headings, do not count."""
    if record.span > len(header.cells):
        return _Ragged(number, record.span, header.span)
    is_short = len(record.cells) < header.span
    return _Ragged(number, len(record.cells), header.span) if is_short else None


def _read_regular(payload: bytes, start: int, dialect: Dialect) -> _Reading | None:
    """Return None for what Arrow refuses, and for what it would misread without a word."""
    separator, header = dialect.separator, dialect.header
    quoted = payload.find(b'"', start) >= 0
    if separator == " " or not separator.isascii():
        return None
    if quoted and any(payload.find(f'{mark} "'.encode(), start) >= 0 for mark in (separator, " ")):
        return None
    keys = [str(position) for position in range(len(header.cells))]
    passed_over: list[int] = []
    ragged: list[_Ragged] = []

    def on_invalid(row: Any) -> str:
        record = next(iter(records(row.text, separator)))
        fault = _raggedness(record, header, header.number + row.number) if record.filled else None
        if (record.filled and fault is None) or row.text.count('"') % 2:
            return "error"
        passed_over.append(row.number - 1)
        ragged.extend([fault] if fault else [])
        return "skip"

    # Arrow can number a bad row only when it reads on one thread.
    for handler in (None, on_invalid):
        with suppress(pa.ArrowInvalid):
            table = pyarrow.csv.read_csv(
                pa.BufferReader(pa.py_buffer(payload).slice(start)),
                pyarrow.csv.ReadOptions(
                    column_names=keys, block_size=_BLOCK_BYTES, use_threads=handler is None
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=separator,
                    newlines_in_values=quoted,
                    ignore_empty_lines=False,
                    invalid_row_handler=handler,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(keys, pa.string()), check_utf8=False
                ),
            )
            break
    else:
        return None
    count = table.num_rows + len(passed_over)
    if quoted:
        lines = payload.count(b"\n", start) + (not payload.endswith(b"\n"))
        if lines != count or payload.count(b'"', payload.rfind(b"\n", 0, -1) + 1) % 2:
            return None
    numbers = np.delete(np.arange(header.number + 1, header.number + 1 + count), passed_over)
    return table.columns, numbers, ragged


def _read_irregular(text: str, dialect: Dialect, source: str) -> _Reading:
    header, separator = dialect.header, dialect.separator
    width = len(header.cells)
    rows, numbers, ragged = [], [], []
    for record in records(f"{text}\n{_END}", separator):
        number = header.number + record.number
        if record.cells == [_END] or not record.filled:
            continue
        if any(_swallowed_rows(cell, separator, header.span) for cell in record.cells):
            raise InputError(
                f"{source} row {number:,} opens a quote that takes in the rows after it.",
                'Close the quote, or double it ("") inside a quoted cell.',
            )
        if fault := _raggedness(record, header, number):
            ragged.append(fault)
        else:
            rows.append(record.cells[:width] + [""] * (width - len(record.cells)))
            numbers.append(number)
    columns = [pa.chunked_array([[row[n] for row in rows]], pa.string()) for n in range(width)]
    return columns, np.array(numbers, dtype=np.int64), ragged


def _swallowed_rows(cell: str, separator: str, width: int) -> bool:
    """Whether a cell of several lines holds what looks like whole rows of the table."""
    if _END in cell:
        return True
    if separator == ONE_COLUMN or width < 2 or ("\n" not in cell and "\r" not in cell):
        return False
    later_lines = (line.count(separator) for line in cell.splitlines()[1:])
    marks = cell.count(separator)
    return marks >= 2 and (marks == width - 1 or width - 1 in later_lines)


def _refusal(source: str, row: _Ragged, separator: str) -> InputError:
    if row.cells < row.headings:
        remedy = "Give it a cell, empty or not, for each heading, or remove it."
    elif separator == ",":
        remedy = "Put quotes around a cell that holds a comma, a decimal comma included."
    else:
        remedy = f"Put quotes around a cell that holds {separator!r}, or add the missing heading."
    return InputError(f"{source} row {row.number:,} {row}.", f"{remedy}")


def _drop_repeated_headings(cells: Cells, source: str) -> None:
    """Remove the headings that joining several files leaves among the rows."""
    if sum(map(bool, cells.names)) < 2:
        return
    same = np.ones(len(cells.row_numbers), dtype=bool)
    for name, column in zip(cells.names, cells.columns, strict=True):
        if name:
            same &= values.to_array(pc.starts_with(column, name), bool)
            if not same.any():
                return
    for row in np.flatnonzero(same):
        same[row] = [column[row].as_py().strip() for column in cells.columns] == cells.names
    if same.any():
        cells.columns = [column.filter(~same) for column in cells.columns]
        cells.row_numbers = cells.row_numbers[~same]
        cells.notes.append(f"{source} repeats its headings in {counted(int(same.sum()), 'row')}.")
