"""Opening a multi-label model: a table of two classes for each label."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ifef.core.arrays import Floats, Ints
from ifef.core.errors import InputError
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.evidence import Tables
from ifef.core.evidence.heads import Head
from ifef.core.remarks import Remark
from ifef.data.heads.label_sets import UNKNOWN, labels_to_audit
from ifef.data.heads.thresholds import read_thresholds
from ifef.inference.model.endings import endings
from ifef.workflows.arguments import as_names, choose, refuse_flags
from ifef.workflows.scoring import ModelOnDataset
from ifef.workflows.scoring.collecting import ScoredImages
from ifef.workflows.scoring.opening import OpenModel, assumptions, open_model
from ifef.workflows.tasks.heads.finding import Labelled, find_labels
from ifef.workflows.tasks.heads.label_checks import check_labels, label_warnings
from ifef.workflows.tasks.heads.label_search import settle_recipe
from ifef.workflows.tasks.heads.subject import OpenHead, SeveralHeads, columns_called
from ifef.workflows.tasks.subject import Request, Subject


@dataclass(frozen=True, eq=False, kw_only=True)
class SeveralLabels(SeveralHeads):
    """Its checks rest on how the scores rank the images, since saying no is nearly always right."""

    whole: ModelOnDataset
    """The model with all its outputs, whose classes are its labels."""
    truth: Ints

    def score(self, by: Sequence[str]) -> ScoredImages:
        scored = super().score(by)
        check_labels(self.whole, self.truth[scored.rows], scored.outputs["probabilities"])
        return scored

    def checked(self, tables: Tables) -> Tables:
        return {
            name: replace(each, warnings=(*each.warnings, *label_warnings(each.predictions)))
            for name, each in tables.items()
        }


def open_labels(request: Request, *, after_error: bool = False) -> Subject | None:
    """Open a model as multi-label if the user says so, or if it ends in sigmoids and the data fits.

    Logits may be a softmax's too, so they are tried only ``after_error`` in reading one label.
    """
    options = request.options
    asked = options.multi_label or options.threshold is not None
    found = None
    if asked:
        model = open_model(request.loaded, options, multi_label=True)
        found = find_labels(request, model.classifier, asked=True)
    elif options.class_map is None and not _names_outputs(request):
        # A --head that is no output can only be a label.
        likely = after_error or options.heads is not None
        opened = _if_independent(request, logits_too=likely)
        if opened is None:
            return None
        model, guess = opened, likely and opened.classifier.output.kind == "sigmoids"
        found = find_labels(request, model.classifier, guess=guess)
    if found is None:
        return None
    request.takes("multi_label", "threshold", "heads", kind="a multi-label model")
    refuse_flags({"--class-map": options.class_map}, because="to a multi-label model")
    thresholds = read_thresholds(options.threshold, found.names)
    picked = [name for entry in options.heads or () for name in _names(str(entry), found.names)]
    chosen, warnings = labels_to_audit(
        found.sets.truth, found.names, picked or found.picked, source=found.dataset.location
    )
    dataset = request.checked(found.dataset, heads=[found.names[at] for at in chosen])
    if options.gated:
        dataset.refuse_doubts()
    found = replace(found, dataset=dataset)
    whole = _whole(model, found, request, warnings)
    heads = {found.names[at]: _label(whole, found, at, thresholds[at], request) for at in chosen}
    return SeveralLabels(
        runner=whole.classifier, dataset=dataset, heads=heads, whole=whole, truth=found.sets.truth
    )


def _if_independent(request: Request, *, logits_too: bool) -> OpenModel | None:
    """Open the model, if its scores can be labels'. What else is wrong is another kind's to say."""
    with suppress(InputError):
        if endings(request.loaded) & {"sigmoids", "logits" if logits_too else "sigmoids"}:
            return open_model(request.loaded, request.options, multi_label=True)
    return None


def _names_outputs(request: Request) -> bool:
    entries = [str(entry) for entry in request.options.heads or ()]
    outputs = [port.name for port in request.loaded.outputs] if entries else []
    return any(
        "=" in entry or entry.lower().endswith(".toml") or entry in outputs for entry in entries
    )


def _names(entry: str, names: Sequence[str]) -> list[str]:
    return [
        choose(x, names, kind="label") for x in ([entry] if entry in names else as_names(entry))
    ]


def _whole(
    model: OpenModel, found: Labelled, request: Request, warnings: Sequence[str]
) -> ModelOnDataset:
    subject = ModelOnDataset(
        classifier=replace(model.classifier, recipe=model.recipes[0], classes=found.names),
        dataset=found.dataset,
        options=request.options,
        labels={},
        preprocess_source=model.recipe_source,
        class_source=found.source,
        kept=model.kept,
    )
    if len(model.recipes) > 1:
        subject = settle_recipe(subject, model.recipes, found.sets.truth)
    logits = model.classifier.output.kind == "logits"
    read = Remark(
        "The model is read as multi-label.",
        f"Each label is predicted where its {'logit’s ' * logits}sigmoid reaches its threshold, "
        "which --threshold sets.",
    )
    assumed = assumptions(subject, guessed_order=found.guessed)
    return replace(
        subject,
        notes=(read, *subject.notes, *assumed, *found.sets.notes),
        warnings=(*subject.doubts, *warnings, *found.sets.warnings),
        opening_s=time.perf_counter() - model.started,
    )


def _label(
    whole: ModelOnDataset, found: Labelled, place: int, threshold: float, request: Request
) -> OpenHead:
    name, truth, column = found.names[place], found.sets.truth[:, place], found.sets.columns[place]
    classes, known = (f"no {name}", name), truth != UNKNOWN
    output = whole.classifier.output.label(place)
    dataset = whole.dataset if known.all() else whole.dataset.take(known)
    opened = replace(
        whole,
        classifier=replace(
            whole.classifier,
            output=output,
            chosen_output=output.spec,
            classes=classes,
            targets=np.arange(2),
        ),
        dataset=replace(dataset, labels=Categorical(truth[known].astype(np.int32), classes)),
    )
    # Another label is an attribute only where the user groups by it.
    others = set(columns_called(found.sets.columns, dataset)) - set(request.by)
    return OpenHead(
        head=Head(name=name, column=column, threshold=threshold),
        opened=opened,
        known=known,
        scores=partial(_two_classes, place),
        hidden=(*columns_called([column], dataset), *others),
    )


def _two_classes(place: int, outputs: Mapping[str, Floats]) -> Floats:
    score = outputs["probabilities"][:, place]
    return np.stack([1 - score, score], axis=1)
