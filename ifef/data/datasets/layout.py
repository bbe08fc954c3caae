"""Telling a dataset's splits from its classes, and its images from its other files."""

from collections import Counter
from pathlib import Path

from ifef.core.errors import InputError
from ifef.core.formatting import counted, listing
from ifef.data.datasets.locations import is_url, join, list_folder, tidy
from ifef.data.images.decode import image_format

SPLITS = {
    "train": ("train", "training"),
    "val": ("val", "valid", "validation", "dev"),
    "test": ("test", "testing", "eval", "evaluation"),
}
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


def split_named(name: str) -> str | None:
    """Return the split that a folder's name or a cell means, if it means one."""
    return next((split for split, spellings in SPLITS.items() if name.lower() in spellings), None)


def find_splits(location: str | Path) -> dict[str, str]:
    """Return where ``train``, ``val`` and ``test`` are. Empty for a dataset with no splits."""
    root = tidy(location)
    folders = list_folder(root, deep=False).folders
    found: dict[str, str] = {}
    for split, spellings in SPLITS.items():
        named = [name for spelling in spellings for name in folders if name.lower() == spelling]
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


def choose_split(root: str, split: str) -> tuple[str, list[str], list[str]]:
    """Return the location to read, with notes and warnings on that choice."""
    splits = find_splits(root)
    if not splits:
        return root, [], []
    if split in splits:
        return splits[split], [f"Using the {split} split, {splits[split]}."], []
    if split == "test" and "val" in splits:
        return splits["val"], [f"There is no test split, so using {splits['val']}."], []
    if split == "test":
        warning = (
            f"The only split is {splits['train']}. If the model was trained on it, every result "
            "is too good."
        )
        return splits["train"], [], [warning]
    raise InputError(
        f"{root} has no {split} split, only {listing(splits)}.", f"Add a folder named {split}."
    )


def suffix(path: str) -> str:
    """Return a file's extension in lower case, without the dot."""
    stem, _, extension = path.rpartition("/")[2].rpartition(".")
    return extension.lower().strip() if stem else ""


def has_image_suffix(path: str) -> bool:
    """Whether a file's name says that it is a picture."""
    return suffix(path) in _IMAGES


def is_image(location: str, path: str) -> bool:
    """Whether a file is a picture: by its extension, or by its content where that says nothing."""
    extension = suffix(path)
    if extension in _IMAGES or extension in _OTHERS:
        return extension in _IMAGES
    if is_url(location):
        # A request for each such file would be slow. Decoding will tell.
        return "/" in path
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
