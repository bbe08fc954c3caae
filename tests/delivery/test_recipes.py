"""The GitHub action's step and the GitLab job, run as their runners would run them."""

import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


@pytest.fixture
def action(tmp_path):
    """Run the gate step of action.yml with these inputs, and return its exit code and outputs."""
    (step,) = (step for step in ACTION["runs"]["steps"] if step.get("id") == "gate")
    (tmp_path / "ifef").symlink_to(Path(sys.executable).parents[1])

    def run(**given):
        inputs = {name: spec.get("default", "") for name, spec in ACTION["inputs"].items()} | given
        variables = {
            name: re.sub(r"\$\{\{ inputs\.(\S+) }}", lambda match: inputs[match[1]], value)
            for name, value in step["env"].items()
        }
        files = {name: tmp_path / name for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
        for file in files.values():
            file.write_text("")
        variables |= {"RUNNER_TEMP": tmp_path, "GITHUB_ACTION_PATH": ROOT, **files}
        done = subprocess.run(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]],
            env=os.environ | {name: str(value) for name, value in variables.items()},
            cwd=tmp_path,
            capture_output=True,
            check=False,
        )
        outputs = dict(line.split("=") for line in files["GITHUB_OUTPUT"].read_text().split())
        return done.returncode, outputs, files["GITHUB_STEP_SUMMARY"].read_text()

    return run


def write_table(path, *, rows, right_in_the_dark):
    lines = ["true class,prediction,lighting"]
    for number in range(rows):
        wrong = number % 10 >= 10 * right_in_the_dark
        for label, other in (("cat", "dog"), ("dog", "cat")):
            lines += [f"{label},{label},high", f"{label},{other if wrong else label},low"]
    path.write_text("\n".join(lines))


@pytest.mark.parametrize(
    ("rows", "right", "code", "verdict"),
    [(200, 1.0, 0, "pass"), (200, 0.5, 1, "fail"), (3, 1.0, 3, "inconclusive")],
)
def test_the_action_exits_as_the_gate_does(action, tmp_path, rows, right, code, verdict):
    name = "the $HOME scores; v2.csv"
    write_table(tmp_path / name, rows=rows, right_in_the_dark=right)

    exit_code, outputs, summary = action(
        predictions=name, by="lighting", arguments="--label-column true class\r\n\n --seed=1\n"
    )

    assert exit_code == code
    assert outputs == {"verdict": verdict, "exit-code": str(code), "reported": "true"}
    assert summary == (tmp_path / "ifef-report/summary.md").read_text()
    assert verdict in summary.splitlines()[0]
    assert (tmp_path / "ifef-report/junit.xml").exists()


def test_after_an_error_the_action_does_not_show_an_earlier_report(action, tmp_path):
    (tmp_path / "ifef-report").mkdir()
    (tmp_path / "ifef-report/summary.md").write_text("An earlier pass")

    exit_code, outputs, summary = action(predictions="absent.csv", by="lighting")

    assert (exit_code, outputs["verdict"], outputs["reported"]) == (2, "error", "false")
    assert "could not finish" in summary
    assert "earlier" not in summary


def test_the_gitlab_job_writes_the_report_that_it_declares(
    run, demo_model, scenes, tmp_path, monkeypatch
):
    (job,) = yaml.safe_load((ROOT / "examples/gitlab-ci.yml").read_text()).values()
    (tmp_path / "model.onnx").write_bytes(demo_model.read_bytes())
    (tmp_path / "photos").symlink_to(scenes)
    monkeypatch.chdir(tmp_path)
    (line,) = job["script"]

    result = run(*shlex.split(line)[1:], "--no-explain")

    assert result.exit_code in (1, 3)
    assert "<testsuite" in Path(job["artifacts"]["reports"]["junit"]).read_text()


def test_both_steps_of_the_action_let_python_find_its_library(tmp_path):
    tool = tmp_path / "tool/bin/python"
    steps = [step for step in ACTION["runs"]["steps"] if "run" in step]

    for step in steps:
        (line,) = (line for line in step["run"].splitlines() if line.startswith("export "))
        script = f"{line}; echo $LD_LIBRARY_PATH"
        variables = {"PYTHON": str(tool), "LD_LIBRARY_PATH": "/own"}
        found = subprocess.check_output(["/bin/bash", "-c", script], env=variables, text=True)
        assert "python-path" in step["env"]["PYTHON"]
        assert found.strip() == f"{tmp_path}/tool/lib:/own"


@pytest.mark.skipif(os.geteuid() != 0 or not shutil.which("setpriv"), reason="needs root")
def test_the_entry_point_keeps_added_groups_but_not_roots():
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, 4321, 4322)
        (ifef := Path(folder, "ifef")).write_text("#!/bin/sh\nid -u; id -G")
        ifef.chmod(0o755)
        found = subprocess.check_output(
            ["sh", ROOT / "docker/entrypoint.sh"],
            cwd=folder,
            env={"PATH": f"{folder}:{os.environ['PATH']}"},
            extra_groups=[0, 44],
            text=True,
        )

    assert found.split() == ["4321", "4322", "44"]
