"""Rules that pick much the same rows: which to report, and which to mention beside it."""

from collections.abc import Sequence

import numpy as np

from ifef.audit.search.lattice import Lattice, Rule, extended
from ifef.audit.search.rules import Conjunction, Region, Term
from ifef.core.arrays import Bools, Floats, Ints
from ifef.stats.intervals import ratio

_SAME_ROWS = 0.5
"""Two rules say the same if at least this share of the rows in either is in both."""
_ALIKE = 0.55
_ECHO = 0.75
"""Correlations between two sets of rows: worth a mention, and nearly the same condition."""
_LEAST_KEPT = 1 / 3
"""The share of a rule's evidence that another wording must keep."""
_MOST_AUDITED_LEVELS = 8
_MOST_MENTIONED = 3


def echoing_columns(lattice: Lattice, audited: Sequence[Ints]) -> Bools:
    """Mark the terms of columns that nearly give an audited level, as brightness gives lighting."""
    closest = np.zeros(len(lattice.terms))
    for codes in audited:
        for level in np.argsort(-np.bincount(codes))[:_MOST_AUDITED_LEVELS]:
            closest = np.maximum(closest, _correlations(lattice, codes == level))
    return np.isin(lattice.column, lattice.column[closest >= _ECHO])


def reworded(lattice: Lattice, rule: Rule, echoes: Bools) -> Rule:
    """Replace a threshold on an echoing score by a like term on a column that adds news.

    Blur lowers edge density, so "very simple background" can fit blurred photos best. The audit
    has already named the background; what it has not said is that they are blurred.
    """
    for term in rule:
        own = lattice.terms[term]
        if not echoes[term] or not isinstance(own, Term) or own.level or own.other_than:
            continue
        rest = tuple(other for other in rule if other != term)
        alike = _correlations(lattice, lattice.rows((term,))) >= _ALIKE
        scores = np.where(alike & ~echoes, lattice.surprise(lattice.extensions(rest)), 0)
        other, base = extended(rest, scores.argmax()), lattice.evidence(rest)
        kept = lattice.evidence(other) - base >= _LEAST_KEPT * (lattice.evidence(rule) - base)
        if scores.any() and kept:
            rule = other
    return rule


def alike_terms(lattice: Lattice, region: Region, rows: Bools) -> tuple[str, ...]:
    """Return the terms on other columns that pick many of a rule's rows, the closest first."""
    if not isinstance(region, Conjunction):
        return ()
    correlations = _correlations(lattice, rows)
    used = {term.column for term in region.terms}
    alike: list[str] = []
    for index in np.argsort(-correlations)[: np.count_nonzero(correlations >= _ALIKE)]:
        term = lattice.terms[index]
        if isinstance(term, Term) and term.column not in used:
            used.add(term.column)
            alike.append(Conjunction((term,)).text())
    return tuple(alike[:_MOST_MENTIONED])


def repeats(region: Region, rows: Bools, earlier: Region, earlier_rows: Bools) -> bool:
    """Whether a rule picks an earlier one's rows, or only moves that rule's thresholds."""
    if np.count_nonzero(rows & earlier_rows) >= _SAME_ROWS * np.count_nonzero(rows | earlier_rows):
        return True
    if not isinstance(region, Conjunction) or not isinstance(earlier, Conjunction):
        return False
    if region.class_ != earlier.class_ or len(region.terms) != len(earlier.terms):
        return False
    # The two ends of a score are different findings.
    return all(
        (a.column, a.level, a.other_than) == (b.column, b.level, b.other_than)
        and (a == b or None not in (a.below, b.below) or None not in (a.at_least, b.at_least))
        for a, b in zip(region.terms, earlier.terms, strict=True)
    )


def _correlations(lattice: Lattice, rows: Bools) -> Floats:
    """Return the correlation between some rows and those of each term."""
    total, chosen, sizes = len(rows), np.count_nonzero(rows), lattice.extensions(()).rows
    covariance = total * lattice.within(rows).rows - chosen * sizes
    spread = np.sqrt(sizes * (total - sizes) * chosen * (total - chosen))
    return ratio(covariance, spread, otherwise=0)
