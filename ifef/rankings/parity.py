"""Pairwise parity of a ranking (Cachel, Rundensteiner and Harrison, 2022).

A group's *share* is the part of its (member, non-member) pairs in which the member ranks higher.
Parity is 0.5. ARP is the range of the shares over one attribute's levels, and IRP their range
over the combinations of all attributes.
"""

from dataclasses import dataclass

import numpy as np

from ifef.core.arrays import Floats, Ints
from ifef.core.estimates import Estimate, defined
from ifef.stats.intervals import holm, ratio, wilson
from ifef.stats.partitions import Partition

_SHUFFLED_ROWS = 100_000_000
"""The work of the permutation test: long rankings get fewer shuffles, down to 199."""


@dataclass(frozen=True, kw_only=True)
class GroupShare:
    """How often a group's members outrank the other rows."""

    group: dict[str, str]
    n: int
    share: Estimate
    share_after: float | None


@dataclass(frozen=True, kw_only=True)
class RankParity:
    """The range of the shares over one partition. It is undefined for a single group."""

    metric: str
    """``arp`` or ``irp``."""
    attributes: tuple[str, ...]
    gap: float | None
    noise: float | None
    """The mean gap of a random order."""
    p_value: float | None
    """That the groups differ at all, after Holm's correction over the partitions."""
    gap_from_labels: float | None
    """The gap of a perfect ranking, where the rows have true labels."""
    gap_after: float | None
    groups: tuple[GroupShare, ...]


def rows_beaten(scores: Floats | Ints) -> Floats:
    """Return how many rows each row outranks, a tie counting a half. Summed, it is Borda's count.

    >>> rows_beaten(np.array([3, 9, 3, 1])).tolist()
    [1.5, 3.0, 1.5, 0.0]
    """
    _, index, counts = np.unique(scores, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - (counts + 1) / 2)[index])


def favoured_shares(beaten: Floats, index: Ints) -> Floats:
    """Return each group's share, (G,), from ``rows_beaten``. It is NaN for a lone group."""
    return _shares(np.bincount(index, weights=beaten).astype(float), np.bincount(index))


def measure_parity(
    scores: Floats,
    parts: list[Partition],
    *,
    rng: np.random.Generator,
    after: Floats | None = None,
    relevant: Ints | None = None,
) -> tuple[RankParity, ...]:
    """Measure every partition. ``after`` are new scores, and ``relevant`` the true 0/1 labels.

    A share's interval is Wilson's at the smaller of the two sizes, which bounds the variance of
    the Mann-Whitney statistic for any distribution of scores, so it errs on the wide side.
    """
    beaten = rows_beaten(scores)
    others = [None if each is None else rows_beaten(each) for each in (after, relevant)]
    noise, p_values = _against_chance(beaten, parts, rng)
    shares = [favoured_shares(beaten, part.index) for part in parts]
    results = []
    for i, part in enumerate(parts):
        later, ideal = (
            np.full(len(part.groups), np.nan) if each is None else favoured_shares(each, part.index)
            for each in others
        )
        smaller = np.minimum(part.sizes, len(scores) - part.sizes)
        columns = (part.sizes, later, shares[i], *wilson(shares[i] * smaller, smaller))
        results.append(
            RankParity(
                metric="arp" if len(part.attributes) == 1 else "irp",
                attributes=part.attributes,
                gap=defined(np.ptp(shares[i])),
                noise=defined(noise[i]),
                p_value=defined(p_values[i]),
                gap_from_labels=defined(np.ptp(ideal)),
                gap_after=defined(np.ptp(later)),
                groups=tuple(
                    GroupShare(
                        group=group, n=int(n), share=Estimate.of(*share), share_after=defined(new)
                    )
                    for group, n, new, *share in zip(part.groups, *columns, strict=True)
                ),
            )
        )
    return tuple(results)


def _shares(totals: Floats, sizes: Ints) -> Floats:
    # Pairs inside a group add a constant to its total.
    return ratio(totals - sizes * (sizes - 1) / 2, sizes * (sizes.sum() - sizes))


def _against_chance(
    beaten: Floats, parts: list[Partition], rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return each partition's mean gap and p-value under shuffles. The last refines the others.

    The test is Kruskal and Wallis's. One on the gap itself would be blinded by any tiny group.
    """
    sizes, centred = parts[-1].sizes, beaten - beaten.mean()
    starts = np.cumsum(sizes) - sizes
    shuffles = int(np.clip(_SHUFFLED_ROWS // len(beaten), 199, 1999))
    totals = [np.bincount(parts[-1].index, weights=centred)]
    totals += [np.add.reduceat(rng.permutation(centred), starts) for _ in range(shuffles)]
    member = np.unique(parts[-1].index, return_index=True)[1]
    noise, p_values = np.full((2, len(parts)), np.nan)
    for i, part in enumerate(parts):
        if len(part.groups) > 1:
            merged = np.zeros((len(totals), len(part.groups)))
            np.add.at(merged.T, part.index[member], np.transpose(totals))
            shares = _shares(merged[1:] + part.sizes * beaten.mean(), part.sizes)
            spread = (merged**2 / part.sizes).sum(axis=1)
            noise[i] = np.ptp(shares, axis=1).mean()
            p_values[i] = np.mean(spread >= spread[0] * (1 - 1e-12))
    known = ~np.isnan(p_values)
    p_values[known] = holm(p_values[known])
    return noise, p_values
