"""Slice Finder (Chung, Kraska, Polyzotis, Tae and Whang, 2019): a breadth-first search of rules."""

import numpy as np
from scipy.special import stdtr

from ifef.audit.search.lattice import MOST_TERMS, Lattice, Rule, Sums, extended
from ifef.core.arrays import Floats
from ifef.stats.intervals import ALPHA

LEAST_EFFECT_SIZE = 0.4
_MOST_ACCEPTED = 10
_BEAM = 8
"""Only this many rules of each length are extended, which keeps the search linear in columns."""


def effect_size(inside: Sums, outside: Sums) -> tuple[Floats, Floats]:
    """Return φ of the 0/1 loss between two sets of rows, and the one-sided Welch p-value.

    The loss is taken less what is expected, which changes nothing if that is the same for all.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        rows = np.stack([inside.rows, outside.rows])
        errors = np.stack([inside.errors, outside.errors])
        excess = (errors - np.stack([inside.expected, outside.expected])) / rows
        variances = errors * (rows - errors) / (rows * (rows - 1))
        gap, spread = excess[0] - excess[1], variances / rows
        gap = np.where(np.abs(gap) < 1e-12, 0.0, gap)
        phi = np.where(gap == 0, 0.0, np.sqrt(2) * gap / np.sqrt(variances.sum(axis=0)))
        freedom = spread.sum(axis=0) ** 2 / (spread**2 / (rows - 1)).sum(axis=0)
        p_values = stdtr(freedom, -gap / np.sqrt(spread.sum(axis=0)))
    return phi, np.where(np.isnan(p_values), np.where(phi == np.inf, 0.0, 1.0), p_values)


def slice_finder(lattice: Lattice) -> list[Rule]:
    """Return the rules with a large, significant effect, and then the best that fell short.

    An accepted rule is not extended. Those that fell short are kept because in a large table a
    modest effect is real too; all of them still have to be confirmed.
    """
    accepted: list[Rule] = []
    short: list[Rule] = []
    beam: list[Rule] = [()]
    for _ in range(MOST_TERMS):
        found: dict[Rule, tuple[float, bool]] = {}
        for parent in beam:
            sums = lattice.extensions(parent)
            scores = np.where(lattice.negated, 0, lattice.surprise(sums))
            scores[list(parent)] = 0
            best = _best_of_each_column(lattice, scores)
            inside = Sums(sums.rows[best], sums.errors[best], sums.expected[best])
            phi, p_values = effect_size(inside, lattice.whole - inside)
            large = (phi >= LEAST_EFFECT_SIZE) & (p_values <= ALPHA)
            for term, stands in zip(best, large, strict=True):
                found[extended(parent, term)] = (scores[term], stands)
        ranked = sorted(found, key=lambda rule: -found[rule][0])
        accepted += [rule for rule in ranked if found[rule][1]][:_MOST_ACCEPTED]
        beam = [rule for rule in ranked if not found[rule][1]][:_BEAM]
        short += beam[:1]
    return accepted + short


def _best_of_each_column(lattice: Lattice, scores: Floats) -> list[int]:
    """Keep a score's many thresholds from filling the beam with one idea."""
    order = np.argsort(-scores, kind="stable")[: np.count_nonzero(scores)]
    first = np.sort(np.unique(lattice.column[order], return_index=True)[1])
    return [int(term) for term in order[first][: 2 * _BEAM]]
