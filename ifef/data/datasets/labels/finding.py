"""Finding the table that names a folder's images, and the column that does."""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ifef.core.errors import InputError
from ifef.core.evidence.data_spec import DataSpec
from ifef.core.formatting import counted, listing
from ifef.core.remarks import Remark
from ifef.data.datasets.labels.columns import LABEL_COLUMNS, has_labels
from ifef.data.datasets.labels.regions import mask_column, read_boxes
from ifef.data.datasets.labels.stacking import beside, spread, stack
from ifef.data.datasets.layout import METADATA_FILES, split_in_name, split_named
from ifef.data.datasets.locations import file_size, folder_name, is_url, read_range
from ifef.data.datasets.matching import FileIndex
from ifef.data.datasets.scan import FolderScan, NoLabelsError
from ifef.data.limits import MAX_TABLE_BYTES, size_name
from ifef.data.names import normalise_name
from ifef.data.tables import Table, parse_table, read_table
from ifef.data.tables.table import MAX_ATTRIBUTES
from ifef.data.text import gunzip

FILE_COLUMNS = ("file_name", "filename", "file", "file_path", "filepath", "path", "image")
_PREDICTION = re.compile(r"(y_)?pred(iction|icted)?(_label|_class)?|probabilities|(p|prob)_.+")
_PARTITION = re.compile(r"(list_eval_)?(partition|split)s?\.(txt|csv|tsv)", re.IGNORECASE)
_NO_LABELS = re.compile(r"submission|identity|bbox|landmark", re.IGNORECASE)
"""Published tables that name every image, and whose second column is no class."""
_PROBED_ROWS = 3000
_NEARLY_ALL = 0.9
"""The share of the images that a table must name before it is read beside class folders."""


@dataclass(frozen=True, eq=False)
class LabelTable:
    """A table, and the images that each of its rows could mean."""

    table: Table
    file_column: str
    paths: list[str]
    found: list[list[int]]
    folder: str
    """Where it lies, seen from the images' location."""
    is_list: bool
    """Whether it was chosen for these rows, so that an image which it lacks is not meant."""

    @property
    def named(self) -> int:
        """How many different images it names."""
        return len({rows[0] for rows in self.found if rows})


def find_table(scan: FolderScan, spec: DataSpec, files: dict[str, str]) -> LabelTable | None:
    """Return the table to read. ``files`` maps the candidates' relative paths to their places."""
    index = FileIndex(scan.location, scan.images)
    partitions = {x: place for x, place in files.items() if _PARTITION.fullmatch(folder_name(x))}
    chosen: LabelTable | None
    if spec.labels is not None:
        chosen = _required(
            scan, _match(index, read_table_at(str(spec.labels)), spec, "", is_list=True)
        )
    else:
        chosen = _unnamed(scan, index, spec, {x: files[x] for x in files if x not in partitions})
    for place in partitions.values():
        chosen = _with_partition(scan, index, chosen, place)
    return chosen


def _with_partition(
    scan: FolderScan, index: FileIndex, chosen: LabelTable | None, place: str
) -> LabelTable | None:
    """Add, as the column ``split``, a list of its own that gives each image's split."""
    if chosen and chosen.table.find("split"):
        return chosen
    try:
        listed = _required(scan, _match(index, read_table_at(place), DataSpec(), "", is_list=False))
    except InputError:
        return chosen
    others = [x for x in listed.table.names if x not in (listed.file_column, *listed.table.unnamed)]
    if len(others) != 1:
        scan.warnings.append(f"Not read: {place}, which has more columns than a file and a split.")
        return chosen
    scan.notes.append(f"Read the column 'split' from {place}.")
    arrow = listed.table.arrow.select([listed.file_column, *others])
    splits = replace(listed.table, arrow=arrow.rename_columns([listed.file_column, "split"]))
    if chosen is None:
        return replace(listed, table=splits)
    row_of = {rows[0]: row for row, rows in enumerate(listed.found) if rows}
    by_name = {path: row for row, path in enumerate(listed.paths)}
    rows = [
        row_of.get(found[0], -1) if found else by_name.get(path, -1)
        for found, path in zip(chosen.found, chosen.paths, strict=True)
    ]
    column = spread(replace(splits, arrow=splits.arrow.select(["split"])), np.array(rows))
    return replace(chosen, table=beside(chosen.table, column))


def _unnamed(
    scan: FolderScan, index: FileIndex, spec: DataSpec, files: dict[str, str]
) -> LabelTable | None:
    chosen = _metadata(scan, index, spec, files)
    tables = {} if chosen and chosen.named == len(scan.images) else files
    readings, unread = {}, {}
    for path, place in tables.items():
        if _is_metadata(path) and (chosen or not path.startswith("../")):
            continue
        try:
            readings[path] = _candidate(scan, index, spec, path, place)
        except InputError as error:
            if _is_metadata(path) and not isinstance(error, NoLabelsError):
                raise
            unread[path] = error
    if chosen is None and readings:
        chosen = _choose(scan, spec, readings)
    _tell_of_unread(scan, files, chosen, readings, unread)
    if chosen and not _is_metadata(chosen.table.source):
        scan.notes.append(
            f"Read {chosen.table.source}, whose column {chosen.file_column!r} names the images."
        )
    return chosen


def _is_metadata(path: str) -> bool:
    return folder_name(path).lower() in METADATA_FILES


def _metadata(
    scan: FolderScan, index: FileIndex, spec: DataSpec, files: dict[str, str]
) -> LabelTable | None:
    """Read the metadata tables at any depth, each with paths from its own folder, as one."""
    paths = [path for path in files if _is_metadata(path) and not path.startswith("../")]
    folders = [posixpath.dirname(path) for path in paths]
    if len(set(folders)) < len(folders):
        raise InputError(f"{scan.location} holds {listing(paths)}.", "Choose one with --labels.")
    parts: list[LabelTable] = []
    named: set[int] = set()
    for path, folder in zip(paths, folders, strict=True):
        if len(named) == len(scan.images):
            break
        part = _required(
            scan, _match(index, read_table_at(files[path]), spec, folder, is_list=False)
        )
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


def _required(scan: FolderScan, reading: LabelTable) -> LabelTable:
    if not reading.named:
        example = f" The first is {reading.paths[0]!r}." if reading.paths else ""
        raise NoLabelsError(
            f"No row of {reading.table.source} names a file in {scan.location}.{example}",
            f"Give each path as in {scan.images[0]}, or name another column with --file-column: "
            f"{listing(reading.table.names, most=20)}.",
        )
    return reading


def _candidate(
    scan: FolderScan, index: FileIndex, spec: DataSpec, path: str, place: str
) -> LabelTable:
    """Read a table that nobody named, or raise the reason why it is not taken."""
    split, own = split_in_name(folder_name(path)), split_named(folder_name(scan.location))
    if split and own in ("val", "test") and split != own:
        raise NoLabelsError()
    if _NO_LABELS.search(folder_name(path)):
        raise NoLabelsError("By its name, it holds no labels.")
    table, folder = read_table_at(place), posixpath.dirname(path)
    reading = _required(scan, _match(index, table, spec, folder, is_list=split is not None))
    if _is_metadata(path):
        return reading
    if any(_PREDICTION.fullmatch(normalise_name(name)) for name in table.names):
        raise InputError("It holds predictions.")
    share = _NEARLY_ALL if scan.has_classes else 0.5
    if reading.named < share * (min(len(table), len(scan.images)) if split else len(scan.images)):
        raise InputError(f"It names only {reading.named:,} of {len(scan.images):,} images.")
    if scan.has_classes:
        # The folders are a dataset without it, so a table of objects must not stop them.
        read_boxes(table)
        if sum(map(bool, reading.found)) * _NEARLY_ALL > reading.named:
            raise InputError("It has several rows for an image.")
    return reading


def _choose(scan: FolderScan, spec: DataSpec, readings: dict[str, LabelTable]) -> LabelTable | None:
    fitting = [path for path in readings if _is_metadata(path)] or list(readings)
    splits = {path: split_in_name(folder_name(path)) for path in fitting}
    places = {
        split: f"the images of {readings[x].table.source}" for x, split in splits.items() if split
    }
    if places and scan.wanted and set(places) != {split_named(folder_name(scan.location))}:
        taken = scan.choose(places)
        fitting = [path for path in fitting if splits[path] == taken] or fitting
    fitting = [x for x in fitting if _gives_labels(scan, spec, readings[x].table)] or fitting
    if len(fitting) == 1:
        return readings[fitting[0]]
    if not scan.wanted or (scan.has_classes and not spec.flags()):
        return None
    tables = (f"{x} ({listing(readings[x].table.names, most=6)})" for x in fitting)
    raise InputError(
        f"{counted(len(fitting), 'table')} name the images in {scan.location}: {listing(tables)}.",
        f"Choose one, as in --labels {readings[fitting[0]].table.source}.",
    )


def _gives_labels(scan: FolderScan, spec: DataSpec, table: Table) -> bool:
    if scan.label_columns is None:
        return has_labels(table, spec.label_column)
    return any(map(table.find, scan.label_columns))


def _tell_of_unread(
    scan: FolderScan,
    files: dict[str, str],
    chosen: LabelTable | None,
    readings: dict[str, LabelTable],
    unread: dict[str, InputError],
) -> None:
    """Warn of the tables that may hold labels, and keep all the others for an error to name."""
    others = [x for x, place in files.items() if chosen is None or place != chosen.table.source]
    others = [x for x in others if not _is_metadata(x) or x.startswith("../")]
    if chosen and scan.split:
        others = [x for x in others if split_in_name(folder_name(x)) in (None, scan.split.name)]
    if not others:
        return

    def told(paths: list[str]) -> str:
        causes = (unread[x].cause.rstrip(".") if x in unread else "" for x in paths)
        entries = [f"{x} ({why})" if why else x for x, why in zip(paths, causes, strict=True)]
        return f"Not read: {listing(entries, most=5)}."

    remedy = "To read one, pass it to --labels."
    scan.hints.append(f"{told(others)} {remedy}")
    likely = [
        path
        for path in others
        if path in readings
        or "metadata" in folder_name(path).lower()
        or (path in unread and not isinstance(unread[path], NoLabelsError) and ".txt" not in path)
    ]
    if likely:
        scan.warnings.append(Remark(told(likely), remedy))


def read_table_at(place: str) -> Table:
    """Read a label table from a path or a URL."""
    expect = (*FILE_COLUMNS, *LABEL_COLUMNS)
    if not is_url(place):
        return read_table(place, expect=expect)
    if (size := file_size(place)) > MAX_TABLE_BYTES:
        raise InputError(f"{place} is larger than {size_name(MAX_TABLE_BYTES)}.", "Take a sample.")
    payload = gunzip(read_range(place, 0, size), source=place, limit=MAX_TABLE_BYTES)
    return parse_table(payload, source=place, expect=expect)


def _match(
    index: FileIndex, table: Table, spec: DataSpec, folder: str, *, is_list: bool
) -> LabelTable:
    """Read the table by the column that names most images. A usual heading is tried first."""

    def by(column: str) -> LabelTable:
        paths = table.paths(column).tolist()
        if folder and not folder.startswith(".."):
            inside = [posixpath.normpath(f"{folder}/{path}") for path in paths]
            if any(map(index.has, inside)) or _is_metadata(table.source):
                return LabelTable(table, column, inside, index.match(inside), folder, is_list)
        return LabelTable(table, column, paths, index.match(paths), folder, is_list)

    if len(table.names) > 2 * MAX_ATTRIBUTES:
        table.split_columns(table.names)  # Refuses so many, before each is searched.
    if spec.file_column is not None:
        return by(table.require(spec.file_column, remedy="Name one of them in --file-column."))
    usual = table.find(*FILE_COLUMNS)
    first = by(usual) if usual and table.is_plain(usual) else None
    if first and first.named:
        return first
    others = {*table.unnamed, mask_column(table), spec.label_column}
    probed = (x for x in table.names if x not in others and _may_name_files(index, table, x))
    readings = sorted(map(by, probed), key=lambda reading: -reading.named)
    if not readings and first:
        return first
    if not readings:
        raise NoLabelsError(
            f"No column of {table.source} names the images. Its columns are "
            f"{listing(table.names, most=20)}.",
            "Add a column file_name, or name one with --file-column.",
        )
    best = readings[0]
    rivals = [x for x in readings if x.named >= _NEARLY_ALL * best.named and x.found != best.found]
    if rivals:
        raise InputError(
            f"In {table.source}, {listing(x.file_column for x in [best, *rivals])} could each "
            "name the images.",
            f"Choose one, as in --file-column {best.file_column}. The columns are "
            f"{listing(table.names, most=20)}.",
        )
    return best


def _may_name_files(index: FileIndex, table: Table, name: str) -> bool:
    """Whether some cell of a column names an image. A few values that recur are classes."""
    if not table.is_plain(name) or normalise_name(name) in LABEL_COLUMNS:
        return False
    paths = table.paths(name).tolist()
    # A folder may hold a small part of what the table lists, so only numbers are sampled.
    if paths and not re.search(r"[/a-zA-Z]", paths[0]):
        paths = paths[:: 1 + len(paths) // _PROBED_ROWS]
    return 2 * len(set(paths)) > min(len(paths), 20) and any(index.match([*dict.fromkeys(paths)]))
