"""The images behind a table of predictions: their labels, their attributes and their pictures."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from ifef.core.arrays import Ints, Texts
from ifef.core.errors import InputError, unknown_name
from ifef.core.evidence.columns import MISSING, Categorical
from ifef.core.evidence.data_spec import DataSpec
from ifef.core.evidence.evidence import Evidence, Picture, Skipped
from ifef.core.evidence.options import RunOptions
from ifef.core.formatting import counted, listing
from ifef.core.parallel import available_cores, in_threads
from ifef.core.remarks import Remark
from ifef.data.attributes.built_in import attribute_sources
from ifef.data.attributes.measure import AttributeSettings, attribute_warnings
from ifef.data.datasets import Dataset
from ifef.data.datasets.rows import looks_like_split, prediction_doubts
from ifef.data.images.decode import UnreadableImageError, decode_photo
from ifef.data.images.thumbnails import (
    MOST_PICTURES,
    PHOTO_SIDE,
    TOTAL_BYTES,
    encode_jpeg,
    thumbnail,
)
from ifef.data.names import normalise_name
from ifef.data.predictions.outcomes import LABEL_COLUMNS
from ifef.data.tables import Table
from ifef.inference.scoring.pipeline import score_dataset
from ifef.workflows.audit.predictions.matching import match_rows
from ifef.workflows.scoring.collecting import image_table
from ifef.workflows.tasks.subject import check_groups

_MOST_RELABELLED = 0.2
"""If more labels than this differ from the dataset's, the rows may be about other images."""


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
    doubts: list[Remark]

    @classmethod
    def open(
        cls,
        table: Table,
        data: str,
        spec: DataSpec,
        settings: AttributeSettings,
        *,
        used: Sequence[str],
    ) -> "TableImages":
        """Match the rows to the files. A table with no labels takes the dataset's.

        ``used`` are the columns that the user named.
        """
        label = table.find(*([spec.label_column] if spec.label_column else LABEL_COLUMNS))
        matched = match_rows(table, data, spec, needs_labels=label is None)
        dataset, file = matched.dataset, matched.file_column
        table, rows = table.take(~matched.elsewhere), matched.places[~matched.elsewhere]
        files = pa.array(np.where(rows < 0, table.paths(file), dataset.files[rows]).tolist())
        arrow = table.arrow.set_column(table.names.index(file), file, files)
        labels = np.where(rows < 0, "", dataset.labels.values()[rows])
        splits = {
            name: column
            for name, column in dataset.attributes.items()
            if not (dataset.split or table.find(name)) and looks_like_split(name, column.levels)
        }
        doubts = prediction_doubts(splits, rows[rows >= 0], used=used, source=dataset.location)
        if label is None:
            arrow = arrow.append_column(spec.label_column or "label", pa.array(labels.tolist()))
        else:
            doubts += _relabelled(table, label, labels, dataset.location)
        whole = not any(map(table.find, spec.where))
        return cls(replace(table, arrow=arrow), file, dataset, settings, whole, doubts)

    def adds(self, name: str) -> bool:
        """Whether an attribute has to come from the images, as the table has none of its name."""
        return self.table.find(name) is None

    def describe(
        self, evidence: Evidence, by: Sequence[str], options: RunOptions, *, cut: Collection[str]
    ) -> Evidence:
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
        stated = {name: column.take(found) for name, column in table.attributes.items()}
        labels = Categorical(table.y_true[found], table.classes)
        check_groups(
            replace(chosen, labels=labels, attributes={**chosen.attributes, **stated}),
            [name for name in by if name not in cut],
        )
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


def _relabelled(table: Table, column: str, labels: Texts, location: str) -> list[Remark]:
    """Doubt a table whose labels are often not those of its images, among the same names."""
    pairs = Counter(zip(table.texts(column), labels, strict=True))
    said, known = ({normalise_name(pair[side]) for pair in pairs} for side in (0, 1))
    # Numbers may stand for other classes in each.
    shared = {name for name in said & known - {"", MISSING} if not name.lstrip("-").isdecimal()}
    both = differing = 0
    for pair, count in pairs.items():
        if (names := set(map(normalise_name, pair))) <= shared:
            both, differing = both + count, differing + count * (len(names) > 1)
    lead = (
        f"{table.source} gives {differing:,} of {counted(both, 'image')} another label than "
        f"{location} does, so its rows may be about other images of the same names."
    )
    remedy = "Check --data. To take the dataset's labels, leave out the table's."
    return [Remark(lead, remedy)] if differing > _MOST_RELABELLED * both else []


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
