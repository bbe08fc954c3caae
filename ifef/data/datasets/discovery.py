"""Opening a dataset: choosing its split, and passing it from reader to reader."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ifef.core.errors import InputError
from ifef.core.evidence.data_spec import DEFAULT_DATA_SPEC, DataSpec
from ifef.core.formatting import listing
from ifef.core.remarks import Remark
from ifef.data.datasets.assembling import Rows, assemble
from ifef.data.datasets.dataset import Dataset, Split
from ifef.data.datasets.labels.candidates import table_files
from ifef.data.datasets.layout import (
    find_splits,
    is_shard,
    is_store,
    shard_suffix,
    split_in_name,
    split_named,
)
from ifef.data.datasets.locations import (
    Listing,
    absolute,
    folder_name,
    is_file,
    join,
    list_folder,
    parent,
    tidy,
)
from ifef.data.datasets.scan import FolderScan, NoLabelsError

FOR_AUDITS = ("test", "val", "train")


def open_dataset(
    location: str | Path,
    spec: DataSpec = DEFAULT_DATA_SPEC,
    *,
    split: str = "test",
    labelled: bool = True,
    label_columns: Sequence[str] | None = None,
) -> Dataset:
    """List a dataset's images with their labels and metadata. Nothing is decoded.

    ``location`` is a folder, a shard or an fsspec URL. Where it has splits, ``split`` is taken,
    and ``test`` stands for the best one that has labels. With ``labelled=False`` the whole folder
    is taken, and an image with no label gets ``missing``. With ``label_columns``, no one label is
    sought: the dataset has those of these columns that exist, which must be one at least if any is
    named.
    """
    wanted = () if not labelled else FOR_AUDITS if split == "test" else (split,)
    dataset = open_split(tidy(location), spec, wanted, label_columns)
    if dataset.split is None or len(wanted) < 2:
        return dataset
    name, place = dataset.split.name, dataset.split.place
    passed = [each for each in wanted[: wanted.index(name)] if each in dataset.split.among]
    if name == "train" and not asked_split(spec):
        warning = Remark(
            f"The only {'labelled ' * bool(passed)}split is {place}.",
            "If the model was trained on it, every result is too good."
            + " If not, pass --where split=train." * bool(passed),
        )
        return replace(
            dataset,
            warnings=(warning, *dataset.warnings),
            doubts=(*dataset.doubts, *[warning] * bool(passed)),
        )
    note = f"Using the {name} split, {place}."
    if name == "val" and not asked_split(spec) and spec.labels is None:
        fault = "The test split has no labels" if passed else "There is no test split"
        note = f"{fault}, so using {place}."
    return replace(dataset, notes=(note, *dataset.notes))


def open_split(
    root: str,
    spec: DataSpec,
    wanted: tuple[str, ...],
    label_columns: Sequence[str] | None = None,
    *,
    needs_labels: bool = True,
) -> Dataset:
    """Open the first of the splits ``wanted`` that is there, and has labels if they are needed."""
    spec = replace(spec, labels=spec.labels and _locate(spec.labels, root))
    folders = find_splits(root) if wanted or spec.where else {}
    named = split_in_name(folder_name(str(spec.labels or "")))
    if asked := asked_split(spec):
        wanted = wanted and (asked,)
    elif named in folders and named in wanted:
        wanted = (named,)
    elif named in folders and wanted:
        # Another split has a table of its own, whatever names its images share with this one.
        spec = replace(spec, labels=None)
    failures: list[NoLabelsError] = []
    while True:
        name = next((each for each in ((asked,) if asked else wanted) if each in folders), None)
        if folders and name is None and wanted:
            raise InputError(
                f"{root} has no {wanted[0]} split, only {listing(folders)}.",
                f"Add a folder named {wanted[0]}.",
            )
        location = root if name is None else folders[name]
        scan = FolderScan(
            location=location,
            root=root if folders else _root_of(root),
            wanted=wanted,
            label_columns=label_columns,
            needs_labels=needs_labels and bool(wanted) and label_columns is None,
            found=Listing([""]) if is_shard(location) else list_folder(location, deep=True),
            split=None if name is None else Split(name, location, (*folders,)),
        )
        try:
            rows = _read_rows(scan, spec)
            _check_asked_split(scan, spec)
            return replace(assemble(scan, rows), spec=spec)
        except NoLabelsError as error:
            failures.append(error)
            taken = scan.split
            wanted = tuple(x for x in wanted if taken and x in taken.among and x != taken.name)
            if not wanted:
                cause = "\n".join(dict.fromkeys(each.cause for each in failures))
                raise NoLabelsError(cause, failures[0].remedy) from None


def asked_split(spec: DataSpec) -> str | None:
    """Return the one split that ``--where split=...`` names, however the dataset marks it."""
    values = [x for name, each in spec.where.items() if name.lower() == "split" for x in each]
    return split_named(values[0]) if len(values) == 1 else None


def _check_asked_split(scan: FolderScan, spec: DataSpec) -> None:
    met = scan.has_split_column or (scan.own_split and scan.own_split == asked_split(spec))
    if not met and any(name.lower() == "split" for name in spec.where):
        raise InputError(
            f"{scan.location} has no column 'split', and no such split among its folders or files.",
            "Give --where split= one of train, val and test that the dataset has, or leave it out.",
        )


def _locate(labels: str | Path, root: str) -> str:
    """Return a table's full path. A relative one may start at the dataset's folder."""
    table = tidy(labels)
    if not is_file(table) and is_file(join(root, table)):
        table = join(root, table)
    return absolute(table)


def _root_of(location: str) -> str:
    """A split or a folder of images that is named on its own has the tables beside it."""
    name = folder_name(location)
    return parent(location) if split_named(name) or is_store(name) else location


def _read_rows(scan: FolderScan, spec: DataSpec) -> Rows:
    # Arrow is loaded only for a dataset that has shards or a table.
    if any(shard_suffix(file or scan.location) for file in scan.found.files):
        from ifef.data.datasets.shards.listing import list_shards

        list_shards(scan, spec)
    if scan.members is None:
        scan.list_images()
    tables = table_files(scan.location, scan.root, scan.found, top_only=scan.has_classes)
    if tables or spec.flags() or scan.packed_columns or scan.label_columns:
        from ifef.data.datasets.labels.joining import join_labels

        rows = join_labels(scan, spec, tables)
        if rows is not None:
            return rows
    files = np.array(scan.images, dtype=object)
    images = np.flatnonzero(scan.choose_by_path(scan.images))
    return Rows(images=images, files=files[images], labels=scan.folders_of(files[images]))
