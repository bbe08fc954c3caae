"""How often the right cause leads, and what weighing the causes costs."""

import time

import pytest

from ifef.audit import report as reports
from ifef.core.evidence.parquet import write_predictions
from ifef.data.scenes import DEMO_MODEL, write_scenes
from ifef.workflows.audit.model import audit_model
from tests.audit.causes.planted import CAUSES, planted, tally
from tests.graphs import changed_in_the_dark

RUNS = 50


@pytest.mark.parametrize("rows", [1500, 400])
@pytest.mark.parametrize("cause", CAUSES)
def test_the_cause_planted_in_a_table_leads(benchmark, figure, cause, rows):
    def simulate():
        return [tally(cause, range(100, 100 + RUNS), classes=k, rows=rows) for k in (2, 5)]

    leads, wrong = (sum(x) / (2 * RUNS) for x in zip(*benchmark.pedantic(simulate), strict=True))

    figure(f"{cause}, {rows} rows: share of runs that it leads", leads, at_least=0.8)
    figure(f"{cause}, {rows} rows: share that claim another", wrong, at_most=0.1)


def test_darkness_planted_in_a_model_leads_on_drawn_scenes(benchmark, figure, tmp_path):
    model = changed_in_the_dark(DEMO_MODEL, tmp_path / "model.onnx", factor=-1)

    def claimed(seed):
        write_scenes(tmp_path / str(seed), per_cell=8, seed=seed)
        report = audit_model(model, tmp_path / str(seed), by="lighting", seed=seed)
        causes = report.causes[report.brief.diagnosis].causes
        return [cause.name for cause in causes if cause.status == "supported"]

    found = benchmark.pedantic(lambda: [claimed(seed) for seed in range(10)])

    figure("of 10, darkness leads", sum(x[:1] == ["condition"] for x in found), at_least=8)
    figure("of 10, another is claimed", sum(bool({*x} - {"condition"}) for x in found), at_most=1)


@pytest.mark.parametrize("rows", [5_000, 1_000_000])
def test_weighing_is_a_small_part_of_an_audit(
    benchmark, figure, timed, monkeypatch, tmp_path, rows
):
    evidence, diagnose, spent = planted("attribute", 0, classes=5, rows=rows), reports.diagnose, []
    write_predictions(evidence.predictions, table := tmp_path / "table.parquet")

    def clocked(*arguments):
        start = time.process_time()
        found = diagnose(*arguments)
        spent.append(time.process_time() - start)
        return found

    monkeypatch.setattr(reports, "diagnose", clocked)
    assert benchmark.pedantic(lambda: reports.build_report(evidence)).causes
    whole = timed(
        "ifef", "audit", "--predictions", table, "--by", "lighting", "--out", tmp_path / "a"
    )

    share = spent[0] / whole.cpu_seconds
    figure(f"share of an audit of {rows:,} rows that weighs causes", share, at_most=0.05)
