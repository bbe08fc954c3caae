"""Which undecided rules more images could settle, and what each of them lacks."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ifef.audit.cells.views import count_views
from ifef.audit.gate.metrics import METRICS, MetricInputs
from ifef.audit.gate.policy import cells_named
from ifef.audit.gate.sample_size import Need, Sample, images_to_settle
from ifef.audit.gate.trial import Trial
from ifef.core.arrays import Ints


def waiting_rules(trials: Sequence[Trial]) -> list[Trial]:
    """Return the undecided rules that more images could settle: those that block, if any do."""
    undecided = [trial for trial in trials if trial.verdict == "inconclusive"]
    blocking = [trial for trial in undecided if trial.blocks]
    warning = [trial for trial in undecided if trial.rule.on_inconclusive == "warn"]
    # The tails of a numeric attribute are no cells, and are settled by making them groups.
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
        if not own.any() or any(held is each.versus for each in trial.facts.slices):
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

    def again(trial: Trial, more: Sample) -> Trial:
        old = trial.facts
        views = tuple(view.with_more(*more, old.counts.judged) for view in old.scope.views)
        grown = replace(old.counts, n=counts.n + more.n, hits=counts.hits + more.correct)
        new = replace(old, counts=grown, within=replace(old.scope, views=views), watch_rows=False)
        return Trial.of(trial.rule, new, trial.alpha)

    def settles(more: Sample) -> bool:
        settled = True
        for trial in waiting:
            now = again(trial, more)
            if now.verdict == "fail":
                return True
            settled &= now.verdict == "pass" or (trial.blocks and not now.blocks)
        return settled

    needs = [need for trial in waiting for need in _needs(trial)]
    return images_to_settle(
        counts, count_views(counts), needs, settles, seed=facts.evidence.run.seed
    )
