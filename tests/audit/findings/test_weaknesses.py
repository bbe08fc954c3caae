"""Findings tell a hard class, a costly condition and a weak cell apart, and invent none."""

import numpy as np
import pytest
from scipy.special import expit, logit

from ifef.audit.findings.weaknesses import find_weaknesses, ranked
from tests.tables import counts_of, draws

EVEN = np.full((5, 4), 0.85)
CLASSES = np.linspace(0.95, 0.72, 5)[:, None]
DARK = np.array([1, 1, 0, 0])
LOPSIDED = np.array(
    [[76, 11, 25, 37], [74, 12, 20, 35], [70, 11, 26, 55], [72, 30, 36, 147], [75, 13, 11, 39]]
)


def claims(counts):
    return {(f.kind, f.class_, *f.group.values()) for f in find_weaknesses(counts)}


def changed(index, accuracy):
    truth = EVEN.copy()
    truth[index] = accuracy
    return truth


@pytest.mark.parametrize(
    ("truth", "sizes", "runs"),
    [(EVEN, LOPSIDED, 300), (EVEN + 0.13, 40, 200), (np.full((200, 4), 0.9), 3, 60)],
)
def test_an_even_model_seldom_gets_a_finding(truth, sizes, runs):
    assert np.mean([bool(claims(counts)) for counts in draws(truth, sizes, runs)]) <= 0.05


@pytest.mark.parametrize(
    ("truth", "expected"),
    [
        (changed(np.s_[2], 0.65), {("class", "c2")}),
        (EVEN - 0.15 * DARK, {("condition", None, "low")}),
        (changed(np.s_[:, 1], 0.6), {("condition", None, "low", "complex")}),
        (changed(np.s_[3, 0], 0.45), {("cell", "c3", "low", "simple")}),
    ],
)
def test_a_planted_weakness_is_named_and_nothing_else_is(truth, expected):
    assert np.mean([claims(counts) == expected for counts in draws(truth, 150, 40)]) >= 0.85


@pytest.mark.parametrize("truth", [CLASSES - 0.3 * DARK, expit(logit(CLASSES) - 1.5 * DARK)])
def test_a_hard_class_in_a_costly_condition_is_not_a_weak_cell(truth):
    found = [claims(counts) for counts in draws(truth, 2000, 40)]

    assert np.mean([any(claim[0] == "cell" for claim in each) for each in found]) <= 0.05
    assert all({("class", "c4"), ("condition", None, "low")} <= each for each in found)


def test_hard_classes_that_gather_in_the_dark_are_not_blamed_on_it():
    sizes = np.where((CLASSES < 0.8) == DARK, 400, 40)
    found = [claims(counts) for counts in draws(CLASSES, sizes, 60)]

    assert np.mean([any(claim[0] == "condition" for claim in each) for each in found]) <= 0.05


def test_pooled_findings_carry_a_thousand_classes_of_two_images_a_cell():
    truth = np.linspace(0.95, 0.6, 1000)[:, None] - 0.08 * DARK

    assert ("condition", None, "low") in claims(next(draws(truth, 2, 1)))


def test_a_level_that_only_goes_with_the_cause_is_marked_as_doubtful():
    sizes = np.tile([400, 40, 40, 400], (5, 1))
    counts = counts_of(np.rint((EVEN - 0.2 * DARK) * sizes).astype(int), sizes)

    texts = {tuple(f.group.values()): f.text for f in find_weaknesses(counts)}

    assert "may account for that" in texts["simple",]
    assert "may account for that" not in texts["low",]


def test_a_trifle_is_no_finding_however_many_rows_prove_it():
    assert not claims(counts_of(np.rint((EVEN - 0.004 * DARK) * 1e6).astype(int), 10**6))


def test_the_one_bad_cell_of_an_otherwise_perfect_model_is_named():
    sizes = np.full((4, 4), 100)
    sizes[0, 0] = 20

    assert claims(counts_of(np.where(sizes == 20, 2, 100), sizes)) == {
        ("cell", "c0", "low", "simple")
    }


def test_the_rows_that_a_verdict_names_lead_the_findings():
    found = find_weaknesses(counts_of([[300, 300], [750, 950], [950, 950], [950, 950]], 1_000))

    assert [each.kind for each in found[:2]] == ["class", "cell"]
    assert ranked(found, first=found[1].affected)[:2] == [found[1], found[0]]
