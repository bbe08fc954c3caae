"""Finding a delimited file's separator, and the row that holds its headings."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median_low

from ifef.data.names import normalise_name
from ifef.data.tables.rows import ONE_COLUMN, Row, read_rows

_SEPARATORS = ("\t", ";", "|", ",", ONE_COLUMN, " ")
_SAMPLE_ROWS, _MOST_TITLE_ROWS = 200, 30


@dataclass(frozen=True)
class Dialect:
    """How to read a delimited file."""

    separator: str
    titles: list[Row]
    header: Row
    body: list[Row]
    """The first rows under the headings."""


def sniff(text: str, expect: Iterable[str] = ()) -> Dialect | None:
    """Choose the reading of a file's first rows that makes the most regular table.

    A reading whose headings include more of the names in ``expect`` always wins.
    Returns None for a file with nothing in it.

    >>> dialect = sniff("Results, May\\nlabel;score\\ncat;0,5\\ndog;0,25\\n")
    >>> dialect.separator, dialect.header.cells, len(dialect.titles)
    (';', ['label', 'score'], 1)
    """
    wanted = set(map(normalise_name, expect))
    declared = re.match(r'"?sep=([\t !#-~])"?[\s,;]*?[\r\n]', text, re.IGNORECASE)
    if not text.strip("\t;|, \r\n\"'"):
        return None
    readings = []
    for separator in (declared[1],) if declared else _SEPARATORS:
        present = separator == ONE_COLUMN or separator in text
        rows = read_rows(text, separator)[bool(declared) : _SAMPLE_ROWS] if present else []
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
        dialect = Dialect(separator, rows[:position], header, rows[position + 1 :])
        readings.append(((hits, regular, header.span), dialect))
    return max(readings, key=lambda each: each[0])[1] if readings else None


def _find_header(rows: list[Row], wanted: set[str]) -> tuple[int, int]:
    """Return the position of the headings, and how many wanted names are among them."""
    body = rows[len(rows) // 2 :]
    span = median_low(row.span for row in body)
    filled = median_low(row.filled for row in body)
    top = rows[:_MOST_TITLE_ROWS]
    hits = [len(wanted.intersection(map(normalise_name, {*row.cells}))) for row in top]
    if max(hits):
        return max(enumerate(hits), key=lambda each: (each[1], top[each[0]].span >= span))
    for position, row in enumerate(top):
        # An index column has no heading.
        is_title = row.filled == 1 and row.cells[0] and span > 1
        if not is_title and len(row.cells) >= span and row.filled >= filled - 1:
            return position, 0
    return 0, 0
