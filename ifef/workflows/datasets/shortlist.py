"""List the unlabelled photos that would do most to settle an undecided audit."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ifef.audit.report import REPORT_FORMAT
from ifef.audit.shortlist import GroupNeed, Pick, Shortlist, choose_photos
from ifef.core.arrays import Bools
from ifef.core.errors import InputError
from ifef.core.evidence.columns import MISSING, cut_at
from ifef.core.evidence.data_spec import DEFAULT_DATA_SPEC, DataSpec
from ifef.core.evidence.evidence import Evidence
from ifef.core.formatting import counted, listing
from ifef.core.storage.folders import reading_folder
from ifef.core.storage.records import read_record
from ifef.data.attributes.measure import AttributeSettings
from ifef.data.datasets import Dataset, open_dataset
from ifef.data.datasets.measuring import Measured
from ifef.data.datasets.pooling import column_text
from ifef.data.images.duplicates import group_duplicates
from ifef.data.tables import write_csv
from ifef.workflows.audit_folder import load_evidence
from ifef.workflows.datasets.inspect import measure


@dataclass(frozen=True)
class _Cell:
    class_: str
    group: dict[str, str]
    n: int
    more_images: int


@dataclass(frozen=True)
class _Judged:
    """The part of report.json that depends on the policy, which the evidence does not record."""

    verdict: str
    cells: tuple[_Cell, ...]


def shortlist_photos(
    data: str | Path,
    audit: str | Path,
    *,
    data_spec: DataSpec = DEFAULT_DATA_SPEC,
    budget: int | None = None,
    out: str | Path | None = None,
    seed: int = 0,
) -> Shortlist:
    """Choose at most ``budget`` photos of ``data`` to label, and write them to the CSV ``out``."""
    if budget is not None and budget < 1:
        raise InputError(f"--budget is {budget}.", "Give 1 or more.")
    # People write their labels into this file, so it is never replaced.
    if out is not None and (Path(out).exists() or Path(out).suffix.lower() != ".csv"):
        raise InputError(f"--out {out} exists, or does not end in .csv.", "Name a new CSV file.")
    evidence = load_evidence(audit)
    with reading_folder(Path(audit)) as path_of:
        remedy = "Run the audit again."
        judged = read_record(_Judged, path_of("report.json"), newest=REPORT_FORMAT, remedy=remedy)
    dataset = open_dataset(data, data_spec, labelled=False).spelt_as(evidence.by)
    _check_columns(dataset, evidence)
    if not any(cell.more_images for cell in judged.cells):
        return _nothing_to_settle(dataset, audit, judged, seed)
    settings = AttributeSettings(**evidence.run.attribute_settings)
    measured, _ = measure(dataset, evidence.by, settings)
    groups = list({tuple(cell.group.items()): cell.group for cell in judged.cells}.values())
    classes = list(dict.fromkeys(cell.class_ for cell in judged.cells))
    counts = np.array([(cell.n, cell.more_images) for cell in judged.cells])
    held, needed = counts.T.reshape(2, len(classes), len(groups))
    place = {tuple(group[name] for name in evidence.by): g for g, group in enumerate(groups)}
    levels = [_levels(measured.dataset, evidence, name) for name in evidence.by]
    index = np.array(
        [place.get(tuple(c[row] for c in levels), -1) for row in range(len(measured.rows))]
    )
    fresh = _fresh(measured, evidence)
    notes = [*measured.dataset.notes]
    if repeats := int(np.count_nonzero(~fresh)):
        notes.append(
            f"Passed over {counted(repeats, 'copy', 'copies')} of other or audited photos."
        )
    if outside := int(np.count_nonzero(fresh & (index < 0))):
        notes.append(f"Passed over {counted(outside, 'photo')} in groups that the audit lacks.")
    index[~fresh] = -1
    rows, chances = choose_photos(index, held, needed, rng=np.random.default_rng(seed))
    rows, chances = rows[:budget], chances[:budget]
    in_pool, listed = Counter(index.tolist()), Counter(index[rows].tolist())
    result = Shortlist(
        data=dataset.location,
        audit=str(audit),
        verdict=judged.verdict,
        seed=seed,
        pool=int(np.count_nonzero(index >= 0)),
        groups=tuple(
            GroupNeed(
                group=groups[g],
                more_images={
                    c: n for c, n in zip(classes, needed[:, g].tolist(), strict=True) if n
                },
                in_pool=in_pool[g],
                listed=listed[g],
                expected=float(chances[index[rows] == g].sum()),
            )
            for g in np.flatnonzero(needed.any(axis=0)).tolist()
        ),
        photos=tuple(
            Pick(file=measured.dataset.files[row], group=groups[index[row]], chance=chance)
            for row, chance in zip(rows, chances.tolist(), strict=True)
        ),
        skipped=measured.dataset.skipped,
        notes=tuple(notes),
        warnings=measured.dataset.warnings,
    )
    if out is not None and result.photos:
        _write(Path(out), result, [name for name in evidence.by if name in dataset.attributes])
    return result


def _check_columns(dataset: Dataset, evidence: Evidence) -> None:
    known = dataset.column_names()
    if absent := [name for name in evidence.by if name not in known]:
        raise InputError(
            f"The audit is by {listing(absent)}, which cannot be measured from the photos in "
            f"{dataset.location}.",
            "Give that folder a metadata.csv with those columns.",
        )


def _nothing_to_settle(dataset: Dataset, audit: object, judged: _Judged, seed: int) -> Shortlist:
    note = (
        "The audit names no cell in which more images would settle it. Its report says why."
        if judged.verdict == "inconclusive"
        else f"The audit's verdict is {judged.verdict}, and no cell is waiting for images."
    )
    return Shortlist(
        data=dataset.location,
        audit=str(audit),
        verdict=judged.verdict,
        seed=seed,
        pool=len(dataset),
        groups=(),
        photos=(),
        skipped=dataset.skipped,
        notes=(note,),
        warnings=(),
    )


def _levels(pool: Dataset, evidence: Evidence, name: str) -> list[str]:
    """Return the pool's levels. A number is cut at the audit's own edges."""
    audited = evidence.predictions
    if name in audited.attributes:
        return [text or MISSING for text in column_text(pool, name)]
    try:
        numbers = [np.nan if x in ("", MISSING) else float(x) for x in column_text(pool, name)]
    except ValueError as error:
        raise InputError(
            f"{name} is a number in the audit, but text in {pool.location}.", "Mend that column."
        ) from error
    return list(cut_at(np.array(numbers), audited.attribute(name).edges or ()).values())


def _fresh(measured: Measured, evidence: Evidence) -> Bools:
    """Return which photos are the first of their look-alikes, none of which was audited."""
    first = group_duplicates(measured.fingerprints, measured.digests)
    audited = evidence.predictions.digests
    seen = first[:0] if audited is None else first[np.isin(measured.digests, audited)]
    return np.asarray((first == np.arange(len(first))) & ~np.isin(first, seen))


def _write(path: Path, result: Shortlist, columns: list[str]) -> None:
    """Write the columns of a metadata.csv, with the labels left to fill in."""
    photos = result.photos
    write_csv(
        path,
        {
            "file_name": [photo.file for photo in photos],
            "label": [None] * len(photos),
            **{name: [photo.group[name] for photo in photos] for name in columns},
        },
    )
