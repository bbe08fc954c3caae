"""The gaps that chance alone would give, found by dealing the right answers out at random."""

from dataclasses import replace

import numpy as np

from ifef.audit.cells.counts import CellCounts
from ifef.audit.cells.gaps import GAPS, Gap
from ifef.core.arrays import Floats
from ifef.stats.bounds import common_weights, largest
from ifef.stats.intervals import ALPHA, ratio

_MOST_ROUNDS = 1_999
_FEWEST_ROUNDS = 19
"""The fewest with which a p-value can reach 0.05."""
_CELL_DRAWS = 400_000
"""Large tables get fewer rounds, and need fewer: their range varies less."""
_PAIR_OPERATIONS = 500_000_000


def measure_gaps(counts: CellCounts, rng: np.random.Generator) -> dict[str, Gap]:
    """Return every gap, beside what an even model or a perfect classifier would show."""
    gaps = {name: measure(counts, ALPHA) for name, measure in GAPS.items()}
    perfect = replace(counts, predicted=counts.n)
    for name in ("dp_gap", "dp_gap_within_class"):
        gaps[name] = replace(gaps[name], from_labels=GAPS[name](perfect, ALPHA).value)
    for name, simulated in simulate_gaps(counts, rng).items():
        observed = gaps[name].value
        if observed is not None:
            # The margin keeps ties from being lost to rounding.
            as_large = np.count_nonzero(simulated >= observed - 1e-12)
            p_value = (1 + int(as_large)) / (1 + len(simulated))
            gaps[name] = replace(gaps[name], noise=float(simulated.mean()), p_value=p_value)
    return gaps


def simulate_gaps(counts: CellCounts, rng: np.random.Generator) -> dict[str, Floats]:
    """Draw the accuracy gaps of an even model with these cell sizes.

    For ΔEO, even means that all cells are equal. For the other two, classes keep their accuracy.
    """
    rounds = int(np.clip(_CELL_DRAWS // counts.n.size, _FEWEST_ROUNDS, _MOST_ROUNDS))
    hits, totals = counts.effective()
    across = _deal(hits.reshape(1, -1), totals.reshape(1, -1), rounds, rng)
    within = _deal(hits, totals, rounds, rng)
    gaps = {"eo_gap": _widest_range(across), "eo_gap_within_class": _widest_range(within)}
    rounds = min(rounds, _PAIR_OPERATIONS // (totals.size * totals.shape[1]))
    if rounds >= _FEWEST_ROUNDS:
        hits, totals = counts.effective(pooled=True)
        gaps["condition_gap"] = _condition_gaps(_deal(hits, totals, rounds, rng), totals)
    return gaps


def _deal(hits: Floats, totals: Floats, rounds: int, rng: np.random.Generator) -> Floats:
    """Redistribute each row's hits among its cells. Return (rounds, rows, cells) rates."""
    sizes = np.where(totals > 0, np.maximum(np.rint(totals), 1), 0).astype(np.int64)
    shares = ratio(hits.sum(axis=1), totals.sum(axis=1), otherwise=0)
    dealt = [
        rng.multivariate_hypergeometric(row, round(share * row.sum()), size=rounds)
        for row, share in zip(sizes, shares, strict=True)
    ]
    return ratio(np.stack(dealt, axis=1), sizes)


def _widest_range(rates: Floats) -> Floats:
    return largest(largest(rates, axis=2) + largest(-rates, axis=2), axis=1)


def _condition_gaps(rates: Floats, totals: Floats) -> Floats:
    rates = np.nan_to_num(rates)
    widest = np.zeros(len(rates))
    for group in range(totals.shape[1]):
        weights = np.nan_to_num(common_weights(totals[:, [group]], totals))
        differences = rates[:, :, group] @ weights - np.einsum("bkg,kg->bg", rates, weights)
        widest = np.maximum(widest, differences.max(axis=1))
    return widest
