"""Each method's worked values, and its own objective on unseen rows of a planted problem."""

import math
from dataclasses import dataclass, replace
from functools import cache
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.special import softmax
from sklearn.metrics import mutual_info_score

from ifef.core.errors import InputError
from ifef.core.storage.cache import Cache
from ifef.training.fitting.examples import Examples
from ifef.training.fitting.heads import cross_entropy, outputs_of
from ifef.training.fitting.task import TrainingRun
from ifef.training.methods.objectives.blind import (
    adversary_weights,
    chi_square_risk,
    chi_square_weights,
    raise_weights,
    worst_share_risk,
)
from ifef.training.methods.objectives.parity import mutual_information, soft_epsilon
from ifef.training.methods.registry import METHODS, find_method
from ifef.training.network.backbones.pretrained import Cut
from tests.table_t import table_t

LOSSES = st.lists(st.integers(0, 90).map(lambda n: n / 10), min_size=2, max_size=20).map(np.array)
pytestmark = pytest.mark.usefixtures("keras")


def test_chi_square_worked_values():
    assert chi_square_risk(np.arange(10.0), 0.5) == pytest.approx((8, 5), abs=1e-5)
    assert chi_square_risk(np.arange(10.0), 0.8)[0] == pytest.approx(5.515505, abs=1e-6)
    assert chi_square_risk(np.arange(10.0), 0.8)[1] == pytest.approx(-3.624, abs=1e-3)


@given(LOSSES, st.sampled_from([0.2, 0.5, 0.8, 1.0]))
def test_chi_square_weights_lie_in_the_ball_and_attain_the_bound(losses, share):
    weights = chi_square_weights(losses, share)

    assert np.mean((weights - 1) ** 2) / 2 <= (1 / share - 1) ** 2 + 1e-4
    assert np.mean(weights * losses) == pytest.approx(chi_square_risk(losses, share)[0], abs=1e-3)


def test_arl_worked_value():
    weights = adversary_weights(np.array([0, 0, math.log(3)], np.float32))

    np.testing.assert_allclose(weights, [13 / 7, 13 / 7, 16 / 7], rtol=1e-6)


def test_blind_pareto_worked_value():
    assert worst_share_risk(np.arange(10.0), 0.2) == pytest.approx(8.32)


@given(LOSSES, st.sampled_from([0.05, 0.2, 1.0]))
def test_the_worst_share_is_the_linear_programmes_optimum_and_steps_stay_feasible(losses, share):
    n = len(losses)
    best = linprog(-losses, A_eq=np.ones((1, n)), b_eq=[share * n], bounds=(0.01, 1))

    moved = raise_weights(np.full(n, share), losses, share)

    assert worst_share_risk(losses, share) == pytest.approx(-best.fun / (share * n))
    assert moved.mean() == pytest.approx(share)
    assert 0.01 <= moved.min() <= moved.max() <= 1
    assert moved @ losses >= share * losses.sum() - 1e-6


def test_the_penalties_have_the_worked_values_of_table_t():
    table = table_t()
    counts = np.zeros((5, 2), np.float32)
    np.add.at(
        counts, (2 * table.attributes["a"].codes + table.attributes["b"].codes, table.y_pred), 1
    )

    assert float(soft_epsilon(counts)) == pytest.approx(0.956782, abs=1e-5)
    assert float(mutual_information(counts)) == pytest.approx(0.069197, abs=1e-5)


@pytest.mark.parametrize(
    "spec", ["chi-square-dro:share=0", "game:constraint=fair", "infofair:strength=-1"]
)
def test_an_option_out_of_range_is_refused(spec):
    with pytest.raises(InputError, match="must be"):
        find_method(spec)


@dataclass(frozen=True, eq=False, kw_only=True)
class VectorTask(TrainingRun):
    """A task whose activations are given, in place of photos."""

    def _encode(self, photos, views, epoch):
        return photos.examples


def split(features, labels, groups):
    """Return train, validation and unseen rows, in the shares 3:1:2."""
    count, rows = groups.max() + 1, np.arange(len(labels))
    columns = {
        "features": features.astype(np.float32),
        "labels": labels,
        "groups": groups,
        "cells": labels * count + groups,
        "rows": rows,
        "views": 0 * rows,
    }
    names = tuple({"site": str(group)} for group in range(count))
    return [
        SimpleNamespace(
            examples=Examples(**{name: x[np.isin(rows % 6, part)] for name, x in columns.items()}),
            classes=("no", "yes"),
            group_names=names,
        )
        for part in ((0, 1, 2), (3,), (4, 5))
    ]


def fit(spec, parts, **schedule):
    import keras

    method = find_method(spec)
    shape = parts[0].examples.features.shape[1:]
    backbone = SimpleNamespace(tail=lambda cut, x: x)
    trunk = SimpleNamespace(shape=shape, cut=Cut(), cache=Cache(None), backbone=backbone)
    task = VectorTask(
        train=parts[0],
        val=parts[1],
        seed=0,
        options=method.options,
        schedule=replace(method.schedule, **schedule),
        online=False,
        trunk=trunk,
        key=spec,
    )
    keras.utils.set_random_seed(0)
    unseen = parts[2].examples
    return unseen, outputs_of(method.fit(task, ()), unseen.features)


@cache
def planted(problem):
    """Two features carry the class, and a third differs by problem.

    ``shortcut``: it follows the class, but the wrong way in a small group. ``proxy``: it gives the
    group away, and the classes differ by group. ``rare``: it is noise, and one class is rare.
    """
    # The training rows fill whole batches, since Keras would trace a short one anew.
    rng, n = np.random.default_rng(0), 3072
    small = rng.random(n) < (0.12 if problem == "shortcut" else 0.4)
    shares = {"shortcut": 0.5, "proxy": np.where(small, 0.2, 0.7), "rare": 0.12}
    labels = rng.random(n) < shares[problem]
    sign = 2.0 * labels - 1
    third = {"shortcut": sign * (1.5 - 3 * small), "proxy": 3.0 * small - 1.5, "rare": 0 * sign}
    means = np.column_stack([0.6 * sign, 0.6 * sign, third[problem], 0 * sign])
    return split(means + rng.normal(size=means.shape), labels * 1, small * 1)


@cache
def trained(spec, problem):
    return fit(spec, planted(problem))


def by_cell(rows, values):
    return np.bincount(rows.cells, values) / np.bincount(rows.cells)


def balanced_loss(rows, logits):
    return by_cell(rows, cross_entropy(logits, rows.labels)).mean()


def worst_cell_loss(rows, logits):
    return by_cell(rows, cross_entropy(logits, rows.labels)).max()


def epsilon(rows, logits):
    shares = [softmax(logits[rows.groups == g], axis=1).mean(axis=0) for g in (0, 1)]
    return np.abs(np.log(shares[0] / shares[1])).max()


def information(rows, logits):
    return mutual_info_score(rows.groups, logits.argmax(axis=1))


def opportunity_gap(rows, logits):
    return np.ptp(by_cell(rows, logits.argmax(axis=1))[2:])


def insufficiency(rows, logits):
    bins = np.minimum(softmax(logits, axis=1)[:, 1] * 5, 4).astype(int)
    return sum(
        inside.mean() * abs(rows.labels[bins == b].mean() - rows.labels[inside].mean())
        for b in range(5)
        for g in (0, 1)
        if (inside := (bins == b) & (rows.groups == g)).any()
    )


def chi_square(rows, logits):
    return chi_square_risk(cross_entropy(logits, rows.labels), 0.2)[0]


def worst_fifth(rows, logits):
    return worst_share_risk(cross_entropy(logits, rows.labels), 0.2)


GOALS = [
    ("reweight", "shortcut", balanced_loss),
    ("group-dro", "shortcut", worst_cell_loss),
    ("last-layer", "shortcut", balanced_loss),
    ("sufficiency", "shortcut", insufficiency),
    ("chi-square-dro", "shortcut", chi_square),
    ("arl", "rare", worst_cell_loss),
    ("blind-pareto", "shortcut", worst_fifth),
    ("differential:strength=1:amplification=false", "proxy", epsilon),
    ("infofair:strength=1", "proxy", information),
    ("infofair:strength=2:exact=true", "proxy", information),
    ("game", "proxy", opportunity_gap),
    ("groupfair", "proxy", opportunity_gap),
]


def test_every_method_of_the_literature_has_a_goal():
    ours = {"baseline", "bwa", "bwa-cell", "bwa-adaptive"}

    assert {spec.partition(":")[0] for spec, *_ in GOALS} == set(METHODS) - ours


@pytest.mark.parametrize(("spec", "problem", "objective"), GOALS)
def test_a_method_improves_its_own_objective_on_unseen_rows(spec, problem, objective):
    rows, logits = trained(spec, problem)

    assert objective(rows, logits) < 0.9 * objective(*trained("baseline", problem))
    assert np.mean(logits.argmax(axis=1) == rows.labels) > 0.68, "it must still classify"


def test_no_penalty_gives_the_plain_head():
    np.testing.assert_allclose(
        trained("differential:strength=0", "proxy")[1], trained("baseline", "proxy")[1], atol=1e-3
    )


def test_the_penalty_acts_even_in_a_run_of_under_a_hundred_steps():
    # One epoch, so that the penalty cannot act by choosing among epochs.
    penalised, plain = (
        epsilon(*fit(spec, planted("proxy"), epochs=1))
        for spec in ("differential:strength=1:amplification=false", "baseline")
    )

    assert penalised < 0.9 * plain


@pytest.fixture(scope="module")
def adult(real_data):
    """The first 6,144 rows, with sex as the group, and the baseline's result on them."""
    table = pd.read_csv(real_data / "tables" / "adult.csv.gz", nrows=6144)
    x = pd.get_dummies(table.drop(columns=["label", "split", "native_country"]), dtype=float)
    x = ((x - x.mean()) / x.std()).to_numpy()
    parts = split(x, table["label"].to_numpy(), (table["sex"] == "Female").to_numpy() * 1)
    return parts, fit("baseline", parts)


@pytest.mark.parametrize(
    ("spec", "objective"),
    [
        ("differential:amplification=false", epsilon),
        ("infofair:strength=2:exact=true", information),
        ("game:constraint=parity", epsilon),
        ("groupfair:constraint=parity", epsilon),
    ],
)
def test_the_tabular_methods_narrow_their_gaps_on_adult(adult, spec, objective):
    parts, baseline = adult

    rows, logits = fit(spec, parts)

    assert objective(rows, logits) < 0.8 * objective(*baseline)
    assert np.mean(logits.argmax(axis=1) == rows.labels) > 0.79, "always saying no scores 0.75"
