"""Turning an Arrow column into text, levels or numbers, with no Python for each row."""

import re
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ifef.core.arrays import Bools, Floats, Texts
from ifef.core.evidence.columns import MISSING, Categorical, level_names
from ifef.data.names import natural_key

Column: TypeAlias = Any
"""An Arrow array, chunked or not."""

# Only among numbers. In a column of names, NA may be Namibia.
_NO_NUMBER = r"(?i)^(|na|n/a|#n/a|nan|null|none|missing|\?|-|\.|<na>|#div/0!|#value!|#num!)$"
_NUMBER = r"(?i)^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf|infinity)$"
_WITH_UNIT = re.compile(r"[+-]?[\d.,]*\d\s?((?:°|[^\W\d_])[A-Za-z/²³]{0,7}\.?)")
_YEARS = {"D": 1 / 365.25, "W": 7 / 365.25, "M": 1 / 12, "Y": 1}
"""DICOM gives an age as three digits and one of these, so an infant's differs in its unit."""
_SORTED_BY_VALUE = 20_000
"""Columns with more levels than this are identifiers, whose order nobody sees."""


def is_number_type(kind: Any) -> bool:
    """Whether an Arrow type holds numbers."""
    return bool(
        pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)
    )


def is_list_type(kind: Any) -> bool:
    """Whether an Arrow type holds a list in each cell."""
    kinds = pa.types
    return bool(kinds.is_list(kind) or kinds.is_large_list(kind) or kinds.is_fixed_size_list(kind))


def as_text(column: Column) -> Column:
    """Return each cell as text without surrounding spaces. A missing value is empty."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_floating(column.type):
        column = column.cast(pa.float32()) if pa.types.is_float16(column.type) else column
        column = pc.replace_substring(column.cast(pa.large_string()), "nan", "")
    text = column if pa.types.is_string(column.type) else column.cast(pa.large_string())
    text = pc.utf8_trim_whitespace(pc.fill_null(text, "") if text.null_count else text)
    if pc.any(pc.starts_with(text, "'")).as_py():
        text = pc.replace_substring_regex(text, r"^'(\s*'*[=+\-@])", r"\1")
    return text


def to_texts(text: Column) -> Texts:
    """Return a text column as an array of ``str``."""
    return np.array(text.to_pylist(), dtype=object)


def to_array(column: Column, dtype: Any) -> Any:
    """Return a column of numbers or booleans, with no nulls, as a new NumPy array."""
    if pa.types.is_boolean(column.type):
        column = column.cast(pa.uint8())
    chunks = column.chunks if isinstance(column, pa.ChunkedArray) else [column]
    # DLPack, because Arrow's own to_numpy imports pandas wherever that is installed.
    parts = [np.from_dlpack(chunk) for chunk in chunks if len(chunk)]
    return np.concatenate(parts, dtype=dtype, casting="unsafe") if parts else np.zeros(0, dtype)


def is_blank(column: Column) -> Bools:
    """Return whether each cell is empty."""
    return np.asarray(to_array(pc.binary_length(as_text(column)), np.int64) == 0)


def to_categorical(column: Column) -> Categorical:
    """Return a column as levels in natural order, with ``missing`` for empty cells."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_null(column.type) or pa.types.is_float16(column.type):
        column = as_text(column)
    encoded = pc.dictionary_encode(column, null_encoding="encode")
    if len(encoded) == 0:
        return Categorical(np.zeros(0, dtype=np.int32), ())
    # All chunks share the dictionary of the last.
    chunks = encoded.chunks if isinstance(encoded, pa.ChunkedArray) else [encoded]
    indices = to_array(pa.chunked_array([chunk.indices for chunk in chunks]), np.int32)
    names = level_names(as_text(chunks[-1].dictionary).to_pylist())
    distinct = dict.fromkeys(names)
    levels = [name for name in distinct if name != MISSING]
    levels.sort(key=natural_key if len(levels) <= _SORTED_BY_VALUE else None)
    levels += [MISSING] * (MISSING in distinct)
    return Categorical(indices, ()).recoded(names, levels)


def to_numbers(column: Column, *, separator: str | None) -> tuple[Floats, Bools]:
    """Return float64 values, NaN where there is none, and which cells hold something else.

    Reads decimal commas, thousands marks, percentages and a unit that all cells share.
    ``separator`` is that of the file, and settles whether 1,234 is a thousand. Where nothing
    settles it, such cells are refused.
    """
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    nothing_else = np.zeros(len(column), dtype=bool)
    if is_number_type(column.type) or pa.types.is_boolean(column.type):
        return _floats(column.cast(pa.float64(), safe=False)), nothing_else
    if pa.types.is_string(column.type) and _casts(column.slice(0, 1000)) is not None:
        plain = _casts(column)
        if plain is not None:
            return _floats(plain), nothing_else
    text = pc.replace_substring(as_text(column), "\u2212", "-")
    percent = to_array(pc.ends_with(text, "%"), bool)
    if percent.any():
        text = pc.replace_substring_regex(text, r"(\d)[\s\x{a0}\x{202f}]*%$", r"\1")
    text, factors = _without_unit(text)
    text = _with_points(text, separator)
    valid = pc.match_substring_regex(text, _NUMBER)
    known = to_array(valid, bool)
    values = np.full(len(column), np.nan)
    values[known] = to_array(text.filter(valid).cast(pa.float64()), np.float64)
    values[percent] /= 100
    return values * factors, ~known & ~to_array(pc.match_substring_regex(text, _NO_NUMBER), bool)


def _without_unit(text: Column) -> tuple[Column, Floats | float]:
    """Return the cells without the unit that they share, and what to multiply them by."""

    def all_are(pattern: str) -> bool:
        return bool(pc.all(pc.match_substring_regex(text, f"^{pattern}$|{_NO_NUMBER}")).as_py())

    first = next(filter(None, map(_WITH_UNIT.fullmatch, text.slice(0, 200).to_pylist())), None)
    if first and all_are(rf"[+-]?[\d.,]*\d\s?(?i:{re.escape(first[1])})"):
        return pc.replace_substring_regex(text, r"(\d)\D+$", r"\1"), 1.0
    if first and all_are(r"\d{3}[DWMY]"):
        years = sum(to_array(pc.ends_with(text, unit), float) * n for unit, n in _YEARS.items())
        return pc.replace_substring_regex(text, r"(\d)\D$", r"\1"), years
    return text, 1.0


def _casts(text: Column) -> Column | None:
    try:
        return text.cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _floats(column: Column) -> Floats:
    whole = pc.fill_null(column, np.nan) if column.null_count else column
    return np.asarray(to_array(whole, np.float64))


def _with_points(text: Column, separator: str | None) -> Column:
    """Rewrite numbers with a decimal point and no thousands marks."""

    def some(cells: Column, pattern: str) -> bool:
        return bool(pc.any(pc.match_substring_regex(cells, pattern)).as_py())

    def every(cells: Column, pattern: str) -> bool:
        return bool(pc.all(pc.match_substring_regex(cells, pattern)).as_py())

    spaces = r"[ \x{a0}\x{202f}']"
    if some(text, rf"^[+-]?\d{{1,3}}({spaces}\d{{3}})+([.,]\d+)?$"):
        text = pc.replace_substring_regex(text, rf"{spaces}(\d{{3}})", r"\1")
    commas = text.filter(pc.match_substring_regex(text, r"^[+-]?[\d.]*,[\d.,]*\d([eE].*)?$"))
    if len(commas) == 0:
        return text
    pointed = text.filter(pc.match_substring_regex(text, r"\d\.|\.\d"))
    if every(commas, r"^[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?$"):
        if separator == "," or some(commas, r",.*,") or len(pointed):
            return pc.replace_substring(text, ",", "")
        if separator != ";":
            return text
    elif every(pointed, r"^[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?$"):
        # Beside decimal commas, such points mark thousands.
        text = pc.replace_substring(text, ".", "")
    return pc.replace_substring(text, ",", ".")


def with_decimal_points(column: Categorical) -> Categorical:
    """Spell levels such as 0,5 as the same table in English would."""
    named = [level for level in column.levels if level != MISSING]
    if not all(re.fullmatch(r"-?[0-9]+(,[0-9]+)?", level) for level in named):
        return column
    pointed = [level.replace(",", ".") for level in column.levels]
    levels = sorted(pointed, key=lambda level: (level == MISSING, natural_key(level)))
    return column.recoded(pointed, levels)
