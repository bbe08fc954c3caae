"""A multi-label model's predictions in a table: a column of truth and one of scores a label."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from ifef.core.arrays import Floats
from ifef.core.errors import InputError
from ifef.core.evidence.evidence import Tables
from ifef.core.evidence.heads import Head
from ifef.core.formatting import listing
from ifef.data.datasets.labels.cells import read_label_columns
from ifef.data.heads.label_sets import UNKNOWN, from_columns, labels_to_audit
from ifef.data.heads.thresholds import Thresholds, read_thresholds
from ifef.data.predictions import read_predictions
from ifef.data.predictions.outcomes import LABEL_COLUMNS
from ifef.data.tables import Table
from ifef.workflows.criteria import cluster_column

_SCORE_WORDS = ("score", "prob", "probability", "pred", "prediction")
_TRUTH_WORDS = ("true", "label", "gt")


def label_pairs(table: Table, *, asked: bool) -> dict[str, tuple[str, str]]:
    """Return each label's columns of truth and of scores, as in ``Mass`` and ``Mass_score``.

    Unless ``asked``, a table with fewer than two, or with one label a row, has none.
    """
    pairs = {}
    for column in table.names if asked or not table.find(*LABEL_COLUMNS) else ():
        name = _stem(column, _SCORE_WORDS)
        marked = (form for word in _TRUTH_WORDS for form in (f"{name}_{word}", f"{word}_{name}"))
        # A prediction is a score that is 0 or 1, and gives way to a finer one.
        preferred = name not in pairs or _stem(column, _SCORE_WORDS[:3])
        if name and preferred and (truth := table.find(name, *marked)):
            pairs[name] = truth, column
    if asked and not pairs:
        raise InputError(
            f"{table.source} has no pair of columns for a label: {listing(table.names, most=12)}.",
            "Give each label a column of 0 and 1, and one of scores, as in Mass and Mass_score.",
        )
    return pairs if asked or len(pairs) > 1 else {}


def _stem(column: str, words: Sequence[str]) -> str:
    for word in words:
        for mark in "_ -":
            if column.lower().endswith(mark + word):
                return column[: -len(word) - 1]
            if column.lower().startswith(word + mark):
                return column[len(word) + 1 :]
    return ""


def read_label_tables(
    table: Table,
    pairs: dict[str, tuple[str, str]],
    *,
    by: Sequence[str] | None,
    cluster: str | None,
    file_column: str | None,
    threshold: Thresholds | None,
) -> Tables:
    """Return a table for each label. Another label is an attribute only where ``by`` names it."""
    names = list(pairs)
    found = read_label_columns(table, [truth for truth, _ in pairs.values()])
    columns = {name: found[pairs[name][0]] for name in names if found}
    if not columns:
        raise InputError(f"{table.source} has no true labels.", f"Fill in {listing(names)}.")
    sets = from_columns(columns, names, source=table.source)
    thresholds = read_thresholds(threshold, names)
    chosen, warnings = labels_to_audit(sets.truth, names, (), source=table.source)
    own = {x for x in table.names if _stem(x, _SCORE_WORDS) in pairs} | set(found)
    own |= {table.find(name) or "" for name in ("label", "score", "prediction")}
    tables = {}
    for at in chosen:
        name, (column, scores) = names[at], pairs[names[at]]
        known, classes = sets.truth[:, at] != UNKNOWN, (f"no {name}", name)
        others = None if by is None else [x for x in by if table.find(x) != column]
        hidden = own - set(map(table.find, others or ()))
        arrow = table.arrow.select([each for each in table.names if each not in hidden])
        arrow = arrow.append_column("label", pa.array(np.array(classes)[sets.truth[:, at]]))
        arrow = arrow.append_column("score", pa.array(_scores(table, scores)))
        evidence = read_predictions(
            replace(table, arrow=arrow).take(known),
            by=others,
            classes=classes,
            label_column="label",
            score_column="score",
            file_column=file_column,
            cluster=cluster,
        )
        head = Head(
            name=name, column=column, threshold=thresholds[at], unlabelled=int((~known).sum())
        )
        rows = evidence.predictions
        tables[name] = replace(
            evidence,
            head=head,
            cluster=cluster_column(
                evidence.cluster or cluster, rows, by=evidence.by, source=table.source
            ),
            predictions=replace(
                rows, y_pred=head.decide(np.asarray(rows.probabilities), rows.y_true)
            ),
            notes=(*table.notes, *sets.notes, "The table is read as multi-label."),
            warnings=(*warnings, *evidence.warnings),
        )
    return tables


def _scores(table: Table, column: str) -> Floats:
    scores = table.numbers(column)
    if (outside := np.flatnonzero((scores < 0) | (scores > 1))).size:
        raise InputError(
            f"{table.place(outside[0])} has {scores[outside[0]]:g} in the column {column!r}.",
            "Write each label's score between 0 and 1. For logits, that is their sigmoid.",
        )
    return scores
