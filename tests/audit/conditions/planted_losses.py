"""Stress tests drawn from known chances that an edit breaks a prediction."""

from dataclasses import replace

import numpy as np

from ifef.audit.cells.counts import count_evidence
from ifef.audit.conditions.sampling import looks, plan_batches
from ifef.audit.conditions.stress import find_leads
from ifef.core.evidence.conditions import EDITS, Conditions, Trials
from tests.tables import from_counts

SIZES = np.array(
    [[20, 30, 60, 50], [75, 15, 70, 40], [11, 40, 25, 30], [147, 60, 50, 40], [25] * 4]
)
"""863 photos in five classes and four groups."""


def stressed(chances, *, seed, edits=tuple(EDITS), sizes=SIZES, otherwise=0.1):
    """Return evidence and its counts. Every photo is right until it is edited.

    ``chances`` gives an edit's mean loss, for all cells or by (class, group). A photo that breaks
    at one strength breaks at the stronger ones.
    """
    evidence, rng = from_counts(sizes, sizes), np.random.default_rng([seed, 99])
    counts, y_true = count_evidence(evidence), evidence.predictions.y_true
    frailty = {edit: rng.random(len(y_true)) for edit in edits}

    def answered(leads):
        parts = []
        for edit, strength, rows, weights in plan_batches(counts.index, edits, seed, leads):
            chance = np.broadcast_to(chances.get(edit, otherwise), sizes.shape).flat[
                counts.index[rows]
            ]
            broken = frailty[edit][rows] < chance * strength / 2
            codes = [np.full(len(rows), each) for each in (list(EDITS).index(edit), strength)]
            y_pred = (y_true[rows] + broken) % len(sizes)
            parts.append(Trials(rows, *codes, weights, y_pred, np.zeros((len(rows), 0))))
        return replace(evidence, conditions=Conditions(trials=Trials.joined(parts)))

    return answered(find_leads([answered(())]) if looks(len(edits)) > 1 else ()), counts
