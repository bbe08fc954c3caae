"""Folds that keep a photo with its copies and its cluster."""

from collections.abc import Sequence

import numpy as np

from ifef.core.arrays import Floats, Ints
from ifef.core.parallel import slices
from ifef.mitigation.refit.kernel import NystroemFeatures

_SKETCH = 128
"""Random directions, which keep a cosine near 1 to about 0.02."""
_COPY_COSINE = 0.9
_MOST_SHARE = 0.05
"""A larger set of rows that look alike is a kind of image, and not the copies of one."""
_COSINES_AT_ONCE = 1 << 24


def join_relatives(columns: Sequence[Ints]) -> Ints:
    """Number the sets of rows that equal values in any of the columns connect.

    >>> join_relatives([np.array([5, 5, 6, 7]), np.array([1, 2, 2, 3])]).tolist()
    [0, 0, 0, 1]
    """
    firsts = (np.unique(each, return_index=True, return_inverse=True)[1:] for each in columns)
    return _connected([first[codes] for first, codes in firsts])


def near_copies(features: Floats, kernel: NystroemFeatures, rng: np.random.Generator) -> Ints:
    """Number the sets of rows whose features all but agree, as a resized copy's do.

    The head remembers its rows, so a copy in another fold would pass for a gain.
    """
    count, width = features.shape
    directions = rng.standard_normal((width, _SKETCH), dtype=np.float32)
    pieces = slices(count, max(1, _COSINES_AT_ONCE // max(count, width)))
    sketch = np.vstack([kernel.standardise(features[piece]) @ directions for piece in pieces])
    sketch /= np.maximum(np.linalg.norm(sketch, axis=1, keepdims=True), 1e-6)
    first = [(sketch[each] @ sketch[: each.stop].T > _COPY_COSINE).argmax(1) for each in pieces]
    sets = _connected([np.concatenate(first)])
    return np.where(np.bincount(sets)[sets] > _MOST_SHARE * count, count + np.arange(count), sets)


def _connected(links: Sequence[Ints]) -> Ints:
    """Number the sets that result when each array joins row ``i`` to row ``array[i]``."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count, targets = len(links[0]), np.concatenate(links)
    sources = np.tile(np.arange(count), len(links))
    graph = coo_array((np.ones(len(targets)), (sources, targets)), shape=(count, count))
    return np.asarray(connected_components(graph, directed=False)[1])
