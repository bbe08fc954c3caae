"""Drawn rooms with up to three subjects, for a detector."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from ifef.core.arrays import Floats, Ints, Pixels
from ifef.core.progress import track
from ifef.core.storage.files import write_file, writing_to
from ifef.data.scenes import CLASSES, as_jpeg, box_of, paint
from ifef.data.scenes.figures import FIGURES
from ifef.data.scenes.rooms import SIDE, draw_room, light

DEMO_DETECTOR = Path(__file__).with_name("demo_detector.onnx")
"""A small detector for these rooms, trained on almost none that is dark."""

_PLACES = (0.2, 0.5, 0.8)
_HOW_MANY = (0.05, 0.15, 0.4, 0.4)


def draw_group(
    rng: np.random.Generator, *, dark: bool, cluttered: bool
) -> tuple[Pixels, Ints, Floats]:
    """Return a room, and the class and the corners in 0-1 of each subject in it."""
    image = draw_room(rng, cluttered=cluttered)
    places = rng.permutation(_PLACES)[: rng.choice(len(_HOW_MANY), p=_HOW_MANY)]
    classes, boxes = rng.integers(len(CLASSES), size=len(places)), []
    # Those further back are drawn first.
    for place, index, y in zip(places, classes, np.sort(rng.uniform(178, 218, 3)), strict=False):
        height = SIDE * rng.uniform(0.3, 0.42)
        scale = np.array([height * rng.choice((-1, 1)), -height])
        foot = np.array([SIDE * (place + rng.uniform(-0.04, 0.04)), y])
        boxes.append(box_of(paint(image, FIGURES[CLASSES[index]](rng), scale, foot)))
    return light(image, rng, dark=dark), classes, np.array(boxes).reshape(-1, 4)


def write_groups(folder: Path, *, count: int, seed: int) -> None:
    """Write rooms of each lighting and background in turn, and ``instances.json`` as COCO does."""
    images: list[dict[str, Any]] = []
    objects: list[dict[str, Any]] = []
    with writing_to(folder), track("Drawing scenes", count) as advance:
        folder.mkdir(parents=True, exist_ok=True)
        for number in range(count):
            rng, file = np.random.default_rng([seed, number]), f"room-{number:04d}.jpg"
            image, classes, boxes = draw_group(rng, dark=number % 2 > 0, cluttered=number % 4 > 1)
            (folder / file).write_bytes(as_jpeg(image))
            images.append({"id": number, "file_name": file, "height": SIDE, "width": SIDE})
            pixels = np.rint(SIDE * np.c_[boxes[:, :2], boxes[:, 2:] - boxes[:, :2]]).tolist()
            for index, box in zip(classes.tolist(), pixels, strict=True):
                about = {"id": len(objects) + 1, "image_id": number, "category_id": index + 1}
                objects.append({**about, "bbox": box, "area": box[2] * box[3], "iscrowd": 0})
            advance()
    categories = [{"id": number, "name": name} for number, name in enumerate(CLASSES, 1)]
    content = {"images": images, "annotations": objects, "categories": categories}
    write_file(folder / "instances.json", json.dumps(content) + "\n")
