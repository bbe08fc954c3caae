"""What a dataset holds, with no model: its cells, its thin spots and its copies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ifef.audit.cells.groups import group_rows
from ifef.audit.diagnostics.coverage import Coverage, uncovered_patterns
from ifef.core.arrays import Floats, Ints
from ifef.core.estimates import defined
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.evidence import Skipped
from ifef.core.evidence.predictions import Predictions

_MOST_SETS = 1_000


@dataclass(frozen=True, kw_only=True)
class Tally:
    """The images of a class, a level or a cell."""

    class_: str | None
    group: dict[str, str]
    n: int
    share: float
    by_split: dict[str, int]
    weight: float | None
    """A class's weight under ``bwa`` or a cell's under ``bwa-cell``, from the training split."""
    rare_in: tuple[str, ...]
    """The splits that hold fewer images of it than ``min_images``."""


@dataclass(frozen=True, kw_only=True)
class DuplicateSet:
    """Images that look the same."""

    files: tuple[str, ...]
    splits: tuple[str, ...]
    labels: tuple[str, ...]
    identical: bool
    """Whether all have the same bytes."""


@dataclass(frozen=True, kw_only=True)
class Duplicates:
    """Counts of sets of copies, and up to 1,000 of the sets, the most harmful first."""

    count: int
    across_splits: int
    with_different_labels: int
    sets: tuple[DuplicateSet, ...]


@dataclass(frozen=True, kw_only=True)
class Inspection:
    """The result of ``ifef inspect``."""

    format: int = 1
    data: str
    attributes: tuple[str, ...]
    splits: dict[str, int]
    """A dataset with no splits has the one entry ``all``."""
    per_class: tuple[Tally, ...]
    levels: tuple[Tally, ...]
    cells: tuple[Tally, ...]
    coverage: dict[str, Coverage]
    """By split."""
    duplicates: Duplicates
    skipped: tuple[Skipped, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]


def count_images(
    table: Predictions,
    by: Sequence[str],
    splits: Categorical,
    *,
    min_images: int,
    weigh: Callable[[Ints], Floats],
) -> tuple[tuple[Tally, ...], ...]:
    """Return the tallies of the classes, of each attribute's levels, and of the cells."""
    training = next((i for i, name in enumerate(splits.levels) if name in ("train", "all")), None)

    def tallies(
        index: Ints, names: Sequence[tuple[str | None, dict[str, str]]], *, weighted: bool = True
    ) -> tuple[Tally, ...]:
        width = len(splits.levels)
        flat = index.astype(np.int64) * width + splits.codes
        counts = np.bincount(flat, minlength=len(names) * width).reshape(-1, width)
        known = weighted and training is not None
        weights = weigh(counts[:, training]) if known else np.full(len(names), np.nan)
        return tuple(
            Tally(
                class_=class_,
                group=group,
                n=sum(sizes),
                share=sum(sizes) / len(index),
                by_split=dict(zip(splits.levels, sizes, strict=True)),
                weight=defined(weight),
                rare_in=tuple(
                    s for s, n in zip(splits.levels, sizes, strict=True) if n < min_images
                ),
            )
            for (class_, group), sizes, weight in zip(names, counts.tolist(), weights, strict=True)
        )

    groups = group_rows(table, by)
    columns = {name: table.attribute(name) for name in by}
    levels = [
        tallies(column.codes, [(None, {name: level}) for level in column.levels], weighted=False)
        for name, column in columns.items()
    ]
    names = groups.names()
    cells = [(class_, group) for class_ in table.classes for group in names]
    return (
        tallies(table.y_true, [(class_, {}) for class_ in table.classes]),
        tuple(each for attribute in levels for each in attribute),
        tallies(groups.cells(table.y_true), cells),
    )


def split_coverage(
    table: Predictions, by: Sequence[str], splits: Categorical, *, min_images: int
) -> dict[str, Coverage]:
    """Return each split's coverage of the whole dataset's classes and levels."""
    labels = Categorical(table.y_true, table.classes)
    columns = {name: table.attribute(name) for name in by}
    return {
        split: uncovered_patterns(
            labels.take(rows),
            {name: column.take(rows) for name, column in columns.items()},
            min_images=min_images,
        )
        for code, split in enumerate(splits.levels)
        for rows in [splits.codes == code]
    }


def describe_duplicates(table: Predictions, splits: Categorical, groups: Ints) -> Duplicates:
    """Describe the sets of rows that share a number in ``groups``."""
    assert table.files is not None and table.digests is not None
    members: dict[int, list[int]] = {}
    for row in np.flatnonzero(np.bincount(groups)[groups] > 1).tolist():
        members.setdefault(int(groups[row]), []).append(row)
    sets = [
        DuplicateSet(
            files=tuple(table.files[rows].tolist()),
            splits=tuple(splits.levels[code] for code in np.unique(splits.codes[rows])),
            labels=tuple(table.classes[code] for code in np.unique(table.y_true[rows])),
            identical=len(np.unique(table.digests[rows])) == 1,
        )
        for rows in members.values()
    ]
    sets.sort(key=lambda each: (len(each.splits) == 1, len(each.labels) == 1))
    return Duplicates(
        count=len(sets),
        across_splits=sum(len(each.splits) > 1 for each in sets),
        with_different_labels=sum(len(each.labels) > 1 for each in sets),
        sets=tuple(sets[:_MOST_SETS]),
    )
