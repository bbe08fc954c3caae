"""The images behind a table of predictions: their labels, their attributes and their pictures."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ifef.core.arrays import Ints, Texts
from ifef.core.errors import InputError, unknown_name
from ifef.core.evidence.columns import MISSING
from ifef.core.evidence.data_spec import DataSpec
from ifef.core.evidence.evidence import Evidence, Picture, Skipped
from ifef.core.evidence.options import RunOptions
from ifef.core.formatting import counted, listing
from ifef.core.parallel import available_cores, in_threads
from ifef.core.remarks import Remark
from ifef.data.attributes.measure import AttributeSettings, attribute_warnings
from ifef.data.attributes.sources import attribute_sources
from ifef.data.datasets import Dataset, open_dataset
from ifef.data.datasets.matching import match_files
from ifef.data.images.decode import UnreadableImageError, decode_photo
from ifef.data.images.thumbnails import (
    MOST_PICTURES,
    PHOTO_SIDE,
    TOTAL_BYTES,
    encode_jpeg,
    thumbnail,
)
from ifef.data.predictions.outcomes import LABEL_COLUMNS
from ifef.data.predictions.reading import FILE_COLUMNS
from ifef.data.tables import Table
from ifef.inference.scoring.pipeline import score_dataset
from ifef.workflows.scoring.collecting import image_table

_LIKELY_FILE_COLUMNS = (*FILE_COLUMNS, "file_path", "filepath", "path", "image", "image_id")


@dataclass(frozen=True, eq=False)
class TableImages:
    """A table of predictions, and the dataset whose files it names."""

    table: Table
    """It has a column of labels, and its ``file_column`` spells files as the dataset does."""
    file_column: str
    dataset: Dataset
    settings: AttributeSettings
    whole: bool
    """Whether all the table's rows were chosen, so that every image should have one."""

    @classmethod
    def open(
        cls, table: Table, data: str, spec: DataSpec, settings: AttributeSettings
    ) -> "TableImages":
        """Match the rows to the files. A table with no labels takes the dataset's."""
        # A column that the table of predictions lacks is one of the dataset's own table.
        label = table.find(*([spec.label_column] if spec.label_column else LABEL_COLUMNS))
        file = table.find(*filter(None, [spec.file_column, *_LIKELY_FILE_COLUMNS]))
        rest = replace(spec, where={}, label_column=None if label else spec.label_column)
        if spec.file_column and spec.labels is None and table.find(spec.file_column):
            rest = replace(rest, file_column=None)
        file = file or table.require("file", remedy="Name the images' with --file-column.")
        dataset = open_dataset(data, rest, labelled=label is None)
        names = table.paths(file)
        rows = match_files(names.tolist(), dataset, source=table.source)
        if (rows < 0).all():
            raise InputError(
                f"No row of {table.source} names an image in {dataset.location}: it has "
                f"{names[0]!r}, and the folder has {dataset.files[0]!r}.",
                "Check --data, and name the images' column with --file-column.",
            )
        files = pa.array(np.where(rows < 0, names, dataset.files[rows]).tolist())
        arrow = table.arrow.set_column(table.names.index(file), file, files)
        if label is None:
            labels = np.where(rows < 0, "", dataset.labels.values()[rows])
            arrow = arrow.append_column(spec.label_column or "label", pa.array(labels.tolist()))
        return cls(replace(table, arrow=arrow), file, dataset, settings, whole=not spec.where)

    def adds(self, name: str) -> bool:
        """Whether an attribute has to come from the images, as the table has none of its name."""
        return self.table.find(name) is None

    def describe(self, evidence: Evidence, by: Sequence[str], options: RunOptions) -> Evidence:
        """Add the images' columns. A row whose image is absent or unreadable is skipped."""
        dataset, table = self.dataset.spelt_as(by), evidence.predictions
        known = dataset.column_names(self.settings)
        for name in by:
            if name not in (*known, *table.attributes, *table.scores):
                raise unknown_name("attribute", name, {*known, *table.attributes, *table.scores})
        assert table.files is not None
        places = self._places(table.files)
        found = np.flatnonzero(places >= 0)
        chosen = dataset.take(places[found])
        sources = attribute_sources(self.settings, boxes=dataset.boxes is not None)
        lost = dict.fromkeys(np.flatnonzero(places < 0).tolist(), "there is no such image")
        if len(found):
            scored = score_dataset([], chosen, options, sources=sources, title="Measuring images")
            lost |= {int(found[row]): reason for row, reason in scored.problems.items()}
        if len(lost) == len(table):
            raise InputError(
                f"No image in {dataset.location} could be read. {table.files[0]}: {lost[0]}.",
                "Check that the files are whole images.",
            )
        readable = ~np.isin(found, list(lost))
        images, kept = image_table(chosen, scored, sources, readable), table.take(found[readable])
        own = [name for name in by if name in known and not self.adds(name)]
        notes = [f"{listing(own)}: taken from the table, not from the images."] if own else []
        warnings = [*dataset.warnings, *attribute_warnings(images.scores)]
        if self.whole and (unnamed := len(dataset) - len(np.unique(places[found]))):
            lead = f"No row is about {counted(unnamed, 'image')} of {dataset.location}."
            warnings.append(Remark(lead, "If the model failed on them, the audit flatters it."))
        return replace(
            evidence,
            predictions=replace(
                kept,
                attributes={k: v for k, v in images.attributes.items() if self.adds(k)}
                | dict(kept.attributes),
                scores={k: v for k, v in images.scores.items() if self.adds(k)} | dict(kept.scores),
                digests=images.digests,
            ),
            run=replace(evidence.run, attribute_settings=self.settings.thresholds),
            skipped=(*evidence.skipped, *_skipped(evidence, lost)),
            notes=(*evidence.notes, *dataset.notes, *notes),
            warnings=(*evidence.warnings, *warnings),
        )

    def pictures(self, evidence: Evidence, rows: Sequence[int]) -> dict[int, Picture]:
        """Return a small JPEG of each row's image."""
        assert evidence.predictions.files is not None
        rows = list(dict.fromkeys(rows))[:MOST_PICTURES]

        def picture(place: int) -> Picture | None:
            with suppress(UnreadableImageError):
                image = decode_photo(self.dataset.read(place), at_least=PHOTO_SIDE).pixels
                small = thumbnail(image, min(PHOTO_SIDE, max(image.shape[:2])))
                return Picture(encode_jpeg(small, TOTAL_BYTES // len(rows)))
            return None

        places = self._places(evidence.predictions.files[rows]).tolist()
        made = in_threads(picture, places, threads=available_cores())
        return {row: each for row, each in zip(rows, made, strict=True) if each}

    def _places(self, files: Texts) -> Ints:
        position = {file: place for place, file in enumerate(self.dataset.files)}
        return np.array([position.get(file, -1) for file in files], dtype=np.int64)


def _skipped(evidence: Evidence, reasons: dict[int, str]) -> list[Skipped]:
    table = evidence.predictions
    assert table.files is not None
    columns = {name: table.attribute(name).values() for name in evidence.by}
    return [
        Skipped(
            table.files[row],
            reason,
            table.classes[table.y_true[row]],
            {name: levels[row] for name, levels in columns.items() if levels[row] != MISSING},
        )
        for row, reason in sorted(reasons.items())
    ]
