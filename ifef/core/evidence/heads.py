"""One of the several tables of an audit: a head of its model, or one label of many."""

import re
from dataclasses import dataclass

import numpy as np

from ifef.core.arrays import Floats, Ints
from ifef.core.evidence.predictions import NO_PREDICTION, predicted_classes

MAX_HEADS = 100
"""Each gets a search, a page and a share of the error rate."""


@dataclass(frozen=True, kw_only=True)
class Head:
    """What a table is of, and how its scores become predictions."""

    name: str
    column: str
    """The column of its true labels."""
    threshold: float | None = None
    """For a label, whose classes are its absence and its presence: the score that says yes."""
    within_one: bool = False
    """Whether a class next to the true one is stored, and so counted, as the true one."""
    unlabelled: int = 0
    """The images that are left out because this label is not known for them."""

    @property
    def is_label(self) -> bool:
        return self.threshold is not None

    def decide(self, probabilities: Floats, y_true: Ints) -> Ints:
        """Return the predictions that count.

        >>> age = Head(name="age", column="age", within_one=True)
        >>> age.decide(np.eye(4), np.array([1, 1, 1, 1])).tolist()
        [1, 1, 1, 3]
        """
        said = chosen = predicted_classes(probabilities)
        if self.threshold is not None:
            # In the scores' own precision, so that a stored 0.7 reaches a threshold of 0.7.
            chosen = (probabilities[:, 1] >= probabilities.dtype.type(self.threshold)).astype(int)
        elif self.within_one:
            chosen = np.where(np.abs(said - y_true) <= 1, y_true, said)
        return np.where(said == NO_PREDICTION, NO_PREDICTION, chosen).astype(np.int32)


def file_prefix(place: int, name: str) -> str:
    """Return what the names of a head's files start with.

    >>> file_prefix(2, "Pleural effusion/left")
    '3-pleural-effusion-left.'
    """
    return "-".join([str(place + 1), *re.findall("[a-z0-9]+", name.lower()[:40])]) + "."
