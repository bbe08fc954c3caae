"""Every object of a folder of PASCAL VOC files."""

import posixpath
import re
from collections import defaultdict
from pathlib import Path
from xml.etree import ElementTree

from ifef.core.errors import InputError, cause_of
from ifef.core.evidence.evidence import Skipped
from ifef.core.progress import track
from ifef.data.datasets.layout import split_named
from ifef.data.sources.boxes.annotations import Annotated, Annotations, Box, Folder
from ifef.data.sources.voc import parse_annotation

_LIST = re.compile(r"(.*/)?ImageSets/Main/([a-z]+)\.txt", re.IGNORECASE)


def voc_annotations(folder: Folder) -> Annotations | None:
    """Read the XML files of the best split, which folders or ImageSets/Main give."""
    files = folder.files(".xml")
    stems = {_stem(photo) for photo in folder.photos}
    if not any(_stem(x) in stems or "annotations" in x.lower().split("/") for x in files):
        return None
    splits = folder.in_order(_listed(folder, files)) or folder.splits(files, posixpath.dirname)
    (split, files), *_ = splits
    annotated, photos, skipped = set(map(_stem, files)), [], []
    with track("Reading annotations", len(files)) as advance:
        for file in files:
            advance()
            try:
                found = parse_annotation(folder.text(file), Path(file))
            except (ElementTree.ParseError, ValueError, InputError) as error:
                skipped.append(Skipped(file, cause_of(error)))
                continue
            # Renamed files often keep a stale <filename>, so the annotation's own name comes first.
            names = [_stem(file), *[found.file_name] * (_stem(found.file_name) not in annotated)]
            paths = (folder.photo(name, near=file, split=split) for name in names)
            boxes = [Box(name, corners, not plain) for name, corners, plain in found.objects]
            photos.append(Annotated(next(filter(None, paths), _stem(file)), boxes, found.size))
    source = f"the VOC annotations in {folder.root}"
    return Annotations(source=source, photos=photos, split=split, skipped=skipped)


def _listed(folder: Folder, files: list[str]) -> dict[str | None, list[str]]:
    """Return the annotations that each of the challenge's lists names, lost ones included."""
    splits: dict[str | None, list[str]] = defaultdict(list)
    for found in filter(None, map(_LIST.fullmatch, folder.files(".txt"))):
        home = found[1] or ""
        known = {_stem(file): file for file in files if file.startswith(home)}
        if split := split_named(found[2]):
            names = dict.fromkeys(filter(None, map(str.strip, folder.text(found[0]).split("\n"))))
            if not known.keys().isdisjoint(names):
                splits[split] += [known.get(x, f"{home}Annotations/{x}.xml") for x in names]
    return splits


def _stem(path: str) -> str:
    return posixpath.splitext(posixpath.basename(path))[0]
