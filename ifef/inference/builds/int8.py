"""The int8 build: quantise every layer, then give the most sensitive ones back to float.

The search reads no labels and none of the audited images. It compares each candidate's
probabilities with the float model's, on calibration images that did not set the ranges.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import ModelProto

from ifef.core.arrays import Floats
from ifef.core.progress import track
from ifef.inference.builds.folding import fold
from ifef.inference.builds.quantiser import Feed, Quantiser
from ifef.inference.runtime.providers import Session, open_session

Scorer = Callable[[Session, Sequence[Feed]], Floats]
"""Runs the feeds through a session, and returns a row an image: by default, probabilities."""

MOST_DRIFT = 0.03
"""The drift at which the search stops: three points of probability moved, on average."""
_RANKING_SHARE = 4
"""Each layer is tried on one in this many held-back feeds: its rank needs no more."""


@dataclass(frozen=True, kw_only=True)
class Quantisation:
    """How an int8 build was made."""

    form: str
    """``cpu`` (unsigned activations) or ``tensorrt`` (signed and symmetric)."""
    weight_bits: int
    layers: int
    float_layers: tuple[str, ...]
    """The layers that were left in float: the last ones, and those that int8 harms most."""
    drift: float
    """On the calibration images that were held back from setting the ranges."""
    drift_all_int8: float
    """The same with only the last layers in float."""


@dataclass(frozen=True)
class _Candidate:
    drift: float
    weight_bits: int
    in_float: tuple[str, ...]
    model: ModelProto


def moved_probability(expected: Floats, found: Floats) -> float:
    """Return the mean probability that moved. An image that lost its scores moved all of it."""
    return float(np.nan_to_num(np.abs(expected - found).sum(axis=1) / 2, nan=1.0).mean())


def to_int8(
    model: ModelProto,
    feeds: Sequence[Feed],
    score: Scorer,
    *,
    drift: Callable[[Floats, Floats], float] = moved_probability,
    for_tensorrt: bool = False,
) -> tuple[ModelProto, Quantisation]:
    """Return the int8 model and how it was made. Every third feed is held back to judge it.

    The 1, 2, 4... most sensitive layers go back to float until the drift is within
    ``MOST_DRIFT``. At most half of them do, and then the candidate that drifts least is taken.
    """
    held_back = feeds[::3]
    folded = fold(model)
    calibrating = [feed for number, feed in enumerate(feeds) if number % 3] or feeds
    quantiser = Quantiser(folded, calibrating, for_tensorrt=for_tensorrt)
    # A last layer is cheap, and its rounding would tie classes whose logits are close.
    last = _last_layers(folded, quantiser.layers)
    layers = [name for name in quantiser.layers if name not in last] or quantiser.layers

    def drift_meter(sample: Sequence[Feed]) -> Callable[[ModelProto], float]:
        expected = score(_open(folded, as_written=False), sample)
        return lambda built: drift(expected, score(_open(built, as_written=for_tensorrt), sample))

    measure = drift_meter(held_back)

    def attempt(in_float: Sequence[str], bits: int) -> _Candidate:
        kept = len(layers) - len(in_float)
        with track(f"Trying int8 in {kept} of {len(quantiser.layers)} layers"):
            built = quantiser.write(set(layers) - set(in_float), weight_bits=bits)
            return _Candidate(measure(built), bits, tuple(in_float), built)

    # Without VNNI, x86 adds pairs of products in 16 bits, which 8-bit weights can saturate.
    starts = (attempt((), bits) for bits in ((8,) if for_tensorrt else (8, 7)))
    best = first = min(starts, key=lambda candidate: candidate.drift)
    if best.drift > MOST_DRIFT:
        ranked = _by_sensitivity(
            quantiser, layers, drift_meter(held_back[::_RANKING_SHARE]), first.weight_bits
        )
        count = 1
        while best.drift > MOST_DRIFT and count <= len(layers) // 2:
            candidate = attempt(ranked[:count], first.weight_bits)
            best = min(best, candidate, key=lambda candidate: candidate.drift)
            count *= 2
    in_int8 = set(layers) - set(best.in_float)
    return best.model, Quantisation(
        form="tensorrt" if for_tensorrt else "cpu",
        weight_bits=best.weight_bits,
        layers=len(quantiser.layers),
        float_layers=tuple(name for name in quantiser.layers if name not in in_int8),
        drift=best.drift,
        drift_all_int8=first.drift,
    )


def _by_sensitivity(
    quantiser: Quantiser, layers: Sequence[str], measure: Callable[[ModelProto], float], bits: int
) -> list[str]:
    """Rank the layers by the drift that each causes when it alone is quantised."""
    harm = {}
    with track("Finding the sensitive layers", len(layers)) as advance:
        for name in layers:
            harm[name] = measure(quantiser.write({name}, weight_bits=bits))
            advance()
    return sorted(layers, key=lambda name: -harm[name])


def _last_layers(model: ModelProto, layers: Sequence[str]) -> set[str]:
    """Return the layers that no other follows: one for each head, or for each scale of boxes."""
    names, last, feeds_a_layer = set(layers), set(), set[str]()
    for node in reversed(model.graph.node):
        followed = not feeds_a_layer.isdisjoint(node.output)
        if node.name in names and not followed:
            last.add(node.name)
        if followed or node.name in names:
            feeds_a_layer.update(node.input)
    return last


def _open(model: ModelProto, *, as_written: bool) -> Session:
    """Open on the CPU. TensorRT's form runs unfused, or the CPU's own kernels would be judged."""

    def configure(options: Any) -> None:
        options.add_session_config_entry("session.disable_quant_qdq", str(int(as_written)))

    return open_session(model.SerializeToString(), provider="cpu", configure=configure)
