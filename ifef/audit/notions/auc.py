"""The worst area under the ROC curve among subgroups, one class against the rest."""

import numpy as np

from ifef.audit.notions.families import Family
from ifef.audit.notions.study import Study, UndefinedError, count_draws
from ifef.audit.notions.value import NotionValue, peak
from ifef.core.arrays import Bools, Floats, Ints
from ifef.stats.bounds import least
from ifef.stats.intervals import ratio


def auc_by_subgroup(subgroup: Ints, scores: Floats, positive: Bools, subgroups: int) -> Floats:
    """Return each subgroup's AUC, with ties worth a half. It needs both kinds of row."""
    distinct, rank = np.unique(scores, return_inverse=True)
    keys = subgroup.astype(np.int64) * len(distinct) + rank
    negatives, keys, subgroup = np.sort(keys[~positive]), keys[positive], subgroup[positive]
    starts = np.searchsorted(negatives, np.arange(subgroups + 1) * len(distinct))
    beaten = (np.searchsorted(negatives, keys) + np.searchsorted(negatives, keys, "right")) / 2
    pairs = np.bincount(subgroup, minlength=subgroups) * np.diff(starts)
    return ratio(np.bincount(subgroup, beaten - starts[subgroup], minlength=subgroups), pairs)


def worst_auc(study: Study, family: Family, *, by_class: bool) -> NotionValue:
    """Return the lowest AUC of a class within a subgroup, or of a subgroup's mean over classes.

    Noise is what shuffling the subgroups among the rows of each class gives.
    """
    group, y_true, probabilities = study.scored
    partitions = list(family.partitions())
    count_draws(len(family) * len(study.classes))

    def areas(group: Ints) -> Floats:
        found = np.full((len(family), len(study.classes)), np.nan)
        for subgroup in (partition[group] for partition in partitions):
            for column, class_ in enumerate(study.classes):
                area = auc_by_subgroup(
                    subgroup, probabilities[:, class_], y_true == class_, len(family)
                )
                found[:, column] = np.fmin(found[:, column], area)
        if by_class:
            return found
        return ratio(np.nansum(found, axis=1), (~np.isnan(found)).sum(axis=1))[:, None]

    observed = areas(group)
    if np.isnan(observed).all():
        raise UndefinedError("No group has rows both in a class and outside it.")
    subgroup, class_ = peak(-observed)
    rng, order, shuffled = study.rng("auc"), np.argsort(y_true, kind="stable"), group.copy()
    draws = []
    cost = len(group) * len(study.classes) * len(partitions)
    for _ in range(count_draws(min(max(cost, 4000), 4_000_000))):
        shuffled[order] = group[np.argsort(y_true + rng.random(len(group)))]
        draws.append(least(areas(shuffled), axis=(0, 1)))
    return NotionValue(
        value=float(observed[subgroup, class_]),
        by_class=least(observed) if by_class else None,
        class_=class_ if by_class else None,
        subgroup=subgroup,
        n=family.sum(np.bincount(group, minlength=len(study.groups)))[subgroup],
        draws=np.array(draws),
    )
