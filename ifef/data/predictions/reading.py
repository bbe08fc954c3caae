"""From a user's table to evidence, with every row either used or listed as skipped."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from ifef.core.arrays import Bools, Floats
from ifef.core.errors import InputError, unknown_name
from ifef.core.evidence.columns import MISSING, Categorical, cut_at
from ifef.core.evidence.evidence import Evidence, Run, Skipped
from ifef.core.evidence.parquet import PREDICTIONS_FORMAT
from ifef.core.evidence.predictions import AUDIT_COLUMNS, NO_PREDICTION, Predictions
from ifef.core.formatting import listing
from ifef.core.storage.records import check_format
from ifef.data.attributes.levels import DEFAULT_BY, LEVELS, SCORE_OF, cut_scores
from ifef.data.classes.lists import read_classes
from ifef.data.names import NameIndex, match_spelling
from ifef.data.predictions.classes import ABSENT
from ifef.data.predictions.cuts import split_cuts, with_cuts
from ifef.data.predictions.outcomes import (
    LABEL_COLUMNS,
    PREDICTION_COLUMNS,
    find_label,
    read_outcomes,
)
from ifef.data.predictions.slips import table_warnings
from ifef.data.tables import Table, as_table, spelling_warnings, values
from ifef.data.tables.reading import IN_MEMORY
from ifef.data.tables.table import MAX_ATTRIBUTES

FILE_COLUMNS = ("file", "file_name", "filename")
_FILE_CLUSTER = "file_name"
"""The attribute that repeats the files, where they are the clusters."""


def open_predictions(source: Any, *columns: str | None) -> Table:
    """Open a table of predictions. ``columns`` are those that the user named, if any."""
    expect = (*LABEL_COLUMNS, *PREDICTION_COLUMNS, "score", *filter(None, columns))
    table = as_table(source, expect=expect, skip_ragged=True)
    if len(table) == 0:
        raise InputError(f"{table.source} has headings but no rows.", "Add a row for each image.")
    return table


def read_predictions(
    source: Any,
    *,
    by: Sequence[str] | None = None,
    classes: str | Path | Sequence[str] | None = None,
    label_column: str | None = None,
    prediction_column: str | None = None,
    score_column: str | None = None,
    file_column: str | None = None,
    cluster: str | None = None,
) -> Evidence:
    """Read a path, a mapping of columns, a data frame or an Arrow table of predictions.

    ``by`` defaults to lighting and background, where the table has them. It may give cuts.

    >>> columns = {"label": ["cat", "dog"], "prediction": ["Cat", "cat"], "site": ["NA", ""]}
    >>> predictions = read_predictions(columns, by=["site"]).predictions
    >>> predictions.correct.tolist(), predictions.attributes["site"].levels
    ([True, False], ('NA', 'missing'))
    """
    listed = None if classes is None else read_classes(classes)
    table = open_predictions(source, label_column, prediction_column, score_column)
    stored_classes, stored_levels = _stored_layout(table)
    by, cuts = (None, {}) if by is None else split_cuts(by, columns=table.names)
    # First, because such a row may be one of totals or units, whose cells would spoil the rest.
    whole, labelled = table, ~table.blanks(find_label(table, label_column))
    table = table.take(labelled) if labelled.any() and not labelled.all() else table
    outcomes = read_outcomes(
        table,
        classes=listed,
        list_order=stored_classes,
        label_column=label_column,
        prediction_column=prediction_column,
        score_column=score_column,
    )
    assert outcomes.y_pred is not None
    file = table.require(file_column) if file_column else table.find(*FILE_COLUMNS)
    digest, embedding = _digests(table), _embeddings(table)
    used = {*outcomes.columns, *table.unnamed, file, digest, embedding}
    # Accuracy by score is a fair question. The first two columns are the label and prediction.
    wanted = {table.find(name) for name in by or ()} - {*outcomes.columns[:2], file}
    others = [name for name in table.names if name not in used or name in wanted]
    if len(others) > MAX_ATTRIBUTES:
        outcomes.notes.append(
            f"Of {len(others):,} other columns, only those of --by and --cluster are read."
        )
        named = filter(None, (*(DEFAULT_BY if by is None else by), cluster))
        others = [name for name in dict.fromkeys(map(table.find, named)) if name in others]
    attributes, scores = _read_attributes(table, others, stored_levels, by)
    by_file = bool(file and cluster and table.find(cluster) == file)
    if file and by_file:
        attributes[_FILE_CLUSTER] = table.categorical(file)
    predictions = Predictions(
        classes=outcomes.classes,
        y_true=outcomes.y_true,
        y_pred=outcomes.y_pred,
        probabilities=outcomes.probabilities,
        attributes=attributes,
        scores=scores,
        files=table.paths(file) if file else None,
        digests=values.to_array(table.column(digest), np.uint64) if digest else None,
        embeddings=table.vectors(embedding) if embedding else None,
    )
    by = _settle_by(by, predictions, table)
    if (outcomes.y_true == ABSENT).any():
        labelled[labelled] = outcomes.y_true != ABSENT
        predictions = predictions.take(outcomes.y_true != ABSENT)
    if (predictions.y_pred == NO_PREDICTION).all():
        raise InputError(
            f"{table.source} has no predictions: every row of "
            f"{listing(filter(None, outcomes.columns[1:]), most=4)} is empty or not a number.",
            "Check the model's output, and write the table again.",
        )
    predictions = with_cuts(predictions, cuts)
    warnings = [
        *outcomes.warnings,
        *spelling_warnings(attributes),
        *table_warnings(predictions, repeats_matter=not by_file),
    ]
    return Evidence(
        predictions=predictions,
        by=by,
        cluster=_FILE_CLUSTER if by_file else None,
        run=Run(
            data=None if table.source == IN_MEMORY else table.source,
            score_column=outcomes.score[0],
            score_meaning=outcomes.score[1],
            first_index=outcomes.first_index,
        ),
        skipped=(*table.skipped, *_unlabelled(whole, ~labelled, file, predictions, by)),
        notes=(*table.notes, *outcomes.notes),
        warnings=tuple(warnings),
    )


def _stored_layout(table: Table) -> tuple[tuple[str, ...] | None, dict[str, list[str]] | None]:
    """Return the classes and levels that an audit's own Parquet file records."""
    stored = (table.arrow.schema.metadata or {}).get(b"ifef")
    if stored is None:
        return None, None
    remedy = "Run the audit again to write it anew."
    try:
        plain = json.loads(stored)
    except ValueError:
        plain = None
    check_format(plain, newest=PREDICTIONS_FORMAT, source=table.source, remedy=remedy)
    classes, levels = plain.get("classes"), plain.get("attributes", {})
    lists = [classes, *levels.values()] if isinstance(levels, dict) else [None]
    if not all(isinstance(x, list) and all(isinstance(name, str) for name in x) for x in lists):
        raise InputError(f"The classes and levels stored in {table.source} are damaged.", remedy)
    return tuple(classes), levels


def _digests(table: Table) -> str | None:
    if "digest" not in table.names:
        return None
    column = table.column("digest")
    return "digest" if pa.types.is_uint64(column.type) and not column.null_count else None


def _embeddings(table: Table) -> str | None:
    name = table.find("embedding", "embeddings")
    if name is None or values.is_list_type(table.column(name).type):
        return name
    is_bracketed = table.is_plain(name) and table.take(np.array([0])).texts(name)[0].startswith("[")
    return name if is_bracketed else None


def _read_attributes(
    table: Table, names: list[str], stored: Mapping[str, list[str]] | None, by: Sequence[str] | None
) -> tuple[dict[str, Categorical], dict[str, Floats]]:
    attributes, scores, rest = {}, {}, []
    for name in names:
        is_measured = NameIndex(SCORE_OF.values()).find(name) is not None
        if stored is not None and name in stored:
            attributes[name] = _in_order(table.categorical(name), stored[name])
        elif (stored is not None and pa.types.is_floating(table.column(name).type)) or (
            is_measured and table.is_numeric(name)
        ):
            scores[name] = table.numbers(name)
        else:
            rest.append(name)
    more_attributes, more_scores = table.split_columns(rest)
    attributes |= more_attributes
    scores |= more_scores
    spelling = match_spelling([*attributes, *scores], (*SCORE_OF, *SCORE_OF.values(), *(by or ())))
    for name in AUDIT_COLUMNS:
        if name in spelling.values():
            spelling |= {old: f"table_{name}" for old, new in spelling.items() if new == name}
    attributes = {spelling[name]: column for name, column in attributes.items()}
    scores = {spelling[name]: column for name, column in scores.items()}
    for name, levels in LEVELS.items():
        if name in attributes and {*attributes[name].levels} <= {*levels, MISSING}:
            attributes[name] = _in_order(attributes[name], levels)
        elif name in (by or ()) and name not in (*attributes, *scores) and SCORE_OF[name] in scores:
            attributes |= cut_scores({SCORE_OF[name]: scores[SCORE_OF[name]]})
    return attributes, scores


def _in_order(column: Categorical, first: Sequence[str]) -> Categorical:
    return column.recoded(column.levels, list(dict.fromkeys([*first, *column.levels])))


def _settle_by(by: Sequence[str] | None, predictions: Predictions, table: Table) -> tuple[str, ...]:
    names = [*predictions.attributes, *predictions.scores]
    if by is not None:
        if unknown := [name for name in by if name not in names]:
            raise unknown_name("attribute", unknown[0], names, otherwise="Add it as a column.")
        return tuple(dict.fromkeys(by))
    usual = tuple(name for name in DEFAULT_BY if name in names)
    if not usual:
        raise InputError(
            f"{table.source} has no lighting or background column to group by.",
            (
                f"Name the attributes with --by. Choose from: {listing(names, most=30)}."
                if names
                else "Add a column that describes each row, and name it with --by."
            ),
        )
    return usual


def _unlabelled(
    table: Table, rows: Bools, column: str | None, kept: Predictions, by: Sequence[str]
) -> list[Skipped]:
    if not rows.any():
        return []
    lost = table.take(rows)
    files = lost.paths(column) if column else [""] * len(lost)
    levels = {name: _lost_levels(lost, name, kept).values() for name in by}
    return [
        Skipped(
            file or f"row {number}",
            "the row has no label",
            attributes={name: each[row] for name, each in levels.items() if each[row] != MISSING},
        )
        for row, (file, number) in enumerate(zip(files, lost.row_numbers.tolist(), strict=True))
    ]


def _lost_levels(lost: Table, name: str, kept: Predictions) -> Categorical:
    """Return an attribute of rows that were skipped, cut as it is in those that were kept."""
    column, edges = lost.find(name, name.removeprefix("table_")), kept.attribute(name).edges
    if column and edges is None:
        return lost.categorical(column)
    numbers, _ = values.to_numbers(lost.column(column or SCORE_OF[name]), separator=lost.separator)
    return cut_scores({SCORE_OF[name]: numbers})[name] if edges is None else cut_at(numbers, edges)
