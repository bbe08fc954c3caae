"""An audit's photos, read again."""

from collections.abc import Callable

import numpy as np

from ifef.core.arrays import Pixels
from ifef.core.evidence.predictions import Predictions
from ifef.core.storage.digests import digest
from ifef.data.datasets import Dataset
from ifef.data.images.decode import UnreadableImageError, decode_photo


def photo_reader(
    dataset: Dataset, photos: Predictions, *, at_least: int | None
) -> Callable[[int], Pixels]:
    """Return a function that decodes a row of ``photos``, or raises ``UnreadableImageError``."""
    places = {file: place for place, file in enumerate(dataset.files)}

    def read(photo: int) -> Pixels:
        place = places[np.asarray(photos.files)[photo]]
        payload = dataset.read(place)
        if digest(payload) != int(np.asarray(photos.digests)[photo]):
            raise UnreadableImageError("it changed during the audit", dataset.path(place))
        return decode_photo(payload, at_least=at_least).pixels

    return read
