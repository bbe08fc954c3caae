"""The result of an audit: every number and sentence that a renderer shows."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ifef.audit.advice import Brief, ToCollect, brief, gate_finding, next_steps, to_collect
from ifef.audit.causes.remedies import in_folder
from ifef.audit.causes.result import Diagnosis
from ifef.audit.causes.weighing import diagnose
from ifef.audit.cells.counts import count_evidence
from ifef.audit.cells.gaps import Gap
from ifef.audit.cells.null_gaps import measure_gaps
from ifef.audit.cells.rates import (
    Cell,
    ClassRates,
    GroupRates,
    Overall,
    ViewRates,
    cell_rates,
    class_rates,
    group_rates,
    overall_rates,
    view_rates,
)
from ifef.audit.cells.views import count_views
from ifef.audit.compare.comparison import Comparison, compare_paired
from ifef.audit.compare.paired import Paired
from ifef.audit.conditions.stress import Stress, summarise_stress
from ifef.audit.detection.summary import DetectionSummary, summarise_detections
from ifef.audit.diagnostics.calibration import Reliability, reliability
from ifef.audit.diagnostics.confounding import Correlation, confounding, share_against_accuracy
from ifef.audit.diagnostics.coverage import Coverage, measure_coverage
from ifef.audit.diagnostics.curves import AccuracyCurve, accuracy_curves
from ifef.audit.diagnostics.mistakes import (
    Confusion,
    Example,
    confusion,
    describe_rows,
)
from ifef.audit.diagnostics.remarks import cluster_notes, degenerate_warnings
from ifef.audit.examples import example_rows
from ifef.audit.explanations.findings import explanation_findings
from ifef.audit.explanations.result import Explanations
from ifef.audit.explanations.summary import summarise
from ifef.audit.findings.finding import Finding
from ifef.audit.findings.weaknesses import find_weaknesses, ranked
from ifef.audit.gate.metrics import MetricInputs
from ifef.audit.gate.policy import DEFAULT_POLICY, Policy
from ifef.audit.gate.verdict import Decision, Verdict, judge
from ifef.audit.heads.result import HeadResult
from ifef.audit.notions.measure import measure_notions
from ifef.audit.notions.notion import Notion
from ifef.audit.search.discovery import find_slices
from ifef.audit.search.slices import Found, Search, Slice, slice_findings
from ifef.core.evidence.conditions import Tagging
from ifef.core.evidence.evidence import Evidence, Run, Skipped
from ifef.core.storage.records import to_plain
from ifef.stats.intervals import ALPHA

REPORT_FORMAT = 1


@dataclass(frozen=True, kw_only=True)
class Samples:
    """Where every row went."""

    audited: int
    skipped: tuple[Skipped, ...]
    skipped_by_class: dict[str, int]
    left_out: int
    """Rows set aside on purpose, such as training images. ``evidence.json`` lists them."""

    @classmethod
    def of(cls, evidence: Evidence) -> "Samples":
        """Count an audit's rows."""
        by_class = Counter(each.class_ for each in evidence.skipped if each.class_ is not None)
        return cls(
            audited=len(evidence.predictions),
            skipped=evidence.skipped,
            skipped_by_class=dict(by_class.most_common()),
            left_out=len(evidence.left_out),
        )


@dataclass(frozen=True, kw_only=True)
class Report:
    """An audit's result. ``report.json`` holds the same fields."""

    format: int = REPORT_FORMAT
    verdict: Verdict
    brief: Brief
    decision: Decision
    findings: tuple[Finding, ...]
    """Proven weaknesses, the surest loss first, and then what explains them."""
    causes: tuple[Diagnosis, ...]
    """For each weakness, what the evidence says of each possible cause."""
    next_steps: tuple[str, ...]
    commands: tuple[str | None, ...]
    """The command for each of those steps, if it has one."""
    to_collect: tuple[ToCollect, ...]
    """The images that would probably settle an undecided gate, the cheapest cell first."""
    warnings: tuple[str, ...]
    notes: tuple[str, ...]
    classes: tuple[str, ...]
    not_audited: tuple[str, ...]
    """The classes that the data lacks."""
    attributes: tuple[str, ...]
    samples: Samples
    overall: Overall
    gaps: dict[str, Gap]
    groups: tuple[GroupRates, ...]
    per_class: tuple[ClassRates, ...]
    cells: tuple[Cell, ...]
    """A full grid: for each entry of ``per_class`` in turn, one cell for each of ``groups``."""
    views: tuple[ViewRates, ...]
    """Each attribute alone and each pair. The full cross is ``groups``, ``cells`` and ``gaps``."""
    confusion: Confusion
    share_against_accuracy: Correlation
    examples: tuple[Example, ...]
    """Up to 2,000 mistakes. Those who are affected come first, and then the cells take turns."""
    explanations: Explanations
    notions: dict[str, Notion]
    slices: tuple[Slice, ...]
    search: Search
    curves: tuple[AccuracyCurve, ...]
    calibration: Reliability | None
    coverage: Coverage
    baseline: Comparison | None
    """The paired changes from the baseline audit, where one was given."""
    detection: DetectionSummary | None = None
    """For a detector: why objects were not found, false alarms and AP50."""
    run: Run
    taggers: tuple[Tagging, ...] = ()
    """The attributes that are model-labelled."""
    stress: Stress | None = None
    head: HeadResult | None = None
    """In an audit of several heads or labels, the one that the fields above describe."""
    heads: tuple["Report", ...] = ()
    """Each head's own report. ``verdict``, ``decision`` and the remarks then cover them all."""

    def to_dict(self) -> dict[str, Any]:
        """Return the content of ``report.json``."""
        plain: dict[str, Any] = to_plain(self)
        return plain

    def at(self, folder: object) -> "Report":
        """Return the report with its commands ready to run on the audit in ``folder``."""

        def filled(each: Diagnosis) -> Diagnosis:
            causes = (replace(x, command=in_folder(x.command, folder)) for x in each.causes)
            return replace(each, causes=tuple(causes))

        return replace(
            self,
            brief=replace(self.brief, command=in_folder(self.brief.command, folder)),
            causes=tuple(map(filled, self.causes)),
            commands=tuple(in_folder(each, folder) for each in self.commands),
            heads=tuple(each.at(folder) for each in self.heads),
        )


def build_report(
    evidence: Evidence,
    *,
    policy: Policy = DEFAULT_POLICY,
    baseline: Evidence | None = None,
    notions: Sequence[str] | None = None,
    search: bool = True,
    share: float = 1.0,
) -> Report:
    """Compute an audit's result. ``notions`` replaces the default ones.

    With a ``baseline``, a policy that has no regression rule gets the default ones. ``share`` is
    the part of the error rates that this table may spend, where several make one verdict.
    """
    evidence = policy.at_threshold(evidence)
    if baseline is not None and baseline.predictions.probabilities is not None:
        baseline = policy.at_threshold(baseline)
    predictions, by, seed = evidence.predictions, evidence.by, evidence.run.seed
    paired = None if baseline is None else Paired.of(baseline, evidence)
    counts = paired.counts if paired else count_evidence(evidence)
    clusters, design_effect = counts.clustering.clusters, counts.clustering.overall()
    alpha = share * ALPHA
    searched, slices = Found(Search())
    if search:
        searched, slices = find_slices(
            predictions,
            by,
            seed=seed,
            cluster=clusters,
            alpha=alpha,
            conditions=evidence.conditions,
        )
    judgement = judge(
        MetricInputs(evidence, counts, paired, slices),
        policy if paired is None else policy.against_baseline(),
        share=share,
    )
    explanations = summarise(evidence)
    weaknesses = find_weaknesses(counts, alpha=alpha)
    weaknesses += gate_finding(judgement.decision, known=weaknesses)
    weaknesses += slice_findings(slices, known=weaknesses)
    findings = ranked(weaknesses, first=judgement.decision.affected)
    findings += explanation_findings(
        explanations, noun="object" if evidence.detections else "photo"
    )
    causes = diagnose(evidence, counts, findings, slices, explanations)
    steps = next_steps(evidence, counts, judgement, findings, causes)
    opening = brief(judgement.decision, findings, causes, steps[0])
    rows = example_rows(predictions, counts, opening.affected, slices, causes)
    held = set(counts.classes)
    return Report(
        verdict=judgement.decision.verdict,
        decision=judgement.decision,
        brief=opening,
        findings=tuple(findings),
        causes=causes,
        next_steps=tuple(step.text for step in steps),
        commands=tuple(step.command for step in steps),
        to_collect=to_collect(counts, judgement),
        warnings=(
            *evidence.warnings,
            *(paired.pairing.warnings if paired else ()),
            *degenerate_warnings(evidence, counts),
            *confounding(predictions, by, evidence.cluster),
        ),
        notes=(*evidence.notes, *cluster_notes(evidence, counts)),
        classes=predictions.classes,
        not_audited=tuple(name for name in predictions.classes if name not in held),
        attributes=by,
        samples=Samples.of(evidence),
        overall=overall_rates(predictions, counts),
        gaps=measure_gaps(counts, np.random.default_rng(seed)),
        groups=group_rates(predictions, counts),
        per_class=class_rates(predictions, counts),
        cells=cell_rates(counts, exempt=judgement.exempt, more_images=judgement.more_images),
        views=tuple(view_rates(predictions, view) for view in count_views(counts)[:-1]),
        confusion=confusion(predictions),
        share_against_accuracy=share_against_accuracy(counts),
        examples=tuple(describe_rows(evidence, counts, rows)),
        explanations=explanations,
        notions=measure_notions(predictions, by, names=notions, seed=seed, cluster=clusters),
        slices=slices,
        search=searched,
        curves=accuracy_curves(predictions, design_effect=design_effect),
        calibration=reliability(predictions, by, design_effect=design_effect),
        coverage=measure_coverage(predictions, by),
        baseline=compare_paired(paired, baseline, evidence) if paired and baseline else None,
        detection=summarise_detections(evidence),
        run=evidence.run,
        taggers=evidence.conditions.taggings,
        stress=summarise_stress(evidence, counts, alpha=alpha),
    )
