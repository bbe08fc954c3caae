"""Tables with known weak slices."""

import numpy as np

from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.predictions import Predictions

LEVELS = (4, 5, 2, 3, 2, 3, 4, 6)
"""Eight independent attributes. One level of each of the first two makes 5% of the rows."""


def table(rng, rows=5000, *, chance=lambda columns: 0.15, levels=LEVELS, scores=0, classes=3):
    """Return a table whose rows are wrong with the chance that a function of its columns gives."""
    codes = {f"a{j}": rng.integers(count, size=rows) for j, count in enumerate(levels)}
    numbers = {f"s{j}": rng.random(rows) for j in range(scores)}
    y_true = rng.integers(classes, size=rows)
    wrong = rng.random(rows) < chance({**codes, **numbers, "class": y_true})
    return Predictions(
        classes=tuple(f"c{k}" for k in range(classes)),
        y_true=y_true,
        y_pred=np.where(wrong, (y_true + rng.integers(1, classes, size=rows)) % classes, y_true),
        attributes={
            name: Categorical(column, tuple(f"v{v}" for v in range(count)))
            for (name, column), count in zip(codes.items(), levels, strict=True)
        },
        scores=numbers,
    )


def two_terms(columns):
    return 0.15 + 0.25 * ((columns["a0"] == 1) & (columns["a1"] == 2))
