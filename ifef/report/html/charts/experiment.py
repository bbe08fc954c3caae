"""The charts of an experiment: accuracy against the gap, and the paper's five figures."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from markupsafe import Markup

from ifef.core import formatting
from ifef.core.estimates import Estimate
from ifef.core.formatting import percent, points
from ifef.report.html.charts.heat import HeatBox, heat_map, shade
from ifef.report.html.charts.intervals import Interval, interval_plot
from ifef.report.html.charts.lines import Series, line_chart
from ifef.report.html.charts.parts import COLOURS
from ifef.report.html.markup import tag
from ifef.training.experiment.result import ClassResult, Experiment, MethodResult, SeedMean

MOST_CLASSES = 20


def accuracy_against_gap(experiment: Experiment) -> list[Markup]:
    """Return each method as a point. Up and to the left is better."""
    methods = [m for m in experiment.methods if m.gaps["eo_gap"].value is not None]
    if not methods:
        return []
    reference, *others = methods
    ends = [end for m in methods for end in (m.accuracy.low, m.accuracy.high) if end is not None]
    noise = reference.eo_gap_noise
    line = [] if noise is None else [(noise, min(ends)), (noise, max(ends))]
    # Colours would repeat among many methods, so those get several charts.
    batches = [others[at : at + COLOURS - 1] for at in range(0, len(others), COLOURS - 1)]
    return [
        line_chart(
            "Accuracy against the gap",
            [
                Series(m.name, [m.gaps["eo_gap"].value or 0.0], [m.accuracy], False, [m.name])
                for m in (reference, *batch)
            ],
            note="Upper left is better. The gaps are uncertain too: see their bounds above.",
            x_label="ΔEO, in points",
            x_form=points,
            reference=line,
            reference_name="ΔEO from noise alone" if line else "",
            y_covers=ends,
        )
        for batch in batches or [[]]
    ]


def class_counts(experiment: Experiment) -> Markup:
    """Figure 1: the images of each class."""
    splits = experiment.dataset.images
    rows = [
        Interval(
            name,
            Estimate(sum(counts[k] for counts in splits.values())),
            " / ".join(formatting.count(counts[k]) for counts in splits.values()),
        )
        for k, name in enumerate(experiment.classes[:MOST_CLASSES])
    ]
    headers = ("Class", "Images", " / ".join(splits))
    return interval_plot(
        "Images by class", rows, headers=headers, form=formatting.count, reference=0
    )


def attributes_by_class(experiment: Experiment) -> list[Markup]:
    """Figure 2, first half: how each class divides among each attribute's levels."""
    grids = []
    for attribute, levels in experiment.dataset.levels.items():
        rows = []
        for k, name in enumerate(experiment.classes[:MOST_CLASSES]):
            counts = [by_class[k] for by_class in levels.values()]
            even = 1 / len(counts)
            shares = [(n, n / sum(counts)) for n in counts]
            rows.append((name, [HeatBox(percent(s), f"{n:,}", shade(s - even)) for n, s in shares]))
        grids.append(heat_map(f"{attribute} by class", attribute, list(levels), rows))
    return grids


def histograms(experiment: Experiment) -> list[Markup]:
    """Figure 2, second half: the scores behind the attributes."""
    charts = []
    for score, histogram in experiment.dataset.histograms.items():
        middles = [(low + high) / 2 for low, high in pairwise(histogram.edges)]
        series = Series("", middles, [Estimate(count) for count in histogram.counts])
        charts.append(
            line_chart(
                f"Images by {score}", [series], x_label=score, y_form=formatting.count, y_covers=[0]
            )
        )
    return charts


def accuracy_and_f1(experiment: Experiment) -> list[Markup]:
    """Figure 3."""
    methods = experiment.methods
    return [
        _by_class(methods, "Accuracy", lambda each: each.accuracy, percent),
        _by_class(methods, "F1", lambda each: each.f1, percent),
    ]


def gaps_by_class(experiment: Experiment) -> list[Markup]:
    """Figure 4: the range of DP and of EO over each class's cells, with the seeds' extremes."""
    methods = experiment.methods
    return [
        _by_class(methods, "ΔDP", lambda each: _over_seeds(each.dp_gap), points),
        _by_class(methods, "ΔEO", lambda each: _over_seeds(each.eo_gap), points),
    ]


def confusion_matrices(experiment: Experiment) -> list[Markup]:
    """Figure 5: true classes down, predictions across."""
    grids = []
    for method in experiment.methods:
        rows = [
            (
                true.class_,
                [
                    _confused(share or 0.0, right=given == true.class_)
                    for given, share in zip(experiment.classes, shares, strict=True)
                ],
            )
            for true, shares in zip(method.per_class, method.confusion, strict=False)
        ]
        if rows:
            grid = heat_map(f"Confusion of {method.name}", method.name, experiment.classes, rows)
            grids.append(grid)
    return grids


def _confused(share: float, *, right: bool) -> HeatBox:
    return HeatBox(points(share), colour=shade(share if right else -share))


def _over_seeds(spread: SeedMean) -> Estimate:
    values = [value for value in spread.values if value is not None]
    return Estimate(spread.value, min(values), max(values)) if len(values) > 1 else spread


def _by_class(
    methods: Sequence[MethodResult],
    measure: str,
    read: Callable[[ClassResult], Estimate],
    form: formatting.Format,
) -> Markup:
    rows = [
        Interval([each.class_, " ", tag("small", method.name)], read(method.per_class[k]), series=m)
        for k, each in enumerate(methods[0].per_class[:MOST_CLASSES])
        for m, method in enumerate(methods)
    ]
    headers = ("Class", measure, "")
    return interval_plot(f"{measure} by class", rows, headers=headers, form=form)
