"""The pages of ``ifef mitigate``."""

from collections.abc import Mapping

from markupsafe import Markup

from ifef.audit.cells.groups import group_name
from ifef.audit.compare.comparison import in_turns
from ifef.core.evidence.evidence import Picture
from ifef.core.formatting import signed
from ifef.mitigation.refit.result import Refit
from ifef.mitigation.result import Mitigation
from ifef.report.html.charts.intervals import Interval, interval_plot
from ifef.report.html.charts.trade_off import trade_off_charts
from ifef.report.html.markup import breakable, from_to
from ifef.report.html.panels import pictures_that_fit
from ifef.report.html.rendering import render
from ifef.report.wording import comparison
from ifef.report.wording.mitigation import mitigation_advice, refit_advice

_MOST_GROUPS = 40


def render_refit_page(result: Refit, pictures: Mapping[int, Picture]) -> str:
    """Return ``report.html``. ``pictures`` holds images of the comparison's flips, by row."""
    return render(
        "mitigation/new_head.html",
        result=result,
        comparison=result.comparison,
        advice=refit_advice(result),
        pictures=pictures_that_fit(pictures, in_turns([result.comparison])),
        charts=trade_off_charts(result),
        compared=comparison,
    )


def render_mitigation_page(result: Mitigation) -> str:
    """Return a post-processor's ``report.html``."""
    return render(
        "mitigation/post_processor.html",
        result=result,
        advice=mitigation_advice(result),
        group_plot=_group_plot(result),
        most_groups=_MOST_GROUPS,
    )


def _group_plot(result: Mitigation) -> Markup:
    groups = sorted(result.effects.groups, key=lambda each: each.before.value or 0.0)
    rows = [
        Interval(
            breakable(group_name(each.group)),
            each.change,
            from_to(each.before, each.after),
            series=int((each.change.value or 0.0) < 0),
        )
        for each in (result.effects.overall, *groups[:_MOST_GROUPS])
    ]
    return interval_plot(
        "Change in accuracy",
        rows,
        headers=("Group", "Change in points", "Accuracy"),
        form=signed,
        reference=0.0,
        series_names=("better or level", "worse"),
    )
