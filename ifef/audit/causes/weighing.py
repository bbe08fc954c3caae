"""Weighing every cause of every finding, and choosing which leads."""

from collections.abc import Sequence
from dataclasses import replace

from ifef.audit.causes.attributes import OtherColumns, weigh_attributes
from ifef.audit.causes.case import Case
from ifef.audit.causes.condition import weigh_condition
from ifef.audit.causes.remedies import with_remedy
from ifef.audit.causes.result import TITLES, Cause, Diagnosis
from ifef.audit.causes.scores import weigh_labels, weigh_operating_point
from ifef.audit.causes.training import weigh_training
from ifef.audit.cells.counts import CellCounts
from ifef.audit.explanations.result import Explanations
from ifef.audit.findings.finding import Finding
from ifef.audit.search.slices import Slice
from ifef.core.evidence.evidence import Evidence

_SYMPTOMS = ("operating_point", "labels")
"""Any other cause can shift the model's scores, or make it sure of its mistakes."""
_ORDER = ("supported", "undecided", "ruled out")


def diagnose(
    evidence: Evidence,
    counts: CellCounts,
    findings: Sequence[Finding],
    slices: tuple[Slice, ...],
    explanations: Explanations,
) -> tuple[Diagnosis, ...]:
    """Return the causes of each weakness, in the order of the findings."""
    others, found = OtherColumns(evidence), []
    for place, finding in enumerate(findings):
        if finding.kind != "explanation" and (case := Case.of(finding, evidence, counts, slices)):
            causes = [
                *weigh_training(case),
                weigh_condition(case, explanations),
                weigh_attributes(case, others),
                weigh_operating_point(case),
                weigh_labels(case),
            ]
            ranked = tuple(with_remedy(cause, case) for cause in _ranked(causes))
            found.append(Diagnosis(finding=place, about=case.about, causes=ranked))
    return tuple(found)


def _ranked(causes: Sequence[Cause]) -> list[Cause]:
    """Order causes that come as ``TITLES`` lists them, and claim no symptom of the leading one."""
    lead = next((cause for cause in causes if cause.status == "supported"), None)

    def settled(cause: Cause) -> Cause:
        if lead in (None, cause) or cause.status != "supported" or cause.name not in _SYMPTOMS:
            return cause
        assert lead is not None
        text = f"{cause.text} But {TITLES[lead.name].lower()} can have the same effect."
        return replace(cause, status="undecided", text=text)

    return sorted(map(settled, causes), key=lambda x: (_ORDER.index(x.status), not x.weighed))
