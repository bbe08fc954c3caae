"""Joining a label table, the shards' columns and the fields of names to a folder's images."""

from dataclasses import replace

import numpy as np

from ifef.core.arrays import Bools, Texts
from ifef.core.errors import InputError
from ifef.core.evidence.data_spec import DataSpec
from ifef.core.evidence.predictions import AUDIT_COLUMNS
from ifef.core.formatting import counted, listing
from ifef.core.remarks import Remark
from ifef.data.attributes.measure import attribute_names
from ifef.data.datasets.assembling import Rows
from ifef.data.datasets.labels.candidates import listed_split
from ifef.data.datasets.labels.cells import read_label_columns
from ifef.data.datasets.labels.choosing import Joined, chosen_rows, once_each
from ifef.data.datasets.labels.columns import (
    LABEL_COLUMNS,
    Labels,
    are_alike,
    numbered_order,
    read_labels,
    tidy_labels,
)
from ifef.data.datasets.labels.finding import find_table
from ifef.data.datasets.labels.names import read_names
from ifef.data.datasets.labels.regions import (
    absent_masks,
    box_columns,
    find_masks,
    mask_column,
    read_boxes,
)
from ifef.data.datasets.labels.stacking import beside, spread
from ifef.data.datasets.labels.table import LabelTable
from ifef.data.datasets.layout import class_folder, find_splits
from ifef.data.datasets.locations import folder_name, list_folder
from ifef.data.datasets.matching import FileIndex, split_in
from ifef.data.datasets.rows import split_columns
from ifef.data.datasets.scan import FolderScan, NoLabelsError
from ifef.data.names import match_spelling, normalise_name
from ifef.data.tables import Table, as_table, spelling_warnings

_FOLDER = "folder"
"""What ``--label-column`` and ``--where`` call an image's first folder."""


def join_labels(scan: FolderScan, spec: DataSpec, files: dict[str, str]) -> Rows | None:
    """Return the rows that are meant, or None if nothing but the folders tells of the images."""
    source = find_table(scan, spec, files)
    masks = source and find_masks(scan, source.table, source.folder)
    if source and masks:
        source = _without_masks(scan, source, set(masks[1]))
    whole = _join(scan, spec, source)
    if whole is None:
        return None
    joined, doubts = chosen_rows(scan, spec, source, whole)
    joined = once_each(scan, source, joined)
    table = joined.table
    scan.notes += table.notes
    labels, read = _labels(scan, spec, source, joined, whole)
    # A class may be called train.
    classes = {*(read.columns if read else ()), *map(table.find, scan.label_columns or ())}
    scan.doubts += [doubt for name, doubt in doubts.items() if name not in classes]
    used = {*table.unnamed, *box_columns(table), *(read.columns if read else ())}
    used |= {source.file_column, mask_column(table) or ""} if source else set()
    order = None if read is None else scan.class_orders.get(read.columns[0], read.order)
    rows = Rows(
        images=joined.images,
        files=joined.files,
        labels=labels,
        class_order=order,
        label_columns=read_label_columns(table, scan.label_columns or ()),
        boxes=read_boxes(table),
    )
    if masks:
        written, rows.masks = (np.append(each, "")[joined.listed] for each in masks)
        scan.warnings += absent_masks(table, written, rows.masks)
    _add_attributes(scan, rows, table, [name for name in table.names if name not in used])
    return rows


def _without_masks(scan: FolderScan, source: LabelTable, masks: set[str]) -> LabelTable:
    """Set aside the masks that no row names as an image, and the rest of a folder of masks."""
    plain = [file for file in scan.images if file not in masks]
    found = FileIndex(scan.location, plain).match(source.paths)
    listed = {plain[row] for rows in found for row in rows} | masks.intersection(source.paths)
    folders = set(map(class_folder, masks)) - set(map(class_folder, listed)) - {None}
    others = {file for file in plain if class_folder(file) not in folders}
    scan.images = [file for file in scan.images if file in listed or file in others]
    scan.folder_labels = {x: scan.folder_labels[x] for x in scan.images if x in scan.folder_labels}
    return replace(source, found=FileIndex(scan.location, scan.images).match(source.paths))


def _join(scan: FolderScan, spec: DataSpec, source: LabelTable | None) -> Joined | None:
    images, listed = np.arange(len(scan.images)), np.full(len(scan.images), -1)
    files, table = np.array(scan.images, dtype=object), None
    if source is not None:
        found = _narrowed(scan, spec, source)
        first = np.array([rows[0] if rows else -1 for rows in found], dtype=np.int64)
        mine = np.flatnonzero(~_of_other_splits(scan, source, first < 0))
        unlisted = np.setdiff1d(images, [row for rows in found for row in rows])
        images = np.concatenate([first[mine], unlisted])
        listed = np.concatenate([mine, np.full(len(unlisted), -1)])
        table, files = spread(source.table, listed), files[images]
        for at in np.flatnonzero(images < 0):
            number = table.row_numbers[at]
            files[at] = source.paths[listed[at]] or f"row {number:,} of the metadata"
    if spec.name_pattern is not None:
        table = beside(table, read_names(scan, files.tolist(), spec.name_pattern))
    if scan.packed_columns is not None:
        table = beside(table, spread(scan.packed_columns, images))
    asked = [*spec.where, *filter(None, [spec.label_column])]
    for name in (*asked, *(scan.label_columns or ())):
        if name.lower() in (_FOLDER, *LABEL_COLUMNS) and scan.folder_labels:
            folders = as_table({name: scan.folders_of(files)})
            table = beside(table, replace(folders, source=scan.location))
    if table is None and (spec.file_column or {name.lower() for name in asked} - {"split"}):
        raise InputError(
            " ".join([f"No table names the images in {scan.location}.", *scan.hints]),
            "Name one with --labels, or give --name-pattern.",
        )
    return None if table is None else Joined(table, images, files, listed)


def _narrowed(scan: FolderScan, spec: DataSpec, source: LabelTable) -> list[list[int]]:
    """Settle, in place, each name that recurs in several class folders by its row's label."""
    name = source.table.find(spec.label_column or LABEL_COLUMNS[0], *LABEL_COLUMNS)
    if name and source.table.is_plain(name) and any(len(rows) > 1 for rows in source.found):
        for at, label in enumerate(map(normalise_name, source.table.texts(name))):
            rows = source.found[at]
            if len(rows) > 1:
                folders = (normalise_name(class_folder(scan.images[x]) or "") for x in rows)
                fitting = [x for x, folder in zip(rows, folders, strict=True) if folder == label]
                source.found[at] = fitting or rows
    return source.found


def _of_other_splits(scan: FolderScan, source: LabelTable, absent: Bools) -> Bools:
    """Return the rows whose files are not lost, but belong to another split."""
    others = np.zeros(len(absent), dtype=bool)
    if not absent.any():
        return others
    splits = list(map(split_in, source.paths))
    here = {None, scan.own_split, *(splits[row] for row in np.flatnonzero(~absent))}
    others |= absent & np.array([split not in here for split in splits])
    if scan.root != scan.location and not source.table.source.startswith(f"{scan.location}/"):
        for folder in find_splits(scan.root).values():
            rows = np.flatnonzero(absent & ~others)
            rows = rows[[splits[row] is None for row in rows]]
            if len(rows) and folder_name(folder) != folder_name(scan.location):
                index = FileIndex(folder, list_folder(folder, deep=True).files)
                there = np.array(list(map(bool, index.match(source.paths))))
                others[rows] = there[rows]
                is_marked = any(splits) or split_columns(source.table)
                if there.all() and not is_marked and not listed_split(source.table.source):
                    raise NoLabelsError(
                        f"The names in {source.table.source} fit {folder} better than "
                        f"{scan.location}.",
                        "Start each path with its split's folder.",
                    )
    return others


def _labels(
    scan: FolderScan, spec: DataSpec, source: LabelTable | None, joined: Joined, whole: Joined
) -> tuple[Texts, Labels | None]:
    """The table's label wins. A folder is a label only if folders and table mostly agree."""
    table, files = joined.table, joined.files
    folders = scan.folders_of(files)
    labels, read = folders, None
    try:
        if scan.label_columns is None:
            known = folders if scan.has_classes else None
            read = read_labels(table, spec.label_column, known)
            if read is None and (absent := joined.images < 0).any():
                # A row of totals must not hide columns of 0 and 1.
                held = spread(table, np.where(absent, -1, np.arange(len(table))))
                read = read_labels(held, None, known)
        else:
            labels, scan.empty_classes = np.full(len(files), "", dtype=object), []
    except InputError:
        if scan.needs_labels:
            raise
    if read and read.guessed and scan.has_classes:
        # Judged on the rows of every split, so that all splits get the same names.
        cells, names = whole.table.texts(read.columns[0]), scan.folders_of(whole.files)
        if are_alike(cells, names):
            read = Labels(folders, read.columns, order=numbered_order(cells, names))
    if read is None:
        scan.hints.insert(
            0,
            f"No column of {table.source} is taken for the label. Give --label-column one of "
            f"{listing(table.names, most=40)}.",
        )
    else:
        classes = {*scan.folder_labels.values(), *scan.empty_classes}
        labels, marked, warnings = tidy_labels(read.texts, classes)
        scan.notes += filter(None, [read.note])
        scan.warnings += warnings
        given = (labels != "") & (joined.images >= 0)
        in_class = given & np.array(list(map(set(labels).__contains__, folders))) & (folders != "")
        if (moved := in_class & (folders != labels)).any():
            lead = (
                f"{table.source} gives {counted(moved.sum(), 'image')} another label than the "
                f"folder does ({listing(files[moved], most=2)})."
            )
            scan.warnings.append(Remark(lead, "The table's label is used."))
        if 2 * in_class.sum() < given.sum():
            folders, scan.empty_classes = np.full(len(files), "", dtype=object), []
        labels = np.where((labels == "") & ~marked, folders, labels)
    if source is not None and (unlisted := (joined.listed < 0) & (labels != "")).any():
        lead = (
            f"{source.table.source} has no row for {counted(unlisted.sum(), 'image')} "
            f"({listing(files[unlisted], most=2)})."
        )
        scan.warnings.append(Remark(lead, "They are used, and its columns are missing for them."))
    return labels, read


def _add_attributes(scan: FolderScan, rows: Rows, table: Table, names: list[str]) -> None:
    attributes, scores = table.split_columns(names)
    own = (*attribute_names(boxes=bool(box_columns(table))), *AUDIT_COLUMNS)
    spelling = match_spelling([*attributes, *scores], own)
    for name, known in spelling.items():
        if known in own:
            spelling[name] = f"metadata_{known}"
            scan.notes.append(
                f"ifef has its own {known}, so that column of the metadata is {spelling[name]}."
            )
    rows.attributes = {spelling[name]: column for name, column in attributes.items()}
    rows.scores = {spelling[name]: column for name, column in scores.items()}
    scan.warnings += spelling_warnings(attributes)
