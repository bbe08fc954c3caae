"""The hooks through which a method changes the shared training loop."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ifef.core.arrays import Floats, Ints
from ifef.core.parallel import slices
from ifef.training.fitting.examples import Examples
from ifef.training.fitting.heads import cross_entropy, outputs_of
from ifef.training.settings import Schedule


@dataclass(kw_only=True)
class Loop:
    """Where training stands."""

    top: Any
    train: Examples
    val: Examples
    schedule: Schedule
    rng: np.random.Generator
    """Seeded anew for each epoch, so that a resumed run draws the same numbers."""
    epoch: int = 0
    step: int = 0
    """Counted over all epochs."""

    def losses(self, examples: Examples, rows: Ints | None = None) -> Floats:
        """Return the present cross-entropy of some examples, or of all, without dropout."""
        chosen = slice(None) if rows is None else rows
        logits = outputs_of(self.top, examples.features[chosen])
        return cross_entropy(logits, examples.labels[chosen])


class Objective:
    """Plain cross-entropy. A method overrides the hooks that it needs.

    Only ``loss`` runs inside Keras's graph; the rest is NumPy. To resume exactly, keep all that
    changes during training in ``state`` or in the weights of ``layers``.
    """

    def __init__(self) -> None:
        self.state: dict[str, NDArray[Any]] = {}
        self.layers: list[Any] = []
        """Built Keras layers that train with the top and are not exported: an adversary."""

    def start(self, loop: Loop) -> None:
        """Fill ``state`` and ``layers``. A checkpoint's values are put in afterwards."""

    def optimizer(self, loop: Loop) -> Any:
        """Return the optimiser of the top and of ``layers``."""
        import keras

        return keras.optimizers.Adam(loop.schedule.learning_rate)

    def batches(self, loop: Loop) -> Iterable[Ints]:
        """Return one epoch's batches, as indices into ``loop.train``.

        It is called at the start of each epoch, so weights that change by epoch change here. A
        generator resumes after each step.
        """
        order, size = loop.rng.permutation(len(loop.train)), loop.schedule.batch_size
        return (order[piece] for piece in slices(len(order), size))

    def inputs(self, loop: Loop, rows: Ints) -> Mapping[str, NDArray[Any]]:
        """Return the arrays that ``loss`` needs for one step, with the same names each time.

        ``weights`` (one a row) scales each row's loss.
        """
        return {}

    def loss(self, outputs: Mapping[str, Any], batch: Mapping[str, Any]) -> Any:
        """Return the number to descend, built with ``keras.ops``.

        ``outputs`` are the top's. ``batch`` has ``labels``, ``groups``, ``cells``, ``losses``
        (each row's cross-entropy), and what ``inputs`` gave. For an adversary, add its own loss,
        with ``keras.ops.stop_gradient`` on the other player's tensors.
        """
        import keras

        return keras.ops.mean(batch["losses"] * batch.get("weights", 1.0))

    def validation_loss(self, loop: Loop, logits: Floats) -> float:
        """Return what early stopping minimises, given the logits of ``loop.val``."""
        return float(cross_entropy(logits, loop.val.labels).mean())
