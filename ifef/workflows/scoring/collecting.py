"""Running the model on every image, and putting the results together as Evidence."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ifef.core.arrays import Bools, Floats, Ints
from ifef.core.errors import InputError
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.evidence import Evidence, Run, Skipped
from ifef.core.evidence.predictions import NO_PREDICTION, Predictions
from ifef.core.formatting import counted, listing, suggestion
from ifef.core.progress import log
from ifef.core.storage.matrices import take_rows
from ifef.data.attributes.measure import (
    DEFAULT_BY,
    attribute_names,
    attribute_warnings,
)
from ifef.data.attributes.sources import AttributeSource
from ifef.data.datasets import Dataset
from ifef.data.images.duplicates import duplicate_warnings
from ifef.inference.autoconfig.sanity import find_reordering, measure_skill
from ifef.inference.provenance import run_with
from ifef.inference.runtime.providers import LEAST_SHARE
from ifef.inference.scoring.pipeline import Scored, score_dataset
from ifef.workflows.provenance import now
from ifef.workflows.scoring.model_on_dataset import ModelOnDataset, ModelOptions
from ifef.workflows.scoring.sanity_checks import check_predictions

_LARGE_SIDE = 1500
"""From this shorter side on, a photo takes longer to decode and shrink than a small model runs."""


def collect_evidence(subject: ModelOnDataset, *, by: Sequence[str] = DEFAULT_BY) -> Evidence:
    """Run the model on every image. Rows are in the dataset's order, less those set aside."""
    started = time.perf_counter()
    dataset = subject.dataset.spelt_as(by)
    _check_attributes(by, dataset, subject.options)
    run = _describe(subject)
    options, sources = subject.options.run, subject.options.sources(dataset)
    if options.ray is None:
        scored = score_dataset([subject.classifier], dataset, options, sources=sources)
    else:
        from ifef.inference.scoring.ray import score_on_cluster

        scored, workers = score_on_cluster(subject.classifier, dataset, options, sources)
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
    notes += subject.classifier.notes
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

    outputs = {name: take_rows(matrix, keep) for name, matrix in scored.outputs[0].items()}
    images = image_table(dataset, scored, sources, keep)
    (predictions,) = subject.classifier.tables(outputs, images).values()
    if options.fast_decode:
        notes.append("Large JPEGs were decoded at a reduced size, which moves scores a little.")
    elif scored.inferred and np.median(predictions.scores["resolution"]) >= _LARGE_SIDE:
        log.info("These photos are large. If they are JPEGs, --fast-decode saves most of the time.")
    if (share := run.provider_node_share or 1.0) < LEAST_SHARE:
        warnings.append(f"{run.provider} took only {share:.0%} of the model's nodes.")
    warnings += _check_scores(subject, predictions)
    warnings += duplicate_warnings(scored.digests[keep], predictions.y_true, dataset.files[keep])
    warnings += attribute_warnings(predictions.scores)
    timings = {"open": subject.opening_s, "score": time.perf_counter() - started}
    return Evidence(
        predictions=predictions,
        by=tuple(by),
        run=replace(run, timings_s=timings),
        model_spec=subject.classifier.spec(subject.labels, subject.options.feature_tensor),
        run_options=options,
        data_spec=dataset.spec,
        doubts=(*dataset.doubts, *subject.doubts),
        skipped=(*dataset.skipped, *skipped),
        left_out=left_out,
        notes=tuple(notes),
        warnings=tuple(warnings),
    )


def _check_attributes(by: Sequence[str], dataset: Dataset, options: ModelOptions) -> None:
    settings = options.attribute_settings
    known = dataset.column_names(settings)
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


def _describe(subject: ModelOnDataset) -> Run:
    run = Run(
        created=now(),
        seed=subject.options.seed,
        data=subject.dataset.location,
        preprocess_source=subject.preprocess_source,
        class_source=subject.class_source,
        attribute_settings=subject.options.attribute_settings.thresholds,
    )
    return run_with(subject.classifier, run)


def _learned_from(subject: ModelOnDataset, digests: Ints) -> Bools:
    metadata = subject.classifier.model.metadata
    return np.isin(digests, np.array(metadata.training_digests if metadata else (), np.uint64))


def image_table(
    dataset: Dataset, scored: Scored, sources: Sequence[AttributeSource], keep: Bools
) -> Predictions:
    """Return the kept images with their labels and every column, but with no predictions."""
    dataset = dataset if keep.all() else dataset.take(keep)
    numbers: dict[str, Floats] = {}
    attributes: dict[str, Categorical] = {}
    for source, matrix in zip(sources, scored.numbers, strict=True):
        own = {name: matrix[keep, column] for column, name in enumerate(source.names)}
        numbers |= own
        attributes |= source.attributes(own)
    return Predictions(
        classes=dataset.labels.levels,
        y_true=dataset.labels.codes,
        y_pred=np.full(len(dataset), NO_PREDICTION),
        attributes={**attributes, **dataset.attributes},
        scores={**numbers, **dataset.scores},
        files=dataset.files,
        digests=scored.digests[keep],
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
