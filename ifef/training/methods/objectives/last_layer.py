"""Last-layer retraining on balanced cells (Kirichenko, Izmailov and Wilson 2023)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ifef.mitigation.methods.last_layer import fit_balanced
from ifef.training.data.augmentations import Augmentation
from ifef.training.fitting.heads import outputs_of
from ifef.training.fitting.task import TrainingRun
from ifef.training.methods.method import fit_paper_head


def fit_then_refit(task: TrainingRun, views: Sequence[Augmentation]) -> Any:
    """Train the baseline, then correct its last layer on the validation images."""
    top, val = fit_paper_head(task, views), task.examples(task.val)
    change = fit_balanced(
        outputs_of(top, val.features, "hidden"),
        val.labels,
        val.cells,
        np.random.default_rng(task.seed),
        classes=len(task.classes),
        offset=outputs_of(top, val.features),
    )
    last = top.get_layer("logits")
    last.set_weights([old + new for old, new in zip(last.get_weights(), change, strict=True)])
    return top
