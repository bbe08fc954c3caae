"""Seeded, stratified splits and folds that keep related rows together.

scikit-learn's splitters refuse a class with one row, and none of them makes unequal parts that
are both stratified and grouped.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from ifef.core.arrays import Floats, Ints

SPLITS = ("train", "val", "test")
SHARES = (0.70, 0.15, 0.15)


def stratified_split(
    labels: ArrayLike,
    *,
    seed: int,
    groups: ArrayLike | None = None,
    shares: Sequence[float] = SHARES,
) -> dict[str, Ints]:
    """Return the sorted rows of ``train``, ``val`` and ``test``, each with the same label mix.

    ``labels`` (N,) may be classes or cells. Rows with equal ``groups`` (N,), such as copies of
    one photo, share a part. A label with three or more unrelated rows reaches every part whose
    share is not zero, and a label with one row goes to the largest.

    >>> [len(rows) for rows in stratified_split([0] * 80 + [1] * 20, seed=0).values()]
    [70, 15, 15]
    """
    if len(shares) != len(SPLITS) or min(shares) < 0 or not sum(shares) > 0:
        raise ValueError(f"shares must be three numbers that are not negative, got {shares}")
    parts = _assign(labels, groups, np.divide(shares, sum(shares)), np.random.default_rng(seed))
    return {name: np.flatnonzero(parts == part) for part, name in enumerate(SPLITS)}


def stratified_folds(
    labels: ArrayLike, *, seed: int, folds: int = 5, groups: ArrayLike | None = None
) -> Ints:
    """Return each row's fold, (N,). The arguments are those of ``stratified_split``.

    >>> np.bincount(stratified_folds([0] * 8 + [1] * 7, seed=0, folds=3)).tolist()
    [5, 5, 5]
    """
    if folds < 2:
        raise ValueError(f"folds must be at least 2, got {folds}")
    return _assign(labels, groups, np.full(folds, 1 / folds), np.random.default_rng(seed))


def _assign(
    labels: ArrayLike, groups: ArrayLike | None, shares: Floats, rng: np.random.Generator
) -> Ints:
    strata = np.unique(np.asarray(labels), return_inverse=True)[1]
    parts = np.full(len(strata), -1)
    room = _quotas(np.bincount(strata), shares)
    if groups is not None:
        units = np.unique(np.asarray(groups), return_inverse=True)[1]
        if len(units) != len(strata):
            raise ValueError(f"{len(strata)} labels need as many groups, got {len(units)}")
        related = [rows for rows in _members(units) if len(rows) > 1]
        shuffled = (related[index] for index in rng.permutation(len(related)))
        # Large groups go first, while there is still room for them.
        for rows in sorted(shuffled, key=len, reverse=True):
            parts[rows] = _place(strata[rows], room, shares, rng)
    for stratum, rows in enumerate(_members(strata)):
        free = rng.permutation(rows[parts[rows] < 0])
        counts = np.maximum(room[stratum], 0)
        # A group that overfilled one part leaves the others short.
        for _ in range(counts.sum() - len(free)):
            counts[counts.argmax()] -= 1
        parts[free] = np.repeat(np.arange(len(shares)), counts)
    return parts


def _members(codes: Ints) -> list[Ints]:
    """Return the rows of each code."""
    return list(np.split(np.argsort(codes, kind="stable"), np.cumsum(np.bincount(codes)))[:-1])


def _quotas(sizes: Ints, shares: Floats) -> Ints:
    """Return (strata, parts) counts. Rounding errors carry over, so that the totals hold too."""
    quotas = np.zeros((len(sizes), len(shares)), dtype=np.int64)
    owed = np.zeros(len(shares))
    for counts, size in zip(quotas, sizes, strict=True):
        exact = size * shares
        owed += exact
        counts[:] = np.floor(exact + 1e-9)
        for part in np.lexsort((-owed, -shares))[:size]:
            counts[part] = max(counts[part], shares[part] > 0)
        while counts.sum() > size:
            counts[counts.argmax()] -= 1
        while counts.sum() < size:
            counts[np.where(counts < exact, owed - counts, -np.inf).argmax()] += 1
        owed -= counts
    return quotas


def _place(strata: Ints, room: Ints, shares: Floats, rng: np.random.Generator) -> int:
    """Draw a part that has room for one group, or else take the one it overfills least."""
    kinds, counts = np.unique(strata, return_counts=True)
    free = np.maximum(room[kinds], 0)
    overflow = np.where(shares > 0, np.maximum(counts[:, None] - free, 0).sum(axis=0), np.inf)
    if overflow.min() > 0:
        part = int(np.lexsort((-shares, overflow))[0])
    else:
        weights = free.sum(axis=0) * (overflow == 0)
        part = int(rng.choice(len(shares), p=weights / weights.sum()))
    room[kinds, part] -= counts
    return part
