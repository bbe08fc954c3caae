"""The stages that edit photos and ask the model again."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ifef.core.arrays import Ints, Pixels
from ifef.core.evidence.measurements import EditPart
from ifef.core.evidence.predictions import predicted_classes
from ifef.core.parallel import available_cores, in_threads
from ifef.data.images import edits
from ifef.data.images.decode import UnreadableImageError
from ifef.inference.saliency.targets import predict_views
from ifef.workflows.explain.images import AuditImages, MaskedImage
from ifef.workflows.explain.plan import Plan
from ifef.workflows.explain.stages import Stage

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


@dataclass(eq=False)
class Edit:
    """One kind of edit, and what the model has said of the edited images."""

    name: str
    rows: Ints
    apply: Callable[[MaskedImage, float], Pixels]
    audited: AuditImages
    said: dict[int, Ints] = field(default_factory=dict)

    def stage(self) -> Stage:
        return Stage("A counterfactual", set(self.rows.tolist()), self._measure)

    def _measure(self, images: Sequence[MaskedImage]) -> None:
        if usable := [each for each in images if "background" not in self.name or _has_both(each)]:
            views = np.stack(
                [self.apply(each, dose) for each in usable for dose in DOSES[self.name]]
            )
            said = predicted_classes(predict_views(self.audited.subject.classifier, views))
            self.said.update(
                zip((e.row for e in usable), said.reshape(len(usable), -1), strict=True)
            )

    def part(self) -> EditPart | None:
        rows = [row for row in self.rows.tolist() if row in self.said]
        parts = (rows, [self.said[row] for row in rows], DOSES[self.name])
        return EditPart(*map(np.array, parts)) if rows else None


def plan_edits(audited: AuditImages, plan: Plan) -> list[Edit]:
    """Return each edit with its rows."""
    labels = audited.evidence.predictions.y_true
    factors = dict(zip(plan.matched.tolist(), plan.matched_factors.tolist(), strict=True))
    backgrounds = _backgrounds(audited, plan)

    def darken(image: MaskedImage, factor: float) -> Pixels:
        return edits.darken(image.view, factor, plan.rng(image.row, 0))

    def replace(image: MaskedImage, _: float) -> Pixels:
        others = [view for label, view in backgrounds if label != labels[image.row]]
        chosen = others[plan.rng(image.row, 1).integers(len(others))]
        return edits.replace_background(image.view, image.mask, chosen)

    lenders = {label for label, _ in backgrounds}
    replaceable = np.array([bool(lenders - {label}) for label in labels[plan.half].tolist()])
    every: list[tuple[str, Ints, Callable[[MaskedImage, float], Pixels]]] = [
        ("darken", plan.bright, darken),
        ("matched", plan.matched, lambda each, _: darken(each, factors[each.row])),
        ("brighten", plan.dark, lambda each, gain: edits.brighten(each.view, gain)),
        ("blur_background", plan.half, lambda e, r: edits.blur_background(e.view, e.mask, r)),
        ("replace_background", plan.half[replaceable], replace),
    ]
    return [Edit(*each, audited) for each in every]


def _has_both(image: MaskedImage) -> bool:
    return bool(0 < image.mask.mean() <= 1 - _LEAST_BACKGROUND)


def _backgrounds(audited: AuditImages, plan: Plan) -> list[tuple[int, Pixels]]:
    """Return some photos with their objects painted out, and their classes.

    Bright ones come first, since a dark background would have to be amplified to fit others.
    """

    def lend(row: int) -> tuple[int, Pixels] | None:
        try:
            image = audited.masked(row)
        except UnreadableImageError:
            return None  # The main pass reads the same row, and reports it.
        if not _has_both(image):
            return None
        label = int(audited.evidence.predictions.y_true[row])
        return label, edits.remove_object(image.view, image.mask)

    rows = list(dict.fromkeys([*plan.bright.tolist(), *plan.sample.tolist()]))[:_DONORS]
    return [found for found in in_threads(lend, rows, threads=available_cores()) if found]
