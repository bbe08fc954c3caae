"""The 1,000 ImageNet classes, by WordNet id and by any of their names."""

import re
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

from ifef.data.names import normalise_name

COUNT = 1000

_WORDNET_ID = re.compile(r"n[0-9]{8}(?![0-9])")


@cache
def _entries() -> tuple[tuple[str, str], ...]:
    lines = Path(__file__).with_suffix(".tsv").read_text(encoding="utf-8").splitlines()
    return tuple(line.partition("\t")[::2] for line in lines if not line.startswith("#"))


@cache
def short_names() -> tuple[str, ...]:
    """Return each class's first name. Where two share one, the WordNet id follows it.

    >>> short_names()[0], short_names()[134]
    ('tench', 'crane (n02012849)')
    """
    firsts = [names.split(", ")[0] for _, names in _entries()]
    uses = Counter(map(normalise_name, firsts))
    return tuple(
        f"{first} ({wordnet_id})" if uses[normalise_name(first)] > 1 else first
        for first, (wordnet_id, _) in zip(firsts, _entries(), strict=True)
    )


@cache
def _spellings() -> tuple[dict[str, set[int]], ...]:
    """Return name -> classes, for ids and whole entries, then first names, then the others."""
    tables: tuple[dict[str, set[int]], ...] = tuple(defaultdict(set) for _ in range(3))
    for index, (wordnet_id, names) in enumerate(_entries()):
        first, *others = names.split(", ")
        whole = [wordnet_id, short_names()[index], *([names] if others else [])]
        for table, spellings in zip(tables, (whole, [first], others), strict=True):
            for spelling in spellings:
                table[normalise_name(spelling)].add(index)
    return tables


def find_class(name: str) -> int | None:
    """Return the index of the one class that a name or a WordNet id means.

    >>> [find_class(name) for name in ("n02102040", "English_springer", "chainsaw", "crane")]
    [217, 217, 491, None]
    """
    key = normalise_name(name)
    if match := _WORDNET_ID.match(key):
        key = match[0]
    found = next((table[key] for table in _spellings() if key in table), set())
    return min(found) if len(found) == 1 else None
