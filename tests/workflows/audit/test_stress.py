"""``--stress``, on a model that tells one class by its fine texture and on one that does not."""

import json

import numpy as np
import pytest
from onnx import helper
from PIL import Image

from ifef import audit_model, audit_predictions
from ifef.core.errors import InputError
from ifef.inference.runners.runner import Runner
from tests.colour_models import COLOURS, NAMES, write_model

SIDE = 64


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("stress"), np.random.default_rng(0)
    checks = (np.indices((SIDE, SIDE, 1)).sum(axis=0) % 2 * 2 - 1) * 30
    for number in range(90):
        label = number % 3
        image = COLOURS[label] + rng.normal(0, 4, 3) + checks * (NAMES[label] == "green")
        (folder / "data" / NAMES[label]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image.astype(np.uint8)).save(folder / f"data/{NAMES[label]}/{number}.png")
    shape = ["batch", 3, SIDE, SIDE]
    write_model(folder / "colour.onnx", shape=shape)
    texture = [
        helper.make_node("Conv", ["first", "kernel"], ["detail"]),
        helper.make_node("Abs", ["detail"], ["size"]),
        helper.make_node("ReduceMean", ["size"], ["energy"], axes=[2, 3], keepdims=0),
        helper.make_node("Gemm", ["energy", "gain", "offset"], ["bonus"]),
        helper.make_node("Add", ["logits", "bonus"], ["scores"]),
    ]
    constants = {
        "kernel": np.tile([[1, -1], [-1, 1]], (1, 3, 1, 1)) / 12,
        "gain": [[0, 0, 120]],
        "offset": [0, 0, -8],
    }
    constants = {name: np.array(value, np.float32) for name, value in constants.items()}
    write_model(folder / "texture.onnx", shape=shape, tail=texture, constants=constants)
    return folder


def audit(folder, model, **options):
    options = {"preprocess": "unit", "explain": False, "by": (), "notions": "none"} | options
    return audit_model(folder / f"{model}.onnx", folder / "data", **options)


def test_a_planted_weakness_to_blur_is_found_in_its_class_alone(folder):
    weak, sound = (audit(folder, model, stress=True) for model in ("texture", "colour"))

    assert weak.overall.accuracy.value == sound.overall.accuracy.value == 1
    (finding,) = [text for text in weak.stress.findings if text.startswith("Under blur")]
    assert "class green falls by" in finding
    assert "and that of the rest by 0.0" in finding
    assert not [text for text in sound.stress.findings if "blur" in text]
    blur = next(each for each in weak.stress.edits if each.edit == "blur")
    assert [step.loss.value for step in blur.by_strength] == pytest.approx(
        [0, 1 / 3, 1 / 3], abs=0.02
    )


def test_a_repeat_comes_from_the_cache_and_a_stored_audit_keeps_the_result(
    folder, tmp_path, monkeypatch
):
    first = audit(folder, "texture", stress="noise,Blur", out=tmp_path)
    assert audit(folder, "texture", stress="noise,blur", cache=False).stress == first.stress
    monkeypatch.setattr(Runner, "outputs", None)

    assert audit(folder, "texture", stress=["blur", "noise"]).stress == first.stress
    assert audit_predictions(tmp_path / "predictions.parquet", by=()).stress == first.stress
    assert {each.edit for each in first.stress.edits} == {"blur", "noise"}
    for name in ("report.html", "summary.md"):
        assert "An edit is not the real condition" in (tmp_path / name).read_text()


@pytest.mark.parametrize(("model", "code"), [("texture", 1), ("colour", 0)])
@pytest.mark.parametrize("metric", ["stress_loss", "stress_class_gap"])
def test_a_policy_switches_on_the_edit_that_it_limits(folder, run, tmp_path, model, code, metric):
    policy, out = tmp_path / "policy.toml", tmp_path / "out"
    policy.write_text(f'format = 1\n[[rule]]\nmetric = "{metric}"\nedit = "blur"\nmax = 0.12')
    words = ("--model", folder / f"{model}.onnx", "--data", folder / "data", "--preprocess", "unit")

    result = run(
        "audit", *words, "--no-explain", "--no-images", "--policy", policy, "--out", out, "--json"
    )

    assert result.exit_code == code
    assert [each["edit"] for each in json.loads(result.stdout)["stress"]["edits"]] == ["blur"]
    assert run("gate", out, "--policy", policy).exit_code == code


def test_an_unknown_edit_is_refused_before_the_model_is_read(folder):
    with pytest.raises(InputError, match="Did you mean 'blur'"):
        audit(folder, "absent", stress="blurr")
