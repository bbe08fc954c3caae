"""A fitted post-processor: what it does to a table, and its file."""

import json
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from ifef.core.arrays import Bools, Floats, one_hot
from ifef.core.errors import InputError
from ifef.core.evidence.predictions import NO_PREDICTION, Predictions
from ifef.core.formatting import counted, listing
from ifef.core.storage.records import check_format, from_plain, to_plain
from ifef.core.version import __version__
from ifef.data.text import decode_text, parse_json, read_payload
from ifef.mitigation.grouping import UNSEEN, Attribute, groups_of
from ifef.mitigation.methods.randomised import Flipping
from ifef.mitigation.methods.registry import METHODS, MitigationMethod
from ifef.mitigation.problem import Correction, Rows

FORMAT = 2
"""Format 1 does not record what a binary score means."""
MOST_SCORES = 100_000_000
"""Rows times classes. A method holds several such matrices, in 64 bits."""
_MOST_BYTES = 1 << 30
"""A layer for 1,000 classes takes some 50 MB."""
_REMEDY = "Give the postprocessor.json that ifef mitigate wrote, or fit it again."


@dataclass(frozen=True, kw_only=True)
class _Array:
    shape: tuple[int, ...]
    values: list[float]


@dataclass(frozen=True, kw_only=True)
class _Stored:
    format: int = FORMAT
    ifef_version: str = __version__
    method: str
    classes: tuple[str, ...]
    attributes: tuple[Attribute, ...]
    attribute_settings: dict[str, Any]
    model_sha256: str | None
    first_index: int = 0
    score_column: str | None = None
    score_meaning: Literal["first", "second", "predicted"] | None = None
    arrays: dict[str, _Array]


@dataclass(frozen=True, eq=False, kw_only=True)
class PostProcessor:
    """A correction, with all that is needed to apply it to the same model's other predictions."""

    method: str
    classes: tuple[str, ...]
    attributes: tuple[Attribute, ...]
    """Those that a new row needs; none for a method that reads its embedding."""
    attribute_settings: dict[str, Any]
    """The thresholds behind the measured ones, where the audit recorded them."""
    model_sha256: str | None
    correction: Correction
    first_index: int = 0
    score_column: str | None = None
    score_meaning: Any = None
    """Whose probability that column held in the fit, as ``Run.score_meaning`` says it."""
    format: int = FORMAT

    @property
    def reads_scores(self) -> bool:
        """Whether a row's probabilities play a part, and not only its prediction."""
        cuts_scores = isinstance(self.correction, Flipping) and len(self.correction.edges) > 0
        return METHODS[self.method].needs_probabilities or cuts_scores

    def outputs(self, table: Predictions) -> tuple[Floats, Bools]:
        """Return (N, K) corrected outputs, and the rows that could be corrected.

        The others, which lack an input or have a new level, get zeros.
        """
        read = table if self.reads_scores else replace(table, probabilities=None)
        rows, usable = rows_of(read, METHODS[self.method], self.attributes)
        sizes = self.sizes()
        if rows.embeddings.shape[1] != sizes.get("D", 0):
            raise InputError(
                f"The embeddings have {rows.embeddings.shape[1]:,} numbers, but the post-processor "
                f"was fitted on {sizes['D']:,}.",
                "Use embeddings from the same model and tensor.",
            )
        if self.reads_scores and table.probabilities is None:
            raise InputError(
                "This post-processor was fitted on scores, and the table has no usable ones.",
                "Give each row a score from 0 to 1.",
            )
        outputs = np.zeros((len(table), len(self.classes)))
        if len(rows):
            outputs[usable] = self.correction.apply(rows)
        return outputs, usable

    def to_json(self) -> str:
        """Return the content of its file, with a line for each key."""
        arrays = {
            name: np.asarray(getattr(self.correction, name), float)
            for name in self.correction.SHAPES
        }
        header = _Stored(
            format=self.format,
            method=self.method,
            classes=self.classes,
            attributes=self.attributes,
            attribute_settings=self.attribute_settings,
            model_sha256=self.model_sha256,
            first_index=self.first_index,
            score_column=self.score_column,
            score_meaning=self.score_meaning,
            arrays={},
        )
        plain = to_plain(header)
        plain["arrays"] = {
            n: {"shape": a.shape, "values": a.ravel().tolist()} for n, a in arrays.items()
        }
        lines = (f" {json.dumps(k)}: {json.dumps(v, allow_nan=False)}" for k, v in plain.items())
        return "{\n" + ",\n".join(lines) + "\n}\n"

    def sizes(self) -> dict[str, int]:
        """Return the length of each lettered axis. Raises ValueError if the arrays disagree."""
        groups = math.prod(len(attribute.levels) for attribute in self.attributes)
        sizes = {"K": len(self.classes), "G": groups}
        for name, axes in self.correction.SHAPES.items():
            for axis, size in zip(axes, getattr(self.correction, name).shape, strict=True):
                if sizes.setdefault(axis, size) != size:
                    raise ValueError(f"{name} has the wrong shape")
        return sizes


def rows_of(
    table: Predictions, method: MitigationMethod, attributes: tuple[Attribute, ...]
) -> tuple[Rows, Bools]:
    """Return the rows that have all that a method reads, and which rows of the table they are."""
    if method.needs_probabilities and table.probabilities is None:
        raise InputError(
            f"{method.title} needs probabilities, and the table has none.",
            "Add p_<class> columns or a binary score.",
        )
    if method.needs_embeddings and table.embeddings is None:
        raise InputError(
            f"{method.title} needs embeddings, and the table has none.",
            "Audit the model with --embeddings, or add a column of lists named embedding.",
        )
    check_size(table)
    p = (
        one_hot(table.y_pred, len(table.classes))
        if table.probabilities is None
        else table.probabilities
    )
    z = table.embeddings if method.needs_embeddings else None
    rows = Rows(
        y_pred=table.y_pred,
        # Probabilities that were rounded in a table do not quite sum to 1.
        probabilities=p / np.maximum(p.sum(axis=1, keepdims=True, dtype=float), 1e-12),
        embeddings=np.zeros((len(table), 0)) if z is None else z.astype(np.float64),
        group=groups_of(table, attributes),
    )
    finite = np.isfinite(rows.probabilities).all(axis=1) & np.isfinite(rows.embeddings).all(axis=1)
    usable = finite & (rows.y_pred != NO_PREDICTION) & (rows.group != UNSEEN)
    return rows if usable.all() else rows.take(usable), usable


def check_size(table: Predictions) -> None:
    """Refuse a table whose scores would not fit in memory."""
    if len(table) * len(table.classes) > MOST_SCORES:
        raise InputError(
            f"{len(table):,} rows of {len(table.classes):,} classes are too many for a "
            f"post-processor, which takes {MOST_SCORES:,} scores at a time.",
            f"Give at most {MOST_SCORES // len(table.classes):,} rows, or merge classes.",
        )


def left_alone(usable: Bools) -> list[str]:
    """Return the warning on rows that could not be corrected, if there are any."""
    if usable.all():
        return []
    rows = counted(int(np.count_nonzero(~usable)), "row")
    return [f"The post-processor left {rows} alone, for a missing score or a new level."]


def read_postprocessor(path: Path) -> PostProcessor:
    """Read and check a post-processor's file. It holds only names and numbers."""
    text, _ = decode_text(read_payload(path, limit=_MOST_BYTES), source=path)
    plain = parse_json(text, source=path)
    check_format(plain, newest=FORMAT, source=path, remedy=_REMEDY)
    stored = from_plain(_Stored, plain, source=path, remedy=_REMEDY)
    if stored.method not in METHODS:
        raise InputError(
            f"{path} is for the method {stored.method!r}, but this ifef has {listing(METHODS)}.",
            "Upgrade ifef, or fit it again.",
        )
    kind = METHODS[stored.method].kind
    try:
        if missing := kind.SHAPES.keys() - stored.arrays.keys():
            raise ValueError(f"it lacks {listing(sorted(missing))}")
        arrays = {
            n: np.reshape(stored.arrays[n].values, stored.arrays[n].shape) for n in kind.SHAPES
        }
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("a number is not finite")
        processor = PostProcessor(
            method=stored.method,
            classes=stored.classes,
            attributes=stored.attributes,
            attribute_settings=stored.attribute_settings,
            model_sha256=stored.model_sha256,
            correction=kind(**arrays),
            first_index=stored.first_index,
            score_column=stored.score_column,
            score_meaning=stored.score_meaning,
            format=stored.format,
        )
        _try_out(processor)
    except (ValueError, IndexError) as error:
        raise InputError(f"{path} is damaged: {error}.", f"{_REMEDY}") from error
    return processor


def _try_out(processor: PostProcessor) -> None:
    """Apply a correction to a sure row of each class in each group, at most a few thousand."""
    sizes = processor.sizes()
    if any(a.edges is not None and len(a.edges) >= len(a.levels) for a in processor.attributes):
        raise ValueError("an attribute has more edges than levels")
    group, said = np.divmod(np.arange(min(sizes["G"] * sizes["K"], 2000)), sizes["K"])
    rows = Rows(
        y_pred=said,
        probabilities=one_hot(said, sizes["K"]),
        embeddings=np.ones((len(group), sizes.get("D", 0))),
        group=group,
    )
    with np.errstate(all="ignore"):
        outputs = processor.correction.apply(rows)
    if not (outputs.min() >= 0 and np.allclose(outputs.sum(axis=1), 1)):
        raise ValueError("its outputs are not probabilities")
