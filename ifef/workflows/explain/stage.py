"""One measurement, made a few images at a time while each is decoded."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

from ifef.inference.graphs.graph import Array
from ifef.workflows.explain.photos import MaskedImage

Arrays: TypeAlias = dict[str, Array]


@dataclass(frozen=True, eq=False)
class Stage:
    """Fills one part of the measurements."""

    part: str
    title: str
    """What the part is called when it fails."""
    rows: Collection[int]
    measure: Callable[[Sequence[MaskedImage]], Arrays]
    """Returns ``rows``, which may leave some images out, and other arrays of that length."""
    constants: Arrays = field(default_factory=dict)
