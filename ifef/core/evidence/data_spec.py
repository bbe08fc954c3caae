"""Which rows of a dataset are meant, and where their labels are."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ifef.core.errors import InputError


@dataclass(frozen=True, kw_only=True)
class DataSpec:
    """How to read a dataset. Each field is the flag of its name, and is found out if left out.

    >>> DataSpec(label_column="dx", where={"split": 2, "site": ["a", "b"]}).flags()
    ('--label-column', 'dx', '--where', 'split=2', '--where', 'site=a', '--where', 'site=b')
    """

    labels: str | Path | None = None
    """The table that names the images."""
    file_column: str | None = None
    label_column: str | None = None
    where: Mapping[str, Any] = field(default_factory=dict)
    """The rows to keep: for each column, a value or a list of values."""
    name_pattern: str | None = None
    """Fields in the images' names, as in ``{age}_{gender}_*``."""

    def __post_init__(self) -> None:
        if not isinstance(self.where, Mapping):
            raise InputError(f"where is {self.where!r}.", 'Give it as {"column": "value"}.')
        where = {
            column: tuple(map(str, values if isinstance(values, list | tuple | set) else [values]))
            for column, values in self.where.items()
        }
        object.__setattr__(self, "where", where)

    def flags(self) -> tuple[str, ...]:
        """Return the words that give these choices on a command line."""
        pairs = [
            ("--labels", self.labels),
            ("--file-column", self.file_column),
            ("--label-column", self.label_column),
            *(("--where", f"{name}={x}") for name, values in self.where.items() for x in values),
            ("--name-pattern", self.name_pattern),
        ]
        return tuple(str(word) for pair in pairs if pair[1] is not None for word in pair)


DEFAULT_DATA_SPEC = DataSpec()
