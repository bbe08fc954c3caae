"""A user's table, whose columns are found by name and read as text, levels or numbers."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ifef.core.arrays import Bools, Floats, Ints, Texts
from ifef.core.errors import InputError
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.evidence import Skipped
from ifef.core.formatting import listing, suggestion
from ifef.data.names import NameIndex, normalise_name
from ifef.data.tables import values

MOST_NAMED_NUMBERS = 12
"""A column of numbers with no more distinct values than this (months, grades) holds names."""
_IDENTIFIER = re.compile(r"(?i:(^|[\s_.-])(id|uuid|zip|zipcode|postcode|code))$|[a-z]I[dD]$")
_PROBE = 2_000
MAX_ATTRIBUTES = 5_000
"""Each column that describes the rows is searched for weak slices, and stored with the audit."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Table:
    """Rows under unique column names. Cells are text until a method reads them otherwise.

    Every method that takes a column's name matches it in any letter case.
    """

    source: str
    """The file, for messages."""
    arrow: Any
    """The cells, as a ``pyarrow.Table``."""
    row_numbers: Ints
    """Each row's number as an editor or a spreadsheet shows it."""
    separator: str | None = None
    unnamed: tuple[str, ...] = ()
    """Columns that had no heading, such as a data frame's index."""
    skipped: tuple[Skipped, ...] = ()
    """Rows with the wrong number of cells, if the reader was asked to pass over them."""
    notes: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.row_numbers)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The columns, as the file spells them."""
        return tuple(self.arrow.column_names)

    @cached_property
    def _index(self) -> NameIndex:
        return NameIndex(self.names)

    def find(self, *aliases: str) -> str | None:
        """Return the column that the first matching alias means, or None."""
        for alias in aliases:
            position = self._index.find(alias)
            if position is not None:
                return self.names[position]
            if self._index.is_ambiguous(alias):
                alike = [x for x in self.names if normalise_name(x) == normalise_name(alias)]
                raise InputError(
                    f"{self.source} has the columns {listing(alike)}, which could each be "
                    f"{alias!r}.",
                    "Rename or remove all but one.",
                )
        return None

    def require(self, name: str, *aliases: str, remedy: str = "") -> str:
        """Return the column that a name or an alias means, or list the columns in an error."""
        found = self.find(name, *aliases)
        if found is None:
            raise InputError(
                f"{self.source} has no column {name!r}.{suggestion(name, self.names)}",
                f"Its columns are {listing(self.names, most=20)}. {remedy}".rstrip(),
            )
        return found

    def place(self, row: int | np.integer[Any]) -> str:
        """Return where a row is, for messages: ``metadata.csv row 7``."""
        return f"{self.source} row {self.row_numbers[row]:,}"

    def take(self, rows: Ints | Bools) -> "Table":
        """Return the chosen rows, which keep their numbers."""
        chosen = np.flatnonzero(rows) if rows.dtype == bool else rows
        return replace(self, arrow=self.arrow.take(chosen), row_numbers=self.row_numbers[chosen])

    def column(self, name: str) -> values.Column:
        """Return a column as it is stored."""
        return self.arrow.column(self._index.find(self.require(name)))

    def texts(self, name: str) -> Texts:
        """Return each cell as text, without surrounding spaces. A missing value is empty."""
        with self._plain(name):
            return values.to_texts(values.as_text(self.column(name)))

    def blanks(self, name: str) -> Bools:
        """Return whether each cell is empty."""
        with self._plain(name):
            return values.is_blank(self.column(name))

    def paths(self, name: str) -> Texts:
        """Return each cell as a path with forward slashes and no leading ``./``."""
        with self._plain(name):
            text = pc.replace_substring(values.as_text(self.column(name)), "\\", "/")
        if pc.any(pc.starts_with(text, "./")).as_py():
            text = pc.replace_substring_regex(text, r"^(\./)+", "")
        return values.to_texts(text)

    def categorical(self, name: str) -> Categorical:
        """Return a column as levels. Only an empty cell is ``missing``; NA and 01 are names."""
        with self._plain(name):
            column = values.to_categorical(self.column(name))
        return column if self.separator in (",", None) else values.with_decimal_points(column)

    def numbers(self, name: str, *, allow_missing: bool = True) -> Floats:
        """Return a column as float64, with NaN for an empty cell, NA and the like."""
        with self._plain(name):
            numbers, other = values.to_numbers(self.column(name), separator=self.separator)
        wrong = other if allow_missing else np.isnan(numbers)
        if wrong.any():
            row = int(wrong.argmax())
            cell = values.as_text(self.column(name).slice(row, 1))[0].as_py()
            unclear = re.fullmatch(r"-?\d+,\d{3}", cell)
            raise InputError(
                f"{self.place(row)} has {cell!r:.60} in the column {name!r}, which "
                + ("could be a decimal or thousands." if unclear else "is not a number."),
                "Write it as a plain number, such as 0.25 or 1250.",
            )
        return numbers

    def is_numeric(self, name: str) -> bool:
        """Whether a column holds numbers, and otherwise only missing values."""
        return self._as_numbers(name) is not None

    def vectors(self, name: str) -> Floats:
        """Return (N, D) for a column of lists, or of text such as ``[0.1, 0.9]``.

        A row with no list is NaN. Float32 stays float32.
        """
        column = self.column(name)
        if not values.is_list_type(column.type):
            with self._plain(name):
                text = pc.utf8_trim(values.as_text(column), "[]() ")
            column = pc.split_pattern_regex(text, r"\s*[,;]\s+|[;\s]+|,")
            column = pc.if_else(pc.equal(text, ""), None, column)
        lengths = pc.list_value_length(column)
        sizes = values.to_array(pc.fill_null(lengths, 0) if lengths.null_count else lengths, int)
        width = int(sizes.max(initial=0))
        uneven = (sizes != width) & (sizes > 0)
        if uneven.any():
            row = int(uneven.argmax())
            raise InputError(
                f"{self.place(row)} has {sizes[row]} values in the column {name!r}, where others "
                f"have {width}.",
                "Give every row the same number.",
            )
        flat = pc.list_flatten(column)
        if pa.types.is_float32(flat.type) and not flat.null_count:
            numbers = values.to_array(flat, np.float32)
        else:
            row_numbers = np.repeat(self.row_numbers, sizes)
            numbers = replace(self, arrow=pa.table({name: flat}), row_numbers=row_numbers).numbers(
                name
            )
        if width and sizes.all():
            return np.asarray(numbers.reshape(len(self), width))
        vectors = np.full((len(self), width), np.nan, dtype=numbers.dtype)
        vectors[sizes > 0] = numbers.reshape(np.count_nonzero(sizes), width)
        return vectors

    def split_columns(
        self, names: Iterable[str]
    ) -> tuple[dict[str, Categorical], dict[str, Floats]]:
        """Return the columns as (attributes, scores): named levels, and quantities.

        A quantity is all numbers, with more than twelve distinct values, no leading zeros and a
        heading that does not end in id or code. Columns of lists or bytes are neither.
        """
        attributes, scores, names = {}, {}, list(names)
        if len(names) > MAX_ATTRIBUTES:
            raise InputError(
                f"{self.source} has {len(names):,} columns of attributes, and the limit is "
                f"{MAX_ATTRIBUTES:,}.",
                "Leave out those that you do not need.",
            )
        for name in filter(self.is_plain, names):
            numbers = self._as_quantity(name)
            if numbers is None:
                attributes[name] = self.categorical(name)
            else:
                scores[name] = numbers
        return attributes, scores

    def is_plain(self, name: str) -> bool:
        """Whether each cell of a column is one text, number or date."""
        kind, kinds = self.column(name).type, pa.types
        binary = kinds.is_binary(kind) or kinds.is_large_binary(kind)
        other = kinds.is_fixed_size_binary(kind) or isinstance(kind, pa.BaseExtensionType)
        return not (kinds.is_nested(kind) or binary or other)

    def _as_numbers(self, name: str) -> Floats | None:
        column = self.column(name)
        if not self.is_plain(name) or pa.types.is_boolean(column.type):
            return None
        # Most columns of names show it in their first rows, which saves parsing the rest.
        if len(self) > _PROBE:
            head = values.as_text(column.slice(0, _PROBE))
            if values.to_numbers(head, separator=";")[1].any():
                return None
        numbers, other = values.to_numbers(column, separator=self.separator)
        return None if other.any() or np.isnan(numbers).all() else numbers

    def _as_quantity(self, name: str) -> Floats | None:
        numbers = None if _IDENTIFIER.search(name) else self._as_numbers(name)
        if numbers is None:
            return None
        known = numbers[~np.isnan(numbers)]
        if all(len(np.unique(part)) <= MOST_NAMED_NUMBERS for part in (known[:_PROBE], known)):
            return None
        if (known == np.floor(known)).all():
            column = self.column(name)
            padded = (
                not values.is_number_type(column.type)
                and pc.any(
                    pc.match_substring_regex(values.as_text(column), r"^0\d[\d.,]*$")
                ).as_py()
            )
            # Longer whole numbers are keys, and float64 would merge neighbours among them.
            if padded or np.abs(known[np.isfinite(known)]).max() >= 2**53:
                return None
        return numbers

    @contextmanager
    def _plain(self, name: str) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowNotImplementedError, pa.ArrowInvalid, pa.ArrowTypeError) as error:
            raise InputError(
                f"The column {name!r} of {self.source} holds {self.column(name).type}.",
                "Give one text or number in each of its cells.",
            ) from error
