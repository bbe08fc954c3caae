"""Which mistakes a page shows, and which of them belong to each cell, class, group or slice."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ifef.audit.cells.rates import Cell, ClassRates, GroupRates
from ifef.audit.cells.values import Disparity
from ifef.audit.compare.comparison import Comparison, Flip
from ifef.audit.diagnostics.mistakes import Example
from ifef.audit.findings.finding import Finding
from ifef.audit.report import Report
from ifef.audit.search.slices import Slice
from ifef.core.evidence.evidence import Picture

_PICTURE_BYTES = 2_700_000
"""A third more as base64, which leaves over 1 MB of a 5 MB page for all the rest."""

Subject = Cell | ClassRates | GroupRates | Slice | Finding


def pictures_that_fit(pictures: Mapping[int, Picture], rows: Iterable[int]) -> dict[int, Picture]:
    """Return the pictures of those ``rows`` that have one, until a page has no more room.

    A row that is given twice is shown twice, and takes twice the room.
    """
    kept, room = {}, _PICTURE_BYTES
    for row, times in Counter(filter(pictures.__contains__, rows)).items():
        room -= times * (len(pictures[row].photo) + len(pictures[row].overlay or b""))
        if room < 0:
            break
        kept[row] = pictures[row]
    return kept


def flips_of(comparison: Comparison, affected: Disparity | None) -> list[Flip]:
    """Return the flips behind a subgroup's change or, with none, all of them."""
    return [
        flip
        for flip in comparison.flips
        if affected is None
        or (
            flip.fixed == (affected.own.rate > affected.other.rate)
            and affected.class_ in (None, flip.class_)
            and affected.group.items() <= flip.group.items()
        )
    ]


@dataclass(frozen=True)
class Panel:
    """What a click on a subgroup shows."""

    id: str
    kind: str
    """The name of the subject's type."""
    subject: Subject
    class_: str | None
    group: Mapping[str, str]
    examples: list[Example]
    """Its mistakes, the surest first."""


class Panels:
    """Makes a panel when a part of the page links to it."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self.made: dict[int, Panel] = {}
        self._by_cell: dict[int, list[Example]] = defaultdict(list)
        for example in report.examples:
            self._by_cell[example.cell].append(example)
        self._cells_of: dict[str | None, list[int]] = defaultdict(list, {None: [*self._by_cell]})
        for cell in self._by_cell:
            self._cells_of[report.cells[cell].class_].append(cell)

    def link(self, subject: Subject) -> str:
        """Return the id of a subject's panel."""
        return self.of(subject).id

    def of(self, subject: Subject) -> Panel:
        """Return a subject's panel. A finding shares that of the rows which it is about."""
        subject = self._about(subject) if isinstance(subject, Finding) else subject
        if id(subject) not in self.made:
            class_, group = getattr(subject, "class_", None), getattr(subject, "group", {})
            if isinstance(subject, Slice):
                rows = set(subject.examples)
                inside = [each for each in self._report.examples if each.row in rows]
            else:
                inside = [
                    example
                    for cell in self._cells_of[class_]
                    if group.items() <= self._report.cells[cell].group.items()
                    for example in self._by_cell[cell]
                ]
            inside.sort(key=lambda example: -(example.confidence or 0.0))
            name, kind = f"panel-{len(self.made)}", type(subject).__name__
            self.made[id(subject)] = Panel(name, kind, subject, class_, group, inside)
        return self.made[id(subject)]

    def _about(self, finding: Finding) -> Subject:
        name, group, report = finding.class_, finding.group, self._report
        same: dict[str, Iterable[Subject]] = {
            "slice": (s for s in report.slices if (s.n, s.effect) == (finding.n, finding.effect)),
            "cell": (cell for cell in report.cells if (cell.class_, cell.group) == (name, group)),
            "class": (each for each in report.per_class if each.class_ == name),
            "condition": (each for each in report.groups if each.group == group),
        }
        return next(iter(same.get(finding.kind, ())), finding)
