"""Audits with made-up measurements, whose truth is known."""

import numpy as np

from ifef.audit.explanations.sampling import SampledRows
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.measurements import Measurements
from ifef.core.evidence.predictions import Predictions

SETTINGS = {
    "saliency_method": "gradient",
    "saliency_note": "",
    "overlay_method": "Grad-CAM",
    "shap_method": "linear",
    "shap_tensor": "features",
}


def audit(labels, dark, right=None, *, people=None, **parts):
    """Return evidence by lighting. Each part is a dict of arrays, by default about every row."""
    labels, dark = np.asarray(labels), np.asarray(dark)
    count = labels.max() + 2
    right = np.ones(len(labels), bool) if right is None else right
    attributes = {"lighting": Categorical((~dark).astype(int), ("low", "high"))}
    if people is not None:
        attributes["person"] = Categorical.from_values(people)
    arrays = {
        f"{part}.{name}": array
        for part, named in parts.items()
        for name, array in {"rows": np.arange(len(labels)), "doses": np.ones(1), **named}.items()
    }
    predictions = Predictions(
        classes=tuple(f"c{k}" for k in range(count)),
        y_true=labels,
        y_pred=answers(labels, right),
        attributes=attributes,
    )
    return Evidence(
        predictions=predictions,
        by=("lighting",),
        cluster=None if people is None else "person",
        explanations=Measurements(SETTINGS, arrays),
    )


def answers(labels, right):
    """Return predictions that are right where ``right`` is. It may have a column a dose."""
    return (labels + ~right.T).T


def measured(evidence):
    """Return the first two arguments of each ``summarise_`` function."""
    return evidence.explanations, SampledRows.whole(evidence)


def saliency(background, *, area=0.5, source=1, maps=None):
    """Return a saliency part with these shares on the background."""
    n = len(background)
    return {
        "maps": np.ones((n, 4, 4)) if maps is None else maps,
        "shares": np.column_stack([0.9 - background, np.full(n, 0.1), background]),
        "areas": np.tile([0.9 - area, 0.1, area], (n, 1)),
        "source": np.full(n, source),
    }


def covers(estimate, truth):
    return estimate.low <= truth <= estimate.high
