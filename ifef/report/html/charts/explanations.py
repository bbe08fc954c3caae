"""The charts of why a model fails: edits in steps, saliency, and SHAP."""

import io
from collections.abc import Sequence
from functools import cache

import numpy as np
from markupsafe import Markup

from ifef.audit.cells.groups import cell_name
from ifef.audit.explanations.result import Counterfactual, DoseCurve, MeanMap, Saliency, Shap
from ifef.core.formatting import bounds, count, counted, fraction, signed
from ifef.report.html.charts.intervals import Interval, interval_plot
from ifef.report.html.charts.lines import Series, line_chart

_MOST_LINES = 6
_MAP_COLOURS = ((0, 10, 10, 40), (85, 110, 40, 130), (170, 235, 110, 50), (255, 255, 245, 180))
"""A level and its RGB. Lightness rises all the way, so the map reads in grey too."""


def dose_charts(edits: Sequence[Counterfactual], *, by_class: bool = False) -> list[Markup]:
    """Return accuracy as each edit grows: over all classes on one scale, or class by class."""
    if by_class:
        return [_dose_chart(edit, _most_moved(edit), ()) for edit in edits if edit.by_class]
    scale = [point.accuracy.low for edit in edits for point in edit.overall.points] + [1.0]
    return [_dose_chart(edit, [edit.overall], scale) for edit in edits]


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


def region_plot(saliency: Saliency) -> Markup:
    """Return each region's share of the saliency, beside its share of the area."""
    its = saliency.overall
    parts = {
        "Object": its.on_object,
        "Its edge": its.on_transition,
        "Background": its.on_background,
    }
    return interval_plot(
        "Saliency by region",
        [Interval(name, each.saliency, mark=each.area.value) for name, each in parts.items()],
        headers=("Region", "Saliency", ""),
        mark_name="its share of the area, which a blind map would score",
        covers=(0.0,),
    )


def consistency_plot(saliency: Saliency) -> Markup | None:
    """Return how alike each class's maps are in low and in high light."""
    lighting = filter(None, [saliency.lighting_consistency, *saliency.consistency_by_class[:10]])
    rows = [Interval(each.class_ or "Mean", each.cosine, mark=each.shuffled) for each in lighting]
    if not rows:
        return None
    headers, mark = ("Class", "Consistency", ""), "with the lighting shuffled"
    return interval_plot(
        "Lighting consistency", rows, headers=headers, form=fraction, mark_name=mark
    )


def shap_plot(shap: Shap, *, by_cell: bool = False) -> Markup:
    """Return the environmental share, beside what chance gives."""
    shares = {
        "All cells": shap.overall,
        "Rarest quarter": shap.rarest,
        "Commonest quarter": shap.commonest,
    }
    if by_cell:
        shares = {cell_name(each.class_ or "", each.group): each for each in shap.by_cell}
    return interval_plot(
        "Environmental share",
        [Interval(name, s.share, count(s.n), mark=s.shuffled) for name, s in shares.items() if s],
        headers=("Cells", "Share", "Photos"),
        mark_name="with the attributes shuffled",
        covers=(0.0,),
    )


@cache
def _palette() -> bytes:
    stops, *channels = zip(*_MAP_COLOURS, strict=True)
    colours = [np.interp(np.linspace(0, 255, 64), stops, channel) for channel in channels]
    return np.stack(colours, axis=1).astype(np.uint8).tobytes()


def map_png(mean_map: MeanMap) -> bytes:
    """Return a mean saliency map as a picture."""
    from PIL import Image

    image, file = Image.fromarray(mean_map.levels() // 4), io.BytesIO()
    image.putpalette(_palette())
    image.save(file, "PNG")
    return file.getvalue()
