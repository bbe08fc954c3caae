"""Opening a dataset: every file becomes a row, or is listed with the reason why not."""

import os
import unicodedata
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from ifef.core.errors import InputError
from ifef.core.evidence.columns import MISSING, Categorical
from ifef.core.evidence.data_spec import DEFAULT_DATA_SPEC, DataSpec
from ifef.core.evidence.evidence import Skipped
from ifef.core.formatting import counted, listing
from ifef.data.datasets.dataset import Dataset
from ifef.data.datasets.layout import (
    METADATA_FILES,
    choose_split,
    is_image,
    may_be_image,
    note_on_others,
)
from ifef.data.datasets.locations import Listing, list_folder, tidy
from ifef.data.limits import MAX_CLASSES
from ifef.data.names import one_spelling

_LAYOUT = "Put the images in one folder for each class, or add a metadata.csv with file_name,label."


@dataclass
class FolderScan:
    """What is known of a folder while its files are being sorted out."""

    location: str
    found: Listing
    images: list[str]
    label_of: dict[str, str]
    """By file. An image that is not here has no label."""
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    empty_classes: list[str] = field(default_factory=list)


def open_dataset(
    location: str | Path,
    spec: DataSpec = DEFAULT_DATA_SPEC,
    *,
    split: str = "test",
    labelled: bool = True,
) -> Dataset:
    """List a dataset's images with their labels and metadata. Nothing is decoded.

    ``location`` is a folder or an fsspec URL. Where it has splits, ``split`` is taken. With
    ``labelled=False`` the whole folder is taken, and an image with no label gets ``missing``.
    """
    if spec.flags():
        raise InputError(f"{spec.flags()[0]} does not apply to a dataset.", "Leave it out.")
    root = tidy(location)
    folder, notes, warnings = choose_split(root, split) if labelled else (root, [], [])
    survey = _survey(folder)
    survey.notes[:0], survey.warnings[:0] = notes, warnings
    tables = [file for file in survey.found.files if file.lower() in METADATA_FILES]
    if not tables and folder != root:
        tables = [x for x in list_folder(root, deep=False).files if x.lower() in METADATA_FILES]
    if not tables:
        return _assemble(survey, labelled)
    # Arrow is loaded only for a dataset that has a table.
    from ifef.data.datasets.joining import join_metadata

    add_columns = join_metadata(survey, root)
    return add_columns(_assemble(survey, labelled))


def class_folder(path: str) -> str | None:
    """Return the class that a file's place gives it."""
    folder, slash, _ = path.partition("/")
    return _class_name(folder) if slash else None


@lru_cache(maxsize=1024)
def _class_name(folder: str) -> str:
    return unicodedata.normalize("NFC", decode_filename(folder)).strip() or folder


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


def _survey(folder: str) -> FolderScan:
    found = list_folder(folder, deep=True)
    images, others = [], []
    for path in found.files:
        if is_image(folder, path):
            images.append(path)
        elif "/" in path:
            others.append(path)
    label_of = {path: label for path in images if (label := class_folder(path))}
    survey = FolderScan(folder, found, images, label_of, notes=note_on_others(others))
    for path, reason in sorted(found.lost.items()):
        if may_be_image(path):
            survey.skipped.append(Skipped(decode_filename(path), reason, class_folder(path)))
    # A folder that holds only other things, such as annotations/, is no class.
    occupied = {path.partition("/")[0] for path in found.files}
    empty = [name for name in found.folders if "/" not in name and name not in occupied]
    survey.empty_classes = [_class_name(name) for name in empty]
    unread = [
        decode_filename(path)
        for path in (*others, *(path for path in found.files if "/" not in path))
        if "metadata" in path.rpartition("/")[2].lower() and path.lower() not in METADATA_FILES
    ]
    if unread:
        survey.warnings.append(
            f"Not read: {listing(unread, most=3)}. A dataset's table is the metadata.csv beside "
            "its class folders."
        )
    return survey


def _assemble(survey: FolderScan, labelled: bool) -> Dataset:
    label_of, skipped = survey.label_of, survey.skipped
    kept = [path for path in survey.images if path in label_of or not labelled]
    if not survey.images:
        first = f" The first loss: {skipped[0].file}, {skipped[0].reason}." if skipped else ""
        raise InputError(f"There are no images in {survey.location}.{first}", f"{_LAYOUT}")
    if not kept:
        raise InputError(f"The images in {survey.location} have no labels.", f"{_LAYOUT}")
    if labelled:
        reason = "has no label: it is in no class's folder, and no metadata gives one"
        skipped += [Skipped(decode_filename(x), reason) for x in survey.images if x not in label_of]
    names = sorted({*(label_of.get(path, MISSING) for path in kept), *survey.empty_classes})
    if len(names) > MAX_CLASSES and labelled:
        raise InputError(
            f"{survey.location} has {len(names):,} classes, and the limit is {MAX_CLASSES:,}.",
            "Check that its folders or labels are classes.",
        )
    code_of = {name: code for code, name in enumerate(names)}
    codes = np.array([code_of[label_of.get(path, MISSING)] for path in kept], dtype=np.int32)
    files = [decode_filename(path) for path in kept]
    dataset = Dataset(
        location=survey.location,
        files=np.array(files, dtype=object),
        labels=Categorical(codes, tuple(names)),
        skipped=tuple(skipped),
        notes=tuple(survey.notes),
        stored_as={file: path for file, path in zip(files, kept, strict=True) if file != path},
    )
    return replace(dataset, warnings=(*survey.warnings, *(_doubts(dataset) if labelled else ())))


def _doubts(dataset: Dataset) -> list[str]:
    """Return warnings on classes that look like a slip in the layout."""
    levels, doubts = dataset.labels.levels, []
    counts = np.bincount(dataset.labels.codes, minlength=len(levels))
    empty = [name for name, count in zip(levels, counts, strict=True) if not count]
    if empty:
        doubts.append(f"No images in {counted(len(empty), 'class folder')}: {listing(empty)}.")
    alike = [f"{first} and {name}" for name, first in one_spelling(levels).items() if name != first]
    if alike:
        doubts.append(f"These class folders differ only in spelling: {listing(alike)}.")
    if len(levels) == 1 and all(file.count("/") > 1 for file in dataset.files):
        doubts.append(
            f"Every image is under {levels[0]}/, which is taken as the only class. If the "
            f"classes are the folders inside it, name {dataset.location}/{levels[0]} instead."
        )
    return doubts
