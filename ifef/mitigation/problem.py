"""What every post-processor is given, and what it must be able to do."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, Protocol, TypeAlias, runtime_checkable

import numpy as np

from ifef.audit.notions.families import Family
from ifef.core.arrays import Bools, Floats, Ints, one_hot, sum_by_code
from ifef.mitigation.constraints import DEFAULT_CONSTRAINT, events_of

if TYPE_CHECKING:
    from ifef.inference.graphs.appender import GraphAppender

LEAST_PROBABILITY = 1e-12

Score: TypeAlias = Callable[[Floats, Floats], float]
"""A method's objective, from (N, K) outputs and (N,) weights on the rows. Lower is better."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Rows:
    """What is known of N rows when they are predicted. Nothing here is missing or NaN."""

    y_pred: Ints
    probabilities: Floats
    """(N, K). Where a table has none, they are one-hot."""
    embeddings: Floats
    """(N, D). D is 0 for a method that does not use them."""
    group: Ints
    """Each row's combination of attribute levels."""

    def __len__(self) -> int:
        return len(self.y_pred)

    def take(self, rows: Ints | Bools) -> "Rows":
        """Return the chosen rows."""
        return Rows(
            y_pred=self.y_pred[rows],
            probabilities=self.probabilities[rows],
            embeddings=self.embeddings[rows],
            group=self.group[rows],
        )

    def log_probabilities(self) -> Floats:
        """Return the model's logits, but for a constant in each row."""
        return np.asarray(np.log(np.maximum(self.probabilities, LEAST_PROBABILITY)))


@dataclass(frozen=True, eq=False, kw_only=True)
class Problem:
    """Labelled rows, their groups, and what is asked of them."""

    rows: Rows
    y_true: Ints
    family: Family
    constraint: str = DEFAULT_CONSTRAINT
    tolerance: float = 0.0

    @property
    def classes(self) -> int:
        """K."""
        return int(self.rows.probabilities.shape[1])

    @property
    def groups(self) -> int:
        """G."""
        return self.family.group_count

    @cached_property
    def labels(self) -> Floats:
        """(N, K), one-hot."""
        return one_hot(self.y_true, self.classes)

    @cached_property
    def events(self) -> Floats:
        """(E, N, K): whether each row is among those that a class's constraint is about."""
        return events_of(self.constraint, self.labels)

    @property
    def cells(self) -> Ints:
        """(N,) each row's cell, ``class * G + group``."""
        return np.asarray(self.y_true * self.groups + self.rows.group)

    def event_counts(self, chosen: Floats, weights: Floats) -> Iterator[tuple[Floats, Floats]]:
        """Yield, for each event of the constraint, (G, K) expected choices and rows."""
        for event in self.events * weights[:, None]:
            hits = sum_by_code(self.rows.group, event * chosen, self.groups)
            yield hits, sum_by_code(self.rows.group, event, self.groups)


class Correction(Protocol):
    """A fitted post-processor: a frozen dataclass of arrays."""

    SHAPES: ClassVar[dict[str, str]]
    """Each array's axes, a letter each. K is the classes, G the groups, D the embedding's size."""

    def apply(self, rows: Rows) -> Floats:
        """Return (N, K) new probabilities, or for a randomised rule the chance of each choice."""


@runtime_checkable
class Patchable(Protocol):
    """A correction that needs no attributes, and so can become part of the model."""

    def build(self, tail: "GraphAppender", probabilities: str, embeddings: str) -> str:
        """Add the nodes that do what ``apply`` does, and return the name of their result."""


def project_to_simplex(values: Floats) -> Floats:
    """Return the nearest probabilities to each row.

    >>> project_to_simplex(np.array([[0.9, 0.5, -0.2]])).round(6).tolist()
    [[0.7, 0.3, 0.0]]
    """
    largest_first = -np.sort(-values, axis=1)
    means = (largest_first.cumsum(axis=1) - 1) / np.arange(1, values.shape[1] + 1)
    return np.asarray(np.maximum(values - means.max(axis=1, keepdims=True), 0))


@contextmanager
def one_thread() -> Iterator[None]:
    """Keep BLAS to one thread. A fit is many small products, for which threads only contend."""
    import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded to be limited)
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1):
        yield


def set_aside(count: int, rng: np.random.Generator) -> Bools:
    """Mark three rows in ten, on which a booster decides when to stop."""
    return np.asarray(rng.permutation(count) < 0.3 * count)
