"""The linear subgroup auditor (Kearns, Neel, Roth and Wu, 2018).

It regresses the residual on the columns and thresholds the fit, which finds a boundary that runs
across several columns, such as "dark or noisy, or a little of both".
"""

from dataclasses import dataclass

import numpy as np

from ifef.audit.search.lattice import Lattice, Sums
from ifef.audit.search.rules import Term
from ifef.core.arrays import Bools, Floats
from ifef.core.evidence.predictions import Predictions

_MOST_WEIGHTS = 4
"""More would not read as a rule."""
_MOST_LEVELS = 24
_SHARES = np.array([0.01, 0.025, *np.arange(1, 16) / 20])


@dataclass(frozen=True)
class HalfSpace:
    """The rows where a weighted sum of scores and levels reaches a threshold."""

    weights: tuple[tuple[Term, float], ...]
    """A term with no level stands for its column's score."""
    threshold: float

    def total(self, table: Predictions) -> Floats:
        """Return each row's weighted sum, which is NaN if one of its scores is missing."""
        with np.errstate(invalid="ignore"):
            return np.asarray(sum(weight * _values(term, table) for term, weight in self.weights))

    def rows(self, table: Predictions) -> Bools:
        """Return which rows it picks."""
        return self.total(table) >= self.threshold

    def text(self) -> str:
        """Return the inequality, with its first weight positive. A level counts 1 or 0."""
        sign = np.sign(self.weights[0][1])
        parts = [
            f"{'+' if weight * sign > 0 else '−'} {abs(weight):g} × ".replace(" 1 × ", " ")
            + (term.column if term.level is None else f"[{term.column} = {term.level}]")
            for term, weight in self.weights
        ]
        return f"{' '.join(parts)[2:]} {'≥' if sign > 0 else '≤'} {self.threshold * sign + 0.0:g}"


class LinearAuditor:
    """Fits half-spaces to the residual of a lattice, whose columns it standardises once."""

    def __init__(self, lattice: Lattice) -> None:
        self._lattice = lattice
        terms = [term for term in lattice.terms if isinstance(term, Term)]
        scores = {term.column: Term(column=term.column) for term in terms if term.below is not None}
        sizes = dict(zip(lattice.terms, lattice.extensions(()).rows, strict=True))
        levels = sorted((term for term in terms if term.level is not None), key=lambda t: -sizes[t])
        self._terms = [*scores.values(), *levels[:_MOST_LEVELS]]
        self._design = np.zeros((len(self._terms), len(lattice.table)), dtype=np.float32)
        self._scales = np.ones(len(self._terms))
        for index, term in enumerate(self._terms):
            values = _values(term, lattice.table)
            known = np.isfinite(values)
            self._scales[index] = values[known].std() or 1.0
            centred = values[known] - values[known].mean()
            self._design[index, known] = centred / self._scales[index]

    def propose(self) -> HalfSpace | None:
        """Return the most surprising half-space along a sparse least-squares fit."""
        lattice = self._lattice
        chosen, weights = self._fit((lattice.errors - lattice.expected).astype(np.float32))
        if len({self._terms[index].column for index in chosen}) < 2:
            return None
        weights = weights / self._scales[chosen]
        rounded = [float(f"{weight / abs(weights[0]):.2g}") for weight in weights]
        pairs = tuple(zip((self._terms[index] for index in chosen), rounded, strict=True))
        totals = HalfSpace(pairs, 0.0).total(lattice.table)
        if not (known := np.isfinite(totals)).any():
            return None
        cuts = [float(f"{cut:.4g}") for cut in np.quantile(totals[known], 1 - _SHARES)]
        sums = [lattice.sums(totals >= cut) for cut in cuts]
        stacked = Sums(*np.array([(s.rows, s.errors, s.expected) for s in sums]).T)
        return HalfSpace(pairs, cuts[int(lattice.surprise(stacked).argmax())])

    def _fit(self, residuals: Floats) -> tuple[list[int], Floats]:
        """Add the column that explains most of what is left, while that is clearly not noise."""
        moments = self._moments(residuals)
        gram = np.zeros((len(moments), 0))
        noise = float(residuals.var()) * len(residuals)
        chosen: list[int] = []
        weights: Floats = np.zeros(0)
        for _ in range(min(_MOST_WEIGHTS, len(moments))):
            left = np.abs(moments - gram @ weights)
            if left.max() ** 2 <= 6 * noise:
                break
            chosen.append(int(left.argmax()))
            gram = np.column_stack([gram, self._moments(self._design[chosen[-1]])])
            weights = np.linalg.lstsq(gram[chosen], moments[chosen])[0]
        return chosen, weights

    def _moments(self, values: Floats) -> Floats:
        # einsum, because waking BLAS's threads costs more than so small a product.
        return np.asarray(np.einsum("ij,j->i", self._design, values), dtype=np.float64)


def _values(term: Term, table: Predictions) -> Floats:
    values = table.scores[term.column] if term.level is None else term.rows(table)
    return values.astype(np.float64)
