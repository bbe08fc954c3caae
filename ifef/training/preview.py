"""Samples of what a method would train on."""

from dataclasses import dataclass

import numpy as np

from ifef.core.arrays import Pixels
from ifef.training.data.balance import bias_weights
from ifef.training.data.images import Photos
from ifef.training.methods.method import Method
from ifef.training.result import PreviewRow

_MOST_ROWS = 24
_COLUMNS = 8


@dataclass(frozen=True, eq=False)
class Strip:
    """Some photos of one class or cell, each followed by its copies."""

    row: PreviewRow
    images: list[tuple[str, Pixels]]
    """Each with the name of its view."""


def sample_strips(method: Method, photos: Photos, size: int, seed: int) -> tuple[list[Strip], int]:
    """Return the very copies that training would see, and how many rows did not fit.

    Where there are too many classes or cells, the rows span them from commonest to rarest.
    """
    photos = photos if method.needs_attributes else photos.grouped(())
    views = method.views(photos, method.options)
    counts = photos.cell_counts().ravel()
    weights, filled = bias_weights(counts), np.flatnonzero(counts)
    by_size = filled[np.argsort(-counts[filled], kind="stable")]
    shown = np.unique(by_size[np.linspace(0, len(filled) - 1, _MOST_ROWS).round().astype(int)])
    rng = np.random.default_rng(seed)
    strips = []
    for cell in shown.tolist():
        k, g = divmod(cell, len(photos.group_names))
        images: list[tuple[str, Pixels]] = []
        for row in rng.permutation(np.flatnonzero(photos.cells == cell))[:_COLUMNS].tolist():
            ours = [view for view in views if view.rows is None or row in view.rows]
            if images and len(images) + len(ours) > _COLUMNS:
                break
            image = photos.image(row, size)
            images += [(view.family, view.draw(photos, row, image, seed)) for view in ours]
        size_and_weight = int(counts[cell]), float(weights[cell])
        heading = PreviewRow(photos.classes[k], photos.group_names[g], *size_and_weight)
        strips.append(Strip(heading, images))
    return strips, len(filled) - len(shown)
