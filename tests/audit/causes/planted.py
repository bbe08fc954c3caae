"""Audits with one planted cause, in a table whose other columns are noise."""

from dataclasses import replace

import numpy as np
from scipy.special import softmax

from ifef.audit.report import build_report
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.evidence import Evidence, Run
from ifef.core.evidence.measurements import EditPart, ExplanationLog, Measurements
from ifef.core.evidence.predictions import NO_PREDICTION, Predictions

CAUSES = ("scarcity", "shortcut", "condition", "attribute", "operating_point", "labels")
SIGNAL = 2.8


def _table(labels, dark, classes, rng, source=None):
    source = rng.random(len(labels)) < 0.5 if source is None else source
    return Predictions(
        classes=tuple(f"c{k}" for k in range(classes)),
        y_true=labels,
        y_pred=np.full(len(labels), NO_PREDICTION),
        attributes={
            "lighting": Categorical(1 - dark, ("low", "high")),
            "source": Categorical(source * 1, ("studio", "web")),
            "camera": Categorical(rng.integers(4, size=len(labels)), tuple("abcd")),
        },
        scores={"age": rng.normal(40, 12, len(labels)), "size": rng.random(len(labels))},
    )


def _training_rows(cause, classes, rng):
    labels = rng.integers(classes, size=4000)
    chance = np.where(labels % 2, 0.95, 0.05) if cause == "shortcut" else 0.5
    dark = rng.random(len(labels)) < chance
    kept = (cause != "scarcity") | (labels != 0) | ~dark | (rng.random(len(labels)) < 0.03)
    return labels[kept], dark[kept]


def _learnt(cause, training, audited, classes, rng):
    """Fit a linear model, which meets the cause in its training rows alone.

    For scarcity, a class looks different in the dark. For the shortcut, the light is a feature.
    """

    def features(labels, dark):
        if cause == "scarcity":
            looks = 1.25 * SIGNAL * np.eye(2 * classes)[labels + classes * dark]
            return np.c_[looks + rng.normal(size=looks.shape), np.ones(len(labels))]
        looks = 0.8 * SIGNAL * np.eye(classes)[labels]
        return np.c_[looks + rng.normal(size=looks.shape), dark, ~dark]

    x, y = features(*training), np.eye(classes)[training[0]]
    weights = np.zeros((x.shape[1], classes))
    for _ in range(60):
        weights -= x.T @ (softmax(x @ weights, axis=1) - y) / len(x)
    return features(*audited) @ weights


def planted(cause, seed, *, classes=2, rows=1500):
    """Return evidence in which dark photos do worse, for this one reason."""
    rng = np.random.default_rng([seed, CAUSES.index(cause), classes])
    labels, dark = rng.integers(classes, size=rows), rng.random(rows) < 0.5
    training = _training_rows(cause, classes, rng)
    truth, noise = np.eye(classes)[labels], rng.normal(size=(rows, classes))
    logits, source = SIGNAL * truth + noise, None
    darkened = logits
    if cause in ("scarcity", "shortcut"):
        logits = darkened = _learnt(cause, training, (labels, dark), classes, rng)
    elif cause == "condition":
        darkened = 0.35 * SIGNAL * truth + noise
        logits = np.where(dark[:, None], darkened, logits)
    elif cause == "attribute":
        source = rng.random(rows) < np.where(dark, 0.8, 0.2)
        logits = darkened = np.where(source[:, None], 0.2, 1) * SIGNAL * truth + noise
    elif cause == "operating_point":
        logits = darkened = logits - 2.5 * np.outer(dark, np.arange(classes) == 0)
    else:
        flipped = dark & (rng.random(rows) < 0.25)
        labels = np.where(flipped, (labels + rng.integers(1, classes, size=rows)) % classes, labels)
    bright = np.flatnonzero(~dark)[:225]
    said = (darkened + rng.normal(0, 0.3, logits.shape))[bright].argmax(axis=1)
    parts = {"matched": EditPart(bright, said[:, None], np.ones(1))}
    table = _table(labels, dark, classes, rng, source)
    return Evidence(
        predictions=replace(table, y_pred=logits.argmax(axis=1), probabilities=softmax(logits, 1)),
        by=("lighting",),
        run=Run(seed=seed),
        training=_table(*training, classes, rng),
        explanations=Measurements.of(ExplanationLog(), parts),
    )


def diagnosed(evidence):
    """Return the diagnosis that the report opens with, or None if it proves no weakness."""
    report = build_report(evidence, notions=(), search=False)
    return None if report.brief.diagnosis is None else report.causes[report.brief.diagnosis]


def tally(cause, seeds, **options):
    """Count the runs that the cause leads, and those that claim any other."""
    found = [each for seed in seeds if (each := diagnosed(planted(cause, seed, **options)))]
    leads = sum(each.lead is not None and each.lead.name == cause for each in found)
    wrong = sum(
        any(x.status == "supported" and x.name != cause for x in each.causes) for each in found
    )
    return leads, wrong
