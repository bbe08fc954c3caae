import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from ifef.core.evidence.columns import MISSING, Categorical, bin_scores


def obeys(value, level):
    words = level.split()
    if level in (MISSING, "any"):
        return np.isnan(value) == (level == MISSING)
    if len(words) == 2:
        return (value < float(words[1])) == (words[0] == "<")
    return float(words[0]) <= value < float(words[3])


@given(st.lists(st.one_of(st.floats(), st.integers(0, 3).map(float)), max_size=60))
def test_every_number_obeys_the_name_of_its_bin_and_no_bin_is_empty(values):
    binned = bin_scores(np.array(values))

    assert all(obeys(*pair) for pair in zip(values, binned.values(), strict=True))
    assert set(binned.values()) == set(binned.levels)


def test_a_count_that_is_mostly_zero_is_still_split():
    assert bin_scores(np.array([0.0] * 90 + [2.0] * 10)).levels == ("< 2", "≥ 2")


def test_names_that_look_like_nothing_are_levels_of_their_own():
    column = Categorical.from_values(["NA", "None", "01", "1", None])

    assert column.levels == ("01", "1", "NA", "None", MISSING)
