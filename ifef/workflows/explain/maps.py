"""The stages that measure saliency maps."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np

from ifef.audit.explanations.attention import cosine
from ifef.core.arrays import Bools, Floats, Ints
from ifef.data.images.edits import darken
from ifef.data.images.segmentation import regions
from ifef.inference.saliency.explainer import Explainer
from ifef.workflows.explain.photos import MaskedImage
from ifef.workflows.explain.plan import Plan
from ifef.workflows.explain.stage import Arrays, Stage

MAP_SIDE = 28
"""Maps are stored, averaged and compared at this size."""
_DARKENED_TO = 0.25
_DARKENED_ONE_IN = 4
_OCCLUDED_ONE_IN = 6
"""Occlusion runs the model 50 times an image, so it gets this part of the sample."""
_LEAST_IMAGES = 40


@dataclass(eq=False)
class Mapper:
    """Measures each image's map, and keeps what later stages need of the same pass."""

    explainer: Explainer
    plan: Plan
    predicted: Ints
    maps: dict[int, Floats] = field(default_factory=dict)
    features: dict[int, Floats] = field(default_factory=dict)
    """Features that came with a gradient. The SHAP stage takes them out."""
    blank: list[int] = field(default_factory=list)
    """Rows whose map is zero everywhere, or not finite."""
    disputed: list[int] = field(default_factory=list)
    """Rows for which the float32 form predicts another class than the model."""

    def stages(self) -> list[Stage]:
        rows = self.plan.scored
        if self.explainer.gradients is None:
            rows = rows[: max(_LEAST_IMAGES, len(rows) // _OCCLUDED_ONE_IN)]
        bright = rows[np.isin(rows, self.plan.bright)]
        copies = bright[: max(_LEAST_IMAGES, len(bright) // _DARKENED_ONE_IN)]
        return [
            Stage("saliency", "Saliency", set(rows.tolist()), self._saliency),
            Stage("darkened", "Saliency in the dark", set(copies.tolist()), self._darkened),
        ]

    def _saliency(self, specimens: Sequence[MaskedImage]) -> Arrays:
        rows = np.array([each.row for each in specimens])
        views = np.stack([each.view for each in specimens])
        reading = self.explainer.read(views, self.predicted[rows])
        if reading.features is not None:
            self.features.update(zip(rows.tolist(), reading.features, strict=True))
        self.disputed += rows[reading.predictions != self.predicted[rows]].tolist()
        usable = _usable(reading.maps)
        self.blank += rows[~usable].tolist()
        if not usable.any():
            return {}
        shares, areas = [], []
        for at in np.flatnonzero(usable).tolist():
            labels, values = regions(specimens[at].mask).ravel(), reading.maps[at].ravel()
            sums = np.bincount(labels, values, minlength=3)
            shares.append(sums / sums.sum())
            areas.append(np.bincount(labels, minlength=3) / labels.size)
            self.maps[int(rows[at])] = _reduced(reading.maps[at])
        return {
            "rows": rows[usable],
            "maps": np.array([self.maps[row] for row in rows[usable].tolist()], np.float16),
            "shares": np.array(shares, np.float32),
            "areas": np.array(areas, np.float32),
            "source": np.array([each.source for each in specimens], np.uint8)[usable],
        }

    def _darkened(self, specimens: Sequence[MaskedImage]) -> Arrays:
        """Compare maps for one class, even where darkening changes the prediction."""
        mapped = [each for each in specimens if each.row in self.maps]
        if not mapped:
            return {}
        rows = np.array([each.row for each in mapped])
        views = [darken(each.view, _DARKENED_TO, self.plan.rng(each.row, 0)) for each in mapped]
        maps = self.explainer.read(np.stack(views), self.predicted[rows]).maps
        # A map that vanishes in the dark has nothing in common with the bright one.
        cosines = [
            float(cosine(self.maps[row].ravel(), _reduced(dark).ravel())) if usable else 0.0
            for row, dark, usable in zip(rows.tolist(), maps, _usable(maps), strict=True)
        ]
        return {"rows": rows, "cosine": np.array(cosines)}


def _usable(maps: Floats) -> Bools:
    totals = maps.sum(axis=(1, 2))
    return np.asarray(np.isfinite(totals) & (totals > 0))


def _reduced(values: Floats) -> Floats:
    """Shrink a map, and scale it to a mean of 1 so that every image counts alike."""
    small = cv2.resize(values, (MAP_SIDE, MAP_SIDE), interpolation=cv2.INTER_AREA)
    return np.asarray(small / small.mean(), np.float32)
