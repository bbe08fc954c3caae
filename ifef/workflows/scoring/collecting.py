"""Running the model on every image, and putting the results together as Evidence."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ifef.core.arrays import Bools, Ints
from ifef.core.errors import InputError
from ifef.core.evidence.evidence import Evidence, Run, Skipped
from ifef.core.evidence.predictions import NO_PREDICTION, Predictions, predicted_classes
from ifef.core.formatting import counted, listing, suggestion
from ifef.core.parallel import slices
from ifef.core.progress import log, track
from ifef.core.storage.cache import open_cache
from ifef.core.storage.matrices import new_matrix
from ifef.data.attributes.measure import (
    DEFAULT_BY,
    attribute_names,
    attribute_warnings,
    derive_attributes,
    score_names,
)
from ifef.data.datasets import Dataset
from ifef.data.images.duplicates import duplicate_warnings
from ifef.inference.autoconfig.sanity import find_reordering, measure_skill
from ifef.inference.provenance import run_with
from ifef.inference.scoring.pipeline import Pipeline, Scored, gather
from ifef.workflows.provenance import now
from ifef.workflows.scoring.model_on_dataset import ModelOnDataset, ModelOptions
from ifef.workflows.scoring.sanity_checks import check_predictions

_VALUES_AT_ONCE = 1 << 22
_LARGE_SIDE = 1500
"""From this shorter side on, a photo takes longer to decode and shrink than a small model runs."""


def collect_evidence(subject: ModelOnDataset, *, by: Sequence[str] = DEFAULT_BY) -> Evidence:
    """Run the model on every image. Rows are in the dataset's order, less those set aside."""
    started = time.perf_counter()
    dataset = subject.dataset.spelt_as(by)
    _check_attributes(by, dataset, subject.options)
    run = _describe(subject)
    if subject.options.ray is None:
        scored = _score_here(subject)
    else:
        from ifef.inference.scoring.ray import score_on_cluster

        scored, workers = score_on_cluster(
            subject.options.ray,
            subject.classifier,
            dataset,
            provider=subject.options.provider,
            settings=subject.options.attribute_settings,
            fast_decode=subject.options.fast_decode,
            cache=subject.options.cache,
        )
        run = replace(run, **workers)

    unread = sorted(scored.problems)
    skipped = [dataset.skipping(row, scored.problems[row]) for row in unread]
    keep = np.ones(len(dataset), dtype=bool)
    keep[unread] = False
    if not keep.any():
        raise InputError(
            f"No image in {dataset.location} could be read. {skipped[0].file}: "
            f"{skipped[0].reason}.",
            "Check that the files are whole images.",
        )
    notes, warnings = [*dataset.notes, *subject.notes], [*dataset.warnings, *subject.warnings]
    left_out: tuple[Skipped, ...] = ()
    learned = keep & _learned_from(subject, scored.digests)
    if np.array_equal(learned, keep):
        warnings.append(
            "The model was trained on every one of these images, so the audit flatters it. "
            "Audit it on images that it has not seen."
        )
    elif learned.any():
        rows = np.flatnonzero(learned).tolist()
        left_out = tuple(dataset.skipping(row, "the model was trained on it") for row in rows)
        keep &= ~learned
        warnings.append(
            f"The model was trained on {len(rows):,} of these images. They are left out, which "
            f"leaves {int(keep.sum()):,}."
        )

    predictions = _table(subject, dataset, scored, keep)
    if subject.options.fast_decode:
        notes.append("Large JPEGs were decoded at a reduced size, which moves scores a little.")
    elif scored.inferred and np.median(predictions.scores["resolution"]) >= _LARGE_SIDE:
        log.info("These photos are large. If they are JPEGs, --fast-decode saves most of the time.")
    warnings += _check_scores(subject, predictions)
    warnings += duplicate_warnings(scored.digests[keep], predictions.y_true, dataset.files[keep])
    warnings += attribute_warnings(predictions.scores)
    timings = {"open": subject.opening_s, "score": time.perf_counter() - started}
    return Evidence(
        predictions=predictions,
        by=tuple(by),
        run=replace(run, timings_s=timings),
        skipped=(*dataset.skipped, *skipped),
        left_out=left_out,
        notes=tuple(notes),
        warnings=tuple(warnings),
    )


def _check_attributes(by: Sequence[str], dataset: Dataset, options: ModelOptions) -> None:
    settings, boxes = options.attribute_settings, dataset.boxes is not None
    known = [*dataset.attributes, *dataset.scores, *attribute_names(boxes=boxes, settings=settings)]
    if taken := [name for name in settings.functions if known.count(name) > 1]:
        raise InputError(
            f"The metadata of {dataset.location} already has the column {listing(taken)}.",
            "Give your attribute another name.",
        )
    for name in by:
        if name in known:
            continue
        if name in attribute_names(boxes=True, settings=settings):
            raise InputError(
                f"The attribute {name!r} needs the objects' boxes, and {dataset.location} has "
                "none.",
                "Add xmin, ymin, xmax and ymax to metadata.csv.",
            )
        raise InputError(
            f"There is no attribute {name!r}.{suggestion(name, known)}",
            f"Choose from: {listing(dict.fromkeys(known), most=40)}. Or add it to metadata.csv.",
        )


def _score_here(subject: ModelOnDataset) -> Scored:
    options, total = subject.options, len(subject.dataset)
    with open_cache(options.cache) as cache, track("Running the model", total) as advance:
        pipeline = Pipeline(
            [subject.classifier],
            subject.dataset,
            settings=options.attribute_settings,
            fast_decode=options.fast_decode,
            cache=cache,
        )
        pipeline.check_room()
        return gather(pipeline.stream(np.arange(total)), total, advance)


def _describe(subject: ModelOnDataset) -> Run:
    run = Run(
        created=now(),
        seed=subject.options.seed,
        data=subject.dataset.location,
        preprocess_source=subject.preprocess_source,
        class_source=subject.class_source,
    )
    return run_with(subject.classifier, run)


def _learned_from(subject: ModelOnDataset, digests: Ints) -> Bools:
    metadata = subject.classifier.model.metadata
    return np.isin(digests, np.array(metadata.training_digests if metadata else (), np.uint64))


def _table(subject: ModelOnDataset, dataset: Dataset, scored: Scored, keep: Bools) -> Predictions:
    classifier, settings = subject.classifier, subject.options.attribute_settings
    rows, count = np.flatnonzero(keep), classifier.output.count
    dataset = dataset if keep.all() else dataset.take(rows)
    y_pred = np.empty(len(rows), dtype=np.int32)
    probabilities = new_matrix(len(rows), len(classifier.classes))
    embeddings = new_matrix(len(rows), classifier.feature_count)
    (outputs,) = scored.outputs
    for piece in slices(len(rows), max(1, _VALUES_AT_ONCE // outputs.shape[1])):
        block = outputs[rows[piece]]
        probabilities[piece] = classifier.merge(block[:, :count])
        y_pred[piece], embeddings[piece] = predicted_classes(probabilities[piece]), block[:, count:]
    names = score_names(boxes=dataset.boxes is not None, settings=settings)
    scores = {name: scored.scores[rows, column] for column, name in enumerate(names)}
    return Predictions(
        classes=classifier.classes,
        y_true=dataset.labels.codes,
        y_pred=y_pred,
        probabilities=probabilities,
        attributes={**derive_attributes(scores, settings), **dataset.attributes},
        scores={**scores, **dataset.scores},
        files=dataset.files,
        digests=scored.digests[rows],
        embeddings=None if classifier.features is None else embeddings,
    )


def _check_scores(subject: ModelOnDataset, predictions: Predictions) -> tuple[str, ...]:
    """Warn of scores that are not numbers, and stop if the others show a mistake in the set-up."""
    finite = predictions.y_pred != NO_PREDICTION
    warnings: tuple[str, ...] = ()
    if not finite.all():
        problem = (
            f"The model's scores are not finite for {int((~finite).sum()):,} of "
            f"{counted(len(finite), 'image')}. The usual cause is an overflow in fp16, or pixels "
            "on the wrong scale."
        )
        if not finite.any() and subject.options.check_sanity:
            raise InputError(f"{problem}", "Check --preprocess, and try the fp32 model.")
        warnings = (f"{problem} They count as errors.",)
    if not finite.any():
        return warnings
    said = (predictions.y_true[finite], predictions.y_pred[finite], len(predictions.classes))
    images = int(finite.sum())
    return warnings + check_predictions(
        subject, find_reordering(*said), measure_skill(*said), images
    )
