"""Writing one file so that a failure leaves the old one whole."""

import errno
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ifef.core.errors import InputError, UnavailableError

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def writing_to(place: Path) -> Iterator[None]:
    """Turn the operating system's refusal to write at ``place`` into an error with a remedy."""
    try:
        yield
    except OSError as error:
        cause = f"Cannot write {place}: {os.strerror(error.errno) if error.errno else error}."
        if error.errno in _NO_ROOM:
            raise UnavailableError(f"{cause}", "Free some space, or write elsewhere.") from error
        raise InputError(f"{cause}", "Choose a place that you can write to.") from error


def flush(path: Path) -> None:
    """Wait until a file's content is on the disk, which is when a full disk may first show."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes the place of ``path`` only if the block succeeds."""
    scratch = path.with_name(f".{path.stem}.{secrets.token_hex(4)}{path.suffix}")
    with writing_to(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            flush(scratch)
            scratch.replace(path)
        finally:
            scratch.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    """Write text as UTF-8, or bytes, all at once or not at all."""
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)
