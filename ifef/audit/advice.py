"""What to do next, given a verdict and the findings."""

from collections.abc import Sequence

import numpy as np

from ifef.audit.cells.counts import FEW_IMAGES, CellCounts
from ifef.audit.cells.groups import cell_name, group_name
from ifef.audit.findings.finding import Finding
from ifef.audit.gate.verdict import Judgement, too_many_skipped
from ifef.core.evidence.evidence import Evidence
from ifef.core.formatting import counted, percent

_ABOVE_GUESSING = 0.05
"""A model whose balanced accuracy is within this of 1 / classes has learned next to nothing."""


def next_steps(
    evidence: Evidence, counts: CellCounts, judgement: Judgement, findings: Sequence[Finding]
) -> list[str]:
    """Return a few steps, the most pressing first. The first sentence of each stands alone."""
    decision = judgement.decision
    steps = []
    if too_many_skipped(evidence):
        steps.append("Mend or remove the skipped files, and audit again. report.json lists them.")
    if useless := _no_better_than_guessing(counts):
        return [*steps, useless]
    if decision.verdict == "inconclusive":
        steps += _collect(counts, judgement)
    weaknesses = [finding for finding in findings if finding.kind != "explanation"]
    if weaknesses:
        steps.append(_mend(weaknesses[0], from_model=evidence.run.model is not None))
    if decision.verdict == "fail" and not weaknesses:
        steps.append("See the rule that failed, and the cells or groups that it names.")
    if decision.verdict == "pass":
        steps.append("Keep this audit, and give it to later ones as --baseline to catch a drop.")
    return steps


def _no_better_than_guessing(counts: CellCounts) -> str | None:
    """Such a model is even everywhere, so it can pass, and no advice on cells applies to it."""
    if len(counts.classes) < 2 or counts.n.sum() < FEW_IMAGES:
        return None
    balanced = float(np.mean(counts.hits.sum(axis=1) / counts.n.sum(axis=1)))
    guessing = 1 / len(counts.classes)
    if balanced > guessing + _ABOVE_GUESSING:
        return None
    return (
        f"Do not rely on this model: the mean accuracy of its classes is {percent(balanced)}, and "
        f"guessing gives {percent(guessing)}. Check the labels and the class order. A rule on "
        "worst_cell_accuracy would fail such a model."
    )


def _collect(counts: CellCounts, judgement: Judgement) -> list[str]:
    steps = []
    more = judgement.more_images.ravel()
    if more.any():
        neediest = np.argsort(-more, kind="stable")[: min(3, np.count_nonzero(more))].tolist()
        cells = ", ".join(f"{counts.name_cell(cell)} +{more[cell]:,}" for cell in neediest)
        roughly = int(float(f"{more.sum():.2g}"))
        steps.append(
            f"About {counted(roughly, 'more labelled image')} would probably settle it. "
            f"That is in {counted(np.count_nonzero(more), 'cell')}, if the accuracies so far "
            f"hold. Most needed: {cells}."
        )
    if (~judgement.exempt & (counts.n == 0)).any():
        steps.append(
            "Fill the empty cells, which are never cleared. Or exempt in a policy those that "
            "cannot occur, or name fewer attributes in --by."
        )
    return steps


def _mend(finding: Finding, *, from_model: bool) -> str:
    """Point to the remedy for the worst finding. docs/mitigation.md has the evidence for each."""
    retrain = " Or retrain with ifef train --method bwa-adaptive, and check with ifef compare."
    if finding.kind == "class":
        check = f"Check the labels of {finding.class_}, then add training examples of it."
        return check + retrain * from_model
    if not from_model:
        return (
            "Add training rows like those of the first finding. Short of retraining, ifef mitigate "
            "measures whether a post-processor helps."
        )
    if finding.kind == "slice":
        return "Look at the mistakes behind the first finding, and add training images like them."
    if finding.class_ is None:
        return f"Add training images with {group_name(finding.group)}.{retrain}"
    return f"Add training images of {cell_name(finding.class_, finding.group)}.{retrain}"
