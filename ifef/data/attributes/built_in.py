"""The attribute sources that need no model: pixel statistics, and users' functions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ifef.core.arrays import Floats
from ifef.core.evidence.columns import Categorical
from ifef.data.attributes.measure import (
    AttributeSettings,
    derive_attributes,
    measure_functions,
    measure_image,
    score_names,
)
from ifef.data.attributes.source import AttributeSource
from ifef.data.images.decode import Photo


@dataclass(frozen=True)
class BuiltIn:
    """Brightness, edges and the other statistics of the pixels and the box."""

    settings: AttributeSettings
    boxes: bool

    @property
    def names(self) -> tuple[str, ...]:
        return score_names(boxes=self.boxes)

    @property
    def key(self) -> object:
        return self.settings.canny

    def measure(self, photos: Sequence[Photo], boxes: Sequence[Floats | None]) -> Floats:
        found = (
            measure_image(
                each.pixels,
                box=box if self.boxes else None,
                settings=self.settings,
                full_size=each.full_size,
            )
            for each, box in zip(photos, boxes, strict=True)
        )
        return np.array([list(numbers.values()) for numbers in found])

    def attributes(self, numbers: Mapping[str, Floats]) -> dict[str, Categorical]:
        return derive_attributes(numbers, self.settings)


@dataclass(frozen=True)
class Functions:
    """A user's own functions, which may change from run to run."""

    settings: AttributeSettings
    key = None

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.settings.functions)

    def measure(self, photos: Sequence[Photo], boxes: Sequence[Floats | None]) -> Floats:
        return np.array([[*measure_functions(p.pixels, self.settings).values()] for p in photos])

    def attributes(self, numbers: Mapping[str, Floats]) -> dict[str, Categorical]:
        return {}


def attribute_sources(settings: AttributeSettings, *, boxes: bool) -> tuple[AttributeSource, ...]:
    """Return the sources that the settings ask for."""
    built_in = BuiltIn(AttributeSettings(**settings.thresholds), boxes)
    functions = [Functions(settings)] if settings.functions else []
    return (built_in, *functions, *settings.taggers.values())
