"""Cutting delimited text into rows of cells, which is Arrow's work."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from ifef.core.arrays import Ints

ONE_COLUMN = "\x1f"
"""The separator of a file that has none."""


@dataclass(frozen=True)
class Row:
    """A row that is not empty, without the spaces around its cells."""

    number: int
    cells: list[str]

    @property
    def filled(self) -> int:
        """How many cells are not empty."""
        return sum(map(bool, self.cells))

    @property
    def span(self) -> int:
        """How many cells there are, up to the last that is not empty."""
        return next(n for n in range(len(self.cells), 0, -1) if self.cells[n - 1])


def read_rows(text: str, separator: str) -> list[Row]:
    """Return the rows of a short text, however many cells each has."""
    rows = [
        (int(number), [cell.strip() for cell in cells])
        for numbers, block in read_blocks(f"{text}\n".encode(), separator, 1)
        for number, *cells in zip(numbers, *(x.to_pylist() for x in block.columns), strict=True)
    ]
    return [Row(number, cells) for number, cells in sorted(rows) if any(cells)]


def read_blocks(payload: bytes, separator: str, width: int) -> list[tuple[Ints, Any]]:
    """Return row numbers and a table of text for each length of row, the usual ``width`` first."""
    quoted = b'"' in payload
    if separator == " ":
        while b"  " in payload:
            payload = payload.replace(b"  ", b" ")
        payload = payload.replace(b"\n ", b"\n").lstrip(b" ")
    elif quoted and b' "' in payload:
        # To Arrow, a quote after a space is part of the cell.
        padded = rb'(?<![^%b\r\n]) *("[^"]*(?:""[^"]*)*")' % re.escape(separator).encode()
        payload = re.sub(padded, rb"\1", payload)
    others: dict[int, dict[int, str]] = {}

    def put_aside(row: Any) -> str:
        others.setdefault(row.actual_columns, {})[row.number] = row.text
        return "skip"

    def read(content: bytes, count: int, handler: Any = None) -> Any:
        keys, size = list(map(str, range(count))), 1 << 30 if handler else max(1 << 22, count << 10)
        return csv.read_csv(
            pa.BufferReader(content),
            csv.ReadOptions(column_names=keys, block_size=size, use_threads=not handler),
            csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=quoted,
                ignore_empty_lines=False,
                invalid_row_handler=handler,
            ),
            csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string()), check_utf8=False),
        )

    try:
        table = read(payload, width)
    except pa.ArrowInvalid:
        # Arrow can number a row of another length only when it reads on one thread.
        table = read(payload, width, put_aside)
    aside = [number - 1 for rows in others.values() for number in rows]
    return [
        (np.delete(np.arange(1, len(table) + len(aside) + 1), aside), table),
        *(
            (np.array(list(rows)), read("\n".join(rows.values()).encode(), count, put_aside))
            for count, rows in others.items()
        ),
    ]
