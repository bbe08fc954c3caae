"""Slices are named after what their photos look like, and only then."""

import numpy as np

from ifef.audit.search.discovery import find_slices
from ifef.audit.search.naming import find_look
from ifef.audit.search.slices import slice_findings
from ifef.core.evidence.conditions import Conditions
from ifef.core.evidence.predictions import Predictions

EVERYDAY = ("in fog", *(f"in place {number}" for number in range(11)))


def conditions(foggy, rng):
    cosines = rng.random((len(foggy), len(EVERYDAY)))
    cosines[:, 0] += foggy
    return Conditions(everyday=EVERYDAY, looks=np.argsort(-cosines)[:, :4])


def test_a_weak_cluster_gets_the_name_of_its_condition():
    rng = np.random.default_rng(0)
    y_true, foggy = rng.integers(2, size=400), rng.random(400) < 0.25
    wrong = rng.random(400) < np.where(foggy, 0.7, 0.03)
    embeddings = np.outer(foggy, [9, 0]) + np.outer(~foggy, [1, 1]) * rng.normal(size=(400, 2))
    table = Predictions(
        classes=("a", "b"), y_true=y_true, y_pred=y_true ^ wrong, embeddings=embeddings
    )

    named = find_slices(table, conditions=conditions(foggy, rng)).slices

    assert named[0].look.name == "in fog"
    assert "look like photos taken in fog" in slice_findings(named)[0].text
    assert [each.p_value for each in named] == [each.p_value for each in find_slices(table).slices]


def test_what_the_whole_class_looks_like_names_no_part_of_it():
    rng, classes = np.random.default_rng(0), np.arange(600) // 200

    assert find_look(conditions(classes == 0, rng), np.arange(600) < 100, classes) is None


def test_random_rows_seldom_get_a_name():
    rng, classes = np.random.default_rng(0), np.arange(400) % 4

    looks = [
        find_look(conditions(np.zeros(400), rng), rng.random(400) < 0.05, classes)
        for _ in range(300)
    ]

    assert sum(look is not None for look in looks) <= 6
