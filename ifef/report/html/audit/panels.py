"""What a click on a cell, a class, a group or a slice shows: its figures and its mistakes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from markupsafe import Markup

from ifef.audit.cells.groups import group_name
from ifef.audit.cells.rates import Cell, ClassRates, GroupRates
from ifef.audit.findings.finding import Finding
from ifef.audit.report import Report
from ifef.audit.search.slices import Slice
from ifef.core.formatting import counted, gap, p_value, percent
from ifef.report.html.audit.mistakes import Gallery
from ifef.report.html.markup import safe, tag
from ifef.report.html.widgets import estimate, tiles
from ifef.report.wording.names import row_noun

_MOST_EXAMPLES = 12


@dataclass(frozen=True)
class _Panel:
    title: str
    figures: Sequence[Sequence[object]]
    sentences: Sequence[str]
    rows: Sequence[int]
    """The examples among its rows."""
    mistakes: int | None = None


class Panels:
    """Makes a panel when a part of the page asks for one, and returns its id."""

    def __init__(self, report: Report, gallery: Gallery) -> None:
        self._report, self._gallery, self._noun = report, gallery, row_noun(report.run)
        self._ids: dict[object, str] = {}
        self._panels: dict[str, _Panel] = {}

    def cell(self, cell: Cell) -> str:
        """Return the panel of one class in one group."""
        return self._once(id(cell), lambda: self._of_cell(cell))

    def whole(self, rates: ClassRates | GroupRates) -> str:
        """Return the panel of a class over all groups, or of a group over all classes."""
        return self._once(id(rates), lambda: self._of_whole(rates))

    def slice(self, found: Slice) -> str:
        """Return the panel of a slice that the search found."""
        return self._once(id(found), lambda: self._of_slice(found))

    def finding(self, finding: Finding) -> str | None:
        """Return the panel of the rows that a finding is about."""
        name, group, report = finding.class_, finding.group, self._report
        if finding.kind == "slice":
            found = (s for s in report.slices if (s.n, s.effect) == (finding.n, finding.effect))
            return next(map(self.slice, found), None)
        if finding.kind == "cell":
            cells = (cell for cell in report.cells if (cell.class_, cell.group) == (name, group))
            return next(map(self.cell, cells), None)
        if finding.kind == "class":
            return next((self.whole(c) for c in report.per_class if c.class_ == name), None)
        same = next((self.whole(each) for each in report.groups if each.group == group), None)
        return same or self._once(id(finding), lambda: self._of_rows(name, group))

    def preview(self, panel: str) -> Markup | None:
        """Return a few of a panel's photos, to show beside the link to it."""
        return self._gallery.strip(self._panels[panel].rows)

    def render(self) -> Markup:
        """Return the panels made so far, as templates for the page's script."""
        caption = self._gallery.caption()
        return safe(
            tag("template", _body(panel, caption), id=id_, data_title=panel.title)
            for id_, panel in self._panels.items()
        )

    def _once(self, key: object, make: Callable[[], _Panel]) -> str:
        if key not in self._ids:
            self._ids[key] = f"panel-{len(self._ids)}"
            self._panels[self._ids[key]] = make()
        return self._ids[key]

    def _of_rows(self, name: str | None, group: Mapping[str, str]) -> _Panel:
        """Return what the findings say of some rows, and their examples, the surest first."""
        report = self._report
        inside = [
            example
            for example in report.examples
            if name in (None, example.class_)
            and group.items() <= report.cells[example.cell].group.items()
        ]
        inside.sort(key=lambda example: -(example.confidence or 0.0))
        title = " with ".join(part for part in (name, group and group_name(group)) if part)
        said = [each.text for each in report.findings if (each.class_, each.group) == (name, group)]
        return _Panel(title or group_name({}), (), said, [example.row for example in inside])

    def _of_cell(self, cell: Cell) -> _Panel:
        panel, noun = self._of_rows(cell.class_, cell.group), self._noun
        figures = [
            _accuracy(cell),
            ("Precision", estimate(cell.precision), "Right, when it says this"),
            ("F1", estimate(cell.f1), "Both, in one number"),
            ("Share", percent(cell.share), f"Of all {noun}s"),
        ]
        likely, more = percent(cell.shrunken_accuracy), counted(cell.more_images, f"more {noun}")
        notes = {
            f"Too few {noun}s to judge alone. Allowing for luck, about {likely}.": cell.few_images,
            "The policy exempts this cell.": cell.exempt,
            f"About {more} here would help to settle the verdict.": cell.more_images,
            f"{cell.unscored:,} got no finite score, and count as wrong.": cell.unscored,
        }
        said = [*panel.sentences, *(note for note, applies in notes.items() if applies)]
        return replace(panel, figures=figures, sentences=said, mistakes=cell.n - cell.correct)

    def _of_whole(self, rates: ClassRates | GroupRates) -> _Panel:
        figures = [_accuracy(rates)]
        if isinstance(rates, ClassRates):
            panel = self._of_rows(rates.class_, {})
            figures.append(("Precision", estimate(rates.precision), "Right, when it says this"))
        else:
            panel = self._of_rows(None, rates.group)
        return replace(panel, figures=figures, mistakes=rates.n - rates.correct)

    def _of_slice(self, found: Slice) -> _Panel:
        noun, shown = self._noun, {example.row for example in self._report.examples}
        figures = [
            ("Accuracy", estimate(found.accuracy), f"On {counted(found.n, f'unseen {noun}')}"),
            ("Elsewhere", estimate(found.rest_accuracy), f"On the other unseen {noun}s"),
        ]
        said = [
            f"It loses {gap(found.effect)} beyond what class and the other findings explain "
            f"(p {p_value(found.p_value)}).",
            *(f"Mostly the same {noun}s have {rule}." for rule in found.alike),
        ]
        rows = [row for row in found.examples if row in shown]
        return _Panel(f"Where {found.rule}", figures, said, rows)


def _accuracy(rates: Cell | ClassRates | GroupRates) -> tuple[str, Markup, str]:
    return "Accuracy", estimate(rates.accuracy), f"{rates.correct:,} of {rates.n:,} right"


def _body(panel: _Panel, caption: str) -> Markup:
    rows, mistakes = panel.rows[:_MOST_EXAMPLES], panel.mistakes
    title = "Confident mistakes" if mistakes is None else counted(mistakes, "mistake")
    if rows and mistakes is not None and mistakes > len(rows):
        title += f", {len(rows)} shown"
    if not rows:
        elsewhere = "The report has no room for their examples. predictions.parquet has every row."
        caption = "" if mistakes == 0 else elsewhere
    return safe(
        [
            tiles(panel.figures) if panel.figures else None,
            (tag("p", sentence) for sentence in panel.sentences),
            tag("h3", title),
            tag("div", class_="gallery", data_rows=" ".join(map(str, rows))) if rows else None,
            tag("p", caption, class_="key") if caption else None,
        ]
    )
