"""A fitted head: what it computes, in NumPy and in an ONNX graph."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import softmax

from ifef.core.arrays import Floats
from ifef.mitigation.refit.kernel import SHARPNESS, NystroemFeatures

if TYPE_CHECKING:
    from ifef.inference.graphs.appender import GraphAppender


@dataclass(frozen=True, eq=False)
class KernelHead:
    """``logits = similarities @ weights + bias + old_weights * the old model's probabilities``."""

    kernel: NystroemFeatures
    weights: Floats
    """(M, K)."""
    bias: Floats
    old_weights: Floats | None
    """(K,), or None where the old model has no say."""

    def probabilities(self, similarities: Floats, old: Floats | None) -> Floats:
        """Return (n, K) probabilities."""
        logits = similarities @ self.weights + self.bias
        if self.old_weights is not None and old is not None:
            logits += self.old_weights * old
        return np.asarray(softmax(logits, axis=1))

    def build(self, tail: "GraphAppender", features: str, old: str | None) -> str:
        """Add the nodes that do the same from the features, and return the name of their result."""
        kernel = self.kernel
        centred = tail.add("Sub", features, tail.constant(kernel.centre))
        vectors = tail.unit_length(tail.add("Mul", centred, tail.constant(1 / kernel.spread)))
        cosines = tail.add("MatMul", vectors, tail.half_constant(kernel.landmarks.T))
        exponents = tail.add("Sub", cosines, tail.constant(1))
        similarities = tail.add("Exp", tail.add("Mul", exponents, tail.constant(SHARPNESS)))
        logits = tail.linear(similarities, self.weights, self.bias)
        if self.old_weights is not None and old is not None:
            logits = tail.add("Add", logits, tail.add("Mul", old, tail.constant(self.old_weights)))
        return tail.add("Softmax", logits, axis=1)
