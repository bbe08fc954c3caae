"""A later command opens the model as the audit did, wherever it runs."""

import json
import shutil

import pytest

import ifef
from ifef.core.evidence.options import RunOptions
from ifef.inference.model.file import load_model
from ifef.workflows.audit_folder import load_evidence
from ifef.workflows.scoring.reopening import reopen

QUICK = {"explain": False, "images": False, "notions": "none"}


@pytest.fixture
def merged(demo_model, scenes, tmp_path, monkeypatch):
    """An audit whose class names hold commas, and whose class map is then deleted."""
    classes = load_model(demo_model).metadata.classes
    rows = [f'"{name}, drawn",{name}' for name in classes]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "map.csv").write_text("\n".join(["output,label", *rows]))
    names = [f"{name}, drawn" for name in classes]
    ifef.audit_model(demo_model, scenes, classes=names, class_map="map.csv", out="audit", **QUICK)
    (tmp_path / "map.csv").unlink()
    return tmp_path / "audit", names


def test_mitigate_needs_neither_the_class_map_nor_names_without_commas(merged, tmp_path):
    ifef.mitigate_audit(merged[0], method="last-layer", out=tmp_path / "fixed")

    assert (tmp_path / "fixed/model.onnx").exists()


def test_the_command_that_repeats_a_run_keeps_names_with_commas_apart(merged):
    command = load_evidence(merged[0]).run.command

    assert json.loads(command[command.index("--classes") + 1]) == merged[1]


@pytest.mark.parametrize("first_release", [False, True])
@pytest.mark.parametrize("off_in", ["audit", "mitigate"])
def test_no_cache_in_either_command_keeps_mitigate_out_of_the_cache(
    run, demo_model, scenes, tmp_path, monkeypatch, off_in, first_release
):
    monkeypatch.setenv("IFEF_CACHE_DIR", str(cache := tmp_path / "cache"))
    audit, cached = tmp_path / "audit", off_in != "audit"
    ifef.audit_model(demo_model, scenes, out=audit, cache=cached, provider="cpu", **QUICK)
    shutil.rmtree(cache, ignore_errors=True)
    if first_release:
        stored = json.loads((audit / "evidence.json").read_text())
        del stored["model_spec"], stored["run_options"]
        (audit / "evidence.json").write_text(json.dumps(stored))

    flags = ["--out", tmp_path / "fixed", *["--no-cache"] * cached]
    assert run("mitigate", audit, "--method", "last-layer", *flags).exit_code == 0

    assert not list(cache.glob("*.sqlite"))
    options = reopen(load_evidence(audit), demo_model, scenes).options.run
    assert options == RunOptions(provider="cpu", cache=cached)
