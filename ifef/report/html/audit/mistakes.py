"""The example mistakes. Each is on the page once, and the panels copy it from there."""

from collections.abc import Iterable, Mapping

from markupsafe import Markup

from ifef.audit.diagnostics.mistakes import Example
from ifef.audit.report import Report
from ifef.core.evidence.evidence import Picture
from ifef.core.formatting import counted
from ifef.report.html.frame import Section, explain
from ifef.report.html.markup import tag
from ifef.report.html.photos import example_figure, photo, pictures_that_fit

_SHOWN_AT_FIRST, _IN_A_STRIP = 8, 6


class Gallery:
    """The report's examples, with the pictures that there is room for."""

    def __init__(self, report: Report, pictures: Mapping[int, Picture]) -> None:
        self._report = report
        wanted = [example.row for example in report.examples if example.row in pictures]
        self._pictures = pictures_that_fit(pictures, wanted)
        self._left_out = len(wanted) - len(self._pictures)

    def caption(self) -> str:
        """Say how to read the pictures, if there are any."""
        saliency = self._report.explanations.saliency
        if saliency and any(each.overlay for each in self._pictures.values()):
            return (
                "Beside each photo, warm colours mark what drove the wrong answer "
                f"({saliency.overlay_method})."
            )
        return ""

    def strip(self, rows: Iterable[int]) -> Markup | None:
        """Return the first few photos of some rows, small and in a line."""
        examples = {example.row: example for example in self._report.examples}
        figures = [
            tag(
                "figure",
                photo(self._pictures[row], examples[row].class_),
                tag("figcaption", tag("small", f"said {examples[row].prediction or 'nothing'}")),
            )
            for row in rows
            if row in self._pictures
        ]
        return tag("div", figures[:_IN_A_STRIP], class_="strip") if figures else None

    def section(self) -> Section | None:
        """Return every example, the first few in view."""
        cells, leading = self._report.cells, self._report.findings[:1]

        def proves_the_first_finding(example: Example) -> bool:
            group = cells[example.cell].group.items()
            return any(
                f.class_ in (None, example.class_) and f.group.items() <= group for f in leading
            )

        first_few = list(filter(proves_the_first_finding, self._report.examples))[
            : _SHOWN_AT_FIRST // 2
        ]
        figures = list(map(self._figure, dict.fromkeys((*first_few, *self._report.examples))))
        if not figures:
            return None
        notes = [self.caption()]
        if self._left_out:
            notes.append(
                f"To keep the file small, it leaves out {counted(self._left_out, 'photo')}."
            )
        first, rest = figures[:_SHOWN_AT_FIRST], figures[_SHOWN_AT_FIRST:]
        more = [tag("summary", f"{len(rest):,} more"), tag("div", rest, class_="gallery")]
        content = [
            explain(
                "The errors that the model was surest of, from the cells with the most errors. "
                "Look for wrong labels too: they gather here."
            ),
            tag("div", first, class_="gallery"),
            tag("p", " ".join(notes), class_="key") if any(notes) else None,
            tag("details", more, data_unprinted=True) if rest else None,
        ]
        return Section("mistakes", "Mistakes", "Confident mistakes", content)

    def _figure(self, example: Example) -> Markup:
        said: object = "got no finite score"
        if example.prediction is not None:
            said = ["taken for ", tag("b", example.prediction)]
        # Rounding down keeps 99.6% from reading as certainty.
        sure = None if example.confidence is None else f", {int(100 * example.confidence)}% sure"
        group = self._report.cells[example.cell].group
        return example_figure(example, group, [said, sure], self._pictures.get(example.row))
