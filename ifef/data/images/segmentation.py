"""Telling the object from the background in a photo that has neither a mask nor a box."""

import cv2
import numpy as np
from scipy.special import expit, logit

from ifef.core.arrays import Bools, Floats, Ints, Pixels

OBJECT, TRANSITION, BACKGROUND = range(3)
_SIDE = 40
"""Segmentation works at this size."""
# These were chosen on drawn scenes and on half of the masks that docs/explanations.md reports on.
_CENTRE_SPREAD, _COLOUR_SPREAD = 0.23, 0.25
_ENCLOSURE_WEIGHT, _COLOUR_WEIGHT = 2.0, 2.0
_ROUNDS = 3
_BAND = 0.02
"""How far the transition band reaches to each side of the outline, as a share of the side."""


def segment(image: Pixels) -> Bools:
    """Estimate where the object is, from the photo alone: no model and no saliency map.

    An object tends to lie near the centre, to be cut off from the border by edges, and to have
    colours of its own. The first two give a prior, which the colours then refine.
    """
    colours = _colours(image)
    places = (np.arange(_SIDE, dtype=np.float32) + 0.5) / _SIDE - 0.5
    central = np.exp(-(places[:, None] ** 2 + places**2) / (2 * _CENTRE_SPREAD**2)).clip(0.02, 0.9)
    barrier = _barrier(colours)
    enclosed = (barrier - barrier.mean()) / (barrier.std() + 1e-6) - 0.5
    prior = logit(central) + _ENCLOSURE_WEIGHT * enclosed

    pixels, palette = colours.reshape(-1, 3), colours[2::4, 2::4].reshape(-1, 3)
    distances = sum((pixels[:, axis, None] - palette[:, axis]) ** 2 for axis in range(3))
    likeness = np.exp(-np.minimum(distances / (2 * _COLOUR_SPREAD**2), 20))
    likeness /= likeness.sum(axis=1, keepdims=True)
    belief = expit(prior)
    for _ in range(_ROUNDS):
        sides = np.stack([belief.ravel(), 1 - belief.ravel()]) + np.float32(1e-6)
        # einsum, unlike a matrix product, starts no threads beside those of the caller.
        mixes = np.einsum("sp,pc->sc", sides / sides.sum(axis=1, keepdims=True), likeness)
        inside, outside = np.einsum("sc,pc->sp", mixes, likeness)
        evidence = _COLOUR_WEIGHT * np.log(inside / outside).reshape(_SIDE, _SIDE)
        belief = cv2.GaussianBlur(expit(prior + evidence), (0, 0), 1)
    if belief.max() <= 0.5:
        belief = central
    return np.asarray(cv2.resize(belief, image.shape[1::-1]) > 0.5)


def _colours(image: Pixels) -> Floats:
    """Return a small copy in Lab, at unit spread so that a dark photo is treated like any other."""
    small = cv2.resize(image, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)
    lab = cv2.cvtColor(small, cv2.COLOR_RGB2Lab).astype(np.float32)
    # Shading changes lightness within one object, so lightness counts half.
    lab = (lab - lab.mean(axis=(0, 1))) * np.array([0.5, 1, 1], np.float32)
    return np.asarray(lab / (np.sqrt(3 * np.mean(lab**2)) + 1e-3), np.float32)


def _barrier(colours: Floats) -> Floats:
    """Return the least range of colour that a path from the border to each pixel must cross.

    Paths grow by sweeps down, up, right and left, which run side by side and then pool the best.
    """
    cost = np.pad(np.full((_SIDE - 2, _SIDE - 2, 1), np.inf, np.float32), ((1, 1), (1, 1), (0, 0)))
    best = np.dstack([cost, colours, colours])
    for _ in range(_ROUNDS):
        paths, own = (np.stack([np.rot90(a, k) for k in range(4)], 1) for a in (best, colours))
        for line in range(1, _SIDE - 1):
            top = np.maximum(paths[line - 1, ..., 1:4], own[line])
            bottom = np.minimum(paths[line - 1, ..., 4:], own[line])
            longer = np.dstack([(top - bottom).sum(axis=2), top, bottom])
            np.copyto(paths[line], longer, where=longer[..., :1] < paths[line, ..., :1])
        swept = np.stack([np.rot90(paths[:, k], -k) for k in range(4)])
        best = np.take_along_axis(swept, swept[..., :1].argmin(axis=0)[None], axis=0)[0]
    return best[..., 0]


def regions(mask: Bools) -> Ints:
    """Label each pixel ``OBJECT``, ``TRANSITION`` or ``BACKGROUND``."""
    width = 2 * max(1, round(_BAND * np.sqrt(mask.size))) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (width, width))
    inside = mask.astype(np.uint8)
    return np.asarray(BACKGROUND - cv2.dilate(inside, disc) - cv2.erode(inside, disc), np.uint8)
