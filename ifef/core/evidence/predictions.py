"""The table in the middle: one row an image, whatever made the rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ifef.core.arrays import Bools, Floats, Ints, Texts
from ifef.core.errors import unknown_name
from ifef.core.evidence.columns import Categorical, bin_scores, cut_at

NO_PREDICTION = -1
"""The prediction for a row whose scores are not finite. It counts as an error."""
AUDIT_COLUMNS = ("file", "label", "prediction", "probabilities", "digest", "embedding")
"""An audit's own table has these columns, so no attribute can have their names."""


def predicted_classes(probabilities: Floats) -> Ints:
    """Return each row's likeliest class, the first on a tie, or ``NO_PREDICTION``."""
    finite = np.isfinite(probabilities).all(axis=1)
    return np.where(finite, probabilities.argmax(axis=1), NO_PREDICTION).astype(np.int32)


@dataclass(frozen=True, eq=False, kw_only=True)
class Predictions:
    """What a classifier said about N rows with K classes, and what is known of each row."""

    classes: tuple[str, ...]
    y_true: Ints
    """(N,) indices into ``classes``."""
    y_pred: Ints
    """(N,) indices into ``classes``, or ``NO_PREDICTION``."""
    probabilities: Floats | None = None
    """(N, K). A row with no prediction holds NaN."""
    attributes: Mapping[str, Categorical] = field(default_factory=dict)
    """Columns of named levels, such as ``lighting``."""
    scores: Mapping[str, Floats] = field(default_factory=dict)
    """Numeric columns, such as ``brightness``. NaN is a missing value."""
    cuts: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    """The edges that the user chose for some of ``scores``."""
    files: Texts | None = None
    """(N,) paths relative to the dataset, with forward slashes."""
    digests: Ints | None = None
    """(N,) uint64 hashes of the files' bytes."""
    embeddings: Floats | None = None
    """(N, D) features of the penultimate layer."""
    boxes: Floats | None = None
    """(N, 4) corners in 0-1, where a row is an object. ``NO_PREDICTION`` then means not found."""

    def __post_init__(self) -> None:
        optional = (self.probabilities, self.files, self.digests, self.embeddings, self.boxes)
        columns = (self.y_pred, *optional, *self.attributes.values(), *self.scores.values())
        if any(column is not None and len(column) != len(self) for column in columns):
            raise ValueError("every column needs one value a row")
        if self.probabilities is not None and self.probabilities.shape[1] != len(self.classes):
            raise ValueError("probabilities need one column a class")

    def __len__(self) -> int:
        return len(self.y_true)

    @cached_property
    def correct(self) -> Bools:
        """(N,) whether each prediction is right."""
        return np.asarray(self.y_true == self.y_pred)

    def predicted_name(self, row: int) -> str | None:
        """Return the class predicted for a row, or None where its scores were not finite."""
        return None if self.y_pred[row] == NO_PREDICTION else self.classes[self.y_pred[row]]

    def confidence(self, rows: Ints) -> Floats:
        """Return the probability of the predicted class in some rows, or 0 where there is none."""
        if self.probabilities is None:
            return np.zeros(len(rows))
        return np.asarray(np.nan_to_num(self.probabilities[rows, self.y_pred[rows]]))

    def attribute(self, name: str) -> Categorical:
        """Return a column as levels, binning a numeric one at its cuts, or else its quartiles."""
        if name in self.attributes:
            return self.attributes[name]
        if name in self.cuts:
            return cut_at(self.scores[name], self.cuts[name])
        if name in self.scores:
            return bin_scores(self.scores[name])
        names = [*self.attributes, *self.scores]
        raise unknown_name("attribute", name, names, otherwise="Add it as a column.")

    def take(self, rows: Ints | Bools) -> "Predictions":
        """Return the chosen rows, with the same classes and levels."""
        return Predictions(
            classes=self.classes,
            y_true=self.y_true[rows],
            y_pred=self.y_pred[rows],
            probabilities=None if self.probabilities is None else self.probabilities[rows],
            attributes={name: column.take(rows) for name, column in self.attributes.items()},
            scores={name: column[rows] for name, column in self.scores.items()},
            cuts=self.cuts,
            files=None if self.files is None else self.files[rows],
            digests=None if self.digests is None else self.digests[rows],
            embeddings=None if self.embeddings is None else self.embeddings[rows],
            boxes=None if self.boxes is None else self.boxes[rows],
        )
