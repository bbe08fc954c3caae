"""Training examples: the trunk's activations for each view of each photo."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ifef.core.arrays import Floats, Ints
from ifef.core.parallel import available_cores, in_threads, slices
from ifef.core.progress import track
from ifef.core.storage.cache import cache_key
from ifef.core.storage.matrices import new_matrix
from ifef.training.data.augmentations import Augmentation
from ifef.training.data.images import Photos
from ifef.training.network.trunk import Trunk

_READ_AT_ONCE = 500
_CHUNK = 32
"""Photos a task, and so the most work that a kill loses on each core."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Examples:
    """M examples, view by view, and within a view in the order of its photos."""

    features: Floats
    """(M, D) float32 if pooled, else (M, height, width, channels) float16. It may be on disk."""
    labels: Ints
    groups: Ints
    cells: Ints
    """(M,) ``label * groups + group``, after any move by the view."""
    rows: Ints
    """(M,) the photo that each came from."""
    views: Ints
    """(M,) indices into the views that were asked for."""

    def __len__(self) -> int:
        return len(self.labels)


def encode(
    trunk: Trunk,
    photos: Photos,
    views: Sequence[Augmentation],
    *,
    seed: int,
    epoch: int | None = None,
) -> Examples:
    """Return the activations of each view, running the trunk only on those not yet stored.

    Given an ``epoch``, random views are drawn afresh for it, and are not stored.
    """
    chosen = [np.arange(len(photos)) if view.rows is None else view.rows for view in views]
    rows = np.concatenate(chosen)
    groups = np.concatenate(
        [
            (photos.groups if view.groups is None else view.groups)[some]
            for view, some in zip(views, chosen, strict=True)
        ]
    )
    examples = Examples(
        features=new_matrix(len(rows), *trunk.shape, dtype=trunk.dtype),
        labels=photos.labels[rows],
        groups=groups,
        cells=photos.labels[rows] * len(photos.group_names) + groups,
        rows=rows,
        views=np.repeat(np.arange(len(views)), [len(some) for some in chosen]),
    )
    names = [_name(trunk, view, seed, epoch) for view in views]
    keys = {
        index: views[v].key(name, photos, row)
        for index, (v, row) in enumerate(zip(examples.views.tolist(), rows.tolist(), strict=True))
        if (name := names[v]) is not None
    }
    missing: dict[int, list[int]] = defaultdict(list)
    for some in _chunks(range(len(examples)), _READ_AT_ONCE):
        found = trunk.cache.get(keys[index] for index in some if index in keys)
        for index in some:
            if (value := found.get(keys.get(index, b""))) is None:
                missing[int(rows[index])].append(index)
            else:
                examples.features[index] = np.frombuffer(value, trunk.dtype).reshape(trunk.shape)

    def compute(some: Sequence[int]) -> int:
        """Decode each photo once, for all the views that it lacks."""
        done, copies = [], []
        for row in some:
            image = photos.image(row, trunk.backbone.size)
            done += missing[row]
            lacking = (views[v] for v in examples.views[missing[row]])
            copies += [view.draw(photos, row, image, seed, epoch or 0) for view in lacking]
        for batch in _chunks(range(len(done)), trunk.batch_size):
            tensor = np.stack([copies[place] for place in batch])
            examples.features[[done[place] for place in batch]] = trunk.run(tensor)
        trunk.cache.put({keys[i]: examples.features[i].tobytes() for i in done if i in keys})
        return len(done)

    with track("Running the backbone", sum(map(len, missing.values()))) as advance:
        for count in in_threads(compute, _chunks(list(missing), _CHUNK), threads=available_cores()):
            advance(count)
    return examples


def _name(trunk: Trunk, view: Augmentation, seed: int, epoch: int | None) -> bytes | None:
    """Return what a view's activations are stored under, or None if they are not stored."""
    if view.random and epoch is not None:
        return None
    return cache_key(trunk.key, view.name, seed if view.random else None)


def _chunks(items: Sequence[int], size: int) -> list[Sequence[int]]:
    return [items[piece] for piece in slices(len(items), size)]
