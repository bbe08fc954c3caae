"""The cache keeps what it is given, within its limit, and never stops a job."""

import os
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from ifef.core.errors import InputError
from ifef.core.storage.cache import Cache, cache_key, open_cache


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new" / "cache.sqlite"


def test_entries_outlive_the_run(path):
    entries = {str(number).encode(): os.urandom(number) for number in range(1200)}
    with closing(Cache(path)) as cache:
        cache.put(entries)

    with closing(Cache(path)) as cache:
        assert cache.get([*entries, b"absent"]) == entries


def test_keys_tell_their_parts_apart():
    parts = [("a", "b"), ("ab",), (b"a", "b"), (["a", "b"],), (1,), ("1",), (None,)]

    assert len({cache_key(*each) for each in parts}) == len(parts)
    assert cache_key({"a": 1, "b": 2}) == cache_key({"b": 2, "a": 1})


def test_the_file_stays_within_its_limit_and_keeps_what_was_used_last(path, monkeypatch):
    with closing(Cache(path)) as cache:
        cache.put({b"read again": b"x"} | {b"old %d" % n: bytes(1000) for n in range(300)})
    later = time.time() + 7200
    monkeypatch.setattr(time, "time", lambda: later)
    with closing(Cache(path, limit_bytes=500_000)) as cache:
        cache.get([b"read again"])
        for number in range(200):
            cache.put({b"new %d" % number: bytes(1000)})
        kept = cache.get([b"read again", b"old 0", b"new 0", b"new 199"])

    assert set(kept) == {b"read again", b"new 0", b"new 199"}
    assert path.stat().st_size <= 500_000


def test_an_entry_larger_than_the_limit_is_dropped(path):
    with closing(Cache(path, limit_bytes=1)) as cache:
        cache.put({b"key": bytes(100_000)})

        assert cache.get([b"key"]) == {}


def test_a_changed_value_is_a_miss(path, caplog):
    with closing(Cache(path)) as cache:
        cache.put({b"one": b"the first value", b"two": b"the second value"})
    path.write_bytes(path.read_bytes().replace(b"the first", b"the worst"))

    with closing(Cache(path)) as cache:
        assert cache.get([b"one", b"two"]) == {b"two": b"the second value"}
    assert "damaged" in caplog.text


@pytest.mark.parametrize("damage", ["overwritten", "cut short", "other table"])
def test_a_damaged_file_is_replaced(path, caplog, damage):
    with closing(Cache(path)) as cache:
        cache.put({b"%d" % number: bytes(999) for number in range(99)})
    if damage == "other table":
        with closing(sqlite3.connect(path)) as database:
            database.executescript("ALTER TABLE entries RENAME COLUMN crc TO other")
    else:
        path.write_bytes(b"junk" * 999 if damage == "overwritten" else path.read_bytes()[:9000])

    with closing(Cache(path)) as cache:
        assert cache.get([b"98"]) == {}
        cache.put({b"key": b"value"})
        assert cache.get([b"key"]) == {b"key": b"value"}
    assert "has been emptied" in caplog.text


def test_a_folder_that_cannot_be_made_costs_one_warning(tmp_path, caplog):
    (tmp_path / "file").touch()

    with closing(Cache(tmp_path / "file" / "cache.sqlite")) as cache:
        cache.put({b"key": b"value"})
        assert cache.get([b"key"]) == {}
    assert caplog.text.count("Going on without the cache") == 1


def test_runs_that_start_together_share_the_file(path, caplog):
    def run(number):
        with closing(Cache(path)) as cache:
            for step in range(20):
                cache.put({b"%d %d" % (number, step): b"value"})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, range(4)))

    with closing(Cache(path)) as cache:
        assert len(cache.get(b"%d %d" % (n, step) for n in range(4) for step in range(20))) == 80
    assert not caplog.text


def test_the_environment_sets_the_place_and_the_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("IFEF_CACHE_DIR", str(tmp_path))
    with open_cache(False) as cache:
        cache.put({b"key": b"value"})
    assert not list(tmp_path.iterdir())

    with open_cache() as cache:
        cache.put({b"key": b"value"})
    assert list(tmp_path.iterdir())

    monkeypatch.setenv("IFEF_CACHE_MB", "2GB")
    with pytest.raises(InputError, match="IFEF_CACHE_MB"), open_cache():
        pass
