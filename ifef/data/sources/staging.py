"""Making a dataset's folder appear whole, by one rename, or not at all."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ifef.core.errors import InputError
from ifef.core.storage.files import writing_to


@contextmanager
def staging(folder: Path) -> Iterator[tuple[Path, Path]]:
    """Yield the folder that becomes ``folder`` if the block succeeds, and a scratch folder.

    Both lie in a hidden folder beside it. If a kill leaves that behind, the next run clears it.
    """
    from filelock import FileLock, Timeout

    target = folder.resolve()
    if os.path.ismount(target) or target == Path.cwd():
        raise InputError(
            f"{folder} is a mount point or the current folder, so it cannot be replaced in one "
            "step.",
            f"Name a new folder inside it, such as {folder / 'dataset'}.",
        )
    hidden = target.with_name(f".{target.name}.unfinished")
    with writing_to(folder):
        hidden.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(hidden / "lock").acquire(timeout=0)
        except Timeout as error:
            raise InputError(
                f"Another run is preparing {folder}.", "Wait for it, or choose another --out."
            ) from error
    staged, scratch = hidden / "dataset", hidden / "scratch"
    try:
        with lock, _fresh(staged, folder), _fresh(scratch, folder):
            yield staged, scratch
            with writing_to(folder):
                if target.exists():
                    target.rmdir()
                staged.rename(target)
    finally:
        with suppress(OSError):
            (hidden / "lock").unlink(missing_ok=True)
            hidden.rmdir()


@contextmanager
def _fresh(path: Path, folder: Path) -> Iterator[None]:
    shutil.rmtree(path, ignore_errors=True)
    with writing_to(folder):
        path.mkdir()
    try:
        yield
    finally:
        shutil.rmtree(path, ignore_errors=True)
