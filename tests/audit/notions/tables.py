"""Random tables for the notions' tests."""

import numpy as np

from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.predictions import Predictions


def build(y_true, y_pred, *, classes=2, probabilities=None, embeddings=None, **columns):
    return Predictions(
        classes=tuple(map(str, range(classes))),
        y_true=np.asarray(y_true),
        y_pred=np.asarray(y_pred),
        probabilities=probabilities,
        embeddings=embeddings,
        attributes={name: Categorical.from_values(values) for name, values in columns.items()},
    )


def lopsided(seed, *, rows=600, classes=2, uneven=1.0):
    """Return a table with unequal groups. With ``uneven=0`` it is calibrated and even."""
    rng = np.random.default_rng(seed)
    a, b = rng.choice(3, rows, p=[0.55, 0.3, 0.15]), rng.choice(2, rows, p=[0.35, 0.65])
    embeddings = rng.normal(size=(rows, classes + 2))
    truth = 1.5 * embeddings[:, :classes]
    logits = truth + uneven * rng.normal(size=(3, 2, classes))[a, b]
    probabilities = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    y_true = (truth + rng.gumbel(size=truth.shape)).argmax(axis=1)
    return build(
        y_true,
        probabilities.argmax(axis=1),
        classes=classes,
        probabilities=probabilities,
        embeddings=embeddings,
        a=a,
        b=b,
    )


def group_of(table):
    return table.attributes["a"].codes * 2 + table.attributes["b"].codes
