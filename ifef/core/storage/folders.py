"""Replacing the files of an output folder as one step.

The folder itself cannot be swapped, since it may be a mount point or hold the user's own files.
New files are staged inside it, one rename commits them, and they are then moved into place. A
kill before that rename leaves the old files untouched. After it, the next reader or writer
finishes the move. A manifest lists what ifef wrote, and nothing else is replaced or removed.
"""

import json
import os
import shutil
import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from ifef.core.errors import InputError
from ifef.core.formatting import listing
from ifef.core.storage.files import flush, writing_to

if TYPE_CHECKING:
    from filelock import BaseFileLock

Content: TypeAlias = str | bytes | Callable[[Path], object]
"""Text, bytes, or a function that writes the file at the path it is given."""

_MANIFEST = ".ifef-files.json"
_LOCK = ".ifef-lock"
_STAGED = ".ifef-staged"
_COMMITTED = ".ifef-committed"


def check_folder(folder: Path, names: Iterable[str]) -> None:
    """Refuse, before any long work, a folder that cannot take files of these names."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.lexists(path))
    if not nearest.is_dir():
        raise InputError(
            f"Cannot write {folder}: {nearest} is not a folder.", "Choose another --out."
        )
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise InputError(f"Cannot write {folder}: {nearest} is read-only.", "Choose another --out.")
    ours = _listed(folder) | _listed(folder / _COMMITTED)
    if foreign := sorted(n for n in set(names) - ours if os.path.lexists(folder / n)):
        raise InputError(
            f"{folder} holds {listing(foreign)}, which ifef did not write there and will not "
            "replace.",
            "Move that away, or choose another --out.",
        )


def write_folder(folder: Path, files: Mapping[str, Content], *, keep_others: bool = False) -> None:
    """Put ``files`` in ``folder``, all or none. Names are plain, with no sub-folder.

    What ifef wrote there earlier is removed, unless ``keep_others`` is set.
    """
    with writing_to(folder):
        folder.mkdir(parents=True, exist_ok=True)
        with _lock(folder):
            _finish(folder)
            check_folder(folder, files)
            names = set(files) | (_listed(folder) if keep_others else set())
            manifest = json.dumps({"format": 1, "files": sorted(names)})
            staged = folder / _STAGED
            shutil.rmtree(staged, ignore_errors=True)
            try:
                _stage(staged, {**files, _MANIFEST: manifest})
                with _uninterrupted():
                    staged.rename(folder / _COMMITTED)
                    _finish(folder)
            finally:
                shutil.rmtree(staged, ignore_errors=True)


@contextmanager
def reading_folder(folder: Path) -> Iterator[Callable[[str], Path]]:
    """Hold a folder still, and yield a function from a file's name to its current path."""
    if os.access(folder, os.W_OK) and os.access(folder / _LOCK, os.W_OK):
        with _lock(folder):
            with writing_to(folder):
                _finish(folder)
            yield folder.joinpath
    else:
        # A move that was cut short cannot be finished here, so read its files where they lie.
        pending = folder / _COMMITTED
        yield lambda name: pending / name if (pending / name).exists() else folder / name


def _lock(folder: Path) -> "BaseFileLock":
    from filelock import FileLock

    return FileLock(folder / _LOCK)


def _listed(folder: Path) -> set[str]:
    """Return the names in a folder's manifest. Without a sound one, ifef owns nothing there."""
    try:
        names = json.loads((folder / _MANIFEST).read_bytes())["files"]
        return {name for name in names if Path(name).name == name and name not in ("", "..")}
    except (OSError, ValueError, LookupError, TypeError):
        return set()


def _stage(staged: Path, files: Mapping[str, Content]) -> None:
    staged.mkdir()
    for name, content in files.items():
        if callable(content):
            content(staged / name)
        else:
            (staged / name).write_bytes(content.encode() if isinstance(content, str) else content)
        flush(staged / name)


def _finish(folder: Path) -> None:
    """Move committed files into place. It is safe to repeat after a kill at any point."""
    committed = folder / _COMMITTED
    if not committed.exists():
        return
    if (committed / _MANIFEST).exists():
        arriving = {path.name for path in committed.iterdir()} - {_MANIFEST}
        # Old files go first, so that a reader who takes no lock never sees old beside new.
        for name in (_listed(folder) - _listed(committed)) | arriving:
            (folder / name).unlink(missing_ok=True)
        for name in [*sorted(arriving), _MANIFEST]:
            (committed / name).replace(folder / name)
    committed.rmdir()


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Put off Ctrl-C and a polite kill until the block ends."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    caught: list[int] = []
    handlers = {
        number: signal.signal(number, lambda received, _: caught.append(received))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if caught:
            signal.raise_signal(caught[0])
