"""An output folder holds one whole set of files, whatever happens to its writer."""

import errno
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from ifef.core.errors import InputError, UnavailableError
from ifef.core.storage.files import write_file
from ifef.core.storage.folders import reading_folder, write_folder

OLD = {"a": "old", "b": "old", "gone": "old"}
NEW = {"a": "new", "b": "new", "c": "new"}

# Signals itself just before its nth change to the file system.
WRITER = f"""
import os, signal, sys, filelock
from pathlib import Path
from ifef.core.storage.folders import write_folder

# A shell starts its background jobs with SIGINT ignored.
signal.signal(signal.SIGINT, signal.default_int_handler)
left, number = int(sys.argv[2]), int(sys.argv[3])

def strike(event, arguments):
    global left
    if event in ("os.rename", "os.remove", "os.rmdir", "os.mkdir"):
        left -= 1
        if left == 0:
            os.kill(os.getpid(), number)

sys.addaudithook(strike)
write_folder(Path(sys.argv[1]), {NEW!r})
"""


def visible(folder):
    return {path.name: path.read_text() for path in folder.iterdir() if path.name[0] != "."}


def contents(folder):
    with reading_folder(folder):
        return visible(folder)


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_a_signal_at_any_step_leaves_the_old_files_or_the_new(tmp_path, number):
    outcomes = []
    for step in range(1, 40):
        folder = tmp_path / str(step)
        write_folder(folder, OLD)
        (folder / "mine").write_text("mine")
        command = [sys.executable, "-c", WRITER, folder, str(step), str(int(number))]
        if subprocess.run(command, capture_output=True).returncode == 0:
            break
        assert len(set(visible(folder).values()) - {"mine"}) <= 1, "old and new lie side by side"
        outcomes.append(contents(folder))
        write_folder(folder, {"z": "last"})
        assert visible(folder) == {"z": "last", "mine": "mine"}

    whole = [{**files, "mine": "mine"} for files in (OLD, NEW)]
    assert all(outcome in whole for outcome in outcomes)
    assert all(each in outcomes for each in whole)


def test_writers_that_race_never_mix_their_files(tmp_path):
    def write_and_read(run):
        write_folder(tmp_path, dict.fromkeys("abcdef", str(run)))
        return contents(tmp_path)

    with ThreadPoolExecutor(4) as pool:
        seen = list(pool.map(write_and_read, range(12)))

    assert all(len(files) == 6 and len(set(files.values())) == 1 for files in seen)


def test_a_full_disk_keeps_the_old_files_and_frees_what_was_staged(tmp_path):
    def no_room(path):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "full")

    write_folder(tmp_path, OLD)
    with pytest.raises(UnavailableError, match="No space left"):
        write_folder(tmp_path, {"a": "new", "b": no_room})

    assert contents(tmp_path) == OLD
    assert not any(path.is_dir() for path in tmp_path.iterdir())


def test_a_file_of_the_users_with_one_of_our_names_is_never_replaced(tmp_path):
    (tmp_path / "a").write_text("mine")

    with pytest.raises(InputError, match="ifef did not write"):
        write_folder(tmp_path, NEW)

    assert visible(tmp_path) == {"a": "mine"}


def test_a_manifest_cannot_make_ifef_remove_files_outside_its_folder(tmp_path):
    write_folder(tmp_path / "out", {})
    (tmp_path / "mine").write_text("mine")
    (tmp_path / "out/.ifef-files.json").write_text('{"format": 1, "files": ["../mine"]}')

    write_folder(tmp_path / "out", NEW)

    assert (tmp_path / "mine").read_text() == "mine"


def test_an_unwritable_folder_is_bad_input(tmp_path, monkeypatch):
    # Permissions do not bind root, so stand in for the system's answer.
    monkeypatch.setattr(os, "access", lambda *_: False)

    with pytest.raises(InputError, match="read-only"):
        write_folder(tmp_path, NEW)


def test_a_single_file_survives_a_failed_replacement(tmp_path):
    write_file(tmp_path / "a", "old")

    with pytest.raises(UnicodeEncodeError):
        write_file(tmp_path / "a", "\ud800")

    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
