"""Small JPEGs of photos, plain or with a heat map drawn over them."""

from dataclasses import replace

import cv2
import numpy as np

from ifef.core.arrays import Floats, Pixels
from ifef.data.images.edits import brighten, mean_brightness
from ifef.data.images.recipes import Recipe

SIDE = 192
PHOTO_SIDE = 320
MOST_PICTURES = 300
TOTAL_BYTES = 2_700_000
"""For all pictures together. A page holds them a third larger, and must stay under 5 MB."""
_QUALITIES = (80, 65, 50, 35, 20)
_READABLE_BRIGHTNESS = 110
_MOST_GAIN = 8


def thumbnail(image: Pixels, side: int = SIDE) -> Pixels:
    """Return a photo with its longer side at ``side``."""
    scale = side / max(image.shape[:2])
    height, width = (max(1, round(length * scale)) for length in image.shape[:2])
    return np.asarray(cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA), np.uint8)


def encode_jpeg(image: Pixels, most_bytes: int) -> bytes:
    """Return the best JPEG that fits in ``most_bytes``, giving up quality and then size."""
    ordered = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    while True:
        for quality in _QUALITIES:
            options = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
            content = cv2.imencode(".jpg", ordered, options)[1].tobytes()
            if len(content) <= most_bytes:
                return content
        if max(ordered.shape[:2]) <= SIDE // 4:
            return content
        ordered = cv2.resize(ordered, None, fx=0.7, fy=0.7, interpolation=cv2.INTER_AREA)


def draw_heat(photo: Pixels, heat: Floats, recipe: Recipe, size: tuple[int, int]) -> Pixels:
    """Colour a grey copy of a photo by a map of the model's view, which may be a crop of it.

    A dark photo is brightened, so that the reader can see what lies under the colour.
    """
    gain = np.clip(_READABLE_BRIGHTNESS / max(mean_brightness(photo), 1), 1, _MOST_GAIN)
    grey = cv2.cvtColor(brighten(photo, float(gain)), cv2.COLOR_RGB2GRAY)[..., None]
    heat = np.nan_to_num(heat, posinf=0).astype(np.float32)
    view = cv2.resize(heat / (heat.max() or 1), size[::-1], interpolation=cv2.INTER_CUBIC)
    to_photo = _view_to_photo(recipe, grey.shape[:2], size)
    level = cv2.warpAffine(view, to_photo, grey.shape[1::-1]).clip(0, 1)
    colours = cv2.applyColorMap((255 * level).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    opacity = 0.35 + 0.3 * level[..., None]
    return np.asarray(opacity * colours + (1 - opacity) * grey, np.uint8)


def _view_to_photo(recipe: Recipe, photo: tuple[int, ...], size: tuple[int, int]) -> Floats:
    """Return the affine map from a view's pixels to the photo's, by resizing their coordinates."""
    coordinates = np.dstack([*np.indices(photo)[::-1], np.full(photo, 255)]).astype(np.uint8)
    seen = replace(recipe, filter="bilinear", pad_value=0).resize(coordinates, size)
    matrix = np.zeros((2, 3))
    for axis, line in enumerate((seen[size[0] // 2], seen[:, size[1] // 2])):
        places = np.flatnonzero(line[:, 2] == 255)
        slope, offset = np.polyfit(places, line[places, axis], 1) if len(places) > 1 else (1, 0)
        matrix[axis, axis], matrix[axis, 2] = slope, offset
    return matrix
