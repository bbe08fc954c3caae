"""What is known of a folder while its files are sorted out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from ifef.core.arrays import Bools, Texts
from ifef.core.errors import InputError
from ifef.core.evidence.evidence import Skipped
from ifef.core.formatting import listing
from ifef.core.remarks import Remark
from ifef.data.datasets.dataset import Members, Split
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
from ifef.data.datasets.matching import splits_in

if TYPE_CHECKING:
    from ifef.data.tables import Table

WAYS_TO_LABEL = (
    "Put the images in one folder for each class, or add a metadata.csv with file_name,label. "
    "Or say where the labels are: --labels FILE, --label-column NAME or --name-pattern '{label}_*'."
)


_MOST_UNMARKED = 0.1
"""A few images outside the splits' folders, such as a README's, leave the splits clear."""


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
    needs_labels: bool = True
    """Whether an image is of no use without its one label."""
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
        """Return the files of one split, where their folders or their names mark the splits."""
        everything = np.ones(len(files), dtype=bool)
        if not self.wanted or self.own_split in ("val", "test"):
            return everything
        marked = splits_in(files)
        places = {x: f"the {x} images of {self.location}" for x in dict.fromkeys(marked) if x}
        if "train" not in places or len(places) < 2:
            return everything
        if len(self.wanted) > 1 and marked.count(None) > _MOST_UNMARKED * len(files):
            lead = f"Some folders of {self.location} are named for splits ({listing(places)})."
            self.doubts.append(Remark(lead, "Choose one, as in --where split=test."))
            return everything
        taken = self.choose(places)
        return np.array([x == taken for x in marked]) if taken else everything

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
            raise InputError(f"There are no images in {self.location}.{first}", WAYS_TO_LABEL)
        self.folder_labels, self.empty_classes = class_folders(self.images, self.found)
        if self.folder_labels and (layout := detection_layout(self.location, self.found)):
            self.hints.append(f"It has {layout[0]} annotations, so its folders may be no classes.")
        first, *inner = self.images[0].split("/")
        if not self.folder_labels and len(inner) > 1:
            self.hints.append(f"If the classes are in {first}/, name {self.location}/{first}.")
