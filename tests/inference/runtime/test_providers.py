import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest

from ifef.core.errors import InputError, UnavailableError
from ifef.inference.machine import Gpu
from ifef.inference.runtime import providers
from ifef.inference.runtime.gpu import diagnosis, trial
from ifef.inference.runtime.providers import open_session, resolve_provider
from ifef.inference.runtime.sessions import RUNTIME_NAMES, explained
from tests.graphs import graph, node

NEGATE = graph([node("Neg", ["x"], ["y"])], shape=["n", 2]).SerializeToString()


@pytest.fixture
def installation(monkeypatch):
    """Pretend that these providers are listed, with this GPU and this end to a trial run."""

    def forget():
        diagnosis.check_provider.cache_clear()
        providers._automatic.cache_clear()

    def pretend(*, listed=tuple(RUNTIME_NAMES), failure=None, gpu=None, builds=None):
        names = [RUNTIME_NAMES[name] for name in listed]
        monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: names)
        monkeypatch.setattr(onnxruntime, "cuda_version", "13.0", raising=False)
        monkeypatch.setattr(diagnosis, "run_trial", lambda provider: failure)
        monkeypatch.setattr(diagnosis, "find_gpu", lambda: gpu)
        for module in (diagnosis, providers):
            monkeypatch.setattr(module, "runtime_builds", lambda: builds or {"onnxruntime": "1"})
        forget()

    yield pretend
    forget()


def test_a_cpu_session_runs_and_describes_itself():
    session = open_session(NEGATE, provider="cpu", threads=1)

    assert session.run({"x": np.float32([[1, -2]])})[0].tolist() == [[-1, 2]]
    assert (session.provider, session.node_share) == ("cpu", 1.0)
    assert session.native.get_session_options().intra_op_num_threads == 1


def test_the_cpu_path_loads_neither_onnx_nor_the_gpu_code(demo_model):
    script = (
        "import sys, pathlib; from ifef.inference.runtime.providers import open_session;"
        "open_session(pathlib.Path(sys.argv[1]), provider='cpu');"
        "print([name for name in ('onnx', 'ifef.inference.runtime.gpu') if name in sys.modules])"
    )

    assert subprocess.check_output([sys.executable, "-c", script, demo_model]).strip() == b"[]"


def _future(path):
    model = onnx.load_from_string(NEGATE)
    model.ir_version = 99
    onnx.save(model, path)


def _without_weights(path):
    model = graph([node("Add", ["x", "w"], ["y"])], shape=[999], weights={"w": np.ones(999, "f")})
    onnx.save(model, path, save_as_external_data=True, location="weights.bin")
    path.with_name("weights.bin").unlink()


@pytest.mark.parametrize(
    ("write", "remedy"),
    [
        (lambda path: path.write_text("Not a model."), "not an ONNX file"),
        (lambda path: path.write_bytes(b""), "not an ONNX file"),
        (lambda path: None, "Check the path"),
        (_future, "Upgrade onnxruntime"),
        (_without_weights, "separate file"),
        (
            lambda path: onnx.save(graph([node("Odd", ["x"], ["y"], domain="z")], shape=[1]), path),
            "Export",
        ),
    ],
)
def test_a_model_that_does_not_load_is_named_with_a_remedy(tmp_path, capfd, write, remedy):
    write(tmp_path / "m.onnx")

    with pytest.raises(InputError, match=remedy) as caught:
        open_session(tmp_path / "m.onnx", provider="cpu")

    assert "m.onnx" in str(caught.value)
    assert ".cc:" not in str(caught.value)
    assert capfd.readouterr() == ("", "")


def test_running_out_of_memory_is_not_blamed_on_the_model():
    with pytest.raises(UnavailableError, match="memory ran out"), explained("cannot run m"):
        raise RuntimeError("Failed to allocate memory for requested buffer of size 9")


def test_a_misspelt_provider_is_bad_input():
    with pytest.raises(InputError, match="Did you mean 'tensorrt'"):
        resolve_provider("tensorr")


@pytest.mark.parametrize(
    ("state", "words"),
    [
        ({"listed": ["cpu"]}, "no such provider.*make install-gpu"),
        ({"failure": "no device"}, "no NVIDIA driver.*--gpus all"),
        ({"failure": "old", "gpu": Gpu("T4", "7.5", "12.4")}, r"supports 12\.4.*1\.26"),
        ({"failure": "libnvinfer.so.10", "gpu": Gpu("T4", "7.5", "13.0")}, "TensorRT 10"),
        ({"failure": "libcudnn.so.9", "gpu": Gpu("T4", "7.5", "13.1")}, "CUDA 13 and cuDNN 9"),
    ],
)
def test_a_provider_that_does_not_run_is_refused_with_its_remedy(installation, state, words):
    installation(**state)

    with pytest.raises(UnavailableError, match=f"(?s){words}"):
        open_session(NEGATE, provider="tensorrt")


def test_auto_takes_cuda_only_if_the_trial_ran(installation, caplog):
    installation()
    assert resolve_provider("auto") == "cuda"

    installation(failure="no device")
    assert [resolve_provider("auto"), resolve_provider("auto")] == ["cpu", "cpu"]
    assert caplog.text.count("Running on the CPU") == 1


def test_auto_gives_the_repair_when_two_builds_are_installed(installation, caplog):
    installation(listed=["cpu"], builds={"onnxruntime": "1.32.0", "onnxruntime-gpu": "1.31.0"})

    assert resolve_provider("auto") == "cpu"
    assert (
        "pip uninstall -y onnxruntime onnxruntime-gpu && pip install onnxruntime-gpu==1.31.0"
        in caplog.text
    )


@pytest.mark.skipif(
    RUNTIME_NAMES["cuda"] in onnxruntime.get_available_providers(), reason="CUDA may really run"
)
@pytest.mark.filterwarnings("ignore:Specified provider")
def test_a_session_that_lands_on_the_cpu_is_never_passed_off_as_cuda(installation, monkeypatch):
    installation()
    monkeypatch.setattr("ifef.inference.runtime.gpu.sessions.load_libraries", lambda provider: None)

    with pytest.raises(UnavailableError, match="took none of the nodes"):
        open_session(NEGATE, provider="cuda")
    assert open_session(NEGATE, provider="auto").provider == "cpu"
    assert trial.run_trial("cuda") == "ONNX Runtime ran the trial on another provider"


def test_a_gpu_without_kernels_is_named_with_its_compute_capability(installation, monkeypatch):
    gpu, failure = Gpu("B200", "10.0", "13.0"), "no kernel image is available for execution"
    installation(failure=failure, gpu=gpu)
    monkeypatch.setattr("ifef.inference.runtime.sessions.find_gpu", lambda: gpu)

    with pytest.raises(UnavailableError, match=r"B200 \(compute capability 10.0"):
        resolve_provider("cuda")
    with pytest.raises(UnavailableError, match="B200"), explained("cannot", provider="cuda"):
        raise RuntimeError(failure)
