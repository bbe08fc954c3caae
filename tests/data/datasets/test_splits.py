import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ifef.data.datasets.splits import SHARES, stratified_folds, stratified_split

ROWS = st.lists(st.tuples(st.integers(0, 4), st.integers(0, 25)), max_size=80)


def parts_of(split, size):
    parts = np.full(size, -1)
    for part, rows in enumerate(split.values()):
        assert (parts[rows] == -1).all()
        parts[rows] = part
    return parts


def test_every_class_is_within_one_row_of_its_share():
    sizes = [1718, 1207, 1397, 1463, 1205]
    labels = np.repeat(np.arange(5), sizes)

    split = stratified_split(labels, seed=0)

    for rows, share in zip(split.values(), SHARES, strict=True):
        assert np.abs(np.bincount(labels[rows]) - share * np.array(sizes)).max() < 1
        assert abs(len(rows) - share * len(labels)) <= 1


def test_the_seed_alone_decides_the_split():
    labels = np.arange(200) % 3
    groups = np.arange(200) // 2

    first, again, other = (stratified_split(labels, seed=s, groups=groups) for s in (4, 4, 5))

    assert first["test"].tolist() == again["test"].tolist() != other["test"].tolist()


@pytest.mark.parametrize(("size", "expected"), [(1, [1, 0, 0]), (3, [1, 1, 1]), (4, [2, 1, 1])])
def test_a_tiny_class_reaches_training_first_and_then_every_part(size, expected):
    labels = np.array(["common"] * 50 + ["rare"] * size)

    split = stratified_split(labels, seed=0)

    assert [np.count_nonzero(labels[rows] == "rare") for rows in split.values()] == expected


@given(ROWS, st.integers(0, 9))
def test_each_row_gets_one_part_and_no_group_is_divided(rows, seed):
    labels, groups = np.array(rows, dtype=int).reshape(-1, 2).T

    parts = parts_of(stratified_split(labels, seed=seed, groups=groups), len(rows))
    folds = stratified_folds(labels, seed=seed, groups=groups, folds=4)

    assert (parts >= 0).all()
    assert set(folds) <= {0, 1, 2, 3}
    for group in set(groups):
        assert len(set(parts[groups == group])) == len(set(folds[groups == group])) == 1


@given(ROWS)
def test_a_part_with_no_share_stays_empty(rows):
    labels, groups = np.array(rows, dtype=int).reshape(-1, 2).T

    assert len(stratified_split(labels, seed=0, groups=groups, shares=(85, 15, 0))["test"]) == 0


def test_groups_keep_the_class_mix_and_are_spread_over_the_parts():
    rng = np.random.default_rng(0)
    groups = np.concatenate([np.repeat(np.arange(300), 3), np.arange(300, 1400)])
    labels = rng.choice(3, 1400, p=[0.6, 0.3, 0.1])[groups]

    split = stratified_split(labels, seed=0, groups=groups)

    for rows, share in zip(split.values(), SHARES, strict=True):
        assert np.abs(np.bincount(labels[rows]) - share * np.bincount(labels)).max() < 1
        assert np.mean(groups[rows] < 300) == pytest.approx(0.45, abs=0.12)


def test_folds_are_even_although_every_stratum_is_smaller_than_their_number():
    labels = np.repeat(np.arange(50), 2)

    folds = stratified_folds(labels, seed=0)

    assert np.bincount(folds).tolist() == [20] * 5
    assert (folds[::2] != folds[1::2]).all()
