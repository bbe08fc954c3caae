"""Running the model on every image, and putting the results together as Evidence."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ifef.core.arrays import Bools, Floats, Ints
from ifef.core.errors import InputError
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.evidence import Evidence, Run, Skipped
from ifef.core.evidence.predictions import NO_PREDICTION, Predictions
from ifef.core.formatting import counted, listing, suggestion
from ifef.core.progress import log
from ifef.core.storage.cache import Cache
from ifef.core.storage.matrices import take_rows
from ifef.data.attributes.measure import (
    DEFAULT_BY,
    attribute_names,
    attribute_warnings,
)
from ifef.data.attributes.source import AttributeSource
from ifef.data.datasets import Dataset
from ifef.data.images.duplicates import duplicate_warnings
from ifef.inference.autoconfig.sanity import find_reordering, measure_skill
from ifef.inference.runners.provenance import run_with
from ifef.inference.runners.runner import Runner
from ifef.inference.runtime.providers import LEAST_SHARE
from ifef.inference.scoring.pipeline import Scored, score_dataset
from ifef.workflows.provenance import now
from ifef.workflows.scoring.model_on_dataset import ModelOnDataset, ModelOptions
from ifef.workflows.scoring.sanity_checks import check_predictions
from ifef.workflows.taggers.tagging import with_tags

_LARGE_SIDE = 1500
"""From this shorter side on, a photo takes longer to decode and shrink than a small model runs."""


@dataclass(frozen=True, eq=False)
class ScoredImages:
    """What one pass over a dataset gave, for the images that were not set aside."""

    outputs: Mapping[str, Floats]
    """What the runner keeps of each image, by name."""
    rows: Ints
    """Each image's place in the dataset."""
    images: Evidence
    """The images with every column and with the run's provenance, but with no predictions."""


def collect_evidence(subject: ModelOnDataset, *, by: Sequence[str] = DEFAULT_BY) -> Evidence:
    """Run a classifier on every image. Rows are in the dataset's order, less those set aside."""
    dataset = subject.dataset.spelt_as(by)
    check_attributes(by, dataset, subject.options)
    scored = score_images(subject.classifier, dataset, subject.options, by=by, kept=subject.kept)
    evidence = check_scores(subject, classifier_evidence(subject, scored))
    return with_tags(evidence, subject.options.attribute_settings, dataset)


def score_images(
    runner: Runner | None,
    dataset: Dataset,
    options: ModelOptions,
    *,
    by: Sequence[str],
    sources: Sequence[AttributeSource] | None = None,
    kept: Cache | None = None,
) -> ScoredImages:
    """Take every image through the pipeline, here or on Ray. With no runner, only measure them."""
    started = time.perf_counter()
    sources = options.sources(dataset) if sources is None else sources
    thresholds = options.attribute_settings.thresholds
    run = Run(
        created=now(), seed=options.seed, data=dataset.location, attribute_settings=thresholds
    )
    run = run if runner is None else run_with(runner, run)
    if runner is None or options.run.ray is None:
        runners = [runner] if runner else []
        scored = score_dataset(runners, dataset, options.run, sources=sources, cache=kept)
    else:
        from ifef.inference.scoring.ray import score_on_cluster

        scored, workers = score_on_cluster(runner, dataset, options.run, sources)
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
    notes, warnings = [*dataset.notes, *(runner.notes if runner else ())], [*dataset.warnings]
    left_out: tuple[Skipped, ...] = ()
    learned = keep & _learned_from(runner, scored.digests)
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

    images = image_table(dataset, scored, sources, keep)
    sides = images.scores.get("resolution", [0])
    if options.run.fast_decode:
        notes.append("Large JPEGs were decoded at a reduced size, which moves scores a little.")
    elif scored.inferred and np.median(sides) >= _LARGE_SIDE:
        log.info("These photos are large. If they are JPEGs, --fast-decode saves most of the time.")
    if (share := run.provider_node_share or 1.0) < LEAST_SHARE:
        warnings.append(f"{run.provider} took only {share:.0%} of the model's nodes.")
    evidence = Evidence(
        predictions=images,
        by=tuple(by),
        run=replace(run, timings_s={"score": time.perf_counter() - started}),
        run_options=options.run,
        data_spec=dataset.spec,
        doubts=dataset.doubts,
        skipped=(*dataset.skipped, *skipped),
        left_out=left_out,
        notes=tuple(notes),
        warnings=(*warnings, *attribute_warnings(images.scores)),
    )
    outputs = {name: take_rows(x, keep) for each in scored.outputs for name, x in each.items()}
    return ScoredImages(outputs, np.flatnonzero(keep), evidence)


def classifier_evidence(subject: ModelOnDataset, scored: ScoredImages) -> Evidence:
    """Return the scored images with a classifier's predictions, and with how it was read."""
    images = scored.images
    (predictions,) = subject.classifier.tables(scored.outputs, images.predictions).values()
    return replace(
        images,
        predictions=predictions,
        run=replace(
            images.run,
            preprocess_source=subject.preprocess_source,
            class_source=subject.class_source,
            timings_s={"open": subject.opening_s, **images.run.timings_s},
        ),
        model_spec=subject.classifier.spec(subject.labels, subject.options.feature_tensor),
        doubts=(*images.doubts, *subject.doubts),
        notes=(*images.notes, *subject.notes),
        warnings=(*subject.warnings, *images.warnings),
    )


def check_attributes(
    by: Sequence[str], dataset: Dataset, options: ModelOptions, *, own: Sequence[str] = ()
) -> None:
    """Refuse a name in ``--by`` that is no column, cannot be measured and is not in ``own``."""
    settings = options.attribute_settings
    known = [*dataset.column_names(settings), *own]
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


def _learned_from(runner: Runner | None, digests: Ints) -> Bools:
    metadata = runner.model.metadata if runner else None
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


def check_scores(subject: ModelOnDataset, evidence: Evidence) -> Evidence:
    """Return a classifier's evidence with the warnings that its rows call for."""
    table = evidence.predictions
    twins = duplicate_warnings(np.asarray(table.digests), table.y_true, np.asarray(table.files))
    return replace(evidence, warnings=(*_check_scores(subject, table), *evidence.warnings, *twins))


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
