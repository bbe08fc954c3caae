"""The seam for what is measured on images: each source turns a batch of them into columns."""

from collections.abc import Mapping, Sequence
from typing import Protocol

from ifef.core.arrays import Floats
from ifef.core.evidence.columns import Categorical
from ifef.data.images.decode import Photo


class AttributeSource(Protocol):
    """Some numbers an image, and the attributes that follow from them."""

    @property
    def names(self) -> tuple[str, ...]:
        """Of the numbers."""

    @property
    def key(self) -> object:
        """All that decides them besides the image and its box. With None they are never cached."""

    def measure(self, photos: Sequence[Photo], boxes: Sequence[Floats | None]) -> Floats:
        """Return (n, len(names)) numbers."""

    def attributes(self, numbers: Mapping[str, Floats]) -> dict[str, Categorical]:
        """Return the columns with named levels."""
