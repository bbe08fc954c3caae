from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ifef.audit.diagnostics.coverage import measure_coverage, pattern_name, uncovered_patterns
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.predictions import Predictions

ROWS = st.lists(st.tuples(st.sampled_from("xyz"), st.sampled_from("01"), st.sampled_from("012")))
LEVELS = ("xyz", "01", "012")


def coverage_of(rows, **options):
    label, a, b = (
        Categorical(np.array([levels.index(row[i]) for row in rows], dtype=int), tuple(levels))
        for i, levels in enumerate(LEVELS)
    )
    return uncovered_patterns(label, {"a": a, "b": b}, **options)


def terms(pattern):
    return pattern.class_, pattern.group.get("a"), pattern.group.get("b")


def count(rows, pattern):
    return sum(all(p in (None, v) for p, v in zip(pattern, row, strict=True)) for row in rows)


@pytest.mark.parametrize(
    ("min_images", "expected"),
    [(35, ["a=1", "a=0, b=1"]), (25, ["a=1, b=1", "a=1, b=0"]), (101, ["all rows"]), (10, [])],
)
def test_the_worked_table_gives_its_patterns(min_images, expected):
    sizes = [40, 30, 20, 10]
    columns = {
        "a": Categorical.from_values(np.repeat([0, 0, 1, 1], sizes)),
        "b": Categorical.from_values(np.repeat([0, 1, 0, 1], sizes)),
    }

    coverage = uncovered_patterns(
        Categorical.from_values("k" * 100), columns, min_images=min_images
    )

    assert [pattern_name(each) for each in coverage.uncovered] == expected


@given(ROWS, st.integers(1, 6))
def test_patterns_match_the_definition_applied_to_every_pattern(rows, min_images):
    expected = {
        pattern: count(rows, pattern)
        for pattern in product(*([*levels, None] for levels in LEVELS))
        if count(rows, pattern) < min_images
        and all(
            count(rows, (*pattern[:i], None, *pattern[i + 1 :])) >= min_images
            for i in range(3)
            if pattern[i] is not None
        )
    }

    coverage = coverage_of(rows, min_images=min_images)

    assert {terms(each): each.n for each in coverage.uncovered} == expected


@given(ROWS, st.integers(1, 6))
def test_following_the_plan_covers_every_pattern(rows, min_images):
    coverage = coverage_of(rows, min_images=min_images)

    added = [terms(step) for step in coverage.plan for _ in range(step.more_images)]

    assert coverage.left_after_plan == 0
    assert all(count(rows + added, terms(each)) >= min_images for each in coverage.uncovered)
    assert len(added) <= sum(each.more_images for each in coverage.uncovered)


def test_one_new_image_serves_several_patterns():
    rows = [(label, "0", b) for label in "xy" for b in "01"] * 10

    coverage = coverage_of(rows, min_images=10)

    assert [pattern_name(each) for each in coverage.uncovered] == ["z", "a=1", "b=2"]
    assert [(terms(step), step.more_images) for step in coverage.plan] == [(("z", "1", "2"), 10)]
    assert coverage.images_to_fill_cells == 14 * 10


def test_missing_values_count_in_wildcards_and_are_never_asked_for():
    light = Categorical.from_values(["dark"] * 2 + [""])

    coverage = uncovered_patterns(Categorical.from_values("kkk"), {"light": light}, min_images=3)

    assert [(pattern_name(each), each.n) for each in coverage.uncovered] == [("light=dark", 2)]


def test_one_class_and_no_attribute_is_a_single_cell():
    coverage = uncovered_patterns(Categorical.from_values("kkk"), {}, min_images=5)

    assert [(pattern_name(step), step.more_images) for step in coverage.plan] == [("k", 2)]


def test_a_thousand_classes_give_short_lists_and_full_counts():
    y_true = np.repeat(np.arange(1000), 40)
    predictions = Predictions(
        classes=tuple(f"c{k}" for k in range(1200)),
        y_true=y_true,
        y_pred=y_true,
        attributes={"light": Categorical(np.arange(40_000) % 2, ("dark", "lit"))},
    )

    coverage = measure_coverage(predictions, ["light"])

    assert (len(coverage.uncovered), coverage.uncovered_count) == (50, 2000)
    assert (len(coverage.plan), coverage.left_after_plan) == (50, 1950)
    assert coverage.images_to_fill_cells == 20_000
