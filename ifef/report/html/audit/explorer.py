"""Every subgroup in one sortable table, whose rows can be pinned side by side."""

from collections.abc import Iterator
from dataclasses import dataclass

from markupsafe import Markup

from ifef.audit.cells.groups import cell_name
from ifef.audit.report import Report
from ifef.core.estimates import Estimate
from ifef.core.formatting import count
from ifef.report.html.audit.panels import Panels
from ifef.report.html.frame import Section, explain
from ifef.report.html.markup import tag
from ifef.report.html.widgets import estimate, opener, table
from ifef.report.wording.audit import weakest_cells
from ifef.report.wording.names import levels_name

_MOST_OF_A_KIND = 60
_MOST_CELLS = 150


@dataclass(frozen=True)
class _Subgroup:
    name: str
    kind: str
    panel: str | None
    n: int
    rates: tuple[Estimate, ...]
    """Accuracy, and then precision, F1 and DP where they are defined."""


def explorer_section(report: Report, panels: Panels) -> Section:
    """Return the table, and a note if it is cut short. The script adds filters and pins."""
    subgroups = list(_subgroups(report, panels))
    rows = (
        (
            opener(each.panel, each.name) if each.panel else each.name,
            each.kind,
            count(each.n),
            *map(_rate, each.rates),
            *[""] * (4 - len(each.rates)),
        )
        for each in subgroups
    )
    headers = ["Subgroup", "Kind", "Size", "Accuracy", "Precision", "F1", "DP"]
    whole = table("Subgroups", headers, rows, left=(0, 1), sortable=True)
    cut = (
        max(len(report.per_class), sum(each.n > 0 for each in report.groups)) > _MOST_OF_A_KIND
        or sum(cell.n > 0 for cell in report.cells) > _MOST_CELLS
    )
    note = "The table holds the weakest of each kind. report.json has them all."
    content = [
        explain(
            "Sort by any column, and pin rows to compare them. <b>Precision</b> is how often the "
            "model is right when it names the class, <b>F1</b> balances that with accuracy, and "
            "<b>DP</b> is how often it names the class in that group. Small print is the 95% "
            "interval."
        ),
        tag("div", whole, id="explorer"),
        tag("p", note, class_="key") if cut else None,
    ]
    return Section("subgroups", "Explorer", "Explore the subgroups", content)


def _rate(rate: Estimate) -> Markup:
    if rate.value is None or rate.low is None or rate.high is None:
        return estimate(rate)
    return tag("span", estimate(rate), data_rate=f"{rate.low:.3f} {rate.value:.3f} {rate.high:.3f}")


def _subgroups(report: Report, panels: Panels) -> Iterator[_Subgroup]:
    yield _Subgroup("Overall", "all", None, report.overall.n, (report.overall.accuracy,))
    for cell in weakest_cells(report, _MOST_CELLS):
        rates = (cell.accuracy, cell.precision, cell.f1, cell.dp)
        yield _Subgroup(
            cell_name(cell.class_, cell.group), "cell", panels.cell(cell), cell.n, rates
        )
    # The upper limit puts first those that are surely weak, not merely small.
    groups = sorted(
        (g for g in report.groups if g.n and g.group), key=lambda g: g.accuracy.high or 0
    )
    for group in groups[:_MOST_OF_A_KIND]:
        name = levels_name(group.group)
        yield _Subgroup(name, "group", panels.whole(group), group.n, (group.accuracy,))
    for each in sorted(report.per_class, key=lambda c: c.accuracy.high or 0)[:_MOST_OF_A_KIND]:
        of_class = (each.accuracy, each.precision, each.f1)
        yield _Subgroup(each.class_, "class", panels.whole(each), each.n, of_class)
    for found in report.slices:
        yield _Subgroup(found.rule, "slice", panels.slice(found), found.n, (found.accuracy,))
