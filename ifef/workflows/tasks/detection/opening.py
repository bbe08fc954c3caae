"""Opening a detector and its annotations, and settling its layout, recipe and classes."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ifef.core.errors import InputError, require
from ifef.core.evidence.detections import IOU, MIN_SCORE, Detected, MatchRule
from ifef.core.formatting import counted, listing
from ifef.core.remarks import Remark
from ifef.data.classes.lists import read_classes
from ifef.data.classes.maps import read_class_map
from ifef.data.datasets import Dataset
from ifef.data.sources.boxes.annotations import Annotations
from ifef.data.sources.boxes.opening import open_annotated
from ifef.data.sources.boxes.results import read_results
from ifef.inference.autoconfig.class_order import Names
from ifef.inference.autoconfig.vendors import declared_names
from ifef.inference.detection.attributes import OBJECT_COLUMNS, BoxStats
from ifef.inference.detection.detector import Detector, open_detector, trial_outputs
from ifef.inference.detection.layouts import SCORE_FLOOR
from ifef.inference.detection.naming import ClassMapping, by_ids, candidate_names, map_classes
from ifef.inference.detection.recipes import stated_recipe, usual_recipes
from ifef.inference.detection.recognition import describe, find_layouts, suppresses
from ifef.inference.detection.task import DetectionTask
from ifef.inference.detection.trial import Candidate, choose
from ifef.inference.model.file import Model
from ifef.workflows.arguments import refuse_flags
from ifef.workflows.scoring import ModelOptions
from ifef.workflows.tasks.detection.subject import DetectorOnPhotos
from ifef.workflows.tasks.subject import Request


class _Reading(NamedTuple):
    source: Detector | Detected
    mapping: ClassMapping
    facts: dict[str, str]
    """Fields of ``Run``."""
    notes: Sequence[str] = ()
    warnings: Sequence[str] = ()


def open_on_photos(request: Request, model: Model | None) -> DetectorOnPhotos:
    """Work out how a detector is to be run and read. With no model, the request names results."""
    started, options = time.perf_counter(), request.options
    rule = _rule(options, least=SCORE_FLOOR if model else 0)
    # A segmenter is refused as such, whatever the data.
    detector = None if model is None else _open_model(model, options)
    request.takes("min_score", "iou", kind="a detector")
    unused: dict[str, object] = {"--feature-tensor": options.feature_tensor}
    # Notions that need embeddings say themselves that they do not apply.
    asked = options.embeddings and not (request.criteria and request.criteria.needs_embeddings)
    unused |= {"--embeddings": asked or None, "--output": options.output}
    if model is None:
        unused |= {"--preprocess": options.preprocess, "--ray": options.run.ray}
    refuse_flags(unused, because=f"to {request.model}, which is read as a detector")
    dataset, annotations = open_annotated(request.data, options.data_spec)
    dataset = request.checked(dataset, own=OBJECT_COLUMNS)
    if detector is None:
        reading = _read_file(request.model, annotations, options)
    else:
        reading = _read_model(detector, dataset, annotations, options)
    objects = annotations.objects.on(annotations.places(dataset.files))
    stats, packed = BoxStats.pack(objects, len(dataset))
    notes, warnings = _on_classes(reading.mapping, annotations)
    return DetectorOnPhotos(
        task=DetectionTask(
            source=reading.source,
            annotations=annotations,
            stats=stats,
            mapping=reading.mapping,
            rule=rule,
        ),
        dataset=replace(dataset, boxes=packed),
        options=options,
        facts={**reading.facts, "class_source": reading.mapping.names.source},
        notes=(*reading.notes, *notes),
        warnings=(*reading.warnings, *warnings),
        opening_s=time.perf_counter() - started,
    )


def _rule(options: ModelOptions, *, least: float) -> MatchRule:
    score = MIN_SCORE if options.min_score is None else options.min_score
    iou = IOU if options.iou is None else options.iou
    require("--min-score", score, least <= score <= 1, f"from {least:g} to 1")
    require("--iou", iou, 0 < iou <= 1, "above 0 and at most 1")
    return MatchRule(min_score=score, iou=iou)


def _open_model(model: Model, options: ModelOptions) -> Detector:
    run, stated = options.run, stated_recipe(model, options.preprocess)
    # A cluster's head node only tries a sample, and often has no GPU.
    remote = run.ray not in (None, "local") and run.provider != "cpu"
    return open_detector(model, stated and stated[0], provider="auto" if remote else run.provider)


def _read_model(
    detector: Detector, dataset: Dataset, annotations: Annotations, options: ModelOptions
) -> _Reading:
    model, stated = detector.model, stated_recipe(detector.model, options.preprocess)
    outputs = trial_outputs(model, detector.session, detector.recipe)
    names = _given_names(options) or declared_names(model)
    layouts = find_layouts(model, outputs, detector.size)
    named = {x: candidate_names(x, names, annotations) for x in (each.classes for each in layouts)}
    if not any(named.values()):
        known = f"{len(names.names):,} names are {names.source}" if names else "none has a name"
        raise InputError(
            f"{model.path} returns {describe(outputs)}. As {layouts[0].family}, that is "
            f"{counted(layouts[0].classes or 0, 'class', 'classes')}, but {known}.",
            "If it is a detector, name its classes in order with --classes.",
        )
    mappings = _mappings([x for each in named.values() for x in each], annotations, options)
    pairs = [(x, mappings[n]) for x in layouts for n in named[x.classes] if n in mappings]
    recipes = [stated[0]] if stated else usual_recipes(pairs[0][0], model)
    candidates = [Candidate(recipe, *pair) for recipe, pair in product(recipes, pairs)]
    objects = annotations.objects.on(annotations.places(dataset.files))
    best, tried = choose(detector, candidates, dataset, objects, seed=options.seed)
    detector = replace(detector, recipe=best.recipe, layout=best.layout)
    source = stated[1] if stated else "read from the model's Ultralytics metadata"
    if len(recipes) > 1:
        source = f"found by trial on {counted(tried, 'photo')}"
    notes = [*_on_model(detector, source)]
    detector = detector.in_batches(options.run.batch_size)
    return _Reading(detector, best.mapping, {"preprocess_source": source}, notes)


def _on_model(detector: Detector, recipe_source: str) -> Iterator[str]:
    recipe, model = detector.recipe, detector.model
    yield Remark(
        f"The layout is {detector.layout.family}, and the recipe is {recipe.name}.",
        f"The outputs are read as {detector.layout.traits}. The recipe was {recipe_source}: "
        f"{recipe.geometry}, {recipe.channel_order.upper()}.",
    )
    if None in (model.input.height, model.input.width):
        yield Remark(
            "The model takes any size, and gets {} x {} pixels.".format(*detector.size),
            "To change that, set size in a --preprocess file.",
        )
    if suppresses(model):
        yield "The model does its own NMS, so boxes below its own threshold count as not given."


def _read_file(path: Path, annotations: Annotations, options: ModelOptions) -> _Reading:
    results, names = read_results(path, annotations), _given_names(options)
    (mapping,) = _mappings([by_ids(results.ids, names, annotations)], annotations, options).values()
    facts = {"model": str(path), "model_sha256": results.sha256}
    return _Reading(results.boxes, mapping, facts, warnings=results.warnings)


def _given_names(options: ModelOptions) -> Names | None:
    given = options.classes
    return None if given is None else Names(read_classes(given), "given by --classes")


def _mappings(
    lists: Sequence[Names], annotations: Annotations, options: ModelOptions
) -> dict[Names, ClassMapping]:
    """Pair each list of names with the annotations. One that shares no class with them is out."""
    class_map = None if options.class_map is None else read_class_map(options.class_map)
    counted_classes = np.unique(annotations.objects.classes[~annotations.objects.ignored])
    mappings, errors = {}, []
    for names in lists:
        try:
            mappings[names] = map_classes(names, annotations, class_map)
        except InputError as error:
            errors.append(error)
    usable = {k: x for k, x in mappings.items() if (x.of_labels[counted_classes] >= 0).any()}
    if usable:
        return usable
    raise (
        errors[0]
        if errors
        else InputError(
            f"The model's classes, {lists[0].source}, are {listing(filter(None, lists[0].names))}. "
            f"None of them is among the annotated {listing(annotations.classes)}.",
            "Name the model's with --classes, or pair them with --class-map.",
        )
    )


def _on_classes(mapping: ClassMapping, annotations: Annotations) -> tuple[list[str], list[str]]:
    """Return the notes and the warnings on how classes were paired."""
    others, objects = int(np.sum(~mapping.covered)), annotations.objects
    note = Remark(
        f"Classes, with the model's numbers: {listing(mapping.pairs(), most=12)}.",
        f"The model's are {mapping.names.source}, and are paired by "
        f"{'name' if annotations.named else 'number, as the labels have no names'}."
        + f" Its other {others:,} have no annotation, so their boxes are no false alarms."
        * bool(others),
    )
    lacking = objects.classes[(mapping.of_labels[objects.classes] < 0) & ~objects.ignored]
    names = listing(annotations.classes[code] for code in np.unique(lacking))
    warning = Remark(
        f"The model has no class for {names}, which leaves out {counted(len(lacking), 'object')}.",
        "If it has them under other names, pair them with --class-map.",
    )
    return [note], [warning] * bool(len(lacking))
