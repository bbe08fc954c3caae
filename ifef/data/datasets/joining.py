"""Joining a metadata table to the files that a folder really holds."""

import os
from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import replace
from pathlib import Path

import numpy as np

from ifef.core.arrays import Floats, Ints, Texts
from ifef.core.errors import InputError
from ifef.core.evidence.columns import MISSING, Categorical
from ifef.core.evidence.evidence import Skipped
from ifef.core.evidence.predictions import AUDIT_COLUMNS
from ifef.core.formatting import counted, listing
from ifef.data.attributes.measure import attribute_names
from ifef.data.datasets import metadata as tables
from ifef.data.datasets.dataset import Dataset
from ifef.data.datasets.discovery import FolderScan, class_folder, decode_filename
from ifef.data.datasets.layout import SPLITS
from ifef.data.datasets.metadata import FileIndex, Metadata
from ifef.data.names import NameIndex, match_spelling, one_spelling
from ifef.data.tables import Table, spelling_warnings


def join_metadata(survey: FolderScan, root: str) -> Callable[[Dataset], Dataset]:
    """Settle the survey's images and labels. Return the step that adds the other columns."""
    metadata = tables.find_metadata(survey.location, survey.found.files)
    metadata = metadata or tables.find_shared_metadata(root, survey.location)
    assert metadata is not None
    table = metadata.table
    survey.notes += table.notes
    stored = {decode_filename(path): path for path in survey.found.files}
    images = list(map(decode_filename, survey.images))
    boxes = tables.read_boxes(table)
    masks = _find_masks(metadata, FileIndex(survey.location, stored, images), survey, root)
    mask_files = set(() if masks is None else masks) - {""}
    index = FileIndex(survey.location, stored, [x for x in images if x not in mask_files])
    labels = _read_labels(table, survey)
    row_of = {stored[file]: row for file, row in _match(metadata, index, labels, survey).items()}
    _set_masks_aside(survey, {stored[mask] for mask in mask_files if mask in stored}, row_of)
    if labels is not None:
        _relabel(survey, row_of, labels, table)
    unlisted = [
        decode_filename(x) for x in survey.images if x not in row_of and x in survey.label_of
    ]
    if unlisted:
        survey.warnings.append(
            f"{table.source} has no row for {counted(len(unlisted), 'image')} "
            f"({listing(unlisted, most=2)}). Their folder is their label, and their other "
            "columns are missing."
        )

    def add_columns(dataset: Dataset) -> Dataset:
        rows = np.array([row_of.get(stored[file], -1) for file in dataset.files])
        masks_stored = {x: stored[x] for x in mask_files if stored.get(x, x) != x}
        return replace(
            _with_attributes(dataset, table, rows),
            boxes=None if boxes is None else _spread(boxes, rows),
            masks=None if masks is None else np.append(masks, "")[rows],
            stored_as={**dataset.stored_as, **masks_stored},
        )

    return add_columns


def _match(
    metadata: Metadata, index: FileIndex, labels: list[str] | None, survey: FolderScan
) -> dict[str, int]:
    """Return each file's row. A row with no file is skipped."""
    table, lost = metadata.table, {each.file for each in survey.skipped}
    row_of: dict[str, int] = {}
    repeats, absent = [], []
    for row, path in enumerate(metadata.paths):
        label = labels[row] if labels else ""
        files = index.find(path)
        if len(files) > 1:
            files = [file for file in files if class_folder(file) == label] or files
        if len(files) > 1:
            raise InputError(
                f"{table.place(row)} names {path!r}, which could be {listing(files, most=3)}.",
                "Give the path from the table's folder.",
            )
        if files and row_of.setdefault(files[0], row) != row:
            repeats.append((row_of[files[0]], row))
        elif not files and path not in lost:
            fault = "the file is not in the dataset's folder" if path else "it names no file"
            place = f"row {table.row_numbers[row]:,} of the metadata"
            absent.append(
                Skipped(path or place, f"listed in the metadata, but {fault}", label or None)
            )
    if not row_of and not lost:
        example = f" The first is {metadata.paths[0]!r}." if len(table) else ""
        real = f", as in {decode_filename(survey.images[0])}" if survey.images else ""
        raise InputError(
            f"No row of {table.source} names a file in {survey.location}.{example}",
            f"Give each path from the table's folder{real}.",
        )
    survey.skipped += absent
    if repeats:
        tables.refuse_conflicts(table, *np.array(repeats).T)
        survey.notes.append(
            f"{table.source} repeats {counted(len(repeats), 'row')}; each counts once."
        )
    return row_of


def _read_labels(table: Table, survey: FolderScan) -> list[str] | None:
    """Return each row's label, spelt as its folder is, or else as most rows spell it."""
    name = table.find(*tables.LABEL_COLUMNS)
    if name is None:
        return None
    written = table.texts(name).tolist()
    common = [label for label, _ in Counter(written).most_common() if label]
    folders = sorted({*survey.label_of.values(), *survey.empty_classes})
    index, spelling = NameIndex(folders), one_spelling(common)
    # A data frame writes whole numbers as 1.0 once a column has a gap.
    whole = all(label.removesuffix(".0").isdecimal() for label in common)
    for label in common:
        plain = label.removesuffix(".0") if whole else spelling[label]
        position = index.find(plain if whole else label)
        spelling[label] = plain if position is None else folders[position]
    return [spelling.get(label, "") for label in written]


def _relabel(survey: FolderScan, row_of: dict[str, int], labels: list[str], table: Table) -> None:
    """The table's label wins. A folder is a label only if folders and table mostly agree."""
    given = {path: labels[row] for path, row in row_of.items() if labels[row]}
    classes = set(given.values())
    in_class = [path for path in given if survey.label_of.get(path) in classes]
    moved = [decode_filename(path) for path in in_class if survey.label_of[path] != given[path]]
    if moved:
        survey.warnings.append(
            f"{table.source} gives {counted(len(moved), 'image')} another label than the folder "
            f"does ({listing(moved, most=2)}). The table's label is used."
        )
    if given and 2 * len(in_class) < len(given):
        survey.label_of, survey.empty_classes = {}, []
    survey.label_of |= given


def _find_masks(
    metadata: Metadata, index: FileIndex, survey: FolderScan, root: str
) -> Texts | None:
    """Return each row's mask, relative to the split. It may lie anywhere under the root."""
    name = mask_column(metadata.table)
    if name is None:
        return None
    masks, absent = [], []
    for path in metadata.table.paths(name):
        is_above = bool(metadata.prefix) and not path.startswith(metadata.prefix)
        relative = f"../{path}" if is_above else path.removeprefix(metadata.prefix)
        found = index.find(relative) if path else [""]
        if not found and _is_file_under(root, Path(survey.location, relative)):
            found = [relative]
        masks.append(found[0] if len(found) == 1 else "")
        absent += [path] * (len(found) != 1)
    if absent:
        survey.warnings.append(
            f"{counted(len(absent), 'mask')} named in {metadata.table.source} cannot be found in "
            f"the dataset's folder ({listing(absent, most=2)}). Their images are used without."
        )
    return np.array(masks, dtype=object)


def _is_file_under(root: str, path: Path) -> bool:
    inside = Path(os.path.normpath(path.absolute())).is_relative_to(
        os.path.normpath(Path(root).absolute())
    )
    return inside and os.path.isfile(path)  # noqa: PTH113 - Path raises for a name that is too long


def mask_column(table: Table) -> str | None:
    """Return the column of mask files. One of yes and no says who wears a mask."""
    name = table.find("mask", "mask_file_name")
    if name is None or not table.is_plain(name):
        return None
    cells = [cell for cell in table.texts(name) if cell]
    return name if not cells or any("." in cell[:-2] for cell in cells) else None


def _set_masks_aside(survey: FolderScan, masks: set[str], listed: Collection[str]) -> None:
    """Keep the listed files, and the other images that are not masks or in a folder of masks."""
    folders = set(map(class_folder, masks)) - set(map(survey.label_of.get, listed)) - {None}
    others = [x for x in survey.images if x not in masks and survey.label_of.get(x) not in folders]
    survey.images = sorted(dict.fromkeys([*others, *listed]))
    survey.label_of = {x: survey.label_of[x] for x in survey.images if x in survey.label_of}


def _with_attributes(dataset: Dataset, table: Table, rows: Ints) -> Dataset:
    """Add the table's further columns. ``rows`` is each image's row, or -1."""
    used = {tables.file_column(table), table.find(*tables.LABEL_COLUMNS), mask_column(table)}
    used |= {*tables.box_columns(table), *table.unnamed}
    attributes, scores = table.split_columns(name for name in table.names if name not in used)
    measured = attribute_names(boxes=bool(tables.box_columns(table)))
    spelling = match_spelling([*attributes, *scores], (*measured, *AUDIT_COLUMNS))
    notes = list(dataset.notes)
    for name, known in spelling.items():
        if known in measured or known in AUDIT_COLUMNS:
            spelling[name] = f"metadata_{known}"
            notes.append(
                f"ifef has its own {known}, so that column of the metadata is {spelling[name]}."
            )
    return replace(
        dataset,
        attributes={spelling[name]: _spread_levels(x, rows) for name, x in attributes.items()},
        scores={spelling[name]: _spread(column, rows) for name, column in scores.items()},
        notes=tuple(notes),
        warnings=(*dataset.warnings, *spelling_warnings(attributes), *_mixed_splits(table)),
    )


def _mixed_splits(table: Table) -> list[str]:
    name = table.find("split")
    splits = {x.lower() for x in table.texts(name)} if name and table.is_plain(name) else set()
    if len(splits) < 2 or splits.isdisjoint(SPLITS["train"]):
        return []
    return [
        f"The column {name!r} of {table.source} marks some images for training, and all are used. "
        "To audit only the others, move them to a folder of their own."
    ]


def _spread(column: Floats, rows: Ints) -> Floats:
    return np.concatenate([column, np.full((1, *column.shape[1:]), np.nan)])[rows]


def _spread_levels(column: Categorical, rows: Ints) -> Categorical:
    if rows.min() >= 0:
        return column.take(rows)
    levels = column.levels if MISSING in column.levels else (*column.levels, MISSING)
    return Categorical(np.append(column.codes, np.int32(levels.index(MISSING)))[rows], levels)
