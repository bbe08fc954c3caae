"""Where the files of Open Images V7 are: on its servers, or in a local copy."""

import re
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ifef.core.errors import InputError
from ifef.core.progress import log, track
from ifef.core.storage.cache import cache_folder
from ifef.core.storage.files import writing_to
from ifef.data.images.decode import UnreadableImageError, read_image_bytes
from ifef.data.sources.catalogue import Request, find_files
from ifef.data.sources.download import NotOnServerError, download

TABLE_HOST = "https://storage.googleapis.com"
PHOTO_HOST = "https://s3.amazonaws.com"

# V7 added no boxes, so it serves the files of earlier versions.
CLASSES = "openimages/v7/oidv7-class-descriptions-boxable.csv"
HIERARCHY = "openimages/2018_04/bbox_labels_600_hierarchy.json"
SUBSETS = {
    "validation": (
        "openimages/v5/validation-annotations-bbox.csv",
        "openimages/2018_04/validation/validation-images-with-rotation.csv",
    ),
    "test": (
        "openimages/v5/test-annotations-bbox.csv",
        "openimages/2018_04/test/test-images-with-rotation.csv",
    ),
    "train": (
        "openimages/v6/oidv6-train-annotations-bbox.csv",
        "openimages/2018_04/train/train-images-boxable-with-rotation.csv",
    ),
}
"""The table of boxes, and the table of rotations and authors."""

_BOXES = re.compile(r"(?:oidv\d-)?(.+)-annotations-bbox\.csv")
_MEGABYTE = 10**6


@dataclass(frozen=True)
class Subset:
    """The tables of one subset, and a reader of its photos by identifier."""

    name: str
    boxes: Path
    details: Path | None
    read: Callable[[str], bytes]
    held: Container[str] | None = None
    """The photos of a local copy, whose tables usually list many more."""


@dataclass(frozen=True)
class Copy:
    """The files of a copy. Subsets come last, so that a misspelt class costs no large download."""

    classes: Path
    hierarchy: Path | None
    subsets: Callable[[], list[Subset]]


def download_folder() -> Path:
    """Return where downloads are kept. It is itself a local copy."""
    return cache_folder() / "open-images"


@contextmanager
def sole_downloader() -> Iterator[None]:
    """Wait until no other run is downloading, since two would append to the same files."""
    from filelock import FileLock, Timeout

    with writing_to(download_folder()):
        download_folder().mkdir(parents=True, exist_ok=True)
        lock = FileLock(download_folder() / ".lock")
        try:
            held = lock.acquire(timeout=0)
        except Timeout:
            log.info("Waiting for another run that is downloading Open Images.")
            held = lock.acquire()
    with held:
        yield


def remote_copy(request: Request) -> Copy:
    """Download the tables that are not here yet. A photo is fetched when it is first read."""
    mirror, folder = request.mirror and request.mirror.rstrip("/"), download_folder()
    if mirror is not None and not re.fullmatch(
        r"https?://[\w.\[\]:-]+(/[!-~]*)?", mirror, re.ASCII
    ):
        raise InputError(f"--mirror {mirror} is no HTTP URL.", "Start it with https:// or http://.")
    names = request.choose_subsets(SUBSETS)
    log.info("Downloads are kept in %s, which you may delete afterwards.", folder)

    def table(name: str) -> Path:
        with track(f"Downloading {Path(name).name}, MB") as advance:
            shown = 0

            def report(held: int, total: int | None) -> None:
                nonlocal shown
                size = f"of {total // _MEGABYTE:,}" if total else ""
                advance(held // _MEGABYTE - shown, status=size)
                shown = held // _MEGABYTE

            return download(
                f"{mirror or TABLE_HOST}/{name}", folder / Path(name).name, report=report
            )

    def subset(name: str) -> Subset:
        def read(identifier: str) -> bytes:
            if not re.fullmatch(r"[0-9a-f]{16}", identifier):
                raise UnreadableImageError("its ImageID is not 16 hexadecimal digits")
            file = f"{name}/{identifier}.jpg"
            try:
                url = f"{mirror or PHOTO_HOST}/open-images-dataset/{file}"
                return read_image_bytes(download(url, folder / file))
            except NotOnServerError as error:
                raise UnreadableImageError("the server does not have it") from error

        boxes, details = map(table, SUBSETS[name])
        return Subset(name, boxes, details, read)

    return Copy(table(CLASSES), table(HIERARCHY), lambda: [subset(name) for name in names])


def local_copy(request: Request) -> Copy:
    """Find the files under their official names, or as FiftyOne lays them out."""
    root = request.path()
    files = find_files(root, "")
    tables = [path for path in files if path.suffix in (".csv", ".json")]
    photos = {path.stem: path for path in files if path.suffix.lower() == ".jpg"}

    def find(pattern: str, within: Path = root) -> Path | None:
        found = (p for p in tables if re.fullmatch(pattern, p.name) and p.is_relative_to(within))
        return next(found, None)

    def read(identifier: str) -> bytes:
        return read_image_bytes(photos[identifier])

    subsets: dict[str, Subset] = {}
    for path in tables:
        if official := _BOXES.fullmatch(path.name):
            name = official[1]
            details = find(rf"(oidv\d-)?{re.escape(name)}-image.*rotation\.csv")
        elif path.name == "detections.csv":
            name = path.resolve().parent.parent.name
            details = find(r"image_ids\.csv", path.parent.parent)
        else:
            continue
        subsets[name] = Subset(name, path, details, read, held=photos.keys())
    classes = find(r".*class-descriptions.*\.csv|classes\.csv")
    if classes is None or not subsets or not photos:
        raise InputError(
            f"{root} is not a copy of Open Images.",
            f"It needs {Path(CLASSES).name} (or classes.csv)"
            ", validation-annotations-bbox.csv or the like (or detections.csv), and the photos.",
        )
    chosen = [subsets[name] for name in request.choose_subsets(subsets)]
    return Copy(classes, find(r".*hierarchy\.json"), lambda: chosen)
