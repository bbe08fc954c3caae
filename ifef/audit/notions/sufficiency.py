"""Group sufficiency (Shui et al., 2022): a score should mean the same in every group."""

import numpy as np

from ifef.audit.notions.families import Family
from ifef.audit.notions.study import Study, UndefinedError, count_draws
from ifef.audit.notions.value import NO_PAIR, NotionValue, peak
from ifef.core.arrays import Floats
from ifef.stats.intervals import ratio

_BINS = 5


def sufficiency_gap(study: Study, family: Family) -> NotionValue:
    """Return Σ P(subgroup, bin) × |P(label | bin) − P(label | subgroup, bin)| for the worst class.

    The sum runs over subgroups that do not overlap, so a family with several such sets gives the
    largest of their sums. The subgroup that is named adds most to it.
    """
    draws = count_draws(len(family) * len(study.classes) * _BINS)
    rows, positives = (
        table.reshape(*table.shape[:2], _BINS, -1).sum(axis=3)
        for table in (study.binned.rows, study.binned.positives)
    )
    if np.count_nonzero(rows.sum(axis=(1, 2))) < 2:
        raise UndefinedError(NO_PAIR)
    sets = [np.unique(subgroups) for subgroups in family.partitions()]

    def shares(hits: Floats) -> Floats:
        pooled = ratio(hits.sum(axis=0), rows.sum(axis=0)[..., None], otherwise=0)
        excess = family.sum(hits - rows[..., None] * pooled)
        return np.asarray(np.abs(excess).sum(axis=2) / len(study.scored[0]))

    observed = shares(positives[..., None])[..., 0]
    gaps = np.stack([observed[subgroups].sum(axis=0) for subgroups in sets])
    worst, class_ = peak(gaps)
    subgroup = int(sets[worst][observed[sets[worst], class_].argmax()])
    pooled = ratio(positives.sum(axis=0), rows.sum(axis=0))
    drawn = shares(study.binomial(rows, pooled, draws, "sufficiency"))
    if len(study.predictions.classes) == 2:
        drawn = drawn[:, -1:]
    return NotionValue(
        value=float(gaps[worst, class_]),
        by_class=gaps.max(axis=0),
        class_=class_,
        subgroup=subgroup,
        n=family.sum(rows[:, 0].sum(axis=1))[subgroup],
        draws=np.stack([drawn[subgroups].sum(axis=0) for subgroups in sets]).max(axis=(0, 1)),
    )
