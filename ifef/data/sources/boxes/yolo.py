"""Every object of a YOLO dataset: a text file a photo, and a list of the classes."""

import math
import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

from ifef.core.errors import InputError, cause_of
from ifef.core.evidence.evidence import Skipped
from ifef.core.formatting import counted
from ifef.core.progress import track
from ifef.core.remarks import Remark
from ifef.data.classes.lists import read_classes
from ifef.data.datasets.layout import split_named
from ifef.data.datasets.locations import absolute, is_file, is_url, join, parent
from ifef.data.sources.boxes.annotations import Annotated, Annotations, Box, Folder, text_at
from ifef.data.text import parse_yaml, without_comments

ENDINGS = (".yaml", ".yml")
_NAME_LISTS = ("classes.txt", ".names", "_darknet.labels")
_OVERSHOOT = 0.1
"""Tools leave boxes a little outside the photo. Larger numbers are pixels."""


def yolo_annotations(folder: Folder) -> Annotations | None:
    """Read the best split that has labels. As in training, a photo with none shows no object."""
    texts = {posixpath.splitext(file)[0]: file for file in folder.files(".txt")}
    labels = {x: texts[stem] for x in folder.photos for stem in _label_stems(x) if stem in texts}
    if not labels:
        return None
    location, settings = _settings(folder)
    splits = folder.in_order(_listed(folder, settings))
    splits = splits or folder.splits(folder.photos, posixpath.dirname)
    split, files = next((x for x in splits if any(map(labels.get, x[1]))), (None, []))
    if not files:
        return None
    # Pictures elsewhere, such as the plots of a training run, are no part of the dataset.
    homes = {posixpath.dirname(file) for file in files if file in labels}
    files = [x for x in files if posixpath.dirname(x) in homes or "images" in x.split("/")]
    names, photos, skipped = _names(folder, location, settings), [], []
    with track("Reading annotations", len(files)) as advance:
        for file in files:
            advance()
            try:
                lines = folder.text(labels[file]).split("\n") if file in labels else []
                boxes = list(_boxes(lines, names, keypoints="kpt_shape" in settings))
                photos.append(Annotated(file, boxes))
            except (ValueError, InputError) as error:
                skipped.append(Skipped(labels[file], cause_of(error)))
    used, label_homes = (
        set(labels.values()),
        {posixpath.dirname(labels[x]) for x in files if x in labels},
    )
    for file in texts.values():
        alone = file not in used and not file.lower().endswith(_NAME_LISTS)
        if alone and posixpath.dirname(file) in label_homes - homes:
            skipped.append(Skipped(file, "its photo is missing"))
    bare = sum(file not in labels for file in files)
    remark = Remark(
        f"{counted(bare, 'photo')} with no label file: any box there is a false alarm.",
        "Remove those that are not yet labelled.",
    )
    return Annotations(
        source=f"the YOLO labels in {folder.root}",
        photos=photos,
        declared={str(number): name for number, name in enumerate(names or ())},
        named=names is not None,
        split=split,
        skipped=skipped,
        warnings=[remark] * bool(bare),
    )


def _label_stems(photo: str) -> list[str]:
    """Return where a photo's labels may lie. The last to exist is taken."""
    stem = posixpath.splitext(photo)[0]
    above, images, below = f"/{stem}".rpartition("/images/")
    folder, name = posixpath.split(stem)
    beside = [posixpath.join(x, "labels", name) for x in (posixpath.dirname(folder), folder)]
    return [*beside, stem, *[f"{above}/labels/{below}"[1:]] * bool(images)]


def _settings(folder: Folder) -> tuple[str, Mapping[str, Any]]:
    """Return the dataset's YAML file, which may lie above a split that was named on its own."""
    inside = sorted(folder.files(*ENDINGS), key=lambda file: (file.count("/"), file != "data.yaml"))
    places = [join(folder.root, file) for file in inside[:20]]
    places += filter(is_file, [join(parent(absolute(folder.root)), "data.yaml")])
    for place in [folder.named] if folder.named else places:
        text = text_at(place)
        if folder.named or "names" in text:
            plain = parse_yaml(text, source=place)
            if isinstance(plain, dict) and "names" in plain:
                return place, plain
    if folder.named:
        raise InputError(f"{folder.named} has no names.", "List the classes under names.")
    return "", {}


def _names(folder: Folder, location: str, settings: Mapping[str, Any]) -> tuple[str, ...] | None:
    if not settings:
        lists = sorted(folder.files(*_NAME_LISTS), key=lambda file: file.count("/"))
        if lists and is_url(folder.root):
            return read_classes(folder.text(lists[0]).strip().split("\n"))
        return read_classes(join(folder.root, lists[0])) if lists else None
    names = settings["names"]
    if isinstance(names, dict) and all(str(key).isdecimal() for key in names):
        # A dataset may leave out the numbers of classes that it does not use.
        known = {int(key): str(name).strip() for key, name in names.items()}
        return tuple(known.get(at, "") for at in range(min(max(known, default=0), 10**5) + 1))
    if not isinstance(names, list):
        raise InputError(f"In {location}, names is no list.", "Write names: [cat, dog].")
    return tuple(str(name).strip() for name in names)


def _listed(folder: Folder, settings: Mapping[str, Any]) -> dict[str | None, list[str]]:
    """Return the photos of each split that the YAML file places in this folder."""
    splits: dict[str | None, list[str]] = {}
    folders, texts, photos = {*folder.found.folders}, {*folder.files(".txt")}, {*folder.photos}
    for key, value in settings.items():
        found: list[str] = []
        for entry in (value if isinstance(value, list) else [value]) * bool(split_named(str(key))):
            if home := _within(str(entry), folders):
                found += [photo for photo in folder.photos if photo.startswith(f"{home}/")]
            elif file := _within(str(entry), texts):
                lines = filter(None, map(str.strip, folder.text(file).split("\n")))
                found += [_within(line, photos) or line for line in lines]
        if found:
            splits[split_named(key)] = list(dict.fromkeys(found))
    return splits


def _within(path: str, known: set[str]) -> str | None:
    """Return the longest end of a path that is known. Its start is often another machine's."""
    parts = path.replace("\\", "/").rstrip("/").split("/")
    return next((x for at in range(len(parts)) if (x := "/".join(parts[at:])) in known), None)


def _boxes(lines: list[str], names: tuple[str, ...] | None, *, keypoints: bool) -> Iterator[Box]:
    """Read a class and a centre with a size, or an outline. A repeated line is one object."""
    rows = {tuple(without_comments(line).split()): at for at, line in enumerate(lines, 1)}
    for words, line in rows.items():
        if not words:
            continue
        try:
            number, *values = map(float, words[:5] if keypoints else words)
        except ValueError:
            raise ValueError(f"line {line} is not numbers with spaces between them") from None
        if len(values) < 4 or len(values) % 2 or not math.isfinite(number + sum(values)):
            raise ValueError(f"line {line} is not a class, a centre, a width and a height")
        if min(values) < -_OVERSHOOT or max(values) > 1 + _OVERSHOOT:
            raise ValueError(f"line {line} has numbers outside 0-1, perhaps in pixels")
        name = str(int(number)) if names is None else "".join(names[int(number) :][:1])
        if number < 0 or number % 1 or not name:
            raise ValueError(f"line {line} has the class {words[0]}, which is not among the names")
        xs, ys = values[::2], values[1::2]
        if len(values) == 4:
            xs, ys = ([centre - side / 2, centre + side / 2] for centre, side in (xs, ys))
        yield Box(name, (min(xs), min(ys), max(xs), max(ys)))
