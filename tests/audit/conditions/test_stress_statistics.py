"""The stress test's sample, findings and limits, by simulation."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ifef.audit.cells.values import Scope
from ifef.audit.conditions.limits import STRESS
from ifef.audit.conditions.sampling import plan_batches
from ifef.audit.conditions.stress import summarise_stress
from ifef.core.evidence.conditions import EDITS, Conditions, Trials
from tests.audit.conditions.planted_losses import SIZES, stressed

THREE = ("blur", "noise", "jpeg")


def edit_of(stress, name):
    return next(each for each in stress.edits if each.edit == name)


@given(st.lists(st.integers(1, 900), min_size=1, max_size=8), st.integers(1, 9), st.integers(0, 99))
def test_the_sample_keeps_its_budget_and_repeats_no_edited_image(sizes, count, seed):
    cells = np.append(np.repeat(np.arange(len(sizes)), sizes), -1)

    first, second = (
        plan_batches(cells, list(EDITS)[:count], seed, leads)
        for leads in ((), ("darkness", "glare"))
    )

    runs = sum(len(np.union1d(a.images, b.images)) for a, b in zip(first, second, strict=True))
    assert min(3000, 3 * count * sum(sizes)) * 0.6 < runs <= max(3000, 3.75 * sum(sizes)) + 20
    batches = (*first, *second)
    assert all(
        (np.diff(each.images) > 0).all() and (cells[each.images] >= 0).all() for each in batches
    )


def test_one_named_edit_gets_every_photo_at_every_strength():
    batches = plan_batches(np.repeat([0, 1], [5000, 7]), ["blur"], 0)

    assert [len(each.images) for each in batches] == [5007] * 3


def test_oversampling_a_small_cell_does_not_move_the_overall_loss():
    sizes, chances = np.array([[4000, 40], [4000, 40]]), {"blur": np.array([0.0, 0.6])}

    found = [
        edit_of(summarise_stress(*stressed(chances, seed=seed, sizes=sizes, otherwise=0)), "blur")
        for seed in range(3)
    ]

    assert np.mean([each.loss.value for each in found]) == pytest.approx(0.6 * 80 / 8080, rel=0.15)
    assert found[0].subgroups[-1].photos == 80


def test_a_weak_class_is_found_and_an_even_loss_is_not():
    weak = {"blur": np.array([[0.1], [0.45], [0.1], [0.1], [0.1]])}

    planted = [summarise_stress(*stressed(weak, seed=seed)).findings for seed in range(8)]
    even = [summarise_stress(*stressed({}, seed=s, otherwise=0.3)).findings for s in range(20)]

    start = "Under blur, the accuracy of class c1 falls"
    assert sum(bool(found) and found[0].startswith(start) for found in planted) >= 7
    assert sum(map(bool, even)) <= 2


def test_the_edit_that_looks_most_uneven_gets_more_photos():
    weak = {"blur": np.array([[0.1], [0.25], [0.1], [0.1], [0.1]])}

    runs = [summarise_stress(*stressed(weak, seed=seed)) for seed in range(5)]

    assert sum(edit_of(each, "blur").photos > 600 for each in runs) >= 3
    assert all(sum(edit.photos > 400 for edit in each.edits) == 2 for each in runs)


def test_a_group_is_not_blamed_for_holding_more_of_a_weak_class():
    sizes, weak = np.array([[500, 50], [50, 500]]), {"blur": np.array([[0.5], [0.05]])}

    stress = summarise_stress(*stressed(weak, seed=0, sizes=sizes, edits=["blur"]))

    first, _, group, other = stress.edits[0].subgroups
    assert first.proven
    assert group.loss.low > other.loss.high
    assert group.excess.low < 0 < group.excess.high


def test_a_weak_group_is_named_once_with_its_interval():
    stress = summarise_stress(
        *stressed({"blur": np.array([0.4, 0.4, 0.1, 0.1])}, seed=0, edits=["blur"])
    )

    low = next(each for each in stress.edits[0].subgroups if each.group == {"lighting": "low"})
    assert low.excess.low < 0.3 < low.excess.high
    assert len(stress.findings) == 1
    assert "photos where lighting is low" in stress.findings[0]


@pytest.mark.parametrize(
    ("metric", "chance", "truth"),
    [
        ("stress_loss", 0.15, 0.15),
        ("stress_class_gap", np.array([[0.1], [0.1], [0.3], [0.1], [0.1]]), 0.2),
        ("stress_group_gap", np.array([0.1, 0.3, 0.1, 0.1]), 0.2),
    ],
)
def test_a_model_at_the_limit_seldom_passes_or_fails(metric, chance, truth):
    passes = fails = 0
    for seed in range(150):
        evidence, counts = stressed({"blur": chance}, seed=seed, edits=THREE)
        found = STRESS[metric][2](evidence, counts, Scope.whole(counts), 0.05, edit="blur").estimate
        passes, fails = passes + (found.high <= truth), fails + (found.low > truth)

    assert passes <= 13
    assert fails <= 13


def test_a_limit_reads_its_own_class_and_strength():
    evidence, counts = stressed({"blur": np.array([[0.6]] + [[0.0]] * 4)}, seed=0, edits=["blur"])
    counts = counts.exempting(np.indices(SIZES.shape)[0] > 0)

    read = STRESS["stress_loss"][2]
    found = read(evidence, counts, Scope.whole(counts), 0.05, edit="blur", strength=3).estimate

    assert 0.75 < found.low < 0.9 < found.high


def test_an_edit_that_was_not_tried_cannot_pass():
    evidence, counts = stressed({}, seed=0, edits=THREE)
    read, scope = STRESS["stress_loss"][2], Scope.whole(counts)

    assert "glare" in read(evidence, counts, scope, 0.05).unseen
    assert "glare" in read(evidence, counts, scope, 0.05, edit="glare").unseen
    assert read(evidence, counts, scope, 0.05, edit="blur").unseen is None
    assert (
        "--stress" in read(replace(evidence, conditions=Conditions()), counts, scope, 0.05).unseen
    )


def test_a_policys_threshold_applies_to_the_edited_photos_too():
    scores = np.array([[0.3, 0.7], [0.4, 0.6], [np.nan, np.nan]], np.float32)
    trials = Trials(*[np.ones(3, int)] * 5, scores)

    assert Conditions(trials=trials).at_threshold(1, 0.7).trials.y_pred.tolist() == [1, 0, -1]
