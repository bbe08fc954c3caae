"""Which mistakes a page shows, and which of them belong to each cell, class, group or slice."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain

from ifef.audit.cells.rates import Cell, ClassRates, GroupRates, ViewCell
from ifef.audit.cells.values import Disparity
from ifef.audit.diagnostics.mistakes import Example
from ifef.audit.findings.finding import Finding
from ifef.audit.report import Report
from ifef.audit.search.slices import Slice
from ifef.core.evidence.evidence import Picture

_PICTURE_BYTES = 2_700_000
"""A third more as base64, which leaves over 1 MB of a 5 MB page for all the rest."""

Subject = Cell | ViewCell | ClassRates | GroupRates | Slice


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


def varied(examples: Sequence[Example]) -> list[Example]:
    """Put off the mistakes in a photo that was shown already, as a detector makes several."""
    seen: Counter[object] = Counter()

    def turn(each: Example) -> int:
        seen[each.file or each.row] += 1
        return seen[each.file or each.row]

    return sorted(examples, key=turn)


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
        return self._of(subject).id

    def about(self, claim: Finding | Disparity) -> Panel | None:
        """Return the panel of the rows that a claim is about, if the report lists such rows."""
        report = self._report
        if isinstance(claim, Disparity) and claim.rule:
            same = (f for f in report.findings if f.affected and f.affected.rule == claim.rule)
            return next(map(self.about, same), None)
        if isinstance(claim, Finding) and claim.slice is not None:
            return self._of(report.slices[claim.slice])
        every: list[Iterable[Subject]] = [report.per_class, report.groups, report.cells]
        every += [part for view in report.views for part in (view.groups, view.cells)]
        found = (each for each in chain(*every) if _rows_of(each) == (claim.class_, claim.group))
        return next(map(self._of, found), None)

    def _of(self, subject: Subject) -> Panel:
        if id(subject) not in self.made:
            class_, group = _rows_of(subject)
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


def _rows_of(subject: Subject) -> tuple[str | None, Mapping[str, str]]:
    return getattr(subject, "class_", None), getattr(subject, "group", {})
