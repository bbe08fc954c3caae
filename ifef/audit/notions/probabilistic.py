"""Probabilistic fairness and its bound from marginals (Molina and Loiseau, 2022).

A comparison is a predicted class and two groups, drawn as predictions fall. Its unfairness u is
the absolute log ratio of the two groups' rates of that class.
"""

import math
from collections.abc import Callable, Sequence
from itertools import combinations

import numpy as np

from ifef.audit.notions.families import Family
from ifef.audit.notions.ranges import log_range
from ifef.audit.notions.study import Study, UndefinedError
from ifef.audit.notions.value import NO_PAIR, NotionValue, peak
from ifef.core.arrays import Floats
from ifef.stats.bounds import largest, least
from ifef.stats.intervals import ratio

_LEAST_COUNT = 10
"""Attributes are merged to tighten the bound only while every count stays at least this."""
_MOST_DRAWS = 59
_CLASS_SPACING = 128.0
"""Wider than twice any log rate, so that one sorted array holds every class apart."""


def share_above(selected: Floats, sizes: Floats) -> Callable[[float], float]:
    """Return the function ε -> P(u > ε), from (G, C) predictions and (G,) rows by group."""
    group, class_ = np.nonzero(selected)
    counts = selected[group, class_]
    places = np.log(counts / sizes[group]) + class_ * _CLASS_SPACING
    order = np.argsort(places)
    places, counts, class_ = places[order], counts[order], class_[order]
    running = np.concatenate([[0.0], np.cumsum(counts)])
    ends = running[np.searchsorted(class_, class_, side="right")]
    weights = 2 * counts / (selected.sum(axis=0)[class_] * selected.sum())
    return lambda epsilon: float(
        weights @ (ends - running[np.searchsorted(places, places + epsilon, side="right")])
    )


def probable_epsilon(selected: Floats, sizes: Floats, *, delta: float) -> float:
    """Return the least ε that fewer than a share ``delta`` of comparisons exceed."""
    above = share_above(selected, sizes)
    low, high = 0.0, _CLASS_SPACING / 4
    for _ in range(42):
        middle = (low + high) / 2
        low, high = (low, middle) if above(middle) < delta else (middle, high)
    return round(high, 9)


def marginal_estimate(selected: Floats, sizes: Floats, blocks: Sequence[tuple[int, ...]]) -> float:
    """Return the ε that independent blocks of attributes would give. Arrays have an axis each."""
    total = np.zeros(selected.shape[-1])
    for block in blocks:
        hits, rows = _margin(selected, block), _margin(sizes[..., None], block)
        total += np.nan_to_num(log_range(ratio(hits, rows).reshape(-1, len(total))), posinf=np.inf)
    return float(total.max())


def dependence(counts: Floats, blocks: Sequence[tuple[int, ...]]) -> float:
    """Return the deviation of ln(joint / product of the blocks' margins), given the last axis."""
    given = _margin(counts, ())
    present = counts > 0
    with np.errstate(divide="ignore", invalid="ignore"):
        logs = np.log(counts / given) - sum(np.log(_margin(counts, b) / given) for b in blocks)
    logs, weights = logs[present], counts[present]
    return math.sqrt(np.average((logs - np.average(logs, weights=weights)) ** 2, weights=weights))


def marginal_bound(
    selected: Floats, sizes: Floats, blocks: Sequence[tuple[int, ...]], *, delta: float
) -> float:
    """Return Chebyshev's bound on ``probable_epsilon``, which needs only the blocks' margins."""
    spread = _spread(selected, sizes, blocks)
    return marginal_estimate(selected, sizes, blocks) + 2 * math.sqrt(2 / delta) * spread


def merged_blocks(selected: Floats, sizes: Floats) -> list[tuple[int, ...]]:
    """Merge the pair of blocks that leaves the least dependence, while the counts allow."""
    blocks: list[tuple[int, ...]] = [(axis,) for axis in range(sizes.ndim)]
    while options := [
        [first + second, *(block for block in blocks if block not in (first, second))]
        for first, second in combinations(blocks, 2)
        if _margin(selected, first + second).min() >= _LEAST_COUNT
    ]:
        blocks = min(options, key=lambda option: _spread(selected, sizes, option))
    return blocks


def probabilistic_fairness(study: Study, family: Family) -> NotionValue:
    """Return the ε that holds but for a share δ of comparisons. The widest pair is named."""
    events, sizes, delta = study.events("selection", family), study.sizes, study.settings.delta
    if np.count_nonzero(sizes) < 2 or not events.hits.any():
        raise UndefinedError(NO_PAIR)
    rates = np.where(events.hits > 0, ratio(events.hits, events.totals), np.nan)
    (class_,) = peak(largest(rates) / least(rates))
    lowest = int(np.nanargmin(rates[:, class_]))
    selected, rows = events.hits.reshape(*family.shape, -1), sizes.reshape(family.shape)
    single = [(axis,) for axis in range(rows.ndim)]
    draws = np.moveaxis(events.drawn, -1, 0)[:_MOST_DRAWS]
    return NotionValue(
        value=probable_epsilon(events.hits, sizes, delta=delta),
        class_=class_,
        subgroup=lowest,
        versus=int(np.nanargmax(rates[:, class_])),
        n=sizes[lowest],
        draws=np.array([probable_epsilon(each, sizes, delta=delta) for each in draws]),
        of_labels=probable_epsilon(study.counts("label")[0], sizes, delta=delta),
        details={
            "delta": delta,
            "marginal_estimate": marginal_estimate(selected, rows, single),
            "marginal_bound": marginal_bound(selected, rows, single, delta=delta),
            "merged_bound": marginal_bound(
                selected, rows, merged_blocks(selected, rows), delta=delta
            ),
        },
    )


def _margin(counts: Floats, block: tuple[int, ...]) -> Floats:
    others = tuple(axis for axis in range(counts.ndim - 1) if axis not in block)
    return np.asarray(counts.sum(axis=others, keepdims=True))


def _spread(selected: Floats, sizes: Floats, blocks: Sequence[tuple[int, ...]]) -> float:
    deviations = dependence(sizes[..., None], blocks), dependence(selected, blocks)
    return math.pow(sum(math.pow(each, 2 / 3) for each in deviations), 1.5)
