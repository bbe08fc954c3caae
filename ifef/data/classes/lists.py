"""Lists of class names, as people keep them."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ifef.core.errors import InputError
from ifef.core.formatting import listing
from ifef.data.limits import MAX_CLASSES
from ifef.data.names import normalise_name
from ifef.data.tables.rows import ONE_COLUMN, read_rows
from ifef.data.text import parse_yaml, read_text, without_comments

_NAME_HEADINGS = {"name", "class_name", "label_name", "display_name", "classname"}
HEADINGS = {
    *_NAME_HEADINGS,
    *("class", "classes", "label", "labels", "names", "category", "categories", "class_names"),
    *("index", "id", "idx", "class_id", "output", "outputs", "from", "to", "source", "target"),
}
_KEYS = ("id2label", "names", "classes", "labels", "class_names", "label2id", "categories")
_STRUCTURED = re.compile(
    r"""\A[\[{]\s*(["'\u201c\[\]{}]|[0-9]+\s*[:,\]])|\A\[[^\]\n]*,[^\]]*\]\Z|^names:""", re.M
)
_NO_NAME = re.compile(r"|None|-?[0-9]+|n[0-9]+|(\w+://|www\.|/).*")
"""A blank, a number, a WordNet id or a link."""
_FILE_LIKE = re.compile(r"[^,]*\.(txt|csv|tsv|json|names|ya?ml|gz|xlsx?)|[./~][^,]*/[^,]*", re.I)
_NUMBER_FIRST = re.compile(r"(?P<number>[0-9]{1,9})(?: *[:=,;|\t]|[.)] )\s*(?P<name>.+)")
_NUMBER_LAST = re.compile(r"(?P<name>.+)[:=,;|\t] *(?P<number>[0-9]{1,9})")
_SPACED_NUMBER = re.compile(r"(?P<number>[0-9]{1,9}) +(?P<name>.+)")


def read_classes(spec: str | Path | Sequence[str]) -> tuple[str, ...]:
    """Return class names in the order of a model's outputs, from ``a,b,c`` or from a file.

    A file has a name on each line, numbered or not; or one line of names; or a table; or JSON or
    YAML. A name may repeat only among hundreds, as ImageNet's two cranes do.

    >>> read_classes("cat, dog")
    ('cat', 'dog')
    """
    if not isinstance(spec, str | Path):
        return _checked([str(name).strip() for name in spec], "The class list")
    exists = os.path.exists(os.path.expanduser(spec))  # noqa: PTH110, PTH111 - these never raise
    if exists or isinstance(spec, Path) or _FILE_LIKE.fullmatch(spec.strip()):
        return _checked(_parse_classes(without_comments(read_text(spec)), str(spec)), str(spec))
    return _checked(_parse_classes(spec, "--classes"), "--classes")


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
    is_yaml = source.lower().endswith((".yaml", ".yml")) and (":" in text or "- " in text)
    if is_yaml or _STRUCTURED.search(text.strip()):
        return _from_structure(parse_yaml(text, source=source), source)
    text = text.replace("\xa0", " ")
    # A spreadsheet pads every row to the width of the widest.
    lines = [re.sub(r'([,;\t]|"")+$', "", line.strip()).strip() for line in text.split("\n")]
    if not (lines := [line for line in lines if line]):
        return []
    lines = lines[next((at for at, x in enumerate(lines[:10]) if _is_heading(x)), 0) :]
    separator = next((mark for mark in "\t;,|" if mark in lines[0]), ONE_COLUMN)
    header, *rows = [row.cells for row in read_rows("\n".join(lines), separator)] or [[]]
    if len(lines) == 1:
        return list(map(_unquoted, header))
    # A lone "label" is more likely a heading than a class; "source" is not.
    known = HEADINGS if len(header) > 1 else HEADINGS - {"source", "target", "from", "to", "id"}
    headed = not known.isdisjoint(map(normalise_name, header))
    if headed and len(header) > 1 and {*map(len, rows)} == {len(header)}:
        return _from_entries([dict(zip(header, row, strict=True)) for row in rows], source)
    if numbered := _numbered(lines[headed:]):
        return _in_order(numbered, source)
    return list(map(_unquoted, lines[headed and len(header) == 1 :]))


def _is_heading(line: str) -> bool:
    """Whether a line has the headings of a table, so that any above it are titles."""
    cells = re.split("[\t;,|]", line.replace('"', ""))
    return sum(normalise_name(cell) in HEADINGS for cell in cells) > 1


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


def _from_entries(entries: list[dict[Any, Any]], source: str) -> list[str]:
    """Return the field that holds the names, in the order of a field that numbers them."""
    fields = {
        normalise_name(str(key)): [str(entry.get(key, "")).strip() for entry in entries]
        for key in entries[0]
    }

    def merit(key: str) -> tuple[int, ...]:
        worded = not all(map(_NO_NAME.fullmatch, fields[key]))
        # Of fields with no heading, the last wins: Keras's ImageNet index gives [id, name].
        return worded, key in _NAME_HEADINGS, key in HEADINGS, key.isdecimal() and int(key)

    chosen = max(fields, key=merit)
    numbers = next((x for k, x in fields.items() if k != chosen and "".join(x).isdecimal()), [""])
    if all(numbers) and min(map(int, numbers)) <= 1:
        return _in_order(list(zip(map(int, numbers), fields[chosen], strict=True)), source)
    return fields[chosen]


def _unquoted(name: str) -> str:
    name = name.strip()
    if len(name) > 1 and name[0] + name[-1] in ('""', "''", "\u201c\u201d", "\u2018\u2019"):
        return name[1:-1].replace('""', '"').strip()
    return name


def _from_structure(plain: Any, source: str) -> list[str]:
    if isinstance(plain, str):
        plain = plain.split(",")
    if isinstance(plain, list):
        kinds = set(map(type, plain))
        if kinds <= {str, int}:
            return [str(name).strip() for name in plain]
        if kinds <= {list, dict} and all(plain):
            entries = [x if isinstance(x, dict) else dict(enumerate(x)) for x in plain]
            return _from_entries(entries, source)
    elif isinstance(plain, dict):
        # Keras maps the names of folders, which may be numbers, to their indices.
        if all(type(key) is str and type(value) is int for key, value in plain.items()):
            return _in_order([(value, key.strip()) for key, value in plain.items()], source)
        if all(re.fullmatch("[0-9]{1,9}", str(key)) for key in plain):
            numbered = [(int(key), value) for key, value in plain.items()]
            return _from_structure(_in_order(numbered, source), source)
        if (nested := _nested(plain, source)) is not None:
            return _from_structure(nested, source)
    raise InputError(
        f"{source} is not a list of classes.",
        'Write ["cat", "dog"], {"0": "cat", "1": "dog"}, or one name on each line.',
    )


def _nested(plain: dict[Any, Any], source: str) -> Any:
    """Return the list of classes that lies nearest the top of a larger file."""
    level = [plain]
    for _ in range(5):
        pairs = [(str(key), value) for each in level for key, value in each.items()]
        lists = [(k, v) for k, v in pairs if isinstance(v, dict | list) or k == "names"]
        usual = next((key for key in _KEYS if key in dict(lists)), None)
        found = [x for x in lists if x[0] == usual or (not usual and _is_class_list(*x))]
        if any(value != found[0][1] for _, value in found):
            raise InputError(
                f"{source} holds several lists of classes: {listing(key for key, _ in found)}.",
                "Copy the right one into a file of its own.",
            )
        if found:
            return found[0][1]
        level = [value for _, value in pairs if isinstance(value, dict)][:1000]
    return None


def _is_class_list(key: str, value: Any) -> bool:
    if isinstance(value, dict):
        return bool(value) and all(str(each).isdecimal() for each in value)
    return re.search("class|label|categor|tags", key.lower()) is not None


def _in_order(numbered: list[tuple[int, Any]], source: str) -> list[Any]:
    """Order names by their numbers, which start at 0 or 1 and leave none out."""
    ordered = sorted(numbered, key=lambda each: each[0])
    first = 1 if ordered and ordered[0][0] == 1 else 0
    for expected, (number, name) in enumerate(ordered, start=first):
        if number != expected:
            raise InputError(
                f"{source} gives {name!r} the number {number}, where {expected} is due.",
                "Number the classes as the model's outputs are, each number once.",
            )
    return [name for _, name in ordered]
