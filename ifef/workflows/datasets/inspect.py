"""Describe a dataset, with no model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ifef.audit.cells.counts import FEW_IMAGES
from ifef.audit.diagnostics.confounding import confounding
from ifef.audit.inspection import Inspection, count_images, describe_duplicates, split_coverage
from ifef.core.errors import InputError
from ifef.core.evidence.data_spec import DEFAULT_DATA_SPEC, DataSpec
from ifef.core.formatting import counted, listing
from ifef.data.attributes.measure import DEFAULT_BY, DEFAULT_SETTINGS, AttributeSettings
from ifef.data.datasets import Dataset
from ifef.data.datasets.measuring import Measured, measure_dataset
from ifef.data.datasets.pooling import pool_splits
from ifef.data.images.duplicates import group_duplicates
from ifef.training.data.augment import PAPER
from ifef.training.data.balance import bias_weights
from ifef.workflows.arguments import as_names, choose
from ifef.workflows.tasks.subject import check_groups


def inspect_dataset(
    data: str | Path,
    *,
    data_spec: DataSpec = DEFAULT_DATA_SPEC,
    by: str | Sequence[str] | None = None,
    min_images: int = FEW_IMAGES,
) -> Inspection:
    """Count the classes, levels and cells of every split, and find thin spots and copies."""
    if min_images < 1:
        raise InputError(f"--min-images is {min_images}.", "Give 1 or more.")
    dataset, splits = pool_splits(data, data_spec)
    measured, names = measure(dataset, DEFAULT_BY if by is None else as_names(by))
    table, splits = measured.table(), splits.take(measured.rows)
    classes, levels, cells = count_images(
        table, names, splits, min_images=min_images, weigh=bias_weights
    )
    copies = group_duplicates(measured.fingerprints, measured.digests)
    warnings = [*measured.dataset.warnings, *confounding(table, names, None)]
    for split in splits.levels:
        if absent := [each.class_ for each in classes if not each.by_split[split]]:
            warnings.append(f"The {split} split has no image of {listing(absent)}.")
    capped = sum((each.weight or 0) > PAPER.cap for each in (*classes, *cells))
    cap = f"Augmentation caps a weight at {PAPER.cap:g}, which affects {counted(capped, 'weight')}."
    sizes = np.bincount(splits.codes, minlength=len(splits.levels)).tolist()
    return Inspection(
        data=dataset.location,
        attributes=names,
        splits=dict(zip(splits.levels, sizes, strict=True)),
        per_class=classes,
        levels=levels,
        cells=cells,
        coverage=split_coverage(table, names, splits, min_images=min_images),
        duplicates=describe_duplicates(table, splits, copies),
        skipped=measured.dataset.skipped,
        notes=(*measured.dataset.notes, *([cap] if capped else [])),
        warnings=tuple(warnings),
    )


def measure(
    dataset: Dataset, by: Sequence[str], settings: AttributeSettings = DEFAULT_SETTINGS
) -> tuple[Measured, tuple[str, ...]]:
    """Check the attributes' names, and then measure every image. Return the names as spelt."""
    known = dataset.column_names(settings)
    names = tuple(dict.fromkeys(choose(name, known, kind="attribute") for name in by))
    check_groups(dataset, names)
    measured = measure_dataset(dataset, settings=settings, fingerprints=True)
    if not len(measured.rows):
        first = measured.dataset.skipped[0]
        raise InputError(
            f"No image in {dataset.location} can be read ({first.file}: {first.reason}).",
            "Replace the files.",
        )
    return measured, names
