"""Reading a causal graph from a TOML file."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, fields
from pathlib import Path

from ifef.core.errors import InputError
from ifef.core.formatting import listing
from ifef.core.storage.records import check_format, from_plain
from ifef.data.text import read_text
from ifef.data.toml_files import known_keys, parse_toml
from ifef.rankings.causal import SCORE, CausalGraph

_EXAMPLE = (
    'A graph looks like this:\n  format = 1\n  legitimate = ["hours"]\n  [parents]\n'
    '  hours = ["site"]\n  score = ["site", "hours"]'
)


@dataclass(frozen=True)
class _Stored:
    format: int
    parents: dict[str, list[str]]
    legitimate: tuple[str, ...] = ()


def read_graph(
    path: str | Path, *, attributes: Collection[str], spell: Callable[[str], str]
) -> CausalGraph:
    """Read and check a graph. ``spell`` gives the column that a name in the file means."""
    written = parse_toml(read_text(path), source=path, example=_EXAMPLE)
    plain = known_keys(written, [field.name for field in fields(_Stored)], path)
    check_format(plain, newest=1, source=path, remedy=_EXAMPLE)
    stored = from_plain(_Stored, plain, source=path, remedy=_EXAMPLE)
    parents: dict[str, list[str]] = {}
    for name, causes in stored.parents.items():
        known = parents.get(spell(name), [])
        parents[spell(name)] = list(dict.fromkeys([*known, *map(spell, causes)]))
    graph = CausalGraph(parents, [spell(name) for name in stored.legitimate])
    if caused := [name for name in parents if name in attributes]:
        raise InputError(
            f"{path} gives the attribute {listing(caused)} a cause, but attributes have none.",
            "Remove that line.",
        )
    if odd := [name for name in graph.legitimate if name == SCORE or name not in parents]:
        raise InputError(f"In {path}, {listing(odd)} is legitimate but no mediator.", f"{_EXAMPLE}")
    affected = set(attributes)
    for name in graph.ordered():
        if name not in graph.legitimate and affected & set(parents.get(name, ())):
            affected.add(name)
    if SCORE not in affected:
        raise InputError(
            f"In {path}, no path that is not legitimate leads from {listing(attributes)} to "
            "score, so nothing would change.",
            f"{_EXAMPLE}",
        )
    return graph
