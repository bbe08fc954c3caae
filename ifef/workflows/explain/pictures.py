"""Small pictures of an audit's example images, with what the model looked at drawn over them."""

from collections.abc import Sequence

import numpy as np

from ifef.core.arrays import Pixels
from ifef.core.errors import describe
from ifef.core.evidence.evidence import Evidence, Picture
from ifef.core.evidence.measurements import ExplanationLog
from ifef.core.evidence.predictions import NO_PREDICTION
from ifef.core.formatting import counted
from ifef.core.parallel import available_cores, in_threads, slices
from ifef.core.progress import log, track
from ifef.core.storage.cache import cache_key, open_cache
from ifef.core.storage.digests import source_digest
from ifef.data.images.decode import UnreadableImageError
from ifef.data.images.thumbnails import (
    MOST_PICTURES,
    PHOTO_SIDE,
    TOTAL_BYTES,
    draw_heat,
    encode_jpeg,
    thumbnail,
)
from ifef.workflows.explain.images import AuditImages, explainer_of
from ifef.workflows.scoring import ModelOnDataset

_MOST_OVERLAYS, _MOST_OCCLUDED = 48, 24
"""Each overlay runs the model once, or 50 times by occlusion, so only the first rows get one."""


def take_pictures(
    subject: ModelOnDataset, evidence: Evidence, rows: Sequence[int], *, overlays: bool
) -> dict[int, Picture]:
    """Return a JPEG of the first rows' photos and, with ``overlays``, one that shows the evidence.

    An overlay is for the predicted class. A picture that cannot be made is left out with a warning.
    """
    audited, rows = AuditImages(subject, evidence), list(dict.fromkeys(map(int, rows)))
    rows = evidence.conditions.with_samples(rows)[:MOST_PICTURES]
    how = evidence.explanations.log if evidence.explanations else ExplanationLog()
    table, classifier = evidence.predictions, subject.classifier
    drawn = [row for row in rows if overlays and table.y_pred[row] != NO_PREDICTION]
    occluded = how.saliency_method == "occlusion"
    drawn = drawn[: _MOST_OCCLUDED if occluded else _MOST_OVERLAYS]
    limit = TOTAL_BYTES // max(1, len(rows) + len(drawn))
    way = (overlays and source_digest(), how.overlay_method, limit)
    prefix = cache_key("overlay", audited.model_key(), way)
    digests = table.digests if table.digests is not None else np.zeros(len(table), np.uint64)
    keys = {row: prefix + digests[row].tobytes() for row in drawn}
    failures: dict[int, str] = {}

    with open_cache(subject.options.run.cache and table.digests is not None) as cache:
        known = cache.get(keys.values())
        missing = {row for row in drawn if keys[row] not in known}
        heat = None
        try:
            if missing:
                heat = explainer_of(subject, how.feature_tensor).open_overlays()
        except Exception as error:
            failures = dict.fromkeys(missing, describe(error))

        def work(piece: slice) -> dict[int, Picture]:
            small: dict[int, Pixels] = {}
            views: dict[int, Pixels] = {}
            for row in rows[piece]:
                try:
                    image = audited.image(row, rough=row not in missing)
                except UnreadableImageError as error:
                    failures[row] = describe(error)
                    continue
                small[row] = thumbnail(image, min(PHOTO_SIDE, max(image.shape[:2])))
                if row in missing:
                    views[row] = classifier.resize(image)
            made = {row: known[keys[row]] for row in small if keys.get(row) in known}
            try:
                if heat and views:
                    maps = heat(np.stack(list(views.values())), table.y_pred[list(views)])
                    for row, values in zip(views, maps, strict=True):
                        under = thumbnail(small[row])
                        overlay = draw_heat(under, values, classifier.recipe, classifier.size)
                        made[row] = encode_jpeg(overlay, limit)
            except Exception as error:
                failures.update(dict.fromkeys(views, describe(error)))
            return {row: Picture(encode_jpeg(small[row], limit), made.get(row)) for row in small}

        pictures: dict[int, Picture] = {}
        pieces = slices(len(rows), classifier.batch_size)
        with track("Picturing examples", len(rows)) as advance:
            for found in in_threads(work, pieces, threads=available_cores()):
                pictures |= found
                advance(len(found))
        fresh = ((row, pictures[row].overlay) for row in missing if row in pictures)
        cache.put({keys[row]: overlay for row, overlay in fresh if overlay})
    if failures:
        count = counted(len(failures), "example")
        log.warning("The pictures of %s are incomplete. %s", count, failures[min(failures)])
    return pictures
