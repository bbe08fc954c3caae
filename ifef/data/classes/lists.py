"""Lists of class names, as people keep them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ifef.core.errors import InputError
from ifef.core.formatting import listing
from ifef.data.limits import MAX_CLASSES
from ifef.data.names import normalise_name
from ifef.data.tables.dialects import ONE_COLUMN, records
from ifef.data.text import parse_literal, read_text, without_comments

_NAME_HEADINGS = {"name", "class_name", "label_name", "display_name", "classname"}
HEADINGS = {
    *_NAME_HEADINGS,
    *("class", "classes", "label", "labels", "names", "category", "categories", "class_names"),
    *("index", "id", "idx", "class_id", "output", "outputs", "from", "to", "source", "target"),
}
_JSON_KEYS = ("id2label", "names", "classes", "labels", "class_names", "label2id")
_FILE_LIKE = re.compile(r"[^,]*\.(txt|csv|tsv|json|names|ya?ml|gz|xlsx?)|[./~][^,]*/[^,]*", re.I)
_NUMBER_FIRST = re.compile(r"(?P<number>[0-9]{1,9})(?: *[:=,;|\t]|[.)] )\s*(?P<name>.+)")
_NUMBER_LAST = re.compile(r"(?P<name>.+)[:=,;|\t] *(?P<number>[0-9]{1,9})")
_SPACED_NUMBER = re.compile(r"(?P<number>[0-9]{1,9}) +(?P<name>.+)")


def read_classes(spec: str | Path | Sequence[str]) -> tuple[str, ...]:
    """Return class names in the order of a model's outputs, from ``a,b,c`` or from a file.

    A file has a name on each line, numbered or not; or one line of names; or JSON; or the
    ``names`` of an Ultralytics YAML file. A name may repeat only among hundreds, as ImageNet's
    two cranes do.

    >>> read_classes("cat, dog")
    ('cat', 'dog')
    """
    if not isinstance(spec, str | Path):
        return _checked([str(name).strip() for name in spec], "The class list")
    if isinstance(spec, Path) or _exists(spec) or _FILE_LIKE.fullmatch(spec.strip()):
        return _checked(_parse_classes(without_comments(read_text(spec)), str(spec)), str(spec))
    return _checked(_parse_classes(spec, "--classes"), "--classes")


def _exists(spec: str) -> bool:
    try:
        return bool(spec) and Path(spec).expanduser().exists()
    except (OSError, ValueError, RuntimeError):
        return False


def _checked(names: list[str], source: str) -> tuple[str, ...]:
    if len(names) > MAX_CLASSES:
        raise InputError(
            f"{source} names {len(names):,} classes, and the limit is {MAX_CLASSES:,}.",
            "Check that it is a list of classes.",
        )
    if not names or not all(names):
        place = f"an empty name at position {names.index('') + 1}" if names else "no names"
        raise InputError(f"{source} has {place}.", "Name the class of each output, in order.")
    if len(names) < 200 and len(set(names)) < len(names):
        twice = dict.fromkeys(name for name in names if names.count(name) > 1)
        raise InputError(
            f"{source} names {listing(twice)} more than once.",
            "Give each output its own name, and merge outputs with --class-map.",
        )
    return tuple(names)


def _parse_classes(text: str, source: str) -> list[str]:
    text = text.strip()
    if re.match(r"""[\[{]\s*(["'\u201c\[\]{}]|[0-9]+\s*[:,\]])""", text):
        return _from_structure(parse_literal(text, source=source), source)
    if block := re.search(r"^names:(.*(?:\n(?:[ \t-].*)?$)*)", text, re.MULTILINE):
        body = re.sub(r"(^|\s)#.*", "", block[1], flags=re.MULTILINE).strip()
        flow = body.startswith("[")
        text = body.strip("[]").replace("\n", " ") if flow else re.sub(r"(?m)^\s*- ", "", body)
    # A spreadsheet pads every row to the width of the widest.
    lines = [re.sub(r'([,;\t]|"")+$', "", line.strip()).strip() for line in text.split("\n")]
    lines = [line for line in lines if line]
    if len(lines) == 1:
        return [_unquoted(cell) for row in _cells(lines) for cell in row]
    if lines and (column := _named_column(lines)) is not None:
        lines = column
    numbered = _numbered(lines)
    return _in_order(numbered, source) if numbered else [_unquoted(line) for line in lines]


def _cells(lines: list[str]) -> list[list[str]]:
    separator = next((mark for mark in "\t;,|" if mark in lines[0]), ONE_COLUMN)
    return [row.cells for row in records("\n".join(lines), separator)]


def _numbered(lines: list[str]) -> list[tuple[int, str]]:
    """Return (number, name) for each line, or nothing if the numbers are part of the names."""
    for pattern in (_NUMBER_FIRST, _NUMBER_LAST, _SPACED_NUMBER):
        matches = [pattern.fullmatch(line) for line in lines]
        found = [(int(x["number"]), _unquoted(x["name"])) for x in matches if x]
        numbers = sorted(number for number, _ in found)
        if not found or numbers[0] > 1 or len(found) < len(lines):
            continue
        # With only a space after them, they may be names such as "1 star" and "2 stars".
        counts_up = numbers == list(range(numbers[0], numbers[0] + len(found)))
        distinct = 2 * len({name.removesuffix("s") for _, name in found}) > len(found)
        if pattern is not _SPACED_NUMBER or (counts_up and distinct):
            return found
    return []


def _named_column(lines: list[str]) -> list[str] | None:
    """Return the names under a row of headings, numbered if the table has an index."""
    header, *rows = _cells(lines)
    headings = [normalise_name(cell) for cell in header]
    # A lone "label" or "target" is more likely a heading than a class; "source" is not.
    known = HEADINGS if len(header) > 1 else HEADINGS - {"source", "target", "from", "to", "id"}
    if not known.intersection(headings) or any(len(row) != len(header) for row in rows):
        return None
    columns = list(zip(*rows, strict=True))
    digits = [n for n, cells in enumerate(columns) if all(cell.isdecimal() for cell in cells)]
    words = [n for n in range(len(columns)) if n not in digits] or digits[-1:]
    if not words:
        return []
    chosen = max(words, key=lambda n: (headings[n] in _NAME_HEADINGS, headings[n] in known))
    if digits and digits[0] != chosen and min(map(int, columns[digits[0]])) <= 1:
        return [f"{n}\t{name}" for n, name in zip(columns[digits[0]], columns[chosen], strict=True)]
    return list(columns[chosen])


def _unquoted(name: str) -> str:
    name = name.strip()
    if len(name) > 1 and name[0] + name[-1] in ('""', "''", "\u201c\u201d", "\u2018\u2019"):
        return name[1:-1].replace('""', '"').strip()
    return name


def _from_structure(plain: Any, source: str) -> list[str]:
    if isinstance(plain, dict):
        for key in _JSON_KEYS:
            if isinstance(plain.get(key), dict | list):
                return _from_structure(plain[key], source)
        if (
            plain
            and all(re.fullmatch("[0-9]{1,9}", str(key)) for key in plain)
            and not all(type(value) is int for value in plain.values())
        ):
            # Keras's ImageNet index gives [WordNet id, name].
            names = [x[-1] if isinstance(x, list) and x else x for x in plain.values()]
            numbered = zip(map(int, plain), _from_structure(names, source), strict=True)
            return _in_order(list(numbered), source)
        if all(type(value) is int for value in plain.values()):
            return _in_order([(value, str(key).strip()) for key, value in plain.items()], source)
    elif isinstance(plain, list | tuple) and all(type(name) in (str, int) for name in plain):
        return [str(name).strip() for name in plain]
    raise InputError(
        f"{source} is not a list of classes.",
        'Write ["cat", "dog"], {"0": "cat", "1": "dog"}, or one name on each line.',
    )


def _in_order(numbered: list[tuple[int, str]], source: str) -> list[str]:
    """Order names by their numbers, which start at 0 or 1 and leave none out."""
    ordered = sorted(numbered)
    first = 1 if ordered and ordered[0][0] == 1 else 0
    for expected, (number, name) in enumerate(ordered, start=first):
        if number != expected:
            raise InputError(
                f"{source} gives {name!r} the number {number}, where {expected} is due.",
                "Number the classes as the model's outputs are, each number once.",
            )
    return [name for _, name in ordered]
