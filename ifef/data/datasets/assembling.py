"""Making a dataset of the rows that the readers found, each either kept or skipped."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from ifef.core.arrays import Floats, Ints, Texts
from ifef.core.errors import InputError
from ifef.core.evidence.columns import MISSING, Categorical
from ifef.core.evidence.evidence import Skipped
from ifef.core.formatting import counted, listing
from ifef.core.remarks import Remark
from ifef.data.datasets.dataset import Dataset
from ifef.data.datasets.layout import detection_layout
from ifef.data.datasets.scan import WAYS_TO_LABEL, FolderScan, NoLabelsError
from ifef.data.limits import MAX_CLASSES
from ifef.data.names import one_spelling

_OTHER_WAYS = "Labels in the images' names are read with --name-pattern, as in '{label}_*'."


@dataclass(kw_only=True)
class Rows:
    """The images that are meant, and the files that a table names in vain."""

    images: Ints
    """Each row's position in ``FolderScan.images``, or -1."""
    files: Texts
    labels: Texts
    """Empty where there is none."""
    class_order: tuple[str, ...] | None = None
    label_columns: Mapping[str, Categorical] = field(default_factory=dict)
    attributes: Mapping[str, Categorical] = field(default_factory=dict)
    scores: Mapping[str, Floats] = field(default_factory=dict)
    boxes: Floats | None = None
    masks: Texts | None = None


def no_labels(scan: FolderScan) -> NoLabelsError:
    """Return the error for images with no labels. It names every table that lay there."""
    usual = _OTHER_WAYS if scan.hints else WAYS_TO_LABEL
    kind, remedy = detection_layout(scan.location, scan.found) or ("", usual)
    cause = f"The images in {scan.split.place if scan.split else scan.location} have no labels."
    if kind:
        cause = f"{scan.location} is a {kind} dataset, which labels objects and not whole images."
    return NoLabelsError(" ".join([cause, *scan.hints]), remedy)


def assemble(scan: FolderScan, rows: Rows) -> Dataset:
    """Return the dataset. Every row is in it, or is skipped with the reason."""
    unlabelled = rows.labels == ""
    if (scan.needs_labels and unlabelled[rows.images >= 0].all()) or (
        scan.label_columns and not rows.label_columns
    ):
        raise no_labels(scan)
    reasons = np.array([scan.problems.get(file, "") for file in rows.files], dtype=object)
    if scan.needs_labels:
        reasons[unlabelled & (reasons == "")] = "has no label, from its folder or from a table"
    reasons[rows.images < 0] = "listed in the metadata, but the file is not in the dataset's folder"
    # Files that are absent come first, and then the images in their own order.
    order = np.argsort(rows.images, kind="stable")
    kept, lost = order[reasons[order] == ""], order[reasons[order] != ""]
    if not len(kept):
        raise InputError(
            f"No image in {scan.location} can be used. {rows.files[lost[0]]}: {reasons[lost[0]]}.",
            "Replace the files.",
        )
    labels = np.where(unlabelled, MISSING, rows.labels)[kept]
    names = sorted({*labels, *scan.empty_classes})
    if len(names) > MAX_CLASSES and scan.needs_labels:
        raise InputError(
            f"{scan.location} has {len(names):,} classes, and the limit is {MAX_CLASSES:,}.",
            "Check that its folders or labels are classes.",
        )
    code_of = {name: code for code, name in enumerate(names)}
    codes = np.array([code_of[label] for label in labels], dtype=np.int32)
    skipped = (
        Skipped(
            rows.files[row],
            reasons[row],
            rows.labels[row] or None,
            {name: column.levels[column.codes[row]] for name, column in rows.attributes.items()},
        )
        for row in lost
    )
    slips = _slips(scan, names, set(labels), rows.files[kept]) if scan.needs_labels else []
    return Dataset(
        location=scan.location,
        split=scan.split,
        files=rows.files[kept],
        labels=Categorical(codes, tuple(names)),
        class_order=rows.class_order,
        label_columns={name: column.take(kept) for name, column in rows.label_columns.items()},
        attributes={name: column.take(kept) for name, column in rows.attributes.items()},
        scores={name: column[kept] for name, column in rows.scores.items()},
        boxes=None if rows.boxes is None else rows.boxes[kept],
        masks=None if rows.masks is None else rows.masks[kept],
        members=scan.members and scan.members.take(rows.images[kept]),
        skipped=(*scan.skipped, *skipped),
        notes=tuple(scan.notes),
        warnings=(*scan.doubts, *scan.warnings, *slips),
        doubts=tuple(scan.doubts),
        hints=(*scan.hints, *slips),
        stored_as=scan.stored_as,
    )


def _slips(scan: FolderScan, levels: list[str], used: Collection[str], files: Texts) -> list[str]:
    """Return warnings on classes that look like a slip in the layout."""
    slips: list[str] = []
    if empty := [name for name in levels if name not in used]:
        slips.append(f"No images in {counted(len(empty), 'class folder')}: {listing(empty)}.")
    alike = [f"{first} and {name}" for name, first in one_spelling(levels).items() if name != first]
    if alike:
        slips.append(f"These class folders differ only in spelling: {listing(alike)}.")
    if len(levels) == 1 and all(x.startswith(f"{levels[0]}/") and x.count("/") > 1 for x in files):
        slips.append(
            Remark(
                f"Every image is under {levels[0]}/, which is taken as the only class.",
                f"If the classes are the folders inside it, name {scan.location}/{levels[0]} "
                "instead.",
            )
        )
    return slips
