"""The tables of an audit's summary: every group and cell where they fit, else the telling part."""

from collections.abc import Iterable

from rich.console import RenderableType
from rich.text import Text

from ifef.audit.cells.groups import cell_name, group_name
from ifef.audit.cells.rates import Cell, GroupRates
from ifef.audit.report import Report
from ifef.core.formatting import count, percent, rate
from ifef.report.terminal.parts import Block, fits, heading, line, table, text
from ifef.report.wording.audit import groups_instead, has_finding, telling_groups, weakest_cells
from ifef.report.wording.names import levels_name, row_noun, terms_of

_MOST_CLASSES, _MOST_ACROSS, _MOST_GROUPS, _MOST_CELLS = 10, 6, 8, 6
_MOST_LEVELS = 10


def cell_table(report: Report) -> Block:
    """Return a two-class table's error rates, else the grid of cells, else the weakest of them."""
    return _binary_rates(report) or _grid(report) or _weakest(report)


def _headers(report: Report) -> tuple[str, str]:
    terms = terms_of(report.run)
    return terms.right, terms.accuracy


def _cell(cell: Cell, named: bool, digits: int) -> Text:
    size = f"{'*' if cell.few_images and cell.n else ' '} {cell.n:>{digits},}"
    if not cell.n:
        return text("-" + size, "dim")
    return line(text(percent(cell.accuracy.value), "bold red" if named else ""), text(size, "dim"))


def _grid(report: Report) -> Block:
    """Return every cell, or nothing if they would not fit."""
    across = len(report.groups)
    if len(report.per_class) > _MOST_CLASSES or not 1 < across <= _MOST_ACROSS:
        return []
    digits = len(count(max(cell.n for cell in report.cells)))
    cells = [
        _cell(cell, has_finding(report, cell.class_, cell.group), digits) for cell in report.cells
    ]
    rows = [
        [text(each.class_), *cells[k * across : (k + 1) * across]]
        for k, each in enumerate(report.per_class)
    ]
    labels = [report.attributes, *(each.group.values() for each in report.groups)]
    headers = [Text("\n").join(map(text, column)) for column in labels]
    if not fits([headers, *rows]):
        return []
    few = "; * too few to judge alone" * any(c.few_images and c.n for c in report.cells)
    return [
        heading(
            f"{terms_of(report.run).title} by cell",
            f"with the number of {row_noun(report.run)}s{few}",
        ),
        table(headers, rows),
    ]


def _weakest(report: Report) -> Block:
    """Return the weakest cells, or the groups where those cells are too small to tell anything."""
    cells = weakest_cells(report, _MOST_CELLS)
    shown: list[tuple[str, Cell | GroupRates]]
    if groups := groups_instead(report, cells):
        title = heading(
            f"{terms_of(report.run).title} by group",
            "the weakest cells are too small to judge alone",
        )
        names = report.attributes
        shown = [(levels_name(each.group), each) for each in groups]
    else:
        filled = sum(cell.n > 0 for cell in report.cells)
        title = heading("Weakest cells", f"of {filled:,}, allowing for luck")
        names = ("class", *report.attributes)
        shown = [(cell_name(cell.class_, cell.group), cell) for cell in cells]
    rows = [(name, f"{each.correct:,} of {each.n:,}", rate(each.accuracy)) for name, each in shown]
    return [title, table(["/".join(names), *_headers(report)], rows)]


def _is_binary(report: Report) -> bool:
    return not report.run.model and report.overall.positive_class is not None


def _error_rates(named: Iterable[tuple[str, GroupRates]], header: str) -> RenderableType:
    rows = [
        (
            name,
            count(each.n),
            percent(each.binary.selection_rate.value),
            rate(each.binary.false_positive_rate).replace(" to ", "-"),
            rate(each.binary.false_negative_rate).replace(" to ", "-"),
        )
        for name, each in named
        if each.binary
    ]
    return table([header, "rows", "selected", "false positives", "false negatives"], rows)


def _binary_rates(report: Report) -> Block:
    """Return a two-class table's rates by group, or nothing for any other audit."""
    if not _is_binary(report):
        return []
    groups = sorted((each for each in report.groups if each.n), key=lambda each: -each.n)
    shown = groups[: _MOST_GROUPS // 2 if report.views else _MOST_GROUPS]
    cut = f"; the {len(shown)} largest of {len(groups):,}" * (len(groups) > len(shown))
    return [
        heading("Rates by group", f"the positive class is {report.overall.positive_class}{cut}"),
        _error_rates(((levels_name(g.group), g) for g in shown), "/".join(report.attributes)),
    ]


def view_table(report: Report) -> Block:
    """Return the groups of each attribute alone, and the least accurate of the pairs."""
    shown = telling_groups(report, _MOST_LEVELS)
    if not shown:
        return []
    filled = sum(each.n > 0 for view in report.views for each in view.groups)
    note = f"{len(shown)} of {filled:,} groups; the report has all" * (len(shown) < filled)
    if _is_binary(report):
        named = ((group_name(each.group), each) for each, _ in shown)
        return [heading("Rates by attribute", note), _error_rates(named, "")]
    rows = [
        (
            group_name(each.group),
            f"{each.correct:,} of {each.n:,}",
            rate(each.accuracy),
            f"{weakest.class_} {percent(weakest.accuracy.value)}" if weakest else "",
        )
        for each, weakest in shown
    ]
    headers = ["", *_headers(report), "weakest class"]
    return [
        heading(f"{terms_of(report.run).title} by attribute", note),
        table(headers, rows, left=(0, 3)),
    ]
