"""WebDataset shards: tar files in which ``key.jpg`` lies beside ``key.cls`` or ``key.json``."""

import gzip
import json
import tarfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice
from typing import IO, Any, cast

from ifef.core.errors import InputError
from ifef.data.datasets.layout import decode_filename, has_image_suffix
from ifef.data.datasets.locations import is_clutter, read_range
from ifef.data.datasets.shards.reading import (
    ShardIndex,
    StreamedShard,
    block_rows,
    noting_damage,
    open_shard,
    shard_path,
)
from ifef.data.images.decode import check_file_size
from ifef.data.limits import MAX_IMAGE_BYTES, MAX_SHARD_MEMBERS
from ifef.data.tables import parse_table

_MOST_SIDECAR_BYTES = 1 << 20
_LABEL_ENDINGS = ("cls", "class", "label", "cls.txt")


@dataclass(frozen=True)
class TarShard:
    """A plain tar file. A span is a member's offset and size."""

    file: str

    def read(self, location: str, start: int, size: int) -> bytes:
        """Return one image's bytes, or raise ``UnreadableImageError``. Any thread may call it."""
        path = shard_path(location, self.file)
        check_file_size(size, path)
        return read_range(path, start, size)


@dataclass(frozen=True, kw_only=True)
class GzipShard(StreamedShard):
    """A compressed tar file."""

    def blocks(self, path: str) -> Iterator[Sequence[bytes | None]]:
        """Yield the images from the start of the file."""
        with _open(path) as (stream, _):
            images = (
                stream.read(member.size) if member.size <= MAX_IMAGE_BYTES else None
                for name, member in _members(stream, path)
                if has_image_suffix(name)
            )
            whole = islice(images, self.rows)
            while block := list(islice(whole, self.rows_a_block)):
                yield block


def index_tar(location: str, name: str, index: ShardIndex, file_column: str | None) -> None:
    """List a shard's images as far as it is whole, with the fields that lie beside each."""
    path = shard_path(location, name)
    images: list[tuple[str, int, int]] = []
    fields: dict[str, dict[str, Any]] = {}
    compressed = False
    with noting_damage(lambda why: setattr(index, "damage", why)), _open(path) as opened:
        stream, compressed = opened
        for file, member in _members(stream, path):
            key, ending = _key(file)
            if has_image_suffix(file):
                images.append((file, member.offset_data, member.size))
            elif ending in (*_LABEL_ENDINGS, "json") and member.size <= _MOST_SIDECAR_BYTES:
                fields[key] = _with_fields(fields.get(key, {}), ending, stream.read(member.size))
    # The last image before a cut may be in part, or lack its label.
    whole = images[:-1] if index.damage else images
    size = block_rows(len(images), sum(size for _, _, size in images))
    shard = (
        GzipShard(file=name, rows=len(whole), rows_a_block=size) if compressed else TarShard(name)
    )
    # Beside key.jpg, key.mask.png is no sample of its own.
    keys = {key for key, ending in (_key(file) for file, _, _ in whole) if "." not in ending}
    for row, (file, offset, size) in enumerate(whole):
        key, ending = _key(file)
        if "." not in ending or key not in keys:
            index.names.append(file)
            index.shards.append(shard)
            index.spans.append((row, 0) if compressed else (offset, size))
    rows = [fields.get(_key(file)[0], {}) for file in index.names]
    if any(rows):
        payload = "\n".join(map(json.dumps, rows)).encode()
        index.columns = replace(parse_table(payload, source=path), notes=())


def _key(file: str) -> tuple[str, str]:
    folder, _, name = file.rpartition("/")
    stem, _, ending = name.partition(".")
    return f"{folder}/{stem}", ending.lower()


def _with_fields(fields: dict[str, Any], ending: str, payload: bytes) -> dict[str, Any]:
    """Add a member's fields. A label in the JSON wins, since it may be the class's name."""
    if ending != "json":
        return {"label": payload.decode(errors="replace").strip(), **fields}
    try:
        record = json.loads(payload)
    except (ValueError, RecursionError):
        return fields
    record = record if isinstance(record, dict) else {"label": record}
    small = {x: cell for x, cell in record.items() if "label" in x or not isinstance(cell, list)}
    return {**fields, **small}


@contextmanager
def _open(path: str) -> Iterator[tuple[IO[bytes], bool]]:
    with open_shard(path, buffer=8 << 20) as stream:
        compressed = stream.read(2) == b"\x1f\x8b"
        stream.seek(0)
        yield (
            (cast("IO[bytes]", gzip.GzipFile(fileobj=stream)) if compressed else stream),
            compressed,
        )


def _members(stream: IO[bytes], path: str) -> Iterator[tuple[str, tarfile.TarInfo]]:
    """Yield each regular file, with the stream at its content."""
    with tarfile.TarFile(fileobj=stream) as archive:
        for _ in range(MAX_SHARD_MEMBERS + 1):
            member = archive.next()
            if member is None:
                break
            archive.members.clear()  # type: ignore[attr-defined]
            name = decode_filename(member.name).removeprefix("./")
            if member.isreg() and not any(map(is_clutter, name.split("/"))):
                yield name, member
        else:
            raise InputError(
                f"{path} has more than {MAX_SHARD_MEMBERS:,} members, which is the limit.",
                "Write it as several shards.",
            )
        # tarfile ends in silence at a header that is damaged or absent.
        if stream.tell() != archive.offset + tarfile.BLOCKSIZE or stream.read(512) != bytes(512):
            raise tarfile.ReadError("it is cut short, or a header is broken")
