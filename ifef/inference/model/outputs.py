"""Which output holds the class scores, and how they become probabilities."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from ifef.core.arrays import Floats
from ifef.core.errors import InputError
from ifef.core.formatting import counted, listing, suggestion
from ifef.data.limits import MAX_CLASSES
from ifef.inference.model.endings import LINEAR, Kind, kind_of, last_operators
from ifef.inference.model.file import Model
from ifef.inference.model.outline import Port

_SLICE = re.compile(r"(.*?) *\[ *(-?[0-9]{1,9})? *(?:(:) *(-?[0-9]{1,9})? *)?\]")
_SCORE_WORDS = ("prob", "softmax", "logit", "score", "pred", "loss")
_OTHER_WORDS = ("aux", "feat", "embed", "hidden", "pool")
_ONLY_CLASSIFIERS = (
    "This takes a classifier. ifef audit, deploy and bench take detectors too. For another kind "
    "of model, write one label and one prediction a row and use --predictions."
)


@dataclass(frozen=True)
class ScoreOutput:
    """The output that holds the class scores."""

    name: str
    kind: Kind
    width: int
    """The number of values that the output has for an image."""
    keys: tuple[str, ...] = ()
    """A ZipMap's names for those values."""
    span: tuple[int, int] | None = None
    """The start and the stop of the values that are class scores, where not all are."""
    independent: bool = False
    """Whether each score is a label's own, so that an image can have any number of the labels."""

    @property
    def spec(self) -> str:
        """The ``--output`` that finds these scores again."""
        return self.name if self.span is None else "{}[{}:{}]".format(self.name, *self.span)

    @property
    def columns(self) -> slice:
        """Where the class scores lie among the ``width`` values."""
        return slice(*(self.span or (0, self.width)))

    @property
    def is_single(self) -> bool:
        """Whether there is one score, which stands for two classes."""
        return bool(self.columns.stop - self.columns.start == 1)

    @property
    def count(self) -> int:
        """The number of classes that the scores tell apart."""
        return max(int(self.columns.stop - self.columns.start), 2)

    def label(self, place: int) -> "ScoreOutput":
        """Return one of independent scores alone, as the score of two classes."""
        start = self.columns.start + place
        return replace(self, span=(start, start + 1), independent=False)

    def raw_weights(self, weights: Floats) -> Floats:
        """Turn (n, count) weights on the classes' logits into (n, width) ones on the values."""
        raw = np.zeros((len(weights), self.width), weights.dtype)
        raw[:, self.columns] = weights[:, 1:] - weights[:, :1] if self.is_single else weights
        return raw

    def probabilities(self, raw: Floats) -> Floats:
        """Turn (n, width) raw values into (n, count) probabilities. A non-finite row is NaN."""
        scores = raw[:, self.columns].astype(np.float64)
        is_log = self.kind in ("logits", "log_probabilities")
        # The logarithm of a probability that rounded to 0 is a valid score.
        valid = np.isfinite(scores) | ((scores == -np.inf) & (self.kind == "log_probabilities"))
        if self.independent:
            scores[~valid] = np.nan
            return np.asarray(expit(scores) if is_log else scores.clip(0, 1), dtype=np.float32)
        scores[~valid.all(axis=1)] = np.nan
        with np.errstate(invalid="ignore", divide="ignore"):
            if self.is_single:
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
    """Choose the output, given every output's value for ``rows`` copies of one image.

    ``wanted`` is an output's name. A slice as Python writes it may follow, as in ``fc[7:9]``.
    """
    values = {port.name: value for port, value in zip(model.outputs, trial, strict=True)}
    part = None if wanted is None or wanted in values else _SLICE.fullmatch(wanted.strip())
    name = part[1] or None if part else wanted
    if name is not None and name not in values:
        raise InputError(
            f"{model.path} has no output {name!r}.{suggestion(name, values)}",
            f"Give --output one of: {listing(values)}. For a part of one, write NAME[START:STOP].",
        )
    scoring = {p.name for p in model.outputs if _holds_scores(model, p, values[p.name], rows)}
    unsorted = {each: before for each, before in model.unsorted.items() if before in scoring}
    name = name and unsorted.get(name, name)
    ports = [p for p in model.outputs if name in (None, p.name) and p.name not in unsorted]
    usable = [port for port in ports if port.name in scoring]
    if not usable:
        raise _no_scores(model, ports, values)
    found = [_describe(model, port.name, values[port.name], rows) for port in usable]
    best = max(_promise(model, output) for output in found)
    found = [output for output in found if _promise(model, output) == best]
    if len(found) > 1:
        raise InputError(
            f"{model.path} has several outputs that could be class scores: {listing(usable)}.",
            "Name the right one with --output.",
        )
    (output,) = found
    raw = as_rows(values[output.name], rows, output.keys)
    if part:
        output = replace(output, span=_span(model, output, part))
        if output.kind == "logits":
            output = replace(output, kind=kind_of(model, output.name, raw[:, output.columns]))
    if output.count > MAX_CLASSES:
        raise InputError(
            f"{model.path} returns {output.count:,} scores an image, and the limit is "
            f"{MAX_CLASSES:,} classes.",
            _ONLY_CLASSIFIERS,
        )
    _check_softmax(model, output, raw)
    return output


def as_independent(model: Model, output: ScoreOutput, raw: Floats) -> ScoreOutput:
    """Read an output as one score a label, given its (n, width) values in a trial."""
    if output.kind in ("probabilities", "log_probabilities") or output.is_single:
        fault = "is a single score" if output.is_single else "is a softmax, whose scores sum to 1"
        raise InputError(
            f"The output {output.spec!r} of {model.path} {fault}, so the model is not multi-label.",
            "Leave out --multi-label and --threshold. For two classes, a policy can set a "
            "threshold. For several softmaxes, name each with --head.",
        )
    scores = raw[:, output.columns]
    # A sigmoid can be spelled in other operators, or be followed by a rescaling.
    squashed = scores.min() >= 0 and scores.max() <= 1
    if squashed and not last_operators(model, output.name).intersection(LINEAR):
        output = replace(output, kind="sigmoids")
    return replace(output, independent=True)


def _span(model: Model, output: ScoreOutput, part: re.Match[str]) -> tuple[int, int] | None:
    """Unlike Python, refuse a slice that reaches past the end: it was meant for another model."""

    def place(number: str | None, default: int) -> int:
        return default if number is None else int(number) + output.width * (int(number) < 0)

    start = place(part[2], 0 if part[3] else -1)
    stop = place(part[4], output.width) if part[3] else start + 1
    if not 0 <= start < stop <= output.width:
        raise InputError(
            f"--output {part[0]} does not fit {model.path}, whose output {output.name!r} has "
            f"{counted(output.width, 'value')}.",
            f"Count from 0, and stop after the last: all of it is {output.name}[0:{output.width}].",
        )
    return None if stop - start == output.width else (start, stop)


def _check_softmax(model: Model, output: ScoreOutput, raw: Floats) -> None:
    """Refuse a softmax along the wrong axis, which shares 1 evenly among the trial's copies."""
    if not all(op.endswith("Softmax") for op in last_operators(model, output.name)):
        return
    shares = np.exp(raw) if output.kind == "log_probabilities" else raw
    if np.allclose(shares, 1 / len(raw), rtol=1e-3) or np.allclose(shares, 1):
        raise InputError(
            f"The softmax that ends {model.path} does not run over the classes. It runs across the "
            "batch, so that an image's scores depend on the others in its batch, or along an axis "
            "of length 1, so that every score is 1.",
            "Export the model with the softmax on the class axis (dim=1), or with its logits.",
        )
    if output.is_single:
        raise InputError(
            f"{output.spec} is one score of a softmax, which means nothing without the others.",
            "Give --output the scores of two classes or more, or merge classes with --class-map.",
        )


def _promise(model: Model, output: ScoreOutput) -> tuple[bool, ...]:
    name = output.name.lower()
    return (
        not any(word in name for word in _OTHER_WORDS),
        output.kind != "logits",
        bool(output.keys),
        any(word in name for word in _SCORE_WORDS),
        output.name not in model.unsorted.values(),
    )


def _holds_scores(model: Model, port: Port, value: Any, rows: int) -> bool:
    if port.dtype == "map":
        return True
    if not isinstance(value, np.ndarray) or value.size == 0 or value.size % rows:
        return False
    # The scale of 8-bit scores is lost, which only a softmax's sum of 1 makes up for.
    operators = last_operators(model, port.name)
    quantised = value.dtype == np.uint8 and all(op.endswith("Softmax") for op in operators)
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
    return ScoreOutput(name, kind_of(model, name, scores), scores.shape[1], tuple(map(str, names)))
