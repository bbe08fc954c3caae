"""Embeddings with their labels and attributes, from an audit or from a user's table."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from ifef.core.arrays import Bools, Floats, Ints
from ifef.core.errors import InputError
from ifef.core.evidence.columns import MISSING, Categorical
from ifef.core.formatting import listing
from ifef.data.names import natural_key
from ifef.data.tables import Table

_NUMBERED = re.compile(r"(.*?)([0-9]{1,6})")
_LAYOUT = (
    "Give a column of lists named embedding, or numbered columns such as e0, e1, e2, and name "
    "that column or their prefix with --embedding-column."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class EmbeddingTable:
    """N embeddings. A row may lack a label (it only stands for a group) or any attribute."""

    vectors: Floats
    """(N, D)."""
    labels: Categorical
    attributes: Mapping[str, Categorical]
    items: Categorical | None = None
    """Rows of one item, such as one word in many sentences, are its contexts."""

    def __len__(self) -> int:
        return len(self.vectors)

    def take(self, rows: Ints | Bools) -> "EmbeddingTable":
        """Return the chosen rows, with the same levels."""
        return EmbeddingTable(
            vectors=self.vectors[rows],
            labels=self.labels.take(rows),
            attributes={name: column.take(rows) for name, column in self.attributes.items()},
            items=None if self.items is None else self.items.take(rows),
        )

    def levels(self, attribute: str) -> list[str]:
        """Return the levels of an attribute that some row has, other than ``missing``."""
        column = self.attributes[attribute]
        return [column.levels[c] for c in np.unique(column.codes) if column.levels[c] != MISSING]

    def labelled(self, label: str) -> Bools:
        """Return which rows have this label."""
        return self.labels.has(label)

    def matching(self, group: Mapping[str, str]) -> Bools:
        """Return which rows have all these levels."""
        each = [self.attributes[name].has(level) for name, level in group.items()]
        return np.asarray(np.all(each, axis=0))

    def known(self, attributes: Iterable[str]) -> Bools:
        """Return which rows have a value for all these attributes."""
        each = [~self.attributes[name].has(MISSING) for name in attributes]
        return np.asarray(np.all(each, axis=0))


def read_embeddings(
    table: Table,
    attributes: Mapping[str, Categorical],
    *,
    label_column: str | None = None,
    item_column: str | None = None,
    embedding_column: str | None = None,
) -> EmbeddingTable:
    """Read a table with a label and an embedding in each row, beside its attributes."""
    label = table.require(label_column or "label", remedy="Name it with --label-column.")
    item = table.require(item_column) if item_column else table.find("item", "word")
    if label in map(table.require, attributes):
        raise InputError(
            f"The column {label!r} is both the label and an attribute.",
            "Put the targets in one "
            "column and the attributes in others, with empty cells where they do not apply.",
        )
    if item is not None and (unnamed := table.texts(item) == "").any():
        raise InputError(
            f"{table.place(unnamed.argmax())} has no {item}.", "Name every row's item."
        )
    taken = {label, item, *map(table.require, attributes)}
    return EmbeddingTable(
        vectors=_vectors(table, embedding_column, taken),
        labels=table.categorical(label),
        attributes=attributes,
        items=None if item is None else table.categorical(item),
    )


def _vectors(table: Table, name: str | None, taken: set[str | None]) -> Floats:
    whole = table.find(name) if name else table.find("embedding", "embeddings", "vector")
    if whole is not None:
        vectors = table.vectors(whole)
    else:
        families: dict[str, list[str]] = {}
        for column in table.names:
            if column not in taken and (match := _NUMBERED.fullmatch(column)):
                families.setdefault(_prefix(match[1]), []).append(column)
        found = {
            prefix: columns
            for prefix, columns in families.items()
            if len(columns) > 1 and (name is None or prefix == _prefix(name))
        }
        if len(found) != 1:
            several = f"several sets of numbered columns ({listing(c[0] for c in found.values())})"
            wanted = f"no embeddings named {name!r}" if name else "no embeddings"
            raise InputError(f"{table.source} has {several if found else wanted}.", _LAYOUT)
        ordered = sorted(*found.values(), key=natural_key)
        vectors = np.column_stack([table.numbers(each, allow_missing=False) for each in ordered])
    broken = ~np.isfinite(vectors).all(axis=1)
    if broken.any():
        raise InputError(
            f"{table.place(broken.argmax())} has an embedding that is empty or not finite.",
            "Mend the row, or remove it.",
        )
    if vectors.shape[1] < 2:
        raise InputError(f"The embeddings of {table.source} have under two numbers.", _LAYOUT)
    return vectors


def _prefix(text: str) -> str:
    return text.casefold().rstrip("_ .-")
