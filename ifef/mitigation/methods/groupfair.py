"""Plug-in GroupFair (Yang, Cisse and Koyejo, 2020). It needs calibrated probabilities."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ifef.core.arrays import Floats, Ints, one_hot
from ifef.core.progress import track
from ifef.mitigation.constraints import Ascent, Constraints, events_of
from ifef.mitigation.problem import Problem, Rows, Score
from ifef.stats.intervals import ratio

_ROUNDS = 10_000
_LEAST_ROUNDS = 500
_MOST_WORK = 200_000_000
"""Rounds times rows times classes. A large table takes fewer rounds."""
_MOST_ROWS = 50_000
_MEMBERS = 1_000
_MOST_STORED = 400_000


@dataclass(frozen=True, eq=False)
class Mixture:
    """T rules, one of which is drawn for each row. Each picks the largest scale × p + offset."""

    SHAPES: ClassVar[dict[str, str]] = {"scales": "TGK", "offsets": "TGK"}
    scales: Floats
    offsets: Floats

    def apply(self, rows: Rows) -> Floats:
        """Return the chance of choosing each class."""
        votes, every = np.zeros(rows.probabilities.shape), np.arange(len(rows))
        for scales, offsets in zip(self.scales, self.offsets, strict=True):
            votes[every, _choose(rows, scales, offsets)] += 1
        return votes / len(self.scales)


def fit_mixture(problem: Problem, rng: np.random.Generator) -> Mixture:
    """Play the game with the rule of least expected cost, and keep a sample of the rounds."""
    chosen = rng.permutation(len(problem.rows))[:_MOST_ROWS]
    rows, count = problem.rows.take(chosen), problem.classes
    constraints = Constraints.of(
        problem.y_true[chosen],
        rows.group,
        problem.family.members(),
        classes=count,
        constraint=problem.constraint,
    )
    rounds = min(_ROUNDS, max(_LEAST_ROUNDS, _MOST_WORK // rows.probabilities.size))
    members = min(_MEMBERS, rounds, max(20, _MOST_STORED // (problem.groups * count)))
    # One round from each stretch: a fixed stride could fall in step with the game's own cycle.
    kept = set(((np.arange(members) + rng.random(members)) * rounds / members).astype(int).tolist())
    # An event's chance is linear in p, so its values at 0 and 1 give its expected price.
    never, surely = (events_of(problem.constraint, np.full((1, count), p)) for p in (0.0, 1.0))
    player = Ascent(constraints.shape, tolerance=problem.tolerance)
    rules = []
    with track("Playing the game", rounds) as advance:
        for round_ in range(rounds):
            prices = constraints.prices(player.multipliers)
            rule = 1 - (prices * (surely - never)).sum(axis=0), -(prices * never).sum(axis=0)
            player.update(constraints.violations(one_hot(_choose(rows, *rule), count)))
            if round_ in kept:
                rules.append(rule)
            advance()
    return Mixture(*map(np.array, zip(*rules, strict=True)))


def largest_violation(problem: Problem, rng: np.random.Generator) -> Score:
    """Return the objective: subgroup fairness, from expected counts."""

    def score(chosen: Floats, weights: Floats) -> float:
        gaps = []
        for hits, totals in problem.event_counts(chosen, weights):
            overall = ratio(hits.sum(axis=0), totals.sum(axis=0), otherwise=0)
            gaps.append(problem.family.sum(hits - totals * overall))
        return float(np.abs(gaps).max() / weights.sum())

    return score


def _choose(rows: Rows, scales: Floats, offsets: Floats) -> Ints:
    gains = rows.probabilities * scales.take(rows.group, axis=0) + offsets.take(rows.group, axis=0)
    return np.asarray(gains.argmax(axis=1))
