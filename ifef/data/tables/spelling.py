"""Noticing where a slip of the hand has split one group in two."""

import re
from itertools import starmap

from ifef.core.evidence.columns import MISSING, Categorical
from ifef.core.formatting import listing
from ifef.core.remarks import Remark
from ifef.data.names import normalise_name
from ifef.data.tables.table import MOST_NAMED_NUMBERS

_MOST_LEVELS = 2_000
"""A column with more identifies rows, and forms no groups."""
_NUMERAL = re.compile(r"[+-]?[0-9]*[.,]?[0-9]+([eE][+-]?[0-9]+)?")
_MEASURE = re.compile(r"[0-9.,]+ ?[A-Za-z]{1,8}")
_GARBLED = re.compile("[ÂÃ][\xa0-\xbf]|â€")


def spelling_warnings(attributes: dict[str, Categorical]) -> list[str]:
    """Return a sentence for each column that seems to split one group by a slip of the hand."""
    few = ((name, x.levels) for name, x in attributes.items() if len(x.levels) <= _MOST_LEVELS)
    return list(filter(None, starmap(_warning, few)))


def _warning(name: str, levels: tuple[str, ...]) -> str | None:
    spellings: dict[str, list[str]] = {}
    for level in levels:
        spellings.setdefault(normalise_name(level), []).append(repr(level))
    if alike := next((each for each in spellings.values() if len(each) > 1), None):
        lead = f"In the column {name!r}, {' and '.join(alike[:3])} are separate groups."
        return Remark(lead, "If they are one, spell them alike.")
    if garbled := next(filter(_GARBLED.search, levels), None):
        return f"In the column {name!r}, {garbled!r} is garbled, as when a file mixes encodings."
    words = [level for level in levels if level != MISSING and not _NUMERAL.fullmatch(level)]
    as_names = f"The column {name!r} is read as names, not numbers, because"
    if len(words) > MOST_NAMED_NUMBERS and all(map(_MEASURE.fullmatch, words)):
        return f"{as_names} its units differ."
    if 0 < len(words) <= 3 and len(levels) - len(words) > MOST_NAMED_NUMBERS:
        return f"{as_names} it holds {listing(map(repr, words))}."
    return None
