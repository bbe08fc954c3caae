"""Which of the files among and beside the images may be tables about them."""

import posixpath
import re
from contextlib import suppress

from ifef.core.errors import InputError
from ifef.data.datasets.layout import (
    METADATA_FILES,
    has_image_suffix,
    is_coco_file,
    split_in_name,
    suffix,
)
from ifef.data.datasets.locations import Listing, folder_name, join, list_folder

_TABLE = re.compile(
    r".*\.(csv|tsv|jsonl|parquet|xlsx?|ods|txt|json|ndjson|manifest|lst)(\.gz)?", re.IGNORECASE
)
_PROSE = re.compile(
    r"(readme|licen[cs]e|notice|citation|attribution|prepare\.json).*", re.IGNORECASE
)
_MOST_TABLES = 40
"""Only so many files, the nearest to the top, are tried as tables that nobody named."""
_TABLE_FOLDER = re.compile("anno|label|meta|split|list|eval", re.IGNORECASE)
_PARTITION = re.compile(r".*(partition|split)s?\.(txt|csv|tsv|json)", re.IGNORECASE)


def is_metadata(path: str) -> bool:
    """Whether a table has the name that Hugging Face gives it."""
    return folder_name(path).lower() in METADATA_FILES


def listed_split(path: str) -> str | None:
    """Return the split whose images a table lists, by its name."""
    return split_in_name(folder_name(path))


def is_partition(path: str) -> bool:
    """Whether a table's name says that it gives each image's split."""
    return _PARTITION.fullmatch(folder_name(path)) is not None and (
        not listed_split(path) or "eval_partition" in path
    )


def table_files(location: str, root: str, found: Listing, *, top_only: bool) -> dict[str, str]:
    """Return the files that may be label tables: each one's path from ``location``, and its place.

    With ``top_only``, these are the metadata, the lists of splits and the spreadsheets beside the
    folders.
    """
    places = {x: join(location, x) for x in found.files if _TABLE.fullmatch(x)}
    if root != location:
        places |= {f"../{x}": join(root, x) for x in _beside(root) if _TABLE.fullmatch(x)}
    images = filter(has_image_suffix, found.files if places else ())
    stems = set(map(_stem, images))
    metadata, others = [], []
    for path in sorted(places, key=lambda path: path.count("/")):
        name, loose = folder_name(path), suffix(path) in ("txt", "json")
        telling = "metadata" in name.lower() or listed_split(path) or is_partition(path)
        if "imagesets/" in path.lower():
            continue  # VOC's lists say which objects a photo has.
        if is_metadata(path):
            metadata.append(path)
        elif top_only and (loose or _is_among_images(path)) and not telling:
            continue
        # One image's annotation is no table, and COCO's is too large to try.
        elif not _PROSE.fullmatch(name) and not (
            loose and (is_coco_file(path) or _stem(path) in stems)
        ):
            others.append(path)
    return {path: places[path] for path in (*metadata, *others[:_MOST_TABLES])}


def _beside(root: str) -> list[str]:
    files: list[str] = []
    # The user may have access to the images' folder alone.
    with suppress(InputError):
        above = list_folder(root, deep=False)
        files += above.files
        for folder in filter(_TABLE_FOLDER.match, above.folders):
            files += (f"{folder}/{x}" for x in list_folder(join(root, folder), deep=False).files)
    return files


def _is_among_images(path: str) -> bool:
    folder, slash, _ = path.removeprefix("../").partition("/")
    return bool(slash) and not _TABLE_FOLDER.match(folder)


def _stem(path: str) -> str:
    return posixpath.splitext(path)[0].rpartition("/")[2]
