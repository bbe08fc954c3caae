"""A bounded store for results that are costly to compute and safe to lose.

It is one SQLite file, which makes it safe to share between runs and to kill at any moment. Nothing
that goes wrong with it stops a job: a damaged entry is a miss, a damaged file is replaced, and a
file that cannot be written is left alone, each with a warning.
"""

import hashlib
import json
import os
import sqlite3
import threading
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from ifef.core.errors import InputError
from ifef.core.progress import log
from ifef.core.storage.records import to_plain
from ifef.core.version import __version__

Result = TypeVar("Result")

FILE_NAME = "results-1.sqlite"
"""The number is the format's version, so that two releases can share a folder."""

DEFAULT_LIMIT_MB = 2000
_KEYS_A_QUERY = 500
_BYTES_BESIDES_THE_VALUE = 120
"""An entry's key, its copy in the index, and SQLite's own records."""
_WAIT_S = 30
_SCHEMA = """
    PRAGMA auto_vacuum = INCREMENTAL;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS entries (key BLOB UNIQUE, used INTEGER, crc INTEGER, value BLOB);
"""


def cache_folder() -> Path:
    """Return ``$IFEF_CACHE_DIR``, or else the user's cache folder for ifef."""
    if chosen := os.environ.get("IFEF_CACHE_DIR"):
        return Path(chosen).expanduser()
    from platformdirs import user_cache_path

    return user_cache_path("ifef", appauthor=False)


def cache_key(*parts: object) -> bytes:
    """Hash everything that a result depends on: bytes, or values with a JSON form.

    The version of ifef is always included.
    """
    plain = [{"hex": part.hex()} if isinstance(part, bytes) else to_plain(part) for part in parts]
    return hashlib.sha256(json.dumps([__version__, plain], sort_keys=True).encode()).digest()[:16]


class Cache:
    """Bytes by key, for any number of threads. With no path it stores nothing."""

    def __init__(self, path: Path | None, *, limit_bytes: int = DEFAULT_LIMIT_MB * 10**6) -> None:
        self._path, self._limit = path, limit_bytes
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._replaced = self._told_of_damage = False
        # Entries are dated by the hour, so that reading them again rarely has to write.
        self._now = int(time.time() // 3600)

    @property
    def path(self) -> Path | None:
        """The file, for as long as it is in use."""
        return self._path

    def warn_if_too_small(self, entries: int, value_bytes: int) -> None:
        """Say so if a job will push its own first results out, and so never find them again."""
        needed = entries * _BYTES_BESIDES_THE_VALUE + value_bytes
        if self._path is not None and needed > self._limit:
            log.warning(
                "The results need about %s MB, and the cache holds %s, so a repeated or resumed "
                "run will start afresh.\nRaise IFEF_CACHE_MB, or pass --no-cache.",
                f"{needed / 1e6:,.0f}",
                f"{self._limit / 1e6:,.0f}",
            )

    def get(self, keys: Iterable[bytes]) -> dict[bytes, bytes]:
        """Return the entries that are there."""
        wanted = list(keys)
        return self._attempt(lambda database: self._select(database, wanted)) or {}

    def put(self, entries: Mapping[bytes, bytes]) -> None:
        """Store entries, making room by dropping those that were used longest ago."""
        if entries:
            self._attempt(lambda database: self._insert(database, entries))

    def close(self) -> None:
        """Release the file. Later calls store nothing."""
        with self._lock:
            self._disconnect()
            self._path = None

    def _attempt(self, action: Callable[[sqlite3.Connection], Result]) -> Result | None:
        with self._lock:
            if self._path is None:
                return None
            try:
                if self._connection is None:
                    self._connection = _connect(self._path)
                with self._connection as database:
                    return action(database)
            except (sqlite3.Error, OSError) as error:
                self._disconnect()
                self._recover(self._path, error)
                return None

    def _recover(self, path: Path, error: Exception) -> None:
        code = getattr(error, "sqlite_errorcode", 0) & 0xFF
        damaged = code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
        if damaged and not self._replaced:
            self._replaced = True
            try:
                for suffix in ("-wal", "-shm", ""):
                    path.with_name(path.name + suffix).unlink(missing_ok=True)
            except OSError as refusal:
                error = refusal
            else:
                log.warning("The cache %s was damaged, and has been emptied.", path)
                return
        log.warning(
            "Going on without the cache %s: %s.\nSet IFEF_CACHE_DIR to a folder that you can "
            "write to, or pass --no-cache.",
            path,
            getattr(error, "strerror", None) or error,
        )
        self._path = None

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()
            self._connection = None

    def _select(self, database: sqlite3.Connection, keys: list[bytes]) -> dict[bytes, bytes]:
        found, aged = {}, []
        for start in range(0, len(keys), _KEYS_A_QUERY):
            some = keys[start : start + _KEYS_A_QUERY]
            marks = ",".join("?" * len(some))
            query = f"SELECT key, used, crc, value FROM entries WHERE key IN ({marks})"
            for key, used, crc, value in database.execute(query, some):
                if type(key) is bytes and type(value) is bytes and crc == _checksum(key, value):
                    found[key] = value
                    if used != self._now:
                        aged.append((self._now, key))
                elif not self._told_of_damage:
                    self._told_of_damage = True
                    log.warning("Computing damaged entries of the cache %s again.", self._path)
        if aged:
            database.executemany("UPDATE entries SET used = ? WHERE key = ?", aged)
        return found

    def _insert(self, database: sqlite3.Connection, entries: Mapping[bytes, bytes]) -> None:
        rows = [(key, self._now, _checksum(key, value), value) for key, value in entries.items()]
        database.executemany("INSERT OR REPLACE INTO entries VALUES (?, ?, ?, ?)", rows)
        # Dropping a quarter at a time keeps the scan for the oldest entries rare.
        while _size(database) > self._limit:
            dropped = database.execute(
                "DELETE FROM entries WHERE rowid IN (SELECT rowid FROM entries "
                "ORDER BY used, rowid LIMIT (SELECT count(*) / 4 + 1 FROM entries))"
            ).rowcount
            database.executescript("PRAGMA incremental_vacuum;")
            if not dropped:
                break


@contextmanager
def open_cache(enabled: bool = True) -> Iterator[Cache]:
    """Open the user's cache, or one that stores nothing."""
    cache = Cache(cache_folder() / FILE_NAME, limit_bytes=_limit()) if enabled else Cache(None)
    try:
        yield cache
    finally:
        cache.close()


def _limit() -> int:
    text = os.environ.get("IFEF_CACHE_MB", "").strip() or str(DEFAULT_LIMIT_MB)
    if not text.isdecimal() or int(text) < 1:
        raise InputError(
            f"IFEF_CACHE_MB is {text!r}.", "Set it to the cache's limit in megabytes, such as 500."
        )
    return int(text) * 10**6


def _connect(path: Path) -> sqlite3.Connection:
    path.parent.mkdir(parents=True, exist_ok=True)
    deadline = time.monotonic() + _WAIT_S
    while True:
        database = sqlite3.connect(path, timeout=_WAIT_S, check_same_thread=False)
        try:
            database.executescript(_SCHEMA)
            return database
        except sqlite3.Error as error:
            database.close()
            # When two runs create the file at once, SQLite refuses one without waiting.
            if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def _checksum(key: bytes, value: bytes) -> int:
    return zlib.crc32(value, zlib.crc32(key))


def _size(database: sqlite3.Connection) -> int:
    pages, page_bytes = (
        database.execute(f"PRAGMA {name}").fetchone()[0] for name in ("page_count", "page_size")
    )
    return int(pages * page_bytes)
