"""PASCAL VOC: an XML file a photo, as the challenge, LabelImg and CVAT write them."""

import math
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from ifef.core.arrays import Bools, Ints
from ifef.core.errors import InputError, cause_of
from ifef.core.evidence.evidence import Skipped
from ifef.core.progress import track
from ifef.data.images.decode import UnreadableImageError, decode_image, read_image_bytes
from ifef.data.sources.catalogue import (
    Catalogue,
    Objects,
    Original,
    Request,
    find_files,
    read_photo,
)
from ifef.data.text import read_text

VOC_CLASSES = (
    *("background", "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair"),
    *("cow", "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa"),
    *("train", "tvmonitor"),
)
"""In the order of the colours in the challenge's masks."""
_ENDINGS = (".jpg", ".jpeg", ".png", ".JPG", ".JPEG", ".PNG")


@dataclass(frozen=True)
class Annotation:
    """One XML file. An object is a name, corners in 0-1, and whether it is not difficult."""

    path: Path
    file_name: str
    size: tuple[float, float]
    objects: list[tuple[str, list[float], bool]]


def read_voc(request: Request) -> Catalogue:
    """Read every XML file under the source. A subset is a folder such as ``VOC2007``."""
    source = request.path()
    paths = find_files(source, ".xml")
    if not paths:
        raise InputError(
            f"{source} holds no XML annotations.",
            "Name the folder with Annotations and JPEGImages.",
        )
    subsets = request.choose_subsets(_home(path).resolve().name for path in paths)
    annotations, skipped = [], []
    with track("Reading annotations", len(paths)) as advance:
        for path in paths:
            try:
                if _home(path).resolve().name in subsets:
                    annotations.append(parse_annotation(read_text(path), path))
            except (ElementTree.ParseError, ValueError, InputError) as error:
                skipped.append(Skipped(path.relative_to(source).as_posix(), cause_of(error)))
            advance()
    if not annotations:
        raise InputError(
            f"No XML file in {source} is a VOC annotation. {skipped[0].file}: {skipped[0].reason}.",
            "Mend the files, or name another format.",
        )
    classes, joins = request.choose_classes(o[0] for each in annotations for o in each.objects)
    names = frozenset(name for each in annotations for name, _, _ in each.objects)
    annotated = set(paths)
    colours = cache(lambda home: _colours(home, names))

    def fetch(photo: int, label: int) -> Original:
        path, home = annotations[photo].path, _home(annotations[photo].path)
        # Renamed files often keep a stale <filename>, so the annotation's own name comes first,
        # and a photo that has an annotation of its own is never taken for this one's.
        candidates = [path.stem + ending for ending in _ENDINGS]
        written = annotations[photo].file_name
        owner = path.parent / f"{Path(written).stem}.xml"
        if owner == path or owner not in annotated:
            candidates.append(written)
        payload = read_photo([home / "JPEGImages", home / "images", path.parent, home], candidates)
        wanted = [colour for name, colour in colours(home).items() if joins.get(name) == label]
        mask = _mask(home / "SegmentationClass" / f"{path.stem}.png", wanted)
        return Original(payload, annotations[photo].size, mask)

    masked = {_home(each.path) for each in annotations}
    unknown = [
        home for home in masked if (home / "SegmentationClass").is_dir() and not colours(home)
    ]
    return Catalogue(
        classes=classes,
        photos=[each.path.relative_to(source).as_posix() for each in annotations],
        objects=Objects.of(
            [
                (photo, joins[name], box, usable)
                for photo, each in enumerate(annotations)
                for name, box, usable in each.objects
                if name in joins
            ]
        ),
        fetch=fetch,
        skipped=tuple(skipped),
        warnings=tuple(
            f"The masks in {home} are not used: no labelmap.txt gives the classes' colours."
            for home in sorted(unknown)
        ),
    )


def _home(path: Path) -> Path:
    """Return the folder that holds an annotation's photos and masks."""
    return path.parent.parent if path.parent.name.lower() == "annotations" else path.parent


def parse_annotation(text: str, path: Path) -> Annotation:
    """Read one file, or raise ``ValueError`` or ``ElementTree.ParseError``."""
    if "<!ENTITY" in text:
        raise ValueError("it defines XML entities, which no annotation needs")
    root = ElementTree.fromstring(text.lstrip())
    if root.tag != "annotation":
        raise ValueError(f"it holds <{root.tag}>, not <annotation>")
    height, width = _number(root, "size/height"), _number(root, "size/width")
    if min(height, width) <= 0:
        raise ValueError("its <size> is 0")
    objects = []
    for each in root.findall("object"):
        name = (each.findtext("name") or "").strip()
        x0, y0, x1, y1 = (_number(each, f"bndbox/{k}") for k in ("xmin", "ymin", "xmax", "ymax"))
        if not name or x1 < x0 or y1 < y0:
            raise ValueError("an <object> has no name, or a box that ends before it starts")
        # Pixels are counted from 1, and both ends are inside the box.
        box = [(x0 - 1) / width, (y0 - 1) / height, x1 / width, y1 / height]
        marks = {(each.findtext(mark) or "").strip().lower() for mark in ("difficult", "ignore")}
        objects.append((name, box, marks.isdisjoint(("1", "true"))))
    return Annotation(path, (root.findtext("filename") or "").strip(), (height, width), objects)


def _number(element: ElementTree.Element, path: str) -> float:
    text = (element.findtext(path) or "").strip()
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"{path} is {text!r}, not a number" if text else f"it has no {path}")
    return value


def _colours(home: Path, names: frozenset[str]) -> dict[str, Ints]:
    """Return each class's colour in the masks: from CVAT's label map, or else the challenge's."""
    if (label_map := home / "labelmap.txt").is_file():
        lines = [line.split(":") for line in read_text(label_map).split("\n") if ":" in line]
        try:
            return {
                name.strip(): np.array(colour.split(","), dtype=int).reshape(3)
                for name, colour, *_ in lines
                if colour.strip() and not name.startswith("#")
            }
        except ValueError as error:
            raise InputError(
                f"{label_map} has a colour that is not three numbers.", "Write it as cat:64,0,0::"
            ) from error
    if not names <= set(VOC_CLASSES):
        return {}
    # The bits of a class's index are dealt to red, green and blue, from the top bit down.
    return {
        name: np.array([(index >> c & 1) * 128 + (index >> c + 3 & 1) * 64 for c in range(3)])
        for index, name in enumerate(VOC_CLASSES)
    }


def _mask(path: Path, colours: list[Ints]) -> Bools | None:
    if not colours or not path.is_file():
        return None
    try:
        pixels = decode_image(read_image_bytes(path))
    except UnreadableImageError as error:
        raise UnreadableImageError(f"its mask: {error.reason}") from error
    return np.asarray(np.any([(pixels == colour).all(axis=2) for colour in colours], axis=0))
