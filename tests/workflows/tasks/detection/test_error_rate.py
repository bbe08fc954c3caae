"""How often the gate fails a detector, where the objects of a photo share their fate."""

from dataclasses import replace

import numpy as np

from ifef.audit.cells.counts import count_evidence
from ifef.audit.gate.metrics import MetricInputs
from ifef.audit.gate.policy import DEFAULT_POLICY
from ifef.audit.gate.verdict import judge
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.predictions import NO_PREDICTION, Predictions


def even_detector(rng, photos=300):
    """A photo holds 1 to 20 objects, mostly of one class, and they correlate at 0.67."""
    photo = np.repeat(np.arange(photos), rng.choice([1, 1, 2, 3, 6, 20], photos))
    found = rng.random(len(photo)) < rng.beta(0.35, 0.15, photos)[photo]
    usual, other = rng.integers(5, size=photos)[photo], rng.integers(5, size=len(photo))
    y_true = np.where(rng.random(len(photo)) < 0.8, usual, other)
    levels = {"lighting": ("low", "high"), "background": ("simple", "complex")}
    table = Predictions(
        classes=tuple("abcde"),
        y_true=y_true,
        y_pred=np.where(found, y_true, NO_PREDICTION),
        attributes={
            k: Categorical(rng.integers(2, size=photos)[photo], v) for k, v in levels.items()
        },
        files=np.array([f"{each}.jpg" for each in photo], dtype=object),
        boxes=np.zeros((len(photo), 4)),
    )
    return Evidence(predictions=table, by=tuple(levels), cluster="file")


def fails(evidence):
    facts = MetricInputs(evidence, count_evidence(evidence))
    return judge(facts, DEFAULT_POLICY, plan=False).decision.verdict == "fail"


def test_an_even_detector_fails_at_most_once_in_a_hundred_because_photos_are_clusters():
    audits = [even_detector(np.random.default_rng(seed)) for seed in range(200)]

    assert np.mean([fails(each) for each in audits]) <= 0.01
    assert np.mean([fails(replace(each, cluster=None)) for each in audits[:20]]) > 0.3
