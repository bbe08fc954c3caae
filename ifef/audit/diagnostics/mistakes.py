"""What the model takes for what, and example rows to look at."""

from dataclasses import dataclass

import numpy as np

from ifef.audit.cells.counts import CellCounts
from ifef.core.arrays import Ints, ranks_within
from ifef.core.estimates import Estimate, defined
from ifef.core.evidence.detections import FATES
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import NO_PREDICTION, Predictions
from ifef.stats.intervals import rate

_MATRIX_UP_TO = 40
_COMMONEST = 20
MOST_EXAMPLES = 2_000


@dataclass(frozen=True, kw_only=True)
class Mixup:
    """How often one class is taken for another."""

    class_: str
    prediction: str
    count: int
    rate: Estimate


@dataclass(frozen=True, kw_only=True)
class Confusion:
    """The confusion matrix, true classes down and predictions across."""

    classes: tuple[str, ...]
    """Those that are true or predicted for some row. Empty, like the matrix, beyond 40."""
    matrix: tuple[tuple[int, ...], ...]
    commonest: tuple[Mixup, ...]


@dataclass(frozen=True, kw_only=True)
class Example:
    """One row that a report shows."""

    row: int
    """Its position in ``predictions.parquet``."""
    cell: int
    """Its cell's position in the report's ``cells``."""
    file: str | None
    class_: str
    prediction: str | None
    confidence: float | None
    """The probability of the predicted class."""
    fate: str | None = None
    """For a detector, what became of the object."""


def confusion(predictions: Predictions) -> Confusion:
    """Count each pair of true and predicted class. Rows with no prediction are left out."""
    names, size = predictions.classes, len(predictions.classes)
    wrong = ~predictions.correct & (predictions.y_pred != NO_PREDICTION)
    pairs, times = np.unique(
        predictions.y_true[wrong].astype(np.int64) * size + predictions.y_pred[wrong],
        return_counts=True,
    )
    true, predicted = np.divmod(pairs, size)
    totals = np.bincount(predictions.y_true, minlength=size)
    commonest = tuple(
        Mixup(
            class_=names[true[i]],
            prediction=names[predicted[i]],
            count=int(times[i]),
            rate=rate(times[i], totals[true[i]]),
        )
        for i in np.argsort(-times, kind="stable")[:_COMMONEST]
    )
    shown = np.union1d(np.flatnonzero(totals), predicted)
    if len(shown) > _MATRIX_UP_TO:
        return Confusion(classes=(), matrix=(), commonest=commonest)
    matrix = np.diag(np.bincount(predictions.y_true[predictions.correct], minlength=size)[shown])
    matrix[np.searchsorted(shown, true), np.searchsorted(shown, predicted)] = times
    return Confusion(
        classes=tuple(names[k] for k in shown),
        matrix=tuple(map(tuple, matrix.tolist())),
        commonest=commonest,
    )


def surest_mistakes(predictions: Predictions, counts: CellCounts) -> Ints:
    """Choose each cell's most confident mistakes, the cells with most mistakes first."""
    rows = np.flatnonzero(~predictions.correct)
    cells = counts.index[rows]
    confidence = predictions.confidence(rows)
    order = np.argsort(cells + (1 - confidence) / 2, kind="stable")
    rows, cells = rows[order], cells[order]
    place = ranks_within(cells)
    first = place < MOST_EXAMPLES
    rows, cells, place = rows[first], cells[first], place[first]
    errors = (counts.n - counts.hits).ravel()[cells]
    # Cells take turns in pairs of examples, so that many cells each get a few.
    return np.asarray(rows[np.lexsort((place, cells, -errors, place // 2))[:MOST_EXAMPLES]])


def describe_rows(evidence: Evidence, counts: CellCounts, rows: list[int]) -> list[Example]:
    """Return what a report shows of each row."""
    predictions, detections, examples = evidence.predictions, evidence.detections, []
    for row in rows:
        guess, scores = int(predictions.y_pred[row]), predictions.probabilities
        examples.append(
            Example(
                row=row,
                cell=int(counts.index[row]),
                file=None if predictions.files is None else str(predictions.files[row]),
                class_=predictions.classes[predictions.y_true[row]],
                prediction=predictions.predicted_name(row),
                confidence=None if scores is None else defined(scores[row, guess]),
                fate=None if detections is None else FATES[detections.fates[row]],
            )
        )
    return examples
