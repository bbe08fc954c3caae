"""What re-ranking changed."""

import math

import numpy as np

from ifef.core.arrays import Floats, Ints
from ifef.rankings.result import Top, TopGroup
from ifef.rankings.top_k import Selection
from ifef.stats.partitions import Partition


def pairs_reversed(scores: Floats) -> float:
    """Return the share of pairs with different scores in which the lower one comes first.

    >>> round(pairs_reversed(np.array([3.0, 1, 2])), 3)
    0.333
    """
    from scipy.stats import kendalltau

    counts = np.unique(scores, return_counts=True)[1]
    pairs = math.comb(len(scores), 2)
    untied = pairs - int((counts * (counts - 1) // 2).sum())
    if not untied:
        return 0.0
    # Kendall's tau-b is (concordant − discordant) / √(pairs · untied pairs).
    tau = kendalltau(scores, -np.arange(len(scores)), method="asymptotic" if pairs > 1 else "auto")
    return max(0.0, round(float(1 - tau.statistic * math.sqrt(pairs / untied)) / 2, 12))


def summarise_top(
    scores: Floats,
    part: Partition,
    before: Ints,
    after: Ints | None,
    relevant: Ints | None,
    sweep: tuple[Selection, ...],
) -> Top:
    """Compare the rows of the top k before and after a repair."""

    def mean(values: Floats | Ints | None, rows: Ints | None) -> float | None:
        return None if values is None or rows is None else float(values[rows].mean())

    def places(rows: Ints | None) -> list[int] | list[None]:
        if rows is None:
            return [None] * len(part.groups)
        return [int(n) for n in np.bincount(part.index[rows], minlength=len(part.groups))]

    columns = zip(part.groups, part.sizes, places(before), places(after), strict=True)
    return Top(
        k=len(before),
        groups=tuple(
            TopGroup(group=group, n=int(n), selected=old or 0, selected_after=new)
            for group, n, old, new in columns
        ),
        mean_score=float(scores[before].mean()),
        mean_score_after=mean(scores, after),
        precision=mean(relevant, before),
        precision_after=mean(relevant, after),
        sweep=sweep,
    )
