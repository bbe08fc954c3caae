"""What explanations cost."""

import json
from pathlib import Path

import numpy as np

from ifef.core.parallel import available_cores, in_threads, slices
from ifef.inference.model.file import load_model
from ifef.inference.runners.classifier import open_classifier
from ifef.inference.saliency.explainer import open_explainer


def test_saliency_against_gradient_tape(benchmark, figure, timed, real_data):
    model = load_model(real_data / "models/five_baseline.onnx")
    explainer = open_explainer(open_classifier(model, provider="cpu"))
    views = np.random.default_rng(0).integers(256, size=(32, 224, 224, 3), dtype=np.uint8)
    classes = np.arange(len(views)) % 5

    def read(piece):
        return explainer.read(views[piece], classes[piece])

    def read_all():
        return list(in_threads(read, slices(len(views), 4), threads=available_cores()))

    assert explainer.method == "gradient"
    benchmark.pedantic(read_all, rounds=3, warmup_rounds=1)
    own_ms = 1000 * benchmark.stats.stats.median / len(views)
    figure("saliency, ms an image", own_ms)
    script = Path(__file__).parent / "rivals/tape_saliency.py"
    weights = real_data / "models/mobilenet_v2_notop.weights.h5"
    for name, switch, goal in (("GradientTape", 0, 1.5), ("GradientTape with oneDNN", 1, None)):
        env = {"TF_ENABLE_ONEDNN_OPTS": switch, "CUDA_VISIBLE_DEVICES": ""}
        tape_ms = float(timed("python", script, weights, env=env).stdout)
        figure(f"{name}, ms an image", tape_ms)
        figure(f"saliency's speed over {name}", tape_ms / own_ms, at_least=goal)


def test_the_default_audit_against_one_without_explanations(
    benchmark, figure, timed, real_data, tmp_path
):
    command = (
        *("ifef", "audit", "--model", real_data / "models/five_baseline.onnx", "--no-cache"),
        *("--data", real_data / "five/test", "--preprocess", "unit", "--out", tmp_path / "audit"),
    )

    plain = timed(*command, "--no-explain")
    explained = benchmark.pedantic(lambda: timed(*command, "--json"), rounds=1)

    assert json.loads(explained.stdout)["explanations"]["status"] == "complete"
    figure("audit of five/test without explanations", plain)
    figure("audit of five/test with explanations", explained)
    figure(
        "cost of explanations, in plain audits", explained.seconds / plain.seconds - 1, at_most=1.4
    )
