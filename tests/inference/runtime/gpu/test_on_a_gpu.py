"""CUDA and TensorRT against the CPU. These skip without an NVIDIA GPU."""

import json
from importlib.util import find_spec

import numpy as np
import pytest

from ifef.data.scenes import write_scenes
from ifef.inference.machine import find_gpu, runtime_builds
from ifef.inference.runtime.providers import open_session, resolve_provider
from tests.graphs import graph, node

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(
        "onnxruntime-gpu" not in runtime_builds() or find_gpu() is None,
        reason="needs an NVIDIA GPU and onnxruntime-gpu",
    ),
]
needs_tensorrt = pytest.mark.skipif(not find_spec("tensorrt_libs"), reason="needs TensorRT")
on_each = pytest.mark.parametrize(
    "provider", ["cuda", pytest.param("tensorrt", marks=needs_tensorrt)]
)


def convolution(seed):
    weights = {"w": np.random.default_rng(seed).normal(size=(64, 64, 3, 3)).astype("f")}
    model = graph([node("Conv", ["x", "w"], ["y"])], shape=["n", 64, 16, 16], weights=weights)
    return model.SerializeToString()


def test_auto_takes_cuda():
    assert resolve_provider("auto") == "cuda"


@on_each
def test_fp32_matches_the_cpu_more_closely_than_tf32_could_even_after_retraining(provider):
    feed = {"x": np.random.default_rng(0).normal(size=(11, 64, 16, 16)).astype("f")}
    for model in (convolution(1), convolution(2)):
        session = open_session(model, provider=provider, batch_size=8)

        (found,), (expected,) = session.run(feed), open_session(model, provider="cpu").run(feed)

        assert (session.provider, session.node_share) == (provider, 1.0)
        # Rounding to TF32's 10 bits would give about 3e-4.
        assert np.linalg.norm(found - expected) / np.linalg.norm(expected) < 5e-5


@pytest.mark.parametrize(
    "variants",
    [
        "cuda:fp32,cuda:fp16",
        pytest.param("tensorrt:fp32,tensorrt:fp16,tensorrt:int8", marks=needs_tensorrt),
    ],
)
def test_gpu_builds_agree_with_the_cpu(run, demo_model, scenes, tmp_path, variants):
    write_scenes(tmp_path / "other", per_cell=5, seed=2)
    extra = ["--calibration", tmp_path / "other"] if "int8" in variants else []

    result = run(
        *("deploy", "--model", demo_model, "--data", scenes, "--provider", "cpu", "--json"),
        *("--variants", variants, "--out", tmp_path / "out", *extra),
    )

    assert result.exit_code == 0, result.stderr
    for variant in json.loads(result.stdout)["variants"]:
        assert variant["run"]["provider"] == variant["name"].partition(":")[0]
        assert variant["run"]["provider_node_share"] > 0.5
        assert variant["agreement"]["value"] >= 0.97


@on_each
def test_bench_times_every_stage(run, demo_model, tmp_path, provider):
    result = run(
        *("bench", "--model", demo_model, "--provider", provider, "--batch-sizes", "8"),
        *("--seconds", "0.2", "--out", tmp_path, "--json"),
    )

    (setup,) = json.loads(result.stdout)["setups"]
    assert 0 < setup["model"]["p50_ms"]["value"] < setup["pipeline"]["p50_ms"]["value"]
    assert (setup["engine_build_ms"] is not None) == (provider == "tensorrt")
