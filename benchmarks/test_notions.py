"""The default notions and the slice search: their speed, and the search's error rates."""

import time
from dataclasses import replace

import numpy as np
import pytest

from ifef.audit.notions.measure import measure_notions
from ifef.audit.search.discovery import find_slices
from tests.audit.search.planted import table, two_terms

PLANTED = "a0 = v1 and a1 = v2"


@pytest.fixture(scope="module")
def rows():
    """100,000 rows with five classes, six attributes that form 1,440 groups, and a weak slice."""
    rng = np.random.default_rng(0)
    plain = table(rng, 100_000, chance=two_terms, levels=(4, 5, 2, 3, 3, 4), classes=5)
    probabilities = 0.4 * rng.dirichlet(np.ones(5), len(plain)) + 0.6 * np.eye(5)[plain.y_pred]
    return replace(plain, probabilities=probabilities)


def test_default_notions_and_search_over_six_attributes(benchmark, figure, rows):
    by = tuple(rows.attributes)

    notions, search = benchmark.pedantic(
        lambda: (measure_notions(rows, by), find_slices(rows, by)), rounds=3
    )

    assert search.slices[0].rule == PLANTED
    assert not [name for name, notion in notions.items() if notion.noise is None]
    figure("default notions and search, 100,000 rows, s", benchmark.stats["median"], at_most=5)


def test_search_beside_sliceline(benchmark, figure, rows):
    from sliceline.slicefinder import Slicefinder

    codes = np.column_stack([column.codes for column in rows.attributes.values()])
    errors, finder = 1.0 * ~rows.correct, Slicefinder(alpha=0.95, k=1, max_l=3, min_sup=40)
    finder.fit(codes[:2000], errors[:2000])
    started = time.perf_counter()
    finder.fit(codes, errors)
    theirs = time.perf_counter() - started

    search = benchmark.pedantic(find_slices, (rows,), rounds=3)

    assert [found.rule for found in search.slices] == [PLANTED]
    figure("search, s", benchmark.stats["median"])
    figure("Sliceline, warmed up, s", theirs)
    figure("Sliceline's best slice", str(finder.top_slices_[0].tolist()))
    figure("Sliceline's time over the search's", theirs / benchmark.stats["median"])


def test_error_rates_of_the_search(benchmark, figure):
    def rules(runs, by, **options):
        seeds = range(10_000, 10_000 + runs)
        tables = ((seed, table(np.random.default_rng(seed), **options)) for seed in seeds)
        return [[s.rule for s in find_slices(rows, by, seed=seed).slices] for seed, rows in tables]

    false = benchmark.pedantic(rules, (400, ("a0",)), rounds=1)

    figure("runs with a false slice", float(np.mean([bool(each) for each in false])), at_most=0.05)
    for by in (("a2",), ("a0",), ("a0", "a1")):
        share = float(np.mean([PLANTED in each for each in rules(200, by, chance=two_terms)]))
        # With both of its attributes audited, only the interaction is left for the search.
        goal = {} if len(by) == 2 else {"at_least": 0.9}
        figure(f"runs that recover the planted rule, by {','.join(by)}", share, **goal)
