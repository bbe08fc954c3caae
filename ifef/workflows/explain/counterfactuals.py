"""The stages that edit photos and ask the model again."""

from collections.abc import Callable, Sequence

import numpy as np

from ifef.core.arrays import Ints, Pixels
from ifef.core.evidence.predictions import predicted_classes
from ifef.core.parallel import available_cores, in_threads
from ifef.data.images import edits
from ifef.data.images.decode import UnreadableImageError
from ifef.inference.saliency.targets import predict_views
from ifef.workflows.explain.photos import AuditImages, MaskedImage
from ifef.workflows.explain.plan import Plan
from ifef.workflows.explain.stage import Arrays, Stage

DOSES = {
    "darken": (0.5, 0.25, 0.125),
    "brighten": (2.0, 4.0),
    "blur_background": (0.02, 0.08),
    "replace_background": (1.0,),
    "matched": (1.0,),
}
_DONORS = 48
_LEAST_BACKGROUND = 0.1
"""A photo with less background than this has none to edit, or to lend."""


def edit_stages(album: AuditImages, plan: Plan) -> list[Stage]:
    """Return a stage for each edit."""
    labels = album.evidence.predictions.y_true
    factors = dict(zip(plan.matched.tolist(), plan.matched_factors.tolist(), strict=True))
    backgrounds = _backgrounds(album, plan)

    def stage(part: str, rows: Ints, edit: Callable[[MaskedImage, float], Pixels]) -> Stage:
        def measure(specimens: Sequence[MaskedImage]) -> Arrays:
            usable = [each for each in specimens if "background" not in part or _has_both(each)]
            if not usable:
                return {}
            views = np.stack([edit(each, dose) for each in usable for dose in DOSES[part]])
            said = predicted_classes(predict_views(album.subject.classifier, views))
            return {
                "rows": np.array([each.row for each in usable]),
                "predictions": said.reshape(len(usable), -1),
            }

        doses = {"doses": np.array(DOSES[part])}
        return Stage(part, "A counterfactual", set(rows.tolist()), measure, doses)

    def darken(specimen: MaskedImage, factor: float) -> Pixels:
        return edits.darken(specimen.view, factor, plan.rng(specimen.row, 0))

    def replace(specimen: MaskedImage, _: float) -> Pixels:
        others = [view for label, view in backgrounds if label != labels[specimen.row]]
        chosen = others[plan.rng(specimen.row, 1).integers(len(others))]
        return edits.replace_background(specimen.view, specimen.mask, chosen)

    lenders = {label for label, _ in backgrounds}
    replaceable = np.array([bool(lenders - {label}) for label in labels[plan.half].tolist()])
    return [
        stage("darken", plan.bright, darken),
        stage("matched", plan.matched, lambda each, _: darken(each, factors[each.row])),
        stage("brighten", plan.dark, lambda each, gain: edits.brighten(each.view, gain)),
        stage(
            "blur_background",
            plan.half,
            lambda each, radius: edits.blur_background(each.view, each.mask, radius),
        ),
        stage("replace_background", plan.half[replaceable], replace),
    ]


def _has_both(specimen: MaskedImage) -> bool:
    return bool(0 < specimen.mask.mean() <= 1 - _LEAST_BACKGROUND)


def _backgrounds(album: AuditImages, plan: Plan) -> list[tuple[int, Pixels]]:
    """Return some photos with their objects painted out, and their classes.

    Bright ones come first, since a dark background would have to be amplified to fit others.
    """

    def lend(row: int) -> tuple[int, Pixels] | None:
        try:
            specimen = album.specimen(row)
        except UnreadableImageError:
            return None  # The main pass reads the same row, and reports it.
        if not _has_both(specimen):
            return None
        label = int(album.evidence.predictions.y_true[row])
        return label, edits.remove_object(specimen.view, specimen.mask)

    rows = list(dict.fromkeys([*plan.bright.tolist(), *plan.sample.tolist()]))[:_DONORS]
    return [found for found in in_threads(lend, rows, threads=available_cores()) if found]
