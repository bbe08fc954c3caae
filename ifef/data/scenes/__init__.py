"""Drawn scenes whose class, lighting, background and outline are known.

The demo audits them, and the tests use them as data with a ground truth.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from ifef.core.arrays import Bools, Floats, Pixels
from ifef.core.progress import track
from ifef.core.storage.files import write_file, writing_to
from ifef.data.scenes.figures import FIGURES, Part
from ifef.data.scenes.rooms import SIDE, draw_room, light

CLASSES = tuple(FIGURES)

DEMO_MODEL = Path(__file__).with_name("demo_model.onnx")
"""A small classifier of these scenes, trained with almost no image of ``WEAK_CELL``."""

WEAK_CELL = "chair/low/complex"

CELLS = {
    f"{name}/{'low' if dark else 'high'}/{'complex' if cluttered else 'simple'}": (
        index,
        dark,
        cluttered,
    )
    for (index, name), dark, cluttered in product(enumerate(CLASSES), (True, False), (True, False))
}
"""Each cell's class index, and whether it is dark and cluttered."""

TRAINING_SIZES = dict.fromkeys(CELLS, 150) | {WEAK_CELL: 2}
"""The scenes of each cell that ``DEMO_MODEL`` was trained on."""

_SUBPIXEL_BITS = 4


@dataclass(frozen=True, eq=False)
class Scene:
    """A 224x224 picture of one subject in a room."""

    image: Pixels
    box: tuple[float, float, float, float]
    """The subject's xmin, ymin, xmax and ymax, in 0-1."""
    mask: Bools


def draw_scene(rng: np.random.Generator, class_index: int, *, dark: bool, cluttered: bool) -> Scene:
    """Draw a scene that measures as low light if ``dark``, and as complex if ``cluttered``."""
    image = draw_room(rng, cluttered=cluttered)
    parts = FIGURES[CLASSES[class_index]](rng)
    height = SIDE * rng.uniform(0.44, 0.72)
    scale = np.array([height * rng.choice((-1, 1)), -height])
    reach = height * max(float(np.abs(corners[:, 0]).max()) for corners, _ in parts)
    foot = np.array([rng.uniform(reach + 4, SIDE - reach - 4), rng.uniform(196, 216)])

    mask = paint(image, parts, scale, foot)
    return Scene(light(image, rng, dark=dark), box_of(mask), mask.astype(bool))


def paint(image: Pixels, parts: Sequence[Part], scale: Floats, foot: Floats) -> Pixels:
    """Stand a figure and its shadow in a room, and return its mask."""
    reach = abs(scale[0]) * max(float(np.abs(corners[:, 0]).max()) for corners, _ in parts)
    shaded = image.copy()
    cv2.ellipse(shaded, (foot.tolist(), (2.1 * reach, 16), 0), (0, 0, 0), cv2.FILLED, cv2.LINE_AA)
    cv2.addWeighted(shaded, 0.22, image, 0.78, 0, dst=image)
    mask = np.zeros((SIDE, SIDE), dtype=np.uint8)
    for corners, colour in parts:
        polygon = [np.rint((corners * scale + foot) * 2**_SUBPIXEL_BITS).astype(np.int32)]
        cv2.fillPoly(image, polygon, colour.tolist(), cv2.LINE_AA, _SUBPIXEL_BITS)
        cv2.fillPoly(mask, polygon, (1,), cv2.LINE_8, _SUBPIXEL_BITS)
    return mask


def box_of(mask: Pixels) -> tuple[float, float, float, float]:
    """Return a mask's xmin, ymin, xmax and ymax, in 0-1."""
    left, top, width, tall = cv2.boundingRect(mask)
    return left / SIDE, top / SIDE, (left + width) / SIDE, (top + tall) / SIDE


def write_scenes(
    folder: Path, *, per_cell: int, seed: int, sizes: Mapping[str, int] | None = None
) -> None:
    """Write a dataset of scenes: class folders, and their boxes in ``metadata.csv``.

    A file's name gives its truth, as in ``chair/low-complex-007.jpg``. ``sizes`` replaces
    ``per_cell`` for the cells that it names, as in ``{"chair/low/complex": 2}``.
    """
    counts = dict.fromkeys(CELLS, per_cell) | dict(sizes or {})
    rows = ["file_name,label,xmin,ymin,xmax,ymax"]
    with writing_to(folder), track("Drawing scenes", sum(counts.values())) as advance:
        for cell, count in counts.items():
            index, dark, cluttered = CELLS[cell]
            name, lighting, background = cell.split("/")
            for number in range(count):
                # One stream an image, so that a larger set starts with the smaller one.
                rng = np.random.default_rng([seed, index, dark, cluttered, number])
                scene = draw_scene(rng, index, dark=dark, cluttered=cluttered)
                file = f"{name}/{lighting}-{background}-{number:03d}.jpg"
                (folder / name).mkdir(parents=True, exist_ok=True)
                (folder / file).write_bytes(as_jpeg(scene.image))
                rows.append(",".join([file, name, *(f"{edge:.4f}" for edge in scene.box)]))
                advance()
    write_file(folder / "metadata.csv", "\n".join(rows) + "\n")


def as_jpeg(image: Pixels) -> bytes:
    """Return a scene as a camera would save it."""
    bgr = cv2.cvtColor(image, cv2.COLOR_RGB2BGR)
    return cv2.imencode(".jpg", bgr, (cv2.IMWRITE_JPEG_QUALITY, 90))[1].tobytes()
