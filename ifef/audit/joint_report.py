"""One report on all of an audit's tables, which share the error rates."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from ifef.audit.advice import ACTIONS
from ifef.audit.cells.counts import count_evidence
from ifef.audit.diagnostics.mistakes import MOST_EXAMPLES
from ifef.audit.gate.decision import Decision
from ifef.audit.gate.joint import combine
from ifef.audit.gate.metrics import MetricInputs
from ifef.audit.gate.policy import DEFAULT_POLICY, Policy
from ifef.audit.gate.verdict import judge
from ifef.audit.heads.labels import label_rates
from ifef.audit.heads.result import HeadResult
from ifef.audit.heads.sharing import named, named_remarks, policies
from ifef.audit.report import Report, build_report
from ifef.core.evidence.evidence import Evidence, Tables
from ifef.core.evidence.heads import Head, file_prefix
from ifef.core.evidence.predictions import predicted_classes


def build_joint_report(
    tables: Tables,
    *,
    policy: Policy = DEFAULT_POLICY,
    baseline: Tables | None = None,
    notions: Sequence[str] | None = None,
) -> Report:
    """Return the report of the table that decides, with the verdict and the remarks of them all."""
    if "" in tables:
        return build_report(
            tables[""], policy=policy, baseline=(baseline or {}).get(""), notions=notions
        )
    reports: dict[str, Report] = {}
    for name, own in policies(tables, policy).items():
        report = build_report(
            _as_counted(tables[name]),
            policy=own,
            baseline=_as_counted(baseline[name]) if baseline else None,
            notions=notions,
            share=1 / len(tables),
        )
        result = _head_result(tables[name], own, place=len(reports))
        left_out = report.samples.left_out + _head(tables[name]).unlabelled
        reports[name] = replace(
            report, head=result, samples=replace(report.samples, left_out=left_out)
        )
    decisions = {name: report.decision for name, report in reports.items()}
    decision, lead = combine(decisions), _leading(decisions, tables)
    first = reports[lead]
    first = replace(first, head=first.head and replace(first.head, page="report.html"))
    brief, steps = first.brief, first.next_steps
    if sum(each.verdict != "pass" for each in decisions.values()) > 1:
        # The step settles or mends one of them, and the others still stand in the way.
        brief = replace(brief, next_step=f"For {lead}: {brief.next_step}")
        steps = (named(steps[0], f"For {lead}"), *steps[1:])
    most = MOST_EXAMPLES // len(tables)
    return replace(
        first,
        verdict=decision.verdict,
        decision=decision,
        next_steps=steps,
        brief=replace(brief, action=ACTIONS[decision.verdict], reason=decision.reason),
        warnings=named_remarks({name: each.warnings for name, each in reports.items()}),
        notes=named_remarks({name: each.notes for name, each in reports.items()}),
        heads=tuple(
            first if name == lead else replace(each, examples=each.examples[: max(most, 100)])
            for name, each in reports.items()
        ),
    )


def table_to_explain(tables: Tables, policy: Policy) -> str:
    """Return the table that will most likely decide, by the rules that need nothing more."""
    if len(tables) == 1:
        return next(iter(tables))
    decisions = {}
    for name, own in policies(tables, policy).items():
        rules = tuple(rule for rule in own.rules if rule.metric not in own.needs("baseline"))
        evidence = own.at_threshold(tables[name])
        facts = MetricInputs(evidence, count_evidence(evidence))
        judged = judge(facts, replace(own, rules=rules), plan=False, share=1 / len(tables))
        decisions[name] = judged.decision
    return _leading(decisions, tables)


def _leading(decisions: Mapping[str, Decision], tables: Tables) -> str:
    """After a pass no head decides, and the report is of the one that was explained."""
    explained = (name for name, table in tables.items() if table.explanations is not None)
    return combine(decisions).head or next(explained, next(iter(tables)))


def _head(evidence: Evidence) -> Head:
    assert evidence.head is not None
    return evidence.head


def _as_counted(evidence: Evidence) -> Evidence:
    """The scores are for the exact class, and say nothing of being within one."""
    if not _head(evidence).within_one:
        return evidence
    return replace(evidence, predictions=replace(evidence.predictions, probabilities=None))


def _head_result(evidence: Evidence, policy: Policy, *, place: int) -> HeadResult:
    head, table, exactly_right, label = _head(evidence), evidence.predictions, None, None
    if head.within_one and table.probabilities is not None:
        exactly_right = int((predicted_classes(table.probabilities) == table.y_true).sum())
    if head.threshold is not None:
        label = label_rates(policy.at_threshold(evidence), policy.threshold or head.threshold)
    return HeadResult(
        name=head.name,
        output=evidence.model_spec.output if evidence.model_spec else None,
        page=file_prefix(place, head.name) + "report.html",
        exactly_right=exactly_right,
        label=label,
    )
