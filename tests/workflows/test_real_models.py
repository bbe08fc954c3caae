"""Models from other tools, on real photos, with no flag."""

import csv

import cv2
import numpy as np
import pytest

from ifef.core.errors import InputError
from ifef.workflows.scoring import ModelOptions, collect_evidence, open_model_on_dataset


def audit(model, data, **options):
    return collect_evidence(open_model_on_dataset(model, data, ModelOptions(**options)))


def test_the_baseline_gives_the_predictions_of_plain_pillow_and_onnxruntime(real_data):
    with (real_data / "tables/five_test_predictions.csv").open() as file:
        oracle = {row["file"]: row for row in csv.DictReader(file)}

    evidence = audit(real_data / "models/five_baseline.onnx", real_data / "five", gated=True)

    predictions = evidence.predictions
    rows = [oracle[file] for file in predictions.files]
    assert evidence.run.preprocess["name"] == "unit"
    assert (predictions.correct.sum(), len(predictions)) == (737, 863)
    assert [predictions.classes[code] for code in predictions.y_pred] == [
        row["prediction"] for row in rows
    ]
    for name in ("lighting", "background"):
        assert predictions.attribute(name).values().tolist() == [row[name] for row in rows]


@pytest.mark.parametrize(
    ("model", "recipe", "accuracy"),
    [("shufflenet-v2-12-int8", "imagenet", 0.59), ("squeezenet_fp16", "caffe", 0.46)],
)
def test_imagenet_models(real_data, model, recipe, accuracy):
    evidence = audit(real_data / f"models/{model}.onnx", real_data / "imagenette", gated=True)

    assert evidence.run.preprocess["name"] == recipe
    if "int8" in model and not any("VNNI" in note for note in evidence.notes):
        accuracy = 0.68  # This processor's int8 sums do not saturate.
    # Rounding the crop another way, by one pixel, moves ShuffleNet between 0.57 and 0.59.
    assert evidence.predictions.correct.mean() == pytest.approx(accuracy, abs=0.025)


def test_mnist_reads_grey_digits(real_data, tmp_path):
    rng = np.random.default_rng(0)
    for digit in range(10):
        (tmp_path / str(digit)).mkdir()
        for number in range(5):
            image = np.zeros((56, 56), dtype=np.uint8)
            corner = (12 + int(rng.integers(4)), 44 + int(rng.integers(4)))
            cv2.putText(image, str(digit), corner, cv2.FONT_HERSHEY_SIMPLEX, 1.7, 255, 3)
            cv2.imwrite(str(tmp_path / f"{digit}/{number}.png"), image)

    assert audit(real_data / "models/mnist-8.onnx", tmp_path).predictions.correct.mean() > 0.7


def test_a_model_that_the_runtime_refuses_gets_the_cause_and_a_remedy(real_data):
    with pytest.raises(InputError, match=r"(?s)cannot load.*consumed_inputs.*opset 1\b.*Export"):
        audit(real_data / "models/customvision_cheesecake.onnx", real_data / "imagenette")
