"""Finding a delimited file's separator, and the row that holds its headings."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median_low

from ifef.data.names import normalise_name
from ifef.data.tables.rows import ONE_COLUMN, Row, read_rows

_SEPARATORS = ("\t", ";", "|", ",", ONE_COLUMN, " ")
_SAMPLE_ROWS, _MOST_TITLE_ROWS = 200, 30
_IMAGE = re.compile(r"(?i)[^\t;|,]+\.(jpe?g|png|webp|avif|tiff?|bmp|gif|hei[cf]|p[pgb]m|jp2|dcm)")
_FILE_HEADING = re.compile(r"(?i)file|path|image|img|photo|name|^id$")


@dataclass(frozen=True)
class Dialect:
    """How to read a delimited file."""

    separator: str
    titles: list[Row]
    header: Row
    body: list[Row]
    """The first rows under the headings."""
    headed: bool = True
    """Whether the file has headings. If not, ``header`` is made up."""


def sniff(text: str, expect: Iterable[str] = (), *, headings: bool = True) -> Dialect | None:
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
        dialect = Dialect(separator, rows[:position], rows[position], rows[position + 1 :])
        dialect = _mended(dialect, rows, hits) if headings else _headless(separator, rows, position)
        header, body = dialect.header, dialect.body
        fitting = sum(row.span <= header.span <= len(row.cells) for row in body)
        regular = (fitting + dialect.headed) / len(rows)
        if separator == ONE_COLUMN:
            regular = 0.0 if any(mark in header.cells[0] for mark in "\t;|,") else 0.7
            regular *= len(rows) > 3 or not any(mark in text for mark in "\t;|,")
        elif len(header.cells) < 2:
            continue
        elif separator == " " and not declared:
            # Any sentence has spaces, so they part cells only where something shows it.
            shown = hits > 1 or not headings or (body and _IMAGE.fullmatch(body[-1].cells[0]))
            if not shown or re.search(r"[\t;|,]", "".join(rows[len(dialect.titles)].cells)):
                continue
            regular = (fitting + 1) / (len(body) + 1)
        readings.append(((hits, regular, header.span), dialect))
    return max(readings, key=lambda each: each[0])[1] if readings else None


def _mended(dialect: Dialect, rows: list[Row], hits: int) -> Dialect:
    """Supply the headings that a list of images lacks: that of the files, or all of them."""
    for first, row in enumerate(rows[:_MOST_TITLE_ROWS]):
        images = [n for n, cell in enumerate(row.cells[:20]) if _IMAGE.fullmatch(cell)]
        if images and any(map(_IMAGE.fullmatch, rows[first:][:2][-1].cells[images[0] :][:1])):
            break
    else:
        return dialect
    if first and images[0] == 0:
        above, count = rows[first - 1], rows[max(first - 2, 0)]
        is_counted = count.span == 1 and count.cells[0].isdecimal()
        # Under other separators, one cell too many is more often a decimal comma.
        if (
            (is_counted or dialect.separator == " ")
            and all(each.span == above.span + 1 for each in rows[first : first + 3])
            and not (above.cells[0].isdecimal() or _FILE_HEADING.search(above.cells[0]))
        ):
            header = Row(above.number, ["file", *above.cells[: above.span]])
            return Dialect(dialect.separator, rows[: first - 1], header, rows[first:])
    if hits or first > len(dialect.titles) or len(images) > 1:
        return dialect
    headless = _headless(dialect.separator, rows, first)
    names, place = headless.header.cells, images[0]
    names[place + 1 if names[place + 1 :] else place - 1] = "label"
    names[place] = "file"
    return headless


def _headless(separator: str, rows: list[Row], first: int) -> Dialect:
    span = median_low(row.span for row in rows[first:])
    names = [f"column {n + 1}" for n in range(max(rows[first].span, span))]
    return Dialect(separator, rows[:first], Row(rows[first].number - 1, names), rows[first:], False)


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
