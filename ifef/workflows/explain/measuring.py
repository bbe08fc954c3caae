"""Measuring everything that explains an audit, on a sample of its images."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from ifef.audit.explanations.attention import REGION_SOURCES
from ifef.audit.explanations.findings import has_leads
from ifef.audit.explanations.summary import summarise
from ifef.core.arrays import Ints
from ifef.core.errors import InputError
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.measurements import ExplanationLog, Measurements, Part
from ifef.core.formatting import counted
from ifef.core.progress import track
from ifef.core.remarks import Remark
from ifef.core.storage.cache import cache_key, open_cache
from ifef.core.storage.digests import source_digest
from ifef.workflows.explain.attributions import Attributor, has_shap
from ifef.workflows.explain.counterfactuals import LOOKS, Edit, plan_edits
from ifef.workflows.explain.images import AuditImages, explainer_of
from ifef.workflows.explain.maps import Mapper
from ifef.workflows.explain.plan import Plan, make_plan
from ifef.workflows.explain.stages import Failures, Stage, stacked
from ifef.workflows.scoring import ModelOnDataset

_LEAST_FIRST = 120
"""The images that get a map before any are spared one."""


def explain(
    subject: ModelOnDataset,
    evidence: Evidence,
    *,
    per_cell: int = 16,
    seed: int = 0,
    feature_tensor: str | None = None,
) -> Measurements:
    """Measure saliency, SHAP values and counterfactuals on up to ``per_cell`` images a cell.

    Whatever cannot be explained is recorded among the result's problems, and never raised.
    """
    if per_cell < 1:
        raise InputError(
            f"--explain-samples is {per_cell}.", "Give at least 1, or use --no-explain."
        )
    log = ExplanationLog(per_cell=per_cell, seed=seed, feature_tensor=feature_tensor)
    failures = Failures()
    parts: dict[str, Part | None] = {}
    with failures.attempt("Explaining"), open_cache(subject.options.run.cache) as cache:
        audited = AuditImages(subject, evidence)
        plan = make_plan(evidence, per_cell=per_cell, seed=seed)
        log.n = len(plan.sample)
        key = _key(audited, plan, log)
        if stored := cache.get([key]).get(key):
            return Measurements.from_bytes(stored, source="The cached explanation")
        parts = _measure(audited, plan, log, failures)
        if not failures.problems:
            cache.put({key: Measurements.of(log, parts).to_bytes()})
    log.problems = sorted(failures.problems.values())
    return Measurements.of(log, parts)


def _key(audited: AuditImages, plan: Plan, log: ExplanationLog) -> bytes:
    table, options = audited.evidence.predictions, audited.subject.options
    used = np.union1d(plan.sample, plan.matched)
    rows = table.take(used)
    images = (rows.digests, rows.y_true, rows.y_pred, audited.regions_key(used).hex())
    canny = options.attribute_settings.canny
    code = (source_digest(), has_shap())
    model = (audited.model_key().hex(), audited.evidence.head)
    return cache_key("explain", code, model, vars(log), plan, images, canny)


def _measure(
    audited: AuditImages, plan: Plan, log: ExplanationLog, failures: Failures
) -> dict[str, Part | None]:
    edits: list[Edit] = []
    mapper = attributor = None
    first, later = np.split(plan.sample, [max(2 * len(plan.sample) // 5, _LEAST_FIRST)])

    def mapping(rows: Ints) -> list[Stage]:
        return [
            *(mapper.stages(rows) if mapper else ()),
            *([attributor.stage(rows)] if attributor else ()),
        ]

    def run(title: str, stages: list[Stage]) -> None:
        rows = np.array(sorted({row for stage in stages for row in stage.rows}), dtype=np.int64)
        with track(title, len(rows)) as advance:
            failures.run(audited, rows, stages, advance)

    total = len(plan.sample) + len(plan.only_matched)
    with track("Explaining", total) as advance, ThreadPoolExecutor(1) as background:
        # Building the gradient graph takes one core, so the rows that do not need it go first.
        opening = background.submit(explainer_of, audited.subject, log.feature_tensor)
        with failures.attempt("A counterfactual"):
            edits = plan_edits(audited, plan)
        stages: list[Stage] = [edit.first() for edit in edits]
        failures.run(audited, np.r_[plan.only_matched, later], stages, advance)
        with failures.attempt("Saliency"):
            explainer = opening.result()
            log.saliency_method, log.saliency_note = explainer.method, explainer.method_note
            log.overlay_method = explainer.overlay_method
            if explainer.gradients is None:
                log.notes.append(explainer.method_note)
            mapper = Mapper(explainer, plan, audited.evidence.predictions.y_pred)
            with failures.attempt("SHAP"):
                if explainer.head is None:
                    raise InputError(explainer.head_problem)
                attributor = Attributor(audited, mapper, explainer.head)
        failures.run(audited, first, [*stages, *mapping(first)], advance)
    further = []
    if mapper and len(later):
        if _maps_may_prove_more(audited, mapper, attributor, log):
            further = mapping(later)
        else:
            log.notes.append(
                f"Saliency and SHAP values stop at {counted(len(first), 'image')}, since those "
                "show no sign of a finding."
            )
    for look in LOOKS:
        run("Explaining more images", [*(edit.more(*look) for edit in edits), *further])
        further = []
    run("Trying milder edits", [edit.milder() for edit in edits])
    parts: dict[str, Part | None] = {edit.name: edit.part() for edit in edits}
    if mapper:
        parts["saliency"] = stacked(mapper.saliency, plan.sample)
        parts["darkened"] = stacked(mapper.darkened, plan.sample)
        if mapper.blank and not mapper.saliency:
            failures.problems["blank"] = "Every saliency map is zero everywhere, or not finite."
    if attributor:
        with failures.attempt("SHAP"):
            parts["shap"], log.shap_method, notes = attributor.finish(log.per_cell)
            log.shap_tensor = attributor.head.features
            log.notes += notes
    log.notes += _notes(audited, plan, mapper)
    if unread := failures.unread:
        count = counted(len(unread), "sampled image")
        failures.problems["unread"] = f"{count} could not be explained. {unread[min(unread)]}"
    return parts


def _maps_may_prove_more(
    audited: AuditImages, mapper: Mapper, attributor: Attributor | None, log: ExplanationLog
) -> bool:
    """Whether the first maps leave a finding in reach. A gradient costs three runs of the model."""
    if mapper.explainer.gradients is None or (attributor and not attributor.is_exact):
        return True
    parts: dict[str, Part | None] = {"saliency": stacked(mapper.saliency, mapper.plan.sample)}
    parts["shap"] = attributor.finish(log.per_cell)[0] if attributor else None
    return has_leads(summarise(replace(audited.evidence, explanations=Measurements.of(log, parts))))


def _notes(audited: AuditImages, plan: Plan, mapper: Mapper | None) -> Iterator[str]:
    labels = audited.evidence.predictions.y_true
    sampled, present = len(np.unique(labels[plan.sample])), len(np.unique(labels))
    if sampled < present:
        yield f"The sample covers {sampled:,} of the {present:,} classes, drawn at random."
    if mapper is None:
        return
    sources = [REGION_SOURCES[each.source] for each in mapper.saliency.values()]
    if automatic := sources.count("automatic"):
        yield Remark(
            f"In {counted(automatic, 'image')}, the object is taken to be a central box.",
            "Boxes or masks in metadata.csv make the figures on backgrounds trustworthy.",
        )
    if mapper.blank and mapper.saliency:
        yield f"The saliency of {counted(len(mapper.blank), 'image')} is blank, and is left out."
    if mapper.disputed:
        yield (
            "Saliency and SHAP come from the model without its rounding, which predicts another "
            f"class for {len(mapper.disputed):,} of {counted(len(sources), 'image')}."
        )
