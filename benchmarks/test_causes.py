"""How often the right cause leads, and what weighing the causes costs."""

import time

import pytest

from ifef.audit import report as reports
from tests.audit.causes.planted import CAUSES, planted, tally

RUNS = 50


@pytest.mark.parametrize("cause", CAUSES)
def test_the_planted_cause_leads(figure, cause):
    for rows in (1500, 400):
        tallies = [tally(cause, range(100, 100 + RUNS), classes=k, rows=rows) for k in (2, 5)]
        leads, wrong = (sum(counts) / (2 * RUNS) for counts in zip(*tallies, strict=True))
        figure(f"{cause}, {rows} rows: share of runs that it leads", leads, at_least=0.8)
        figure(f"{cause}, {rows} rows: share that claim another", wrong, at_most=0.1)


@pytest.mark.parametrize("rows", [5_000, 1_000_000])
def test_weighing_is_a_small_part_of_a_report(figure, monkeypatch, rows):
    evidence, diagnose, spent = planted("attribute", 0, classes=5, rows=rows), reports.diagnose, []

    def timed(*arguments):
        start = time.process_time()
        found = diagnose(*arguments)
        spent.append(time.process_time() - start)
        return found

    monkeypatch.setattr(reports, "diagnose", timed)
    start = time.process_time()
    assert reports.build_report(evidence).causes
    share = spent[0] / (time.process_time() - start)
    figure(f"share of a report of {rows:,} rows that weighs causes", share, at_most=0.1)
