import json
import shlex

import pytest

from ifef.data.scenes import WEAK_CELL


def test_the_demo_finds_the_cell_that_training_lacked_and_explains_it(demo):
    report = json.loads((demo.folder / "report.json").read_text())
    first = report["findings"][0]

    assert report["verdict"] == "fail"
    assert "/".join([first["class"], *first["group"].values()]) == WEAK_CELL
    assert report["explanations"]["status"] == "complete"
    assert report["samples"]["skipped"] == report["warnings"] == []


def test_the_commands_that_the_demo_suggests_work_as_printed(demo, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lines = demo.stdout.partition("Try next")[2].splitlines()
    gate, mitigate, audit, _ = (
        shlex.split(line)[1:] for line in lines if line.startswith("  ifef ")
    )

    assert f"  {demo.folder / 'report.html'}" in lines
    assert mitigate == ["mitigate", str(demo.folder)] and "AUDIT_DIR" not in demo.stdout
    assert run(*gate).exit_code == 1
    assert run(*audit, "--no-explain", "--no-images").exit_code == 0
    assert "data:image" not in (tmp_path / "ifef-report/report.html").read_text(encoding="utf-8")


def test_the_summary_of_the_demo_fits_one_screen(demo):
    summary = demo.stdout.partition("Try next")[0].splitlines()

    assert len(summary) <= 56
    assert max(len(line) for line in summary if not line.startswith("  ifef ")) <= 80


@pytest.mark.parametrize("own", ["inputs", "inputs/scenes/metadata.csv", "report.html"])
def test_the_demo_never_writes_over_a_file_of_the_user(run, tmp_path, own):
    (tmp_path / own).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / own).write_text("mine")

    result = run("demo", "--out", tmp_path)

    assert result.exit_code == 2
    assert "another --out" in result.stderr
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"]
