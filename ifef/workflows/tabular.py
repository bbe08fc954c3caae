"""What the commands that take an audit folder or a user's own table have in common."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ifef.core.errors import InputError
from ifef.core.evidence.columns import Categorical, bin_scores, cut_at
from ifef.core.formatting import listing
from ifef.data.predictions.cuts import split_cuts
from ifef.data.tables import Table, as_table, spelling_warnings
from ifef.workflows.arguments import as_names

_SUMMARY = re.compile(r"(grand )?totals?:?|sum|average|mean", re.IGNORECASE)


def is_audit(source: object) -> bool:
    """Whether a source is a folder, and so has to be an audit."""
    if not isinstance(source, str | Path):
        return False
    if not os.path.exists(source):  # noqa: PTH110 - Path.exists raises on a name that is too long
        raise InputError(f"{source} does not exist.", "Give an audit's folder, or a table.")
    return Path(source).is_dir()


def open_table(
    source: Any, by: str | Sequence[str] | None, *, expect: Sequence[str | None]
) -> tuple[Table, dict[str, Categorical], list[str]]:
    """Return a table, its attributes (a quantity is cut into levels), and doubts on them."""
    names = as_names(by or ())
    table = as_table(source, expect=[*names, *filter(None, expect)])
    names, cuts = split_cuts(names, columns=table.names)
    if not len(table):
        raise InputError(f"{table.source} has no rows.", "Check that it is the file you meant.")
    if not names:
        raise InputError(
            f"{table.source} needs --by, to say which columns are attributes.",
            f"Its columns are {listing(table.names, most=20)}.",
        )
    columns = {name: table.require(name) for name in names}
    last = table.take(np.array([len(table) - 1]))
    cells = [last.texts(name)[0] for name in table.names[:3] if table.is_plain(name)]
    if any(map(_SUMMARY.fullmatch, cells)) and any(
        not last.texts(column)[0] or _SUMMARY.fullmatch(last.texts(column)[0])
        for column in columns.values()
    ):
        raise InputError(f"{last.place(0)} is a row of totals, not an item.", "Remove it.")
    named, scores = table.split_columns(columns.values())
    attributes = {
        name: bin_scores(scores[column]) if column in scores else table.categorical(column)
        for name, column in columns.items()
    }
    attributes |= {name: cut_at(table.numbers(name), edges) for name, edges in cuts.items()}
    return table, attributes, spelling_warnings(named)
