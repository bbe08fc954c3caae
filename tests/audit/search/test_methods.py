"""Each auditor on its own."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ifef.audit.cells.groups import group_rows
from ifef.audit.search.confirmation import HoldoutTest, fisher_greater
from ifef.audit.search.discovery import find_slices
from ifef.audit.search.kmeans import assign_clusters, describe_clusters, entropy_bits
from ifef.audit.search.lattice import Lattice
from ifef.audit.search.slice_finder import effect_size, slice_finder
from ifef.audit.search.tree import tree_leaves
from ifef.core.evidence.columns import Categorical
from tests.audit.search.planted import table, two_terms
from tests.table_t import BY, columns, table_t


def lattice_t():
    return Lattice(table_t(), BY, with_class=False, least_rows=1)


def sliceline(codes, errors, **options):
    from sliceline.slicefinder import Slicefinder

    finder = Slicefinder(alpha=0.95, k=1, **options).fit(codes, errors * 1.0)
    return finder.top_slices_[0].tolist(), finder.top_slices_statistics_[0]


def test_the_tree_on_table_t_has_one_leaf_a_cell():
    lattice, t = lattice_t(), table_t()
    lattice.expect(t.y_true == 1, t.probabilities[:, 1])
    residuals = t.y_true - t.probabilities[:, 1]

    means = [
        residuals[lattice.rows(leaf)].mean() for leaf in tree_leaves(lattice, depth=2, least_leaf=0)
    ]

    assert sorted(means) == pytest.approx([-0.12, -0.06, -0.026667, 0.15], abs=1e-6)


def test_the_tree_splits_as_scikit_learn_does():
    from sklearn.tree import DecisionTreeRegressor

    rows = table(np.random.default_rng(0), 2000, chance=two_terms)
    lattice = Lattice(rows, list(rows.attributes), with_class=False)
    one_hot = np.hstack([np.eye(len(c.levels))[c.codes] for c in rows.attributes.values()])
    tree = DecisionTreeRegressor(max_depth=3, min_samples_leaf=30).fit(one_hot, ~rows.correct)
    leaves = tree.apply(one_hot)

    ours = {tuple(np.flatnonzero(lattice.rows(leaf))) for leaf in tree_leaves(lattice)}

    assert ours == {tuple(np.flatnonzero(leaves == leaf)) for leaf in np.unique(leaves)}


def test_a_constant_target_grows_no_tree():
    lattice = lattice_t()
    lattice.expect(np.zeros(100, dtype=bool), np.zeros(100))
    assert list(tree_leaves(lattice, least_leaf=0)) == []


def test_effect_size_and_welch_test_of_a_cell_of_table_t():
    a, b, y_true, y_pred = columns()
    rows, losses, lattice = (a == 1) & (b == 1), 1.0 * (y_true != y_pred), lattice_t()
    welch = stats.ttest_ind(losses[rows], losses[~rows], equal_var=False, alternative="greater")

    phi, p_value = effect_size(lattice.sums(rows), lattice.sums(~rows))

    assert (phi, p_value) == pytest.approx((0.2522, 0.244), abs=5e-4)
    assert p_value == pytest.approx(welch.pvalue)


@pytest.mark.parametrize(("inside", "expected"), [(False, (0, 1)), (True, (np.inf, 0))])
def test_effect_size_where_both_variances_vanish(inside, expected):
    lattice, rows = lattice_t(), np.arange(100) < 30
    lattice.expect(rows & inside, np.full(100, 0.3))
    assert effect_size(lattice.sums(rows), lattice.sums(~rows)) == expected


def test_slice_finder_accepts_the_planted_rule_before_any_other():
    rows = table(np.random.default_rng(1), 10_000, chance=two_terms)
    lattice = Lattice(rows, list(rows.attributes))
    assert lattice.conjunction(slice_finder(lattice)[0]).text() == "a0 = v1 and a1 = v2"


def test_slicelines_score_of_table_t_follows_from_the_same_counts():
    a, b, y_true, y_pred = columns()
    lattice = lattice_t()
    sums = lattice.extensions(())
    scores = 0.95 * (sums.errors / sums.rows / 0.29 - 1) - 0.05 * (100 / sums.rows - 1)

    rule, statistics = sliceline(np.c_[a, b], y_true != y_pred, max_l=2, min_sup=5)

    assert (rule, lattice.conjunction((scores.argmax(),)).text()) == ([1, None], "a = 1")
    assert [scores.max(), statistics["slice_score"]] == pytest.approx([0.134483] * 2, abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_the_search_and_sliceline_find_the_same_slice(seed):
    rows = table(np.random.default_rng(seed), 8000, chance=two_terms)
    codes = np.column_stack([column.codes for column in rows.attributes.values()])

    rule, statistics = sliceline(codes, ~rows.correct, max_l=2, min_sup=30)
    (found,) = find_slices(rows).slices

    theirs = {f"a{j}": f"v{level}" for j, level in enumerate(rule) if level is not None}
    assert {term.column: term.level for term in found.terms} == theirs
    member = np.logical_and.reduce([term.rows(rows) for term in found.terms])
    assert statistics["slice_size"] == member.sum()
    assert statistics["sum_slice_error"] == np.count_nonzero(member & ~rows.correct)


@given(st.integers(0, 10**6))
def test_a_rule_in_words_picks_the_rows_that_the_lattice_counted(seed):
    rng = np.random.default_rng(seed)
    rows = table(rng, 300, levels=(3, 2), scores=2)
    odd = rng.choice([np.nan, np.inf, -np.inf, 0.1, 0.3, 1e9, 1e9 + 1], 300)
    rows = replace(rows, scores={"s0": rows.scores["s0"].astype(np.float32), "odd": odd})
    lattice = Lattice(rows, ["a0", "a1", "s0", "odd"])
    parent = (int(rng.integers(len(lattice.terms))),)
    sums = lattice.extensions(parent)

    for term in np.flatnonzero(sums.rows):
        member = lattice.conjunction((*parent, term)).rows(rows)
        assert (member.sum(), (member & ~rows.correct).sum()) == (
            sums.rows[term],
            sums.errors[term],
        )


@given(st.lists(st.integers(0, 400), min_size=4, max_size=4))
def test_fishers_test_matches_scipy(counts):
    a, b, c, d = counts
    expected = stats.fisher_exact([[a, b], [c, d]], alternative="greater").pvalue
    assert fisher_greater(a, a + b, a + c, sum(counts)) == pytest.approx(expected, rel=1e-6)


def test_the_effect_is_the_least_squares_coefficient():
    rows = table(np.random.default_rng(2), 3000, chance=two_terms, scores=1)
    a0, a1 = (rows.attributes[name].codes for name in ("a0", "a1"))
    members = [rows.scores["s0"] + a0 / 4 < 0.5, (a0 == 1) & (a1 == 2)]
    design = np.column_stack([members[1], members[0], np.eye(3)[rows.y_true], np.eye(4)[a0]])
    expected = np.linalg.lstsq(design * 1.0, 1.0 * ~rows.correct)[0][0]

    jury = HoldoutTest(~rows.correct, rows.y_true, group_rows(rows, ["a0"]), members, None)

    assert jury.test(1, within_cells=False).effect.value == pytest.approx(expected, abs=1e-4)


def test_entropy_is_one_bit_for_an_even_pair_and_none_for_a_constant():
    assert entropy_bits(np.array([[0.5, 0.5], [0.0, 1.0]])).tolist() == [1.0, 0.0]


def test_clusters_are_ranked_described_and_paired_with_the_most_similar():
    rows = table(np.random.default_rng(0), 300, levels=(), chance=lambda _: np.arange(300) / 300)
    assigned = np.repeat([1, 2, 3], 100)
    site = Categorical.from_values(["x"] * 100 + ["y"] * 100 + ["x"] * 90 + ["y"] * 10)
    lens = Categorical.from_values(["p", "q"] * 110 + ["q"] * 80)
    rows = replace(rows, attributes={"lens": lens, "site": site})

    worst, *_ = clusters = describe_clusters(rows, assigned, ["lens", "site"])

    assert [cluster.number for cluster in clusters] == [3, 2, 1]
    assert {(t.column, t.level, t.share) for t in worst.traits} == {
        ("lens", "q", 0.9),
        ("site", "x", 0.9),
    }
    assert worst.most_similar == 1


def test_there_are_no_more_clusters_than_distinct_embeddings():
    embeddings = np.eye(3)[np.arange(600) % 3]
    embeddings[0] = np.nan
    assigned = assign_clusters(embeddings, np.arange(600), seed=0)
    assert assigned[0] == 0 and len(set(assigned[1:])) == 3
