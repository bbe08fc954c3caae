"""Whether to ship, whom that is about, and what to do next, given a verdict and the findings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from ifef.audit.causes.remedies import can_refit, mitigate_command
from ifef.audit.causes.result import Diagnosis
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
_CELLS_NAMED = 4


@dataclass(frozen=True, kw_only=True)
class Brief:
    """What every report opens with."""

    action: Action
    affected: Disparity | None
    """What fails or holds the gate; failing that, the surest weakness; None if none is proven."""
    reason: str
    cause: str | None
    """The evidence for the likely cause, where one is supported."""
    cause_name: str | None
    diagnosis: int | None
    """The place in the report's ``causes`` of the finding that this is about."""
    next_step: str
    command: str | None
    """The command for that step, in which ``AUDIT_DIR`` stands for the audit's folder."""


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


def gate_finding(decision: Decision, *, known: Sequence[Finding]) -> list[Finding]:
    """Return the loss of accuracy that fails or holds the gate, unless a finding names it."""
    found = decision.affected
    if found is None or not found.of_accuracy or (found.gap.low or 0) <= 0:
        return []
    if any(rule.affected is found and METRICS[rule.metric].needs for rule in decision.rules):
        return []
    if any((each.class_, each.group) == (found.class_, found.group) for each in known):
        return []
    finding = Finding(
        kind="condition" if found.class_ is None else "cell",
        text=f"{found.who}, {found.loss()}.",
        class_=found.class_,
        group=found.group,
        n=found.own.n,
        effect=found.gap,
        affected=found,
    )
    return [finding]


def brief(
    decision: Decision, findings: Sequence[Finding], causes: Sequence[Diagnosis], step: Step
) -> Brief:
    """Return the first things that a reader is told."""
    affected, place = _foremost(decision, findings, causes)
    lead = None if place is None else causes[place].lead
    # What explains one class says nothing of another's weakness.
    clues = (
        each.text
        for each in findings
        if each.kind == "explanation" and affected and each.class_ in (None, affected.class_)
    )
    return Brief(
        action=ACTIONS[decision.verdict],
        affected=affected,
        reason=decision.reason,
        cause=lead.text if lead else next(clues, None),
        cause_name=lead.title if lead else None,
        diagnosis=place,
        next_step=step.text.lead,
        command=step.command,
    )


def _foremost(
    decision: Decision, findings: Sequence[Finding], causes: Sequence[Diagnosis]
) -> tuple[Disparity | None, int | None]:
    """Return who is affected, and which diagnosis is of the same rows."""
    affected = decision.affected or next((x.affected for x in findings if x.affected), None)
    if affected is None:
        return None, 0 if causes else None
    names = {*affected.group.items(), *[(None, affected.class_)] * (affected.class_ is not None)}
    distances = {}
    for place, each in enumerate(causes):
        found = findings[each.finding]
        own = {*found.group.items(), *[(None, found.class_)] * (found.class_ is not None)}
        # Failing the very same rows, take a finding that holds them or lies within them.
        if own == names or (found.group and names and (own <= names or names <= own)):
            distances[place] = len(own ^ names)
    return affected, min(distances, key=distances.__getitem__, default=None)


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
    evidence: Evidence,
    counts: CellCounts,
    judgement: Judgement,
    findings: Sequence[Finding],
    causes: Sequence[Diagnosis],
) -> list[Step]:
    """Return at least one step, the most pressing first."""
    decision = judgement.decision
    if judgement.broken:
        return [Step(Remark(judgement.broken.detail))]
    weak = [finding for finding in findings if finding.kind != "explanation"]
    affected, place = _foremost(decision, findings, causes)
    mend = [_mend(evidence, affected, weak[0])] if weak else []
    lead = None if place is None else causes[place].lead
    if lead and lead.next_step:
        mend = [Step(Remark(lead.next_step), lead.command)]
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
    # A weakness that holds the gate is real already, and more images would only size it.
    known = (lead or can_refit(evidence)) and decision.affected and not decision.affected.cut
    return [*mend, *settle] if known else [*settle, *mend]


def _settle(evidence: Evidence, counts: CellCounts, judgement: Judgement) -> list[Remark]:
    """Say what would turn a hold into a verdict."""
    steps, held = [], judgement.decision.affected
    if held and held.cut:
        name, edge = held.cut
        cuts = {each: list(edges) for each, edges in evidence.predictions.cuts.items()}
        cuts[name] = sorted({*cuts.get(name, ()), *map(float, edge.split(":"))})
        by = ",".join(a + "".join(f":{at:.15g}" for at in cuts.get(a, ())) for a in evidence.by)
        steps.append(Remark(f"Judge those rows as a group of their own: audit with --by {by}."))
    elif cells := to_collect(counts, judgement):
        shown = cells if len(cells) <= _CELLS_NAMED else (*cells[: _CELLS_NAMED - 1], cells[-1])
        names = [f"{cell_name(each.class_, each.group)} +{each.more_images:,}" for each in shown]
        names[-1] = "and so on up to " * (len(shown) < len(cells)) + names[-1]
        roughly = int(float(f"{judgement.more_images.sum():.2g}"))
        noun = "image" if evidence.detections is None else "object"
        steps.append(
            Remark(
                f"About {counted(roughly, f'more labelled {noun}')} would probably settle it.",
                f"In {counted(len(cells), 'cell')}, the cheapest first: {', '.join(names)}.",
            )
        )
    elif held and held.classes:
        return [Remark("Add images of those classes, to see which of them are weak there.")]
    elif held and (held.rule or 2 < len(held.group) < len(evidence.by)):
        lead = "Judge those rows as a group of their own: name just their attributes in --by."
        steps.append(Remark(lead, "Cut a number where they start, as in --by age:60."))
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
    examples = f"training examples {'of ' * bool(affected.class_ or affected.classes)}{who}"
    command = mitigate_command(evidence)
    if can_refit(evidence):
        lead = "Fit a new head, and test it on unseen images, with ifef mitigate."
        train = (
            "" if evidence.run.train else "Give it --train DIR if you have the training images. "
        )
        return Step(Remark(lead, f"{train}Or add {examples}."), command)
    detail = "Short of retraining, ifef mitigate measures whether a post-processor helps."
    return Step(Remark(f"Add {examples}.", detail if command else ""), command)
