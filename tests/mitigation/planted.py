"""A model with a known fault: it leans to the last class in one group, as its embedding shows."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from ifef.audit.notions.families import Family
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import Predictions
from ifef.mitigation.problem import Problem, Rows
from tests.table_t import columns, table_t

BY = ("a", "b")
LEVELS = (("0", "1"), ("0", "1"))


def biased(seed=0, *, rows=4000, classes=3, lean=2.5):
    rng = np.random.default_rng(seed)
    a, b = (rng.random((2, rows)) < [[0.5], [0.6]]) * 1
    signal = rng.normal(size=(rows, classes))
    logits = 2 * signal
    y_true = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    logits[:, -1] += lean * (a & b)
    marks = np.c_[3 * (a & b), a + b] + 0.3 * rng.normal(size=(rows, 2))
    return Predictions(
        classes=tuple(f"c{k}" for k in range(classes)),
        y_true=y_true,
        y_pred=logits.argmax(axis=1),
        probabilities=softmax(logits, axis=1),
        attributes={"a": Categorical(a, LEVELS[0]), "b": Categorical(b, LEVELS[1])},
        files=np.array([f"{seed}/{row}.jpg" for row in range(rows)], dtype=object),
        embeddings=np.c_[signal, marks, rng.normal(size=(rows, 3))] + 1,
    )


def evidence_of(table, by=BY, **fields):
    return Evidence(predictions=table, by=by, **fields)


def problem_of(table, family="intersectional", **asked):
    group = 2 * table.attributes["a"].codes + table.attributes["b"].codes
    embeddings = np.zeros((len(table), 0)) if table.embeddings is None else table.embeddings
    rows = Rows(
        y_pred=table.y_pred, probabilities=table.probabilities, embeddings=embeddings, group=group
    )
    return Problem(rows=rows, y_true=table.y_true, family=Family(family, BY, LEVELS), **asked)


def table_t_with_observed_rates():
    """Return table T with the label rate of each row's group and prediction as its probability."""
    a, b, y_true, y_pred = columns()
    case = 4 * a + 2 * b + y_pred
    p = (np.bincount(case, y_true) / np.bincount(case))[case]
    return replace(table_t(), probabilities=np.c_[1 - p, p])


def expected_error(problem, chosen):
    return 1 - chosen[np.arange(len(chosen)), problem.y_true].mean()
