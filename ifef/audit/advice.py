"""Whether to ship, and what to do next, given a verdict and the findings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from ifef.audit.cells.counts import CellCounts
from ifef.audit.cells.groups import cell_name, plain_name
from ifef.audit.cells.values import Disparity
from ifef.audit.findings.finding import Finding
from ifef.audit.gate.metrics import METRICS
from ifef.audit.gate.verdict import Decision, Judgement
from ifef.core.evidence.evidence import Evidence
from ifef.core.formatting import counted
from ifef.core.remarks import Remark

Action: TypeAlias = Literal["ship", "hold", "do not ship"]

ACTIONS: dict[str, Action] = {"pass": "ship", "inconclusive": "hold", "fail": "do not ship"}
_FEWEST_TO_REFIT = 60
_CELLS_NAMED = 4


@dataclass(frozen=True, kw_only=True)
class Brief:
    """What every report opens with."""

    action: Action
    affected: Disparity | None
    """What fails or holds the gate; failing that, the surest weakness; None if none is proven."""
    reason: str
    cause: str | None
    """The likely cause, where the explanations found one."""
    next_step: str
    command: str | None
    """The command for that step, which takes the audit's folder as its argument."""


@dataclass(frozen=True, kw_only=True)
class ToCollect:
    """A cell that needs more images."""

    class_: str
    group: dict[str, str]
    n: int
    more_images: int


class Step(NamedTuple):
    """Something to do, and any command that does it."""

    text: Remark
    command: str | None = None


def brief(decision: Decision, findings: Sequence[Finding], step: Step) -> Brief:
    """Return the first things that a reader is told."""
    affected = decision.affected or next(
        (each.affected for each in findings if each.affected), None
    )
    causes = [each for each in findings if each.kind == "explanation"]
    # What explains one class says nothing of another's weakness.
    causes = [each for each in causes if affected and each.class_ in (None, affected.class_)]
    return Brief(
        action=ACTIONS[decision.verdict],
        affected=affected,
        reason=decision.reason,
        cause=causes[0].text if causes else None,
        next_step=step.text.lead,
        command=step.command,
    )


def to_collect(counts: CellCounts, judgement: Judgement) -> tuple[ToCollect, ...]:
    """List the planned images by cell, the cheapest first."""
    more = judgement.more_images
    return tuple(
        ToCollect(
            class_=counts.classes[k],
            group=counts.group_names[g],
            n=int(counts.n[k, g]),
            more_images=int(more[k, g]),
        )
        for k, g in sorted(np.argwhere(more).tolist(), key=lambda cell: more[tuple(cell)])
    )


def next_steps(
    evidence: Evidence, counts: CellCounts, judgement: Judgement, findings: Sequence[Finding]
) -> list[Step]:
    """Return at least one step, the most pressing first."""
    decision = judgement.decision
    if judgement.broken:
        return [Step(Remark(judgement.broken.detail))]
    weak = [finding for finding in findings if finding.kind != "explanation"]
    mend = [_mend(evidence, decision.affected or weak[0].affected, weak[0])] if weak else []
    if decision.verdict == "pass":
        keep = "Keep this audit, and give it to later ones as --baseline to catch a drop."
        return [Step(Remark(keep)), *mend]
    blocking = [rule for rule in decision.rules if rule.blocks and rule.verdict == decision.verdict]
    if all(METRICS[rule.metric].needs == "baseline" for rule in blocking):
        step = "Keep the earlier model, and see what changed with ifef compare."
        if decision.verdict == "inconclusive" and not decision.affected:
            step = "Audit both models on the same images, and on more of them."
        return [Step(Remark(step)), *mend]
    if decision.verdict == "fail":
        return mend or [Step(Remark("See the rule that failed, and the groups that it names."))]
    settle = [Step(each) for each in _settle(evidence, counts, judgement)]
    return [*settle, *mend]


def _settle(evidence: Evidence, counts: CellCounts, judgement: Judgement) -> list[Remark]:
    """Say what would turn a hold into a verdict."""
    steps, held = [], judgement.decision.affected
    if held and held.cut:
        name, edge = held.cut
        by = ",".join(f"{name}:{edge}" if each == name else each for each in evidence.by)
        steps.append(Remark(f"Judge those rows as a group of their own: audit with --by {by}."))
    elif cells := to_collect(counts, judgement):
        shown = cells if len(cells) <= _CELLS_NAMED else (*cells[: _CELLS_NAMED - 1], cells[-1])
        names = [f"{cell_name(each.class_, each.group)} +{each.more_images:,}" for each in shown]
        names[-1] = "and so on up to " * (len(shown) < len(cells)) + names[-1]
        roughly = int(float(f"{judgement.more_images.sum():.2g}"))
        steps.append(
            Remark(
                f"About {counted(roughly, 'more labelled image')} would probably settle it.",
                f"In {counted(len(cells), 'cell')}, the cheapest first: {', '.join(names)}.",
            )
        )
    if (~judgement.exempt & (counts.n == 0)).any():
        steps.append(
            Remark(
                "Add images where a class has none in a group.",
                "Or exempt in a policy those that cannot occur, or name fewer attributes in --by.",
            )
        )
    return steps or [Remark("See the rule that is undecided, and add images of what it names.")]


def _mend(evidence: Evidence, affected: Disparity | None, finding: Finding) -> Step:
    """Point to the remedy for the worst weakness."""
    if affected is None:
        name = plain_name(finding.class_, {})
        return Step(Remark(f"Check the labels of {name}, then add training examples of it."))
    who = affected.who[0].lower() + affected.who[1:]
    examples = f"training examples {'of ' * (affected.class_ is not None)}{who}"
    if evidence.run.model and evidence.by and len(evidence.predictions) >= _FEWEST_TO_REFIT:
        lead = "Fit a new head, and test it on unseen images, with ifef mitigate."
        detail = f"Give it --train DIR if you have the training images. Or add {examples}."
        return Step(Remark(lead, detail), "ifef mitigate")
    detail = "Short of retraining, ifef mitigate measures whether a post-processor helps."
    return Step(Remark(f"Add {examples}.", detail))
