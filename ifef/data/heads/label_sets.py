"""Which of several labels each image has, from a list in one column or from a column each."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ifef.core.arrays import Ints
from ifef.core.errors import InputError
from ifef.core.evidence.columns import MISSING, Categorical
from ifef.core.evidence.heads import MAX_HEADS
from ifef.core.formatting import counted, listing, suggestion
from ifef.core.remarks import Remark
from ifef.data.datasets.labels.cells import NO_LABELS, listed_labels
from ifef.data.names import NameIndex, normalise_name

UNKNOWN = -1
LIST_COLUMNS = ("labels", "label", "finding labels", "findings", "tags", "classes")
"""Where a list of labels is looked for, unless ``--label-column`` says."""

_ANSWERS = {
    **dict.fromkeys(("1", "true", "yes", "y"), 1),
    **dict.fromkeys(("0", "false", "no", "n"), 0),
    **dict.fromkeys(("-1", MISSING, "nan", "na", "n/a"), UNKNOWN),
}
_NONE = ("no_finding", "no_findings", "none", NO_LABELS)


@dataclass(frozen=True, eq=False)
class LabelSets:
    """The truth for each of a model's labels."""

    truth: Ints
    """(N, L) 1 where an image has a label, 0 where it lacks it, and else ``UNKNOWN``."""
    columns: tuple[str, ...]
    """The column that each label was read from."""
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()


def is_yes_or_no(column: Categorical) -> bool:
    """Whether a column can be one label's."""
    return all(level.strip().lower() in _ANSWERS for level in column.levels)


def from_columns(
    columns: Mapping[str, Categorical], names: Sequence[str], *, source: object
) -> LabelSets:
    """Read a column a label. A label that has no column is unknown for every image."""
    answers = dict(_ANSWERS)
    said = {level.strip().lower() for column in columns.values() for level in column.levels}
    notes: tuple[str, ...] = ()
    # CelebA writes no as -1. A table that is unsure of some images has a 0 or a blank too.
    if said == {"1", "-1"}:
        answers["-1"] = 0
        notes = ("The label columns hold only 1 and -1, so -1 is read as no.",)
    truth = np.full((len(next(iter(columns.values()))), len(names)), UNKNOWN, dtype=np.int8)
    for place, name in enumerate(names):
        if name not in columns:
            continue
        levels = [level.strip().lower() for level in columns[name].levels]
        if odd := [level for level in levels if level not in answers]:
            raise InputError(
                f"The column {name!r} of {source} holds {listing(odd, most=3)}.",
                "Write 1 where an image has that label, 0 where it does not, and -1 or nothing "
                "where that is not known.",
            )
        truth[:, place] = np.array([answers[level] for level in levels])[columns[name].codes]
    return LabelSets(truth, tuple(names), notes)


def lists_in(column: Categorical, names: Sequence[str] = ()) -> list[tuple[str, ...]]:
    """Return the labels that each level lists. Spaces part them where that gives ``names``."""
    index = NameIndex(names)

    def parted(cell: str) -> tuple[str, ...]:
        if index.find(cell) is not None:
            return (cell,)
        words = cell.split()
        known = all(index.find(word) is not None or word.isdecimal() for word in words)
        return tuple(words) if known else listed_labels(cell)

    return [() if level == MISSING else parted(level) for level in column.levels]


def holds_lists(column: Categorical, names: Sequence[str]) -> bool:
    """Whether labels come in changing company, which the parts of "tabby, tabby cat" do not."""
    lists = [set(items) for items in lists_in(column, names)]
    uses = Counter(item for items in lists for item in items)
    return any(len(items) > 1 and any(uses[item] > 1 for item in items) for items in lists)


def names_in(column: Categorical) -> list[list[str]]:
    """Return the names that the lists hold: as written, without "none", and word by word."""
    written = sorted({item for items in lists_in(column) for item in items})
    named = [item for item in written if normalise_name(item) not in _NONE]
    return [written, named, sorted({word for item in named for word in item.split()})]


def from_lists(
    column: Categorical, title: str, names: Sequence[str], *, source: object
) -> LabelSets:
    """Read lists of names, or of outputs' numbers. What is not listed is absent."""
    index, lists = NameIndex(names), lists_in(column, names)
    numbers = {} if any(map(str.isdecimal, names)) else {str(x): x for x in range(len(names))}
    sizes = np.bincount(column.codes, minlength=len(lists)).tolist()
    by_level = np.zeros((len(lists), len(names)), dtype=np.int8)
    others: Counter[str] = Counter()
    for level, items in enumerate(lists):
        if len(items) == len(names) > 2 and set(items) <= {"0", "1"}:
            by_level[level] = list(map(int, items))
            continue
        for item in items if sizes[level] else ():
            place = index.find(item) if item not in numbers else numbers[item]
            if place is None:
                others[item] += sizes[level]
            else:
                by_level[level, place] = 1
    none = [item for item in (*others, *column.levels) if normalise_name(item) in _NONE]
    notes = []
    if blank := int(column.has(MISSING).sum()):
        # A table that has a word for no label would have used it.
        by_level[column.levels.index(MISSING)] = UNKNOWN if none else 0
        fate = "are left out" if none else "are taken to have no label"
        notes.append(f"The {counted(blank, 'image')} with a blank {title} {fate}.")
    unused = [name for name, used in zip(names, (by_level == 1).any(0), strict=True) if not used]
    strange = [item for item in others if item not in none]
    warnings = _strange_labels(strange, unused, names, f"The column {title!r} of {source}")
    return LabelSets(by_level[column.codes], (title,) * len(names), tuple(notes), warnings)


def _strange_labels(
    strange: Sequence[str], unused: Sequence[str], names: Sequence[str], place: str
) -> tuple[str, ...]:
    """Warn of labels that the model lacks, and stop at one that seems to be another spelling."""
    for item in strange:
        if item.isdecimal() or len(unused) == len(names) or suggestion(item, unused):
            raise InputError(
                f"{place} lists {item!r}, which is no label of the model."
                f"{suggestion(item, unused)}",
                f"Spell them alike in the table and in --classes, or count from 0: "
                f"{listing(names, most=14)}.",
            )
    if not strange:
        return ()
    lead = f"{place} lists labels that the model lacks: {listing(strange)}."
    return (Remark(lead, "They count as none of its own."),)


def labels_to_audit(
    truth: Ints, names: Sequence[str], picked: Sequence[str], *, source: object
) -> tuple[list[int], tuple[str, ...]]:
    """Return the places of those ``picked``, or else of all that can be judged, and a warning."""
    both = (truth == 1).any(axis=0) & (truth == 0).any(axis=0)
    lacking = [name for at, name in enumerate(names) if not both[at] and name in (picked or names)]
    if lacking and (picked or not both.any()):
        raise InputError(
            f"{source} does not have images both with and without {listing(lacking)}.",
            "Write 1 where an image has a label, and 0 where it does not: a blank or -1 leaves "
            "the image out.",
        )
    chosen = [at for at, name in enumerate(names) if both[at] and name in (picked or names)]
    if len(chosen) > MAX_HEADS:
        raise InputError(
            f"{source} has {len(chosen):,} labels to audit, and the limit is {MAX_HEADS}.",
            "Name a model's with --head, or keep only their columns in a table of predictions.",
        )
    warning = Remark(
        f"Not audited, and no part of the verdict: {listing(lacking)}.",
        "A label needs some images that have it and some that do not.",
    )
    return chosen, (warning,) * bool(lacking)
