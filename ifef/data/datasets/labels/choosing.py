"""Which rows of a label table are meant: those of ``--where`` and of one split, once each."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ifef.core.arrays import Bools, Ints, Texts
from ifef.core.errors import InputError
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.data_spec import DataSpec
from ifef.core.formatting import counted, listing
from ifef.core.remarks import Remark
from ifef.data.datasets.labels.stacking import spread
from ifef.data.datasets.labels.table import LabelTable
from ifef.data.datasets.matching import ambiguous_name
from ifef.data.datasets.rows import choose_rows, split_columns, split_doubts, splits_of
from ifef.data.datasets.scan import FolderScan
from ifef.data.tables import Table


@dataclass(frozen=True, eq=False)
class Joined:
    """A row for each row of the label table, and for each image that it lacks."""

    table: Table
    images: Ints
    """Positions in ``FolderScan.images``, or -1."""
    files: Texts
    listed: Ints
    """Rows of the label table, or -1."""

    def take(self, kept: Bools) -> "Joined":
        """Return the chosen rows."""
        table = spread(self.table, np.flatnonzero(kept))
        return Joined(table, self.images[kept], self.files[kept], self.listed[kept])


def chosen_rows(
    scan: FolderScan, spec: DataSpec, source: LabelTable | None, joined: Joined
) -> tuple[Joined, dict[str, Remark]]:
    """Return the rows that are meant, and a doubt for each column that looks like a split."""
    table = joined.table
    where = {x: each for x, each in spec.where.items() if x.lower() != "split" or table.find(x)}
    kept = choose_rows(table, where)
    if where:
        conditions = listing(f"{name}={' or '.join(values)}" for name, values in where.items())
        scan.notes.append(f"Kept the {kept.sum():,} of {len(kept):,} rows with {conditions}.")
    scan.has_split_column = table.find("split") is not None
    columns = split_columns(table) if scan.wanted else {}
    asked = {name: columns.pop(name) for name in map(table.find, where) if name in columns}
    if any(splits_of(name, column.levels) for name, column in asked.items()):
        columns = {}
    elif taken := _take_split(scan, joined, columns, kept):
        name, kept = taken
        asked[name] = columns.pop(name)
    if not asked:
        kept &= scan.choose_by_path(joined.files.tolist())
    unlisted = kept & (joined.listed < 0)
    if source is not None and source.is_list and unlisted.any():
        kept &= ~unlisted
        (scan.notes if scan.split else scan.warnings).append(
            f"Left out {counted(unlisted.sum(), 'image')} that {source.table.source} does not "
            f"name ({listing(joined.files[unlisted], most=2)})."
        )
    only_sure = bool(asked) or scan.own_split in ("val", "test")
    doubts = {
        name: doubt
        for name, column in columns.items()
        if scan.own_split != "train" or len(column.levels) > 1
        for doubt in split_doubts({name: column}, kept, source=table.source, only_sure=only_sure)
    }
    return joined.take(kept), doubts


def _take_split(
    scan: FolderScan, joined: Joined, columns: Mapping[str, Categorical], kept: Bools
) -> tuple[str, Bools] | None:
    """Return the first column that surely marks the splits, and the rows of the best one."""
    for name, column in columns.items():
        # A row of totals or units has no image, and must not hide the splits' numbers.
        held = [column.levels[code] for code in np.unique(column.codes[joined.images >= 0])]
        levels = splits_of(name, column.levels) or splits_of(name, held)
        rows = {
            split: kept & np.any([column.has(level) for level in named], axis=0)
            for split, named in levels.items()
        }
        places = {
            split: f"the {counted(rows[split].sum(), 'row')} with {name}={' or '.join(named)}"
            for split, named in levels.items()
            if (joined.images[rows[split]] >= 0).any()
        }
        # Beside training rows alone, the unmarked ones may be the ones that are meant.
        is_open = set(levels) == {"train"} and scan.wanted != ("train",)
        if places and not is_open and (taken := scan.choose(places)):
            return name, rows[taken]
    return None


def once_each(scan: FolderScan, source: LabelTable | None, joined: Joined) -> Joined:
    """Refuse a row that fits several images, and rows that disagree about one."""
    if source is None:
        return joined
    for row in joined.listed[joined.listed >= 0]:
        if len(source.found[row]) > 1:
            files = [scan.images[image] for image in source.found[row]]
            raise ambiguous_name(source.table.place(row), source.paths[row], files)
    _, firsts, group = np.unique(joined.images, return_index=True, return_inverse=True)
    repeats = (firsts[group] != np.arange(len(group))) & (joined.images >= 0)
    if not repeats.any():
        return joined
    table, again = joined.table, np.flatnonzero(repeats)
    one, other = spread(table, firsts[group[again]]), spread(table, again)
    for name in filter(table.is_plain, table.names):
        differs = one.texts(name) != other.texts(name)
        if differs.any() and name != source.file_column and name not in table.unnamed:
            raise InputError(
                f"{other.place(differs.argmax())} is about the same file as row "
                f"{one.row_numbers[differs.argmax()]:,}, with another {name!r}.",
                "Keep one row for each image. For several objects, crop one image for each.",
            )
    scan.notes.append(f"{table.source} repeats {counted(len(again), 'row')}; each counts once.")
    return joined.take(~repeats)
