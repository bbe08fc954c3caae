"""The rows of one finding, and those that they are compared with."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ifef.audit.cells.counts import CellCounts
from ifef.audit.cells.groups import plain_name
from ifef.audit.findings.finding import Finding
from ifef.audit.search.rules import Conjunction, Term
from ifef.audit.search.slices import Slice
from ifef.core.arrays import Bools, Ints
from ifef.core.estimates import Estimate
from ifef.core.evidence.columns import MISSING, cut_at
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import Predictions
from ifef.core.formatting import listing
from ifef.stats.contrasts import Contrasts

_MOST_ROWS = 20_000
"""Of each side of a comparison. That measures a gap to within a point."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Case:
    """A finding, with the audit's rows or a random part of them, which most arrays describe."""

    evidence: Evidence
    counts: CellCounts
    class_: int | None
    """None for a condition that costs several classes, or all."""
    classes: Bools
    """(K,) the classes that it is about."""
    terms: tuple[Term, ...]
    """What picks its group. A hard class has none."""
    about: str
    rows: Ints
    y_true: Ints
    y_pred: Ints
    inside: Bools
    """In the finding's group, whatever the class."""
    own: Bools
    rest: Bools
    """The rest of the class; for a condition all other rows, and for a hard class the others."""
    strata: Ints
    """What the comparison holds equal: the class or, for a hard class, the group."""
    effect: float
    """The design effect of related rows."""
    class_share: float
    """The part of the whole audit that is of the finding's class."""
    own_share: float

    @classmethod
    def of(
        cls, finding: Finding, evidence: Evidence, counts: CellCounts, slices: tuple[Slice, ...]
    ) -> "Case | None":
        """Find a finding's rows. None for a slice that no levels or ranges describe."""
        table = evidence.predictions
        terms = _terms(finding, table) if finding.slice is None else slices[finding.slice].terms
        if not terms and finding.kind != "class":
            return None
        class_ = None if finding.class_ is None else table.classes.index(finding.class_)
        inside = Conjunction(terms).rows(table)
        several = finding.affected.classes if finding.affected else ()
        named = {finding.class_, *several} - {None}
        classes = np.array([not named or name in named for name in table.classes])
        about, member = plain_name(finding.class_, finding.group), classes[table.y_true]
        own, rest = member & inside, member & ~inside if terms else ~member
        rng = np.random.default_rng(evidence.run.seed)
        sides = (own, member & ~inside, ~member & inside, ~member & ~inside)
        rows = np.sort(np.concatenate([_thinned(np.flatnonzero(side), rng) for side in sides]))
        strata = table.y_true[rows] if terms else counts.groups.index[rows]
        clustering = counts.clustering.take(rows)
        return cls(
            evidence=evidence,
            counts=counts,
            class_=class_,
            terms=terms,
            classes=classes,
            about=f"classes {listing(several, most=3)} {about}" if several else about,
            rows=rows,
            y_true=table.y_true[rows],
            y_pred=table.y_pred[rows],
            inside=inside[rows],
            own=own[rows],
            rest=rest[rows],
            strata=strata.astype(np.int64),
            effect=float(clustering.effects(own[rows] + 2 * rest[rows], 3)[1:].max()),
            class_share=np.count_nonzero(member) / len(table),
            own_share=np.count_nonzero(own) / len(table),
        )

    @property
    def table(self) -> Predictions:
        """The whole audit, which ``rows`` indexes."""
        return self.evidence.predictions

    @property
    def columns(self) -> list[str]:
        return [term.column for term in self.terms]

    @property
    def noun(self) -> str:
        """What a row is."""
        if self.table.boxes is not None:
            return "object"
        return "row" if self.table.digests is None else "image"

    @property
    def where(self) -> str:
        """The group, in words that follow "where"."""
        return " and ".join(f"{term.column} is {term.level_name()}" for term in self.terms)

    @property
    def subject(self) -> str:
        """The finding's rows, as the plural subject of a sentence."""
        return (
            f"{self.noun.capitalize()}s {'of ' * (not self.about.startswith('where'))}{self.about}"
        )

    @cached_property
    def correct(self) -> Bools:
        return np.asarray(self.y_true == self.y_pred)

    @cached_property
    def gap(self) -> Estimate:
        """The accuracy that the finding's rows lose."""
        return self.shortfall(self.correct)

    def shortfall(self, good: Bools) -> Estimate:
        """Return how much rarer an outcome is in the finding's rows than in the rest."""
        return self.contrast(good, self.own, self.rest, self.strata).costs()[0]

    def contrast(self, good: Bools, first: Bools, second: Bools, strata: Ints) -> Contrasts:
        """Compare the rate of an outcome in two sets of rows, within strata."""
        size = int(strata.max()) + 1
        sets = (first & good, first, second & good, second)
        return Contrasts(*(np.bincount(strata, rows, size)[:, None] / self.effect for rows in sets))

    def share(self, value: float, low: float, high: float) -> Estimate:
        """Turn points of accuracy into a share of the gap that was seen."""
        gap = self.gap.value or 0.0
        return Estimate.of(value / gap, low / gap, high / gap) if gap > 0 else Estimate(None)


def _thinned(rows: Ints, rng: np.random.Generator) -> Ints:
    if len(rows) <= _MOST_ROWS:
        return rows
    return rng.choice(rows, _MOST_ROWS, replace=False, shuffle=False)


def _terms(finding: Finding, table: Predictions) -> tuple[Term, ...]:
    """Return a group as conditions on columns, which the training set can be asked too."""
    terms, cut = [], finding.affected and finding.affected.cut
    for name, level in finding.group.items():
        term = Term(column=name, level=level)
        if name not in table.attributes and level != MISSING:
            if cut and cut[0] == name:
                column = cut_at(np.zeros(0), [float(edge) for edge in cut[1].split(":")])
            else:
                column = table.attribute(name)
            if level not in column.levels:
                return ()
            at, ends = column.levels.index(level), (None, *(column.edges or ()), None)
            term = replace(term, level=None, at_least=ends[at], below=ends[at + 1])
        terms.append(term)
    return tuple(terms)
