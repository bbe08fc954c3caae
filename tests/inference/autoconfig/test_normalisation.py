"""A model that no preset fits is never judged by the best of them."""

import json

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from ifef.core.evidence.options import RunOptions
from ifef.workflows.scoring import ModelOptions, open_model_on_dataset


def expecting(path, demo_model, mean, std):
    """Write the demo's model, with no metadata, as if trained on (pixel - mean) / std."""
    model = onnx.load(demo_model)
    del model.metadata_props[:]
    graph, inner = model.graph, model.graph.input[0].name
    graph.input[0].name = "normalised"
    shape = (1, 3, 1, 1) if graph.input[0].type.tensor_type.shape.dim[1].dim_value == 3 else (3,)
    for name, value in {"own_mean": mean, "own_std": std}.items():
        values = (np.ones(3) * value).astype("f").reshape(shape)
        graph.initializer.append(numpy_helper.from_array(values, name))
    graph.node.insert(0, helper.make_node("Add", ["spread", "own_mean"], [inner]))
    graph.node.insert(0, helper.make_node("Mul", ["normalised", "own_std"], ["spread"]))
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(("mean", "std"), [(0.15, 0.3), (0.3, 0.2), (0.5, 0.12)])
def test_own_values_stop_a_gate_and_the_printed_ones_work(
    run, demo_model, scenes, tmp_path, mean, std
):
    model = expecting(tmp_path / "m.onnx", demo_model, mean, std)
    audit = ("audit", "--model", model, "--data", scenes, "--no-explain", "--no-images")
    audit += ("--out", tmp_path / "out")

    stopped = run(*audit, "--gate")

    text = " ".join(stopped.stderr.split())
    assert (stopped.exit_code, "No preset recipe fits" in text) == (2, True)
    (tmp_path / "preprocess.json").write_text(text[text.index("{") : text.rindex("}") + 1])
    mended = run(*audit, "--preprocess", tmp_path / "preprocess.json", "--json")
    assert json.loads(mended.stdout)["overall"]["accuracy"]["value"] > 0.85


def test_without_a_gate_the_doubt_is_kept_for_a_later_one(demo_model, scenes, tmp_path):
    subject = open_model_on_dataset(expecting(tmp_path / "m.onnx", demo_model, 0.15, 0.3), scenes)

    assert "No preset recipe fits" in " ".join(subject.doubts)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(
    ("name", "mean", "std"),
    [
        ("unit", 0, 1),
        ("tf", 0.5, 0.5),
        ("imagenet-stretch", (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)),
    ],
)
def test_a_preset_that_fits_raises_no_alarm(demo_model, scenes, tmp_path, name, mean, std, seed):
    model = expecting(tmp_path / "m.onnx", demo_model, mean, std)

    subject = open_model_on_dataset(
        model, scenes, ModelOptions(seed=seed, run=RunOptions(cache=False))
    )

    assert "No preset recipe fits" not in " ".join(subject.doubts)
    assert subject.classifier.recipe.name == name
