"""Shared ways to time a command, and to report a goal as a ratio measured in one run."""

import compileall
import json
import os
import shutil
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import pytest

# Linux starts a child's peak memory at its parent's, so a small process stands in between.
_LAUNCHER = """
import json, os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
with open(sys.argv[1], "w") as file:
    json.dump([time.perf_counter() - started, usage.ru_utime + usage.ru_stime, peak], file)
sys.exit(os.waitstatus_to_exitcode(status))
"""
_FIGURES = []


@dataclass(frozen=True)
class Timing:
    """Whole processes, from start to exit."""

    rounds: tuple[float, ...]
    cpu_seconds: float
    peak_mb: float
    stdout: str

    @property
    def seconds(self):
        return statistics.median(self.rounds)

    def __str__(self):
        spread = f" ({min(self.rounds):.2f} to {max(self.rounds):.2f})" if self.rounds[1:] else ""
        return f"{self.seconds:.2f} s{spread}, {self.peak_mb:.0f} MB"


@pytest.fixture(scope="session")
def real_data():
    """The folder of real photos, models and tables."""
    if not os.environ.get("IFEF_TEST_DATA"):
        pytest.skip("IFEF_TEST_DATA does not name a folder of real photos and models")
    return Path(os.environ["IFEF_TEST_DATA"]).resolve()


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    """Give each benchmark an empty cache of its own."""
    monkeypatch.setenv("IFEF_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    """The ``env`` in which ``timed("ifef", ...)`` runs the first release, from git's history."""
    folder = tmp_path_factory.mktemp("release")
    git = ["git", "-C", Path(__file__).parents[1], "archive", "-o", folder / "a.tar", "7cf58ca"]
    if subprocess.run(git, check=False).returncode:
        pytest.skip("this clone lacks the first release's commit")
    shutil.unpack_archive(folder / "a.tar", folder)
    compileall.compile_dir(folder / "ifef", quiet=1)
    return {"PYTHONPATH": folder, "PYTHONSAFEPATH": 1}


@pytest.fixture(scope="session")
def timed(tmp_path_factory):
    """``timed("ifef", "audit", ...)`` or ``timed("python", script, ...)`` returns a Timing."""
    record = tmp_path_factory.mktemp("timing") / "usage.json"
    programs = {"ifef": [sys.executable, "-m", "ifef"], "python": [sys.executable]}

    def run(program, *arguments, rounds=1, env=None):
        command = [*programs.get(program, [program]), *map(str, arguments)]
        # An installed package has compiled bytecode, without which imports take far longer.
        variables = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
        usages = []
        for _ in range(rounds):
            done = subprocess.run(
                [sys.executable, "-S", "-c", _LAUNCHER, record, *command],
                env=variables | {name: str(value) for name, value in (env or {}).items()},
                capture_output=True,
                text=True,
                check=False,
            )
            assert done.returncode == 0, done.stderr[-3000:]
            usages.append(json.loads(record.read_text()))
        seconds, cpu_seconds, peaks = zip(*usages, strict=True)
        return Timing(seconds, statistics.median(cpu_seconds), max(peaks) / 1e6, done.stdout)

    return run


@pytest.fixture
def figure(benchmark):
    """``figure(name, value, at_least=, at_most=)`` records a result, and any goal that it has.

    Figures go into pytest-benchmark's JSON and the closing summary. A missed goal fails the
    benchmark when it ends, so that its later figures are still measured.
    """
    missed = []

    def record(name, value, *, at_least=None, at_most=None):
        line = f"{name}: {value:,.3f}" if isinstance(value, float) else f"{name}: {value}"
        if at_least is not None or at_most is not None:
            met = value >= at_least if at_most is None else value <= at_most
            goal = f"at least {at_least:.3g}" if at_most is None else f"at most {at_most:.3g}"
            line += f" (goal: {goal}, {'met' if met else 'MISSED'})"
            missed.extend([] if met else [line])
        benchmark.extra_info[name] = value if isinstance(value, int | float) else str(value)
        _FIGURES.append(line)
        print(line)

    yield record
    assert not missed


def pytest_terminal_summary(terminalreporter):
    if _FIGURES:
        terminalreporter.section("figures")
        for line in _FIGURES:
            terminalreporter.line(line)
