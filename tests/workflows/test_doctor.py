import json
import re
import sys
import tomllib
from importlib import metadata
from pathlib import Path

from ifef.inference.runtime import installation
from ifef.inference.runtime.gpu import diagnosis
from ifef.inference.runtime.gpu.sessions import GpuSession
from tests.inference.runtime.gpu.stand_in import stand_in_for_a_gpu


def test_a_sound_installation_is_healthy(run):
    result = run("doctor", "--json")

    report = json.loads(result.stdout)
    assert (result.exit_code, report["problems"]) == (0, [])
    assert report["providers"][0] == {
        "provider": "cpu",
        "runs": True,
        "cause": None,
        "remedy": None,
    }
    assert all(check["runs"] or check["remedy"] for check in report["providers"])
    assert report["extras"]["shap"] == f"shap {metadata.version('shap')}"


def test_an_extra_counts_as_installed_only_with_every_package_that_it_names():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    extras = project["optional-dependencies"]
    del extras["all"]

    named = {
        extra: tuple(re.match(r"[\w-]+", line)[0] for line in extras[extra]) for extra in extras
    }

    assert named == installation.EXTRAS


def test_two_builds_of_the_runtime_get_the_repair(run, monkeypatch):
    builds = {"onnxruntime": "1.32.0", "onnxruntime-gpu": "1.32.0"}
    monkeypatch.setattr(diagnosis, "runtime_builds", lambda: builds)
    monkeypatch.setattr(
        "ifef.inference.runtime.installation.check_provider",
        lambda name: diagnosis.ProviderCheck(name, name == "cpu"),
    )

    result = run("doctor")

    assert result.exit_code == 4
    assert "pip uninstall -y onnxruntime onnxruntime-gpu" in result.stdout


def test_a_runtime_that_does_not_load_is_diagnosed(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)

    result = run("doctor", "--json")

    assert (result.exit_code, json.loads(result.stdout)["auto"]) == (4, None)


def test_a_cache_that_cannot_be_made_is_a_problem(run, monkeypatch):
    monkeypatch.setenv("IFEF_CACHE_DIR", f"{__file__}/cache")

    assert "Set IFEF_CACHE_DIR" in run("doctor").stdout


def verified(run, monkeypatch, providers):
    monkeypatch.setattr("ifef.workflows.verify._IMAGES_A_CORE", 64)
    monkeypatch.setattr(
        installation,
        "check_provider",
        lambda name: diagnosis.ProviderCheck(name, name in providers),
    )
    result = run("doctor", "--verify", "--json")
    checks = json.loads(result.stdout)["checks"]
    return result.exit_code, {(each["provider"], each["name"]): each["passed"] for each in checks}


def test_verify_passes_a_sound_cpu_and_catches_a_gpu_that_computes_wrongly(run, monkeypatch):
    stand_in_for_a_gpu(monkeypatch)
    whole = GpuSession._run_whole

    def dimmed(session, feed, outputs):
        """The device sees every level 2% too low."""
        floats = {name: rows * 0.98 for name, rows in feed.items() if rows.dtype.kind == "f"}
        return whole(session, {**feed, **floats}, outputs)

    monkeypatch.setattr(GpuSession, "_run_whole", dimmed)

    code, checks = verified(run, monkeypatch, ("cpu", "cuda"))

    assert code == 4
    assert checks["cuda", "scores"] is checks["cuda", "gradients"] is False
    assert checks["cuda", "batch mates"] is True
    assert [checks["cpu", name] for name in ("scores", "gradients", "fp16", "int8")] == [True] * 4


def test_verify_catches_a_gpu_that_mixes_a_batch(run, monkeypatch):
    stand_in_for_a_gpu(monkeypatch)
    whole = GpuSession._run_whole
    monkeypatch.setattr(
        GpuSession, "_run_whole", lambda *a: [v + v.mean(axis=0) / 9 for v in whole(*a)]
    )

    code, checks = verified(run, monkeypatch, ("cpu", "cuda"))

    assert (code, checks["cuda", "batch mates"], checks["cpu", "batch mates"]) == (4, False, True)
