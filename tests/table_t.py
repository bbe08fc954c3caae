"""Table T: 100 rows, two binary attributes and two classes, small enough to check by hand."""

import numpy as np

from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.predictions import Predictions

BY = ("a", "b")
# (a, b): true positives, false negatives, false positives, true negatives
COUNTS = {(0, 0): (16, 4, 8, 12), (0, 1): (6, 4, 2, 18), (1, 0): (4, 6, 1, 9), (1, 1): (4, 1, 3, 2)}
_OUTCOMES = ((1, 1), (1, 0), (0, 1), (0, 0))


def columns():
    """Return the arrays a, b, y_true and y_pred."""
    rows = [
        (*group, *outcome)
        for group, counts in COUNTS.items()
        for outcome, count in zip(_OUTCOMES, counts, strict=True)
        for _ in range(count)
    ]
    return tuple(np.array(rows).T)


def table_t():
    """Return the table. Classes and levels are "0" and "1"; the predicted class gets 0.8."""
    a, b, y_true, y_pred = columns()
    return Predictions(
        classes=("0", "1"),
        y_true=y_true,
        y_pred=y_pred,
        probabilities=np.array([[0.8, 0.2], [0.2, 0.8]])[y_pred],
        attributes={"a": Categorical(a, ("0", "1")), "b": Categorical(b, ("0", "1"))},
    )
