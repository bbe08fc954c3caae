"""Finding the split of a dataset that a table of predictions is about, and each row's image."""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ifef.core.arrays import Bools, Ints
from ifef.core.errors import InputError
from ifef.core.evidence.data_spec import DataSpec
from ifef.core.formatting import counted, listing
from ifef.core.remarks import Remark
from ifef.data.datasets import Dataset
from ifef.data.datasets.discovery import FOR_AUDITS, asked_split, open_split
from ifef.data.datasets.labels.candidates import listed_split
from ifef.data.datasets.labels.table import match_table
from ifef.data.datasets.locations import tidy
from ifef.data.datasets.matching import FileIndex, match_files
from ifef.data.datasets.scan import NoLabelsError
from ifef.data.predictions.reading import FILE_COLUMNS
from ifef.data.tables import Table


@dataclass(frozen=True, eq=False)
class Matched:
    """The images that a table's rows are about."""

    dataset: Dataset
    file_column: str
    places: Ints
    """Each row's position in ``dataset``, or -1."""
    elsewhere: Bools
    """The rows whose images are in another split, or are not among those of ``--where``."""


def match_rows(table: Table, data: str, spec: DataSpec, *, needs_labels: bool) -> Matched:
    """Take the best split that has some of the rows' images.

    A column that ``spec`` names is the table's own if it has one, and else the dataset's.
    """
    given = spec.file_column and table.find(spec.file_column)
    where = {name: values for name, values in spec.where.items() if not table.find(name)}
    whole = replace(
        spec,
        where={},
        file_column=None if given and spec.labels is None else spec.file_column,
        label_column=spec.label_column if needs_labels else None,
    )

    def opened(spec: DataSpec, *wanted: str) -> Dataset:
        return open_split(tidy(data), spec, wanted, needs_labels=needs_labels)

    first = opened(whole, *FOR_AUDITS)
    parts = {first.split.name if first.split else "": first}
    if first.split and not listed_split(str(spec.labels)):
        for name in (x for x in FOR_AUDITS if x in first.split.among and x not in parts):
            with suppress(InputError):
                parts[name] = opened(whole, name)
    column = given or _file_column(table, list(parts.values()))
    names = table.paths(column).tolist()
    found = {x: match_files(names, part, source=table.source) for x, part in parts.items()}
    fitting = [name for name, places in found.items() if (places >= 0).any()]
    if not fitting:
        raise InputError(
            f"No row of {table.source} names an image in {data}: it has {names[0]!r}, and the "
            f"folder has {first.files[0]!r}.",
            "Check --data, and name the images' column with --file-column.",
        )
    asked = asked_split(spec)
    taken = asked if asked is not None and asked in fitting else fitting[0]
    hits = found[taken] >= 0
    rivals = [x for x in fitting if (found[x][hits] >= 0).any()]
    if len(rivals) > 1 and taken != asked:
        raise InputError(
            f"Some names in {table.source} fit an image in each of the splits {listing(rivals)}.",
            f"Choose one, as in --where split={taken}.",
        )
    dataset, places = parts[taken], found[taken]
    if where:
        dataset = opened(replace(whole, where=where), *([taken] if taken else FOR_AUDITS))
        places = match_files(names, dataset, source=table.source)
    elsewhere = (places < 0) & np.any([each >= 0 for each in found.values()], axis=0)
    if (places < 0).all():
        raise InputError(f"No row of {table.source} is about a chosen image.", "Check --where.")
    return Matched(_told(dataset, int(elsewhere.sum())), column, places, elsewhere)


def _file_column(table: Table, parts: list[Dataset]) -> str:
    for part in parts:
        index = FileIndex(part.location, part.files.tolist())
        with suppress(NoLabelsError):
            if (reading := match_table(index, table, DataSpec(), "", is_list=False)).named:
                return reading.file_column
    return table.require(*FILE_COLUMNS, remedy="Name the images' with --file-column.")


def _told(dataset: Dataset, left_out: int) -> Dataset:
    """Say what was chosen. The dataset's own doubts are about all its images, not the rows'."""
    notes = [f"Left out {counted(left_out, 'row')} about other images."] * bool(left_out)
    warnings = [each for each in dataset.warnings if each not in dataset.doubts]
    if split := dataset.split:
        notes.insert(0, f"Using the {split.name} split, {split.place}.")
        if split.name == "train":
            lead = "The rows are about the train split."
            warnings.append(Remark(lead, "If the model learned from it, every result is too good."))
    return replace(dataset, notes=(*notes, *dataset.notes), warnings=tuple(warnings), doubts=())
