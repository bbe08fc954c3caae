"""The heat map of classes by groups, and the cells' intervals."""

from markupsafe import Markup

from ifef.audit.cells.counts import FEW_IMAGES
from ifef.audit.cells.groups import cell_name, group_name
from ifef.audit.cells.rates import Cell, ClassRates, GroupRates
from ifef.audit.report import Report
from ifef.core.formatting import percent
from ifef.report.html.audit.panels import Panels
from ifef.report.html.charts.intervals import Interval, interval_plot
from ifef.report.html.frame import Section, explain, part
from ifef.report.html.heat import HeatBox, class_grid, shade, shade_key
from ifef.report.html.widgets import opener
from ifef.report.wording.audit import (
    at_best,
    groups_instead,
    has_finding,
    weakest_cells,
    weaknesses,
)
from ifef.report.wording.names import row_noun

_MOST_INTERVALS = 20


def cell_section(report: Report, panels: Panels) -> Section:
    """Return the heat map and the interval plot."""
    noun, filled = row_noun(report.run), [cell for cell in report.cells if cell.n]
    heat = _heat_map(report, panels)
    few = f"under {FEW_IMAGES} {noun}s: too few to judge alone"
    shown = weakest_cells(report, _MOST_INTERVALS)
    rows = [
        Interval(
            opener(panels.cell(cell), cell_name(cell.class_, cell.group)),
            cell.accuracy,
            f"{cell.n:,}",
            series=int(has_finding(report, cell.class_, cell.group)),
            weak=cell.few_images,
        )
        for cell in shown
    ]
    if groups := groups_instead(report, shown):
        rows[:0] = [
            Interval(
                opener(panels.whole(each), cell_name("all classes", each.group)),
                each.accuracy,
                f"{each.n:,}",
                weak=each.n < FEW_IMAGES,
            )
            for each in groups
        ]
    plot = interval_plot(
        "Accuracy of the cells",
        rows,
        headers=("/".join(("class", *report.attributes)), "Accuracy", f"{noun.capitalize()}s"),
        reference=report.overall.accuracy.value,
        reference_name=f"all {noun}s",
        series_names=("", "named in a finding") if any(row.series for row in rows) else (),
        weak_name=few,
    )
    cut = f"These are the {len(shown)} weakest of {len(filled):,} cells." * (
        len(shown) < len(filled)
    )
    content = [
        explain(
            "A <b>cell</b> is one true class in one set of conditions, and its <b>accuracy</b> is "
            "how often the model is right there. Choose any box to see its mistakes. A colour is "
            "not a proof: the findings above are what holds after allowing for chance."
        ),
        heat,
        shade_key("worse than overall", "better", weak=few),
        part(
            "How sure each cell is",
            explain(
                "Each bar is a 95% interval: the accuracies that fit the data. A long bar means "
                "little data. {}",
                cut,
            ),
            plot,
        ),
    ]
    return Section("cells", "Cells", "Where it fails", content)


def _heat_map(report: Report, panels: Panels) -> Markup:
    classes, groups, overall = report.per_class, report.groups, report.overall.accuracy.value or 0.0
    likely = {index: at_best(cell) for index, cell in enumerate(report.cells) if cell.n}
    # What a finding names must be on the map, however many others look worse.
    named = {finding.class_ for finding in weaknesses(report)}
    for index, cell in enumerate(report.cells):
        if cell.n and cell.class_ in named:
            likely[index] -= 1 + has_finding(report, cell.class_, cell.group)

    def patch(
        rates: Cell | ClassRates | GroupRates, class_: str | None, group: dict[str, str]
    ) -> HeatBox:
        value, flag = rates.accuracy.value, "finding" * has_finding(report, class_, group)
        if isinstance(rates, Cell) and rates.exempt:
            flag = "exempt"
        if value is None:
            return HeatBox("no data", flag=flag)
        return HeatBox(
            percent(value),
            f"{rates.correct:,} of {rates.n:,}",
            shade(value - overall),
            weak=rates.few_images if isinstance(rates, Cell) else rates.n < FEW_IMAGES,
            flag=flag,
            opens=panels.cell(rates) if isinstance(rates, Cell) else panels.whole(rates),
            name=group_name(group) if class_ is None else cell_name(class_, group),
        )

    def at(k: int | None, g: int | None) -> HeatBox:
        if k is not None and g is not None:
            cell = report.cells[k * len(groups) + g]
            return patch(cell, cell.class_, cell.group)
        if k is not None:
            return patch(classes[k], classes[k].class_, {})
        if g is not None:
            return patch(groups[g], None, groups[g].group)
        return HeatBox(
            percent(overall), f"{report.overall.correct:,} of {report.overall.n:,}", shade(0)
        )

    return class_grid(
        "Accuracy by class and group",
        [each.class_ for each in classes],
        [each.group for each in groups],
        at,
        first=[divmod(index, len(groups)) for index in sorted(likely, key=likely.__getitem__)],
        chosen_for="that are weakest",
    )
