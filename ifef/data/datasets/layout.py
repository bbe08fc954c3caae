"""Telling a dataset's splits from its classes, and its images from its other files."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from ifef.core.formatting import counted, listing
from ifef.data.datasets.locations import Listing, is_file, is_url, join, list_folder, tidy
from ifef.data.images.decode import image_format

SPLITS = {
    "train": ("train", "training", "trainval"),
    "val": ("val", "valid", "validation", "dev"),
    "test": ("test", "testing", "eval", "evaluation", "holdout", "heldout"),
}
_SPLIT_OF = {spelling: split for split, spellings in SPLITS.items() for spelling in spellings}
_AROUND_SPLIT = re.compile(
    r"^(seg|images?|imgs?)_|[ _-]?((data)?set|data|images?|imgs?|split)$|[ _-](?=out)"
)
METADATA_FILES = tuple(
    f"metadata.{kind}{packed}"
    for kind in ("csv", "tsv", "jsonl", "parquet")
    for packed in ("", ".gz")
)
_DECODED = "jpg jpeg jpe jfif mpo png apng webp avif tif tiff bmp dib gif heic heif hif"
_ALSO_DECODED = "ppm pgm pbm pnm jp2 j2k"
_UNDECODED = "dcm jxl svg psd exr hdr tga ico dng cr2 cr3 nef arw raf orf rw2"
"""Pictures that ifef cannot decode. They are listed, so that they count as skipped."""
_TEXTS = "txt csv tsv json jsonl xml yaml yml toml md html py ipynb sh log xmp aae"
_BINARIES = "cache gz zip tar parquet npy npz mat pkl xlsx pdf mp4 mov onnx"
_IMAGES = frozenset(f"{_DECODED} {_ALSO_DECODED} {_UNDECODED}".split())
_OTHERS = frozenset(f"{_TEXTS} {_BINARIES}".split())
_SHARDS = (".parquet", ".tar", ".tar.gz", ".tgz")
_CONTAINER = re.compile(
    r"(.*[^a-z])?(images?|imgs?)([^a-z].*)?|jpegimages|unlabell?ed|(voc|train|val|test)\d{4}"
    r"|vocdevkit|segmentation(class|object)|obj_(train|valid)_data"
)
"""Folders that hold images and say nothing of their class."""
_PREPARE = "Give each image one label first: ifef prepare {0} {{}} --out dataset."
_DETECTION = {
    "COCO": (
        r"(.*/)?(annotations/[^/]*|instances[^/]*|[^/]*coco[^/]*|_?annotations)\.json",
        _PREPARE.format("coco"),
    ),
    "VOC": (r"(.*/)?annotations/.*\.xml|([^/]*/)?[^/]*\.xml", _PREPARE.format("voc")),
    "YOLO": (
        r"(.*/)?(labels|obj_train_data)/.*\.txt|(.*/)?obj\.names",
        "Give --labels a table with one label for each image.",
    ),
}
"""For each layout: the files that mark it, and the remedy."""


@lru_cache(maxsize=1024)
def split_named(name: str) -> str | None:
    """Return the split that a folder's name or a cell means, if it means one.

    >>> split_named("Valid"), split_named("test_images"), split_named("testis")
    ('val', 'test', None)
    """
    return _SPLIT_OF.get(_AROUND_SPLIT.sub("", name.lower()))


def split_in_name(name: str) -> str | None:
    """Return the split that a word of a name means, if just one is meant.

    >>> split_in_name("data/test-00000-of-00002.parquet"), split_in_name("train_val.csv")
    ('test', None)
    """
    found = set(map(split_named, re.findall("[A-Z]?[a-z]+|[A-Z]+", name))) - {None}
    return found.pop() if len(found) == 1 else None


def find_splits(location: str | Path) -> dict[str, str]:
    """Return where ``train``, ``val`` and ``test`` are. Empty for a dataset with no splits."""
    root = tidy(location)
    folders = [] if is_shard(root) else list_folder(root, deep=False).folders
    found: dict[str, str] = {}
    for split, spellings in SPLITS.items():
        named = [name for spelling in spellings for name in folders if name.lower() == spelling]
        named = named or [name for name in folders if split_named(name) == split]
        if named:
            found[split] = named[0]
    others = [name for name in folders if name not in found.values()]
    # One such name among other folders may be a class: a train, or valid beside invalid.
    if len(found) == 1 and others:
        ((split, name),) = found.items()
        inside = list_folder(join(root, name), deep=False)
        has_metadata = any(file.lower() in METADATA_FILES for file in inside.files)
        nested = len(inside.folders) > 1 and not any(map(has_image_suffix, inside.files))
        if not has_metadata and not (nested and name.lower() not in ("train", "valid")):
            return {}
    return {split: join(root, name) for split, name in found.items()}


def class_folder(path: str) -> str | None:
    """Return the class that a file's place would give it."""
    folder, slash, _ = path.partition("/")
    return _class_name(folder) if slash else None


@lru_cache(maxsize=1024)
def _class_name(folder: str) -> str:
    return unicodedata.normalize("NFC", decode_filename(folder)).strip() or folder


def is_store(name: str) -> bool:
    """Whether a folder's name only says that it holds images."""
    return _CONTAINER.fullmatch(name.lower()) is not None


def class_folders(images: Sequence[str], found: Listing) -> tuple[dict[str, str], list[str]]:
    """Return each image's class by its folder, and the empty classes. None if they are not."""
    labels = {path: label for path in images if (label := class_folder(path))}
    names = {name.lower() for name in set(labels.values())}
    stores = {name for name in names if is_store(name)}
    # images_1 and images_2 are one store, where cat_images and dog_images are classes.
    parts = stores == names and len({re.sub(r"\d+", "", name) for name in names}) == 1
    splits = len(set(map(split_named, names))) > 1 and all(map(split_named, names))
    is_detection = names <= {*stores, "data", "photos"} and detection_layout("", found)
    if parts or splits or is_detection:
        return {}, []
    # A folder that holds only other things, such as annotations/, is no class.
    occupied = {path.partition("/")[0] for path in found.files}
    return labels, [_class_name(x) for x in found.folders if "/" not in x and x not in occupied]


def detection_layout(location: str, found: Listing) -> tuple[str, str] | None:
    """Return the kind of a detection dataset, and what to do with it."""
    others = [
        file.lower() for file in found.files if suffix(file) in ("json", "xml", "txt", "names")
    ]
    # LabelImg saves YOLO's text files beside the photos, with a list of the classes.
    texts = {file.removesuffix(".txt") for file in others}
    listed = any(file.rpartition("/")[2] == "classes.txt" for file in others)
    images = filter(has_image_suffix, found.files if listed else ())
    beside = any(file.lower().rpartition(".")[0] in texts for file in images)
    for kind, (marks, remedy) in _DETECTION.items():
        if any(map(re.compile(marks).fullmatch, others)) or (beside and kind == "YOLO"):
            return kind, f"{remedy.format(location)} To audit a detector, give it to --model."
    return None


def is_coco_file(path: str) -> bool:
    """Whether a file is named as COCO's annotations are."""
    return re.fullmatch(_DETECTION["COCO"][0], path.lower()) is not None


def shard_suffix(path: str) -> str:
    """Return the ending of a file that may hold many images. Empty for any other."""
    lower = path.lower()
    return next(x for x in _SHARDS if lower.endswith(x)) if lower.endswith(_SHARDS) else ""


def is_shard(location: str) -> bool:
    """Whether a location is one shard, and no folder."""
    return bool(shard_suffix(location)) and is_file(location)


def decode_filename(path: str) -> str:
    """Return a name as text. Bytes that are not UTF-8 are read as Windows-1252."""
    if path.isascii():
        return path
    try:
        path.encode()
    except UnicodeEncodeError:
        if "/" in path:
            return "/".join(map(decode_filename, path.split("/")))
        return os.fsencode(path).decode("cp1252", errors="backslashreplace")
    return path


def suffix(path: str) -> str:
    """Return a file's extension in lower case, without the dot."""
    stem, _, extension = path.rpartition("/")[2].rpartition(".")
    return extension.lower().strip() if stem else ""


def has_image_suffix(path: str) -> bool:
    """Whether a file's name says that it is a picture."""
    return suffix(path) in _IMAGES


def is_image(location: str, path: str, *, trusting: bool) -> bool:
    """Whether a file is a picture: by its extension, or by its content where that says nothing.

    Behind a URL, where a request for each such file would be slow, ``trusting`` is the answer.
    """
    extension = suffix(path)
    if extension in _IMAGES or extension in _OTHERS:
        return extension in _IMAGES
    if is_url(location):
        return trusting
    try:
        with Path(location, path).open("rb") as file:
            return image_format(file.read(64)) is not None
    except OSError:
        return True


def may_be_image(path: str) -> bool:
    """Whether an entry that cannot be opened should count as a lost image."""
    return suffix(path) not in _OTHERS


def note_on_others(paths: list[str]) -> list[str]:
    """Return a sentence on the files in class folders that are not images, if there are any."""
    kinds = Counter(f".{suffix(path)}" if suffix(path) else "no extension" for path in paths)
    what = "is not an image" if len(paths) == 1 else "are not images"
    sentence = f"Ignored {counted(len(paths), 'file')} that {what} ({listing(kinds, most=4)})."
    return [sentence] if paths else []
