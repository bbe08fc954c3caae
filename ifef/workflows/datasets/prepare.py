"""Build a split dataset from annotated photos."""

import hashlib
import json
import math
import os
from collections import Counter
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np

from ifef.core.errors import InputError
from ifef.core.evidence.data_spec import DEFAULT_DATA_SPEC, DataSpec
from ifef.core.formatting import counted, listing
from ifef.core.storage.files import write_file, writing_to
from ifef.core.storage.folders import check_folder
from ifef.core.storage.records import read_record, to_json
from ifef.data.classes.lists import read_classes
from ifef.data.datasets.pooling import pool_splits
from ifef.data.datasets.splits import SPLITS, stratified_split
from ifef.data.sources.catalogue import Catalogue
from ifef.data.sources.coco import read_coco
from ifef.data.sources.folder import read_folder
from ifef.data.sources.labelling import RULES, label_photos
from ifef.data.sources.layout import lay_out, related_groups
from ifef.data.sources.open_images import read_open_images
from ifef.data.sources.open_images_files import sole_downloader
from ifef.data.sources.result import PREPARATION_FORMAT, Preparation, PrepareSettings
from ifef.data.sources.staging import staging
from ifef.data.sources.voc import read_voc
from ifef.workflows.arguments import as_names, choose
from ifef.workflows.datasets.images import Gathered, gather_images

FORMATS = {
    "open-images": read_open_images,
    "voc": read_voc,
    "coco": read_coco,
    "folder": read_folder,
}
RECORD = "prepare.json"


def prepare_dataset(
    kind: str,
    source: str | Path | None = None,
    *,
    out: str | Path,
    data_spec: DataSpec = DEFAULT_DATA_SPEC,
    classes: str | Path | Sequence[str] | None = None,
    per_class: int | None = None,
    subsets: str | Sequence[str] | None = None,
    several: str = "largest",
    min_area: float = 0.02,
    crop: bool = False,
    shares: str | Sequence[float] = (70, 15, 15),
    cluster: str | None = None,
    mirror: str | None = None,
    seed: int = 0,
) -> Preparation:
    """Write ``train``, ``val`` and ``test`` folders in ``out``, all at once or not at all.

    ``kind`` is the source's format. With no ``source``, Open Images is downloaded. Each other
    argument is the ``ifef prepare`` flag of its name. If ``out`` already holds what these
    arguments would make, it is left as it is.
    """
    settings = PrepareSettings(
        kind=choose(kind, list(FORMATS), kind="format"),
        source=None if source is None else str(source),
        classes=() if classes is None else read_classes(classes),
        subsets=as_names(subsets or ()),
        mirror=mirror,
        data_spec=replace(data_spec, labels=data_spec.labels and str(data_spec.labels)),
        per_class=per_class,
        several=choose(several, list(RULES), kind="rule for several classes named"),
        min_area=min_area,
        crop=crop,
        shares=_shares(shares),
        cluster=cluster,
        seed=seed,
    )
    folder = Path(out)
    _check(settings, folder)
    if (earlier := _already_made(settings, folder)) is not None:
        return earlier
    with staging(folder) as (staged, scratch), nullcontext() if source else sole_downloader():
        result = _build(FORMATS[settings.kind](settings), settings, folder, staged, scratch)
        write_file(staged / RECORD, to_json(result))
    return result


def _shares(given: str | Sequence[float]) -> tuple[float, ...]:
    parts = given.replace("/", ",").replace("%", "").split(",") if isinstance(given, str) else given
    try:
        shares = tuple(float(part) for part in parts)
    except ValueError:
        shares = ()
    whole = any(math.isclose(sum(shares), total, rel_tol=0.011) for total in (1, 100))
    if len(shares) != len(SPLITS) or not whole or min(shares) < 0:
        raise InputError(
            f"--shares {given} is not three shares that add up to 100.",
            "Give those of train, val and test, as in 70,15,15.",
        )
    return tuple(round(share / sum(shares), 9) for share in shares)


def _check(settings: PrepareSettings, folder: Path) -> None:
    if settings.kind != "folder" and (flags := settings.data_spec.flags()):
        raise InputError(f"{flags[0]} applies only to the format folder.", "Leave it out.")
    if not 0 <= settings.min_area <= 1:
        raise InputError(f"--min-area is {settings.min_area}.", "Give a share from 0 to 1.")
    if settings.per_class is not None and settings.per_class < 1:
        raise InputError(f"--per-class is {settings.per_class}.", "Give 1 or more.")
    if settings.source is None and settings.kind == "open-images":
        if not (settings.classes and settings.per_class):
            raise InputError(
                "A download needs --classes and --per-class, since Open Images has 1.9 million "
                "photos.",
                "Add them, as in --classes cat,dog --per-class 500, or name a local copy.",
            )
    elif settings.mirror is not None:
        raise InputError("--mirror applies only to a download.", "Leave it out, or the source.")
    elif folder.resolve().is_relative_to(settings.path().resolve()):
        raise InputError(
            f"--out {folder} lies inside the source, which would then hold its own copy.",
            "Choose a folder outside it.",
        )
    check_folder(folder, ())


def _already_made(settings: PrepareSettings, folder: Path) -> Preparation | None:
    """Return the record of a dataset that need not be made again. Refuse any other content."""
    with writing_to(folder):
        if not folder.exists() or not os.listdir(folder):  # noqa: PTH208
            return None
    remedy = "Choose another --out, or delete that folder."
    if not (folder / RECORD).exists():
        raise InputError(
            f"{folder} is not empty, and ifef will not replace it.", "Name a new folder."
        )
    earlier = read_record(Preparation, folder / RECORD, newest=PREPARATION_FORMAT, remedy=remedy)
    made = sum(sum(counts.values()) for counts in earlier.images.values())
    if replace(earlier.settings, mirror=settings.mirror) != settings:
        problem = "was prepared with other options"
    elif len(pool_splits(folder)[0]) != made:
        problem = "has lost or gained images since it was prepared"
    elif (
        settings.source and _sha256(FORMATS[settings.kind](settings)) != earlier.annotations_sha256
    ):
        problem = f"was prepared before {settings.source} changed"
    else:
        note = f"{folder} already holds this dataset, so nothing was written."
        return replace(earlier, out=str(folder), notes=(note, *earlier.notes))
    raise InputError(f"{folder} {problem}.", f"{remedy}")


def _sha256(catalogue: Catalogue) -> str:
    objects = catalogue.objects
    hashed = hashlib.sha256(
        json.dumps([catalogue.classes, catalogue.photos, catalogue.columns]).encode()
    )
    for column in (objects.photos, objects.labels, objects.boxes, objects.usable):
        hashed.update(np.nan_to_num(column.astype("<f8"), nan=-1).tobytes())
    return hashed.hexdigest()


def _build(
    catalogue: Catalogue, settings: PrepareSettings, folder: Path, staged: Path, scratch: Path
) -> Preparation:
    clusters = None
    if settings.cluster is not None:
        column = choose(settings.cluster, list(catalogue.columns), kind="metadata column")
        clusters = catalogue.columns[column]
    if settings.crop and len(boxes := catalogue.objects.boxes) and np.isnan(boxes).all():
        raise InputError(f"--crop needs boxes, and {settings.source} has none.", "Leave it out.")
    min_area = 0 if catalogue.labelled else settings.min_area
    rows, left_out = label_photos(catalogue.objects, several=settings.several, min_area=min_area)
    left_out = catalogue.left_out | left_out
    if not len(rows):
        reasons = "".join(f" {count:,}: {reason}." for reason, count in left_out.items())
        raise InputError(
            f"No photo has a usable {listing(catalogue.classes) or 'object'}.{reasons}",
            "Choose other --classes, or lower --min-area.",
        )
    found = gather_images(catalogue, rows, settings, scratch)
    images = sorted(found.images.values(), key=lambda image: image.photo)
    groups, near = related_groups(images, clusters)
    labels = [image.label for image in images]
    parts = stratified_split(labels, seed=settings.seed, groups=groups, shares=settings.shares)
    with writing_to(folder):
        lay_out(staged, catalogue, {name: [images[i] for i in at] for name, at in parts.items()})
    sizes = {name: Counter(labels[i] for i in at) for name, at in parts.items()}
    counts = {
        catalogue.classes[k]: {name: sizes[name][k] for name in SPLITS} for k in sorted(set(labels))
    }
    if found.copies:
        left_out["the same file as another photo"] = found.copies + len(found.conflicts)
    return Preparation(
        out=str(folder),
        settings=settings,
        annotations_sha256=_sha256(catalogue),
        images=counts,
        with_box=sum(not np.isnan(image.box).any() for image in images),
        with_mask=sum(image.mask is not None for image in images),
        near_duplicates=near,
        left_out=left_out,
        skipped=(*catalogue.skipped, *found.skipped),
        notes=catalogue.notes,
        warnings=(*catalogue.warnings, *_doubts(catalogue, settings, counts, found)),
    )


def _doubts(
    catalogue: Catalogue,
    settings: PrepareSettings,
    counts: dict[str, dict[str, int]],
    found: Gathered,
) -> list[str]:
    totals = {name: sum(sizes.values()) for name, sizes in counts.items()}
    wanted = [name for name, share in zip(SPLITS, settings.shares, strict=True) if share]
    doubts = {
        "No image of {}.": [name for name in catalogue.classes if name not in counts]
        if settings.classes
        else [],
        f"Fewer than {counted(settings.per_class or 0, 'image')} of {{}}.": [
            f"{name} ({total:,})"
            for name, total in totals.items()
            if total < (settings.per_class or 0)
        ],
        "Too few unrelated images to reach every split: {}.": [
            name for name, sizes in counts.items() if not all(sizes[each] for each in wanted)
        ],
        "Copies of one file have different labels, so none was kept: {}.": [
            *found.conflicts.values()
        ],
    }
    return [text.format(listing(names)) for text, names in doubts.items() if names]
