"""The short way through an ordinary JPEG, whose pixels need no turning and no conversion.

OpenCV gives the same pixels as Pillow, sooner, and with the interpreter's lock released. But it
fills a file that is cut short with grey, and it prints libjpeg's complaints about the quirks of
cameras' own files. Those are left to Pillow.
"""

import struct

import cv2
import numpy as np

from ifef.core.arrays import Pixels

_START, _END = b"\xff\xd8\xff\xe0", b"\xff\xd9"
_SEGMENT, _FRAME = struct.Struct(">HH"), struct.Struct(">BHHB")
_FRAMES = (0xFFC0, 0xFFC1, 0xFFC2)
"""Baseline, extended and progressive, all Huffman-coded."""
_SCAN = 0xFFDA
_HARMLESS = frozenset((0xFFC4, 0xFFDB, 0xFFDD, 0xFFFE, *range(0xFFE0, 0xFFF0))) - {0xFFE1}
"""Tables, comments and applications' notes, but not EXIF and XMP, which can turn the photo."""


def plain_jpeg_size(payload: bytes) -> tuple[int, int] | None:
    """Return the (height, width) of a whole JFIF file in grey or colour. None for any other."""
    if not (payload.startswith(_START) and payload[6:10] == b"JFIF" and payload.endswith(_END)):
        return None
    at, size = 2, None
    while at + _SEGMENT.size + _FRAME.size <= len(payload):
        marker, length = _SEGMENT.unpack_from(payload, at)
        if marker == _SCAN:
            return size
        if marker in _FRAMES and size is None:
            bits, height, width, channels = _FRAME.unpack_from(payload, at + _SEGMENT.size)
            if bits != 8 or channels not in (1, 3):
                return None
            size = height, width
        elif marker not in _HARMLESS:
            return None
        at += 2 + length
    return None


def decode_plain_jpeg(payload: bytes) -> Pixels | None:
    """Decode a file that ``plain_jpeg_size`` accepts. None means that it is damaged."""
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    pixels = cv2.imdecode(np.frombuffer(payload, dtype=np.uint8), flags)
    return None if pixels is None else np.asarray(pixels)
