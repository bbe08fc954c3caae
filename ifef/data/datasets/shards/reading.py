"""Reading shards in bounded memory: ranges of a file, and blocks of rows that threads share."""

import io
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import BinaryIO, cast
from uuid import uuid4
from weakref import WeakValueDictionary

from ifef.core.errors import IfefError
from ifef.data.datasets.dataset import Shard
from ifef.data.datasets.locations import file_size, is_url, join, read_range
from ifef.data.images.decode import UnreadableImageError
from ifef.data.tables import Table

BLOCK_BYTES = 32 << 20
"""About how much of a shard is held at once for one thread."""
_MOST_BLOCK_ROWS = 4096


@dataclass
class ShardIndex:
    """Where a shard's images are, and what it says of them."""

    names: list[str] = field(default_factory=list)
    """Empty for an image that the shard does not name."""
    shards: list[Shard] = field(default_factory=list)
    spans: list[tuple[int, int]] = field(default_factory=list)
    columns: Table | None = None
    class_orders: dict[str, tuple[str, ...]] = field(default_factory=dict)
    damage: str = ""
    """Why it could not be read to its end."""


def shard_path(location: str, file: str) -> str:
    """Return where a shard is. One that is the whole dataset has no name of its own."""
    return join(location, file) if file else location


def open_shard(path: str, *, buffer: int) -> BinaryIO:
    """Open a shard. A store that fails raises ifef's own errors, so it is not taken for damage."""
    if not is_url(path):
        return open(path, "rb")  # noqa: PTH123
    remote = _RemoteFile(path)
    return cast("BinaryIO", io.BufferedReader(remote, buffer) if buffer else remote)


class _RemoteFile(io.RawIOBase):
    def __init__(self, path: str) -> None:
        self._path, self._size, self._at = path, file_size(path), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at

    def readinto(self, buffer: memoryview) -> int:  # type: ignore[override]
        count = min(len(buffer), self._size - self._at)
        payload = read_range(self._path, self._at, count) if count > 0 else b""
        buffer[: len(payload)] = payload
        self._at += len(payload)
        return len(payload)


@contextmanager
def noting_damage(note: Callable[[str], None]) -> Iterator[None]:
    """Pass on why a shard could not be read. Arrow, tarfile and zlib raise many types."""
    try:
        yield
    except (IfefError, MemoryError):
        raise
    except Exception as error:
        note(" ".join(str(error).split())[:100].rstrip(".") or type(error).__name__)


def block_rows(rows: int, size: int) -> int:
    """Return how many of ``rows``, which take ``size`` bytes together, make a block."""
    return max(1, min(_MOST_BLOCK_ROWS, BLOCK_BYTES * rows // max(1, size)))


@dataclass(eq=False)
class _Block:
    lock: threading.Lock = field(default_factory=threading.Lock)
    rows: Sequence[bytes | None] | None = None
    damage: str = "it ends early"


@dataclass(eq=False)
class _Cursor:
    """How far a stream has been read, so that the next block need not start it again."""

    lock: threading.Lock = field(default_factory=threading.Lock)
    blocks: Iterator[Sequence[bytes | None]] | None = None
    at: int = 0


# A block lives while some thread is on it, or while it is among the last two that were read.
_blocks: WeakValueDictionary[tuple[str, int], _Block] = WeakValueDictionary()
_cursors: WeakValueDictionary[str, _Cursor] = WeakValueDictionary()
_recent: deque[tuple[_Block, _Cursor]] = deque(maxlen=2)
_mine, _lock = threading.local(), threading.Lock()


@dataclass(frozen=True, kw_only=True)
class StreamedShard:
    """Images that can only be read in order, a block at a time. A span starts with the row."""

    file: str
    rows: int
    rows_a_block: int
    key: str = field(default_factory=lambda: uuid4().hex)
    """New at each listing, so that a file that was replaced is read again."""

    def blocks(self, path: str) -> Iterator[Sequence[bytes | None]]:
        """Yield the images from the start, ``rows_a_block`` at a time."""
        raise NotImplementedError

    def read(self, location: str, start: int, size: int) -> bytes:
        """Return one image's bytes, or raise ``UnreadableImageError``. Any thread may call it."""
        number, place = divmod(start, self.rows_a_block)
        path = shard_path(location, self.file)
        with _lock:
            block = _blocks.setdefault((self.key, number), _Block())
            cursor = _cursors.setdefault(self.key, _Cursor())
        _mine.held = block, cursor
        with block.lock:
            if block.rows is None:
                with cursor.lock:
                    self._fill(block, cursor, number, path)
                _recent.append((block, cursor))
        if block.rows is None or place >= len(block.rows):
            raise UnreadableImageError(f"{self.file or path} is damaged ({block.damage})", path)
        if (payload := block.rows[place]) is None:
            raise UnreadableImageError("its row holds no image", path)
        return payload

    def _fill(self, block: _Block, cursor: _Cursor, number: int, path: str) -> None:
        blocks, cursor.blocks = cursor.blocks, None
        if blocks is None or cursor.at > number:
            blocks, cursor.at = self.blocks(path), 0
        rows: Sequence[bytes | None] = ()
        with noting_damage(lambda damage: setattr(block, "damage", damage)):
            for _ in range(cursor.at, number):
                next(blocks, ())
            rows, cursor.at = next(blocks, ()), number + 1
            cursor.blocks = blocks if cursor.at * self.rows_a_block < self.rows else None
        block.rows = rows
