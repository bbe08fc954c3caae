"""A model's training set, or only its table, read as the audited images were."""

from dataclasses import replace
from pathlib import Path

from ifef.core.errors import InputError
from ifef.core.evidence.data_spec import DataSpec
from ifef.data.datasets.assembling import assemble
from ifef.data.datasets.dataset import Dataset
from ifef.data.datasets.discovery import open_dataset
from ifef.data.datasets.labels.joining import join_labels
from ifef.data.datasets.labels.table import FILE_COLUMNS, read_table_at
from ifef.data.datasets.layout import class_folders, has_image_suffix
from ifef.data.datasets.locations import Listing, absolute, tidy
from ifef.data.datasets.scan import FolderScan
from ifef.data.tables import Table


def open_training_set(
    train: str | Path | None, labels: str | Path | None, spec: DataSpec
) -> Dataset:
    """Open the training split of ``train``, by the columns of an audit's ``spec``.

    ``labels`` is its table. With no ``train``, the rows are the table's, and have no images.
    """
    own = replace(spec, labels=labels, where={})
    if train is None:
        assert labels is not None
        return _from_table(tidy(labels), own)
    try:
        return open_dataset(train, own, split="train")
    except InputError as error:
        if labels is not None or spec.labels is None:
            raise
        # One table often serves every split.
        try:
            return open_dataset(train, replace(own, labels=spec.labels), split="train")
        except InputError:
            raise error from None


def _from_table(place: str, spec: DataSpec) -> Dataset:
    table = read_table_at(place)
    if not len(table):
        raise InputError(f"{place} has headings but no rows.", "Add a row for each image.")
    files = [f"row {number}" for number in table.row_numbers]
    if column := _file_column(table, spec):
        files = [path or row for path, row in zip(table.paths(column), files, strict=True)]
        table = replace(table, unnamed=(*table.unnamed, column))
    folders, _ = class_folders(files, Listing())
    scan = FolderScan(
        location=place,
        root=place,
        wanted=("train",),
        found=Listing(),
        images=files,
        folder_labels=folders if len(set(folders.values())) > 1 else {},
        packed_columns=table,
    )
    rows = join_labels(scan, replace(spec, labels=None), {})
    assert rows is not None
    return replace(assemble(scan, rows), spec=replace(spec, labels=absolute(place)))


def _file_column(table: Table, spec: DataSpec) -> str | None:
    plain = list(filter(table.is_plain, table.names))
    usual = table.find(*filter(None, [spec.file_column]), *FILE_COLUMNS)
    if usual in plain:
        return usual
    first = table.take(table.row_numbers == table.row_numbers[0])
    return next((name for name in plain if has_image_suffix(first.texts(name)[0])), None)
