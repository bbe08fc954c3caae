"""Metric fairness: rows that lie close together should get outputs that do.

The approximate form is from Rothblum and Yona (2018), and multifairness, which averages over
sets of pairs, from Kim, Reingold and Rothblum (2018).
"""

from dataclasses import dataclass

import numpy as np

from ifef.audit.notions.families import Family
from ifef.audit.notions.study import Study, UndefinedError, count_draws
from ifef.audit.notions.value import NotionValue
from ifef.core.arrays import Floats, Ints
from ifef.core.parallel import slices
from ifef.stats.bounds import largest
from ifef.stats.intervals import ratio
from ifef.stats.probabilities import scored_rows

_ALL_PAIRS_UP_TO = 2_000
_SAMPLED_PAIRS = 100_000
_CHUNK = 1 << 21
_METRIC = (
    "Distance is the angle between the table's embeddings, over π. A model's own embedding "
    "flatters it."
)


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs of rows, and the distance in [0, 1] between the two of each."""

    first: Ints
    second: Ints
    distances: Floats

    def excess(self, probabilities: Floats) -> Floats:
        """Return each pair's total variation distance between outputs, less its own distance."""
        steps = _steps(len(self.first), probabilities.shape[1])
        apart = []
        for part in steps:
            first, second = (probabilities.take(end[part], 0) for end in (self.first, self.second))
            apart.append(np.einsum("ij->i", np.abs(first - second)))
        return np.asarray(np.concatenate(apart) / 2 - self.distances)


def angular_pairs(embeddings: Floats, rng: np.random.Generator) -> Pairs:
    """Return all pairs, or a sample for many rows. A zero or non-finite embedding is in none."""
    norms = np.linalg.norm(embeddings, axis=1)
    rows = np.flatnonzero(np.isfinite(norms) & (norms > 0))
    if len(rows) < 2:
        raise UndefinedError("Fewer than two rows have an embedding that is not zero.")
    if len(rows) <= _ALL_PAIRS_UP_TO:
        first, second = np.triu_indices(len(rows), 1)
        units = embeddings[rows].astype(np.float64) / norms[rows, None]
        cosines = (units @ units.T)[first, second]
        first, second = rows[first], rows[second]
    else:
        first = rng.integers(len(rows), size=_SAMPLED_PAIRS)
        second = rows[(first + rng.integers(1, len(rows), size=_SAMPLED_PAIRS)) % len(rows)]
        first = rows[first]
        dots = [
            np.einsum("ij,ij->i", embeddings[first[part]], embeddings[second[part]], dtype=float)
            for part in _steps(_SAMPLED_PAIRS, embeddings.shape[1])
        ]
        cosines = np.concatenate(dots) / (norms[first] * norms[second])
    return Pairs(first, second, np.arccos(np.clip(cosines, -1, 1)) / np.pi)


def set_means(pairs: Pairs, values: Floats, group: Ints, family: Family) -> tuple[Floats, Floats]:
    """Return (F, F) a value's mean over the pairs that join two subgroups, and their number."""
    groups = family.group_count
    slots = group[pairs.first] * groups + group[pairs.second]

    def summed(weights: Floats | None) -> Floats:
        table = np.bincount(slots, weights, minlength=groups**2).reshape(groups, groups)
        return family.sum(family.sum(table + table.T).T)

    sums, counts = summed(values), summed(None)
    return ratio(sums, counts), counts / (1 + np.eye(len(family)))


def metric_fairness(study: Study, family: Family) -> NotionValue:
    """Return the share of pairs whose outputs differ by more than their distance plus a slack."""
    pairs, excess = _excess(study, family)
    broken = (excess > study.settings.slack + 1e-12).astype(np.float64)
    shares, counts = set_means(pairs, broken, study.scored[0], family)
    subgroup, versus = divmod(int(np.nanargmax(shares)), len(family))
    return NotionValue(
        value=float(broken.mean()),
        subgroup=subgroup,
        versus=versus,
        draws=np.zeros(1),  # A model with no such pair has none in any sample.
        details={"share_in_groups": shares[subgroup, versus], "pairs": counts[subgroup, versus]},
        notes=(_METRIC,),
    )


def metric_multifairness(study: Study, family: Family) -> NotionValue:
    """Return the largest mean excess between two subgroups. Noise is for shuffled subgroups."""
    pairs, excess = _excess(study, family)
    group, rng = study.scored[0], study.rng("shuffle")
    means, counts = set_means(pairs, excess, group, family)
    subgroup, versus = divmod(int(np.nanargmax(means)), len(family))
    draws = [
        largest(set_means(pairs, excess, rng.permutation(group), family)[0], axis=(0, 1))
        for _ in range(count_draws(max(4000, len(excess) // 10, means.size)))
    ]
    return NotionValue(
        value=max(0.0, float(means[subgroup, versus])),
        subgroup=subgroup,
        versus=versus,
        draws=np.maximum(draws, 0),
        details={"pairs": counts[subgroup, versus]},
        notes=(_METRIC,),
    )


def _excess(study: Study, family: Family) -> tuple[Pairs, Floats]:
    count_draws(len(family) ** 2)
    table = study.predictions
    assert table.embeddings is not None
    probabilities = study.scored[2]
    whole = len(probabilities) == len(table)
    embeddings = table.embeddings if whole else table.embeddings[scored_rows(table)]
    pairs = angular_pairs(embeddings, study.rng("pairs"))
    return pairs, pairs.excess(probabilities)


def _steps(count: int, width: int) -> list[slice]:
    return slices(count, max(1, _CHUNK // width))
