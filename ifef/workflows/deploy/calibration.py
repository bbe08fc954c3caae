"""Choosing the images that an int8 build is calibrated on."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from ifef.audit.cells.groups import cell_name
from ifef.audit.variants import Calibration
from ifef.core.arrays import Ints, ranks_within
from ifef.core.errors import InputError
from ifef.core.evidence.columns import bin_scores
from ifef.core.formatting import counted, listing
from ifef.core.progress import log
from ifef.data.attributes.measure import AttributeSettings
from ifef.data.datasets import Dataset, find_splits, open_dataset
from ifef.data.datasets.locations import is_url, tidy
from ifef.data.datasets.measuring import measure_dataset
from ifef.data.sources.boxes.opening import open_annotated

IMAGES = 192
"""Two thirds set the ranges, which have settled by then, and a third judges the candidates."""
_MOST_PIXELS = IMAGES * 256**2
"""All are held as tensors, and a large input gives each layer as many values in fewer images."""
_FEWEST = 12
_CANDIDATES = 1_000
"""The images that are measured to learn their cells. A cell of 1% still gets its ten."""


def open_calibration(given: str | Path | None, audited: Dataset) -> Dataset:
    """Open ``given``, or else the train or val split beside the audited one."""
    if given is not None:
        splits = find_splits(given) if is_url(str(given)) or Path(given).is_dir() else {}
        return open_dataset(splits.get("train") or splits.get("val") or given, labelled=False)
    here = audited.location if is_url(audited.location) else tidy(Path(audited.location).absolute())
    try:
        splits = find_splits(here.rpartition("/")[0] if is_url(here) else Path(here).parent)
    except InputError:
        splits = {}
    # A folder that merely lies next to one called train is no part of that dataset.
    others = [splits[name] for name in ("train", "val") if splits.get(name, here) != here]
    if here in splits.values() and others:
        return open_dataset(others[0], labelled=False)
    # The splits may be a column of the table, or the names of shards.
    for name in ("train", "val"):
        with suppress(InputError):
            other = open_dataset(audited.location, replace(audited.spec, where={"split": name}))
            if set(other.files).isdisjoint(audited.files):
                return other
    raise InputError(
        f"An int8 build needs calibration images, and {audited.location} has no train or val "
        "split beside it.",
        "Give --calibration a folder of images that are not being audited.",
    )


def open_annotated_calibration(data: str | Path, audited: Dataset) -> Dataset:
    """Open the photos of another split of a detector's dataset."""
    for name in ("train", "val"):
        with suppress(InputError):
            other, _ = open_annotated(data, replace(audited.spec, where={"split": name}))
            if set(other.files).isdisjoint(audited.files):
                return other
    return open_calibration(None, audited)


def choose_images(
    dataset: Dataset,
    by: Sequence[str],
    settings: AttributeSettings,
    *,
    audited: Ints,
    rng: np.random.Generator,
    size: tuple[int, int],
) -> tuple[Dataset, Calibration]:
    """Draw evenly from the cells, passing over any image whose digest is in ``audited``.

    A random draw would mirror the data's imbalance, and set the ranges for its common cells.
    """
    candidates = dataset.take(take_evenly(dataset.labels.codes, _CANDIDATES, rng))
    measured = measure_dataset(candidates, settings=settings)
    if unreadable := [each.file for each in measured.dataset.skipped]:
        log.warning("Not used for calibration, being unreadable: %s.", listing(unreadable, most=3))
    is_audited = np.isin(measured.digests, audited)
    pool = measured.dataset.take(~is_audited)
    if len(pool) < _FEWEST:
        raise InputError(
            f"Apart from the audited ones, {dataset.location} has "
            f"{counted(len(pool), 'readable image')}, and calibration needs {_FEWEST}.",
            f"Give --calibration a folder of other images, ideally {IMAGES} or more.",
        )
    cells = _cells(pool.spelt_as(by), by)
    count = min(IMAGES, max(_MOST_PIXELS // (size[0] * size[1]), IMAGES // 4))
    rows = take_evenly(np.unique(cells, return_inverse=True)[1], count, rng)
    chosen = pool.take(rng.permutation(rows))
    return chosen, Calibration(
        data=dataset.location,
        files=tuple(sorted(chosen.files)),
        by_cell=dict(sorted(Counter(cells[row] for row in rows).items())),
        left_out=int(is_audited.sum()),
    )


def take_evenly(codes: Ints, count: int, rng: np.random.Generator) -> Ints:
    """Return ``count`` random rows: one of each code in turn, until a code runs out."""
    order = rng.permutation(len(codes))
    order = order[np.argsort(codes[order], kind="stable")]
    # The last, partial turn goes to random codes.
    dealt = np.lexsort((rng.random(len(codes)), ranks_within(codes[order])))
    return np.sort(order[dealt[:count]])


def _cells(pool: Dataset, by: Sequence[str]) -> list[str]:
    known = [name for name in by if name in pool.attributes or name in pool.scores]
    if lacking := [name for name in by if name not in known]:
        log.warning(
            "%s has no %s, so calibration images are not spread over it.",
            pool.location,
            listing(lacking),
        )
    columns = [
        (
            pool.attributes[name] if name in pool.attributes else bin_scores(pool.scores[name])
        ).values()
        for name in known
    ]
    return [
        cell_name(label, dict(zip(known, levels, strict=True)))
        for label, *levels in zip(pool.labels.values(), *columns, strict=True)
    ]
