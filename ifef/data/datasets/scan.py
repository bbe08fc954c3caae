"""What is known of a folder while its files are sorted out, and the dataset that comes of it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from ifef.core.arrays import Bools, Floats, Ints, Texts
from ifef.core.errors import InputError
from ifef.core.evidence.columns import MISSING, Categorical
from ifef.core.evidence.evidence import Skipped
from ifef.core.formatting import counted, listing
from ifef.core.remarks import Remark
from ifef.data.datasets.dataset import Dataset, Members, Split
from ifef.data.datasets.layout import (
    class_folders,
    decode_filename,
    detection_layout,
    has_image_suffix,
    is_image,
    may_be_image,
    note_on_others,
    split_named,
)
from ifef.data.datasets.locations import Listing, folder_name
from ifef.data.datasets.matching import split_in
from ifef.data.limits import MAX_CLASSES
from ifef.data.names import one_spelling

if TYPE_CHECKING:
    from ifef.data.tables import Table

_WAYS_TO_LABEL = (
    "Put the images in one folder for each class, or add a metadata.csv with file_name,label. "
    "Or say where the labels are: --labels FILE, --label-column NAME or --name-pattern '{label}_*'."
)


class NoLabelsError(InputError):
    """These images have no labels, so another split may be tried."""


@dataclass(kw_only=True)
class FolderScan:
    """The images at one location. Each reader adds to it, and says what it chose."""

    location: str
    root: str
    """The folder that holds the splits, which may be ``location``."""
    wanted: tuple[str, ...]
    """The splits that would do, best first. Empty takes all, and needs no labels."""
    found: Listing
    label_columns: Sequence[str] | None = None
    """Columns that are asked for in place of one label."""
    split: Split | None = None
    has_split_column: bool = False
    images: list[str] = field(default_factory=list)
    folder_labels: dict[str, str] = field(default_factory=dict)
    empty_classes: list[str] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)
    """Why an image is known to be unreadable."""
    stored_as: dict[str, str] = field(default_factory=dict)
    members: Members | None = None
    packed_columns: "Table | None" = None
    """What shards hold beside each image."""
    class_orders: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The classes of a column, in the order in which the dataset numbers them."""
    skipped: list[Skipped] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    doubts: list[Remark] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)

    @property
    def needs_labels(self) -> bool:
        """Whether an image is of no use without its one label."""
        return bool(self.wanted) and self.label_columns is None

    @property
    def has_classes(self) -> bool:
        """Whether the folders alone would make a labelled dataset."""
        return len(set(self.folder_labels.values())) > 1

    @property
    def own_split(self) -> str | None:
        """The split that has been chosen, or that the location is named for."""
        return self.split.name if self.split else split_named(folder_name(self.location))

    def folders_of(self, files: Texts) -> Texts:
        """Return the class that each file's folder gives it. Empty where there is none."""
        return np.array([self.folder_labels.get(file, "") for file in files], dtype=object)

    def choose(self, places: Mapping[str, str]) -> str | None:
        """Take the best split among those that a reader found, given a phrase for each."""
        name = next((name for name in self.wanted if name in places), None)
        if name is not None:
            self.split = Split(name, places[name], self.split.among if self.split else (*places,))
        elif self.wanted and self.split is None:
            raise InputError(
                f"{self.location} has no {self.wanted[0]} split, only {listing(places)}.",
                "Take one of those, or add it.",
            )
        return name

    def choose_by_path(self, files: list[str]) -> Bools:
        """Return the files of one split, where each lies in a folder that is named for one."""
        if self.wanted and split_in(files[0]):
            splits = np.array(list(map(split_in, files)), dtype=object)
            places = {x: f"the {x} folders of {self.location}" for x in dict.fromkeys(splits)}
            if None not in places and "train" in places and len(places) > 1:
                return np.asarray(splits == (self.choose(places) or splits))
        return np.ones(len(files), dtype=bool)

    def list_images(self) -> None:
        """Take the loose files that are images."""
        others, bare = [], not any(map(has_image_suffix, self.found.files))
        for path in self.found.files:
            if is_image(self.location, path, trusting=bare or "/" in path):
                self.images.append(path)
            elif "/" in path:
                others.append(path)
        self.notes += note_on_others(others)
        lost = {path: why for path, why in self.found.lost.items() if may_be_image(path)}
        self.problems = {decode_filename(path): why for path, why in lost.items()}
        on_disk = sorted([*self.images, *lost])
        self.images = list(map(decode_filename, on_disk))
        self.stored_as = {
            x: path for x, path in zip(self.images, on_disk, strict=True) if x != path
        }
        if len(self.images) == len(lost):
            first = next((f" The first loss: {x}, {why}." for x, why in self.problems.items()), "")
            raise InputError(f"There are no images in {self.location}.{first}", _WAYS_TO_LABEL)
        if self.label_columns is not None and not self.label_columns:
            return
        self.folder_labels, self.empty_classes = class_folders(self.images, self.found)
        first, *inner = self.images[0].split("/")
        if not self.folder_labels and len(inner) > 1:
            self.hints.append(f"If the classes are in {first}/, name {self.location}/{first}.")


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
    kind, remedy = detection_layout(scan.location, scan.found) or ("", _WAYS_TO_LABEL)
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
    if len(names) > MAX_CLASSES and scan.wanted:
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
        hints=tuple(scan.hints),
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
