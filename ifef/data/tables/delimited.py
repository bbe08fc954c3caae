"""Reading CSV and its relatives into columns under their headings."""

from statistics import mode
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ifef.core.arrays import Ints
from ifef.core.errors import InputError
from ifef.core.evidence.evidence import Skipped
from ifef.core.formatting import counted, listing
from ifef.data.limits import MAX_COLUMNS
from ifef.data.tables import values
from ifef.data.tables.dialects import Dialect, sniff
from ifef.data.tables.rows import Row, read_blocks
from ifef.data.tables.table import Table


def read_delimited(
    payload: bytes, *, source: str, expect: tuple[str, ...], skip_ragged: bool, headings: bool
) -> Table:
    """Read valid UTF-8. Every cell stays text, and the headings are not yet checked."""
    dialect = sniff(_sample(payload), expect, headings=headings)
    if dialect is None:
        raise InputError(f"{source} is empty.", "It needs a row of headings, then the rows.")
    header, separator, notes = dialect.header, dialect.separator, []
    if len(header.cells) > MAX_COLUMNS:
        raise InputError(
            f"{source} has more than {MAX_COLUMNS:,} columns, which is the limit.",
            "Check that each row is on a line of its own.",
        )
    quoted = b'"' in payload
    # A quote that is left open takes in the empty row that this adds.
    payload = payload.rstrip(b"\r\n") + b"\n\n" if quoted else payload
    blocks = read_blocks(payload, separator, mode(len(x.cells) for x in dialect.body or [header]))
    last = sum(len(numbers) for numbers, _ in blocks)
    if quoted and payload.count(b"\n") != last:
        _check_quotes(blocks, last, dialect, source)
    ragged: dict[int, str] = {}
    fitted = [_fit(*block, header, last - quoted, ragged) for block in blocks]
    numbers = np.concatenate([each for each, _ in fitted])
    # Where most rows are ragged, the fault is in the headings or in the way of quoting.
    if ragged and (not skip_ragged or len(ragged) > len(numbers)):
        raise InputError(
            f"{source} row {min(ragged):,} {ragged[min(ragged)]}.",
            "Give each row a cell, empty or not, for each heading. Put quotes around a cell that "
            f"holds {'a comma, a decimal one too' if separator == ',' else repr(separator)}.",
        )
    if not dialect.headed:
        notes.append(f"{source} has no headings, so its columns are {listing(header.cells)}.")
    elif dialect.titles:
        notes.append(
            f"The headings of {source} are in row {header.number}; "
            f"{counted(len(dialect.titles), 'row')} of text above them went unread."
        )
    arrow = pa.concat_tables(each for _, each in fitted)
    repeats, empty = _repeats_headings(arrow), np.ones(len(arrow), dtype=bool)
    if repeats.any():
        notes.append(f"{source} repeats its headings in {counted(int(repeats.sum()), 'row')}.")
    for column in arrow.columns:
        if not (empty := empty & values.is_blank(column)).any():
            break
    kept = np.flatnonzero(~repeats & ~empty)
    if len(kept) < len(arrow) or len(numbers) > len(fitted[0][0]):
        kept = kept[np.argsort(numbers[kept])]
        arrow, numbers = arrow.take(kept), numbers[kept]
    return Table(
        source=source,
        arrow=arrow,
        row_numbers=numbers,
        separator=separator,
        skipped=tuple(Skipped(f"row {n}", f"the row {ragged[n]}") for n in sorted(ragged)),
        notes=tuple(notes),
    )


def _sample(payload: bytes) -> str:
    """Return whole lines from the start: enough of them, even if they are very long."""
    for size in (1 << power for power in range(16, 25)):
        lines = payload[:size].splitlines(keepends=True)
        if sum(bool(line.strip(b"\t;|, \r\n")) for line in lines) > (8 if size < 1 << 19 else 3):
            break
    whole = lines[:-1] if size < len(payload) and lines[1:] else lines
    return b"".join(whole).decode(errors="ignore")


def _fit(
    numbers: Ints, block: Any, header: Row, last: int, ragged: dict[int, str]
) -> tuple[Ints, Any]:
    """Return the rows that fit the headings, and add the others to ``ragged``.

    Empty cells at the end of a row, or of the headings, do not count.
    """
    start, stop = np.searchsorted(numbers, [header.number, last], side="right").tolist()
    numbers, columns = numbers[start:stop], block.slice(start, stop - start).columns
    width, wrong = len(header.cells), np.zeros(len(numbers), dtype=bool)
    for column in columns if len(columns) < header.span else columns[width:]:
        wrong |= ~values.is_blank(column)
    fault = f"has {counted(len(columns), 'cell')} under {counted(header.span, 'heading')}"
    ragged |= dict.fromkeys(numbers[wrong].tolist(), fault)
    columns += [pa.repeat("", len(numbers)) for _ in range(len(columns), width)]
    table = pa.Table.from_arrays(columns[:width], names=header.cells)
    return (numbers[~wrong], table.filter(~wrong)) if wrong.any() else (numbers, table)


def _check_quotes(blocks: list[tuple[Ints, Any]], last: int, dialect: Dialect, source: str) -> None:
    """Refuse a cell of several lines that holds the file's end, or what looks like whole rows."""
    mark, due = dialect.separator, dialect.header.span - 1
    for numbers, block in blocks:
        for column in block.columns:
            for row in np.flatnonzero(values.to_array(pc.match_substring(column, "\n"), bool)):
                counts = [line.count(mark) for line in column[row].as_py().split("\n")]
                holds_rows = due and sum(counts) >= 2 and due in (sum(counts), *counts[1:])
                if holds_rows or numbers[row] == last:
                    raise InputError(
                        f"{source} row {numbers[row]:,} opens a quote that takes in the rows "
                        "after it.",
                        'Close the quote, or double it ("") inside a quoted cell.',
                    )


def _repeats_headings(arrow: Any) -> Any:
    """Return which rows are the headings again, as joining several files leaves them."""
    named = [(name, n) for n, name in enumerate(arrow.column_names) if name]
    same = np.full(len(arrow), len(named) > 1)
    for name, position in named:
        if same.any():
            same &= values.to_array(pc.starts_with(arrow.column(position), name), bool)
    for row in np.flatnonzero(same):
        same[row] = all(arrow.column(n)[row].as_py().strip() == name for name, n in named)
    return same
