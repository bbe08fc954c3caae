"""All the splits of a dataset as one list of images."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ifef.core.arrays import Texts
from ifef.core.errors import InputError
from ifef.core.evidence.columns import MISSING, Categorical, number_texts
from ifef.core.evidence.data_spec import DEFAULT_DATA_SPEC, DataSpec
from ifef.core.evidence.predictions import Predictions
from ifef.core.remarks import Remark
from ifef.data.datasets.dataset import Dataset, Members, Split
from ifef.data.datasets.discovery import asked_split, open_split
from ifef.data.datasets.layout import find_splits
from ifef.data.datasets.locations import folder_name, tidy
from ifef.data.datasets.scan import NoLabelsError
from ifef.data.datasets.splits import SPLITS

UNSPLIT = "all"


def pool_splits(
    location: str | Path, spec: DataSpec = DEFAULT_DATA_SPEC, *, splits: Collection[str] = SPLITS
) -> tuple[Dataset, Categorical]:
    """Return every image, with paths from the dataset's root, and the split that each is in.

    Only ``splits`` are opened, of those that the dataset has. One with no labels is passed over.
    """
    root = tidy(location)
    there: Collection[str] = find_splits(root)
    if not there:
        dataset = open_split(root, spec, SPLITS)
        if dataset.split is None:
            return dataset, Categorical(np.zeros(len(dataset), dtype=np.int32), (UNSPLIT,))
        there = dataset.split.among
    if asked := asked_split(spec):
        there = (asked,)
    opened, failures = {}, {}
    for split in [x for x in SPLITS if x in there and x in splits] or there:
        try:
            opened[split] = _from_root(open_split(root, spec, (split,)), root)
        except NoLabelsError as error:
            failures[split] = error
    if not opened:
        raise next(iter(failures.values()))
    places, parts = list(opened), list(opened.values())
    passed = [Remark(f"Left out the {x} split.", error.cause) for x, error in failures.items()]
    packed = [part.members for part in parts if part.members is not None]
    if 0 < len(packed) < len(parts):
        raise InputError(f"Only some splits of {root} are in shards.", "Store them all alike.")
    parts = [part.spelt_as([*parts[0].attributes, *parts[0].scores]) for part in parts]
    named = dict.fromkeys(name for part in parts for name in part.attributes)
    numeric = dict.fromkeys(name for part in parts for name in part.scores if name not in named)
    classes = sorted({name for part in parts for name in part.labels.levels})
    codes = [np.searchsorted(classes, part.labels.levels)[part.labels.codes] for part in parts]
    boxes = [np.full((len(p), 4), np.nan) if p.boxes is None else p.boxes for p in parts]
    masks = [np.full(len(p), "", dtype=object) if p.masks is None else p.masks for p in parts]
    pooled = Dataset(
        location=root,
        spec=parts[0].spec,
        split=Split(UNSPLIT, root, tuple(x for x in there if x not in failures)),
        files=np.concatenate([part.files for part in parts]),
        labels=Categorical(np.concatenate(codes), tuple(classes)),
        attributes={
            name: Categorical.from_values(
                None if text == MISSING else text
                for part in parts
                for text in column_text(part, name)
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
        members=Members(
            np.concatenate([x.shards for x in packed]), np.concatenate([x.spans for x in packed])
        )
        if packed
        else None,
        notes=tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        warnings=(*passed, *dict.fromkeys(each for part in parts for each in part.warnings)),
        stored_as={file: path for part in parts for file, path in part.stored_as.items()},
    )
    codes_of_split = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
    return pooled, Categorical(codes_of_split, tuple(places))


def column_text(dataset: Dataset | Predictions, name: str) -> Sequence[str]:
    """Return a column as text, whether it was read as levels or numbers. Empty if it is absent."""
    if name in dataset.attributes:
        return list(dataset.attributes[name].values())
    return number_texts(dataset.scores.get(name, np.full(len(dataset), np.nan)))


def _from_root(split: Dataset, root: str) -> Dataset:
    if split.location == root:
        return split
    prefix, members = folder_name(split.location) + "/", split.members
    if members is not None:
        shards = {x: replace(x, file=prefix + x.file) for x in set(members.shards)}
        members = Members(np.array([shards[x] for x in members.shards]), members.spans)

    def moved(paths: Texts) -> Texts:
        return np.array([path and prefix + path for path in paths], dtype=object)

    return replace(
        split,
        files=moved(split.files),
        members=members,
        masks=None if split.masks is None else moved(split.masks),
        skipped=tuple(replace(each, file=prefix + each.file) for each in split.skipped),
        stored_as={prefix + file: prefix + path for file, path in split.stored_as.items()},
    )
