"""Which undecided rules more images could settle, and what each of them lacks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ifef.audit.cells.views import count_views
from ifef.audit.gate.metrics import METRICS, MetricInputs
from ifef.audit.gate.policy import cells_named
from ifef.audit.gate.sample_size import (
    Need,
    Sample,
    endless_sample,
    images_to_settle,
    likely_accuracies,
)
from ifef.audit.gate.trial import Trial
from ifef.core.arrays import Ints

_ROOM, _MOST_ROOM = 0.6, 0.08
"""The least distance to plan for, as a part of the present bound's width, and its ceiling."""


def waiting_rules(trials: Sequence[Trial]) -> list[Trial]:
    """Return the undecided rules that more images could settle: those that block, if any do."""
    undecided = [trial for trial in trials if trial.verdict == "inconclusive"]
    blocking = [trial for trial in undecided if trial.blocks]
    warning = [trial for trial in undecided if trial.rule.on_inconclusive == "warn"]
    # Tails and slices are no cells, and are settled by making them groups.
    if any(t.reading.held and METRICS[t.rule.metric].grows and not _needs(t) for t in blocking):
        return []
    return [t for t in blocking or warning if METRICS[t.rule.metric].grows and _needs(t)]


def _needs(trial: Trial) -> list[Need]:
    """Return the sets of cells whose size keeps a rule undecided."""
    counts, scope, grows = trial.facts.counts, trial.facts.scope, METRICS[trial.rule.metric].grows
    if grows == "rows":
        return [Need(scope.cells.ravel().astype(np.int64), np.array([False, True]))]
    needs = []
    if held := trial.reading.held:
        class_ = held.class_ or (trial.facts.class_ if grows == "cells" else None)
        own, peers = cells_named(counts, class_, held.group), cells_named(counts, class_, {})
        if not own.any() or held.classes or any(held is each.versus for each in trial.facts.slices):
            return []
        needs.append(Need((own.astype(np.int64) + peers).ravel(), np.array([False, True, True])))
    if trial.rule.on_inconclusive != "watch":
        for view in scope.views:
            groups, sets = view.to_clear(scope.min_share), view.cell_of
            by_cell = Need(sets, (view.judged & groups).ravel())
            needs.append(by_cell if grows == "cells" else Need(sets % len(groups), groups))
    return needs


def plan_images(facts: MetricInputs, waiting: Sequence[Trial]) -> Ints | None:
    """Find the images after which one of these rules would fail, or none would be waiting."""
    counts = facts.counts
    if not counts.effective()[1].any():
        return None
    views = count_views(counts)
    truth = likely_accuracies(counts, views)
    endless = endless_sample(counts, truth)
    aims = [_with_room(trial, _grown(trial, endless).reading.estimate.value) for trial in waiting]

    def settles(more: Sample) -> bool:
        settled = True
        for trial in aims:
            now = _grown(trial, more)
            if now.verdict == "fail":
                return True
            settled &= now.verdict == "pass" or (trial.blocks and not now.blocks)
        return settled

    needs = [need for trial in waiting for need in _needs(trial)]
    return images_to_settle(
        counts, views, needs, settles, truth=truth, seed=facts.evidence.run.seed
    )


def _grown(trial: Trial, more: Sample) -> Trial:
    """Judge a rule again with more rows."""
    old = trial.facts
    views = tuple(view.with_more(*more, old.counts.judged) for view in old.scope.views)
    counts = replace(old.counts, n=old.counts.n + more.n, hits=old.counts.hits + more.correct)
    new = replace(old, counts=counts, within=replace(old.scope, views=views), watch_rows=False)
    return Trial.of(trial.rule, new, trial.alpha)


def _with_room(trial: Trial, likely: float | None) -> Trial:
    """Plan as if the limit were at least a little way from the likely value.

    No sample settles a value that is at its limit, and a guess seldom hits the truth so closely.
    """
    rule, held = trial.rule, trial.reading.held
    side, found = "max" if rule.min is None else "min", held.gap if held else trial.reading.estimate
    limit, bound = getattr(rule, side), found.high if side == "max" else found.low
    if likely is None or bound is None or found.value is None:
        return trial
    room = min(_ROOM * abs(bound - found.value), limit / 2, _MOST_ROOM)
    if abs(likely - limit) >= room:
        return trial
    moved = likely + (room if likely < limit else -room)
    scope = trial.facts.scope if side == "min" else replace(trial.facts.scope, limit=moved)
    rule = replace(rule, min=moved) if side == "min" else replace(rule, max=moved)
    return replace(trial, rule=rule, facts=replace(trial.facts, within=scope))
