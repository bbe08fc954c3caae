"""Opening a dataset of annotated objects: its format, its split, its photos and their columns."""

import posixpath
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from ifef.core.errors import InputError
from ifef.core.evidence.columns import MISSING, Categorical
from ifef.core.evidence.data_spec import DEFAULT_DATA_SPEC, DataSpec
from ifef.core.evidence.evidence import Skipped
from ifef.core.formatting import counted
from ifef.core.remarks import Remark
from ifef.data.datasets import Dataset, open_dataset
from ifef.data.datasets.discovery import asked_split
from ifef.data.datasets.layout import METADATA_FILES, decode_filename
from ifef.data.datasets.locations import (
    absolute,
    folder_name,
    is_file,
    join,
    list_folder,
    parent,
    tidy,
)
from ifef.data.names import natural_key
from ifef.data.sources.boxes import coco, yolo
from ifef.data.sources.boxes.annotations import Annotated, Annotations, Folder
from ifef.data.sources.boxes.voc import voc_annotations

_ENDINGS = (*coco.ENDINGS, *yolo.ENDINGS)


def open_annotated(
    data: str | Path, spec: DataSpec = DEFAULT_DATA_SPEC
) -> tuple[Dataset, Annotations]:
    """Return the annotated photos that are there, and the annotations of the whole split.

    ``data`` is a folder, a COCO file or a ``data.yaml``. ``spec.labels`` is such a file too, or
    else a table of the photos' attributes.
    """
    if spec.label_column is not None:
        raise InputError("--label-column does not apply to a detector.", "Leave it out.")
    folder, table = _folder(tidy(data), spec)
    annotations = _read(folder)
    there, photos = set(folder.photos), annotations.photos
    present = {each.file: each for each in photos if each.file in there}
    if not present:
        raise InputError(
            f"None of the photos of {annotations.source} is in {folder.root}, such as "
            f"{photos[0].file}.",
            "Give --data the folder that holds the photos, and --labels the annotation file.",
        )
    if len(present) < sum(each.file in there for each in photos):
        ((twice, _),) = Counter(x.file for x in photos if x.file in there).most_common(1)
        raise InputError(
            f"{twice} is annotated twice in {annotations.source}.", "Give each photo one entry."
        )
    if annotations.split is not None:
        table = replace(table, where={k: v for k, v in spec.where.items() if k.lower() != "split"})
    # COCO's evaluation breaks a tie between scores by the photos' ids.
    order = sorted(present, key=lambda file: (natural_key(present[file].id or ""), file))
    dataset = _with_columns(folder, order, table)
    lost = (x for each in photos if each.file not in there for x in losses(each, "it is missing"))
    using = f"the {annotations.split} split of " * bool(annotations.split)
    return replace(
        dataset,
        spec=spec,
        skipped=(*annotations.skipped, *lost),
        notes=(f"Using {using}{annotations.source}.", *annotations.notes, *dataset.notes),
        warnings=(*annotations.warnings, *_warnings(folder, annotations), *dataset.warnings),
    ), annotations


def losses(photo: Annotated, reason: str, levels: dict[str, str] | None = None) -> list[Skipped]:
    """Return a record for each row that a lost photo would have given, and at least one."""
    names: list[str | None] = [box.name for box in photo.boxes if not (box.ignored or box.crowd)]
    return [Skipped(photo.file, reason, name, levels or {}) for name in names or [None]]


def _folder(location: str, spec: DataSpec) -> tuple[Folder, DataSpec]:
    """Return the dataset's folder, and what is left of ``spec`` for a table of attributes."""
    named = None
    if location.lower().endswith(_ENDINGS):
        named, location = location, parent(location)
        location = parent(location) if folder_name(location) == "annotations" else location
    elif spec.labels is not None and str(spec.labels).lower().endswith(_ENDINGS):
        named, spec = tidy(spec.labels), replace(spec, labels=None)
        named = (
            join(location, named)
            if not is_file(named) and is_file(join(location, named))
            else named
        )
    return Folder(location, list_folder(location, deep=True), named, asked_split(spec)), spec


def _read(folder: Folder) -> Annotations:
    readers = [coco.coco_annotations, voc_annotations, yolo.yolo_annotations]
    if folder.named:
        readers = readers[2:] if folder.named.lower().endswith(yolo.ENDINGS) else readers[:1]
    found = next(filter(None, (read(folder) for read in readers)), None)
    if found is None:
        raise InputError(
            f"The model is a detector, but {folder.root} has no COCO, VOC or YOLO annotations.",
            "Give --data the folder that holds both the photos and their annotations, or name a "
            "COCO file with --labels.",
        )
    if found.objects.ignored.all():
        first = "".join(f" {each.file}: {each.reason}." for each in found.skipped[:1])
        raise InputError(
            f"There is no object to find in {found.source}.{first}",
            "Check the annotations. Crowds, and objects marked ignore or difficult, do not count.",
        )
    return found


def _with_columns(folder: Folder, photos: list[str], spec: DataSpec) -> Dataset:
    """Return the photos, with the columns of their nearest metadata table, that ``spec`` keeps."""
    files = np.array(list(map(decode_filename, photos)), dtype=object)
    dataset = Dataset(
        location=folder.root,
        files=files,
        labels=Categorical(np.zeros(len(files), dtype=np.int32), (MISSING,)),
        stored_as={file: path for file, path in zip(files, photos, strict=True) if file != path},
    )
    common = f"{posixpath.commonpath(list(map(posixpath.dirname, photos)))}/"
    tables = [x for x in folder.found.files if posixpath.basename(x).lower() in METADATA_FILES]
    homes = [x[: x.rfind("/") + 1] for x in tables if common.startswith(x[: x.rfind("/") + 1])]
    if not homes and not spec.flags():
        return dataset
    home = max(homes, key=len, default="") if spec.labels is None else ""
    location = join(folder.root, home.rstrip("/")) if home else folder.root
    described = open_dataset(location, spec, labelled=False)
    place = {home + file: row for row, file in enumerate(described.files)}
    kept = np.array([file in place for file in files])
    if not kept.any() or not (kept.all() or spec.where):
        raise InputError(
            f"The table and the conditions on {absolute(location)} leave out annotated photos, "
            f"such as {files[~kept][0]}.",
            "Check --where and --labels.",
        )
    described = described.take([place[file] for file in files[kept]])
    return replace(
        dataset.take(kept),
        attributes=described.attributes,
        scores=described.scores,
        notes=described.notes,
        warnings=described.warnings,
    )


def _warnings(folder: Folder, annotations: Annotations) -> Iterator[str]:
    if annotations.split == "train" and folder.split is None and folder.named is None:
        yield Remark(
            f"The only annotated split of {folder.root} is train.",
            "If the model was trained on it, every result is too good.",
        )
    listed = {each.file for each in annotations.photos}
    homes = set(map(posixpath.dirname, listed))
    others = [x for x in folder.photos if x not in listed and posixpath.dirname(x) in homes]
    if others and annotations.split is None and len(others) > len(annotations.skipped):
        yield Remark(
            f"Not audited, having no annotation: {counted(len(others), 'photo')} ({others[0]}).",
            "To count false alarms on a photo with no object, give it an entry with none.",
        )
