"""Finer cuts of a numeric attribute. A quartile dilutes a weakness of the oldest few."""

import numpy as np

from ifef.audit.cells.counts import CellCounts
from ifef.audit.cells.disparities import RateTable
from ifef.audit.cells.groups import Grid
from ifef.core.arrays import Floats
from ifef.core.evidence.columns import cut_at
from ifef.core.evidence.predictions import Predictions

_TAILS = np.array([0.0002, 0.001, 0.005, 0.02, 0.05, 0.1])
_ALWAYS, _FEWEST_IN_A_TAIL = 0.02, 20
"""A tail that holds a smaller share than the first is watched only if it has this many rows."""
_BANDS = 20


def finer_cuts(predictions: Predictions, counts: CellCounts, name: str) -> list[RateTable]:
    """Return the accuracy on either side of each tail's edge, and then in narrow bands.

    Rows with no value are left out, and so are those of cells that are not judged.
    """
    rows = np.flatnonzero(counts.judged.ravel()[counts.index] & ~np.isnan(predictions.scores[name]))
    values = predictions.scores[name][rows].astype(np.float64)
    ordered = np.sort(values[np.isfinite(values)])
    if len(ordered) == 0 or ordered[0] == ordered[-1]:
        return []
    shares = _TAILS[min(_ALWAYS, _FEWEST_IN_A_TAIL / len(ordered)) <= _TAILS]
    tails = _edges(ordered, np.concatenate([shares, 1 - shares]))
    bands = _edges(ordered, np.arange(1, _BANDS) / _BANDS)
    # One pass over the rows counts them between all the edges, and every cut adds those up.
    edges, size = np.union1d(tails, bands), len(counts.classes)
    classes, bins = (
        counts.index[rows] // len(counts.groups),
        np.searchsorted(edges, values, "right"),
    )
    cells = classes * (len(edges) + 1) + bins
    good, n = (
        np.bincount(each, minlength=size * (len(edges) + 1)).reshape(size, -1)
        for each in (cells[predictions.correct[rows]], cells)
    )
    clustering, tables = counts.clustering.take(rows), []
    for cut in (*tails[:, None], bands):
        starts, across = np.append(0, np.searchsorted(edges, cut) + 1), len(cut) + 1
        effect: Floats = np.ones((size, across))
        if clustering.clusters is not None:
            group = np.searchsorted(cut, values, "right")
            by_cell = clustering.effects(across * classes + group, effect.size)
            effect = np.maximum(by_cell.reshape(effect.shape), clustering.effects(group, across))
        tables.append(
            RateTable(
                classes=counts.classes,
                groups=Grid((name,), (cut_at(ordered[:1], cut.tolist()).levels,)),
                good=np.add.reduceat(good, starts, axis=1),
                n=np.add.reduceat(n, starts, axis=1),
                effect=effect,
                hit=counts.hit,
                edges=tuple(cut.tolist()),
            )
        )
    return tables


def _edges(ordered: Floats, shares: Floats) -> Floats:
    """Return short decimals that cut sorted numbers nearly at these shares."""

    def short(edge: float, share: float) -> float:
        slack = min(share, 1 - share, _ALWAYS) * len(ordered) / 5
        place = np.searchsorted(ordered, edge)
        rounded = (float(f"{edge:.{digits}g}") for digits in range(2, 18))
        return next(
            each for each in rounded if abs(np.searchsorted(ordered, each) - place) <= slack
        )

    # Many rows may tie at the least value, and are then the lower tail.
    above_least = ordered[np.searchsorted(ordered, ordered[0], "right")]
    exact = np.maximum(ordered[(shares * len(ordered)).astype(int)], above_least)
    return np.unique(list(map(short, exact, shares)))
