"""Measuring everything that explains an audit, in one pass over a sample of its images."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from ifef.audit.explanations.attention import REGION_SOURCES
from ifef.core.errors import InputError
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.measurements import Measurements
from ifef.core.formatting import counted
from ifef.core.progress import track
from ifef.core.storage.cache import cache_key, open_cache
from ifef.core.storage.digests import source_digest
from ifef.workflows.explain.attributions import Attributor, has_shap
from ifef.workflows.explain.counterfactuals import edit_stages
from ifef.workflows.explain.maps import Mapper
from ifef.workflows.explain.photos import AuditImages, explainer_of
from ifef.workflows.explain.plan import Plan, make_plan
from ifef.workflows.explain.results import Results
from ifef.workflows.explain.stage import Arrays, Stage
from ifef.workflows.scoring import ModelOnDataset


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
    results = Results({"per_cell": per_cell, "seed": seed, "feature_tensor": feature_tensor})
    with results.attempt("Explaining"), open_cache(subject.options.run.cache) as cache:
        album = AuditImages(subject, evidence)
        plan = make_plan(evidence, per_cell=per_cell, seed=seed)
        results.settings["n"] = len(plan.sample)
        key = _key(album, plan, results.settings)
        if stored := cache.get([key]).get(key):
            return Measurements.from_bytes(stored, source="The cached explanation")
        _measure(album, plan, results)
        if not results.problems:
            cache.put({key: results.measurements().to_bytes()})
    return results.measurements()


def _key(album: AuditImages, plan: Plan, settings: dict[str, Any]) -> bytes:
    table, options = album.evidence.predictions, album.subject.options
    used = np.union1d(plan.sample, plan.matched)
    rows = table.take(used)
    images = (rows.digests, rows.y_true, rows.y_pred, album.regions_key(used).hex())
    canny = options.attribute_settings.canny
    code = (source_digest(), has_shap())
    return cache_key("explain", code, album.model_key(), settings, plan, images, canny)


def _measure(album: AuditImages, plan: Plan, results: Results) -> None:
    stages: list[Stage] = []
    mapper = attributor = None
    total = len(plan.sample) + len(plan.only_matched)
    with track("Explaining", total) as advance, ThreadPoolExecutor(1) as background:
        # Building the gradient graph takes one core, so the rows that do not need it go first.
        opening = background.submit(explainer_of, album.subject, results.settings["feature_tensor"])
        with results.attempt("A counterfactual"):
            stages += edit_stages(album, plan)
        results.run(album, plan.only_matched, stages, advance)
        with results.attempt("Saliency"):
            explainer = opening.result()
            results.settings |= {
                "saliency_method": explainer.method,
                "saliency_note": explainer.method_note,
                "overlay_method": explainer.overlay_method,
            }
            if explainer.gradients is None:
                results.notes.append(explainer.method_note)
            mapper = Mapper(explainer, plan, album.evidence.predictions.y_pred)
            stages += mapper.stages()
            with results.attempt("SHAP"):
                if explainer.head is None:
                    raise InputError(explainer.head_problem)
                attributor = Attributor(album, mapper, explainer.head)
                stages.append(attributor.stage())
        results.run(album, plan.sample, stages, advance)
    if attributor and (features := results.parts.pop("shap", None)):
        with results.attempt("SHAP"):
            part, method, notes = attributor.finish(features, results.settings["per_cell"])
            results.parts["shap"] = part
            results.settings |= {"shap_method": method, "shap_tensor": attributor.head.features}
            results.notes += notes
    results.notes += _notes(album, plan, mapper, results.parts.get("saliency", {}))
    if unread := results.unread:
        count = counted(len(unread), "sampled image")
        results.problems["unread"] = f"{count} could not be explained. {unread[min(unread)]}"
    if mapper and mapper.blank and "saliency" not in results.parts:
        results.problems["blank"] = "Every saliency map is zero everywhere, or not finite."


def _notes(
    album: AuditImages, plan: Plan, mapper: Mapper | None, saliency: Arrays
) -> Iterator[str]:
    labels = album.evidence.predictions.y_true
    sampled, present = len(np.unique(labels[plan.sample])), len(np.unique(labels))
    if sampled < present:
        yield f"The sample covers {sampled:,} of the {present:,} classes, drawn at random."
    automatic = int(
        np.sum(saliency.get("source", np.zeros(0)) == REGION_SOURCES.index("automatic"))
    )
    if automatic:
        yield (
            f"The objects of {counted(automatic, 'image')} were found automatically, which is "
            "rough. Boxes or masks in metadata.csv make the figures on backgrounds trustworthy."
        )
    if mapper and mapper.blank and saliency:
        yield f"The saliency of {counted(len(mapper.blank), 'image')} is blank, and is left out."
    if mapper and mapper.disputed:
        yield (
            "Saliency and SHAP come from the model without its rounding, which predicts another "
            f"class for {len(mapper.disputed):,} of {counted(len(plan.scored), 'image')}."
        )
