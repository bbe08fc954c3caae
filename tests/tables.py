"""Predictions tables whose truth is known."""

from dataclasses import replace
from functools import cache

import numpy as np

from ifef.audit.cells.counts import count_cells
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import Predictions

BY = ("lighting", "background")


def from_counts(hits, totals, *, attributes=None):
    """Return evidence with these (classes, groups) counts. Four groups get the usual names."""
    hits, totals = np.broadcast_arrays(np.atleast_2d(hits), np.atleast_2d(totals))
    classes, groups = totals.shape
    if attributes is None and groups == 4:
        attributes = {"lighting": ("low", "high"), "background": ("simple", "complex")}
    attributes = attributes or {"site": tuple(f"s{g}" for g in range(groups))}
    cells = np.repeat(np.arange(totals.size), totals.ravel())
    place = np.arange(len(cells)) - np.searchsorted(cells, cells)
    y_true = cells // groups
    names = tuple(f"c{k}" for k in range(max(classes, 2)))
    codes = np.unravel_index(cells % groups, [len(levels) for levels in attributes.values()])
    predictions = Predictions(
        classes=names,
        y_true=y_true,
        y_pred=np.where(place < hits.ravel()[cells], y_true, (y_true + 1) % len(names)),
        attributes={
            name: Categorical(column, levels)
            for (name, levels), column in zip(attributes.items(), codes, strict=True)
        },
        files=np.array([f"{row}.jpg" for row in range(len(cells))], dtype=object),
    )
    return Evidence(predictions=predictions, by=tuple(attributes))


@cache
def _layout(shape):
    evidence = from_counts(np.ones(shape, int), 1)
    return count_cells(evidence.predictions, evidence.by)


def counts_of(hits, totals):
    """Return the accuracy counts alone, quickly enough for simulations."""
    hits, totals = np.broadcast_arrays(np.atleast_2d(hits), np.atleast_2d(totals))
    return replace(_layout(totals.shape), hits=hits, n=totals)


def draws(truth, totals, runs, seed=0):
    """Yield the counts of test sets drawn from true (classes, groups) accuracies."""
    rng = np.random.default_rng(seed)
    truth, totals = np.broadcast_arrays(np.atleast_2d(truth), totals)
    for _ in range(runs):
        yield counts_of(rng.binomial(totals, truth), totals)
