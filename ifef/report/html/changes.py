"""Paired changes in accuracy, as every page that compares two runs shows them."""

from collections.abc import Sequence

from markupsafe import Markup

from ifef.audit.compare.comparison import Change, Comparison
from ifef.core.formatting import count, p_value, percent, signed
from ifef.report.html.charts.intervals import Interval, interval_plot
from ifef.report.html.frame import explain, folded, part
from ifef.report.html.heat import HeatBox, class_grid, shade, shade_key
from ifef.report.html.markup import safe, tag
from ifef.report.html.widgets import estimate, table
from ifef.report.wording.comparison import by_evidence, change_name
from ifef.report.wording.names import row_noun

_MOST_INTERVALS, _MOST_CELLS = 10, 200


def paired_changes(comparison: Comparison) -> Markup:
    """Return a heat map, an interval plot and a table of the cells, each with how to read it."""
    rows = f"{row_noun(comparison.after)}s"
    return safe(
        [
            explain(
                "Each box is the change in accuracy, in points, with the {} that were fixed (+) "
                "and broken (−). <b>Proven</b> means that McNemar's test holds after correcting "
                "for all the boxes of its kind.",
                rows,
            ),
            _heat_map(comparison),
            part(
                "By group and by class",
                explain(
                    "The 95% intervals are paired, so only the {} on which the models differ "
                    "widen them. Each stands alone; a dot is filled only if its change is proven.",
                    rows,
                ),
                _plot(comparison),
            ),
            folded("By cell, with intervals", _table(comparison)),
        ]
    )


def _heat_map(comparison: Comparison) -> Markup:
    """Return each cell's change. Of many classes or groups it keeps those that moved most."""
    classes, groups = comparison.per_class, comparison.groups
    place = {id(cell): divmod(index, len(groups)) for index, cell in enumerate(comparison.cells)}

    def at(k: int | None, g: int | None) -> HeatBox:
        if k is None:
            each = comparison.overall if g is None else groups[g]
        else:
            each = classes[k] if g is None else comparison.cells[k * len(groups) + g]
        if each.change.value is None:
            return HeatBox("no data")
        flips = f"+{each.fixed:,} −{each.broken:,}"
        return HeatBox(
            signed(each.change.value),
            f"{flips if each.fixed or each.broken else 'none'} of {each.n:,}",
            shade(each.change.value),
            weak=not each.significant and each.fixed != each.broken,
            flag="proven" * each.significant,
        )

    grid = class_grid(
        "Change in accuracy by class and group",
        [each.class_ or "" for each in classes],
        [each.group for each in groups],
        at,
        first=[place[id(cell)] for cell in by_evidence(comparison.cells)],
        chosen_for="that moved most",
    )
    return safe([grid, shade_key("worse", "better", weak="could be chance")])


def _plot(comparison: Comparison) -> Markup:
    """Return the overall change, and that of the groups and classes, with paired intervals."""
    levels = [level for level in (comparison.groups, comparison.per_class) if len(level) > 1]
    shown = [comparison.overall, *(each for level in levels for each in _leading(level))]
    rows = [
        Interval(
            change_name(each),
            each.change,
            f"{percent(each.before.value)} → {percent(each.after.value)}",
            series=int(each.broken > each.fixed),
            weak=not each.significant,
        )
        for each in shown
    ]
    return interval_plot(
        "Change in accuracy",
        rows,
        headers=("Subgroup", "Change in points", "Accuracy"),
        form=signed,
        reference=0.0,
        series_names=("better or level", "worse"),
        weak_name="could be chance",
    )


def _leading(changes: Sequence[Change]) -> list[Change]:
    if len(changes) <= _MOST_INTERVALS:
        return [each for each in changes if each.n]
    return by_evidence(changes)[:_MOST_INTERVALS]


def _table(comparison: Comparison) -> Markup:
    """Return the cells in a sortable table, the surest changes first."""
    cells = by_evidence(comparison.cells)
    rows = (
        (
            change_name(each),
            count(each.n),
            percent(each.before.value),
            percent(each.after.value),
            estimate(each.change, signed),
            count(each.fixed),
            count(each.broken),
            p_value(each.p_value),
        )
        for each in cells[:_MOST_CELLS]
    )
    headers = ["Cell", "Size", "Before", "After", "Change in points", "Fixed", "Broken", "p"]
    note = f"These are the {_MOST_CELLS} of {len(cells):,} cells that moved most."
    cut = tag("p", note, class_="key") if len(cells) > _MOST_CELLS else None
    return safe([table("Change by cell", headers, rows, sortable=True), cut])
