"""Which output holds the class scores, and how they become probabilities."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from ifef.core.arrays import Floats
from ifef.core.errors import InputError
from ifef.core.formatting import listing, suggestion
from ifef.data.limits import MAX_CLASSES
from ifef.inference.model.file import Model
from ifef.inference.model.outline import Port

Kind = Literal["logits", "log_probabilities", "probabilities", "sigmoids"]

_KINDS: dict[str, Kind] = {
    "Softmax": "probabilities",
    "QLinearSoftmax": "probabilities",
    "LogSoftmax": "log_probabilities",
    "Sigmoid": "sigmoids",
    "QLinearSigmoid": "sigmoids",
    "HardSigmoid": "sigmoids",
}
_LINEAR = ("Gemm", "MatMul", "Conv", "Add", "QGemm", "QLinearAdd", "QLinearMatMul", "QLinearConv")
_KEEP_VALUES = (
    "Identity", "Cast", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Dropout",
    "QuantizeLinear", "DequantizeLinear", "ZipMap",
)  # fmt: skip
_SCORE_WORDS = ("prob", "softmax", "logit", "score", "pred", "loss")
_OTHER_WORDS = ("aux", "feat", "embed", "hidden", "pool")
_ONLY_CLASSIFIERS = (
    "ifef audits classifiers, which give one score a class for the whole image. To audit another "
    "kind of model, write one label and one prediction a row and use --predictions."
)


@dataclass(frozen=True)
class ScoreOutput:
    """The output that holds the class scores."""

    name: str
    kind: Kind
    width: int
    """The number of raw scores an image. One score stands for two classes."""
    keys: tuple[str, ...] = ()
    """A ZipMap's class names, in the order of the scores."""

    @property
    def count(self) -> int:
        """The number of classes that the scores tell apart."""
        return max(self.width, 2)

    def probabilities(self, raw: Floats) -> Floats:
        """Turn (n, width) raw scores into (n, count) probabilities. A non-finite row is NaN."""
        scores = raw.astype(np.float64)
        is_log = self.kind in ("logits", "log_probabilities")
        # The logarithm of a probability that rounded to 0 is a valid score.
        valid = np.isfinite(scores) | ((scores == -np.inf) & (self.kind == "log_probabilities"))
        scores[~valid.all(axis=1)] = np.nan
        with np.errstate(invalid="ignore", divide="ignore"):
            if self.width == 1:
                scores = np.hstack([np.zeros_like(scores) if is_log else 1 - scores, scores])
            if is_log:
                scores = np.exp(scores - scores.max(axis=1, keepdims=True))
            # Independent sigmoids, and a softmax rounded to 8 or 16 bits, do not sum to 1.
            return np.asarray(scores / scores.sum(axis=1, keepdims=True), dtype=np.float32)


def as_rows(value: Any, rows: int, keys: Sequence[str] = ()) -> Floats:
    """Return what the runtime gave for one output as (rows, width), in float32.

    The runtime sorts a ZipMap's names. ``keys`` puts them back in the order of the graph's tensors.
    """
    if isinstance(value, Mapping):
        value = [value]
    if isinstance(value, list):
        named = bool(keys) and keys[0] in value[0]
        value = [[row[key] for key in (keys if named else sorted(row))] for row in value]
    return np.asarray(value, dtype=np.float32).reshape(rows, -1)


def refuse_other_tasks(model: Model, *, wanted: str | None = None) -> None:
    """Stop at a model that its metadata or operators show to be a detector or a segmenter.

    Boxes are no objection once the user has named the output that holds the class scores.
    """
    task = model.properties.get("task", "classify")
    if task in ("detect", "segment", "pose", "obb"):
        raise InputError(f"{model.path} was exported for the task {task!r}.", _ONLY_CLASSIFIERS)
    boxes = [port for port in model.outputs if "box" in port.name.lower()]
    suppresses = any("NonMaxSuppression" in node.op for node in model.outline.nodes)
    if suppresses or (boxes and wanted is None):
        raise InputError(
            f"{model.path} is an object detector: it returns {listing(model.outputs)}.",
            _ONLY_CLASSIFIERS,
        )


def find_scores(
    model: Model, trial: Sequence[Any], *, rows: int, wanted: str | None = None
) -> ScoreOutput:
    """Choose the output, given every output's value for ``rows`` trial images."""
    values = {port.name: value for port, value in zip(model.outputs, trial, strict=True)}
    if wanted is not None and wanted not in values:
        raise InputError(
            f"{model.path} has no output {wanted!r}.{suggestion(wanted, values)}",
            f"Give --output one of: {listing(values)}.",
        )
    ports = [port for port in model.outputs if wanted in (None, port.name)]
    usable = [port for port in ports if _holds_scores(model, port, values[port.name], rows)]
    if not usable:
        raise _no_scores(model, ports, values)
    found = [_describe(model, port.name, values[port.name], rows) for port in usable]
    best = max(map(_promise, found))
    found = [output for output in found if _promise(output) == best]
    if len(found) > 1:
        raise InputError(
            f"{model.path} has several outputs that could be class scores: {listing(usable)}.",
            "Name the right one with --output.",
        )
    if found[0].width > MAX_CLASSES:
        raise InputError(
            f"{model.path} returns {found[0].width:,} scores an image, and the limit is "
            f"{MAX_CLASSES:,} classes.",
            _ONLY_CLASSIFIERS,
        )
    return found[0]


def _promise(output: ScoreOutput) -> tuple[bool, ...]:
    name = output.name.lower()
    return (
        not any(word in name for word in _OTHER_WORDS),
        output.kind != "logits",
        bool(output.keys),
        any(word in name for word in _SCORE_WORDS),
    )


def _holds_scores(model: Model, port: Port, value: Any, rows: int) -> bool:
    if port.dtype == "map":
        return True
    if not isinstance(value, np.ndarray) or value.size == 0 or value.size % rows:
        return False
    # The scale of 8-bit scores is lost, which only a softmax's sum of 1 makes up for.
    quantised = value.dtype == np.uint8 and _last_operator(model, port.name).endswith("Softmax")
    per_image = value.shape[1:] if value.shape[:1] == (rows,) else value.shape
    return (value.dtype.kind == "f" or quantised) and sum(size > 1 for size in per_image) <= 1


def _no_scores(model: Model, ports: Sequence[Port], values: Mapping[str, Any]) -> InputError:
    arrays = [np.asarray(values[port.name]) for port in ports]
    seen = listing(
        f"{port.name!r} ({port.dtype} {list(array.shape)})"
        for port, array in zip(ports, arrays, strict=True)
    )
    if any(sum(size > 1 for size in array.shape[1:]) > 1 for array in arrays):
        return InputError(
            f"{model.path} returns {seen}: scores for many places in each image, as a detector, a "
            "segmenter or a backbone without its head does.",
            _ONLY_CLASSIFIERS,
        )
    return InputError(
        f"{model.path} returns {seen}, but no floating-point score for each class.",
        "Export it with its logits or probabilities as an output.",
    )


def _describe(model: Model, name: str, value: Any, rows: int) -> ScoreOutput:
    keys = next((node.keys for node in model.outline.nodes if name in node.outputs), ())
    scores = as_rows(value, rows, keys)
    first = value[0] if isinstance(value, list) else value
    names = (keys or sorted(first)) if isinstance(first, Mapping) else []
    kind = _kind(_last_operator(model, name), scores)
    return ScoreOutput(name, kind, scores.shape[1], tuple(map(str, names)))


def _kind(operator: str, scores: Floats) -> Kind:
    """Trust the graph where it is plain, else the values: a softmax can be spelled in many ways."""
    if operator in _KINDS:
        return _KINDS[operator]
    scores = scores[np.isfinite(scores).all(axis=1)]
    if len(scores) and scores.min() >= 0 and scores.max() <= 1.001:
        if scores.shape[1] == 1:
            return "logits" if operator in _LINEAR else "sigmoids"
        if np.allclose(scores.sum(axis=1), 1, atol=0.005):
            return "probabilities"
    return "logits"


def _last_operator(model: Model, name: str) -> str:
    """Return the last operator that changes the values of an output."""
    for node in reversed(model.outline.nodes):
        if name in node.outputs:
            if node.op not in _KEEP_VALUES or not node.inputs:
                return node.op
            name = node.inputs[0]
    return ""
