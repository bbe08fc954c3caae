"""The charts of an audit's classes, groups and cells."""

from collections.abc import Sequence

from markupsafe import Markup

from ifef.audit.cells.counts import FEW_IMAGES
from ifef.audit.cells.groups import cell_name, group_name
from ifef.audit.cells.rates import Cell, ClassRates, GroupRates, ViewCell, ViewRates
from ifef.audit.gate.metrics import METRICS
from ifef.audit.report import Report
from ifef.core.estimates import Estimate
from ifef.core.formatting import bounds, count, p_value, percent, points
from ifef.report.html.charts.heat import HeatBox, class_grid, heat_map, shade, shade_key
from ifef.report.html.charts.intervals import Interval, interval_plot
from ifef.report.html.charts.lines import Series, line_chart
from ifef.report.html.charts.parts import TOO_FEW
from ifef.report.html.markup import breakable, opener, tag
from ifef.report.html.panels import Panels
from ifef.report.wording.audit import at_best, groups_instead, has_finding, weaknesses
from ifef.report.wording.names import terms_of
from ifef.report.wording.rules import in_reading_order, metric_title

_MOST_DOTS = 200


def accuracy_map(report: Report, panels: Panels, view: ViewRates | None = None) -> Markup:
    """Return the heat map of classes by groups: those of a view, or else of all the attributes."""
    classes, overall = report.per_class, report.overall
    groups = view.groups if view else report.groups
    listed: Sequence[Cell | ViewCell] = view.cells if view else report.cells
    k_of = {each.class_: k for k, each in enumerate(classes)}
    g_of = {(*each.group.values(),): g for g, each in enumerate(groups)}
    cells = {(k_of[cell.class_], g_of[(*cell.group.values(),)]): cell for cell in listed}
    named = {finding.class_ for finding in weaknesses(report)}

    def urgency(place: tuple[int, int]) -> float:
        """Keep what a finding names on the map, however many others look worse."""
        cell = cells[place]
        likely = at_best(cell) if isinstance(cell, Cell) else cell.accuracy.high or 0.0
        if cell.class_ in named:
            likely -= 1 + has_finding(report, cell.class_, cell.group)
        return likely

    def at(k: int | None, g: int | None) -> HeatBox:
        rates: Cell | ViewCell | ClassRates | GroupRates | None
        if k is not None:
            rates = classes[k] if g is None else cells.get((k, g))
        elif g is not None:
            rates = groups[g]
        else:
            counts = f"{overall.correct:,} of {overall.n:,}"
            return HeatBox(percent(overall.accuracy.value), counts, shade(0))
        class_, group = (
            None if k is None else classes[k].class_,
            {} if g is None else groups[g].group,
        )
        flag = "finding" * has_finding(report, class_, group)
        if isinstance(rates, Cell) and rates.exempt:
            flag = "exempt"
        if rates is None or rates.accuracy.value is None:
            return HeatBox("no data", flag=flag)
        return HeatBox(
            percent(rates.accuracy.value),
            f"{rates.correct:,} of {rates.n:,}",
            shade(rates.accuracy.value - (overall.accuracy.value or 0.0)),
            weak=rates.few_images if isinstance(rates, Cell | ViewCell) else rates.n < FEW_IMAGES,
            flag=flag,
            opens=panels.link(rates),
            name=group_name(group) if class_ is None else cell_name(class_, group),
        )

    by = " and ".join(view.attributes) if view else "group"
    return class_grid(
        f"{terms_of(report.run).title} by class and {by}",
        [each.class_ for each in classes],
        [each.group for each in groups],
        at,
        first=sorted((place for place, cell in cells.items() if cell.n), key=urgency),
        chosen_for="that are weakest",
        most_classes=10 if view else 30,
    )


def accuracy_key() -> Markup:
    """Return the key to ``accuracy_map``'s colours."""
    return shade_key("worse than overall", "better", weak=TOO_FEW)


def cell_plot(report: Report, cells: list[Cell], panels: Panels) -> Markup:
    """Return the cells' intervals, below those of the groups if the cells are all too small."""
    shown: list[Cell | GroupRates] = [*groups_instead(report, cells), *cells]
    rows = [
        Interval(
            opener(panels.link(each), breakable(cell_name(class_ or "all classes", each.group))),
            each.accuracy,
            count(each.n),
            series=int(has_finding(report, class_, each.group)),
            weak=each.few_images if isinstance(each, Cell) else each.n < FEW_IMAGES,
        )
        for each in shown
        for class_ in [getattr(each, "class_", None)]
    ]
    terms = terms_of(report.run)
    noun = terms.noun
    return interval_plot(
        f"{terms.title} of the cells",
        rows,
        headers=("/".join(("class", *report.attributes)), terms.title, f"{noun.capitalize()}s"),
        reference=report.overall.accuracy.value,
        reference_name=f"all {noun}s",
        series_names=("", "named in a finding") if any(row.series for row in rows) else (),
        weak_name=TOO_FEW,
    )


def gap_plot(report: Report) -> Markup | None:
    """Return each gap beside what chance gives, but for those that a rule has its own value of."""
    rows, ruled = [], {rule.metric for rule in report.decision.rules}
    for name in in_reading_order(name for name in report.gaps if name not in ruled):
        gap, meaning = report.gaps[name], METRICS[name].meaning
        if gap.from_labels is not None:
            meaning += f" A perfect model would show {points(gap.from_labels)}."
        if gap.unseen:
            meaning += f" Left out: {gap.unseen}."
        label = [tag("b", metric_title(name)), " ", tag("code", name)]
        rows.append(Interval(label, gap, mark=gap.noise, meaning=meaning))
    if not rows:
        return None
    mark = "what an even model would show on cells of these sizes"
    headers = ("Gap", "Points", "")
    return interval_plot("Gaps", rows, headers=headers, form=points, mark_name=mark, covers=(0.0,))


def confusion_map(report: Report) -> Markup | None:
    """Return the confusion matrix, if the report has one."""
    names, sizes = report.confusion.classes, {each.class_: each.n for each in report.per_class}
    if len(names) < 2:
        return None
    rows = [
        (
            name,
            [
                HeatBox(
                    count(times), colour="better-1" if said == name else shade(-times / sizes[name])
                )
                for said, times in zip(names, counts, strict=True)
            ],
        )
        for name, counts in zip(names, report.confusion.matrix, strict=True)
        if name in sizes
    ]
    return heat_map("Confusion matrix", "True ↓ Said →", names, rows)


def share_chart(report: Report) -> Markup | None:
    """Return each cell's accuracy against its share of the data."""
    correlation = report.share_against_accuracy
    if correlation.value is None:
        return None
    filled = [cell for cell in report.cells if cell.n]
    cells = filled[:: -(-len(filled) // _MOST_DOTS)]
    # Hundreds of whiskers would hide the dots.
    plain = len(cells) > 40
    dots = Series(
        "",
        [cell.share for cell in cells],
        [Estimate(cell.accuracy.value) if plain else cell.accuracy for cell in cells],
        joined=False,
        labels=[cell_name(cell.class_, cell.group) for cell in cells],
    )
    interval = bounds(correlation, lambda r: f"{r:.2f}")
    note = f"Pearson's r {correlation.value:.2f} ({interval}), p {p_value(correlation.p_value)}"
    if len(cells) < len(filled):
        note += f"; {len(cells)} of {len(filled):,} cells drawn"
    return line_chart(
        f"{terms_of(report.run).title} of each cell, by its share of the data",
        [dots],
        note=note,
        x_label="share",
        x_form=lambda share: percent(share) if share is None else f"{100 * share:.3g}%",
    )
