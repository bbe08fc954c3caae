"""The photos that a new head is fitted on: the audit's, and any that ``--train`` adds."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ifef.core.arrays import Bools, Floats, Ints
from ifef.core.errors import InputError
from ifef.core.evidence.columns import MISSING
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import Predictions
from ifef.core.formatting import counted, listing
from ifef.core.parallel import slices
from ifef.core.storage.matrices import new_matrix
from ifef.data.datasets import Dataset
from ifef.data.datasets.pooling import column_text
from ifef.data.datasets.training import open_training_set
from ifef.inference.runners.feature_runner import FeatureRunner
from ifef.inference.scoring.pipeline import score_dataset
from ifef.mitigation.grouping import UNSEEN, Attribute, groups_of
from ifef.mitigation.refit.crossfit import FittingRows
from ifef.mitigation.refit.folds import join_relatives
from ifef.stats.design_effect import cluster_codes
from ifef.workflows.mitigate.model import AuditedModel
from ifef.workflows.scoring import ModelOnDataset
from ifef.workflows.scoring.collecting import image_table

LEAST_ROWS = 60
_LEAST_CLUSTERS, _LEAST_A_CLASS = 10, 3
_ROWS_AT_ONCE = 1024


@dataclass(frozen=True, eq=False)
class Photos:
    """Some photos, what is known of each, and their features."""

    dataset: Dataset
    table: Predictions
    features: Floats
    usable: Bools
    """The rows to fit on."""


def audited_photos(subject: ModelOnDataset, table: Predictions) -> Dataset:
    """Return the dataset's photos in the order of the audit's rows."""
    assert table.files is not None
    row_of = {file: row for row, file in enumerate(subject.dataset.files)}
    if gone := [file for file in table.files if file not in row_of]:
        raise _changed(gone, subject.dataset)
    return subject.dataset.take([row_of[file] for file in table.files])


def open_training(
    audited: AuditedModel, by: Sequence[str], train: str | Path, labels: str | Path | None
) -> ModelOnDataset:
    """Open the training photos as the audit opened its own."""
    evidence = audited.evidence
    dataset = open_training_set(train, labels, evidence.data_spec)
    subject = audited.open(dataset.spelt_as([*by, *filter(None, [evidence.cluster])]))
    known = subject.dataset.column_names(subject.options.attribute_settings)
    if absent := [name for name in by if name not in known]:
        raise InputError(
            f"The audit groups by {listing(absent)}, which the photos in {dataset.location} lack.",
            "Give --train-labels a table that has it, or name other attributes in --by.",
        )
    return subject


def check_enough(evidence: Evidence, training: Dataset | None) -> None:
    """Refuse, before any model runs, rows that cannot both fit and judge a head."""
    table = evidence.predictions
    assert table.digests is not None
    if (distinct := len(np.unique(table.digests))) < LEAST_ROWS:
        raise InputError(
            f"The audit has {counted(distinct, 'distinct photo')}, and judging a new head takes "
            f"at least {LEAST_ROWS}.",
            "Audit more labelled photos.",
        )
    clusters = cluster_codes(table, evidence.cluster)
    if clusters is not None and (count := len(np.unique(clusters))) < _LEAST_CLUSTERS:
        raise InputError(
            f"The audit's photos have {counted(count, 'value')} of {evidence.cluster}. Related "
            f"photos cannot judge each other, so it takes at least {_LEAST_CLUSTERS}.",
            "Audit photos from more clusters.",
        )
    labels = table.y_true if training is None else np.r_[table.y_true, training.labels.codes]
    sizes = np.bincount(labels, minlength=len(table.classes))
    if absent := [name for name, size in zip(table.classes, sizes, strict=True) if not size]:
        raise InputError(
            f"There is no photo of {listing(absent, most=5)}, so a new head would never predict "
            f"{'it' if len(absent) == 1 else 'them'}.",
            "Add photos of every class with --train, or merge classes with ifef audit --class-map.",
        )
    if len(labels) < _LEAST_A_CLASS * len(sizes):
        raise InputError(
            f"{len(labels):,} photos are too few for a head of {len(sizes):,} classes, which "
            f"takes at least {_LEAST_A_CLASS * len(sizes):,}.",
            "Add the training photos with --train.",
        )


def read_audited(
    runner: FeatureRunner, subject: ModelOnDataset, dataset: Dataset, table: Predictions
) -> Photos:
    """Return the features of the audit's photos, which must be as they were."""
    scored = score_dataset([runner], dataset, subject.options.run, title="Reading features")
    if (changed := scored.digests != table.digests).any():
        raise _changed(dataset.files[changed].tolist(), dataset)
    features = scored.outputs[0]["features"]
    if broken := int(np.count_nonzero(~_finite(features))):
        raise InputError(
            f"The features of {runner.model.path} are not finite for {counted(broken, 'photo')}. "
            "The usual cause is an overflow in fp16.",
            "Use the fp32 model.",
        )
    if not np.ptp(features[:: -(-len(features) // _ROWS_AT_ONCE)], axis=0).any():
        raise InputError(
            f"{runner.model.path} gives every photo the same features.",
            "Check its recipe, or give another --backbone.",
        )
    return Photos(dataset, table, features, np.ones(len(table), dtype=bool))


def read_training(
    runner: FeatureRunner, subject: ModelOnDataset, audit: Predictions, by: Sequence[str]
) -> tuple[Photos, list[str], list[str]]:
    """Return the training photos, with notes and warnings on those that are left out."""
    dataset, run = subject.dataset, subject.options.run
    listed = set(by) <= {*dataset.attributes, *dataset.scores}
    sources = () if listed else subject.options.sources(dataset)
    scored = score_dataset([runner], dataset, run, sources=sources, title="Reading --train")
    features = scored.outputs[0]["features"]
    readable = _finite(features)
    readable[list(scored.problems)] = False
    assert audit.digests is not None
    shared = readable & np.isin(scored.digests, audit.digests)
    if not (readable & ~shared).any():
        raise InputError(
            f"Every photo in {dataset.location} is unreadable, or is in the audit already.",
            "Give --train other photos, or leave it out.",
        )
    notes, warnings = list(dataset.notes), [*dataset.doubts, *dataset.warnings]
    if shared.any():
        notes.append(
            f"The audit has {counted(shared.sum(), 'photo')} of --train, which count once."
        )
    lost = [*(each.file for each in dataset.skipped), *dataset.files[~readable]]
    if lost:
        names = listing(lost, most=3)
        warnings.append(f"{counted(len(lost), 'file')} of --train could not be used: {names}.")
    table = image_table(dataset, scored, sources, np.ones(len(dataset), dtype=bool))
    return Photos(dataset, table, features, readable & ~shared), notes, warnings


def fitting_rows(
    evidence: Evidence, parts: Sequence[Photos], attributes: Sequence[Attribute], old: Floats | None
) -> FittingRows:
    """Put the usable rows of the audit and of any training photos together."""
    features = parts[0].features
    if len(parts) > 1:
        features = new_matrix(sum(int(part.usable.sum()) for part in parts), features.shape[1])
        start = 0
        for part in parts:
            stop, rows = start + int(part.usable.sum()), np.flatnonzero(part.usable)
            np.take(part.features, rows, axis=0, out=features[start:stop], mode="clip")
            start = stop
    tables = [part.table if part.usable.all() else part.table.take(part.usable) for part in parts]
    groups = np.concatenate([groups_of(table, attributes) for table in tables])
    other = int(np.prod([len(each.levels) for each in attributes]))
    columns: list[Ints] = [np.concatenate([np.asarray(table.digests) for table in tables])]
    if evidence.cluster:
        names = np.concatenate([column_text(table, evidence.cluster) for table in tables])
        codes = np.unique(names, return_inverse=True)[1]
        columns.append(np.where(np.isin(names, ["", MISSING]), -1 - np.arange(len(codes)), codes))
    return FittingRows(
        features=features,
        y_true=np.concatenate([table.y_true for table in tables]),
        groups=np.where(groups == UNSEEN, other, groups),
        relatives=join_relatives(columns),
        classes=len(evidence.predictions.classes),
        before=evidence.predictions.correct,
        old=old,
    )


def _finite(features: Floats) -> Bools:
    pieces = slices(len(features), _ROWS_AT_ONCE)
    return np.concatenate([np.isfinite(features[piece]).all(axis=1) for piece in pieces])


def _changed(files: Sequence[str], dataset: Dataset) -> InputError:
    return InputError(
        f"{counted(len(files), 'photo')} of the audit changed or left {dataset.location}: "
        f"{listing(files, most=3)}.",
        "Audit again, or give --data the audited photos.",
    )
