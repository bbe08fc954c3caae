"""What a post-processor does to rows that it was not fitted on.

A randomised rule is scored by expected counts, since one draw of it would add noise of its own.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, product
from typing import Literal, TypeAlias

import numpy as np

from ifef.audit.cells.counts import CellCounts, count_cells
from ifef.audit.cells.gaps import GAPS, Gap
from ifef.audit.cells.groups import group_rows
from ifef.audit.diagnostics.calibration import brier_score
from ifef.core.arrays import Bools, Floats, Ints, one_hot
from ifef.core.estimates import Estimate
from ifef.core.evidence.predictions import Predictions
from ifef.mitigation.methods.josec import ProjectedHead, probe_accuracies
from ifef.mitigation.methods.registry import MitigationMethod
from ifef.mitigation.problem import Correction, Problem
from ifef.stats.bounds import Rate, difference
from ifef.stats.design_effect import Clustering
from ifef.stats.intervals import ALPHA, rates
from ifef.stats.paired import Flips

_RESAMPLES = 200
_LEAST_RESAMPLES = 40
_MOST_WORK = 30_000_000
_LEAST_CHANGE = 0.02
"""A paired interval can exclude 0 for a change that is too small to be of any use."""
_GAPS = ("condition_gap", "eo_gap")

Outcome: TypeAlias = Literal["better", "worse", "inconclusive"]


@dataclass(frozen=True, kw_only=True)
class MethodObjective:
    """What a method tries to lower."""

    name: str
    before: float | None
    after: float | None
    change: Estimate
    """After minus before, with a 95% interval."""
    outcome: Outcome


@dataclass(frozen=True, kw_only=True)
class Accuracy:
    """The accuracy of all rows, or of one group, class or cell."""

    class_: str | None = None
    group: dict[str, str]
    n: int
    before: Estimate
    after: Estimate
    change: Estimate
    """After minus before, with a paired 95% interval."""
    proven_loss: bool = False
    """Whether it falls, after a correction for the number of sets of its kind."""


@dataclass(frozen=True, kw_only=True)
class Effects:
    """The change in what the audit measures."""

    overall: Accuracy
    groups: tuple[Accuracy, ...]
    losers: tuple[Accuracy, ...] = ()
    """The groups, levels, classes and cells that provenly lose, the largest loss first."""
    gaps_before: dict[str, Gap]
    gaps_after: dict[str, Gap]
    changed: float
    """The share of predictions that change."""
    brier_before: float | None = None
    brier_after: float | None = None
    """The squared error of the probabilities, where there are some on both sides."""


def measure_objective(
    method: MitigationMethod,
    correction: Correction,
    fitted: Problem,
    fresh: Problem,
    *,
    clusters: Ints | None,
    rng: np.random.Generator,
) -> MethodObjective:
    """Score fresh rows before and after, resampling the same rows or clusters for both."""
    if method.score is None:
        assert isinstance(correction, ProjectedHead)
        return _unpaired(method.objective, *probe_accuracies(correction, fitted, fresh))
    rows, score = fresh.rows, method.score(fresh, rng)
    old = one_hot(rows.y_pred, fresh.classes) if method.randomised else rows.probabilities
    new = correction.apply(rows)
    units = (
        np.arange(len(rows)) if clusters is None else np.unique(clusters, return_inverse=True)[1]
    )
    count = int(units.max()) + 1
    changes = []
    for _ in range(int(np.clip(_MOST_WORK // old.size, _LEAST_RESAMPLES, _RESAMPLES))):
        weights = 1.0 * np.bincount(rng.integers(count, size=count), minlength=count)[units]
        changes.append(score(new, weights) - score(old, weights))
    before, after = (score(outputs, np.ones(len(rows))) for outputs in (old, new))
    known = np.array([each for each in [*changes, after - before] if np.isfinite(each)] or [np.nan])
    low, high = np.quantile(known, [ALPHA / 2, 1 - ALPHA / 2])
    change = Estimate.of(after - before, min(low, after - before), max(high, after - before))
    return _objective(method.objective, Estimate.of(before), Estimate.of(after), change)


def measure_effects(
    table: Predictions,
    by: tuple[str, ...],
    outputs: Floats,
    usable: Bools,
    *,
    randomised: bool,
    clusters: Ints | None,
) -> Effects:
    """Compare a table's predictions with a post-processor's outputs for its usable rows."""
    count, new = len(table.classes), outputs[usable]
    chosen = one_hot(table.y_pred, count)
    chosen[usable] = new if randomised else one_hot(new.argmax(axis=1), count)
    briers: list[float | None] = [None, None]
    if not randomised and table.probabilities is not None:
        briers = [brier_score(p, table.y_true[usable]) for p in (table.probabilities[usable], new)]
    counts = count_cells(table, by, clusters=clusters)
    every = np.arange(len(table))
    right = chosen[every, table.y_true]
    hits = np.bincount(counts.index, right, counts.n.size).reshape(counts.n.shape)
    after = replace(counts, hits=hits)
    paired = Clustering.fit(clusters, right - table.correct, counts.index)

    def accuracies(view: Sequence[str], *, by_class: bool = False) -> Iterator[Accuracy]:
        groups = group_rows(table, view)
        index = groups.cells(table.y_true) if by_class else groups.index
        names = list(product(table.classes if by_class else [None], groups.names()))
        return _accuracies(1.0 * table.correct, right, index, names, counts, paired)

    views = dict.fromkeys([by, *((name,) for name in by), ()])
    sets = (accuracies(view, by_class=each) for each in (False, True) for view in views)
    losers = [each for each in chain(*sets) if each.proven_loss and each.n < len(table)]
    return Effects(
        overall=next(accuracies(())),
        groups=tuple(accuracies(by)),
        losers=tuple(sorted(losers, key=lambda each: each.change.value or 0.0)),
        gaps_before={name: GAPS[name](counts, ALPHA) for name in _GAPS},
        gaps_after={name: GAPS[name](after, ALPHA) for name in _GAPS},
        changed=float(np.mean(chosen.sum(axis=1) - chosen[every, table.y_pred])),
        brier_before=briers[0],
        brier_after=briers[1],
    )


def _accuracies(
    old: Floats,
    new: Floats,
    index: Ints,
    names: Sequence[tuple[str | None, dict[str, str]]],
    counts: CellCounts,
    paired: Clustering,
) -> Iterator[Accuracy]:
    size = len(names)
    n, effect = np.bincount(index, minlength=size), counts.clustering.effects(index, size)
    before, after = (
        rates(np.bincount(index, x, size), n, design_effect=effect) for x in (old, new)
    )
    broken, fixed = (np.bincount(index, np.maximum(x, 0), size) for x in (old - new, new - old))
    flips = Flips(n, broken, fixed, paired.effects(index, size))
    changes = zip(flips.change(), *flips.limits(), strict=True)
    proven = flips.limits(tail=ALPHA / 2 / np.count_nonzero(n))[1] < 0
    return (
        Accuracy(
            class_=names[g][0],
            group=names[g][1],
            n=int(n[g]),
            before=before[g],
            after=after[g],
            change=Estimate.of(*change),
            proven_loss=bool(proven[g]),
        )
        for g, change in enumerate(changes)
        if n[g]
    )


def _unpaired(name: str, before: Estimate, after: Estimate) -> MethodObjective:
    """Combine two intervals as Newcombe does, which is too wide for figures from the same rows."""
    new, old = (Rate(*np.array([e.value, e.low, e.high], dtype=float)) for e in (after, before))
    return _objective(name, before, after, Estimate.of(*difference(new, old)))


def _objective(name: str, before: Estimate, after: Estimate, change: Estimate) -> MethodObjective:
    matters = abs(change.value or 0) > _LEAST_CHANGE * (before.value or 0) + 1e-9
    better, worse = matters and (change.high or 0) < 0, matters and (change.low or 0) > 0
    outcome: Outcome = "better" if better else "worse" if worse else "inconclusive"
    return MethodObjective(
        name=name, before=before.value, after=after.value, change=change, outcome=outcome
    )
