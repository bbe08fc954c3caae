"""The stage that reads the penultimate features, and their SHAP values once all are in."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec

import numpy as np

from ifef.audit.explanations.environment import ENVIRONMENT
from ifef.core.arrays import Floats, Ints
from ifef.core.evidence.measurements import ShapMethod, ShapPart
from ifef.core.formatting import counted, escape_controls
from ifef.core.progress import track
from ifef.inference.graphs.features import Head, pool_features
from ifef.inference.saliency.shapley import SampledHead, linear_shap
from ifef.workflows.explain.images import AuditImages, MaskedImage
from ifef.workflows.explain.maps import Mapper
from ifef.workflows.explain.stages import Stage, stacked

_WORK_A_SAMPLE = 25e9
"""Multiplications that sampled SHAP may spend for each of ``--explain-samples``: about a second."""
_LEAST_IMAGES = 40
_MOST_VALUES = 50_000_000
"""Of unpooled features that are held for sampled SHAP: 200 MB."""


def has_shap() -> bool:
    """Whether the shap extra is installed."""
    return find_spec("shap") is not None


@dataclass(eq=False)
class Attributor:
    """Collects features image by image, since SHAP's reference is their mean."""

    audited: AuditImages
    mapper: Mapper
    head: Head
    found: dict[int, ShapPart] = field(default_factory=dict)
    """Until ``finish``, ``values`` holds the weights that pick out the predicted logit."""
    whole: dict[int, Floats] = field(default_factory=dict)
    """Features before pooling, for the first images, where the head may not be linear."""

    def stage(self, rows: Ints) -> Stage:
        order = {row: place for place, row in enumerate(self.mapper.plan.scored.tolist())}
        return Stage(
            "SHAP", order.keys() & rows.tolist(), lambda images: self._features(images, order)
        )

    def _features(self, images: Sequence[MaskedImage], order: dict[int, int]) -> None:
        explainer, rows = self.mapper.explainer, np.array([each.row for each in images])
        views = np.stack([each.view for each in images])
        values = explainer.features(views)
        if values is None:
            if not all(row in self.mapper.features for row in rows.tolist()):
                return  # The saliency stage failed, and has said so.
            values = np.array([self.mapper.features.pop(row) for row in rows.tolist()])
        pooled = pool_features(values)
        finite, scores = np.isfinite(pooled).all(axis=1), self.audited.evidence.predictions.scores
        if not self._is_linear(pooled):
            for row, each in zip(rows.tolist(), values, strict=True):
                if order[row] * each.size < _MOST_VALUES:
                    self.whole[row] = each
        weights = explainer.class_weights(views, self.mapper.predicted[rows])
        environment = np.column_stack([scores[name][rows] for name in ENVIRONMENT])
        for at in np.flatnonzero(finite).tolist():
            self.found[images[at].row] = ShapPart(
                rows[at], pooled[at], weights[at], environment[at]
            )

    def _is_linear(self, features: Floats) -> bool:
        # A map that is flattened into the last layer has more weights than channels.
        return self.head.weights is not None and len(self.head.weights) == features.shape[1]

    @property
    def is_exact(self) -> bool:
        """Whether the values take no sampling, so that ``finish`` costs next to nothing."""
        return not self.whole

    def finish(self, per_cell: int) -> tuple[ShapPart | None, ShapMethod, list[str]]:
        """Return the part to store (None if SHAP is out of reach), the method, and notes."""
        if (part := stacked(self.found, self.mapper.plan.scored)) is None:
            return None, "linear", []
        features, weights = part.features, part.values
        if self._is_linear(features):
            return _compact(part, linear_shap(self.head, features, weights)), "linear", []
        subject = f"The layers after {escape_controls(self.head.features)} are not linear"
        if not has_shap():
            return (
                None,
                "permutation",
                [f'{subject}, so SHAP needs the shap extra (pip install ".[shap]").'],
            )
        rows, explainer = part.rows.tolist(), self.mapper.explainer
        held = [self.whole[row] for row in rows if row in self.whole]
        batch = explainer.classifier.model.input.batch
        sampled = SampledHead.open(explainer.graph, self.head, held[0].shape, batch=batch)
        count = min(len(held), int(_WORK_A_SAMPLE * per_cell / sampled.cost))
        if count < min(_LEAST_IMAGES, len(rows)):
            remedy = "Give --feature-tensor a later tensor"
            return None, "permutation", [f"{subject}, and too large to sample for SHAP. {remedy}."]
        means, values = features.mean(axis=0), []
        with track("Sampling SHAP values", count) as advance:
            for at in range(count):
                seed = int(self.mapper.plan.rng(rows[at], 2).integers(2**31))
                values.append(sampled.explain(held[at], means, weights[at], seed))
                advance()
        note = f"{subject}, so SHAP values are sampled, on {counted(count, 'image')}."
        part = ShapPart(*(array[:count] for array in part))
        return _compact(part, np.array(values)), "permutation", [note]


def _compact(part: ShapPart, values: Floats) -> ShapPart:
    """Store in half precision. The statistics need neither a feature's scale nor an image's."""

    def scaled(array: Floats, axis: int) -> Floats:
        peaks = np.abs(array).max(axis=axis, keepdims=True)
        return np.asarray(array / np.where(peaks > 0, peaks, 1), np.float16)

    features = part.features - part.features.mean(axis=0)
    return part._replace(features=scaled(features, 0), values=scaled(values, 1))
