"""COCO: one JSON file of instances a subset, as the dataset and most labelling tools write it."""

import math
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from ifef.core.arrays import Bools
from ifef.core.errors import InputError
from ifef.core.storage.records import from_plain
from ifef.data.images.decode import UnreadableImageError
from ifef.data.limits import MAX_PIXELS, MAX_TABLE_BYTES
from ifef.data.sources.catalogue import (
    Catalogue,
    Objects,
    Original,
    Request,
    find_files,
    read_photo,
)
from ifef.data.text import decode_text, parse_json, read_payload

_REMEDY = "Give COCO instance annotations, with images, annotations and categories."
OTHER_TASKS = ("captions_", "person_keypoints_", "image_info_", "panoptic_", "stuff_")


@dataclass(frozen=True)
class _Image:
    id: int | str
    file_name: str
    height: int
    width: int

    def corners(self, bbox: tuple[float, float, float, float]) -> list[float]:
        x, y, w, h = bbox
        return [x / self.width, y / self.height, (x + w) / self.width, (y + h) / self.height]


@dataclass(frozen=True)
class _Annotation:
    image_id: int | str
    category_id: int | str
    bbox: tuple[float, float, float, float]
    iscrowd: bool | None = False
    segmentation: Any = None
    ignore: bool | None = False
    difficult: bool | None = False


@dataclass(frozen=True)
class _Category:
    id: int | str
    name: str


@dataclass(frozen=True)
class Instances:
    """The content of an annotation file."""

    images: list[_Image]
    annotations: list[_Annotation]
    categories: list[_Category]


def read_coco(request: Request) -> Catalogue:
    """Read one annotation file, or all of a folder's. A subset is a name such as ``val2017``."""
    source = request.path()
    paths = [source] if source.is_file() else _annotation_files(source)
    subsets = request.choose_subsets(map(_subset, paths))
    files = {path: _read(path) for path in paths if _subset(path) in subsets}
    images = [(path, image) for path, file in files.items() for image in file.images]
    photo_of = {(path, str(image.id)): photo for photo, (path, image) in enumerate(images)}
    name_of = {(p, str(c.id)): c.name.strip() for p, f in files.items() for c in f.categories}
    found = [
        (photo_of[path, str(each.image_id)], name_of[path, str(each.category_id)], each)
        for path, file in files.items()
        for each in file.annotations
    ]
    classes, joins = request.choose_classes(name for _, name, _ in found)
    rows, outlines = [], defaultdict(list)
    for photo, name, each in found:
        if name in joins:
            rows.append((photo, joins[name], images[photo][1].corners(each.bbox), not each.iscrowd))
            outlines[photo, joins[name]].append(each.segmentation)

    def fetch(photo: int, label: int) -> Original:
        path, image = images[photo]
        payload = read_photo(_photo_folders(path), [image.file_name])
        size = (image.height, image.width)
        return Original(payload, size, _mask(outlines[photo, label], size))

    photos = [image.file_name for _, image in images]
    return Catalogue(classes=classes, photos=photos, objects=Objects.of(rows), fetch=fetch)


def _annotation_files(folder: Path) -> list[Path]:
    paths = [p for p in find_files(folder, ".json") if not p.name.startswith(OTHER_TASKS)]
    usual = [p for p in paths if p.name.startswith("instances") or p.name.endswith(".coco.json")]
    if not paths:
        raise InputError(f"{folder} holds no JSON file of instances.", f"{_REMEDY}")
    return usual or paths


def _subset(path: Path) -> str:
    if path.stem.startswith("instances_") or path.parent.name == "annotations":
        return path.stem.removeprefix("instances_")
    return path.resolve().parent.name


def _photo_folders(path: Path) -> list[Path]:
    here = path.absolute().parent
    homes = [here.parent, here] if here.name == "annotations" else [here]
    names = (_subset(path), f"images/{_subset(path)}", "images", "data", "")
    return [home / name for home in homes for name in names]


def _read(path: Path) -> Instances:
    text, _ = decode_text(read_payload(path, limit=MAX_TABLE_BYTES), source=path)
    return parse_instances(parse_json(text, source=path), path)


def parse_instances(plain: Any, path: object) -> Instances:
    """Check parsed JSON, in which every annotation must have a listed image and category."""
    file = from_plain(Instances, plain, source=path, remedy=_REMEDY)
    for kind, entries in (("images", file.images), ("categories", file.categories)):
        if len({str(each.id) for each in entries}) < len(entries):
            raise InputError(f"Two {kind} in {path} share an id.", "Export the annotations again.")
    if not all(category.name.strip() for category in file.categories):
        raise InputError(f"A category in {path} has no name.", "Give it one.")
    for image in file.images:
        if min(image.height, image.width) < 1 or image.height * image.width > MAX_PIXELS:
            raise InputError(
                f"{path} says that {image.file_name} is {image.width}x{image.height}.",
                "Give each image's real width and height.",
            )
    images, categories = ({str(x.id) for x in each} for each in (file.images, file.categories))
    for place, each in enumerate(file.annotations):
        listed = str(each.image_id) in images and str(each.category_id) in categories
        if not listed or not math.isfinite(sum(each.bbox)):
            raise InputError(
                f"In {path}, annotations.{place} has an image_id or a category_id that is not "
                "listed, or a bbox that is not finite.",
                "Export the annotations again.",
            )
    return file


def _mask(outlines: list[Any], size: tuple[int, int]) -> Bools | None:
    """Return the union of the outlines, unless an object has none."""
    if not all(outlines):
        return None
    try:
        return np.asarray(np.any([draw_outline(each, size) for each in outlines], axis=0))
    except (ValueError, TypeError, LookupError, OverflowError, cv2.error) as error:
        raise UnreadableImageError(
            "its segmentation is neither polygons nor run lengths"
        ) from error


def draw_outline(outline: Any, size: tuple[int, int]) -> Bools:
    """Return a (height, width) mask from polygons, or from run lengths down the columns.

    >>> draw_outline({"size": [2, 3], "counts": [1, 3, 2]}, (2, 3)).astype(int).tolist()
    [[0, 1, 0], [1, 1, 0]]
    """
    if isinstance(outline, dict):
        counts = outline["counts"]
        runs = _unpack_runs(counts) if isinstance(counts, str) else counts
        if sum(runs) != size[0] * size[1] or min(runs) < 0:
            raise ValueError("the runs do not fill the image")
        return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(size[::-1]).T
    mask = np.zeros(size, dtype=np.uint8)
    for polygon in filter(len, outline):
        # COCO puts whole numbers at the corners of pixels, and OpenCV at their centres.
        corners = np.clip(np.reshape(polygon, (-1, 2)) - 0.5, -size[0] - size[1], 2 * max(size))
        cv2.fillPoly(mask, [np.rint(corners * 16).astype(np.int32)], (1,), shift=4)
    return mask.astype(bool)


def _unpack_runs(text: str) -> list[int]:
    """Decode signed numbers of five bits a letter. From the fourth on, they are differences."""
    runs: list[int] = []
    value = bits = 0
    for letter in text:
        more, digit = divmod(ord(letter) - ord("0"), 32)
        value, bits = value | digit << bits, bits + 5
        if not more:
            value -= (digit >= 16) << bits
            runs.append(value + (runs[-2] if len(runs) > 2 else 0))
            value = bits = 0
    return runs
