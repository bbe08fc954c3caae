"""The state of a training loop after its last whole epoch."""

import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ifef.core.storage.cache import Cache, cache_key
from ifef.training.fitting.task import Epoch


@dataclass
class Progress:
    """The epochs so far, and the top's weights after the best of them."""

    epochs: list[Epoch] = field(default_factory=list)
    steps: int = 0
    best: list[NDArray[Any]] = field(default_factory=list)


class Checkpoint:
    """One entry in the cache, keyed on all that decides the run."""

    def __init__(self, cache: Cache, run: str) -> None:
        self._cache, self._key = cache, _key(run)
        self._arrays: dict[str, NDArray[Any]] = {}
        if stored := cache.get([self._key]).get(self._key):
            self._arrays = dict(np.load(io.BytesIO(stored), allow_pickle=False))

    def progress(self) -> Progress:
        """Return how far the run had come."""
        if not self._arrays:
            return Progress()
        epochs = [Epoch(*values) for values in self._arrays["epochs"].tolist()]
        return Progress(epochs, int(self._arrays["steps"]), list(self._part("best").values()))

    def restore(self, variables: Sequence[Any], state: dict[str, NDArray[Any]]) -> None:
        """Put the stored values into Keras variables and an objective's state."""
        for variable, value in zip(variables, self._part("variable").values(), strict=True):
            variable.assign(value)
        state.update(self._part("state"))

    def save(
        self, progress: Progress, variables: Sequence[Any], state: dict[str, NDArray[Any]]
    ) -> None:
        """Replace the checkpoint."""
        arrays = {
            "epochs": np.array([(e.loss, e.val_loss, e.val_accuracy) for e in progress.epochs]),
            "steps": np.array(progress.steps),
            **{f"best.{index}": value for index, value in enumerate(progress.best)},
            **{f"variable.{index}": each.numpy() for index, each in enumerate(variables)},
            **{f"state.{name}": value for name, value in state.items()},
        }
        buffer = io.BytesIO()
        np.savez(buffer, allow_pickle=False, **arrays)
        self._cache.put({self._key: buffer.getvalue()})

    def _part(self, kind: str) -> dict[str, NDArray[Any]]:
        named = ((*name.partition("."), value) for name, value in self._arrays.items())
        return {name: value for first, _, name, value in named if first == kind}


def discard_checkpoint(cache: Cache, run: str) -> None:
    """Empty the checkpoint of a run that is over."""
    cache.put({_key(run): b""})


def _key(run: str) -> bytes:
    return cache_key("checkpoint", run)
