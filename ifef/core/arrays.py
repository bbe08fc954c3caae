"""Short names for the array types in signatures, and arithmetic on columns of codes."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]
Ints: TypeAlias = NDArray[np.integer[Any]]
Bools: TypeAlias = NDArray[np.bool_]
Texts: TypeAlias = NDArray[np.object_]
Pixels: TypeAlias = NDArray[np.uint8]
"""Upright RGB, (height, width, 3), or a batch of such images."""


def one_hot(codes: Ints, count: int) -> Floats:
    """Return (N, count) indicators. A negative code gives a row of zeros."""
    return np.asarray(codes[:, None] == np.arange(count), dtype=np.float64)


def sum_by_code(codes: Ints, values: Floats, count: int) -> Floats:
    """Turn (N, C) values into (count, C) sums over the rows of each code."""
    width = values.shape[1]
    slots = (codes[:, None] * width + np.arange(width)).ravel()
    sums = np.bincount(slots, values.ravel(), minlength=count * width)
    return np.asarray(sums, dtype=np.float64).reshape(count, width)


def ranks_within(codes: Ints) -> Ints:
    """Number the rows of each code from 0, in the order in which they come.

    >>> ranks_within(np.array([7, 3, 7, 7, 3])).tolist()
    [0, 0, 1, 2, 1]
    """
    order = np.argsort(codes, kind="stable")
    ranks = np.empty(len(codes), dtype=np.int64)
    ranks[order] = np.arange(len(codes)) - np.searchsorted(codes[order], codes[order])
    return ranks
