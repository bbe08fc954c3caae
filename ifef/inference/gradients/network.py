"""A classifier's graph, ready to give the gradient of its logits at any tensor."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ifef.core.arrays import Floats
from ifef.inference.gradients.checking import check_gradient
from ifef.inference.gradients.reverse import differentiate, sweep
from ifef.inference.gradients.tape import NoGradientError, Tape
from ifef.inference.gradients.tracing import simplify, trace
from ifef.inference.graphs.graph import Graph, Shape
from ifef.inference.runtime.providers import Session, open_session

_SEED = "ifef/seed"
_MOST_WEIGHT_BYTES = 10**9
"""The gradient graph holds each weight twice, and a serialised model must stay under 2 GB."""
_SHARED_ACTIVATION_BYTES = 4 * 10**9
"""A backward pass keeps the forward one's tensors. Passes wait for a share of this much memory."""
_MOST_ACTIVATION_BYTES = 12 * 10**9


@dataclass(frozen=True, eq=False)
class Backward:
    """A session that runs a model forwards and then backwards. Several threads may call it."""

    session: Session
    input: str
    logits_shape: Shape
    outputs: tuple[str, ...]
    room: threading.Semaphore

    def __call__(self, x: Floats, seed: Floats) -> list[Floats]:
        """Return the gradient of ``sum(seed * logits)``, the logits, and any further tensors."""
        feed = {self.input: x, _SEED: seed.reshape(self.logits_shape)}
        feed = {name: np.ascontiguousarray(value, np.float32) for name, value in feed.items()}
        with self.room:
            return self.session.run(feed, self.outputs)

    def check(self, x: Floats, seed: Floats) -> None:
        """Raise NoGradientError unless the input's gradient matches finite differences at ``x``."""

        def score(point: Floats) -> float:
            return float(self(point, seed)[1].ravel().astype(np.float64) @ seed.ravel())

        check_gradient(score, x, self(x, seed)[0])


@dataclass(frozen=True, eq=False)
class Network:
    """A model in float32, simplified and traced for inputs of one shape."""

    tape: Tape
    input: str
    logits: str

    @classmethod
    def of(cls, graph: Graph, shape: Shape, logits: str, *, keep: Sequence[str] = ()) -> "Network":
        """Prepare the result of ``modern_graph``. The tensors in ``keep`` survive simplifying.

        Raises NoGradientError if an operator on the way to the logits has no rule, or if the model
        is too large.
        """
        if sum(array.nbytes for array in graph.constants.values()) > _MOST_WEIGHT_BYTES:
            raise NoGradientError("its weights take over 1 GB in float32")
        inputs, outputs = {graph.inputs[0]: shape}, [logits, *keep]
        simple = simplify(graph, inputs, outputs)
        sweep(simple, logits, graph.inputs[0])
        return cls(trace(simple, inputs, outputs), graph.inputs[0], logits)

    @property
    def kept_bytes(self) -> int:
        """The memory of the forward pass's tensors."""
        return 4 * sum(math.prod(shape) for shape in self.tape.shapes.values())

    @property
    def affordable(self) -> int:
        """How many passes of this size there is room for at once, and at least 1."""
        return max(1, _SHARED_ACTIVATION_BYTES // self.kept_bytes)

    def backward(
        self, *, to: str | None = None, also: Sequence[str] = (), provider: str = "cpu"
    ) -> Backward:
        """Open a session for the gradient at the tensor ``to``, by default the input."""
        if (kept_bytes := self.kept_bytes) > _MOST_ACTIVATION_BYTES:
            raise NoGradientError(f"one backward pass would take {kept_bytes / 1e9:.0f} GB")
        tape = Tape(self.tape.graph.copy(), self.tape.shapes)
        gradient = differentiate(tape, output=self.logits, seed=_SEED, source=to or self.input)
        outputs = (gradient, self.logits, *also)
        inputs = {self.input: tape.shape(self.input), _SEED: tape.shape(self.logits)}
        session = open_session(
            tape.graph.to_bytes(inputs, outputs),
            provider=provider,
            threads=1,
            batch_size=inputs[self.input][0],
            name="the model's gradient graph",
        )
        room = threading.Semaphore(self.affordable)
        return Backward(session, self.input, inputs[_SEED], outputs, room)
