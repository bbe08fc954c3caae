"""The readable images of a dataset, with their classes and cells."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ifef.audit.cells.groups import cell_name, group_rows
from ifef.core.arrays import Bools, Ints, Pixels, Texts
from ifef.core.errors import InputError
from ifef.core.evidence.predictions import Predictions
from ifef.core.storage.digests import digest
from ifef.data.datasets import Dataset
from ifef.data.datasets.measuring import Measured
from ifef.data.images.decode import decode_image
from ifef.data.images.duplicates import group_duplicates
from ifef.data.images.presets import PRESETS

RECIPE = PRESETS["unit"]
"""Every trained model takes this recipe, and does any further scaling itself."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Photos:
    """N images, which may come from several splits."""

    table: Predictions
    """Labels, files, digests and attributes. Nothing is predicted yet."""
    dataset: Dataset
    """The same rows, with the means to read them."""
    families: Ints
    """(N,) equal for copies of one picture, be they resized or saved again."""
    groups: Ints
    """(N,) indices into ``group_names``."""
    group_names: tuple[dict[str, str], ...] = ({},)

    @classmethod
    def of(cls, measured: Measured, by: Sequence[str]) -> "Photos":
        """Return a dataset's readable images, all in one group."""
        table = measured.table()
        # A number is cut into levels here, once, so that every split and fold has the same cells.
        table = replace(
            table,
            attributes={**table.attributes, **{name: table.attribute(name) for name in by}},
            scores={name: column for name, column in table.scores.items() if name not in by},
        )
        families = group_duplicates(measured.fingerprints, measured.digests)
        groups = np.zeros(len(table), dtype=np.int64)
        return cls(table=table, dataset=measured.dataset, families=families, groups=groups)

    def __len__(self) -> int:
        return len(self.table)

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names, in the order of the model's outputs."""
        return self.table.classes

    @property
    def labels(self) -> Ints:
        """(N,) indices into ``classes``."""
        return self.table.y_true

    @property
    def digests(self) -> Ints:
        """(N,) hashes of the files' bytes."""
        assert self.table.digests is not None
        return self.table.digests

    @property
    def files(self) -> Texts:
        """(N,) paths from the dataset's root."""
        return self.dataset.files

    @property
    def cells(self) -> Ints:
        """(N,) ``label * len(group_names) + group``."""
        return np.asarray(self.labels * len(self.group_names) + self.groups)

    def cell_names(self) -> list[str]:
        """Return the name of every cell, in the order of their numbers."""
        return [cell_name(class_, group) for class_ in self.classes for group in self.group_names]

    def cell_counts(self) -> Ints:
        """Return the images of each cell, as (classes, groups)."""
        shape = len(self.classes), len(self.group_names)
        return np.bincount(self.cells, minlength=shape[0] * shape[1]).reshape(shape)

    def grouped(self, by: Sequence[str]) -> "Photos":
        """Return the same images, in the groups that these attributes form."""
        groups = group_rows(self.table, by)
        return replace(self, groups=groups.index, group_names=tuple(groups.names()))

    def take(self, rows: Ints | Bools) -> "Photos":
        """Return the chosen images, with the same classes and groups."""
        return replace(
            self,
            table=self.table.take(rows),
            dataset=self.dataset.take(rows),
            families=self.families[rows],
            groups=self.groups[rows],
        )

    def image(self, row: int, size: int) -> Pixels:
        """Return an image as the model sees it: (size, size, 3)."""
        payload = self.dataset.read(row)
        if digest(payload) != self.digests[row]:
            raise InputError(
                f"{self.dataset.path(row)} changed during the run.",
                "Run the command again: the work done on the other images is kept.",
            )
        return RECIPE.resize(decode_image(payload), (size, size))

    def region(self, row: int, size: int) -> Bools | None:
        """Return where the object lies in that image, if the dataset gives a mask or a box."""
        return self.dataset.region(row, (size, size))
