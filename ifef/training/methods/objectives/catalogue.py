"""The table entries of these methods."""

from ifef.training.methods.method import Method
from ifef.training.methods.objectives.blind import Arl, BlindPareto, ChiSquareDro, ShareOptions
from ifef.training.methods.objectives.cells import GroupDro, GroupDroOptions, Reweighting
from ifef.training.methods.objectives.game import GameOptions, against, ascent, auditor
from ifef.training.methods.objectives.last_layer import fit_then_refit
from ifef.training.methods.objectives.parity import (
    Differential,
    DifferentialOptions,
    InfoFair,
    InfoFairOptions,
)
from ifef.training.methods.objectives.shared import under
from ifef.training.methods.objectives.sufficiency import SufficiencyOptions, fit_sufficiency
from ifef.training.settings import Schedule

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
