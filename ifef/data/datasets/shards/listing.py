"""Listing the images of all the shards of one split."""

import posixpath
import re
from collections.abc import Callable

import numpy as np

from ifef.core.errors import InputError
from ifef.core.evidence.data_spec import DataSpec
from ifef.core.evidence.evidence import Skipped
from ifef.core.formatting import counted, listing
from ifef.core.parallel import in_threads
from ifef.core.remarks import Remark
from ifef.data.datasets.dataset import Members
from ifef.data.datasets.labels.stacking import spread, stack
from ifef.data.datasets.layout import (
    class_folders,
    has_image_suffix,
    shard_suffix,
    split_in_name,
    split_named,
)
from ifef.data.datasets.locations import Listing, folder_name, is_url
from ifef.data.datasets.scan import FolderScan
from ifef.data.datasets.shards.parquet import index_parquet
from ifef.data.datasets.shards.reading import ShardIndex, noting_damage
from ifef.data.datasets.shards.tar import index_tar
from ifef.data.limits import MAX_IMAGES, MAX_SHARDS

_READERS: dict[str, Callable[[str, str, ShardIndex, str | None], None]] = {
    ".parquet": index_parquet,
    ".tar": index_tar,
    ".tar.gz": index_tar,
    ".tgz": index_tar,
}
_MOST_LOOSE_IMAGES = 10
"""A packed dataset may have a few pictures for its README. With more, the shards are copies."""
_NUMBERED = re.compile(r"(.*-)(\d{5})-of-(\d{5})")
_REMOTE_THREADS = 16


def list_shards(scan: FolderScan, spec: DataSpec) -> None:
    """Take the shards' images as the dataset, unless it has loose images or the shards none."""
    loose = list(filter(has_image_suffix, scan.found.files))
    if len(loose) > _MOST_LOOSE_IMAGES or len(set(map(posixpath.dirname, loose))) > 1:
        return
    files = [file for file in scan.found.files if shard_suffix(file or scan.location)]
    if len(files) > MAX_SHARDS:
        raise InputError(
            f"{scan.location} has {len(files):,} shards, and the limit is {MAX_SHARDS:,}.",
            "Name a folder that holds fewer.",
        )
    before, files = scan.split, _of_one_split(scan, files)
    indexes = dict(zip(files, _index_all(scan, spec, files), strict=True))
    if not any(index.names for index in indexes.values()):
        damaged = [f"{x or scan.location} ({i.damage})" for x, i in indexes.items() if i.damage]
        if damaged and not loose:
            raise InputError(f"No shard can be read: {listing(damaged, most=3)}.", "Copy it again.")
        scan.split = before
        return
    packed = {file: index for file, index in indexes.items() if index.names or index.damage}
    scan.found = Listing(
        [
            file
            for file in scan.found.files
            if file not in packed
            and file not in loose
            and (file in indexes or not shard_suffix(file))
        ]
    )
    _count_losses(scan, packed)
    _gather(scan, {file: index for file, index in packed.items() if index.names})


def _of_one_split(scan: FolderScan, files: list[str]) -> list[str]:
    splits = {file: split_in_name(file) for file in files}
    places = {
        split: f"the {split} shards of {scan.location}" for split in filter(None, splits.values())
    }
    if places and (taken := scan.choose(places)):
        if unmarked := [file for file in files if not splits[file]]:
            scan.notes.append(f"Not read as shards of that split: {listing(unmarked, most=3)}.")
        files = [file for file in files if splits[file] == taken]
    subsets = sorted({posixpath.dirname(file) for file in files if _NUMBERED.match(file)})
    if len(subsets) > 1 and scan.wanted:
        raise InputError(
            f"{scan.location} holds several versions of a dataset: {listing(subsets)}.",
            f"Choose one, as in --data {scan.location}/{subsets[0]}.",
        )
    return files


def _index_all(scan: FolderScan, spec: DataSpec, files: list[str]) -> list[ShardIndex]:
    def read(file: str) -> ShardIndex:
        index = ShardIndex()
        with noting_damage(lambda damage: setattr(index, "damage", damage)):
            reader = _READERS[shard_suffix(file or scan.location)]
            reader(scan.location, file, index, spec.file_column)
        return index

    indexes, images = [], 0
    for index in in_threads(read, files, threads=_REMOTE_THREADS if is_url(scan.location) else 1):
        indexes.append(index)
        if (images := images + len(index.names)) > MAX_IMAGES:
            raise InputError(
                f"{scan.location} has more than {MAX_IMAGES:,} images, which is the limit.",
                "Name a folder that holds some of the shards.",
            )
    return indexes


def _count_losses(scan: FolderScan, indexes: dict[str, ShardIndex]) -> None:
    """Skip as many images for a damaged shard as the whole ones suggest that it held."""
    whole = [len(index.names) for index in indexes.values() if not index.damage]
    usual = int(np.median(whole)) if whole else 0
    for file, index in indexes.items():
        if index.damage:
            name, lost = file or folder_name(scan.location), max(1, usual - len(index.names))
            scan.skipped += [Skipped(name, f"the shard is damaged ({index.damage})")] * lost
            lead = f"The shard {name} is damaged ({index.damage})."
            if whole:
                detail = f"By the size of the others, {counted(lost, 'image')} count as skipped."
                scan.warnings.append(Remark(lead, detail))
            else:
                scan.doubts.append(Remark(lead, "Copy it again: its loss cannot be counted."))
    numbered = [match for file in indexes if (match := _NUMBERED.match(file))]
    if numbered and len(numbered) < (total := int(numbered[0][3])):
        scan.warnings.append(f"Only {len(numbered):,} of the {total:,} shards are there.")


def _gather(scan: FolderScan, indexes: dict[str, ShardIndex]) -> None:
    parts = list(indexes.values())
    names = [name for part in parts for name in part.names]
    scan.images = names
    if "" in names or len(set(names)) < len(names):
        scan.images = [
            f"{file or folder_name(scan.location)}/{row}{'-' * bool(name)}{folder_name(name)}"
            for file, part in indexes.items()
            for row, name in enumerate(part.names)
        ]
    shards = np.empty(len(names), dtype=object)
    shards[:] = [shard for part in parts for shard in part.shards]
    scan.members = Members(shards, np.concatenate([np.array(part.spans) for part in parts]))
    if tables := [part.columns for part in parts if part.columns is not None]:
        has_row = np.repeat([x.columns is not None for x in parts], [len(x.names) for x in parts])
        table = stack(tables, f"the shards of {scan.location}")
        scan.packed_columns = spread(table, np.where(has_row, has_row.cumsum() - 1, -1))
        scan.class_orders = parts[0].class_orders
    inner = _from_class_folders(names)
    folders, _ = class_folders(inner, Listing())
    scan.folder_labels = {
        x: folders[y] for x, y in zip(scan.images, inner, strict=True) if y in folders
    }
    scan.notes.append(f"Read {counted(len(names), 'image')} from {counted(len(parts), 'shard')}.")


def _from_class_folders(names: list[str]) -> list[str]:
    """Drop the outer folders of an archive: those that all names share, and those of splits."""
    if names[0].count("/") < 2:
        return names
    paths = [name.split("/") for name in names]
    while all(len(path) > 2 for path in paths):
        outer = {path[0] for path in paths}
        if len(outer) > 1 and not all(map(split_named, outer)):
            break
        paths = [path[1:] for path in paths]
    return list(map("/".join, paths))
