"""Measuring every image of a dataset, with no model."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ifef.core.arrays import Ints
from ifef.core.evidence.evidence import Skipped
from ifef.core.evidence.predictions import NO_PREDICTION, Predictions
from ifef.core.parallel import available_cores, in_threads
from ifef.core.progress import track
from ifef.core.storage.digests import digest
from ifef.data.attributes import measure as attributes
from ifef.data.datasets import Dataset
from ifef.data.images.decode import UnreadableImageError, decode_photo
from ifef.data.images.duplicates import fingerprint


@dataclass(frozen=True, eq=False)
class Measured:
    """A dataset's readable images, with their measured scores and attributes among its columns."""

    dataset: Dataset
    rows: Ints
    """Where each image was before the unreadable ones moved to ``dataset.skipped``."""
    digests: Ints
    fingerprints: Sequence[int]
    """Empty unless they were asked for."""

    def table(self) -> Predictions:
        """Return the images as a table with no predictions, over the classes that have some."""
        dataset = self.dataset
        held, y_true = np.unique(dataset.labels.codes, return_inverse=True)
        return Predictions(
            classes=tuple(dataset.labels.levels[code] for code in held),
            y_true=y_true,
            y_pred=np.full(len(dataset), NO_PREDICTION),
            attributes=dataset.attributes,
            scores=dataset.scores,
            files=dataset.files,
            digests=self.digests,
        )


def measure_dataset(
    dataset: Dataset,
    *,
    settings: attributes.AttributeSettings = attributes.DEFAULT_SETTINGS,
    fingerprints: bool = False,
) -> Measured:
    """Decode each image once, and hash and measure it."""
    names = attributes.score_names(boxes=dataset.boxes is not None, settings=settings)
    values = np.empty((len(dataset), len(names)))
    digests = np.zeros(len(dataset), dtype=np.uint64)
    prints = [0] * len(dataset)

    def measure(row: int) -> Skipped | None:
        try:
            payload = dataset.read(row)
            photo = decode_photo(payload)
        except UnreadableImageError as error:
            return dataset.skipping(row, error.reason)
        box = None if dataset.boxes is None else dataset.boxes[row]
        image, size = photo.pixels, photo.full_size
        scores = attributes.measure_image(image, box=box, settings=settings, full_size=size)
        values[row] = list(scores.values())
        digests[row] = digest(payload)
        prints[row] = fingerprint(image) if fingerprints else 0
        return None

    losses: list[Skipped | None] = []
    with track("Measuring images", len(dataset)) as advance:
        for loss in in_threads(measure, range(len(dataset)), threads=available_cores()):
            losses.append(loss)
            advance()
    rows = np.flatnonzero([loss is None for loss in losses])
    kept = dataset.take(rows)
    scores = {name: values[rows, position] for position, name in enumerate(names)}
    kept = replace(
        kept,
        attributes={**attributes.derive_attributes(scores, settings), **kept.attributes},
        scores={**scores, **kept.scores},
        skipped=(*kept.skipped, *filter(None, losses)),
        warnings=(*kept.warnings, *attributes.attribute_warnings(scores)),
    )
    return Measured(kept, rows, digests[rows], [prints[row] for row in rows if fingerprints])
