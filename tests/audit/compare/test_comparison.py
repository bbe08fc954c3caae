from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from ifef.audit.compare.comparison import compare
from ifef.core.errors import InputError
from ifef.stats.paired import Flips, mcnemar
from tests.tables import from_counts

BEFORE = from_counts([[90, 90], [80, 95]], 100)
AFTER = from_counts([[60, 90], [85, 95]], 100)


def edited(evidence, **changes):
    return replace(evidence, predictions=replace(evidence.predictions, **changes))


@given(st.integers(0, 200), st.integers(1, 200))
def test_mcnemar_is_the_exact_binomial_test(broken, fixed):
    assert mcnemar(broken, fixed) == pytest.approx(binomtest(broken, broken + fixed).pvalue)


@pytest.mark.parametrize("n", [30, 500])
def test_the_paired_interval_covers_the_true_change(n):
    broken, fixed, _ = np.random.default_rng(0).multinomial(n, [0.1, 0.04, 0.86], 4000).T

    low, high = Flips(np.full(4000, n), broken, fixed, np.ones(4000)).limits()

    assert 0.94 <= np.mean((low <= -0.06) & (high >= -0.06)) <= 0.99


def test_changes_are_found_in_their_cells():
    found = compare(BEFORE, AFTER)

    assert [cell.change.value for cell in found.cells] == pytest.approx([-0.3, 0, 0.05, 0])
    assert [cell.significant for cell in found.cells] == [True, False, False, False]
    assert (found.overall.broken, found.overall.fixed, found.agreement) == (30, 5, 365 / 400)
    assert found.gaps_before["eo_gap"].value == pytest.approx(0.15)
    assert found.gaps_after["eo_gap"].value == pytest.approx(0.35)
    assert {flip.file for flip in found.flips if flip.fixed} == {
        f"{i}.jpg" for i in range(280, 285)
    }


def test_neither_row_order_nor_class_order_matters():
    old = BEFORE.predictions.take(np.random.default_rng(0).permutation(400))
    old = replace(old, classes=old.classes[::-1], y_true=1 - old.y_true, y_pred=1 - old.y_pred)

    assert compare(replace(BEFORE, predictions=old), AFTER) == compare(BEFORE, AFTER)


def test_an_image_that_changed_under_its_name_is_left_out_and_counted():
    digests = np.arange(400, dtype=np.uint64)

    found = compare(edited(BEFORE, digests=digests), edited(AFTER, digests=np.maximum(digests, 3)))

    assert (found.overall.n, found.unmatched) == (397, 3)
    assert "3 rows whose image or label changed" in found.warnings[0]


def test_audits_of_other_images_are_refused():
    with pytest.raises(InputError, match="share no image"):
        compare(edited(BEFORE, files=BEFORE.predictions.files + "x"), AFTER)


def test_tables_without_file_names_pair_by_position_only_if_their_labels_agree():
    nameless = edited(BEFORE, files=None)

    assert compare(nameless, AFTER).overall.broken == 30
    with pytest.raises(InputError, match="file column"):
        compare(edited(nameless, y_true=nameless.predictions.y_true[::-1]), AFTER)


def test_tables_sorted_by_label_do_not_pair_by_position_if_their_groups_differ():
    nameless = edited(BEFORE, files=None)
    reordered = nameless.predictions.take(np.r_[199:-1:-1, 200:400])

    with pytest.raises(InputError, match="values of site differ at row 1"):
        compare(replace(nameless, predictions=reordered), nameless)
