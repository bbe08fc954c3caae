"""What the function of a notion hands back, before it is named and judged."""

from dataclasses import dataclass, field

import numpy as np

from ifef.audit.notions.study import UndefinedError
from ifef.core.arrays import Floats

NO_PAIR = "Fewer than two groups have rows of the kind that this notion compares."


@dataclass(frozen=True, eq=False, kw_only=True)
class NotionValue:
    """A notion's value and where it is attained. Subgroups and classes are positions."""

    value: float
    low: float | None = None
    high: float | None = None
    by_class: Floats | None = None
    class_: int | None = None
    subgroup: int | None = None
    versus: int | None = None
    n: float | None = None
    draws: Floats
    """The value on each draw of a model that meets the notion."""
    of_labels: float | None = None
    """What a model that is always right would score, where that is not the ideal value."""
    details: dict[str, float | None] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def peak(values: Floats) -> tuple[int, ...]:
    """Return where the largest value lies.

    Ties, rounding error aside, go to the first subgroup, which is the broadest, and to the last
    class, which in a binary table is the positive one. The class axis is the second, or the only.
    """
    if np.isnan(values).all():
        raise UndefinedError(NO_PAIR)
    places = np.argwhere(values >= np.nanmax(values) - 1e-12)
    class_axis = min(1, values.ndim - 1)
    places = places[places[:, class_axis] == places[:, class_axis].max()]
    return tuple(places[0].tolist())
