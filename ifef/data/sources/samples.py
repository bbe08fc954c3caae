"""Turning one annotated photo into one image of the new dataset."""

import io
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image

from ifef.core.arrays import Bools, Floats, Pixels
from ifef.core.storage.digests import digest
from ifef.data.images.decode import UnreadableImageError, decode_photo, image_format
from ifef.data.images.duplicates import fingerprint
from ifef.data.sources.catalogue import Original

MARGIN = 0.25
"""What a crop keeps on each side of the box, as a share of it, so that a background remains."""
_ENDINGS = {"JPEG": "jpg", "JPEG2000": "jp2"}
_STRETCH = 0.02
"""A photo that was resized after it was annotated keeps its shape to within rounding."""


@dataclass(frozen=True, eq=False)
class Sample:
    """An image's file, and what is known of it."""

    payload: bytes
    ending: str
    box: Floats
    mask: bytes | None
    """A PNG file."""
    digest: int
    """Of the original file."""
    fingerprints: tuple[int, int]
    """Of the whole photo, and of the image that is kept."""
    credit: dict[str, str]


def make_sample(original: Original, box: Floats, *, crop: bool) -> Sample:
    """Check that a photo decodes and fits its annotation. Unless cropped, it keeps its bytes."""
    pixels = decode_photo(original.payload, whole=crop).pixels
    height, width = pixels.shape[:2]
    shapes = {"annotation": original.size, "mask": getattr(original.mask, "shape", None)}
    for what, size in shapes.items():
        if size and (reason := misfit((height, width), size, what)):
            raise UnreadableImageError(reason)
    payload, kind = original.payload, image_format(original.payload) or ""
    mask = None if original.mask is None else _resized(original.mask, height, width)
    box, whole = box.clip(0, 1), fingerprint(pixels)
    if crop and not np.isnan(box).any():
        corners, limits = box.reshape(2, 2) * (width, height), np.array([width, height])
        margin = MARGIN * (corners[1] - corners[0])
        start = np.floor(corners[0] - margin).clip(0, limits - 1).astype(int)
        end = np.ceil(corners[1] + margin).clip(start + 1, limits).astype(int)
        if (end - start != limits).any():
            window = np.s_[start[1] : end[1], start[0] : end[0]]
            pixels, mask = pixels[window], None if mask is None else mask[window]
            box = ((corners - start) / (end - start)).ravel()
            kind = "JPEG" if kind == "JPEG" else "PNG"
            payload = _encoded(pixels, kind)
    return Sample(
        payload=payload,
        ending=_ENDINGS.get(kind, kind.lower()),
        box=box,
        mask=_encoded(mask, "PNG") if mask is not None and mask.any() else None,
        digest=digest(original.payload),
        fingerprints=(whole, whole if payload is original.payload else fingerprint(pixels)),
        credit=original.credit,
    )


def misfit(photo: Sequence[float], size: Sequence[float], what: str) -> str | None:
    """Say so if something of a (height, width) ``size`` cannot have been drawn on a photo."""
    height, width = photo
    if abs(size[1] / size[0] * height / width - 1) > _STRETCH + 1 / min(height, width):
        return f"it is {width}x{height} when upright, but its {what} is {size[1]:g}x{size[0]:g}"
    return None


def _resized(mask: Bools, height: int, width: int) -> Pixels:
    grey = mask.astype(np.uint8) * np.uint8(255)
    return np.asarray(cv2.resize(grey, (width, height), interpolation=cv2.INTER_NEAREST), np.uint8)


def _encoded(pixels: Pixels, kind: str) -> bytes:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind, quality=95, subsampling=0)
    return file.getvalue()
