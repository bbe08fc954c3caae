"""Which photos get which edits, within a budget of model runs."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np

from ifef.core.arrays import Floats, Ints
from ifef.core.evidence.conditions import EDITS, STRENGTHS

_RUNS_A_PHOTO = 3.75
"""With the audit's own run and the edits' cost, under five times the time of an audit."""
_FEWEST_RUNS, _MOST_RUNS = 3_000, 80_000
"""For all nine edits, a first sample of about 80 and 2,000 photos at each strength."""
LEADS = 2
_FOR_LEADS = 0.3
"""With many edits, this share of the runs waits for those in which a subgroup looks weakest."""


def looks(edits: int) -> int:
    """Return how often an edit's result may be examined. Tests divide their error rate by it."""
    return 2 if edits > 2 * LEADS else 1


class Batch(NamedTuple):
    """The images that get one edit at one strength, in rising order."""

    edit: str
    strength: int
    images: Ints
    weights: Floats
    """The inverse of the edited copies that each could expect, over all strengths."""


def plan_batches(
    cells: Ints, edits: Sequence[str], seed: int, leads: Collection[str] = ()
) -> list[Batch]:
    """Choose the images to edit, given each one's cell. Those of cell −1 get no edit.

    Two things buy power. A photo gets a second strength of an edit only when all in its cell have
    had one, since a new photo says more. And a cell's part of the sample follows the square root
    of its size, so that a small group can be told from the rest. The sample of an edit among
    the ``leads`` continues the one that it has otherwise.
    """
    images = np.flatnonzero(cells >= 0)
    _, cells, sizes = np.unique(cells[images], return_inverse=True, return_counts=True)
    budget = np.clip(_RUNS_A_PHOTO * len(images), _FEWEST_RUNS, _MOST_RUNS)
    waiting, batches = budget * _FOR_LEADS * (looks(len(edits)) > 1), []
    for edit in edits:
        runs = _allocate(sizes, (budget - waiting) / len(edits) + waiting / LEADS * (edit in leads))
        rng = np.random.default_rng([seed, list(EDITS).index(edit)])
        by_cell = np.lexsort((rng.random(len(cells)), cells))
        # Systematic sampling rounds each cell's runs up or down, and keeps their expectation.
        ends = np.floor(np.cumsum(runs) + rng.uniform(1e-6, 1 - 1e-6)).astype(np.int64)
        cell = np.repeat(np.arange(len(sizes)), np.diff(ends, prepend=0))
        turn, place = np.divmod(np.arange(len(cell)) - np.searchsorted(cell, cell), sizes[cell])
        chosen = by_cell[(np.cumsum(sizes) - sizes)[cell] + place]
        level = (rng.integers(len(STRENGTHS)) + cell + place + turn) % len(STRENGTHS)
        for at, strength in enumerate(STRENGTHS):
            own = np.sort(chosen[level == at])
            batches.append(Batch(edit, strength, images[own], (sizes / runs)[cells[own]]))
    return batches


def _allocate(sizes: Ints, total: float) -> Floats:
    """Share the runs by the root of each cell's size, with at most every strength for a photo."""
    low, high = 0.0, total
    for _ in range(60):
        scale = (low + high) / 2
        runs = np.minimum(scale * np.sqrt(sizes), len(STRENGTHS) * sizes)
        low, high = (scale, high) if runs.sum() < total else (low, scale)
    return np.asarray(runs)
