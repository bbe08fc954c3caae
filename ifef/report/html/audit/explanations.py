"""Why the model fails: edits in steps, saliency, and SHAP."""

import io
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np
from markupsafe import Markup

from ifef.audit.cells.groups import cell_name
from ifef.audit.explanations.result import (
    Attention,
    Counterfactual,
    DoseCurve,
    Explanations,
    MeanMap,
    Saliency,
    Shap,
)
from ifef.audit.report import Report
from ifef.core.formatting import bounds, count, counted, fraction, percent, points, signed
from ifef.report.html.charts.intervals import Interval, interval_plot
from ifef.report.html.charts.lines import Series, line_chart
from ifef.report.html.frame import Section, columns, explain, folded, part
from ifef.report.html.markup import data_url, tag
from ifef.report.html.widgets import estimate, notices, table, tiles
from ifef.report.wording.audit import causes

_MOST_LINES = 6
_MAP_COLOURS = ((0, 10, 10, 40), (85, 110, 40, 130), (170, 235, 110, 50), (255, 255, 245, 180))
"""A level and its RGB. Lightness rises all the way, so the map reads in grey too."""
_NO_CAUSE = "No cause is proven. What was measured may still point to one."
_REGIONS = {"mask": "your masks", "box": "your boxes", "automatic": "automatic segmentation"}


def explanation_section(report: Report, *, with_maps: bool) -> Section | None:
    """Return the causes that are proven, then the charts and tables of whatever was measured."""
    explanations = report.explanations
    if explanations.status == "not_run":
        return None
    edits, saliency, shap = explanations.counterfactuals, explanations.saliency, explanations.shap
    figures = list(_figures(explanations))
    proven = [tag("p", each.text) for each in causes(report)] or tag("p", _NO_CAUSE)
    sample = explain(
        "Measured on {}, up to {} from each cell, so these figures describe the average cell.",
        counted(explanations.n, "photo"),
        explanations.per_cell,
    )
    content = [
        notices(explanations.problems, warning=True),
        [proven, sample, tiles(figures)] if figures else proven,
        _doses(edits) if edits else None,
        saliency and _saliency(saliency, with_maps),
        shap and _shap(shap),
        notices(explanations.notes),
    ]
    return Section("why", "Why", "Why it fails", content)


def _doses(edits: Sequence[Counterfactual]) -> Markup | None:
    scale = [point.accuracy.low for edit in edits for point in edit.overall.points] + [1.0]
    pooled = (_dose_chart(edit, [edit.overall], scale) for edit in edits)
    by_class = (_dose_chart(edit, _most_moved(edit), ()) for edit in edits if edit.by_class)
    prose = explain(
        "A dark photo differs from a bright one in more than light. Here the same photos are "
        "edited, so a change in accuracy comes from the edit. Edits only imitate a real scene."
    )
    charts, more = (tag("div", each, class_="charts small") for each in (pooled, by_class))
    details = folded("By class, and the numbers", more, _dose_table(edits))
    return part("Change one thing, in steps", prose, [charts, details])


def _figures(explanations: Explanations) -> Iterator[Sequence[object]]:
    if (darkness := explanations.darkness) and darkness.cost.value is not None:
        detail = "Points lost by bright photos made as dark as the dark ones, which lose " + points(
            darkness.gap.value
        )
        yield "Cost of darkness alone", estimate(darkness.cost, points), detail
    if saliency := explanations.saliency:
        on_object = saliency.overall.on_object
        area = f"The object covers {percent(on_object.area.value)} of the image"
        yield "Saliency on the object", estimate(on_object.saliency), area
        if saliency.darkened_consistency.value is not None:
            detail = "How alike a photo's map stays when it is darkened; 1 is the same"
            yield (
                "Steadiness in the dark",
                estimate(saliency.darkened_consistency, fraction),
                detail,
            )
    if shap := explanations.shap:
        noise = f"Chance alone gives {percent(shap.overall.shuffled)}"
        yield (
            "Reliance on the scene",
            estimate(shap.overall.share),
            f"Environmental SHAP share. {noise}",
        )


def _most_moved(edit: Counterfactual) -> Sequence[DoseCurve]:
    if len(edit.by_class) <= _MOST_LINES:
        return edit.by_class
    return sorted(edit.by_class, key=lambda c: -abs(c.points[-1].change.value or 0))[:_MOST_LINES]


def _dose_chart(
    edit: Counterfactual, curves: Sequence[DoseCurve], scale: Sequence[float | None]
) -> Markup:
    steps = edit.overall.points
    series = [
        Series(
            curve.class_ or "",
            range(len(curve.points)),
            [point.accuracy for point in curve.points],
            labels=[f"{curve.class_ or ''} {point.label}".strip() for point in curve.points],
            banded=len(curves) == 1,
        )
        for curve in curves
    ]
    last = steps[-1].change
    note = (
        f"{counted(edit.overall.n, 'photo')}; {signed(last.value)} points ({bounds(last, signed)})"
    )
    return line_chart(
        edit.title,
        series,
        note=note if curves[0].class_ is None else "by class",
        x_label=edit.dose_name,
        x_names=[point.label for point in steps],
        y_covers=scale,
    )


def _dose_table(edits: Sequence[Counterfactual]) -> Markup:
    rows = (
        (
            edit.title,
            point.label,
            estimate(point.accuracy),
            estimate(point.change, signed),
            count(point.broken),
            count(point.fixed),
        )
        for edit in edits
        for point in edit.overall.points[1:]
    )
    headers = ["Edit", "Dose", "Accuracy", "Change in points", "Broken", "Fixed"]
    return table("Edits", headers, rows, left=(0, 1))


def _saliency(saliency: Saliency, with_maps: bool) -> Markup | None:
    overall = saliency.overall
    regions = {
        "Object": overall.on_object,
        "Its edge": overall.on_transition,
        "Background": overall.on_background,
    }
    shares = [Interval(name, each.saliency, mark=each.area.value) for name, each in regions.items()]
    lighting = [saliency.lighting_consistency, *saliency.consistency_by_class[:10]]
    cosines = [
        Interval(each.class_ or "Mean", each.cosine, mark=each.shuffled)
        for each in lighting
        if each
    ]
    by_cell = (
        (
            cell_name(each.class_ or "", each.group),
            count(each.n),
            *(
                estimate(part.saliency)
                for part in (each.on_object, each.on_transition, each.on_background)
            ),
            percent(each.on_background.area.value),
        )
        for each in saliency.by_cell
    )
    headers = ["Cell", "Photos", "Object", "Edge", "Background", "Background's area"]
    sources = (f"{_REGIONS.get(kind, kind)} ({n:,})" for kind, n in saliency.regions.items() if n)
    prose = explain(
        "<b>Saliency</b> is how much each pixel moves the model's answer. It shows sensitivity, "
        "not reasons. {} Objects come from {}. <b>Lighting consistency</b> is the cosine between a "
        "class's mean maps in low and in high light.",
        saliency.method_note,
        " and ".join(sources),
    )
    by_region = interval_plot(
        "Saliency by region",
        shares,
        headers=("Region", "Saliency", ""),
        mark_name="its share of the area, which a blind map would score",
        covers=(0.0,),
    )
    consistency = cosines and interval_plot(
        "Lighting consistency",
        cosines,
        headers=("Class", "Consistency", ""),
        form=fraction,
        mark_name="with the lighting shuffled",
    )
    maps = tag("div", map(_map_figure, saliency.by_cell), class_="maps") if with_maps else None
    details = folded("By cell", maps, table("Saliency by cell", headers, by_cell, sortable=True))
    return part("Where the model looks", prose, [columns(by_region, consistency), details])


def _map_figure(attention: Attention) -> Markup:
    name = cell_name(attention.class_ or "", attention.group)
    image = tag("img", src=data_url(_png(attention.mean_map)), alt=f"Mean saliency of {name}")
    return tag("figure", image, tag("figcaption", tag("small", name.replace("/", " "))))


@cache
def _palette() -> bytes:
    stops, *channels = zip(*_MAP_COLOURS, strict=True)
    colours = [np.interp(np.linspace(0, 255, 64), stops, channel) for channel in channels]
    return np.stack(colours, axis=1).astype(np.uint8).tobytes()


def _png(mean_map: MeanMap) -> bytes:
    from PIL import Image

    image, file = Image.fromarray(mean_map.levels() // 4), io.BytesIO()
    image.putpalette(_palette())
    image.save(file, "PNG")
    return file.getvalue()


def _shap(shap: Shap) -> Markup | None:
    pooled = {
        "All cells": shap.overall,
        "Rarest quarter": shap.rarest,
        "Commonest quarter": shap.commonest,
    }
    cells = {cell_name(each.class_ or "", each.group): each for each in shap.by_cell}
    overall, by_cell = (
        interval_plot(
            "Environmental share",
            [
                Interval(name, each.share, count(each.n), mark=each.shuffled)
                for name, each in shares.items()
                if each
            ],
            headers=("Cells", "Share", "Photos"),
            mark_name="with the attributes shuffled",
            covers=(0.0,),
        )
        for shares in (pooled, cells)
    )
    prose = explain(
        "<b>SHAP</b> splits each answer among the model's last {} features. The "
        "<b>environmental share</b> is the part that comes from features which follow brightness "
        "and clutter, rather than the class.",
        count(shap.features),
    )
    return part("How much rests on the scene", prose, [overall, folded("By cell", by_cell)])
