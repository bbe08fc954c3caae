"""The user's own cuts of a numeric attribute, as in ``--by age:30:60``."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from ifef.core.errors import InputError
from ifef.core.evidence.columns import MISSING
from ifef.core.evidence.predictions import Predictions
from ifef.data.attributes.levels import SCORE_OF
from ifef.data.tables import as_table

_CUT = re.compile(r"(.+?)((?:\s*:\s*[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d{1,2})?)+)")


def split_cuts(
    by: Sequence[str], *, columns: Collection[str] = ()
) -> tuple[tuple[str, ...], dict[str, tuple[float, ...]]]:
    """Return the attributes' names, and their cuts. One of ``columns`` is a name as it stands.

    >>> split_cuts(["age:60:30", "sex", "exif:model"])
    (('age', 'sex', 'exif:model'), {'age': (30.0, 60.0)})
    """
    cuts: dict[str, tuple[float, ...]] = {}
    for entry in by:
        match = None if entry in columns else _CUT.fullmatch(entry)
        name, edges = (match[1], match[2].split(":")[1:]) if match else (entry, [])
        ordered = tuple(sorted(set(map(float, edges))))
        if cuts.setdefault(name, ordered) != ordered:
            raise InputError(
                f"--by cuts {name!r} in two ways.", f"Name it once, as in {name}:30:60."
            )
    return tuple(cuts), {name: edges for name, edges in cuts.items() if edges}


def with_cuts(predictions: Predictions, cuts: Mapping[str, tuple[float, ...]]) -> Predictions:
    """Return the table with these cuts. A column that was read as names becomes numbers."""
    attributes, scores = dict(predictions.attributes), dict(predictions.scores)
    for name in attributes.keys() & cuts.keys():
        column = attributes.pop(name)
        levels = as_table({name: ["" if x == MISSING else x for x in column.levels]})
        if not levels.is_numeric(name):
            score = SCORE_OF.get(name)
            raise InputError(
                f"--by cannot cut {name!r}, which is not all numbers: it holds "
                f"{max(levels.texts(name), key=lambda x: len(x.strip('0123456789.-')))!r}.",
                f"Cut {score} in its place." if score in scores else "Mend it, or give no cuts.",
            )
        scores[name] = levels.numbers(name)[column.codes]
    return replace(predictions, attributes=attributes, scores=scores, cuts=dict(cuts))
