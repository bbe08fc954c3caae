"""Fit a post-processor on some rows of an audit, and report what it does to the others."""

import math
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from ifef.audit.cells.groups import group_rows
from ifef.audit.notions.families import Family
from ifef.core.arrays import Bools
from ifef.core.errors import InputError
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import Predictions
from ifef.core.formatting import counted
from ifef.core.storage.folders import Content, write_folder
from ifef.core.storage.records import to_json
from ifef.mitigation.constraints import CONSTRAINTS, DEFAULT_CONSTRAINT
from ifef.mitigation.evaluation import measure_effects, measure_objective
from ifef.mitigation.grouping import Attribute
from ifef.mitigation.methods.randomised import Flipping, can_flip
from ifef.mitigation.methods.registry import METHODS, MitigationMethod
from ifef.mitigation.postprocessor import PostProcessor, check_size, left_alone, rows_of
from ifef.mitigation.problem import Problem, one_thread
from ifef.mitigation.result import Mitigation, Patch, conclude
from ifef.report.html.mitigation import render_mitigation_page
from ifef.workflows.arguments import as_names, choose, refuse_flags
from ifef.workflows.mitigate.model import (
    MODEL,
    PAGE,
    RESULT,
    AuditedModel,
    check_out,
    load_classifier_audit,
)
from ifef.workflows.mitigate.rows import divide_rows

POSTPROCESSOR = "postprocessor.json"
_LEAST_ROWS = 30
_ADD_SCORES = "Add p_<class> columns or a binary score"


def mitigate_audit(
    audit: str | Path,
    *,
    method: str,
    out: str | Path | None = None,
    fit_on: str | Path | None = None,
    by: str | Sequence[str] | None = None,
    constraint: str | None = None,
    tolerance: float | None = None,
    head: str | None = None,
    model: str | Path | None = None,
    data: str | Path | None = None,
    provider: str | None = None,
    cache: bool = True,
    seed: int = 0,
) -> Mitigation:
    """Fit a post-processor on half of an audit, or on the audit ``fit_on``, and test the rest.

    Each argument is the ``ifef mitigate`` flag of its name. Nothing is written without ``out``.
    """
    name = choose(method, ["refit", *METHODS], kind="method")
    if name == "refit":
        raise InputError("refit is no post-processor.", "Call ifef.refit_model.")
    return fit_postprocessor(
        AuditedModel(load_classifier_audit(audit, head), model, data, cache, provider),
        name,
        out=out,
        fit_on=None if fit_on is None else load_classifier_audit(fit_on, head),
        by=by,
        constraint=constraint,
        tolerance=tolerance,
        seed=seed,
    )


def fit_postprocessor(
    audited: AuditedModel,
    name: str,
    *,
    out: str | Path | None = None,
    fit_on: Evidence | None = None,
    by: str | Sequence[str] | None = None,
    constraint: str | None = None,
    tolerance: float | None = None,
    seed: int = 0,
) -> Mitigation:
    """Do the work of ``mitigate_audit`` on audits that are open."""
    evidence, spec = audited.evidence, METHODS[name]
    constraint, tolerance = _settle(name, constraint, tolerance)
    if out is not None:
        names = [POSTPROCESSOR, PAGE, RESULT, *([MODEL] if spec.needs_embeddings else [])]
        check_out(Path(out), names, inputs=[audited.model or evidence.run.model])
    by = evidence.by if by is None else as_names(by)
    if not by:
        raise InputError(
            "With no attributes there are no groups to even out.", "Name some in --by."
        )
    _check_usable(name, evidence, by)
    sides = divide_rows(audited, by, fit_on=fit_on, embeddings=spec.needs_embeddings, seed=seed)
    pose = partial(_problem, spec, sides.attributes, constraint, tolerance)
    first, _ = pose(sides.fitted, purpose="fit on")
    second, known = pose(sides.fresh, purpose="report on")
    related = None if sides.clusters is None else sides.clusters[known]
    rng = np.random.default_rng(seed)
    with one_thread():
        correction = spec.fit(first, rng)
        objective = measure_objective(spec, correction, first, second, clusters=related, rng=rng)
    processor = PostProcessor(
        method=name,
        classes=evidence.predictions.classes,
        attributes=() if spec.needs_embeddings else sides.attributes,
        attribute_settings={} if spec.needs_embeddings else evidence.run.attribute_settings,
        model_sha256=evidence.run.model_sha256,
        correction=correction,
        first_index=(fit_on or evidence).run.first_index,
        score_column=(fit_on or evidence).run.score_column,
        score_meaning=(fit_on or evidence).run.score_meaning,
    )
    outputs, usable = processor.outputs(sides.fresh)
    effects = measure_effects(
        sides.binned, by, outputs, usable, randomised=spec.randomised, clusters=sides.clusters
    )

    files: dict[str, Content] = {POSTPROCESSOR: processor.to_json()}
    notes, warnings = list(sides.notes), [*left_alone(usable), *_doubts(spec, first, second)]
    patch: Patch | None = None
    if not spec.needs_embeddings:
        notes.append("It needs each row's attributes, so it cannot be made part of the model.")
    elif out is not None and evidence.run.model is not None:
        try:
            files[MODEL], patch = audited.patch(processor, sides.fitted, seed)
        except InputError as error:
            warnings.append(f"No patched model was written. {error.cause} {error.remedy}".strip())
    result = Mitigation(
        method=name,
        title=spec.title,
        conclusion=conclude(objective, effects),
        attributes=tuple(by),
        constraint=constraint,
        tolerance=tolerance,
        randomised=spec.randomised,
        rows_fitted=len(first.rows),
        rows_reported=len(sides.fresh),
        objective=objective,
        effects=effects,
        patch=patch,
        files=() if out is None else tuple(str(Path(out, each)) for each in (*files, PAGE, RESULT)),
        notes=tuple(notes),
        warnings=tuple(warnings),
        seed=seed,
    )
    if out is not None:
        page = render_mitigation_page(result)
        write_folder(Path(out), {**files, PAGE: page, RESULT: to_json(result)})
    return result


def _settle(
    name: str, constraint: str | None, tolerance: float | None
) -> tuple[str | None, float | None]:
    """Return the constraint and the tolerance, refusing those that the method would ignore."""
    spec, because = METHODS[name], f"to --method {name}"
    if spec.randomised:
        constraint = choose(constraint or DEFAULT_CONSTRAINT, list(CONSTRAINTS), kind="constraint")
    else:
        refuse_flags({"--constraint": constraint}, because=because)
    if spec.tolerance is None:
        refuse_flags({"--tolerance": tolerance}, because=because)
    elif tolerance is not None and not 0 <= tolerance <= 10:
        raise InputError(
            f"--tolerance is {tolerance}.",
            f"Give a number from 0 to 10; the default is {spec.tolerance}.",
        )
    return constraint, spec.tolerance if tolerance is None else tolerance


def _check_usable(name: str, evidence: Evidence, by: Sequence[str]) -> None:
    """Refuse a method that this audit cannot have, and advise only those that it can."""
    table = evidence.predictions
    classes, groups = len(table.classes), math.prod(group_rows(table, by).shape)

    def obstacle(spec: MitigationMethod) -> tuple[str, str] | None:
        if spec.needs_probabilities and table.probabilities is None:
            return "needs probabilities, and the table has none", _ADD_SCORES
        if spec.needs_embeddings and table.embeddings is None and evidence.run.model is None:
            remedy = "Audit the model with --embeddings, or add a column of lists named embedding"
            return "needs embeddings, and the table has none", remedy
        if spec.kind is Flipping and not can_flip(classes, groups):
            fewer = "Name fewer attributes in --by" if can_flip(classes, 2) else "Merge classes"
            return f"cannot hold the chances of {classes:,} classes in {groups:,} groups", fewer
        return None

    if found := obstacle(METHODS[name]):
        others = [other for other, spec in METHODS.items() if obstacle(spec) is None]
        others = ["refit", *others] if evidence.run.model else others
        otherwise = f", or use --method {' or '.join(others[:2])}." if others else "."
        if not others and found[1] != _ADD_SCORES and table.probabilities is None:
            otherwise = ", or add p_<class> columns. No method takes this table as it is."
        raise InputError(f"{METHODS[name].title} {found[0]}.", found[1] + otherwise)
    check_size(table)


def _problem(
    spec: MitigationMethod,
    attributes: tuple[Attribute, ...],
    constraint: str | None,
    tolerance: float | None,
    table: Predictions,
    *,
    purpose: str,
) -> tuple[Problem, Bools]:
    rows, usable = rows_of(table, spec, attributes)
    if len(rows) < _LEAST_ROWS:
        raise InputError(
            f"There are only {counted(len(rows), 'usable row')} to {purpose}, and at least "
            f"{_LEAST_ROWS} are needed.",
            "Audit more labelled rows.",
        )
    names, levels = tuple(a.name for a in attributes), tuple(a.levels for a in attributes)
    problem = Problem(
        rows=rows,
        y_true=table.y_true[usable],
        family=Family(spec.family, names, levels, everyone=True),
        constraint=constraint or DEFAULT_CONSTRAINT,
        tolerance=tolerance or 0.0,
    )
    return problem, usable


def _doubts(spec: MitigationMethod, fitted: Problem, fresh: Problem) -> list[str]:
    doubts = []
    rows = fresh.rows
    top = rows.probabilities[np.arange(len(rows)), rows.y_pred] >= rows.probabilities.max(axis=1)
    if spec.needs_probabilities and not top.all():
        doubts.append(
            f"In {counted(int(np.count_nonzero(~top)), 'row')} the audit's prediction is not the "
            "likeliest class. This method starts from the probabilities, and drops that threshold."
        )
    if unseen := len(np.setdiff1d(fresh.y_true, fitted.y_true)):
        doubts.append(
            f"The rows fitted on have no example of {counted(unseen, 'class', 'classes')}."
        )
    sizes = np.bincount(fitted.cells)
    least = sizes[sizes > 0].min()
    if spec.randomised and fitted.constraint != "parity" and least < _LEAST_ROWS:
        doubts.append(
            f"The smallest cell has {counted(int(least), 'row')} to fit on, so the rule partly "
            "evens out noise. Name fewer attributes in --by, or fit on more rows."
        )
    return doubts
