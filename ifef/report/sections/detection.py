"""What became of a detector's objects, with its false alarms and AP50."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

from ifef.audit.cells.groups import group_name
from ifef.audit.detection.summary import DetectionRates, DetectionSummary
from ifef.audit.report import Report
from ifef.core.formatting import count, counted, fraction, with_bounds
from ifef.report.markdown import parts as markdown
from ifef.report.sections import Section

if TYPE_CHECKING:
    from ifef.report.terminal.parts import Block

_HEADERS = ("Found", "Missed", "Wrong class", "Loose box", "False alarms a photo", "AP50")
_MOST_LINES = 8


def _rule(summary: DetectionSummary) -> str:
    ignored = f"; {counted(summary.ignored, 'ignored object')}" if summary.ignored else ""
    photos = counted(summary.overall.photos or 0, "photo")
    return (
        f"at a score of {summary.min_score:g} and an IoU of {summary.iou:g}, on {photos}{ignored}"
    )


def _two_places(value: float | None) -> str:
    return "n/a" if value is None else f"{value:.2f}"


def _figures(rates: DetectionRates) -> list[str]:
    return [
        f"{rates.found:,} of {rates.objects:,}",
        *map(count, (rates.missed, rates.wrong_class, rates.loose_box)),
        with_bounds(rates.false_alarms_per_photo, _two_places),
        fraction(rates.ap50),
    ]


def _rows(
    summary: DetectionSummary, figures: Callable[[DetectionRates], Iterable[str]]
) -> list[list[str]]:
    """Return all photos, and the groups of one attribute that miss most objects."""
    singles = [each for each in summary.groups if len(each.group) == 1]
    kept = sorted(singles, key=lambda each: each.found - each.objects)[: _MOST_LINES - 1]
    shown = [summary.overall, *(each for each in singles if each in kept)]
    return [[group_name(x.group) if x.group else "all", *figures(x)] for x in shown]


def _by(summary: DetectionSummary, names: Iterable[str]) -> list[DetectionRates]:
    return [each for each in summary.groups if list(each.group) == list(names)]


def _terminal(report: Report) -> "Block":
    from ifef.report.terminal.parts import heading, table

    def figures(rates: DetectionRates) -> list[str]:
        _, *counts, _, ap50 = _figures(rates)
        return [*counts, _two_places(rates.false_alarms_per_photo.value), ap50]

    if report.detection is None:
        return []
    headers = ["", "missed", "wrong class", "loose box", "false alarms a photo", "AP50"]
    return [
        heading("Boxes", _rule(report.detection)),
        table(headers, _rows(report.detection, figures)),
    ]


def _markdown(report: Report) -> str:
    if report.detection is None:
        return ""
    table = markdown.table(["Group", *_HEADERS], _rows(report.detection, _figures))
    return f"### Boxes\n\nObjects are found {_rule(report.detection)}.\n\n{table}"


SECTION = Section(
    place="results",
    template="audit/detection.html",
    helpers={"rule": _rule, "figures": _figures, "by": _by, "headers": list(_HEADERS)},
    terminal=_terminal,
    markdown=_markdown,
)
