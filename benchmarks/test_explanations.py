"""What explanations cost, and how far their segmentation can be trusted."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from ifef.core.parallel import available_cores, in_threads, slices
from ifef.data.images.recipes import PRESETS
from ifef.data.images.segmentation import segment
from ifef.inference.classifier import open_classifier
from ifef.inference.model.file import load_model
from ifef.inference.saliency.explainer import open_explainer
from tests.photos import read_image

_VOID = 255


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
    figure("time with explanations over without", explained.seconds / plain.seconds, at_most=4)


def test_segmentation_against_a_central_box(benchmark, figure, real_data):
    """Every labelled object counts as the object. VOC's unlabelled outlines are left out."""
    files = sorted((real_data / "labels/voc/SegmentationClass").glob("*.png"))
    photos = (read_image(file.parents[1] / f"JPEGImages/{file.stem}.jpg") for file in files)
    views = [PRESETS["unit"].resize(photo, (224, 224)) for photo in photos]
    labels = np.array([Image.open(f).resize((224, 224), Image.Resampling.NEAREST) for f in files])

    def overlaps(masks):
        truth, known = labels > 0, labels != _VOID
        return (masks & truth & known).sum(axis=(1, 2)) / ((masks | truth) & known).sum(axis=(1, 2))

    found = overlaps(np.array(benchmark.pedantic(lambda: list(map(segment, views)), rounds=2)))
    figure("segmentation, ms an image", 1000 * benchmark.stats.stats.min / len(views))
    boxes = {
        side: overlaps(np.pad(np.ones((side, side), bool), (224 - side) // 2))
        for side in (112, 134, 158)
    }
    # The constants were chosen on the even-numbered files.
    for name, rows in (("all", slice(None)), ("unseen", slice(1, None, 2))):
        figure(f"IoU on {name} masks, automatic", float(found[rows].mean()))
        for side, box in boxes.items():
            gains = (found - box)[rows]
            error = gains.std(ddof=1) / len(gains) ** 0.5
            result = f"{box[rows].mean():.3f} (automatic gains {gains.mean():.3f} ± {error:.3f})"
            figure(f"IoU on {name} masks, central box of {side / 224:.0%} of the side", result)
