"""Each class's rates, what it is taken for, and whether rare cells do worse."""

from markupsafe import Markup

from ifef.audit.cells.groups import cell_name
from ifef.audit.report import Report
from ifef.core.estimates import Estimate
from ifef.core.formatting import bounds, count, gap, p_value, percent, points
from ifef.report.html.charts.lines import Series, line_chart
from ifef.report.html.frame import Section, columns, explain, folded, part
from ifef.report.html.heat import HeatBox, heat_map, shade
from ifef.report.html.widgets import estimate, table
from ifef.report.wording.names import levels_name

_MOST_CLASSES, _MOST_GROUPS, _MOST_MIXUPS, _MOST_DOTS = 100, 100, 8, 200
_MATRIX_IN_VIEW = 8


def class_section(report: Report) -> Section:
    """Return the tables and charts that are about whole classes."""
    classes = report.per_class
    if cut := len(classes) > _MOST_CLASSES:
        classes = tuple(sorted(classes, key=lambda each: each.accuracy.high or 0.0)[:_MOST_CLASSES])
    lit = report.overall.low_light_drop.value is not None
    headers = ["Class", "Size", "Accuracy", "Precision", "F1", *["Low-light drop"] * lit]
    rows = (
        (
            each.class_,
            count(each.n),
            *map(estimate, (each.accuracy, each.precision, each.f1)),
            *[estimate(each.low_light_drop, points)] * lit,
        )
        for each in classes
    )
    mixups = [
        (each.class_, each.prediction, count(each.count), estimate(each.rate))
        for each in report.confusion.commonest[:_MOST_MIXUPS]
    ]
    mixup_headers = ["Class", "Taken for", "Times", "Of the class"]
    overall, matrix = report.overall, _matrix(report)
    large = len(report.confusion.classes) > _MATRIX_IN_VIEW
    drop = Markup(
        "The <b>low-light drop</b> is its accuracy in high light less that in low light; over all "
        "classes it is {}."
    )
    content = [
        explain(
            "A class's accuracy is its recall. {} With every class counting equally, accuracy is "
            "{}. {}",
            drop.format(gap(overall.low_light_drop)) if lit else None,
            percent(overall.balanced_accuracy),
            f"These are the {len(classes)} surest to be weak, of {len(report.per_class):,}." * cut,
        ),
        table("Classes", headers, rows, sortable=True),
        part(
            f"Errors by group, with {overall.positive_class} as the positive class",
            explain(
                "<b>Selected</b> is the share called positive. <b>False positives</b> are "
                "negatives called positive, and <b>false negatives</b> the reverse, each as a "
                "share of its own true class."
            ),
            _binary(report),
        ),
        columns(
            None if large else part("Confusion matrix", None, matrix),
            part(
                "Commonest mix-ups",
                None,
                mixups and table("Mix-ups", mixup_headers, mixups, left=(0, 1)),
            ),
        ),
        folded("Confusion matrix", matrix) if large else None,
    ]
    return Section("classes", "Classes", "Classes", content)


def _binary(report: Report) -> Markup | None:
    largest = sorted(report.groups, key=lambda each: -each.n)[:_MOST_GROUPS]
    rows = [
        (
            levels_name(each.group),
            count(each.n),
            estimate(each.binary.selection_rate),
            estimate(each.binary.false_positive_rate),
            estimate(each.binary.false_negative_rate),
        )
        for each in largest
        if each.binary and each.n
    ]
    headers = ["/".join(report.attributes) or "Group", "Size", "Selected"]
    headers += ["False positives", "False negatives"]
    return table("Rates by group", headers, rows, sortable=True) if rows else None


def _matrix(report: Report) -> Markup | None:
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
        "Accuracy of each cell, by its share of the data",
        [dots],
        note=note,
        x_label="share",
        x_form=lambda share: percent(share) if share is None else f"{100 * share:.3g}%",
    )
