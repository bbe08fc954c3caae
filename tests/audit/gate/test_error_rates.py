"""A quick form of ``make gate-rates``. Each goal is eased by the luck of so few runs."""

import numpy as np
import pytest
from scipy.stats import binom

from experiments.gate_rates import BEYOND, WITHIN, advice_followed, coverage, verdict_shares


def runs_for(name):
    return (
        15 if any(slow in name for slow in ("40 groups", "six", "00 classes", "detector")) else 50
    )


@pytest.mark.parametrize("name", WITHIN)
def test_a_model_within_the_limit_passes_and_does_not_fail(name):
    runs = runs_for(name)

    shares = verdict_shares(name, runs)

    assert shares["fail"] <= 0.01
    assert shares["pass"] >= binom.ppf(0.005, runs, WITHIN[name][1]) / runs


@pytest.mark.parametrize("name", BEYOND)
def test_a_model_beyond_the_limit_seldom_passes(name):
    runs = runs_for(name)

    assert verdict_shares(name, runs)["pass"] <= binom.ppf(0.9, runs, BEYOND[name][1]) / runs


def test_intervals_hold_where_one_site_sends_clips():
    assert np.all(coverage(100) >= 0.9)


def test_the_advice_settles_about_four_audits_in_five_and_half_of_it_does_not():
    _, whole, half = advice_followed("even, 400 photos", 6, repeats=10)

    assert half < 0.7 <= whole
