"""One verdict on the changes from one audit's tables to another's."""

from dataclasses import dataclass

import numpy as np

from ifef.audit.compare.paired import Paired
from ifef.audit.gate.decision import Decision
from ifef.audit.gate.joint import combine
from ifef.audit.gate.metrics import MetricInputs
from ifef.audit.gate.policy import Policy
from ifef.audit.gate.verdict import judge
from ifef.audit.heads.sharing import check_paired, policies
from ifef.core.evidence.evidence import Evidence, Tables


@dataclass(frozen=True, eq=False)
class JudgedChange:
    """The verdict on every table, and the one table to show."""

    decision: Decision
    head: str | None
    """That which decides or, after a pass, changed most. None for a model of one table."""
    before: Evidence
    after: Evidence
    paired: Paired


def judge_changes(earlier: Tables, later: Tables, policy: Policy) -> JudgedChange:
    """Pair each table with its earlier self, and judge them with one error rate."""
    check_paired(earlier, later)
    pairs, decisions = {}, {}
    for name, own in policies(later, policy).items():
        before, after = own.at_threshold(earlier[name]), own.at_threshold(later[name])
        paired = Paired.of(before, after)
        facts = MetricInputs(after, paired.counts, paired)
        judged = judge(facts, own.against_baseline(), plan=False, share=1 / len(later))
        pairs[name], decisions[name] = (before, after, paired), judged.decision
    if "" in later:
        return JudgedChange(decisions[""], None, *pairs[""])
    decision = combine(decisions)
    head = decision.head or max(pairs, key=lambda name: _flips(*pairs[name]))
    return JudgedChange(decision, head, *pairs[head])


def _flips(before: Evidence, after: Evidence, paired: Paired) -> int:
    old, new = before.predictions.correct, after.predictions.correct
    return int(np.count_nonzero(old[paired.pairing.earlier_rows] != new[paired.pairing.rows]))
