"""The charts of paired changes in accuracy, for every page that compares two runs."""

from collections.abc import Mapping, Sequence

from markupsafe import Markup

from ifef.audit.cells.gaps import Gap
from ifef.audit.compare.comparison import Change, Comparison
from ifef.audit.variants import Deployment
from ifef.core.formatting import number, points, signed
from ifef.report.html.charts.heat import HeatBox, class_grid, shade, shade_key
from ifef.report.html.charts.intervals import Interval, interval_plot
from ifef.report.html.markup import breakable, from_to, safe, tag
from ifef.report.wording.comparison import by_evidence, change_name
from ifef.report.wording.deploy import accuracy_change
from ifef.report.wording.names import terms_of
from ifef.report.wording.rules import in_reading_order, metric_title

_MOST_INTERVALS = 10


def change_map(comparison: Comparison) -> Markup:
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


def change_plot(comparison: Comparison) -> Markup:
    """Return the overall change, and that of the groups and classes, with paired intervals."""
    levels = [level for level in (comparison.groups, comparison.per_class) if len(level) > 1]
    shown = [comparison.overall, *(each for level in levels for each in _leading(level))]
    rows = [
        Interval(
            breakable(change_name(each)),
            each.change,
            from_to(each.before, each.after),
            series=int(each.broken > each.fixed),
            weak=not each.significant,
        )
        for each in shown
    ]
    return interval_plot(
        "Change in accuracy",
        rows,
        headers=("Subgroup", "Change in points", terms_of(comparison.after).title),
        form=signed,
        reference=0.0,
        series_names=("better or level", "worse"),
        weak_name="could be chance",
    )


def _leading(changes: Sequence[Change]) -> list[Change]:
    if len(changes) <= _MOST_INTERVALS:
        return [each for each in changes if each.n]
    return by_evidence(changes)[:_MOST_INTERVALS]


def gap_change_plot(before: Mapping[str, Gap], after: Mapping[str, Gap]) -> Markup:
    """Return each gap before and after."""
    sides = (("before", before, 5), ("after", after, 0))
    gaps = [
        Interval([metric_title(name), " ", tag("small", side)], gaps[name], series=series)
        for name in in_reading_order(before)
        for side, gaps, series in sides
    ]
    return interval_plot("Gaps", gaps, headers=("Gap", "Points", ""), form=points, covers=(0.0,))


def variant_plot(deployment: Deployment) -> Markup:
    """Return each build's change in accuracy, against the most that may be lost."""
    rules = deployment.reference.decision.rules
    limits = [-rule.max for rule in rules if rule.metric == "accuracy_drop" and rule.max]
    rows = [
        Interval(
            each.name,
            accuracy_change(each),
            number(each.throughput.value),
            series=int(each.verdict != "pass"),
        )
        for each in deployment.variants
    ]
    return interval_plot(
        "Change in accuracy by variant",
        rows,
        headers=("Variant", "Change in points", "Images a second"),
        form=signed,
        reference=max(limits, default=0.0),
        reference_name="the most that may be lost" if limits else "no change",
        series_names=("passes", "does not pass"),
    )
