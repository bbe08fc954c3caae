"""Listing and reading a dataset's files, on a local disk or behind an fsspec URL."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ifef.core.errors import IfefError, InputError, UnavailableError
from ifef.data.images.decode import UnreadableImageError, check_file_size, read_image_bytes
from ifef.data.limits import MAX_FOLDER_DEPTH, MAX_IMAGES

_URL = re.compile(r"([a-z][a-z0-9+]+::)*[a-z][a-z0-9+]+://", re.IGNORECASE)
_S3 = re.compile(r"s3a?://(?!.*::)", re.IGNORECASE)
_CLUTTER = {
    *("__macosx", "__pycache__", "thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r"),
    *("@eadir", "$recycle.bin", "system volume information", "lost+found"),
}


@dataclass
class Listing:
    """What lies under a folder, by paths relative to it, with forward slashes."""

    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    lost: dict[str, str] = field(default_factory=dict)
    """Entries that cannot be read, with the reason."""


def is_url(location: str) -> bool:
    """Whether a location is for fsspec."""
    return _URL.match(location) is not None


def tidy(location: str | Path) -> str:
    """Return a location as text, with no slash at its end and with ``~`` expanded."""
    text = str(location)
    if isinstance(location, Path):
        # Path folds a URL's two slashes into one.
        text = text if location.exists() else re.sub(r"^([a-z][a-z0-9+]+):/", r"\1://", text)
    if is_url(text):
        return text if text.endswith("://") else text.rstrip("/")
    return str(Path(os.path.expanduser(text)))  # noqa: PTH111 - Path raises for an unknown user


def join(location: str, relative: str) -> str:
    """Return the location of something inside a folder."""
    # In a chain such as zip://test::photos.zip, the first part holds the inner path.
    inner, chain, outer = location.partition("::") if is_url(location) else (location, "", "")
    return f"{inner if inner.endswith('/') else inner + '/'}{relative}{chain}{outer}"


def folder_name(location: str) -> str:
    """Return the last part of a location, or of the inner path of a chain.

    >>> folder_name("zip://photos/test::all.zip")
    'test'
    """
    return location.partition("::")[0].rpartition("/")[2]


def parent(location: str) -> str:
    """Return the folder that holds a location.

    >>> parent("s3://bucket/photos/test"), parent("zip://test::all.zip"), parent("test")
    ('s3://bucket/photos', 'zip://::all.zip', '.')
    """
    if not is_url(location):
        return str(Path(location).parent)
    inner, chain, outer = location.partition("::")
    scheme, _, path = inner.partition("://")
    return (
        f"{scheme}://{path.rpartition('/')[0]}{chain}{outer}" if chain or "/" in path else location
    )


def absolute(location: str) -> str:
    """Return a location that means the same in any working folder."""
    return location if is_url(location) else str(Path(location).absolute())


def is_file(location: str) -> bool:
    """Whether there is a file at a location."""
    if not is_url(location):
        return os.path.isfile(location)  # noqa: PTH113 - Path raises for a name that is too long
    with _reaching(location):
        system, path = _file_system(location)
        return bool(system.isfile(path))


def is_clutter(name: str) -> bool:
    """Whether an operating system or a tool, not the user, put this name in a folder."""
    return name.startswith((".", "~$")) or name.lower() in _CLUTTER or ":Zone.Identifier" in name


def list_folder(location: str, *, deep: bool) -> Listing:
    """List a folder, or all that is under it, following links and leaving out clutter."""
    listing = Listing()
    if is_url(location):
        _list_remote(location, deep, listing)
    elif not os.path.isdir(location):  # noqa: PTH112 - Path raises for a name that is too long
        there = is_file(location)
        archive = location.lower().endswith((".zip", ".gz", ".7z"))
        raise InputError(
            f"{location} is a file, not a folder." if there else f"{location} does not exist.",
            ("Unpack it, and name" if there and archive else "Name")
            + " a folder that holds one folder of images for each class.",
        )
    else:
        _list_local(location, "", (), deep, listing)
    _check_count(listing, location)
    listing.files.sort()
    listing.folders.sort()
    return listing


def read_file(location: str, relative: str) -> bytes:
    """Return one file's bytes, or raise ``UnreadableImageError``. Any thread may call it."""
    if not is_url(location):
        return read_image_bytes(join(location, relative))
    with _reaching(location):
        system, root = _file_system(location)
        try:
            # Opening a file would cost a second request, and cat() would expand wildcards.
            payload: bytes = system.cat_file(f"{root}/{relative}" if root else relative)
        except FileNotFoundError as error:
            reason = "cannot be read (No such file or directory)"
            raise UnreadableImageError(reason, join(location, relative)) from error
    check_file_size(len(payload), join(location, relative))
    return payload


def file_size(url: str) -> int:
    """Return the size of a file in a store."""
    with _reaching(url):
        system, path = _file_system(url)
        return int(system.size(path))


def read_range(location: str, start: int, size: int) -> bytes:
    """Return part of a file, in one request. Any thread may call it."""
    if is_url(location):
        with _reaching(location):
            system, path = _file_system(location)
            return bytes(system.cat_file(path, start=start, end=start + size))
    try:
        with open(location, "rb") as file:  # noqa: PTH123
            file.seek(start)
            return file.read(size)
    except OSError as error:
        raise UnreadableImageError(f"cannot be read ({error.strerror})", location) from error


def _list_local(
    folder: str, prefix: str, above: tuple[tuple[int, int], ...], deep: bool, listing: Listing
) -> None:
    if len(above) > MAX_FOLDER_DEPTH:
        raise InputError(
            f"{folder} lies more than {MAX_FOLDER_DEPTH} folders deep, which is the limit.",
            "Move the images nearer to their class's folder.",
        )
    try:
        status = os.stat(folder)  # noqa: PTH116
        with os.scandir(folder) as scan:
            entries = [entry for entry in scan if not is_clutter(entry.name)]
    except OSError as error:
        # How many images it hides is unknown, so it cannot be counted as skipped.
        raise InputError(
            f"Cannot list {folder}: {error.strerror}.", "Make it readable, or move it away."
        ) from error
    _check_count(listing, folder)
    above = (*above, (status.st_dev, status.st_ino))
    for entry in entries:
        path = prefix + entry.name
        try:
            if entry.is_file():
                listing.files.append(path)
            elif not entry.is_dir():
                listing.lost[path] = "a broken link" if entry.is_symlink() else "not a regular file"
            elif not (entry.is_symlink() and _leads_back(entry, folder, above)):
                listing.folders.append(path)
                if deep:
                    _list_local(entry.path, f"{path}/", above, deep, listing)
        except OSError as error:
            listing.lost[path] = f"cannot be read ({error.strerror})"


def _check_count(listing: Listing, folder: str) -> None:
    if len(listing.files) > MAX_IMAGES:
        raise InputError(
            f"With {folder}, the dataset has more than {MAX_IMAGES:,} files, which is the limit.",
            "Name a folder that holds a part of it.",
        )


def _leads_back(link: os.DirEntry[str], folder: str, above: tuple[tuple[int, int], ...]) -> bool:
    """Whether a link points at a folder that holds it, whose files would then count again."""
    status = link.stat()
    if (status.st_dev, status.st_ino) in above:
        return True
    return Path(folder).resolve().is_relative_to(Path(link.path).resolve())


def _list_remote(location: str, deep: bool, listing: Listing) -> None:
    with _reaching(location):
        system, root = _file_system(location)
        system.invalidate_cache(root)
        try:
            found = system.find(root, maxdepth=None if deep else 1, withdirs=True, detail=True)
        except FileNotFoundError:
            found = {}
    for name, about in found.items():
        path = name.strip("/").removeprefix(root.strip("/")).strip("/")
        if path and not any(map(is_clutter, path.split("/"))):
            is_folder = about["type"] == "directory" or name.endswith("/")
            (listing.folders if is_folder else listing.files).append(path)
    if not listing.files and not listing.folders:
        raise InputError(
            f"There is nothing at {location}.", "Check the URL, and your access to it."
        )


def _file_system(location: str) -> tuple[Any, str]:
    from fsspec.config import conf
    from fsspec.core import url_to_fs

    options = {}
    if _S3.match(location):
        # botocore's pool has ten connections, and s3fs asks for a size unless it reads in one go.
        own = conf.get("s3", {}).get("config_kwargs", {})
        options = {"config_kwargs": {"max_pool_connections": 128, **own}, "max_concurrency": 1}
    try:
        system, root = url_to_fs(location, **options)
    except ImportError as error:
        raise UnavailableError(
            f"Reading {location} needs a package that is not installed: {error}.",
            "Install it with pip. The s3 extra includes s3fs.",
        ) from error
    except ValueError as error:
        raise InputError(f"Cannot open {location}: {error}.", "Check the URL.") from error
    return system, root.rstrip("/")


@contextmanager
def _reaching(location: str) -> Iterator[None]:
    """A store that fails stops the run. Skipping its files would look like an audit."""
    try:
        yield
    except IfefError:
        raise
    except (PermissionError, FileNotFoundError) as error:
        raise InputError(
            f"Cannot read {location}: {error}.", "Check the URL, and your access to it."
        ) from error
    except Exception as error:  # Each fsspec back end raises its own client's types.
        raise UnavailableError(
            f"Cannot reach {location}: {error}.", "Check the connection and the store's settings."
        ) from error
