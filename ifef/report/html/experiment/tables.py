"""The tables of an experiment: the league table, and the paper's four."""

from collections.abc import Callable, Iterable, Sequence

from markupsafe import Markup

from ifef.audit.cells.groups import cell_name
from ifef.audit.explanations.result import HEADLINE_TITLES
from ifef.core import formatting
from ifef.core.formatting import counted, percent
from ifef.report.html.markup import safe, tag
from ifef.report.html.widgets import estimate, table, with_aside
from ifef.report.wording.experiment import mean_and_sd, outcome_name
from ifef.training.experiment.result import Experiment, MethodResult, PairedTests, SeedMean

MOST_ROWS = 400
"""Of a table by class or by cell. ``report.json`` has them all."""


def _with_interval(spread: SeedMean) -> Markup:
    return with_aside(mean_and_sd(spread), formatting.bounds(spread))


def league(experiment: Experiment) -> Markup:
    """Return each method's headline figures and its cost."""
    headers = ("Accuracy", "Worst cell", "ΔEO", "Noise", "Condition gap", "Passes", "Seconds")
    rows = (
        (
            method.name,
            _with_interval(method.accuracy),
            _with_interval(method.worst_cell_accuracy),
            _with_interval(method.gaps["eo_gap"]),
            mean_and_sd(SeedMean(method.eo_gap_noise)),
            _with_interval(method.gaps["condition_gap"]),
            formatting.count(method.cost.backbone_passes),
            formatting.count(method.cost.fit_cpu_s),
        )
        for method in experiment.methods
    )
    return table("League table", ("Method", *headers), rows, sortable=True)


def changes(experiment: Experiment) -> Markup | None:
    """Return each method's paired changes from the reference."""
    rows = []
    for method in experiment.methods:
        if its := method.against_reference:
            changes = (its.accuracy, its.worst_cell_accuracy, its.best_cell_accuracy, its.eo_gap)
            shown = (estimate(change, formatting.signed) for change in changes)
            p_value, outcome = formatting.p_value(its.eo_gap.p_value), outcome_name(its)
            rows.append((method.name, *shown, p_value, outcome))
    headers = ("Method", "Accuracy", "Worst cell", "Best cell", "ΔEO", "p of ΔEO", "Outcome")
    return table("Paired changes", headers, rows, left=(0, 6), sortable=True) if rows else None


def reference_by_class(reference: MethodResult) -> Markup:
    """Table 1."""
    rows = (
        (
            each.class_,
            formatting.count(each.n),
            *map(mean_and_sd, (each.accuracy, each.precision, each.f1, each.low_light_drop)),
        )
        for each in reference.per_class[:MOST_ROWS]
    )
    headers = ("Class", "Images", "Accuracy (recall)", "Precision", "F1", "Low-light drop")
    return table("Metrics by class", headers, rows, sortable=True)


def reference_by_cell(experiment: Experiment) -> Markup:
    """Table 2."""
    rows = (
        (
            cell_name(cell.class_, cell.group),
            formatting.count(cell.n),
            percent(cell.share),
            percent(cell.train_share),
            _with_interval(accuracy),
        )
        for cell, accuracy in zip(
            experiment.cells[:MOST_ROWS], experiment.methods[0].cells, strict=False
        )
    )
    headers = ("Cell", "Images", "Share", "Share in training", "Accuracy")
    return table("Accuracy and share by cell", headers, rows, sortable=True)


def _side_by_side(
    label: str, corner: str, methods: Sequence[MethodResult], rows: Iterable[Sequence[object]]
) -> Markup:
    headers = (corner, *(method.name for method in methods))
    return table(label, headers, rows, left=range(len(headers)))


def _tested(spread: SeedMean, tests: PairedTests | None) -> Markup:
    if tests is None:
        return safe(mean_and_sd(spread))
    p_values = " / ".join(map(formatting.p_value, (tests.over_seeds, tests.over_images)))
    return with_aside(mean_and_sd(spread), f"p {p_values}")


def methods_by_class(experiment: Experiment) -> Markup:
    """Table 3."""
    methods, rarest = experiment.methods, experiment.cells[experiment.rarest_cell]
    against = [(method, method.against_reference) for method in methods]
    rows: list[Sequence[object]] = [
        (
            each.class_,
            *(_tested(m.per_class[k].accuracy, a.per_class[k] if a else None) for m, a in against),
        )
        for k, each in enumerate(methods[0].per_class[:MOST_ROWS])
    ]
    rows.append(
        ("All images", *(_tested(m.accuracy, a.overall if a else None) for m, a in against))
    )
    more: dict[str, Callable[[MethodResult], SeedMean]] = {
        "Mean of the classes": lambda method: method.balanced_accuracy,
        "ΔDP": lambda method: method.gaps["dp_gap"],
        "ΔEO, the accuracy range over cells": lambda method: method.gaps["eo_gap"],
        "ΔEO within a class": lambda method: method.gaps["eo_gap_within_class"],
        "Low-light drop": lambda method: method.low_light_drop,
        f"Rarest cell: {cell_name(rarest.class_, rarest.group)}, {counted(rarest.n, 'image')}": (
            lambda method: method.cells[experiment.rarest_cell]
        ),
    }
    rows += [(name, *(mean_and_sd(read(m)) for m in methods)) for name, read in more.items()]
    return _side_by_side("Methods by class", "Class", methods, rows)


def methods_by_cell(experiment: Experiment) -> Markup:
    """Table 4."""
    rows = (
        (
            [cell_name(cell.class_, cell.group), " ", tag("small", counted(cell.n, "image"))],
            *(mean_and_sd(method.cells[place]) for method in experiment.methods),
        )
        for place, cell in enumerate(experiment.cells[:MOST_ROWS])
    )
    return _side_by_side("Methods by cell", "Cell", experiment.methods, rows)


def explanations(experiment: Experiment) -> Markup | None:
    """Return the figures of the explanations, where any were measured."""
    methods = experiment.methods
    rows = [
        (title, *(mean_and_sd(m.explanations.get(name, SeedMean(None))) for m in methods))
        for name, title in HEADLINE_TITLES.items()
        if any(name in method.explanations for method in methods)
    ]
    return _side_by_side("Explanations", "Measure", methods, rows) if rows else None


def schedules(experiment: Experiment) -> Markup:
    """Return how each method was trained."""
    rows = (
        (method.name, method.summary, its.fine_tune, its.epochs, its.batch_size, its.learning_rate)
        for method in experiment.methods
        for its in [method.schedule]
    )
    headers = ("Method", "What it does", "Blocks tuned", "Most epochs", "Batch", "Learning rate")
    return table("Schedules", headers, rows, left=(0, 1))
