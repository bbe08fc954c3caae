"""What a training method is given."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from ifef.training.data.augmentations import ORIGINAL, Augmentation
from ifef.training.data.images import Photos
from ifef.training.fitting.examples import Examples, encode
from ifef.training.network.trunk import Trunk
from ifef.training.settings import Schedule


@dataclass(frozen=True)
class Epoch:
    """How one pass over the training examples went."""

    loss: float
    val_loss: float
    val_accuracy: float
    kept: bool = False
    """Whether the model has the weights of this epoch."""


@dataclass
class TrainingLog:
    """What a task has spent and done so far."""

    backbone_passes: int = 0
    """Images through the trunk, counting those that the cache saved."""
    backbone_cpu_s: float = 0.0
    epochs: list[Epoch] = field(default_factory=list)


@dataclass(frozen=True, eq=False, kw_only=True)
class TrainingRun:
    """One run: the images that a method may learn from, and the means to do so."""

    train: Photos
    val: Photos
    seed: int
    options: Any
    """An instance of the method's own options."""
    schedule: Schedule
    online: bool
    trunk: Trunk
    key: str
    """A hash of everything that decides the result."""
    ledger: TrainingLog = field(default_factory=TrainingLog)

    @property
    def classes(self) -> tuple[str, ...]:
        """The class names, in the order of the outputs."""
        return self.train.classes

    @property
    def size(self) -> int:
        """The side of the model's input."""
        return self.trunk.backbone.size

    def examples(self, photos: Photos, views: Sequence[Augmentation] = (ORIGINAL,)) -> Examples:
        """Return the trunk's activations for each view of the photos."""
        examples = self._encode(photos, views, None)
        self.ledger.backbone_passes += len(examples)
        return examples

    def feed(self, views: Sequence[Augmentation]) -> Callable[[int], Examples]:
        """Return each epoch's training examples: the same ones, or fresh draws if online."""
        if not self.online:
            examples = self.examples(self.train, views)
            return lambda _: examples

        counted = False

        def fresh(epoch: int) -> Examples:
            nonlocal counted
            examples = self._encode(self.train, views, epoch)
            new = [v for v, view in enumerate(views) if view.random or not counted]
            self.ledger.backbone_passes += sum(int((examples.views == v).sum()) for v in new)
            counted = True
            return examples

        return fresh

    def tail(self, activations: Any) -> Any:
        """Apply the blocks that are being fine-tuned, if any, to a Keras tensor."""
        return self.trunk.backbone.tail(self.trunk.cut, activations)

    def _encode(self, photos: Photos, views: Sequence[Augmentation], epoch: int | None) -> Examples:
        start = time.process_time()
        examples = encode(self.trunk, photos, views, seed=self.seed, epoch=epoch)
        self.ledger.backbone_cpu_s += time.process_time() - start
        return examples
