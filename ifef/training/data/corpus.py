"""Reading a folder for training: its splits, its classes, and what cannot be used."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ifef.core.arrays import Bools, Ints, Texts
from ifef.core.errors import InputError, unknown_name
from ifef.core.evidence.columns import MISSING, Categorical
from ifef.core.evidence.data_spec import DEFAULT_DATA_SPEC, DataSpec
from ifef.core.evidence.evidence import Skipped
from ifef.core.formatting import counted, listing
from ifef.core.progress import log
from ifef.data.datasets import Dataset, find_splits
from ifef.data.datasets.measuring import measure_dataset
from ifef.data.datasets.pooling import UNSPLIT, column_text, pool_splits
from ifef.data.datasets.splits import SHARES, SPLITS, stratified_split
from ifef.training.data.images import Photos

VAL_SHARES = (0.85, 0.15, 0.0)
FEWEST_IMAGES = 3
"""Of a class: one each to train, validate and test on."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Corpus:
    """The splits of one dataset. No file's content is in two of them."""

    train: Photos
    val: Photos
    test: Photos
    """Empty if there is none, or if it was not asked for."""
    pool: Photos
    """Train and val together."""
    folders: Mapping[str, str]
    """Where each split is that the dataset marks itself. The others were drawn here."""
    skipped: tuple[Skipped, ...]
    notes: tuple[str, ...]
    warnings: tuple[str, ...]

    @property
    def one_folder(self) -> bool:
        """Whether all splits were drawn here, so that an audit of the folder meets all three."""
        return not self.folders


def read_corpus(
    location: str | Path,
    *,
    by: Sequence[str],
    test: bool,
    seed: int,
    spec: DataSpec = DEFAULT_DATA_SPEC,
) -> Corpus:
    """Read every image once, and settle the splits. ``by`` names the attributes of the cells."""
    dataset, splits = pool_splits(location, spec, splits=SPLITS if test else ("train", "val"))
    places, marked = find_splits(location), dataset.split.among if dataset.split else ()
    folders = {name: places.get(name, dataset.location) for name in marked}
    if folders and "train" not in splits.levels:
        raise InputError(
            f"{location} has {listing(splits.levels)} but no train split.",
            "Add one, or give a folder of class folders, which ifef then splits.",
        )
    dataset = dataset.spelt_as(by)
    _check_attributes(by, dataset, splits)
    measured = measure_dataset(dataset, fingerprints=True)
    photos, parts = Photos.of(measured, by), splits.take(measured.rows).values()
    # Measuring adds warnings on the attributes, which matter only where there are cells.
    warnings = [*(measured.dataset if by else dataset).warnings, *_lost(measured.dataset)]
    _warn(warnings)
    _check_classes(photos, np.isin(parts, ("train", UNSPLIT)), location)
    photos, notes = photos.grouped(by), list(dataset.notes)
    if not folders:
        parts = _drawn(photos, np.arange(len(photos)), SHARES, parts, seed)
        notes.append(f"The folder has no splits, so it was cut 70/15/15 by class with seed {seed}.")
    elif "val" not in folders:
        parts = _drawn(photos, np.flatnonzero(parts == "train"), VAL_SHARES, parts, seed)
        notes.append(f"There is no val split, so 15% of train was set aside with seed {seed}.")
    same, alike = _leaked(photos.digests, parts), _leaked(photos.families, parts)
    leaks = _leaks(photos.files[same], photos.files[alike & ~same])
    _warn(leaks)
    parts[same] = ""
    if not np.any(parts == "val"):
        raise InputError(
            f"{location} leaves no image to validate on.",
            "Add images that are not copies of others.",
        )
    return Corpus(
        train=photos.take(parts == "train"),
        val=photos.take(parts == "val"),
        test=photos.take(parts == "test"),
        pool=photos.take(np.isin(parts, ("train", "val"))),
        folders=folders,
        skipped=measured.dataset.skipped,
        notes=tuple(notes),
        warnings=(*warnings, *leaks),
    )


def _check_attributes(by: Sequence[str], dataset: Dataset, splits: Categorical) -> None:
    for name in by:
        if name not in dataset.column_names():
            raise unknown_name("attribute", name, dict.fromkeys(dataset.column_names()))
        if name in dataset.attributes or name in dataset.scores:
            known = ~np.isin(column_text(dataset, name), ("", MISSING))
            if lacking := [each for each in splits.levels if not known[splits.has(each)].any()]:
                raise InputError(
                    f"{dataset.location} has no value of {name!r} for the images of "
                    f"{listing(lacking)}.",
                    "Fill that column in the metadata of every split.",
                )


def _warn(warnings: list[str]) -> None:
    for warning in warnings:
        log.warning("%s", warning)


def _lost(dataset: Dataset) -> list[str]:
    if not dataset.skipped:
        return []
    reasons = listing((f"{each.file} ({each.reason})" for each in dataset.skipped), most=3)
    return [f"Skipped {counted(len(dataset.skipped), 'file')} in {dataset.location}: {reasons}."]


def _leaks(same: Texts, alike: Texts) -> list[str]:
    sentences = {
        f"Left {counted(len(same), 'image')} out of val or test, since an earlier split holds the "
        f"same file: {listing(same, most=3)}.": len(same),
        f"An earlier split holds a near copy of {counted(len(alike), 'image')} in val or test, "
        f"which flatters the results: {listing(alike, most=3)}.": len(alike),
    }
    return [sentence for sentence, count in sentences.items() if count]


def _check_classes(photos: Photos, trainable: Bools, location: object) -> None:
    counts = np.bincount(photos.labels[trainable], minlength=len(photos.classes))
    if np.count_nonzero(counts) < 2:
        held = [name for name, count in zip(photos.classes, counts, strict=True) if count]
        found = f"only one class ({listing(held)})" if held else "no readable image"
        raise InputError(
            f"{location} has {found} to train on, and a classifier needs two or more classes.",
            "Give a folder that holds one sub-folder of images for each class.",
        )
    if len(few := np.flatnonzero(counts < FEWEST_IMAGES)):
        names = listing(f"{photos.classes[k]} ({counted(counts[k], 'image')})" for k in few)
        raise InputError(
            f"{location} has too few readable images to train on for {names}; a class needs at "
            f"least {FEWEST_IMAGES}.",
            "Add images, or remove the class from every split.",
        )


def _drawn(photos: Photos, rows: Ints, shares: Sequence[float], parts: Texts, seed: int) -> Texts:
    """Return ``parts`` with these rows dealt out. Copies of a picture stay together."""
    dealt = parts.copy()
    split = stratified_split(
        photos.labels[rows], seed=seed, groups=photos.families[rows], shares=shares
    )
    for name, chosen in split.items():
        dealt[rows[chosen]] = name
    return dealt


def _leaked(marks: Ints, parts: Texts) -> Bools:
    """Return the images whose mark also occurs in an earlier split."""
    in_train, in_val = (np.isin(marks, marks[parts == name]) for name in ("train", "val"))
    return np.asarray((parts != "train") & in_train | (parts == "test") & in_val)
