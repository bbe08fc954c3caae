"""The table of training methods. It loads without Keras."""

from collections.abc import Iterable, Sequence

import numpy as np

from ifef.core.errors import unknown_name
from ifef.core.formatting import listing
from ifef.core.progress import log
from ifef.training.data.augment import BaselineSettings, BwaSettings
from ifef.training.data.augmentations import ORIGINAL, Augmentation, baseline_view, bwa_view
from ifef.training.data.balance import bias_weights
from ifef.training.data.images import Photos
from ifef.training.methods.adaptive.method import BWA_ADAPTIVE
from ifef.training.methods.method import Method
from ifef.training.methods.objectives.catalogue import OBJECTIVE_METHODS
from ifef.training.network.backbones.catalogue import find_backbone
from ifef.training.settings import TrainSettings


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

METHODS = {method.name: method for method in (*PAPER_METHODS, BWA_ADAPTIVE, *OBJECTIVE_METHODS)}


def find_method(spec: str) -> Method:
    """Return the method that ``name`` or ``name:option=value:...`` stands for.

    >>> find_method("bwa:noise=0.05").options.noise
    0.05
    """
    name, *assignments = (part.strip() for part in spec.split(":"))
    if name.lower() not in METHODS:
        raise unknown_name("training method", name, METHODS)
    return METHODS[name.lower()].with_options(assignments)


def check_choices(methods: Iterable[Method], settings: TrainSettings) -> None:
    """Refuse, before any image is read, settings that the backbone or a method cannot take."""
    find_backbone(settings)
    for method in methods:
        method.cut(settings)
