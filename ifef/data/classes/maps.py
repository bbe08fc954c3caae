"""Maps from a model's outputs to the labels that they count as."""

import re
from pathlib import Path

from ifef.core.errors import InputError
from ifef.core.formatting import listing
from ifef.data.classes.lists import HEADINGS
from ifef.data.names import normalise_name
from ifef.data.tables.rows import read_rows
from ifef.data.text import parse_yaml, read_text, without_comments

_OUTPUT_HEADINGS = ("output", "outputs", "from", "source", "index")
_REMEDY = "Give each row a model output (its name or index), then the label it counts as."


def read_class_map(path: str | Path) -> dict[str, str]:
    """Return {a model output's name, or its index as text: the label that it counts as}.

    The file is a table of those two columns, or JSON or YAML: ``{"beagle": "dog"}`` or
    ``{"dog": ["beagle", "pug"]}``.
    """
    text = without_comments(read_text(path))
    structured = text.lstrip().startswith("{") or Path(path).suffix.lower() in (".yaml", ".yml")
    pairs = _nested_pairs(text, path) if structured else _table_pairs(text, path)
    mapping: dict[str, str] = {}
    spelling: dict[str, str] = {}
    for output, written in pairs:
        if not output or not written:
            raise InputError(f"{path} gives {output or written!r} no partner.", _REMEDY)
        label = spelling.setdefault(normalise_name(written), written)
        if mapping.setdefault(output, label) != label:
            raise InputError(
                f"{path} maps {output!r} to both {mapping[output]!r} and {label!r}.", "Keep one."
            )
    if not mapping:
        raise InputError(f"{path} maps nothing.", _REMEDY)
    return mapping


def _nested_pairs(text: str, path: str | Path) -> list[tuple[str, str]]:
    plain = parse_yaml(text, source=path)
    if not isinstance(plain, dict):
        raise InputError(f"{path} is not a map.", _REMEDY)
    pairs = []
    for key, value in plain.items():
        items = value if isinstance(value, list) else [value]
        if not all(type(item) in (str, int) for item in items):
            raise InputError(f"{path} gives {key!r} the value {value!r:.60}.", _REMEDY)
        named = [(str(key).strip(), str(item).strip()) for item in items]
        pairs += [pair[::-1] for pair in named] if isinstance(value, list) else named
    return pairs


def _table_pairs(text: str, path: str | Path) -> list[tuple[str, str]]:
    text = re.sub(r'\A"?sep=.*', "", text).replace(" -> ", "\t")
    readings = [read_rows(text, mark) for mark in "\t;|,=:"]
    rows = max(readings, key=lambda rows: sum(row.filled > 1 for row in rows))
    columns, width = [0, 1], 2
    for position, row in enumerate(rows[:10]):
        known = [n for n, cell in enumerate(row.cells) if normalise_name(cell) in HEADINGS]
        if len(known) > 1:
            columns, width, rows = known[-2:], row.span, rows[position + 1 :]
            if normalise_name(row.cells[columns[1]]) in _OUTPUT_HEADINGS:
                columns.reverse()
            break
    for row in rows:
        if not max(columns) < row.span <= width or not all(row.cells[n] for n in columns):
            raise InputError(
                f"{path} row {row.number} has {listing(map(repr, row.cells[: row.span]))}, "
                "not two cells.",
                f"{_REMEDY} Put quotes around a name that holds a comma.",
            )
    return [(row.cells[columns[0]], row.cells[columns[1]]) for row in rows]
