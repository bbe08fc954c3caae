"""Is one set of rows less accurate than another, once strata (such as classes) are held equal?"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaln, ndtr

from ifef.core.arrays import Floats, Ints
from ifef.core.estimates import Estimate
from ifef.stats.bounds import Rate, common_weights, difference, standardise
from ifef.stats.intervals import ALPHA, ratio

_EXACT_BELOW_VARIANCE = 400
"""With more variance than this, the normal curve is accurate far into the tail."""
_EXACT_ABOVE_Z = 1.0
"""A weaker result than this is never a finding, so its exact p-value is not worth computing."""


@dataclass(frozen=True, eq=False)
class Contrasts:
    """T comparisons of "these rows" with "the rest". Each array is (strata, T)."""

    hits: Floats
    totals: Floats
    rest_hits: Floats
    rest_totals: Floats

    def take(self, tests: Ints) -> "Contrasts":
        """Return some of the comparisons."""
        return Contrasts(*(part[:, tests] for part in vars(self).values()))

    def accuracies(self, tail: float = ALPHA / 2) -> tuple[Rate, Rate]:
        """Return the accuracy of these rows and of the rest, at one mix of the strata."""
        weights = common_weights(self.totals, self.rest_totals)
        return (
            Rate.wilson(*standardise(self.hits, self.totals, weights), tail),
            Rate.wilson(*standardise(self.rest_hits, self.rest_totals, weights), tail),
        )

    def costs(self) -> list[Estimate]:
        """Return the accuracy that these rows lose, with 95% intervals."""
        own, rest = self.accuracies()
        return [Estimate.of(*parts) for parts in zip(*difference(rest, own), strict=True)]

    def p_values(self, *, mid: bool = False) -> Floats:
        """Return one-sided p-values of the exact Cochran–Mantel–Haenszel test.

        With one stratum it is Fisher's test. The usual normal approximation would invent findings
        in the far tails that a correction for many tests reaches into. ``mid`` counts half the
        chance of the very result seen, which brings the error rate up to its nominal level.
        """
        drawn, others = np.rint(self.totals), np.rint(self.rest_totals)
        seen = np.rint(drawn * (1 - ratio(self.hits, self.totals, otherwise=1)))
        errors = seen + np.rint(others * (1 - ratio(self.rest_hits, self.rest_totals, otherwise=1)))
        size = drawn + others
        mean = ratio(drawn * errors, size, otherwise=0)
        variances = ratio(mean * others * (size - errors), size * (size - 1), otherwise=0)
        variance = variances.sum(axis=0)
        z = ratio((seen - mean).sum(axis=0) - (0 if mid else 0.5), np.sqrt(variance))
        p_values = np.where(variance > 0, ndtr(-z), 1.0)
        for test in np.flatnonzero((z > _EXACT_ABOVE_Z) & (variance < _EXACT_BELOW_VARIANCE)):
            live = variances[:, test] > 0
            strata = (part[live, test] for part in (seen, drawn, errors, size))
            p_values[test] = exact_tail(*strata, mid=mid)
        return p_values


def exact_tail(
    seen: Floats, drawn: Floats, errors: Floats, size: Floats, *, mid: bool = False
) -> float:
    """Return P(sum ≥ sum of ``seen``) for one hypergeometric count of errors in each stratum."""
    chances, least = np.ones(1), 0
    for draws, bad, total in zip(drawn, errors, size, strict=True):
        counts = np.arange(max(0, draws + bad - total), min(draws, bad) + 1)
        corners = (counts, bad - counts, draws - counts, total - bad - draws + counts)
        logs = -gammaln(np.add(corners, 1)).sum(axis=0)
        weights = np.exp(logs - logs.max())
        chances = np.convolve(chances, weights / weights.sum())
        kept = np.flatnonzero(chances > 1e-200)
        least += int(counts[0]) + int(kept[0])
        chances = chances[kept[0] : kept[-1] + 1]
    tail = chances[max(int(seen.sum()) - least, 0) :]
    return float(tail.sum() - mid * tail[:1].sum() / 2)


def against_the_rest(hits: Floats, totals: Floats) -> Contrasts:
    """Compare each column of (strata, T) counts with all the other columns."""
    rest = (np.maximum(part.sum(axis=1, keepdims=True) - part, 0) for part in (hits, totals))
    return Contrasts(hits, totals, *rest)
