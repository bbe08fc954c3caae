"""Parquet shards as Hugging Face writes them: a column whose cells hold ``bytes`` and ``path``."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow.parquet import ParquetFile

from ifef.core.errors import InputError
from ifef.core.formatting import listing
from ifef.data.datasets.shards.reading import (
    ShardIndex,
    StreamedShard,
    block_rows,
    open_shard,
    shard_path,
)
from ifef.data.limits import MAX_IMAGE_BYTES, MAX_SHARD_MEMBERS, size_name
from ifef.data.tables import as_table

_IMAGE_COLUMNS = ("image", "img", "jpg", "png", "image_bytes", "pixel_values")


@dataclass(frozen=True, kw_only=True)
class RowGroup(StreamedShard):
    """One row group's column of images."""

    group: int
    column: str

    def blocks(self, path: str) -> Iterator[Sequence[bytes | None]]:
        """Yield the images from the start of the group."""
        # A small group is fetched in one piece, and a large one a few pages at a time.
        buffer = 0 if self.rows <= self.rows_a_block else 1 << 20
        with open_shard(path, buffer=0) as stream:
            file = ParquetFile(stream, buffer_size=buffer, pre_buffer=False)
            batches = file.iter_batches(
                self.rows_a_block, [self.group], [self.column], use_threads=False
            )
            for batch in batches:
                cells = batch.column(0)
                yield (cells.flatten()[0] if pa.types.is_struct(cells.type) else cells).to_pylist()


def index_parquet(location: str, name: str, index: ShardIndex, file_column: str | None) -> None:
    """List a shard's rows, without reading its images. A file with none adds nothing."""
    path = shard_path(location, name)
    with open_shard(path, buffer=0) as stream:
        file = ParquetFile(stream, pre_buffer=False)
        schema, metadata = file.schema_arrow, file.metadata
        image = _image_column(schema, path, file_column)
        if image is None:
            return
        kind = schema.field(image).type
        column = f"{image}.bytes" if pa.types.is_struct(kind) else image
        groups = _row_groups(metadata, name, column, path)
        has_paths = pa.types.is_struct(kind) and kind.get_field_index("path") >= 0
        plain = [each.name for each in schema if _is_small(each)]
        arrow = file.read([*plain, *[f"{image}.path"] * has_paths], use_threads=False)
    paths = arrow.flatten().column(f"{image}.path").to_pylist() if has_paths else None
    index.names = [each or "" for each in paths or [None] * metadata.num_rows]
    index.shards = [group for group in groups for _ in range(group.rows)]
    index.spans = [(row, 0) for group in groups for row in range(group.rows)]
    orders = _class_names(schema)
    index.class_orders = {name: names for name, names in orders.items() if name in plain}
    columns = {name: arrow.column(name) for name in plain}
    for name, names in index.class_orders.items():
        if pa.types.is_integer(columns[name].type):
            columns[name] = _named(columns[name], names, f"The column {name!r} of {path}")
    if columns:
        index.columns = replace(as_table(pa.table(columns)), source=path)


def _is_binary(kind: Any) -> bool:
    return bool(pa.types.is_binary(kind) or pa.types.is_large_binary(kind))


def _is_small(column: Any) -> bool:
    """Whether to read a column: single values, and lists only where they may be labels."""
    if pa.types.is_list(column.type):
        return "label" in column.name.lower() and not pa.types.is_nested(column.type.value_type)
    return not pa.types.is_nested(column.type) and not _is_binary(column.type)


def _image_column(schema: Any, path: str, chosen: str | None) -> str | None:
    found = [
        each.name
        for each in schema
        if (pa.types.is_struct(each.type) and each.type.get_field_index("bytes") >= 0)
        or (_is_binary(each.type) and each.name in (*_IMAGE_COLUMNS, chosen))
    ]
    best = [x for x in found if x == chosen] or [x for x in found if x.lower() in _IMAGE_COLUMNS]
    if len(best or found) > 1:
        raise InputError(
            f"{path} has images in the columns {listing(found)}.", "Choose one with --file-column."
        )
    return next(iter(best or found), None)


def _row_groups(metadata: Any, name: str, column: str, path: str) -> list[RowGroup]:
    if metadata.num_rows > MAX_SHARD_MEMBERS:
        raise InputError(
            f"{path} has {metadata.num_rows:,} rows, and the limit is {MAX_SHARD_MEMBERS:,}.",
            "Write it as several shards.",
        )
    leaves = [metadata.schema.column(at).path for at in range(metadata.num_columns)]
    groups = []
    for number in range(metadata.num_row_groups):
        group = metadata.row_group(number)
        rows, size = group.num_rows, group.column(leaves.index(column)).total_uncompressed_size
        if size > MAX_IMAGE_BYTES * max(1, rows):
            raise InputError(
                f"{path} holds images larger than the limit of {size_name(MAX_IMAGE_BYTES)}.",
                "Write it again without them.",
            )
        size = block_rows(rows, size)
        groups.append(
            RowGroup(file=name, rows=rows, rows_a_block=size, group=number, column=column)
        )
    return groups


def _class_names(schema: Any) -> dict[str, tuple[str, ...]]:
    with suppress(KeyError, TypeError, ValueError, AttributeError):
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {
            name: tuple(map(str, feature["names"]))
            for name, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
    return {}


def _named(codes: Any, names: tuple[str, ...], place: str) -> Any:
    """Return each number's class. A negative one marks a row that has none."""
    if (pc.max(codes).as_py() or 0) >= len(names):
        raise InputError(
            f"{place} holds {pc.max(codes).as_py()}, but only {len(names)} classes are named.",
            "Write the shard again with all its classes.",
        )
    return pa.array([None if x is None or x < 0 else names[x] for x in codes.to_pylist()], "string")
