"""Room for a matrix with a row an image, which may be larger than the memory."""

import math
import mmap
import os
import tempfile

import numpy as np
from numpy.typing import DTypeLike

from ifef.core.arrays import Bools, Floats
from ifef.core.errors import UnavailableError

_MOST_BYTES_IN_MEMORY = 256 << 20


def new_matrix(*shape: int, dtype: DTypeLike = np.float32) -> Floats:
    """Return zeros. A large matrix lies in a nameless file, which goes when it does.

    The system then keeps in memory only as much of it as there is room for.
    """
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size <= _MOST_BYTES_IN_MEMORY:
        return np.zeros(shape, dtype)
    try:
        with tempfile.TemporaryFile(prefix="ifef-") as file:
            file.truncate(size)
            # A mapped file that finds the disk full later would kill the process without a word.
            if hasattr(os, "posix_fallocate"):
                os.posix_fallocate(file.fileno(), 0, size)
            return np.ndarray(shape, dtype, mmap.mmap(file.fileno(), size))
    except OSError as error:
        raise UnavailableError(
            f"Cannot keep {size / 1e9:.1f} GB of scores in {tempfile.gettempdir()}: "
            f"{error.strerror}.",
            "Set TMPDIR to a folder on a disk with more room.",
        ) from error


def take_rows(matrix: Floats, keep: Bools) -> Floats:
    """Return the marked rows, with no copy in memory of a matrix that is mapped from a file."""
    if keep.all():
        return matrix
    taken = new_matrix(int(keep.sum()), matrix.shape[1])
    # In its default mode, take first fills a buffer of the result's size.
    return np.take(matrix, np.flatnonzero(keep), axis=0, out=taken, mode="clip")
