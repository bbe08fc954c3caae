"""Every object of a COCO annotation file."""

import posixpath
import re
from collections import Counter, defaultdict
from typing import Any

from ifef.core.errors import InputError
from ifef.core.formatting import listing
from ifef.data.datasets.layout import split_in_name
from ifef.data.datasets.locations import folder_name, join
from ifef.data.sources.boxes.annotations import Annotated, Annotations, Box, Folder, text_at
from ifef.data.sources.coco import OTHER_TASKS, parse_instances
from ifef.data.text import parse_json

ENDINGS = (".json", ".json.gz")
_USUAL = re.compile(r"(.*/)?(annotations/.*|instances[^/]*|[^/]*(coco|annotations)[^/]*)", re.I)
_MOST_TRIED = 20
"""Among more JSON files than this, such as one a photo, only those with usual names are read."""


def coco_annotations(folder: Folder) -> Annotations | None:
    """Read the file that the user named, or else the folder's one for the best split."""
    if folder.named:
        plain = parse_json(text_at(folder.named), source=folder.named)
        near = folder.named.removeprefix(folder.root).lstrip("/")
        return _read(folder, plain, folder.named, near, split_in_name(folder_name(near)))
    files = [x for x in folder.files(*ENDINGS) if not posixpath.basename(x).startswith(OTHER_TASKS)]
    files = list(filter(_USUAL.fullmatch, files)) or files * (len(files) <= _MOST_TRIED)
    for split, candidates in folder.splits(files, str):
        found = {
            file: plain for file in candidates[:_MOST_TRIED] if (plain := _parse(folder, file))
        }
        if len(found) > 1:
            raise InputError(
                f"{folder.root} has several COCO annotation files: {listing(found)}.",
                "Name one with --labels.",
            )
        for file, plain in found.items():
            return _read(folder, plain, join(folder.root, file), file, split)
    return None


def _parse(folder: Folder, file: str) -> Any:
    """Return a file's content if it holds annotations, and not results or a tool's settings."""
    text = folder.text(file)
    if not _USUAL.fullmatch(file) and '"annotations"' not in text:
        return None
    plain = parse_json(text, source=join(folder.root, file))
    return plain if isinstance(plain, dict) and plain.get("annotations") else None


def _read(folder: Folder, plain: Any, location: str, near: str, split: str | None) -> Annotations:
    file = parse_instances(plain, location)
    names = {str(each.id): each.name.strip() for each in file.categories}
    images, boxes = {str(image.id): image for image in file.images}, defaultdict(list)
    for place, each in enumerate(file.annotations):
        if min(each.bbox[2:]) < 0:
            raise InputError(
                f"In {location}, annotations.{place} has a negative width or height.",
                "Write each bbox as [left, top, width, height], in pixels.",
            )
        corners = images[str(each.image_id)].corners(each.bbox)
        marks = bool(each.ignore or each.difficult), bool(each.iscrowd)
        boxes[str(each.image_id)].append(Box(names[str(each.category_id)], corners, *marks))
    paths = [folder.photo(image.file_name, near=near, split=split) for image in file.images]
    times, photos = Counter(paths), []
    for path, (number, image) in zip(paths, images.items(), strict=True):
        # Where several entries lead to one photo, only its own path can claim it.
        own = path and (times[path] == 1 or f"/{path}".endswith(f"/{image.file_name}"))
        name = path if path and own else image.file_name
        photos.append(Annotated(name, boxes[number], (image.height, image.width), number))
    return Annotations(
        source=f"the COCO annotations in {location}", photos=photos, declared=names, split=split
    )
