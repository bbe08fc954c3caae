"""Decoding: any ordinary image file becomes upright 8-bit RGB, or is refused with a reason."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from pathlib import Path

import numpy as np
from PIL import Image, UnidentifiedImageError

from ifef.core.arrays import Bools, Pixels
from ifef.core.errors import InputError
from ifef.data.images.plain_jpeg import decode_plain_jpeg, plain_jpeg_size
from ifef.data.limits import MAX_IMAGE_BYTES, MAX_PIXELS, size_name

BACKDROP = (255, 255, 255)
"""What shows through transparent pixels."""

_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "WEBP": rb"RIFF....WEBP",
    "GIF": rb"GIF8[79]a",
    "TIFF": rb"II[*+]\x00|MM\x00[*+]",
    "BMP": rb"BM.{12}[\x0c\x28\x34\x38\x40\x6c\x7c]\x00\x00\x00",
    "AVIF": rb"....ftyp(avi[fs]|m[is]f1....(....){0,4}avi[fs])",
    "HEIF": rb"....ftyp(he[iv][cxms]|m[is]f1)",
    "PPM": rb"P[1-6]\s+[#0-9]",
    "JPEG2000": rb"\x00\x00\x00\x0cjP  |\xff\x4f\xff\x51",
}
_SIGNATURE = re.compile(
    b"|".join(b"(?P<%b>%b)" % (name.encode(), start) for name, start in _SIGNATURES.items()),
    re.DOTALL,
)
_TO_UPRIGHT = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_ORIENTATION = 0x0112

# Pillow's own size guard warns at a third of our limit, and it warns of damaged EXIF blocks,
# which do not touch the pixels. Its filter is global, so it cannot be set around each call.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.")
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MAX_PIXELS // 2)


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
    match = _SIGNATURE.match(payload)
    return None if match is None else match.lastgroup


def decode_image(payload: bytes) -> Pixels:
    """Return the first frame as upright RGB, (height, width, 3). The array may be read-only."""
    return decode_photo(payload).pixels


def decode_photo(payload: bytes, *, at_least: int | None = None) -> Photo:
    """Decode an image. With ``at_least``, a JPEG may come out at 1/2, 1/4 or 1/8 of its size.

    The JPEG decoder then skips the detail that a resize would discard, and both sides keep
    ``at_least`` pixels. Other formats are always decoded whole.
    """
    size = plain_jpeg_size(payload)
    if size is not None and size[0] * size[1] <= MAX_PIXELS:
        whole = at_least is None or min(size) < 2 * at_least
        if whole and (pixels := decode_plain_jpeg(payload)) is not None:
            return Photo(pixels, size)
    with _decoding(payload) as image:
        stored_size = image.size
        if at_least is not None and image.format in ("JPEG", "MPO"):
            image.draft(None, (at_least, at_least))
        reduced = image.size != stored_size
        image.load()
        # Some of Pillow's readers turn the image while they load it.
        width, height = stored_size if reduced else image.size
        orientation = _orientation(image)
        pixels = np.asarray(_upright(_to_rgb(image), orientation))
    return Photo(pixels, (width, height) if orientation >= 5 else (height, width))


def decode_mask(payload: bytes) -> Bools:
    """Return (height, width) whether each pixel of a mask file belongs to the object."""
    with _decoding(payload) as image:
        image.load()
    image = _upright(image, _orientation(image))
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
    if kind == "HEIF" and not _heif_is_installed():
        raise UnreadableImageError('HEIC needs the heif extra (pip install ".[heif]")')
    try:
        image = Image.open(BytesIO(payload), formats=(kind,))
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        yield image
    except Image.DecompressionBombError as error:
        raise UnreadableImageError(f"more than the limit of {MAX_PIXELS:,} pixels") from error
    except (MemoryError, UnreadableImageError):
        raise
    except Exception as error:  # Pillow's decoders raise a dozen unrelated types on bad bytes.
        if "truncated" in str(error).lower():
            raise UnreadableImageError(f"the {kind} file is cut short") from error
        detail = "" if isinstance(error, UnidentifiedImageError) else f" ({str(error).strip()})"
        raise UnreadableImageError(f"the {kind} file is damaged{detail}") from error


def _upright(image: Image.Image, orientation: int) -> Image.Image:
    return image.transpose(_TO_UPRIGHT[orientation]) if orientation in _TO_UPRIGHT else image


def _orientation(image: Image.Image) -> int:
    try:
        orientation = image.getexif().get(_ORIENTATION)
    except Exception:  # Viewers show a photo whose EXIF block is damaged as it is stored.
        return 1
    return int(orientation) if orientation in _TO_UPRIGHT else 1


def _what_else(payload: bytes) -> str:
    start = payload[:200].lstrip().lower()
    if not payload:
        return "the file is empty"
    if start.startswith(b"version https://git-lfs"):
        return "a Git LFS pointer, not the image (run git lfs pull)"
    if start.startswith((b"<!doctype html", b"<html")):
        return "a web page, not an image"
    return "not an image in a supported format"


@cache
def _heif_is_installed() -> bool:
    try:
        from pillow_heif import register_heif_opener
    except ImportError:
        return False
    register_heif_opener()
    return True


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
