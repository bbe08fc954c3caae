"""The table entries of these methods."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ifef.mitigation.methods.last_layer import fit_balanced
from ifef.training.data.augmentations import Augmentation
from ifef.training.fitting.heads import outputs_of
from ifef.training.fitting.objective import Objective
from ifef.training.fitting.task import TrainingRun
from ifef.training.methods.method import Method, fit_paper_head
from ifef.training.methods.objectives.blind import Arl, BlindPareto, ChiSquareDro, ShareOptions
from ifef.training.methods.objectives.cells import GroupDro, GroupDroOptions, Reweighting
from ifef.training.methods.objectives.game import GameOptions, against, ascent, auditor
from ifef.training.methods.objectives.parity import (
    Differential,
    DifferentialOptions,
    InfoFair,
    InfoFairOptions,
)
from ifef.training.methods.objectives.sufficiency import SufficiencyOptions, fit_sufficiency
from ifef.training.settings import Schedule


def under(
    objective: Callable[[Any], Objective],
) -> Callable[[TrainingRun, Sequence[Augmentation]], Any]:
    """Return the fit that trains the paper's head under an objective made from the options."""
    return lambda task, views: fit_paper_head(task, views, objective(task.options))


def fit_then_refit(task: TrainingRun, views: Sequence[Augmentation]) -> Any:
    """Train the baseline, then correct its last layer (Kirichenko et al. 2023)."""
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


OBJECTIVE_METHODS = (
    Method(
        name="reweight",
        summary="Every cell has the same weight in the loss.",
        fit=under(lambda _: Reweighting()),
        needs_attributes=True,
    ),
    Method(
        name="group-dro",
        summary="Minimises the loss of the worst cell.",
        fit=under(GroupDro),
        options=GroupDroOptions(),
        needs_attributes=True,
    ),
    Method(
        name="last-layer",
        summary="Refits the last layer on balanced validation images.",
        fit=fit_then_refit,
        needs_attributes=True,
        learns_from_val=True,
    ),
    Method(
        name="differential",
        summary="Penalises differential fairness's ε.",
        fit=under(Differential),
        options=DifferentialOptions(),
        needs_attributes=True,
    ),
    Method(
        name="infofair",
        summary="Penalises what the output reveals of the group.",
        fit=under(InfoFair),
        options=InfoFairOptions(),
        needs_attributes=True,
    ),
    Method(
        name="sufficiency",
        summary="Keeps one head near each group's own, so that a score means the same in all.",
        fit=fit_sufficiency,
        options=SufficiencyOptions(),
        needs_attributes=True,
    ),
    Method(
        name="game",
        summary="Plays against an auditor who finds the worst-treated subgroup.",
        fit=against(auditor),
        options=GameOptions(),
        needs_attributes=True,
    ),
    Method(
        name="groupfair",
        summary="Constrains every subgroup's rates, by gradient ascent on multipliers.",
        fit=against(ascent),
        options=GameOptions(),
        needs_attributes=True,
    ),
    Method(
        name="chi-square-dro",
        summary="Protects every large group, with no attributes.",
        fit=under(ChiSquareDro),
        options=ShareOptions(),
        # The bound is biased on a batch that is not far larger than 2(1/share − 1)² + 1.
        schedule=Schedule(batch_size=512, epochs=20, patience=5),
    ),
    Method(
        name="arl",
        summary="An adversary weights up regions of high loss, with no attributes.",
        fit=under(lambda _: Arl()),
        schedule=Schedule(batch_size=256, epochs=15, patience=5, learning_rate=0.01),
    ),
    Method(
        name="blind-pareto",
        summary="Minimises the loss of the worst share of images, with no attributes.",
        fit=under(BlindPareto),
        options=ShareOptions(),
        schedule=Schedule(batch_size=256, epochs=20, patience=5),
    ),
)
