"""Reading TOML that people type. Keys may differ from the documented ones in letter case."""

import re
import tomllib
from collections.abc import Collection
from typing import Any

from ifef.core.errors import InputError
from ifef.core.formatting import listing, suggestion
from ifef.data.names import normalise_name

_SYNTAX_HINTS = {
    r"=\s*\d+,\d": "Write decimals with a point: 0.15.",
    r"=\s*[\d.]+\s*%": "Write a share, not a percentage: 0.15.",
    r"=\s*\.\d": "Write a zero before the point: 0.15.",
    r"[“”‘’]": "Replace curly quotes with straight ones.",
    r"[\xa0\u202f]": "Replace non-breaking spaces, which pasting can bring, with plain ones.",
    r"(?m)^\s*\[(rule|exempt)\]": "Write the header in double brackets: [[rule]].",
}


def parse_toml(text: str, *, source: object, example: str) -> dict[str, Any]:
    """Parse TOML. An error's remedy names a usual slip, or else shows ``example``."""
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        hints = [hint for sign, hint in _SYNTAX_HINTS.items() if re.search(sign, text)]
        remedy = " ".join(hints) or example
        raise InputError(f"{source} is not valid TOML: {error}.", f"{remedy}") from error


def known_keys(table: dict[str, Any], known: Collection[str], place: object) -> dict[str, Any]:
    """Return a table with its keys spelt as in ``known``. Refuse any other, and any repeat."""
    found: dict[str, Any] = {}
    for key, value in table.items():
        if normalise_name(key) not in known:
            raise InputError(
                f"{place} has the unknown key {key!r}.{suggestion(normalise_name(key), known)}",
                f"The keys there are {listing(known)}.",
            )
        if normalise_name(key) in found:
            raise InputError(f"{place} gives {normalise_name(key)} twice.", "Keep one of them.")
        found[normalise_name(key)] = value
    return found
