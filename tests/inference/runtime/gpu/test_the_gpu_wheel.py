"""The real onnxruntime-gpu wheel with no GPU in sight. ``make test-gpu`` installs it."""

import json
import mmap
import os
import subprocess
import sys
from pathlib import Path

import onnxruntime
import pytest

from ifef.inference.machine import runtime_builds
from ifef.inference.runtime.gpu.options import CUDA_OPTIONS, tensorrt_options
from ifef.inference.runtime.gpu.sessions import RECORD_ASSIGNMENT

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif("onnxruntime-gpu" not in runtime_builds(), reason="needs onnxruntime-gpu"),
]


@pytest.fixture
def audit(demo_model, scenes, tmp_path):
    def run(provider):
        command = [sys.executable, "-m", "ifef", "audit", "--model", demo_model, "--data", scenes]
        command += ["--provider", provider, "--no-explain", "--json", "--out", tmp_path / "out"]
        hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
        return subprocess.run(command, env=hidden, capture_output=True, text=True, check=False)

    return run


@pytest.mark.parametrize("provider", ["cuda", "tensorrt"])
def test_a_provider_that_is_listed_but_cannot_run_exits_4(audit, provider):
    result = audit(provider)

    assert (result.returncode, result.stdout) == (4, "")
    assert f"Cannot run on {provider}: no NVIDIA driver with a visible GPU" in result.stderr
    assert "Traceback" not in result.stderr


def test_auto_runs_on_the_cpu_says_so_and_keeps_the_json_valid(audit):
    result = audit("auto")

    assert result.returncode == 0
    assert json.loads(result.stdout)["run"]["provider"] == "cpu"
    assert result.stderr.count("Running on the CPU") == 1


def test_the_environment_holds_one_runtime():
    assert list(runtime_builds()) == ["onnxruntime-gpu"]


@pytest.mark.skipif(sys.platform != "linux", reason="reads the Linux libraries")
def test_every_option_is_one_that_the_wheel_knows():
    def unknown(library, names):
        (path,) = Path(onnxruntime.__file__).parent.glob(f"capi/{library}")
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as code:
            return [name for name in names if code.find(f"{name}\0".encode()) < 0]

    tensorrt = tensorrt_options("0", precision="int8", profile={"x": (1, 2)})
    entries = [RECORD_ASSIGNMENT, "session.force_spinning_stop", "session.disable_quant_qdq"]
    cuda = [*CUDA_OPTIONS, CUDA_OPTIONS["cudnn_conv_algo_search"]]

    assert unknown("*_cuda.so", [*cuda, "use_tf33"]) == ["use_tf33"]
    assert unknown("*_tensorrt.so", tensorrt) == []
    assert unknown("onnxruntime_pybind11_state*.so", [*tensorrt, *entries]) == []
