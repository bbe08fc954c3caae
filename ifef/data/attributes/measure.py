"""Attributes of images: scores, and the named levels that some of them are cut into."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ifef.core.arrays import Floats, Pixels
from ifef.core.errors import InputError
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.predictions import AUDIT_COLUMNS
from ifef.core.formatting import percent
from ifef.data.attributes.image_stats import (
    BOX_SCORES,
    IMAGE_SCORES,
    VIEW,
    ImageStats,
    standard_view,
)
from ifef.data.attributes.levels import (
    COMPLEX_ABOVE,
    DEFAULT_BY,
    LOW_LIGHT_BELOW,
    SCORE_OF,
    cut_scores,
)
from ifef.data.attributes.source import AttributeSource

__all__ = [
    "DEFAULT_BY",
    "DEFAULT_SETTINGS",
    "SCORE_OF",
    "AttributeSettings",
    "attribute_names",
    "attribute_warnings",
    "derive_attributes",
    "measure_functions",
    "measure_image",
    "score_names",
    "standard_view",
]

_MANY_ENLARGED = 0.2
_RESERVED = {*IMAGE_SCORES, *BOX_SCORES, *SCORE_OF, *AUDIT_COLUMNS}


@dataclass(frozen=True, kw_only=True)
class AttributeSettings:
    """The thresholds of the built-in attributes, and any further scores to measure."""

    low_light_below: float = LOW_LIGHT_BELOW
    complex_above: float = COMPLEX_ABOVE
    canny: tuple[float, float] = (50.0, 150.0)
    functions: Mapping[str, Callable[[Pixels], float]] = field(default_factory=dict, hash=False)
    """By name. Each gets the upright RGB image, from several threads, and returns a number."""
    taggers: Mapping[str, AttributeSource] = field(default_factory=dict, hash=False)
    """Models that each give the attribute of that name."""

    def __post_init__(self) -> None:
        if not 0 <= self.low_light_below <= 255:
            raise InputError(f"low_light_below is {self.low_light_below}. Give 0 to 255.")
        if not 0 <= self.complex_above <= 1:
            raise InputError(f"complex_above is {self.complex_above}. Give 0 to 1.")
        if not 0 <= self.canny[0] <= self.canny[1]:
            raise InputError(f"canny is {self.canny}. Give a low threshold, then a high one.")
        for name in (*self.functions, *self.taggers):
            if name in _RESERVED:
                raise InputError(f"ifef has its own column {name!r}.", "Rename your attribute.")
        for name, function in self.functions.items():
            if not callable(function):
                raise InputError(f"The attribute {name!r} is not a function of an image.")

    @property
    def thresholds(self) -> dict[str, Any]:
        """What ``Run.attribute_settings`` records: all but the functions and taggers."""
        return {name: getattr(self, name) for name in ("low_light_below", "complex_above", "canny")}


DEFAULT_SETTINGS = AttributeSettings()


def score_names(*, boxes: bool, settings: AttributeSettings = DEFAULT_SETTINGS) -> tuple[str, ...]:
    """Return the keys of ``measure_image``'s result, in order."""
    return (*IMAGE_SCORES, *(BOX_SCORES if boxes else ()), *settings.functions)


def attribute_names(
    *, boxes: bool, settings: AttributeSettings = DEFAULT_SETTINGS
) -> tuple[str, ...]:
    """Return every measured column that ``--by`` may name."""
    scores = score_names(boxes=boxes, settings=settings)
    return (
        *(name for name, score in SCORE_OF.items() if score in scores),
        *scores,
        *settings.taggers,
    )


def measure_image(
    image: Pixels,
    *,
    box: Sequence[float] | Floats | None = None,
    settings: AttributeSettings = DEFAULT_SETTINGS,
    full_size: tuple[int, int] | None = None,
) -> dict[str, float]:
    """Return every score of one image.

    ``box`` is (xmin, ymin, xmax, ymax) in 0-1. With None there are no box scores; with NaN they
    are NaN. ``full_size`` is the (height, width) of a photo that was decoded at a reduced size.

    >>> scores = measure_image(np.full((30, 60, 3), 40, dtype=np.uint8))
    >>> scores["brightness"], scores["edge_density"], scores["aspect_ratio"]
    (40.0, 0.0, 2.0)
    """
    corners = () if box is None else tuple(map(float, box))
    size = full_size or (image.shape[0], image.shape[1])
    view = ImageStats(image, full_size=size, box=corners, canny=settings.canny)
    scores = {name: score(view) for name, score in IMAGE_SCORES.items()}
    if corners:
        known = math.isfinite(sum(corners))
        scores |= {name: score(view) if known else math.nan for name, score in BOX_SCORES.items()}
    return scores | measure_functions(image, settings)


def measure_functions(image: Pixels, settings: AttributeSettings) -> dict[str, float]:
    """Return the scores of the user's own functions. None is a missing value."""
    scores = {}
    for name, function in settings.functions.items():
        try:
            # A copy, because a function that draws on its image must not change the model's.
            value = function(image.copy())
        except Exception as error:
            raise InputError(
                f"The function for the attribute {name!r} raised {error!r}.",
                "It gets a uint8 RGB array of shape (height, width, 3).",
            ) from error
        if not isinstance(value, int | float | np.number | np.bool_ | None):
            raise InputError(
                f"The function for the attribute {name!r} returned {value!r:.60}.",
                "Return a number, or None. For named levels, give a tagger, or add a column.",
            )
        scores[name] = math.nan if value is None else float(value)
    return scores


def derive_attributes(
    scores: Mapping[str, Floats], settings: AttributeSettings = DEFAULT_SETTINGS
) -> dict[str, Categorical]:
    """Cut whichever of the scores in ``SCORE_OF`` are given into their named levels.

    >>> derive_attributes({"brightness": np.array([84.9, 85])})["lighting"].values().tolist()
    ['low', 'high']
    """
    return cut_scores(
        scores, low_light_below=settings.low_light_below, complex_above=settings.complex_above
    )


def attribute_warnings(scores: Mapping[str, Floats]) -> tuple[str, ...]:
    """Return what may make the measured attributes of a whole dataset misleading."""
    sides = np.asarray(scores.get("resolution", ()))
    # Just under 224 pixels, enlarging costs almost no edges.
    share = float(np.mean(sides < 0.75 * VIEW)) if len(sides) else 0.0
    if share < _MANY_ENLARGED:
        return ()
    return (
        f"{percent(share)} of the images have a side under {0.75 * VIEW:.0f} pixels. Enlarged to "
        f"{VIEW}, they lose edges, so background leans to simple and sharpness to low.",
    )
