"""Decoding: any ordinary image file becomes upright 8-bit RGB, or is refused with a reason."""

import re
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path
from typing import cast

import numpy as np
from PIL import Image, ImageOps

from ifef.core.arrays import Bools, Pixels
from ifef.core.errors import InputError
from ifef.data.images.plain_jpeg import decode_plain_jpeg, plain_jpeg_size
from ifef.data.limits import MAX_IMAGE_BYTES, MAX_PIXELS, size_name

BACKDROP = (255, 255, 255)
"""What shows through transparent pixels."""

_HUGE, _SHRINK = 1 << 26, 4
"""Past so many pixels, an image and its copies take gigabytes. A quarter of its side is ample."""
_one_thread = ThreadPoolExecutor(1)
"""Decodes huge images in turn. With a lock, glibc would keep the freed memory of each thread."""
_FORMATS = ("JPEG", "PNG", "GIF", "BMP", "PPM", "WEBP", "TIFF", "AVIF", "JPEG2000")
_HEIF = re.compile(rb"....ftyp(he[iv][cxms]|m[is]f1(?!.{4,20}avi[fs]))", re.DOTALL)
"""Pillow knows it only once a plugin is registered, which would change the caller's process."""


class UnreadableImageError(InputError):
    """One image cannot be used. ``reason`` is a phrase for the list of skipped files."""

    def __init__(self, reason: str, file: str = "the image") -> None:
        super().__init__(f"Cannot use {file}: {reason}.", "Replace the file, or remove it.")
        self.reason, self.file = reason, file
        self.args = (reason, file)  # From these, pickle makes the error again.

    def __str__(self) -> str:
        return f"{self.cause}\n{self.remedy}"


@dataclass(frozen=True, eq=False)
class Photo:
    """A decoded image, which may be smaller than its file says."""

    pixels: Pixels
    full_size: tuple[int, int]
    """The upright (height, width) before any reduction."""


def image_format(payload: bytes) -> str | None:
    """Return the format that a file's first 64 bytes announce, whatever its extension."""
    if _HEIF.match(payload):
        return "HEIF"
    Image.preinit()
    for kind in _FORMATS:
        if kind not in Image.OPEN:
            Image.init()
        if (accept := Image.OPEN[kind][1]) and accept(payload[:16]):
            return kind
    return None


def decode_image(payload: bytes) -> Pixels:
    """Return the first frame as upright RGB, (height, width, 3). The array may be read-only."""
    return decode_photo(payload).pixels


def decode_photo(payload: bytes, *, at_least: int | None = None, whole: bool = False) -> Photo:
    """Decode an image. With ``at_least``, a JPEG may come out at 1/2, 1/4 or 1/8 of its size.

    The JPEG decoder then skips the detail that a resize would discard, and both sides keep
    ``at_least`` pixels. A huge image of any format comes out at 1/4, unless it must be ``whole``.
    """
    size = plain_jpeg_size(payload)
    if size is not None and size[0] * size[1] <= _HUGE:
        as_it_is = at_least is None or min(size) < 2 * at_least
        if as_it_is and (pixels := decode_plain_jpeg(payload)) is not None:
            return Photo(pixels, size)
    with _decoding(payload) as image:
        stored = image.size
        if _is_huge(image) and not whole:
            at_least = at_least or min(stored) // _SHRINK or 1
        if at_least is not None and image.format in ("JPEG", "MPO"):
            image.draft(None, (at_least, at_least))
        drafted = image.size

        def finish() -> Photo:
            with closing(image):
                _load_upright(image)
                width, height = stored if image.size == drafted else stored[::-1]
                rgb = _shrunk(image) if _is_huge(image) and not whole else _to_rgb(image)
                return Photo(np.asarray(rgb), (height, width))

        return _one_thread.submit(finish).result() if _is_huge(image) else finish()


def decode_mask(payload: bytes) -> Bools:
    """Return (height, width) whether each pixel of a mask file belongs to the object."""
    with _decoding(payload) as image:
        if _is_huge(image):
            _one_thread.submit(_load_upright, image).result()
        else:
            _load_upright(image)
    if image.mode in ("RGBA", "LA") and np.asarray(image)[..., -1].min() < 128:
        return np.asarray(image)[..., -1] >= 128
    values = np.asarray(image.convert("RGB") if len(image.getbands()) > 1 else image)
    values = values.max(axis=2) if values.ndim == 3 else values
    # Lossy compression leaves faint specks around the object.
    return np.asarray(values > (values.max() // 2 if image_format(payload) == "JPEG" else 0))


def read_image_bytes(path: str | Path) -> bytes:
    """Return a local file's bytes, unless there are too many."""
    try:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123 - Path() costs more than the read
            check_file_size(file.seek(0, 2), str(path))
            file.seek(0)
            return file.readall()
    except OSError as error:
        raise UnreadableImageError(f"cannot be read ({error.strerror})", str(path)) from error


def check_file_size(size: int, file: str) -> None:
    """Refuse an image file above the limit."""
    if size > MAX_IMAGE_BYTES:
        raise UnreadableImageError(f"larger than the limit of {size_name(MAX_IMAGE_BYTES)}", file)


@contextmanager
def _decoding(payload: bytes) -> Iterator[Image.Image]:
    """Yield an image whose header is read and checked. A failure in the block gets a reason."""
    kind = image_format(payload)
    if kind is None:
        raise UnreadableImageError(_what_else(payload))
    try:
        # Image.open would apply the process's own limit on pixels, in place of ours.
        image = _open_heif(payload) if kind == "HEIF" else Image.OPEN[kind][0](BytesIO(payload), "")
        if image.width * image.height > MAX_PIXELS:
            raise UnreadableImageError(f"more than the limit of {MAX_PIXELS:,} pixels")
        yield image
    except Image.DecompressionBombError as error:
        raise UnreadableImageError("more pixels than Pillow's MAX_IMAGE_PIXELS allows") from error
    except (MemoryError, UnreadableImageError):
        raise
    except Exception as error:  # Pillow's decoders raise a dozen unrelated types on bad bytes.
        if "truncated" in str(error).lower():
            raise UnreadableImageError(f"the {kind} file is cut short") from error
        raise UnreadableImageError(f"the {kind} file is damaged ({str(error).strip()})") from error


def _is_huge(image: Image.Image) -> bool:
    return image.width * image.height > _HUGE


def _shrunk(image: Image.Image) -> Image.Image:
    """Average blocks of pixels, a strip at a time, so that no second copy is made."""
    image = _to_eight_bits(image) if image.mode == "F" else image
    width, height = image.size
    small = Image.new("RGB", (-(-width // _SHRINK), -(-height // _SHRINK)))
    step = _SHRINK * max(1, (_HUGE >> 6) // width)
    for top in range(0, height, step):
        strip = _to_rgb(image.crop((0, top, width, min(top + step, height))))
        small.paste(strip.reduce(_SHRINK), (0, top // _SHRINK))
    return small


def _load_upright(image: Image.Image) -> None:
    image.load()
    # Viewers show a photo whose EXIF block is damaged as it is stored.
    with suppress(Exception):
        ImageOps.exif_transpose(image, in_place=True)


def _what_else(payload: bytes) -> str:
    start = payload[:200].lstrip().lower()
    if not payload:
        return "the file is empty"
    if start.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not the image (run git lfs pull)"
    if start.startswith((b"<!doctype html", b"<html")):
        return "a web page, not an image"
    return "not an image in a supported format"


def _open_heif(payload: bytes) -> Image.Image:
    try:
        from pillow_heif import HeifImageFile
    except ImportError as error:
        raise UnreadableImageError('HEIC needs the heif extra (pip install ".[heif]")') from error
    return cast("Image.Image", HeifImageFile(BytesIO(payload)))


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        image = _to_eight_bits(image)
    if image.has_transparency_data:
        backdrop = Image.new("RGBA", image.size, BACKDROP)
        image = Image.alpha_composite(backdrop, image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _to_eight_bits(image: Image.Image) -> Image.Image:
    """Scale deep grey by its type's range. Pillow's own conversion clips it to white."""
    values = np.asarray(image)
    low, high = values.min(), values.max()
    full = 65535 if image.mode != "F" else 1 if high <= 1 else 255
    if not 0 <= low <= high <= full:
        raise UnreadableImageError(f"its values ({low:g} to {high:g}) have no standard range")
    grey = Image.fromarray(np.rint(values * np.float32(255 / full)).astype(np.uint8))
    if "transparency" in image.info:
        grey.putalpha(Image.fromarray((values != image.info["transparency"]) * np.uint8(255)))
    return grey
