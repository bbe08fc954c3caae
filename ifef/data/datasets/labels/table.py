"""Reading one table about a folder's images, and finding the column that names them."""

import posixpath
import re
from dataclasses import dataclass, replace

from ifef.core.errors import InputError
from ifef.core.evidence.data_spec import DataSpec
from ifef.core.formatting import listing
from ifef.data.datasets.labels.candidates import is_metadata
from ifef.data.datasets.labels.columns import LABEL_COLUMNS
from ifef.data.datasets.labels.json_maps import json_columns
from ifef.data.datasets.labels.regions import mask_column
from ifef.data.datasets.layout import suffix
from ifef.data.datasets.locations import file_size, is_url, read_range
from ifef.data.datasets.matching import FileIndex
from ifef.data.datasets.scan import FolderScan, NoLabelsError
from ifef.data.limits import MAX_TABLE_BYTES, size_name
from ifef.data.names import normalise_name
from ifef.data.tables import Table, as_table, parse_table
from ifef.data.tables.table import MAX_ATTRIBUTES
from ifef.data.text import gunzip, read_payload

FILE_COLUMNS = ("file_name", "filename", "file", "file_path", "filepath", "path", "image")
_PROBED_ROWS = 3000
_RIVAL_SHARE = 0.9
_FRACTION = re.compile(r"-?\d*[.,]\d+(e-?\d+)?")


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


def read_label_table(
    scan: FolderScan, index: FileIndex, place: str, spec: DataSpec, folder: str, *, is_list: bool
) -> LabelTable:
    """Read a table that must name some of the images. ``folder`` is where it lies."""
    table, failure = read_table_at(place), None
    try:
        reading = _required(scan, match_table(index, table, spec, folder, is_list=is_list))
        heading = reading.file_column
        if not table.separator or heading in FILE_COLUMNS or not index.match([heading])[0]:
            return reading
    except NoLabelsError as error:
        if suffix(place) != "txt":
            raise
        failure = error
    # In a list of bare names, only the images show that the first line is no heading.
    table = read_table_at(place, headings=False)
    try:
        reading = _required(scan, match_table(index, table, spec, folder, is_list=is_list))
    except NoLabelsError as error:
        raise failure or error from None
    names, at = list(table.names), table.names.index(reading.file_column)
    names[at : at + 2] = ["file", "label"][: len(names) - at]
    note = f"{place} has no headings, so its columns are {listing(names)}."
    table = replace(table, arrow=table.arrow.rename_columns(names), notes=(note,))
    return replace(reading, table=table, file_column="file")


def _required(scan: FolderScan, reading: LabelTable) -> LabelTable:
    if not reading.named:
        example = f" The first is {reading.paths[0]!r}." if reading.paths else ""
        raise NoLabelsError(
            f"No row of {reading.table.source} names a file in {scan.location}.{example}",
            f"Give each path as in {scan.images[0]}, or name another column with --file-column: "
            f"{listing(reading.table.names, most=20)}.",
        )
    return reading


def read_table_at(place: str, *, headings: bool = True) -> Table:
    """Read a label table from a path or a URL."""
    expect = (*FILE_COLUMNS, *LABEL_COLUMNS)
    if not is_url(place):
        payload = read_payload(place, limit=MAX_TABLE_BYTES)
    elif (size := file_size(place)) > MAX_TABLE_BYTES:
        raise InputError(f"{place} is larger than {size_name(MAX_TABLE_BYTES)}.", "Take a sample.")
    else:
        payload = gunzip(read_range(place, 0, size), source=place, limit=MAX_TABLE_BYTES)
    if suffix(place) == "json" and (columns := json_columns(payload, place)):
        return replace(as_table(columns), source=place)
    return parse_table(payload, source=place, expect=expect, headings=headings)


def match_table(
    index: FileIndex, table: Table, spec: DataSpec, folder: str, *, is_list: bool
) -> LabelTable:
    """Read the table by the column that names most images. A usual heading is tried first."""

    def by(column: str) -> LabelTable:
        paths = table.paths(column).tolist()
        if folder and not folder.startswith(".."):
            inside = [posixpath.normpath(f"{folder}/{path}") for path in paths]
            if any(map(index.has, inside)) or is_metadata(table.source):
                return LabelTable(table, column, inside, index.match(inside), folder, is_list)
        return LabelTable(table, column, paths, index.match(paths), folder, is_list)

    if spec.file_column is not None:
        return by(table.require(spec.file_column, remedy="Name one of them in --file-column."))
    usual = table.find(*FILE_COLUMNS)
    first = by(usual) if usual and table.is_plain(usual) else None
    if first and first.named:
        return first
    if len(table.names) > 2 * MAX_ATTRIBUTES:
        table.split_columns(table.names)  # Refuses so many, before each is searched.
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
    # Running numbers can fit numbered files by chance, so they yield to names that fit as well.
    readings = [x for x in readings if x.named >= _RIVAL_SHARE * readings[0].named]
    readings = [x for x in readings if not "".join(x.paths).isdecimal()] or readings
    best = readings[0]
    rivals = [x for x in readings if x.found != best.found]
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
    if len(table) and _FRACTION.fullmatch(str(table.column(name)[0].as_py())):
        return False
    paths = table.paths(name).tolist()
    # A folder may hold a small part of what the table lists, so only numbers are sampled.
    if paths and not re.search(r"[/a-zA-Z]", paths[0]):
        paths = paths[:: 1 + len(paths) // _PROBED_ROWS]
    return 2 * len(set(paths)) > min(len(paths), 20) and any(index.match([*dict.fromkeys(paths)]))
