"""Running methods: one backbone and one cache serve every run of a command."""

import gc
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from ifef.core.arrays import Floats
from ifef.core.storage.cache import Cache, cache_folder, cache_key
from ifef.core.storage.records import to_plain
from ifef.inference import machine
from ifef.inference.model.metadata import ModelMetadata
from ifef.training.data.augmentations import ORIGINAL
from ifef.training.data.images import RECIPE, Photos
from ifef.training.fitting.checkpoints import discard_checkpoint
from ifef.training.fitting.examples import encode
from ifef.training.fitting.export import Check, export
from ifef.training.fitting.heads import probabilities_of
from ifef.training.fitting.task import Epoch, TrainingRun
from ifef.training.methods.method import Method
from ifef.training.network.backbones.pretrained import Cut, Pretrained
from ifef.training.network.device import find_device, precision
from ifef.training.network.trunk import Trunk
from ifef.training.settings import TrainSettings

_MOST_BYTES = 20 * 10**9
"""The cache's limit: room for the pooled MobileNetV2 features of three million images."""


@dataclass(frozen=True)
class Cost:
    """What a run takes, whatever the cache happened to hold."""

    backbone_passes: int
    """Images through the frozen trunk."""
    fit_cpu_s: float
    """Processor time for all the rest, on all threads."""


@dataclass(frozen=True, eq=False)
class Trained:
    """A method's result."""

    method: Method
    task: TrainingRun
    top: Any
    epochs: tuple[Epoch, ...]
    cost: Cost

    def predict(self, photos: Photos) -> Floats:
        """Return (N, K) probabilities, from stored activations where there are any."""
        features = encode(self.task.trunk, photos, [ORIGINAL], seed=0).features
        return probabilities_of(self.top, features)

    def export(self, *, record_val: bool = False) -> tuple[bytes, Check]:
        """Return the checked ONNX model. It lists the training images, and if asked the rest."""
        task, backbone = self.task, self.task.trunk.backbone
        seen = [task.train, task.val] if record_val or self.method.learns_from_val else [task.train]
        metadata = ModelMetadata(
            classes=task.classes,
            recipe=RECIPE,
            method=self.method.name,
            seed=task.seed,
            versions=versions(),
            training_digests=tuple(np.concatenate([part.digests for part in seen]).tolist()),
            details={
                "backbone": backbone.name,
                "weights_sha256": backbone.sha256,
                "schedule": to_plain(task.schedule),
                "options": to_plain(task.options),
                "online": task.online,
                "device": task.trunk.device.name,
            },
        )
        return export(task.trunk, self.top, metadata, task.val)


@cache
def versions() -> dict[str, str]:
    """Return the versions of what decodes, trains and exports."""
    import keras
    import tensorflow

    return {
        **machine.versions(),
        "keras": keras.__version__,
        "tensorflow": tensorflow.__version__,
        "tf2onnx": version("tf2onnx"),
    }


class Trainer:
    """Trains any method under one set of settings. Making one loads the train extra."""

    def __init__(self, settings: TrainSettings) -> None:
        self.settings, self.device = settings, find_device()
        self.backbone = Pretrained(settings)
        # Even with no cache, the epochs and runs of this one command share their activations.
        self._scratch = None if settings.cache else TemporaryDirectory(prefix="ifef-")
        folder = cache_folder() / "training" if self._scratch is None else Path(self._scratch.name)
        self._cache = Cache(folder / "activations-1.sqlite", limit_bytes=_MOST_BYTES)
        self._finished: str | None = None
        self._trunks: dict[Cut, Trunk] = {}

    def __enter__(self) -> "Trainer":
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if error is None:
            self._discard_finished()
        self.close()

    def close(self) -> None:
        """Release the cache."""
        self._cache.close()
        if self._scratch is not None:
            self._scratch.cleanup()

    def key(self, method: Method, train: Photos, val: Photos, seed: int) -> str:
        """Return a hash of all that decides a run's result, ifef's own code included."""
        schedule = method.schedule.overridden(self.settings)
        choices = (method.name, method.options, schedule, self.settings.online, seed, train.classes)
        code = (self._trunk(method).key, method.user_code(method.options), versions())
        parts = _grouped(method, train, val)
        images = [(part.digests, part.cells, part.group_names) for part in parts]
        return cache_key(choices, code, images).hex()

    def fit(self, method: Method, train: Photos, val: Photos, seed: int) -> Trained:
        """Train one method. After an interruption the same call goes on where that one stopped."""
        import keras

        self._discard_finished()
        # Keras's models hold cycles, and among TensorFlow's objects Python seldom looks for them.
        gc.collect()
        key, trunk = self.key(method, train, val, seed), self._trunk(method)
        train, val = _grouped(method, train, val)
        task = TrainingRun(
            train=train,
            val=val,
            seed=seed,
            options=method.options,
            schedule=method.schedule.overridden(self.settings),
            online=self.settings.online,
            trunk=trunk,
            key=key,
        )
        # Before the seed is set: building the backbone draws numbers, but only in some runs.
        trunk.prepare()
        keras.utils.set_random_seed(seed % 2**32)
        start = time.process_time()
        with precision(self.device.precision):
            top = method.fit(task, method.views(train, method.options))
        ledger = task.ledger
        cost = Cost(ledger.backbone_passes, time.process_time() - start - ledger.backbone_cpu_s)
        self._finished = key
        return Trained(method, task, top, tuple(ledger.epochs), cost)

    def _discard_finished(self) -> None:
        """Drop the last run's checkpoint, which was kept in case its export failed."""
        if self._finished is not None:
            discard_checkpoint(self._cache, self._finished)
            self._finished = None

    def _trunk(self, method: Method) -> Trunk:
        cut = method.cut(self.settings)
        return self._trunks.setdefault(cut, Trunk(self.backbone, cut, self.device, self._cache))


def _grouped(method: Method, *parts: Photos) -> Sequence[Photos]:
    return parts if method.needs_attributes else [part.grouped(()) for part in parts]
