"""Finding copies of one photo: the same bytes, or the same picture resized or saved again."""

from collections.abc import Sequence

import numpy as np

from ifef.core.arrays import Ints, Pixels, Texts
from ifef.core.formatting import counted, escape_controls

NEAR = 20
"""Fingerprints that differ in at most this many of their 256 bits are of one picture."""
FEATURELESS = 0
"""The fingerprint of a nearly flat image, whose bits would be noise. It matches nothing."""
_WORDS = 4
_NEIGHBOURS = 64
"""How far to look among fingerprints that share 16 bits. Few do, below millions of images."""


def fingerprint(image: Pixels) -> int:
    """Return a 256-bit perceptual hash: which of the 16x16 lowest frequencies exceed their median.

    It survives resizing, JPEG compression and a change of exposure, but not a crop or a flip.
    """
    import cv2

    grey = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
    small = cv2.resize(grey, (64, 64), interpolation=cv2.INTER_AREA).astype(np.float32)
    if small.std() < 1:
        return FEATURELESS
    low = cv2.dct(small)[:16, :16]
    return int.from_bytes(np.packbits(low > np.median(low)).tobytes(), "big")


def group_duplicates(fingerprints: Sequence[int], digests: Ints | None = None) -> Ints:
    """Return (N,) each row's group, as the first row in it. A copy of a copy is in the group too.

    Only fingerprints that agree in one of sixteen 16-bit bands are compared, so the time grows
    about linearly. That finds every pair within 15 bits, and over 99% of those within 20.

    >>> group_duplicates([0b1011, (1 << 256) - 1, 0b1010]).tolist()
    [0, 1, 0]
    """
    count = len(fingerprints)
    if count == 0:
        return np.zeros(0, dtype=np.int64)
    packed = b"".join(int(each).to_bytes(8 * _WORDS, "big") for each in fingerprints)
    words = np.frombuffer(packed, dtype=np.uint64).reshape(count, _WORDS)
    rows = np.flatnonzero(words.any(axis=1))
    distinct, first, same = np.unique(words[rows], axis=0, return_index=True, return_inverse=True)
    pairs = [np.stack([rows, rows[first[same.ravel()]]])]
    pairs += [rows[first[near]] for near in _near_pairs(distinct)]
    if digests is not None:
        pairs.append(np.stack([np.arange(count), first_copies(digests)]))
    return join_rows(np.concatenate(pairs, axis=1), count)


def join_rows(pairs: Ints, count: int) -> Ints:
    """Return, for each of ``count`` rows, the first row that a chain of (2, n) pairs leads to."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    one, other = pairs
    links = coo_array((np.ones(len(one), dtype=bool), (one, other)), shape=(count, count))
    return first_copies(connected_components(links, directed=False)[1])


def first_copies(digests: Ints) -> Ints:
    """Return (N,) the first row that has each row's digest."""
    _, first, same = np.unique(digests, return_index=True, return_inverse=True)
    return first[same]


def duplicate_warnings(digests: Ints, labels: Ints, files: Texts) -> tuple[str, ...]:
    """Return sentences on the files that repeat another's bytes. ``labels`` are class codes."""
    first = first_copies(digests)
    copies = np.flatnonzero(first != np.arange(len(first)))
    if len(copies) == 0:
        return ()

    def example(row: int) -> str:
        return f"{escape_controls(files[row])} is {escape_controls(files[first[row]])}"

    warnings = [
        f"Found {counted(len(copies), 'duplicate image')} ({example(copies[0])}). Duplicates make "
        "the intervals too narrow: remove them."
    ]
    conflicts = copies[labels[copies] != labels[first[copies]]]
    if len(conflicts):
        warnings.append(
            f"Found {counted(len(conflicts), 'duplicate')} with another label than the original "
            f"({example(conflicts[0])}). No model can get both right."
        )
    return tuple(warnings)


def _near_pairs(words: Ints) -> list[Ints]:
    """Return (2, n) arrays of the rows whose fingerprints are near."""
    pairs = []
    for band in np.ascontiguousarray(words).view(np.uint16).T:
        order = np.argsort(band, kind="stable")
        keys, open_ = band[order], np.arange(len(order))
        for step in range(1, _NEIGHBOURS + 1):
            open_ = open_[open_ + step < len(order)]
            open_ = open_[keys[open_] == keys[open_ + step]]
            if len(open_) == 0:
                break
            one, other = order[open_], order[open_ + step]
            near = np.bitwise_count(words[one] ^ words[other]).sum(axis=1) <= NEAR
            pairs.append(np.stack([one[near], other[near]]))
    return pairs
