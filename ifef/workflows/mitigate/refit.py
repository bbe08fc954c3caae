"""Give an audited model a new head, and judge that on photos that it never saw."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ifef.audit.cells.counts import count_evidence
from ifef.audit.cells.groups import cell_name, group_rows
from ifef.audit.compare.comparison import compare, in_turns
from ifef.audit.gate.metrics import MetricInputs
from ifef.audit.gate.policy import Policy
from ifef.audit.gate.verdict import Decision, judge
from ifef.core.arrays import Floats
from ifef.core.errors import InputError, unknown_name
from ifef.core.evidence.conditions import NO_CONDITIONS
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import Predictions
from ifef.core.formatting import counted, percent
from ifef.core.remarks import Remark
from ifef.core.storage.folders import Content, write_folder
from ifef.core.storage.records import to_json
from ifef.data.names import NameIndex
from ifef.inference.runners.classifier import Classifier
from ifef.inference.timing.speed import measure_speeds, record_speed
from ifef.mitigation.grouping import UNSEEN, Attribute, groups_of
from ifef.mitigation.refit.crossfit import CrossFit, cross_fit
from ifef.mitigation.refit.pressure import TARGETS
from ifef.mitigation.refit.result import Cost, Refit, conclude, losers_of
from ifef.report.html.mitigation import render_refit_page
from ifef.workflows.arguments import as_names, refuse_flags
from ifef.workflows.criteria import Criteria
from ifef.workflows.explain import take_pictures
from ifef.workflows.mitigate import photos
from ifef.workflows.mitigate.backbones import open_features
from ifef.workflows.mitigate.export import export_model, weights_csv
from ifef.workflows.mitigate.model import (
    MODEL,
    PAGE,
    RESULT,
    AuditedModel,
    check_out,
    load_classifier_audit,
)
from ifef.workflows.mitigate.next_steps import audit_command, next_steps
from ifef.workflows.provenance import command_line

_WEIGHTS = "sample_weights.csv"
_TIMING_S = 0.15


def refit_model(
    audit: str | Path,
    *,
    out: str | Path | None = None,
    train: str | Path | None = None,
    train_labels: str | Path | None = None,
    backbone: str | Path | None = None,
    preprocess: str | Path | None = None,
    target: str = "balanced",
    head: str | None = None,
    by: str | Sequence[str] | None = None,
    policy: str | Path | None = None,
    model: str | Path | None = None,
    data: str | Path | None = None,
    provider: str | None = None,
    cache: bool = True,
    images: bool = True,
    seed: int = 0,
) -> Refit:
    """Fit a new head on an audited model's features, or on a backbone's, and compare the two.

    Each argument is the ``ifef mitigate`` flag of its name. Nothing is written without ``out``.
    """
    # The audit is the one argument that is no flag.
    again = [word for word in command_line("mitigate", refit_model, locals()) if word != "--audit"]
    if train is None:
        refuse_flags({"--train-labels": train_labels}, because="without --train")
    if backbone is None:
        refuse_flags({"--preprocess": preprocess}, because="without --backbone")
    evidence = load_classifier_audit(audit, head)
    if evidence.run.model is None:
        raise InputError(
            f"{audit} is an audit of a table, so there is no model to refit.",
            "Audit the model with --model, or give --method a post-processor such as randomised.",
        )
    by = evidence.by if by is None else as_names(by)
    evidence, table = replace(evidence, by=by, explanations=None), evidence.predictions
    criteria = Criteria.load(policy, None)
    criteria.check(by)
    attributes = [Attribute.of(table, name) for name in by]
    target, aim = _aim(target, table, attributes)
    if out is not None:
        inputs = [model or evidence.run.model, backbone, train_labels]
        check_out(Path(out), [MODEL, _WEIGHTS, PAGE, RESULT], inputs=inputs)
    audited = AuditedModel(evidence, model, data, cache, provider)
    subject = audited.open()
    dataset = photos.audited_photos(subject, table)
    training = None if train is None else photos.open_training(audited, by, train, train_labels)
    photos.check_enough(evidence, None if training is None else training.dataset)

    with tempfile.TemporaryDirectory(prefix="ifef-") as scratch:
        runner = open_features(subject, backbone, preprocess, Path(scratch))
        parts = [photos.read_audited(runner, subject, dataset, table)]
        notes, warnings = list(runner.notes), list[str]()
        if training is not None:
            more, more_notes, warnings = photos.read_training(runner, training, table, by)
            parts.append(more)
            notes += more_notes
            warnings += _new_levels(more, attributes)
        old = None if backbone else _old_probabilities(subject.classifier, table)
        rows = photos.fitting_rows(evidence, parts, attributes, old)
        fitted = cross_fit(rows, target=aim, seed=seed)
        path = Path(scratch, MODEL)
        new, patch = export_model(path, runner, subject.classifier, fitted.fit.head, parts, seed)
        speeds = measure_speeds([subject.classifier, new], seconds=_TIMING_S)
        content = path.read_bytes()

    unseen = fitted.probabilities
    refitted = replace(table, y_pred=unseen.argmax(axis=1), probabilities=unseen, embeddings=None)
    run = replace(evidence.run, model=str(Path(out or "", MODEL)), model_sha256=new.model.sha256)
    before = record_speed(evidence, speeds[0])
    # A stress test was of the audited model, and says nothing of the new one.
    after = replace(evidence, predictions=refitted, run=run, conditions=NO_CONDITIONS)
    after = record_speed(after, speeds[1])
    comparison = compare(before, after)
    outcome, conclusion = conclude(comparison)
    decision, fit = _decide(after, criteria.policy), fitted.fit
    files: dict[str, Content] = {MODEL: content, _WEIGHTS: weights_csv(fitted, parts[-1])}
    confirm = audit_command(evidence, str(run.model), policy)
    result = Refit(
        outcome=outcome,
        conclusion=conclusion,
        next_steps=next_steps(outcome, decision, confirm=confirm, again=again),
        comparison=comparison,
        losers=losers_of(comparison),
        decision_before=_decide(before, criteria.policy),
        decision_after=decision,
        target=target,
        pressure=fit.choice.pressure,
        trials=fit.choice.trials,
        least_accuracy=fit.choice.floor,
        old_share=fit.old_share,
        backbone=None if backbone is None else str(backbone),
        features=tuple(each.name for each in runner.extractor.tensors),
        rows_audited=len(table),
        rows_trained=len(rows.y_true) - len(table),
        cost_before=Cost(subject.classifier.model.size_bytes, before.run.latency_ms),
        cost_after=Cost(len(content), after.run.latency_ms),
        patch=patch,
        files=() if out is None else tuple(str(Path(out, each)) for each in (*files, PAGE, RESULT)),
        notes=(*notes, *_choices(fitted)),
        warnings=(*evidence.doubts, *warnings),
        seed=seed,
    )
    if out is not None:
        # An audit that was made with --no-images is of private photos.
        shown = in_turns([comparison]) if images and evidence.pictures else []
        page = render_refit_page(result, take_pictures(subject, evidence, shown, overlays=False))
        write_folder(Path(out), {**files, PAGE: page, RESULT: to_json(result)})
    return result


def _aim(
    target: str, table: Predictions, attributes: Sequence[Attribute]
) -> tuple[str, str | tuple[int, int]]:
    """Return ``--target`` as it is spelt, and as a word or a cell's class and group."""
    groups = group_rows(table, [each.name for each in attributes])
    names, own = groups.names(), groups_of(table, attributes)
    aims: dict[str, str | tuple[int, int]] = {}
    for row in np.unique(groups.cells(table.y_true), return_index=True)[1]:
        name = cell_name(table.classes[table.y_true[row]], names[groups.index[row]])
        aims[name] = int(table.y_true[row]), int(own[row])
    aims = {**dict(zip(TARGETS, TARGETS, strict=True)), **aims}
    place = NameIndex(list(aims)).find("/".join(part.strip() for part in target.split("/")))
    if place is None:
        raise unknown_name("target", target, aims, most=12)
    return list(aims.items())[place]


def _old_probabilities(classifier: Classifier, table: Predictions) -> Floats | None:
    """Return the audited model's probabilities, if the new graph can compute them too."""
    usable = not classifier.output.keys and (table.y_pred >= 0).all()
    return table.probabilities if usable else None


def _new_levels(more: photos.Photos, attributes: Sequence[Attribute]) -> list[str]:
    found = []
    for each in attributes:
        if count := int(np.count_nonzero((each.codes(more.table) == UNSEEN) & more.usable)):
            found.append(
                f"{counted(count, 'photo')} of --train had a value of {each.name} that the audit "
                "lacks, and so formed a group apart."
            )
    return found


def _decide(evidence: Evidence, policy: Policy) -> Decision:
    return judge(MetricInputs(evidence, count_evidence(evidence)), policy, plan=False).decision


def _choices(fitted: CrossFit) -> list[str]:
    notes: list[str] = []
    if share := fitted.fit.old_share:
        notes.append(
            f"The audited model's own scores helped, and make {percent(share)} of the new."
        )
    if fitted.fit.flattered:
        notes.append(
            Remark(
                "The pressure was chosen on the audit's photos alone.",
                "Those of --train are much easier, as if the features were tuned on them.",
            )
        )
    return notes
