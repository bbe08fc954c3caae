"""Tiny images of coloured spots, and models that give a score for each spot.

A score peaks where its spot's red is ``PEAK``, so only the recipe ``unit`` fits, and the right
answer has a closed form that shares no code with ifef.
"""

import csv

import numpy as np
import onnx
from PIL import Image

from tests.graphs import graph, node

SPOTS, PEAK = 9, 90


def logits(reds):
    return 4 - 30 * np.abs(np.asarray(reds) - PEAK) / 255


def draw(folder, present, *, noise, seed=0):
    """Write an image for each row of (n, SPOTS) booleans. Return their names and spots' reds."""
    rng = np.random.default_rng(seed)
    away = rng.choice([-75, 75], present.shape) * ~present
    reds = (PEAK + away + rng.normal(0, 1, present.shape) * noise).round().clip(0, 255)
    folder.mkdir(parents=True, exist_ok=True)
    names = [f"{row:04}.png" for row in range(len(reds))]
    for name, row in zip(names, reds, strict=True):
        pixels = rng.integers(256, size=(3, 3, 3), dtype=np.uint8)
        pixels[..., 0] = row.reshape(3, 3)
        Image.fromarray(pixels.repeat(4, axis=0).repeat(4, axis=1)).save(folder / name)
    return names, reds


def write_table(path, columns):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


def write_model(path, outputs, *, shift=0.0):
    """``outputs`` maps each name to its spots and its last operator."""
    weights = {
        "red": np.float32([1, 0, 0]).reshape(1, 3, 1, 1) * np.ones((4, 4), np.float32) / 16,
        "peak": np.float32(PEAK / 255),
    }
    nodes = [
        node("Conv", ["x", "red"], ["spots"], strides=[4, 4]),
        node("Sub", ["spots", "peak"], ["off"]),
        node("Abs", ["off"], ["distance"]),
        node("Flatten", ["distance"], ["features"]),
    ]
    for name, (spots, last) in outputs.items():
        weights[f"{name}/w"] = -30 * np.eye(SPOTS, dtype=np.float32)[:, list(spots)]
        weights[f"{name}/b"] = np.full(len(spots), 4 + shift, np.float32)
        nodes.append(node("Gemm", ["features", f"{name}/w", f"{name}/b"], [f"{name}/logits"]))
        nodes.append(node(last, [f"{name}/logits"], [name]))
    shapes = {name: ["n", len(spots)] for name, (spots, _) in outputs.items()}
    onnx.save(graph(nodes, shape=["n", 3, 12, 12], outputs=shapes, weights=weights), path)
    return path
