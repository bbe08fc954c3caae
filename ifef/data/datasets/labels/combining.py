"""Making one table of several: metadata at any depth, further columns, and lists of splits."""

import posixpath
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

import numpy as np

from ifef.core.errors import InputError
from ifef.core.evidence.data_spec import DataSpec
from ifef.core.formatting import listing
from ifef.core.remarks import Remark
from ifef.data.datasets.labels.candidates import is_metadata, listed_split
from ifef.data.datasets.labels.regions import mask_column
from ifef.data.datasets.labels.stacking import beside, spread, stack
from ifef.data.datasets.labels.table import LabelTable, read_label_table
from ifef.data.datasets.layout import SPLITS
from ifef.data.datasets.locations import folder_name
from ifef.data.datasets.matching import FileIndex
from ifef.data.datasets.scan import FolderScan
from ifef.data.tables import as_table


def read_metadata(
    scan: FolderScan, index: FileIndex, spec: DataSpec, files: dict[str, str]
) -> LabelTable | None:
    """Read the metadata tables at any depth, each with paths from its own folder, as one."""
    paths = [path for path in files if is_metadata(path) and not path.startswith("../")]
    folders = [posixpath.dirname(path) for path in paths]
    if len(set(folders)) < len(folders):
        raise InputError(f"{scan.location} holds {listing(paths)}.", "Choose one with --labels.")
    parts: list[LabelTable] = []
    named: set[int] = set()
    for path, folder in zip(paths, folders, strict=True):
        if len(named) == len(scan.images):
            break
        part = read_label_table(scan, index, files[path], spec, folder, is_list=False)
        # The table nearest to the top decides for an image.
        fresh = [row for row, rows in enumerate(part.found) if not rows or rows[0] not in named]
        named |= {rows[0] for rows in part.found if rows}
        parts.append(part if len(fresh) == len(part.paths) else _rows_of(part, fresh))
    if len(parts) < 2:
        return parts[0] if parts else None
    source = f"{scan.location}/*/{folder_name(paths[-1])}"
    return LabelTable(
        stack([part.table for part in parts], source),
        parts[0].file_column,
        [path for part in parts for path in part.paths],
        [rows for part in parts for rows in part.found],
        folder="",
        is_list=False,
    )


def _rows_of(part: LabelTable, rows: Sequence[int]) -> LabelTable:
    table = spread(part.table, np.array(rows, dtype=np.int64))
    paths, found = [part.paths[row] for row in rows], [part.found[row] for row in rows]
    return replace(part, table=table, paths=paths, found=found)


def with_columns(
    scan: FolderScan, chosen: LabelTable, other: LabelTable, *, without: Collection[str] = ()
) -> LabelTable | None:
    """Add the columns that only ``other`` has. None if it has several rows for an image."""
    if sum(map(bool, other.found)) > other.named:
        return None
    table = other.table
    unused = {other.file_column, *table.unnamed, *map(table.find, without)}
    unused |= {mask_column(table)} if other.folder != chosen.folder else set()
    names = [x for x in table.names if x not in unused and not chosen.table.find(x)]
    if not names:
        return chosen
    row_of = {rows[0]: row for row, rows in enumerate(other.found) if rows}
    by_name = {path: row for row, path in enumerate(other.paths)}
    rows = [
        row_of.get(found[0], -1) if found else by_name.get(path, -1)
        for found, path in zip(chosen.found, chosen.paths, strict=True)
    ]
    scan.notes.append(f"Read {listing(names)} from {table.source}.")
    columns = spread(replace(table, arrow=table.arrow.select(names)), np.array(rows))
    return replace(chosen, table=beside(chosen.table, columns))


def with_lists(scan: FolderScan, chosen: LabelTable, lists: Mapping[str, LabelTable]) -> LabelTable:
    """Add the column ``split`` from a list for each split. An image in two is a training image."""
    split_of = {
        rows[0]: split
        for split in reversed(SPLITS)
        for path, listed in lists.items()
        if listed_split(path) == split
        for rows in listed.found
        if rows
    }
    scan.notes.append(f"Read the splits from {listing(lists)}.")
    column = [split_of.get(rows[0], "") if rows else "" for rows in chosen.found]
    return replace(chosen, table=beside(chosen.table, as_table({"split": column})))


def with_partition(
    scan: FolderScan, index: FileIndex, spec: DataSpec, chosen: LabelTable | None, place: str
) -> LabelTable | None:
    """Add, as the column ``split``, a list of its own that gives each image's split."""
    if chosen and chosen.table.find("split"):
        return chosen
    try:
        listed = read_label_table(scan, index, place, DataSpec(), "", is_list=False)
    except InputError:
        listed = None
    if listed is not None:
        table = listed.table
        others = [x for x in table.names if x not in (listed.file_column, *table.unnamed)]
        if len(others) == 1:
            arrow = table.arrow.select([listed.file_column, *others])
            arrow = arrow.rename_columns([listed.file_column, "split"])
            listed = replace(listed, table=replace(table, arrow=arrow, notes=()))
        if chosen is None:
            scan.notes.append(f"Read the splits from {place}.")
        if joined := (listed if chosen is None else with_columns(scan, chosen, listed)):
            return joined
    if scan.wanted and not (scan.own_split or spec.labels or spec.where):
        lead = f"{place} seems to give the splits, but not as a row for each image's name."
        scan.doubts.append(Remark(lead, "Give --labels a table of the held-out images."))
    return chosen
