"""Reading the rows that a post-processor is applied to.

An audit works out what a table's columns mean from all of its rows. Here a table may have one row,
so each is read by itself: by the headings, and by what the fit stored.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ifef.core.arrays import Floats, Ints
from ifef.core.errors import InputError, unknown_name
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.predictions import NO_PREDICTION, Predictions, predicted_classes
from ifef.core.formatting import counted, listing, suggestion
from ifef.data.attributes.levels import SCORE_OF, cut_scores
from ifef.data.names import normalise_name
from ifef.data.predictions import probabilities as scoring
from ifef.data.predictions.classes import ClassColumn, ClassIndex, as_number
from ifef.data.predictions.outcomes import LABEL_COLUMNS, PREDICTION_COLUMNS
from ifef.data.tables import Table, as_table
from ifef.mitigation.methods.registry import METHODS
from ifef.mitigation.postprocessor import PostProcessor

_NO_PREDICTION = {"na", "n/a", "#n/a", "nan", "null", "<na>", "none"}
_SLACK = 0.02
"""How far from 1 a row may sum, besides what rounding each cell to two places can add."""


@dataclass(frozen=True, eq=False)
class NewRows:
    """Predictions with no labels, and the columns that go with them into the result."""

    table: Predictions
    columns: dict[str, Any]
    label: str | None
    """The one among them that holds true classes. Nothing may depend on it."""
    warnings: list[str]


def read_new_rows(
    source: Any, processor: PostProcessor, prediction_column: str | None, score_column: str | None
) -> NewRows:
    """Read any table that ``audit_predictions`` takes."""
    names = [each.name for each in processor.attributes]
    given = as_table(source, expect=[*PREDICTION_COLUMNS, "score", *names])
    if not len(given):
        raise InputError(f"{given.source} has headings but no rows.", "Add a row to correct.")
    label, warnings = given.find(*LABEL_COLUMNS), list[str]()
    said = (
        given.require(prediction_column) if prediction_column else given.find(*PREDICTION_COLUMNS)
    )
    said = None if score_column and said == given.require(score_column) else said
    y_pred = None if said is None else _predicted(given, said, processor)
    values, used = _scores(given, processor, y_pred, score_column, {label, said}, warnings)
    probabilities = None
    if values is not None:
        probabilities = _as_probabilities(values)
        y_pred = predicted_classes(values) if y_pred is None else y_pred
        wrong = np.isnan(probabilities[:, 0]) & ~np.isnan(values).any(axis=1)
        if processor.reads_scores and wrong.any():
            raise InputError(
                f"The scores in {given.place(int(wrong.argmax()))} are not probabilities: they "
                "lie outside 0-1, or do not sum to 1.",
                "If they are logits, apply a softmax or a sigmoid. Leave out any row of totals.",
            )
    if y_pred is None or (processor.reads_scores and probabilities is None):
        raise InputError(
            f"{given.source} has no {'predictions' if y_pred is None else 'probabilities'}.",
            "Give p_<class> columns or a binary score, or name yours with --prediction-column or "
            "--score-column.",
        )
    embedding = given.find("embedding", "embeddings")
    embeds = embedding is not None and METHODS[processor.method].needs_embeddings
    attributes, scores = _attributes(given, processor)
    table = Predictions(
        classes=processor.classes,
        y_true=np.zeros(len(given), dtype=np.int32),
        y_pred=y_pred,
        probabilities=probabilities,
        attributes=attributes,
        scores=scores,
        embeddings=given.vectors(embedding or "") if embeds else None,
    )
    # The old predictions and scores stay behind, or an audit of the result would take them up.
    old = {said, *used, given.find("score"), given.find("prediction"), given.find("digest")}
    dropped = (old | {embedding, *given.unnamed}) - set(map(given.find, names))
    kept = [name for name in given.names if name not in dropped and given.is_plain(name)]
    return NewRows(table, {name: given.texts(name) for name in kept}, label, warnings)


def _predicted(given: Table, name: str, processor: PostProcessor) -> Ints:
    """Read each prediction as a class's name or else, unless those are numbers, as its index."""
    column, classes = ClassColumn.read(given, name), processor.classes
    numbered = any(as_number(each).isdecimal() for each in classes)
    numbers = [] if numbered else [str(processor.first_index + k) for k in range(len(classes))]
    index, codes = ClassIndex([*classes, *numbers]), {}
    for each in column.names():
        if (place := index.find(each)) is not None:
            codes[each] = place % len(classes)
        elif normalise_name(each) not in _NO_PREDICTION:
            raise InputError(
                f"{column.first_place(each)} has the {name} {each!r}, which is not among the "
                f"post-processor's classes.{suggestion(each, classes)}",
                f"Those are {listing(classes)}. Mend the row.",
            )
    return column.encode(codes)


def _scores(
    given: Table,
    processor: PostProcessor,
    y_pred: Ints | None,
    score_column: str | None,
    taken: set[str | None],
    warnings: list[str],
) -> tuple[Floats | None, list[str]]:
    """Return (N, K) scores, if the table has any, and their columns."""
    classes, index = processor.classes, ClassIndex(processor.classes)
    named = {} if score_column else _class_columns(given, classes, taken)
    lists = None if score_column else given.find("probabilities")
    if len(named) > 1:
        values = np.column_stack([given.numbers(column) for column in named.values()])
        found = scoring.ClassScores(values, tuple(named.values()), tuple(named))
        return scoring.in_class_order(found, classes, given.source), list(named.values())
    if lists and (values := given.vectors(lists)).shape[1]:
        found = scoring.ClassScores(values, (lists,), None)
        return scoring.in_class_order(found, classes, given.source), [lists]
    meaning: str | None = processor.score_meaning
    if named:
        ((class_, name),) = named.items()
        meaning = "second" if index.find(class_) else "first"
    else:
        stored = [processor.score_column] if processor.score_column else []
        name = given.require(score_column) if score_column else given.find(*stored, "score") or ""
    unused = y_pred is not None and not processor.reads_scores
    if not name or name in taken or len(classes) != 2 or unused:
        return None, [name]
    score = given.numbers(name)
    if meaning == "predicted" and y_pred is None:
        raise InputError(
            f"In the fit, {name} was the probability of the predicted class, and {given.source} "
            "does not say which that is.",
            "Add the prediction column, or name yours with --prediction-column.",
        )
    is_second = np.full(len(score), meaning != "first")
    if y_pred is not None and meaning == "predicted":
        is_second = y_pred == 1
    elif y_pred is not None and meaning is None:
        # Under each meaning this is right, provided that the model's threshold is a half.
        is_second = (score == 0.5) | np.isnan(score) | ((score > 0.5) == (y_pred == 1))
        if count := int(np.count_nonzero(~is_second & (y_pred != NO_PREDICTION))):
            warnings.append(
                f"The post-processor does not record what {name} means, so in "
                f"{counted(count, 'row')} it is read as the probability of {classes[0]}, which "
                f"agrees with the prediction. If it is always that of {classes[1]}, name the "
                f"column p_{classes[1]}, or fit again on a new audit."
            )
    second = np.where(is_second, score, 1 - score)
    pair = np.column_stack([1 - second, second])
    # A score outside 0-1 must not pass for a percentage or a logarithm.
    return np.where((np.abs(score - 0.5) > 0.5)[:, None], -np.inf, pair), [name]


def _class_columns(
    given: Table, classes: tuple[str, ...], taken: set[str | None]
) -> dict[str, str]:
    """Return {class or its index: column}, from the headings alone."""
    index = ClassIndex(classes)
    named = scoring.class_columns(given, classes, label="", prediction=None)
    known = {name: column for name, column in named.items() if index.find(name) is not None}
    if len(known) < len(classes) == len(named) and all(map(str.isdecimal, named)):
        return named
    bare = {scoring.without_affix(name): name for name in given.names if name not in taken}
    bare = {name: column for name, column in bare.items() if index.find(name) is not None}
    return known or (bare if len(bare) == len(classes) else {})


def _as_probabilities(values: Floats) -> Floats:
    """Return each row that holds fractions, percentages or logarithms. Any other is NaN."""
    slack = _SLACK + min(0.005 * values.shape[1], 0.1)
    result = np.full(values.shape, np.nan)
    for convert in (np.exp, lambda rows: rows / 100, np.asarray):
        with np.errstate(all="ignore"):
            shares = convert(values)
            fits = (np.abs(shares.sum(axis=1) - 1) <= slack) & (shares >= 0).all(axis=1)
        result[fits] = shares[fits]
    return result


def _attributes(
    given: Table, processor: PostProcessor
) -> tuple[dict[str, Categorical], dict[str, Floats]]:
    attributes: dict[str, Categorical] = {}
    scores: dict[str, Floats] = {}
    for each in processor.attributes:
        column = given.find(each.name, each.name.removeprefix("table_"))
        measured = SCORE_OF.get(each.name, each.name)
        if column is None and given.find(measured):
            settings = processor.attribute_settings
            cuts = {n: settings[n] for n in ("low_light_below", "complex_above") if n in settings}
            attributes |= cut_scores({measured: given.numbers(measured)}, **cuts)
        elif column is None:
            raise unknown_name("attribute", each.name, given.names, otherwise="Add it as a column.")
        elif each.edges is None:
            attributes[each.name] = given.categorical(column)
        else:
            scores[each.name] = given.numbers(column)
    return attributes, scores
