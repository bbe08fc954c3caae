"""MANI-Rank's repair: swap rows until every ARP and the IRP are within a limit."""

from collections.abc import Sequence

import numpy as np

from ifef.core.arrays import Ints
from ifef.core.progress import track
from ifef.rankings.parity import favoured_shares

MAX_ROWS = 50_000
"""The time grows with the square of the rows."""


def swap_to_parity(
    order: Ints, indices: Sequence[Ints], *, max_gap: float = 0.1, stride: float = 0.001
) -> tuple[Ints, bool]:
    """Return a new order of the rows, best first, and whether it meets ``max_gap``.

    ``indices`` gives each row's group in each partition. In the partition with the widest gap,
    the lowest member of the most favoured group that has a member of the least favoured below it
    swaps with the nearest such member. The published method then chooses the groups again. Here
    that row keeps sinking until the gap has closed by ``stride``, which saves millions of steps
    in a long ranking; 0 is the published method. On failure the best order met is returned.
    """
    order = np.array(order)
    size = len(order)
    beaten = np.arange(size - 1.0, -1, -1)
    placed = np.array([index[order] for index in indices if index.max() > 0]).reshape(-1, size)
    best, best_gap, stalled = order.copy(), np.inf, 0
    # Small groups can make the limit unreachable, and the swaps then go round in circles.
    patience = 200 + 20 * sum(int(index.max()) for index in indices)
    swaps_left = size * (size - 1) // 2
    with track("Swapping rows") as advance:
        while len(placed):
            shares = [favoured_shares(beaten, index) for index in placed]
            gaps = np.array([np.ptp(each) for each in shares])
            widest, gap = int(gaps.argmax()), gaps.max()
            if gap <= max_gap + 1e-12:
                break
            if gap < best_gap - 1e-12:
                best, best_gap, stalled = order.copy(), gap, 0
            stalled += 1
            if stalled > patience or swaps_left <= 0:
                return best, False
            most, least = shares[widest].argmax(), shares[widest].argmin()
            path = _path(placed[widest], most, least, closing=min(stride, gap - max_gap))
            order[path] = order[np.roll(path, -1)]
            placed[:, path] = placed[:, np.roll(path, -1)]
            swaps_left -= len(path) - 1
            advance(len(path) - 1, status=f"gap {gap:.3f}")
    return order, True


def _path(groups: Ints, most: np.intp, least: np.intp, *, closing: float) -> Ints:
    """Return the position of the row that sinks, then those of the rows that it swaps with."""
    above, below = np.flatnonzero(groups == most), np.flatnonzero(groups == least)
    start = above[np.searchsorted(above, below[-1]) - 1]
    closed_by_a_place = sum(1 / (len(rows) * (len(groups) - len(rows))) for rows in (above, below))
    below = below[np.searchsorted(below, start) :]
    swaps = np.searchsorted(below, start + closing / closed_by_a_place, side="right")
    return np.concatenate([[start], below[: max(swaps, 1)]])
