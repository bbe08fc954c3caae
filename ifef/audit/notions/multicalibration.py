"""Multiaccuracy and the grades of multicalibration: the largest |E[subgroup × w(p) × residual]|.

The grades differ in the weights w (Hébert-Johnson et al., 2018; Gopalan et al., 2022). Noise is
what labels drawn from the model's own probabilities would give.
"""

import heapq
from collections.abc import Callable, Iterator

import numpy as np

from ifef.audit.notions.families import Family
from ifef.audit.notions.study import Study, count_draws
from ifef.audit.notions.value import NotionValue, peak
from ifef.core.arrays import Floats, Ints, sum_by_code
from ifef.stats.bounds import largest
from ifef.stats.intervals import ratio
from ifef.stats.probabilities import BINS

_SMOOTH_STEPS = 1000
"""Smooth multicalibration rounds scores to this grid, which moves its value by under 0.0005."""
_MOST_CROSSED_CLASSES = 30


def multiaccuracy(study: Study, family: Family) -> NotionValue:
    """Return the largest mean residual of a subgroup, weighted by the subgroup's share."""
    draws = count_draws(len(family) * len(study.classes) * BINS)
    binned = study.binned
    residuals = family.sum((binned.positives - binned.probability).sum(axis=2))
    drawn = family.sum(_drawn_residuals(study, draws).sum(axis=2))
    return _worst(study, residuals, family.sum(binned.rows.sum(axis=2)), drawn)


def multicalibration(study: Study, family: Family) -> NotionValue:
    """Return the largest mean residual in a subgroup's bin of probability, weighted by share."""
    draws = count_draws(len(family) * len(study.classes) * BINS)
    binned = study.binned
    residuals = family.sum(binned.positives - binned.probability)
    drawn = family.sum(_drawn_residuals(study, draws))
    return _worst(study, residuals, family.sum(binned.rows), drawn)


def low_degree_multicalibration(study: Study, family: Family) -> NotionValue:
    """Weigh each class's residual by powers of its probability, and by each other class's."""
    group, _, probabilities = study.scored
    degree = study.settings.degree
    crossed = study.held if degree > 1 and len(study.held) <= _MOST_CROSSED_CLASSES else ()
    own = probabilities[:, study.classes].astype(np.float64)
    weights = [own**power for power in range(degree)] + [probabilities[:, [j]] for j in crossed]
    count_draws(len(family) * len(study.classes) * len(weights))

    def scores(labels: Ints) -> Floats:
        residuals = (labels[:, None] == study.classes) - own
        sums = (sum_by_code(group, residuals * weight, len(study.groups)) for weight in weights)
        return largest(np.stack([np.abs(family.sum(each)) for each in sums]))

    return _row_reading(study, family, scores, cost=own.size * len(weights) // 50)


def smooth_multicalibration(study: Study, family: Family) -> NotionValue:
    """Weigh residuals by the worst function of the score that is 1-Lipschitz and lies in [0, 1]."""
    group, _, probabilities = study.scored
    partitions = list(family.partitions())
    count_draws(len(family) * len(study.classes))

    def scores(labels: Ints) -> Floats:
        found = np.zeros((len(family), len(study.classes)))
        for column, class_ in enumerate(study.classes):
            p = probabilities[:, class_].astype(np.float64)
            for partition in partitions:
                for subgroup, at, sums in _by_score(partition[group], p, (labels == class_) - p):
                    # No weight exceeds 1, so most subgroups cannot beat the best so far.
                    if np.abs(sums).sum() > found[:, column].max():
                        found[subgroup, column] = smooth_error(at, sums)
        return found

    cost = len(group) * len(study.classes) * len(partitions)
    return _row_reading(study, family, scores, cost=cost)


def smooth_error(scores: Floats, residuals: Floats) -> float:
    """Return max |Σ w(score) × residual| over 1-Lipschitz w into [0, 1]. Scores are ascending.

    The dual of this linear programme is |total| plus the L1 distance from the running sum to a
    curve that rises from 0 to the total, which is an isotonic regression, solved with a heap.

    >>> round(smooth_error(np.array([0.2, 0.8]), np.array([0.008, -0.032])), 6)
    0.0288
    """
    running = np.cumsum(residuals if residuals.sum() >= 0 else -residuals)
    total, widths = max(0.0, float(running[-1])), np.diff(scores)
    inside = np.clip(running[:-1], 0, total)
    cost = total + float(widths @ np.abs(running[:-1] - inside))
    heap: list[list[float]] = []
    for height, width in zip(inside.tolist(), widths.tolist(), strict=True):
        heapq.heappush(heap, [-height, 2 * width])
        while width > 0:
            moved = min(width, heap[0][1])
            cost += (-heap[0][0] - height) * moved
            width -= moved
            heap[0][1] -= moved
            if heap[0][1] <= 0:
                heapq.heappop(heap)
    return cost


def _by_score(subgroup: Ints, p: Floats, residuals: Floats) -> Iterator[tuple[int, Floats, Floats]]:
    """Yield each subgroup with its distinct rounded scores and the residual summed at each."""
    steps = np.rint(p * _SMOOTH_STEPS).astype(np.int64)
    keys, inverse = np.unique(subgroup * (_SMOOTH_STEPS + 1) + steps, return_inverse=True)
    sums = np.asarray(np.bincount(inverse, residuals), dtype=np.float64)
    subgroups, steps = np.divmod(keys, _SMOOTH_STEPS + 1)
    for part in np.split(np.arange(len(keys)), np.flatnonzero(np.diff(subgroups)) + 1):
        yield int(subgroups[part[0]]), steps[part] / _SMOOTH_STEPS, sums[part]


def _drawn_residuals(study: Study, draws: int) -> Floats:
    rows, probability = study.binned.rows, study.binned.probability
    drawn = study.binomial(rows, ratio(probability, rows), draws, "calibrated")
    drawn -= probability[..., None]
    if len(study.classes) == len(study.predictions.classes) == 2:
        drawn[:, 0] = -drawn[:, 1, ::-1]
    return drawn


def _worst(study: Study, residuals: Floats, rows: Floats, drawn: Floats) -> NotionValue:
    """Read (F, C) or (F, C, BINS) sums of residuals."""
    total = len(study.scored[0])
    scores = np.abs(residuals) / total
    place = peak(scores)
    details: dict[str, float | None] = {"residual": float(ratio(residuals[place], rows[place]))}
    if len(place) == 3:
        details |= {"bin_low": place[2] / BINS, "bin_high": (place[2] + 1) / BINS}
    return NotionValue(
        value=float(scores[place]),
        by_class=scores.swapaxes(0, 1).reshape(scores.shape[1], -1).max(axis=1),
        class_=place[1],
        subgroup=place[0],
        n=rows[place],
        draws=np.abs(drawn).reshape(-1, drawn.shape[-1]).max(axis=0) / total,
        details=details,
    )


def _row_reading(
    study: Study, family: Family, scores: Callable[[Ints], Floats], *, cost: int
) -> NotionValue:
    """Read a function from labels to (F, C) sums, redrawing the labels for the noise."""
    group, y_true, probabilities = study.scored
    observed = scores(y_true) / len(group)
    subgroup, class_ = peak(observed)
    rng, running = study.rng("labels"), np.cumsum(probabilities, axis=1)[:, :-1]
    draws = [
        scores((running <= rng.random((len(group), 1))).sum(axis=1)).max()
        for _ in range(count_draws(min(max(cost, 4000), 4_000_000)))
    ]
    return NotionValue(
        value=float(observed[subgroup, class_]),
        by_class=largest(observed),
        class_=class_,
        subgroup=subgroup,
        n=family.sum(np.bincount(group, minlength=len(study.groups)))[subgroup],
        draws=np.array(draws) * np.sqrt(study.overall_effect) / len(group),
    )
