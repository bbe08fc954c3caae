"""Noticing where a slip of the hand has split one group in two."""

import re

from ifef.core.evidence.columns import MISSING, Categorical
from ifef.core.formatting import listing
from ifef.data.names import normalise_name
from ifef.data.tables.table import MOST_NAMED_NUMBERS

_MOST_LEVELS = 2_000
"""A column with more identifies rows, and forms no groups."""
_MEASURE = re.compile(r"[0-9.,]+ ?[A-Za-z]{1,8}")
_GARBLED = re.compile("[ÂÃ][\xa0-\xbf]|â€")


def spelling_warnings(attributes: dict[str, Categorical]) -> list[str]:
    """Return a sentence for each column that seems to split one group by a slip of the hand."""
    warnings = []
    for name, column in attributes.items():
        if len(column.levels) > _MOST_LEVELS:
            continue
        spellings: dict[str, list[str]] = {}
        for level in column.levels:
            spellings.setdefault(normalise_name(level), []).append(repr(level))
        alike = [each for each in spellings.values() if len(each) > 1]
        words = [level for level in column.levels if level != MISSING and not _is_numeral(level)]
        if alike:
            warnings.append(
                f"In the column {name!r}, {' and '.join(alike[0][:3])} are separate groups. "
                "If they are one, spell them alike."
            )
        elif garbled := next(filter(_GARBLED.search, column.levels), None):
            warnings.append(
                f"In the column {name!r}, {garbled!r} is garbled, as when a file mixes encodings."
            )
        elif len(words) > MOST_NAMED_NUMBERS and all(map(_MEASURE.fullmatch, words)):
            warnings.append(
                f"The column {name!r} is read as names, not numbers, because its units differ."
            )
        elif 0 < len(words) <= 3 and len(column.levels) - len(words) > MOST_NAMED_NUMBERS:
            warnings.append(
                f"The column {name!r} is read as names, not numbers, because it holds "
                f"{listing(map(repr, words))}."
            )
    return warnings


def _is_numeral(level: str) -> bool:
    return re.fullmatch(r"[+-]?[0-9]*[.,]?[0-9]+([eE][+-]?[0-9]+)?", level) is not None
