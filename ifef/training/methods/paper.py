"""The paper's methods: its baseline, and BWA by class or by cell."""

from collections.abc import Sequence

import numpy as np

from ifef.core.formatting import listing
from ifef.core.progress import log
from ifef.training.data.augment import BaselineSettings, BwaSettings
from ifef.training.data.augmentations import ORIGINAL, Augmentation, baseline_view, bwa_view
from ifef.training.data.balance import bias_weights
from ifef.training.data.images import Photos
from ifef.training.methods.method import Method


def _by_cell(photos: Photos, settings: BwaSettings) -> Sequence[Augmentation]:
    weights = bias_weights(photos.cell_counts()).ravel()
    names = photos.cell_names()
    if len(over := np.flatnonzero(weights > settings.cap)):
        capped = listing(f"{names[cell]} ({weights[cell]:.1f})" for cell in over)
        log.warning("BWA weights are capped at %g for %s.", settings.cap, capped)
    return ORIGINAL, bwa_view(weights[photos.cells], settings)


PAPER_METHODS = (
    Method(
        name="baseline",
        summary="The same mild augmentation for every class.",
        views=lambda _, settings: (ORIGINAL, baseline_view(settings)),
        options=BaselineSettings(),
    ),
    Method(
        name="bwa",
        summary="Stronger augmentation for rarer classes: the paper's formula.",
        # With no attributes, each class is one cell.
        views=_by_cell,
        options=BwaSettings(),
    ),
    Method(
        name="bwa-cell",
        summary="Stronger augmentation for rarer cells.",
        views=_by_cell,
        options=BwaSettings(),
        needs_attributes=True,
    ),
)
