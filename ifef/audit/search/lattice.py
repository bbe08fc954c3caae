"""Every term that a rule may use, and the counts of all of them within any rule at once.

Each column is cut into bins, and a term is a run of bins or its complement. One histogram of a
rule's rows therefore scores every way of extending that rule.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.special import rel_entr

from ifef.audit.search.rules import Conjunction, Term
from ifef.core.arrays import Bools, Floats, Ints
from ifef.core.evidence.columns import MISSING
from ifef.core.evidence.predictions import Predictions

Rule: TypeAlias = tuple[int, ...]
"""The numbers of a rule's terms, ascending."""

LEAST_ROWS = 20
"""On each side of a rule, among the rows searched."""
MOST_TERMS = 3
_MOST_EXPLAINED = 0.6
"""Beyond this a rule is much the same as what is known, and its statistic is not raised further."""
_QUANTILES = np.array([0.005, 0.01, 0.025, *np.arange(1, 20) / 20, 0.975, 0.99, 0.995])


@dataclass(frozen=True, eq=False)
class Sums:
    """Rows, errors and expected errors: of one set of rows, or of many."""

    rows: Floats
    errors: Floats
    expected: Floats

    def __sub__(self, part: "Sums") -> "Sums":
        return Sums(self.rows - part.rows, self.errors - part.errors, self.expected - part.expected)

    def deviance(self) -> Floats:
        """Return the binomial deviance of the errors from what is expected."""
        rows = np.maximum(self.rows, 1e-9)
        expected = np.clip(self.expected, 1e-9 * rows, (1 - 1e-9) * rows)
        missed = rel_entr(self.errors, expected)
        return np.asarray(2 * (missed + rel_entr(rows - self.errors, rows - expected)))


class Lattice:
    """The terms over some columns of the rows searched, and over their true class."""

    def __init__(
        self,
        table: Predictions,
        columns: Sequence[str],
        *,
        with_class: bool = True,
        least_rows: int = LEAST_ROWS,
    ) -> None:
        self.table, self.least_rows = table, least_rows
        self.terms: list[Term | str] = []
        """A class is its name."""
        self._spans: list[tuple[int, int, int, bool]] = []
        self._bins = 0
        self._codes: list[Ints] = []
        for name in columns:
            if name in table.attributes:
                self._add_levels(name, table.attributes[name].codes, table.attributes[name].levels)
            else:
                self._add_score(name, table.scores[name])
        if with_class:
            self._add_levels(None, table.y_true, table.classes)
        spans = np.array(self._spans, dtype=np.intp).reshape(-1, 4).T
        self.column, self._start, self._stop = spans[:3]
        self.negated: Bools = spans[3].astype(bool)
        self._matrix = np.stack(self._codes, axis=1) if self._codes else np.zeros((len(table), 0))
        self.expect(~table.correct, np.full(len(table), 1 - table.correct.mean()))

    def expect(self, errors: Bools, expected: Floats, factors: Sequence[Ints] = ()) -> None:
        """Set which rows are errors, each row's chance of being one, and what that was fit to."""
        self.errors, self.expected = errors, expected
        self._factors = [(factor, np.maximum(np.bincount(factor), 1)) for factor in factors]
        self._evidence: dict[Rule, float] = {}
        self.whole = self.sums(np.ones(len(errors), dtype=bool))
        self._extensions: dict[Rule, Sums] = {}

    def rows(self, rule: Rule) -> Bools:
        """Return the rows of a rule."""
        rows = np.ones(len(self.errors), dtype=bool)
        for term in rule:
            codes = self._codes[self.column[term]]
            rows &= ((codes >= self._start[term]) & (codes < self._stop[term])) ^ self.negated[term]
        return rows

    def sums(self, rows: Bools) -> Sums:
        """Return the sums over some rows."""
        counts = (np.count_nonzero(rows), np.count_nonzero(rows & self.errors))
        return Sums(*np.array([*counts, np.einsum("i,i", self.expected, rows)], dtype=float))

    def extensions(self, rule: Rule) -> Sums:
        """Return the sums of ``rule`` with each term added."""
        if rule not in self._extensions:
            self._extensions[rule] = self.within(self.rows(rule))
        return self._extensions[rule]

    def within(self, chosen: Bools) -> Sums:
        """Return each term's sums among some rows."""
        rows = np.flatnonzero(chosen)
        codes = self._matrix.take(rows, axis=0).astype(np.intp)
        weights = np.repeat(self.expected[rows], codes.shape[1])
        histograms = np.zeros((3, self._bins + 1))
        histograms[0, 1:] = np.bincount(codes.ravel(), minlength=self._bins)
        histograms[1, 1:] = np.bincount(codes[self.errors[rows]].ravel(), minlength=self._bins)
        histograms[2, 1:] = np.bincount(codes.ravel(), weights, minlength=self._bins)
        running = histograms.cumsum(axis=1)
        inside = running[:, self._stop] - running[:, self._start]
        totals = np.array([len(rows), self.errors[rows].sum(), self.expected[rows].sum()])
        return Sums(*np.where(self.negated, totals[:, None] - inside, inside))

    def surprise(self, inside: Sums) -> Floats:
        """Return the likelihood-ratio statistic for more errors than expected, or else 0."""
        outside = self.whole - inside
        eligible = np.minimum(inside.rows, outside.rows) >= self.least_rows
        worse = inside.errors * outside.expected > outside.errors * inside.expected
        return np.where(eligible & worse, inside.deviance() + outside.deviance(), 0.0)

    def evidence(self, rule: Rule) -> float:
        """Return ``evidence_in`` for the rows of a rule."""
        if rule not in self._evidence:
            self._evidence[rule] = self.evidence_in(self.rows(rule))
        return self._evidence[rule]

    def evidence_in(self, rows: Bools) -> float:
        """Return about what ``surprise`` would be had the factors been fit with these rows apart.

        A factor that overlaps a weak slice takes some of its errors for its own, which shrinks
        the statistic by the share of the slice's variance that the factor explains.
        """
        surprise = float(self.surprise(self.sums(rows)))
        if not surprise:
            return 0.0
        chosen = np.flatnonzero(rows)
        mean_square = len(chosen) ** 2 / len(rows)
        explained = sum(
            (np.bincount(factor[chosen], minlength=len(sizes)) ** 2 / sizes).sum() - mean_square
            for factor, sizes in self._factors
        )
        return surprise / (1 - min(_MOST_EXPLAINED, float(explained) / (len(chosen) - mean_square)))

    def opposite(self, term: int) -> int | None:
        """Return the term that takes a term's other rows, missing scores aside, if there is one."""
        same = self.column == self.column[term]
        start, stop = self._start[term], self._stop[term]
        twins = same & (self._start == start) & (self._stop == stop)
        others = np.flatnonzero(twins & (self.negated != self.negated[term]))
        if not len(others):
            others = np.flatnonzero(same & ((self._start >= stop) | (self._stop <= start)))
        if not len(others) or (isinstance(self.terms[term], str) and len(others) > 1):
            return None
        return int(others[(self._stop - self._start)[others].argmax()])

    def conjunction(self, rule: Rule) -> Conjunction:
        """Return a rule in the form that applies to any rows."""
        terms = [self.terms[term] for term in rule]
        class_ = next((term for term in terms if isinstance(term, str)), None)
        return Conjunction.of((term for term in terms if isinstance(term, Term)), class_)

    def _add_levels(self, name: str | None, codes: Ints, levels: Sequence[str]) -> None:
        counts = np.bincount(codes, minlength=len(levels))
        common = np.flatnonzero((counts >= max(1, self.least_rows)) & (counts < len(codes)))
        for place, code in enumerate(common.tolist()):
            level = levels[code]
            self._add(level if name is None else Term(column=name, level=level), place, place + 1)
            if name is not None and np.count_nonzero(counts) > 2:
                self._add(Term(column=name, other_than=(level,)), place, place + 1, negated=True)
        # Rare levels share the last bin, which no term picks.
        places = np.full(len(levels), len(common))
        places[common] = np.arange(len(common))
        self._close(places[codes], len(common) + 1)

    def _add_score(self, name: str, scores: Floats) -> None:
        edges = _thresholds(np.sort(scores[np.isfinite(scores)]).astype(float), self.least_rows)
        count = len(edges) + 1
        bins = np.zeros(len(scores), dtype=np.uint8)
        for place, edge in enumerate(edges, start=1):
            self._add(Term(column=name, below=edge), 0, place)
            self._add(Term(column=name, at_least=edge), place, count)
            bins += scores >= np.float64(edge)
        if (missing := np.isnan(scores)).any():
            self._add(Term(column=name, level=MISSING), count, count + 1)
            bins[missing] = count
        self._close(bins, count + 1)

    def _add(self, term: Term | str, start: int, stop: int, *, negated: bool = False) -> None:
        self.terms.append(term)
        self._spans.append((len(self._codes), self._bins + start, self._bins + stop, negated))

    def _close(self, bins: Ints, count: int) -> None:
        self._codes.append(bins.astype(np.int32) + self._bins)
        self._bins += count


def extended(rule: Rule, term: int | np.integer) -> Rule:
    """Return a rule with one more term."""
    return tuple(sorted({*rule, int(term)}))


def _thresholds(ordered: Floats, least_rows: int) -> list[float]:
    """Return short decimals near the quantiles of ascending numbers."""
    if not len(ordered):
        return []
    exact = ordered[(_QUANTILES * len(ordered)).astype(int)]
    # The value after a long tie is a natural cut that no quantile may land on.
    after = np.searchsorted(ordered, exact, side="right")
    tied = (after - np.searchsorted(ordered, exact) > len(ordered) / 20) & (after < len(ordered))
    found: dict[int, float] = {}
    for value in np.unique(np.concatenate([exact, ordered[after[tied]]])).tolist():
        wanted = int(ordered.searchsorted(value))
        side = min(wanted, len(ordered) - wanted)
        for digits in range(2, 16 if side >= max(1, least_rows) else 0):
            edge = float(f"{value:.{digits}g}")
            cut = int(ordered.searchsorted(edge))
            if abs(cut - wanted) <= min(side / 10, len(ordered) / 200):
                found.setdefault(cut, edge)
                break
    return sorted(found.values())
