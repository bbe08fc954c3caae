"""What lies outside the cells: slices, accuracy along each score, and calibration."""

from markupsafe import Markup

from ifef.audit.cells.counts import FEW_IMAGES
from ifef.audit.diagnostics.calibration import Reliability
from ifef.audit.diagnostics.curves import AccuracyCurve
from ifef.audit.report import Report
from ifef.audit.search.slices import Cluster
from ifef.core.formatting import count, listing, number, p_value, percent, points
from ifef.report.html.audit.panels import Panels
from ifef.report.html.charts.intervals import Interval, interval_plot
from ifef.report.html.charts.lines import Series, line_chart
from ifef.report.html.frame import Section, columns, explain, folded, part
from ifef.report.html.markup import safe, tag
from ifef.report.html.widgets import estimate, notices, opener, table, tiles
from ifef.report.wording.names import levels_name, row_noun

_FIRST_CURVES = 3
_FEW = f"under {FEW_IMAGES}: too few to judge alone"
_SCORES = {
    "brightness": "mean of the brightest channel, 0 to 255",
    "edge_density": "share of pixels on an edge",
    "sharpness": "how abrupt the edges are",
    "contrast": "spread of the grey levels",
    "noise": "grain, in grey levels",
    "colour_cast": "tint of the mean colour, 0 to 1",
    "saturation": "strength of the colours, 0 to 1",
    "resolution": "shorter side, in pixels",
    "aspect_ratio": "width over height",
    "object_scale": "the box's share of the image",
    "sides_at_border": "sides of the box at the frame",
    "outside_clutter": "edge density outside the box",
}
"""What the scores that ifef measures mean. A table's column of the same name may mean anything."""


def slice_section(report: Report, panels: Panels) -> Section | None:
    """Return the confirmed slices, accuracy along each score, and the clusters of embeddings."""
    content = safe(
        [
            _slices(report, panels) if report.search.rows_searched else None,
            notices(report.search.notes),
            part(
                "Accuracy along each measurement",
                explain(
                    "These depend on no threshold. The band is a 95% interval, and the dashed line "
                    "is what the mix of classes alone predicts. A measurement may vary only "
                    "because it goes with a weak cell."
                ),
                _curves(report),
            ),
            part(
                "Clusters of similar images",
                explain(
                    "Images that the model sees alike, with what sets them apart. No test stands "
                    "behind these: they are leads to follow."
                ),
                report.search.clusters and _clusters(report),
            ),
        ]
    )
    return Section("slices", "Slices", "Weak spots outside the cells", content) if content else None


def _slices(report: Report, panels: Panels) -> Markup:
    slices = [
        (
            opener(panels.slice(found), found.rule),
            count(found.n),
            estimate(found.accuracy),
            percent(found.rest_accuracy.value),
            estimate(found.effect, points),
            p_value(found.p_value),
        )
        for found in report.slices
    ]
    headers = ["Slice", "Size", "Accuracy", "Elsewhere", "Points lost", "p"]
    search, rows = report.search, f"{row_noun(report.run)}s"
    prose = explain(
        "A <b>slice</b> is a rule that picks out {0} with more errors. The search looked at {1} on "
        "{2} {0}, and tested what it found on the other {3}.",
        rows,
        listing(search.columns, most=12) or "the classes",
        count(search.rows_searched),
        count(search.rows_confirming),
    )
    nothing = tag("p", f"No slice held up on the unseen {rows}.")
    return safe([prose, table("Slices", headers, slices, sortable=True) if slices else nothing])


def _clusters(report: Report) -> Markup:
    clusters = [
        Interval(
            [f"Cluster {cluster.number} ", tag("small", _traits(cluster), class_="meaning")],
            cluster.accuracy,
            count(cluster.n),
            weak=cluster.n < FEW_IMAGES,
        )
        for cluster in report.search.clusters[:24]
    ]
    return interval_plot(
        "Clusters",
        clusters,
        headers=("Cluster", "Accuracy", "Size"),
        reference=report.overall.accuracy.value,
        reference_name="overall",
        weak_name=_FEW,
    )


def _traits(cluster: Cluster) -> str:
    return " · ".join(
        f"{each.column}: {each.level} ({each.share:.0%})" for each in cluster.traits[:3]
    )


def _curves(report: Report) -> Markup | None:
    """Return accuracy along each score, on one scale, the clearest in view."""
    if not report.curves:
        return None
    lows = [point.accuracy.low for curve in report.curves for point in curve.points]
    highs = [point.accuracy.high for curve in report.curves for point in curve.points]
    meanings = _SCORES if report.run.model else {}
    charts = [_curve(c, meanings.get(c.score, c.score), [*lows, *highs]) for c in report.curves]
    first, rest = charts[:_FIRST_CURVES], charts[_FIRST_CURVES:]
    more = folded(f"{len(rest)} more", tag("div", rest, class_="charts"))
    return safe([tag("div", first, class_="charts"), more if rest else None])


def _curve(curve: AccuracyCurve, meaning: str, scale: list[float | None]) -> Markup:
    each = curve.points
    labels = [f"{number(p.low_edge)} to {number(p.high_edge)}, n = {p.n:,}" for p in each]
    verdict = "varies" if curve.varies else "no proven effect"
    missing = f"; {curve.missing:,} with no value" if curve.missing else ""
    return line_chart(
        f"Accuracy by {curve.score}",
        [Series("", [p.x for p in each], [p.accuracy for p in each], labels=labels)],
        note=f"{verdict}, p {p_value(curve.p_value)}{missing}",
        x_label=meaning,
        reference=[(p.x, p.expected) for p in each],
        y_covers=scale,
    )


def calibration_section(calibration: Reliability) -> Section:
    """Return the reliability diagram, its figures, and confidence against accuracy by group."""
    bins = calibration.bins
    start = min(each.low_edge for each in bins)
    points_ = Series(
        "",
        [each.confidence for each in bins],
        [each.accuracy for each in bins],
        joined=False,
        labels=[f"{percent(each.confidence)} sure, n = {each.n:,}" for each in bins],
    )
    groups = [
        Interval(
            levels_name(each.group),
            each.accuracy,
            points(each.ece),
            weak=each.n < FEW_IMAGES,
            mark=each.confidence,
        )
        for each in calibration.groups
    ]
    noise = f"In points. Chance alone gives about {points(calibration.noise)}"
    accuracy = f"Accuracy is {percent(calibration.accuracy.value)}"
    figures = [
        ("Mean confidence", percent(calibration.confidence), accuracy),
        ("Calibration error", points(calibration.ece), noise),
        (
            "Brier score",
            number(calibration.brier),
            "Squared error of the probabilities; 0 is perfect",
        ),
    ]
    diagram = line_chart(
        "Accuracy by confidence",
        [points_],
        x_label="confidence",
        x_form=percent,
        reference=[(start, start), (1.0, 1.0)],
        reference_name="calibrated; a point below it is overconfident",
    )
    headers = ("Group", "Accuracy", "Error")
    by_group = interval_plot(
        "Calibration", groups, headers=headers, mark_name="mean confidence", weak_name=_FEW
    )
    content = [
        explain(
            "A <b>calibrated</b> model is right 80% of the time when it is 80% sure. The "
            "<b>calibration error</b> is the mean distance between the two."
        ),
        tiles(figures),
        columns(diagram, by_group if len(groups) > 1 else None),
    ]
    return Section("calibration", "Calibration", "Can its confidence be trusted?", content)
