"""Finding a delimited file's separator, and the row that holds its headings."""

import csv
import re
from collections.abc import Iterable
from dataclasses import dataclass
from io import StringIO
from itertools import islice
from statistics import median_low

from ifef.data.names import normalise_name

ONE_COLUMN = "\x1f"
"""The separator of a file that has none."""
SAMPLE_ROWS = 200
_SEPARATORS = ("\t", ";", "|", ",", ONE_COLUMN, " ")
_MOST_TITLE_ROWS = 30

# The default of 128 KiB would refuse a cell that holds a long embedding.
csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))


@dataclass(frozen=True)
class Record:
    """One row of a delimited file."""

    number: int
    end: int
    """The offset in the text at which the next row starts."""
    cells: list[str]

    @property
    def filled(self) -> int:
        """How many cells are not empty."""
        return sum(map(bool, self.cells))

    @property
    def span(self) -> int:
        """How many cells there are, up to the last that is not empty."""
        return next((n for n in range(len(self.cells), 0, -1) if self.cells[n - 1]), 0)


@dataclass(frozen=True)
class Dialect:
    """How to read a delimited file."""

    separator: str
    header: Record
    titles: int
    """How many rows of text stand above the headings."""


def records(text: str, separator: str) -> Iterable[Record]:
    """Yield every row, the empty ones too, with spaces stripped from its cells."""
    stream = StringIO(text, newline="")
    reader = csv.reader(stream, delimiter=separator, skipinitialspace=True)
    for number, cells in enumerate(reader, start=1):
        yield Record(number, stream.tell(), [cell.strip() for cell in cells])


def sniff(text: str, expect: Iterable[str] = ()) -> Dialect | None:
    """Choose the reading of a file's first rows that makes the most regular table.

    A reading whose headings include more of the names in ``expect`` always wins.
    Returns None for a file with nothing in it.

    >>> dialect = sniff("Results, May\\nlabel;score\\ncat;0,5\\ndog;0,25\\n")
    >>> dialect.separator, dialect.header.cells, dialect.titles
    (';', ['label', 'score'], 1)
    """
    wanted = set(map(normalise_name, expect))
    declared = re.match(r'"?sep=(.)"?[\s,;]*?[\r\n]', text, re.IGNORECASE)
    separators = (declared[1],) if declared and declared[1] not in '"\r' else _SEPARATORS
    if not text.strip("\t;|, \r\n\"'"):
        return None
    best: tuple[tuple[float, ...], Dialect] | None = None
    for separator in separators:
        if separator != ONE_COLUMN and separator not in text:
            continue
        filled = (record for record in records(text, separator) if record.filled)
        rows = list(islice(filled, bool(declared), SAMPLE_ROWS))
        if not rows:
            continue
        position, hits = _find_header(rows, wanted)
        header = rows[position]
        fitting = [row for row in rows[position:] if row.span <= header.span <= len(row.cells)]
        regular = len(fitting) / len(rows)
        if separator == ONE_COLUMN:
            regular = 0.0 if any(mark in header.cells[0] for mark in "\t;|,") else 0.7
            regular *= len(rows) > 3 or not any(mark in text for mark in "\t;|,")
        elif len(header.cells) < 2 or (separator == " " and hits < 2 and not declared):
            continue
        merit = (hits, regular, header.span)
        if best is None or merit > best[0]:
            best = (merit, Dialect(separator, header, position))
    return None if best is None else best[1]


def _find_header(rows: list[Record], wanted: set[str]) -> tuple[int, int]:
    """Return the position of the headings, and how many wanted names are among them."""
    body = rows[len(rows) // 2 :]
    span = median_low(row.span for row in body)
    filled = median_low(row.filled for row in body)
    top = rows[:_MOST_TITLE_ROWS]
    hits = [
        len(wanted.intersection(map(normalise_name, row.cells))) if wanted else 0 for row in top
    ]
    if max(hits):
        return max(enumerate(hits), key=lambda each: (each[1], top[each[0]].span >= span))
    for position, row in enumerate(top):
        # An index column has no heading.
        is_title = row.filled == 1 and row.cells[0] and span > 1
        if not is_title and len(row.cells) >= span and row.filled >= filled - 1:
            return position, 0
    return 0, 0
