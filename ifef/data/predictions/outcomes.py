"""What a table says of each row: its true class, the prediction and the probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from ifef.core.arrays import Floats, Ints
from ifef.core.errors import InputError
from ifef.core.evidence.predictions import NO_PREDICTION, predicted_classes
from ifef.core.formatting import counted, listing
from ifef.core.remarks import Remark
from ifef.data.names import one_spelling
from ifef.data.predictions import probabilities as scoring
from ifef.data.predictions.classes import (
    ABSENT,
    ClassColumn,
    ClassIndex,
    as_number,
    find_classes,
    first_number,
    is_conventional_pair,
    match_classes,
    reconcile,
)
from ifef.data.tables import Table

LABEL_COLUMNS = ("label", "y_true", "true_label", "ground_truth")
PREDICTION_COLUMNS = ("prediction", "y_pred", "pred", "predicted", "predicted_label")


@dataclass(eq=False)
class Outcomes:
    """A row with no label has the class ``ABSENT``."""

    classes: tuple[str, ...]
    y_true: Ints
    y_pred: Ints | None
    probabilities: Floats | None = None
    columns: list[str | None] = field(default_factory=list)
    """The columns that these came from, which are therefore not attributes."""
    score: tuple[str, str] | tuple[None, None] = (None, None)
    """The column of a binary score, and whose probability it is."""
    first_index: int = 0
    """The number of the first class, where the predictions are indices."""
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def find_label(table: Table, given: str | None) -> str:
    """Return the column of true classes."""
    aliases = [given] if given else LABEL_COLUMNS
    return table.require(*aliases, remedy="Name the true class's with --label-column.")


def _find_columns(
    table: Table,
    label_column: str | None,
    prediction_column: str | None,
    score_column: str | None,
    notes: list[str],
) -> tuple[str, str | None, str | None]:
    """Return the columns of the label, the prediction and the binary score, no two the same."""
    label = find_label(table, label_column)
    score = table.require(score_column) if score_column else table.find("score")
    said = (
        table.require(prediction_column) if prediction_column else table.find(*PREDICTION_COLUMNS)
    )
    if said in (label, score):
        if prediction_column and (said == label or score_column):
            raise InputError(f"The column {said!r} is named for two purposes.", "Name another.")
        said, score = (said, None) if prediction_column else (None, score)
    for name, given, usual in (
        (label, label_column, "label"),
        (said, prediction_column, "prediction"),
    ):
        if name and not given and name.lower() != usual:
            notes.append(f"The column {name!r} is taken as the {usual}.")
    return label, said, None if score == label else score


def read_outcomes(
    table: Table,
    *,
    classes: tuple[str, ...] | None,
    list_order: tuple[str, ...] | None,
    label_column: str | None,
    prediction_column: str | None,
    score_column: str | None,
) -> Outcomes:
    """Read a table's outcomes. ``list_order`` is the class order that the file itself records."""
    notes: list[str] = []
    label, said, score = _find_columns(table, label_column, prediction_column, score_column, notes)
    labels = ClassColumn.read(table, label)
    predictions = ClassColumn.read(table, said) if said else None

    labels, predictions, warnings = reconcile(labels, predictions, classes or list_order or ())
    written = [*labels.names(), *(predictions.names() if predictions else ())]
    known = classes or list_order or list(one_spelling(written).values())
    named = (
        {} if score_column else scoring.class_columns(table, known, label=label, prediction=said)
    )
    lists = None if score_column or named else table.find("probabilities")
    if not (score_column or named or lists):
        listed_only = bool(classes) and not said
        named = scoring.class_named_columns(table, known, (label, said, score), listed=listed_only)
    scores = None
    if len(named) > 1:
        scores = scoring.read_class_scores(table, named, known)
    elif lists is not None and (vectors := table.vectors(lists)).shape[1]:
        scores = scoring.ClassScores(vectors, (lists,), list_order)
    if not (said or scores or score or named):
        raise InputError(
            f"{table.source} has no predictions. Its columns are {listing(table.names, most=20)}.",
            "Add prediction, p_<class> columns or a binary score, or name yours with "
            "--prediction-column or --score-column. For logits under the classes' names, pass "
            "--classes.",
        )

    listed = classes or list_order or scoring.classes_of(scores, labels, predictions)
    origin = "--classes" if classes else "its probability columns"
    outcomes = _encode(labels, predictions, listed, origin, notes)
    outcomes.columns, outcomes.warnings = [label, said, score, lists], warnings
    if scores is not None:
        outcomes.columns += scores.columns
        _add_class_scores(outcomes, scoring.in_class_order(scores, outcomes.classes, table.source))
    elif named and len(outcomes.classes) == 2:
        ((positive, name),) = named.items()
        outcomes.columns.append(name)
        position = ClassIndex(outcomes.classes).find(positive)
        _add_score(outcomes, table, name, "second" if position else "first", may_reorder=not listed)
    elif score and len(outcomes.classes) == 2:
        whose = None if said else _positive_by_name(outcomes, table, score, given=bool(listed))
        _add_score(outcomes, table, score, whose, may_reorder=not listed)
    elif score_column or not said:
        raise InputError(
            f"One score ({score or listing(named.values())}) can only choose between two classes, "
            f"but {table.source} has {len(outcomes.classes):,}: "
            f"{listing(outcomes.classes, most=4)}.",
            "Add a prediction column or p_<class> columns, or name both classes with --classes.",
        )
    else:
        # The model's own confidence would be found as the cause of every error.
        outcomes.columns += named.values()
    if len(outcomes.classes) == 2 and not is_conventional_pair(outcomes.classes) and not classes:
        lead = f"The positive class is {outcomes.classes[1]}."
        notes.append(Remark(lead, "To change it, name it last in --classes."))
    return outcomes


def _encode(
    labels: ClassColumn,
    predictions: ClassColumn | None,
    classes: Sequence[str] | None,
    origin: str,
    notes: list[str],
) -> Outcomes:
    first_index = 0
    if classes is None:
        classes, codes = find_classes(labels, predictions)
        y_true, y_pred = labels.encode(codes), predictions.encode(codes) if predictions else None
    else:
        columns = list(filter(None, (labels, predictions)))
        first = first_number((as_number(x) for each in columns for x in each.names()), len(classes))
        match = partial(
            match_classes, classes=classes, first=first or 0, origin=origin, notes=notes
        )
        y_true = labels.encode(match(labels))
        codes = match(predictions) if predictions else {}
        y_pred = predictions.encode(codes) if predictions else None
        first_index = int(any(as_number(x) == str(n + 1) != classes[n] for x, n in codes.items()))
    if (y_true == ABSENT).all():
        raise InputError(
            f"{labels.table.source} has no row with a label in the column {labels.name!r}.",
            "An audit needs the true class of each row.",
        )
    return Outcomes(tuple(classes), y_true, y_pred, first_index=first_index, notes=notes)


def _add_class_scores(outcomes: Outcomes, values: Floats) -> None:
    outcomes.probabilities = scoring.as_probabilities(values, outcomes.notes)
    if outcomes.probabilities is None and np.isfinite(values).any():
        lead = "The class scores do not sum to 1 in every row, so no probability is measured."
        outcomes.warnings.append(Remark(lead, "If they are logits, apply a softmax."))
    likeliest = predicted_classes(
        values if outcomes.probabilities is None else outcomes.probabilities
    )
    if outcomes.y_pred is None:
        outcomes.y_pred = likeliest
        return
    rows = np.flatnonzero(
        (likeliest != outcomes.y_pred) & (likeliest >= 0) & (outcomes.y_pred >= 0)
    )
    differing = int(np.sum(values[rows, likeliest[rows]] > values[rows, outcomes.y_pred[rows]]))
    if differing:
        # With two classes, a threshold other than a half is ordinary.
        usual = len(outcomes.classes) == 2 and 2 * differing < len(values)
        lead = f"In {counted(differing, 'row')} the prediction does not have the highest score."
        (outcomes.notes if usual else outcomes.warnings).append(
            Remark(lead, "The prediction is used.")
        )


def _positive_by_name(outcomes: Outcomes, table: Table, name: str, *, given: bool) -> str:
    if not given and not is_conventional_pair(outcomes.classes):
        first, second = outcomes.classes
        raise InputError(
            f"{table.source} does not say whether {name} is the probability of {first!r} or of "
            f"{second!r}.",
            f"Pass --classes with that class last, as in --classes {first},{second}.",
        )
    return "second"


def _add_score(
    outcomes: Outcomes, table: Table, name: str, whose: str | None, *, may_reorder: bool
) -> None:
    """Add a binary score. ``whose`` is as ``meaning_of_score`` gives it, or None to ask that."""
    if outcomes.y_pred is not None and not table.is_numeric(name):
        outcomes.warnings.append(f"The column {name!r} is not all numbers, so it is not used.")
        return
    score = table.numbers(name)
    outside = (score < 0) | (score > 1)
    if outside.any():
        fault = f"{table.place(int(outside.argmax()))} has the {name} {score[outside][0]:g}"
        if outcomes.y_pred is None:
            raise InputError(
                f"{fault}, which is not a probability.",
                "Scale it to 0-1 (a sigmoid for logits), or add a prediction column.",
            )
        outcomes.warnings.append(f"{fault}, so that column is not used as a probability.")
        return
    if outcomes.y_pred is None:
        positive = outcomes.classes[whose == "second"]
        outcomes.notes.append(f"A {name} above 0.5 is taken to predict {positive}.")
    elif whose is None:
        whose = scoring.meaning_of_score(score, outcomes.y_pred)
        if whose != "second":
            owner = outcomes.classes[0] if whose == "first" else "the predicted class"
            outcomes.notes.append(f"By the predictions, {name} is the probability of {owner}.")
    if whose == "first" and may_reorder and not is_conventional_pair(outcomes.classes):
        outcomes.classes, whose = outcomes.classes[::-1], "second"
        for codes in (outcomes.y_true, outcomes.y_pred):
            if codes is not None:
                codes[codes >= 0] ^= 1
    outcomes.score = (name, whose or "second")
    pair = np.column_stack([1 - score, score])
    is_second = outcomes.y_pred == 1 if whose == "predicted" else np.array(whose == "second")
    outcomes.probabilities = np.where(np.reshape(is_second, (-1, 1)), pair, pair[:, ::-1])
    if outcomes.y_pred is None:
        chosen = (score > 0.5) == (whose == "second")
        outcomes.y_pred = np.where(np.isnan(score), NO_PREDICTION, chosen).astype(np.int32)
