"""All the splits of a dataset as one list of images."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ifef.core.arrays import Texts
from ifef.core.evidence.columns import Categorical, number_texts
from ifef.core.evidence.predictions import Predictions
from ifef.data.datasets import Dataset, find_splits, open_dataset
from ifef.data.datasets.locations import folder_name, tidy
from ifef.data.datasets.splits import SPLITS

UNSPLIT = "all"


def pool_splits(
    location: str | Path, *, splits: Collection[str] = SPLITS
) -> tuple[Dataset, Categorical]:
    """Return every image, with paths from the dataset's root, and the split that each is in.

    Only ``splits`` are opened, of those that the dataset has.
    """
    places = [split for split in find_splits(location) if split in splits]
    if not places:
        dataset = open_dataset(location)
        return dataset, Categorical(np.zeros(len(dataset), dtype=np.int32), (UNSPLIT,))
    parts = [_from_root(open_dataset(location, split=split)) for split in places]
    parts = [part.spelt_as([*parts[0].attributes, *parts[0].scores]) for part in parts]
    named = dict.fromkeys(name for part in parts for name in part.attributes)
    numeric = dict.fromkeys(name for part in parts for name in part.scores if name not in named)
    classes = sorted({name for part in parts for name in part.labels.levels})
    codes = [np.searchsorted(classes, part.labels.levels)[part.labels.codes] for part in parts]
    boxes = [np.full((len(p), 4), np.nan) if p.boxes is None else p.boxes for p in parts]
    masks = [np.full(len(p), "", dtype=object) if p.masks is None else p.masks for p in parts]
    pooled = Dataset(
        location=tidy(location),
        files=np.concatenate([part.files for part in parts]),
        labels=Categorical(np.concatenate(codes), tuple(classes)),
        attributes={
            name: Categorical.from_values(
                text for part in parts for text in column_text(part, name)
            )
            for name in named
        },
        scores={
            name: np.concatenate([p.scores.get(name, np.full(len(p), np.nan)) for p in parts])
            for name in numeric
        },
        boxes=np.concatenate(boxes) if any(p.boxes is not None for p in parts) else None,
        masks=np.concatenate(masks) if any(p.masks is not None for p in parts) else None,
        skipped=tuple(each for part in parts for each in part.skipped),
        # The first note of each says which split was taken.
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes[1:])),
        warnings=tuple(dict.fromkeys(warning for part in parts for warning in part.warnings)),
        stored_as={file: path for part in parts for file, path in part.stored_as.items()},
    )
    split = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    return pooled, Categorical(split, tuple(places))


def column_text(dataset: Dataset | Predictions, name: str) -> Sequence[str]:
    """Return a column as text, whether it was read as levels or numbers. Empty if it is absent."""
    if name in dataset.attributes:
        return list(dataset.attributes[name].values())
    return number_texts(dataset.scores.get(name, np.full(len(dataset), np.nan)))


def _from_root(split: Dataset) -> Dataset:
    prefix = folder_name(split.location) + "/"

    def moved(paths: Texts) -> Texts:
        return np.array([path and prefix + path for path in paths], dtype=object)

    return replace(
        split,
        files=moved(split.files),
        masks=None if split.masks is None else moved(split.masks),
        skipped=tuple(replace(each, file=prefix + each.file) for each in split.skipped),
        stored_as={prefix + file: prefix + path for file, path in split.stored_as.items()},
    )
