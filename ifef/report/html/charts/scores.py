"""The charts of what lies outside the cells: scores, clusters and calibration."""

from markupsafe import Markup

from ifef.audit.cells.counts import FEW_IMAGES
from ifef.audit.diagnostics.calibration import Reliability
from ifef.audit.diagnostics.curves import AccuracyCurve
from ifef.audit.report import Report
from ifef.core.formatting import count, number, p_value, percent, points
from ifef.report.html.charts.intervals import Interval, interval_plot
from ifef.report.html.charts.lines import Series, line_chart
from ifef.report.html.charts.parts import TOO_FEW
from ifef.report.wording.names import levels_name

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


def cluster_plot(report: Report) -> Markup:
    """Return the accuracy of the clusters of embeddings, with what sets each apart."""
    rows = [
        Interval(
            f"Cluster {cluster.number}",
            cluster.accuracy,
            count(cluster.n),
            weak=cluster.n < FEW_IMAGES,
            meaning=" · ".join(
                f"{t.column}: {t.level} ({t.share:.0%})" for t in cluster.traits[:3]
            ),
        )
        for cluster in report.search.clusters[:24]
    ]
    return interval_plot(
        "Clusters",
        rows,
        headers=("Cluster", "Accuracy", "Size"),
        reference=report.overall.accuracy.value,
        reference_name="overall",
        weak_name=TOO_FEW,
    )


def curve_charts(report: Report) -> list[Markup]:
    """Return accuracy along each score, on one scale."""
    rates = [point.accuracy for curve in report.curves for point in curve.points]
    scale = [end for rate in rates for end in (rate.low, rate.high)]
    meanings = _SCORES if report.run.attribute_settings else {}
    return [_curve(each, meanings.get(each.score, each.score), scale) for each in report.curves]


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


def reliability_chart(calibration: Reliability) -> Markup:
    """Return accuracy against confidence."""
    bins = calibration.bins
    start = min(each.low_edge for each in bins)
    labels = [f"{percent(each.confidence)} sure, n = {each.n:,}" for each in bins]
    return line_chart(
        "Accuracy by confidence",
        [Series("", [b.confidence for b in bins], [b.accuracy for b in bins], False, labels)],
        x_label="confidence",
        x_form=percent,
        reference=[(start, start), (1.0, 1.0)],
        reference_name="calibrated; a point below it is overconfident",
    )


def calibration_plot(calibration: Reliability) -> Markup:
    """Return each group's accuracy beside its mean confidence."""
    rows = [
        Interval(levels_name(g.group), g.accuracy, points(g.ece), 0, g.n < FEW_IMAGES, g.confidence)
        for g in calibration.groups
    ]
    headers = ("Group", "Accuracy", "Error")
    return interval_plot(
        "Calibration", rows, headers=headers, mark_name="mean confidence", weak_name=TOO_FEW
    )
