"""``ifef audit --model``, end to end."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import ifef
from ifef.report.terminal.audit import render_audit
from tests.report.samples import printed


@pytest.fixture(scope="module")
def folder(run, demo_model, scenes, tmp_path_factory):
    out = tmp_path_factory.mktemp("audit")
    result = run("audit", "--model", demo_model, "--data", scenes, "--out", out)
    assert result.exit_code == 0
    return out


def test_the_planted_weak_cell_leads_the_findings(folder):
    report = json.loads((folder / "report.json").read_text())

    first = report["findings"][0]

    # Ten images may be too few to prove the cell, but the finding must still point to it.
    assert first["class"] == "chair"
    assert "lighting is low and background is complex" in first["text"]
    assert [cell["n"] for cell in report["cells"]] == [10] * 20
    assert report["explanations"]["status"] == "complete"


def test_the_folder_holds_the_documented_files_and_columns(folder):
    names = {"report.html", "report.json", "summary.md", "preprocess.json", "predictions.parquet"}
    columns = {"file", "label", "prediction", "probabilities", "brightness", "edge_density"}

    assert names <= {path.name for path in folder.iterdir()}
    assert columns | {"lighting", "background"} <= set(
        pq.read_schema(folder / "predictions.parquet").names
    )


def test_the_saved_table_and_the_saved_recipe_give_the_same_cells(folder, demo_model, scenes):
    cells = json.loads((folder / "report.json").read_text())["cells"]

    from_table = ifef.audit_predictions(folder / "predictions.parquet")
    again = ifef.audit_model(
        demo_model, scenes, preprocess=folder / "preprocess.json", explain=False
    )

    assert from_table.to_dict()["cells"] == again.to_dict()["cells"] == cells


def test_no_images_leaves_no_photo_in_the_folder(run, folder, demo_model, scenes, tmp_path):
    shutil.copytree(folder, tmp_path / "out")

    run("audit", "--model", demo_model, "--data", scenes, "--out", tmp_path / "out", "--no-images")

    assert "image/jpeg" in (folder / "report.html").read_text()
    assert "image/jpeg" not in (tmp_path / "out" / "report.html").read_text()
    assert not (tmp_path / "out" / "examples.zip").exists()


def test_a_users_own_attribute_forms_cells(demo_model, scenes):
    redness = {"redness": lambda image: image[..., 0].mean()}

    report = ifef.audit_model(demo_model, scenes, attributes=redness, by="redness", explain=False)

    assert [group.n for group in report.groups] == pytest.approx([50] * 4, abs=5)


def test_the_lighting_threshold_is_an_option(run, demo_model, scenes, tmp_path):
    arguments = ("--by", "lighting", "--low-light-below", "255", "--no-explain", "--json")

    result = run("audit", "--model", demo_model, "--data", scenes, "--out", tmp_path, *arguments)

    assert [group["n"] for group in json.loads(result.stdout)["groups"]] == [200, 0]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"--model": "absent.onnx"}, "absent.onnx"),
        ({"--data": "absent"}, "absent"),
        ({"--data": "empty"}, "empty"),
        ({"--model": "notes.txt"}, "notes.txt"),
        ({"--classes": "cat,dog"}, "5"),
        ({"--by": "weather"}, "lighting"),
        ({"--cluster": "person"}, "metadata"),
        ({"--policy": "notes.txt", "--model": "absent.onnx"}, "not valid TOML"),
    ],
)
def test_bad_input_exits_2_with_a_remedy_and_writes_nothing(
    run, demo_model, scenes, tmp_path, monkeypatch, change, message
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.txt").write_text("just some notes")
    flags = {"--model": demo_model, "--data": scenes, **change}

    result = run("audit", *(word for pair in flags.items() for word in pair))

    cause, remedy = result.stderr.partition("Error: ")[2].split("\n", 1)
    assert result.exit_code == 2
    assert message in cause + remedy
    assert remedy.strip()
    assert "Traceback" not in result.stderr
    assert not (tmp_path / "ifef-report").exists()


def test_help_loads_no_heavy_library():
    code = "import sys; from ifef.cli.main import cli; cli(['--help'], standalone_mode=False); "
    code += "sys.exit(bool({'numpy', 'rich', 'onnxruntime'} & set(sys.modules)))"

    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_the_baseline_model_gives_its_known_results_with_no_flag(real_data):
    model, data = real_data / "models" / "five_baseline.onnx", real_data / "five" / "test"

    report = ifef.audit_model(model, data, explain=False)

    # Another JPEG decoder may move a few images.
    assert report.overall.correct == pytest.approx(737, abs=3)
    assert report.gaps["condition_gap"].high == pytest.approx(0.1978, abs=0.01)
    assert (report.verdict, report.run.preprocess["name"]) == ("inconclusive", "unit")
    assert {"lighting": "low"} in [finding.group for finding in report.findings]
    assert len(printed(render_audit(report, folder=Path("ifef-report"))).splitlines()) <= 56
