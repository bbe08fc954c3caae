"""Each label's threshold, from ``--threshold``."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from ifef.core.errors import InputError, unknown_name
from ifef.data.names import NameIndex
from ifef.data.text import parse_yaml, read_text

Thresholds: TypeAlias = float | str | Path | Mapping[str, float]

DEFAULT_THRESHOLD = 0.5

_FORMS = (
    "Give one score between 0 and 1, as in 0.3; or some labels their own, as in "
    "0.3,Mass=0.1,Edema=0.2; or a JSON or YAML file of names and scores."
)
_PAIR = re.compile(r"\s*(?:([^=]*?)\s*=)?\s*([-+0-9.eE]+)\s*(?:,\s*|$)")


def read_thresholds(given: Thresholds | None, names: Sequence[str]) -> list[float]:
    """Return the threshold of each of ``names``.

    >>> read_thresholds("0.3, mass=0.1", ["Edema", "Mass"])
    [0.3, 0.1]
    """
    source = "--threshold"
    if isinstance(given, Path) or str(given).lower().endswith((".json", ".yaml", ".yml")):
        source = str(given)
        pairs = _in_file(parse_yaml(read_text(source), source=source), names, source)
    elif isinstance(given, Mapping):
        pairs = list(given.items())
    else:
        pairs = [] if given is None else _typed(str(given))
    index = NameIndex(names)
    found: dict[int | None, float] = {}
    for name, value in pairs:
        place = None if name is None else index.find(str(name))
        if name is not None and place is None:
            unknown = unknown_name("label", str(name), names)
            raise InputError(f"In {source}: {unknown.cause}", unknown.remedy)
        if place in found:
            raise InputError(f"{source} gives {name or 'all labels'} two thresholds.", _FORMS)
        found[place] = _score(value, source)
    return [found.get(place, found.get(None, DEFAULT_THRESHOLD)) for place in range(len(names))]


def _typed(text: str) -> list[tuple[str | None, Any]]:
    pairs: list[tuple[str | None, Any]] = []
    while text or not pairs:
        # A name may hold commas, so a leading number must not be taken for a part of one.
        match = _PAIR.match(text.partition(",")[0] + ",") or _PAIR.match(text)
        if match is None:
            raise InputError(f"--threshold cannot be read from {text!r} on.", _FORMS)
        pairs.append((match[1], match[2]))
        text = text[match.end() :].strip()
    return pairs


def _in_file(plain: Any, names: Sequence[str], source: str) -> list[tuple[str | None, Any]]:
    if isinstance(plain, dict) and plain:
        return list(plain.items())
    if isinstance(plain, list) and len(plain) == len(names):
        return list(zip(names, plain, strict=True))
    raise InputError(
        f"{source} holds neither names with their scores nor a list of {len(names):,} scores.",
        'Write it as {"Mass": 0.1, "Edema": 0.2}.',
    )


def _score(value: Any, source: str) -> float:
    try:
        score = float(value)
    except (TypeError, ValueError):
        score = 0.0
    if not 0 < score < 1:
        raise InputError(f"{source} has the threshold {str(value)[:40]!r}.", _FORMS)
    return score
