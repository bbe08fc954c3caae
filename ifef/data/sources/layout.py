"""Laying chosen images out as splits, class folders, masks and tables."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

import numpy as np

from ifef.core.arrays import Floats, Ints
from ifef.data.datasets.locations import is_clutter
from ifef.data.images.duplicates import group_duplicates, join_rows
from ifef.data.sources.catalogue import Catalogue
from ifef.data.tables import write_csv

_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f<>:"/\\|?*\ud800-\udfff]|^[.~\s]|[.\s]$')
_DEVICES = re.compile(r"con|prn|aux|nul|(com|lpt)[0-9]", re.IGNORECASE)
_LONGEST = 120
"""Bytes of a name, well inside every file system's limit."""


@dataclass(frozen=True, eq=False)
class Staged:
    """A chosen image, whose files wait in a scratch folder."""

    photo: int
    label: int
    image: Path
    mask: Path | None
    box: Floats
    digest: int
    fingerprints: tuple[int, int]
    credit: dict[str, str]


def related_groups(images: Sequence[Staged], clusters: Sequence[str] | None) -> tuple[Ints, int]:
    """Return groups that must share a split, and how many images have a near-duplicate."""
    rows = np.arange(len(images))
    links = [group_duplicates([each.fingerprints[i] for each in images]) for i in (0, 1)]
    near = np.any([np.bincount(link)[link] > 1 for link in links], axis=0)
    if clusters is not None:
        first: dict[str, int] = {}
        names = (clusters[each.photo] for each in images)
        links.append(np.array([first.setdefault(n, i) if n else i for i, n in enumerate(names)]))
    pairs = np.stack([np.tile(rows, len(links)), np.concatenate(links)])
    return join_rows(pairs, len(rows)), int(near.sum())


def lay_out(folder: Path, catalogue: Catalogue, splits: Mapping[str, Sequence[Staged]]) -> None:
    """Move the files into ``split/class/name``, and write each metadata.csv and credits.csv."""
    taken: set[str] = set()
    class_folders = [_unique(name, taken) for name in catalogue.classes]
    mask_folder = _unique("masks", taken)
    credits: list[dict[str, str]] = []
    names: set[str] = set()
    for split, images in splits.items():
        rows = []
        for image in sorted(images, key=lambda each: (each.label, each.photo)):
            source = catalogue.photos[image.photo]
            stem = _unique(PurePosixPath(source.replace("\\", "/")).stem, names)
            file = f"{class_folders[image.label]}/{stem}{image.image.suffix}"
            _move(image.image, folder / split / file)
            row: dict[str, object] = {"file_name": file, "label": catalogue.classes[image.label]}
            if not np.isnan(image.box).any():
                row |= zip(("xmin", "ymin", "xmax", "ymax"), image.box.round(6), strict=True)
            if image.mask is not None:
                row["mask"] = f"{mask_folder}/{stem}.png"
                _move(image.mask, folder / split / mask_folder / f"{stem}.png")
            rows.append(
                row | {name: cells[image.photo] for name, cells in catalogue.columns.items()}
            )
            credits.append({"file": f"{split}/{file}", "original": source, **image.credit})
        if rows:
            _write_rows(folder / split / "metadata.csv", rows)
    _write_rows(folder / "credits.csv", credits)


def _unique(name: str, taken: set[str]) -> str:
    """Return a name that is valid and visible on every system, and new in any letter case."""
    short = unicodedata.normalize("NFC", name).encode(errors="replace")[:_LONGEST]
    plain = _UNSAFE.sub("_", short.decode(errors="ignore")) or "_"
    plain += "_" if _DEVICES.fullmatch(plain) or is_clutter(plain) else ""
    candidate, number = plain, len(taken)
    while candidate.casefold() in taken:
        number += 1
        candidate = f"{plain}-{number}"
    taken.add(candidate.casefold())
    return candidate


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.rename(target)


def _write_rows(path: Path, rows: Sequence[Mapping[str, object]]) -> None:
    names = dict.fromkeys(name for row in rows for name in row)
    write_csv(path, {name: [row.get(name) for row in rows] for name in names})
