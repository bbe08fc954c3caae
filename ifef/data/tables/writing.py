"""Writing CSV whose text a spreadsheet will not run as a formula."""

import csv
import math
import re
from collections.abc import Iterable, Mapping
from io import StringIO
from pathlib import Path

import numpy as np

from ifef.core.storage.files import write_file

_FORMULA = re.compile(r"\s*'*[=+\-@]")
_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?")
# Terminals act on these when the file is printed. Tabs and line breaks are ordinary text.
_CONTROL = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ud800-\udfff]")


def csv_text(columns: Mapping[str, Iterable[object]]) -> str:
    """Return columns as CSV. None and NaN are empty cells.

    Text that starts like a formula gets an apostrophe, which ``read_table`` takes off again.

    >>> print(csv_text({"name": ["=1+1", "cat"], "gap": [-0.5, None]}), end="")
    name,gap
    '=1+1,-0.5
    cat,
    """
    buffer = StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows(map(_cell, row) for row in zip(*columns.values(), strict=True))
    return buffer.getvalue()


def write_csv(path: Path, columns: Mapping[str, Iterable[object]]) -> None:
    """Write ``csv_text`` as UTF-8, all at once or not at all."""
    write_file(path, csv_text(columns))


def _cell(value: object) -> str:
    if value is None or (isinstance(value, float | np.floating) and math.isnan(value)):
        return ""
    if isinstance(value, int | float | np.number):
        return str(value)
    text = _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), str(value))
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
