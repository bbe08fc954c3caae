"""The stages that measure saliency maps."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from ifef.audit.explanations.attention import cosine
from ifef.core.arrays import Bools, Floats, Ints
from ifef.core.evidence.measurements import DarkenedPart, SaliencyPart
from ifef.data.images.edits import darken
from ifef.inference.saliency.explainer import Explainer
from ifef.workflows.explain.images import MaskedImage
from ifef.workflows.explain.plan import Plan
from ifef.workflows.explain.stages import Stage

MAP_SIDE = 28
"""Maps are stored, averaged and compared at this size."""
_BAND = 0.02
"""How far the transition reaches to each side of the outline, as a share of the side."""
_DARKENED_TO = 0.25
_DARKENED_ONE_IN = 8
_OCCLUDED_ONE_IN = 6
"""Occlusion runs the model 50 times an image, so it gets this part of the sample."""
_LEAST_IMAGES, _LEAST_DARKENED = 40, 20


@dataclass(eq=False)
class Mapper:
    """Measures each image's map, and keeps what later stages need of the same pass."""

    explainer: Explainer
    plan: Plan
    predicted: Ints
    saliency: dict[int, SaliencyPart] = field(default_factory=dict)
    darkened: dict[int, DarkenedPart] = field(default_factory=dict)
    features: dict[int, Floats] = field(default_factory=dict)
    """Features that came with a gradient. The SHAP stage takes them out."""
    blank: list[int] = field(default_factory=list)
    """Rows whose map is zero everywhere, or not finite."""
    disputed: list[int] = field(default_factory=list)
    """Rows for which the float32 form predicts another class than the model."""

    def stages(self, rows: Ints) -> list[Stage]:
        """Return the stages for some of the sample."""
        mapped = self.plan.scored
        if self.explainer.gradients is None:
            mapped = mapped[: max(_LEAST_IMAGES, len(mapped) // _OCCLUDED_ONE_IN)]
        bright = mapped[np.isin(mapped, self.plan.bright)]
        copies = bright[: max(_LEAST_DARKENED, len(bright) // _DARKENED_ONE_IN)]
        copies, rows = np.intersect1d(copies, rows), np.intersect1d(mapped, rows)
        return [
            Stage("Saliency", set(rows.tolist()), self._saliency),
            Stage("Saliency in the dark", set(copies.tolist()), self._darkened),
        ]

    def _saliency(self, images: Sequence[MaskedImage]) -> None:
        rows = np.array([each.row for each in images])
        views = np.stack([each.view for each in images])
        reading = self.explainer.read(views, self.predicted[rows])
        if reading.features is not None:
            self.features.update(zip(rows.tolist(), reading.features, strict=True))
        self.disputed += rows[reading.predictions != self.predicted[rows]].tolist()
        usable = _usable(reading.maps)
        self.blank += rows[~usable].tolist()
        for at in np.flatnonzero(usable).tolist():
            labels, values = regions(images[at].mask).ravel(), reading.maps[at]
            sums = np.bincount(labels, values.ravel(), minlength=3)
            self.saliency[images[at].row] = SaliencyPart(
                rows=rows[at],
                maps=_reduced(values).astype(np.float16),
                shares=(sums / sums.sum()).astype(np.float32),
                areas=(np.bincount(labels, minlength=3) / labels.size).astype(np.float32),
                source=np.array(images[at].source, np.uint8),
            )

    def _darkened(self, images: Sequence[MaskedImage]) -> None:
        """Compare maps for one class, even where darkening changes the prediction."""
        mapped = [each for each in images if each.row in self.saliency]
        if not mapped:
            return
        rows = np.array([each.row for each in mapped])
        views = [darken(each.view, _DARKENED_TO, self.plan.rng(each.row, 0)) for each in mapped]
        maps = self.explainer.read(np.stack(views), self.predicted[rows]).maps
        for row, dark, usable in zip(rows.tolist(), maps, _usable(maps), strict=True):
            bright = self.saliency[row].maps.astype(np.float32).ravel()
            # A map that vanishes in the dark has nothing in common with the bright one.
            alike = cosine(bright, _reduced(dark).ravel()) if usable else np.zeros(())
            self.darkened[row] = DarkenedPart(row, alike)


def regions(mask: Bools) -> Ints:
    """Label each pixel 0 on the object, 1 in the transition and 2 on the background."""
    width = 2 * max(1, round(_BAND * np.sqrt(mask.size))) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, width))
    inside = mask.astype(np.uint8)
    return np.asarray(2 - cv2.dilate(inside, disc) - cv2.erode(inside, disc), np.uint8)


def _usable(maps: Floats) -> Bools:
    totals = maps.sum(axis=(1, 2))
    return np.asarray(np.isfinite(totals) & (totals > 0))


def _reduced(values: Floats) -> Floats:
    """Shrink a map, and scale it to a mean of 1 so that every image counts alike."""
    small = cv2.resize(values, (MAP_SIDE, MAP_SIDE), interpolation=cv2.INTER_AREA)
    return np.asarray(small / small.mean(), np.float32)
