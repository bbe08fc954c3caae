"""Columns that are written in the images' names."""

import re
from collections.abc import Sequence
from dataclasses import replace

from ifef.core.errors import InputError
from ifef.core.formatting import counted, listing
from ifef.data.datasets.layout import has_image_suffix
from ifef.data.datasets.scan import FolderScan, NoLabelsError
from ifef.data.tables import Table, as_table

_FIELD = re.compile(r"(\{[^{}]*\}|\*)")
_MOST_FIELDS = 12


def read_names(scan: FolderScan, files: Sequence[str], pattern: str) -> Table:
    """Return a column for each ``{field}`` of the pattern. It is empty where a name does not fit.

    The pattern is matched with the end of each path, less the extension.
    """
    pieces = _FIELD.split(pattern.rpartition(".")[0] if has_image_suffix(pattern) else pattern)
    texts, fields = pieces[::2], [piece.strip("{}* ").partition(":")[0] for piece in pieces[1::2]]
    named = list(filter(None, fields))
    if (
        not 0 < len(set(named)) == len(named) <= len(fields) <= _MOST_FIELDS
        or not all(texts[1:-1])
        or re.search("[{}]", "".join(texts))
    ):
        raise InputError(
            f"--name-pattern {pattern!r} cannot be read.",
            f"Give up to {_MOST_FIELDS} different fields in braces, with text between them, and * "
            "for what does not matter: '{age}_{label}_*'.",
        )
    # A field ends at the first mark after it. Only where that cannot fit does it hold such marks.
    strict, loose = re.escape(texts[0]), re.escape(texts[0])
    for place, (name, after) in enumerate(zip(fields, texts[1:], strict=True)):
        mark = re.escape((after or texts[place])[:1])
        strict += (f"([^/{mark}]*)" if name else "[^/]*") + re.escape(after)
        body = "[^/]+" if place == 0 else f"[^/{mark}]*"
        loose += (f"({body})" if name else body) + re.escape(after)
    ways, depth = (re.compile(strict), re.compile(loose)), pattern.count("/") + 1
    rows = []
    for file in files:
        name = "/".join(file.split("/")[-depth:])
        stem = name.rpartition(".")[0] if has_image_suffix(name) else name
        match = ways[0].fullmatch(stem) or ways[1].fullmatch(stem)
        rows.append(match.groups() if match else None)
    unfit = [file for file, row in zip(files, rows, strict=True) if row is None]
    if len(unfit) == len(files):
        raise NoLabelsError(
            f"No image in {scan.location} fits --name-pattern {pattern!r}. One is {files[0]}.",
            "Write the whole name, with * for what does not matter.",
        )
    if unfit:
        scan.warnings.append(
            f"--name-pattern does not fit {counted(len(unfit), 'name')}: {listing(unfit, most=3)}."
        )
    columns = {name: [row[at] if row else "" for row in rows] for at, name in enumerate(named)}
    table = as_table(columns)
    return replace(table, source="--name-pattern")
