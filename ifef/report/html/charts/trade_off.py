"""What a refit's pressure buys for the weakest cells, and what it costs in accuracy."""

from markupsafe import Markup

from ifef.core.estimates import Estimate
from ifef.core.formatting import percent
from ifef.mitigation.refit.result import Refit
from ifef.report.html.charts.lines import Series, line_chart


def trade_off_charts(result: Refit) -> list[Markup]:
    """Return both accuracies by pressure, and one against the other."""
    trials = result.trials
    if len(trials) < 2:
        return []
    steps, names = range(len(trials)), [f"{each.pressure:g}" for each in trials]
    at = min(steps, key=lambda step: abs(trials[step].pressure - result.pressure))
    overall, weakest = [each.accuracy for each in trials], [each.weakest for each in trials]
    by_pressure = line_chart(
        "Accuracy at each pressure",
        [
            Series("overall", steps, list(map(Estimate, overall))),
            Series("the weakest cells", steps, list(map(Estimate, weakest))),
        ],
        x_label="pressure",
        x_names=names,
        reference=[(at, 0.0), (at, 1.0)],
        reference_name="the one chosen",
        reference_in_range=False,
    )
    labels = [f"Pressure {name}" for name in names]
    floor = result.least_accuracy
    against = line_chart(
        "Accuracy of the weakest cells, against overall",
        [
            Series("tried", overall, list(map(Estimate, weakest)), joined=False, labels=labels),
            Series("chosen", [overall[at]], [Estimate(weakest[at])], False, [labels[at]]),
        ],
        x_label="overall accuracy",
        x_form=percent,
        reference=[] if floor is None else [(floor, 0.0), (floor, 1.0)],
        reference_name="" if floor is None else "the least overall accuracy allowed",
        reference_in_range=False,
    )
    return [by_pressure, against]
