"""An audit's images, read again as the model saw them, with their objects marked."""

from dataclasses import dataclass
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np

from ifef.audit.explanations.attention import REGION_SOURCES
from ifef.core.arrays import Bools, Ints, Pixels
from ifef.core.evidence.evidence import Evidence
from ifef.core.storage.cache import cache_key
from ifef.core.storage.digests import digest
from ifef.data.attributes.image_stats import VIEW
from ifef.data.images.decode import UnreadableImageError, decode_photo
from ifef.inference.saliency.explainer import Explainer, open_explainer
from ifef.inference.scoring.pipeline import runner_key
from ifef.workflows.scoring import ModelOnDataset

_explainers: WeakKeyDictionary[ModelOnDataset, dict[str | None, Explainer]] = WeakKeyDictionary()
"""Kept while their subject lives, so that the pictures do not build the gradient graph again."""


def explainer_of(subject: ModelOnDataset, feature_tensor: str | None) -> Explainer:
    """Return the subject's explainer, opening it on first use."""
    opened = _explainers.setdefault(subject, {})
    if feature_tensor not in opened:
        opened[feature_tensor] = open_explainer(subject.classifier, feature_tensor=feature_tensor)
    return opened[feature_tensor]


@dataclass(frozen=True, eq=False)
class MaskedImage:
    """One row's image at the model's input size."""

    row: int
    view: Pixels
    mask: Bools
    """Where the object is."""
    source: int
    """Where the mask came from, as an index into ``REGION_SOURCES``."""


@dataclass(frozen=True, eq=False)
class AuditImages:
    """Reads images by their row in the predictions table. Any thread may use it."""

    subject: ModelOnDataset
    evidence: Evidence

    @cached_property
    def places(self) -> Ints:
        """Each row's position in the dataset, which also lists the files that were set aside."""
        files = self.evidence.predictions.files
        if files is None:
            raise ValueError("these predictions were not made from image files")
        position = {file: place for place, file in enumerate(self.subject.dataset.files)}
        return np.array([position[file] for file in files])

    def image(self, row: int, *, rough: bool = False) -> Pixels:
        """Decode a row's photo as the audit did, or raise ``UnreadableImageError``.

        ``rough`` allows a reduced size, for a photo that the model will not see.
        """
        dataset, classifier = self.subject.dataset, self.subject.classifier
        digests, place = self.evidence.predictions.digests, int(self.places[row])
        payload = dataset.read(place)
        if digests is not None and digest(payload) != int(digests[row]):
            raise UnreadableImageError("it changed during the audit", dataset.path(place))
        least = max(VIEW, classifier.recipe.least_side(classifier.size))
        fast = rough or self.subject.options.run.fast_decode
        return decode_photo(payload, at_least=least if fast else None).pixels

    def masked(self, row: int) -> MaskedImage:
        """Return a photo as the model sees it, with its mask, its box or else the central half."""
        dataset, classifier = self.subject.dataset, self.subject.classifier
        image, place = self.image(row), int(self.places[row])
        view = classifier.resize(image)
        # A mask needs no more pixels than the view that it ends up on.
        shrink = min(1.0, classifier.recipe.least_side(classifier.size) / min(image.shape[:2]))
        height, width = (max(1, round(side * shrink)) for side in image.shape[:2])
        region = dataset.region(place, (height, width))
        if region is None:
            down, across = (np.abs(np.linspace(-1, 1, side)) for side in classifier.size)
            centre = np.maximum.outer(down, across) <= np.sqrt(0.5)
            return MaskedImage(row, view, centre, REGION_SOURCES.index("automatic"))
        source = REGION_SOURCES.index("mask" if dataset.has_mask(place) else "box")
        return MaskedImage(
            row, view, classifier.recipe.resize_mask(region, classifier.size), source
        )

    def model_key(self) -> bytes:
        """Return a cache key for all that turns a file into class scores."""
        classifier = self.subject.classifier
        fast = self.subject.options.run.fast_decode
        return cache_key(runner_key(classifier), classifier.targets, fast)

    def regions_key(self, rows: Ints) -> bytes:
        """Return a cache key for the rows' boxes and the content of their masks."""
        dataset = self.subject.dataset.take(self.places[rows])
        masks: list[int | None] = []
        for row in range(0 if dataset.masks is None else len(dataset)):
            try:
                masks.append(digest(dataset.read_mask(row)) if dataset.has_mask(row) else None)
            except UnreadableImageError:
                masks.append(-1)
        return cache_key(dataset.boxes, masks)
