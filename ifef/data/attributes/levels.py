"""The attributes that have named levels, and the scores that they are cut from."""

from collections.abc import Callable, Mapping

import numpy as np

from ifef.core.arrays import Floats
from ifef.core.evidence.columns import MISSING, Categorical

DEFAULT_BY = ("lighting", "background")
LOW_LIGHT_BELOW = 85.0
COMPLEX_ABOVE = 0.1
SCORE_OF: Mapping[str, str] = {
    "lighting": "brightness",
    "background": "edge_density",
    "aspect": "aspect_ratio",
    "truncation": "sides_at_border",
}
"""The score behind each attribute with named levels. ``--by`` cuts any other score at quartiles."""
LEVELS: Mapping[str, tuple[str, ...]] = {
    "lighting": ("low", "high"),
    "background": ("simple", "complex"),
    "aspect": ("tall", "square", "wide"),
    "truncation": ("whole", "cut"),
}
_SQUARE = 1.1
"""An image is square up to this ratio of its longer side to its shorter."""


def cut_scores(
    scores: Mapping[str, Floats],
    *,
    low_light_below: float = LOW_LIGHT_BELOW,
    complex_above: float = COMPLEX_ABOVE,
) -> dict[str, Categorical]:
    """Return each attribute whose score is given. NaN becomes ``missing``."""
    rules: dict[str, Callable[[Floats], object]] = {
        "lighting": lambda score: score >= low_light_below,
        "background": lambda score: score > complex_above,
        "aspect": lambda ratio: 1 * (ratio >= 1 / _SQUARE) + (ratio > _SQUARE),
        "truncation": lambda sides: sides > 0,
    }
    attributes = {}
    for name, levels in LEVELS.items():
        if SCORE_OF[name] in scores:
            values = np.asarray(scores[SCORE_OF[name]])
            codes = np.array(rules[name](values), dtype=np.int32)
            unknown = np.isnan(values)
            codes[unknown] = len(levels)
            attributes[name] = Categorical(codes, (*levels, MISSING) if unknown.any() else levels)
    return attributes
