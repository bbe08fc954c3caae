"""Explaining an audit as the command does: its sample, its cache, its failures and its pictures."""

import io
import json
import shutil
from dataclasses import replace

import numpy as np
import onnx
import pytest
from PIL import Image

from ifef.audit.explanations.summary import summarise
from ifef.core.errors import InputError
from ifef.core.evidence.measurements import EditPart, Measurements, SaliencyPart, ShapPart
from ifef.data.images import edits
from ifef.data.images.edits import brighten
from ifef.data.scenes import CLASSES, write_scenes
from ifef.inference.runtime.sessions import Session
from ifef.workflows.explain import attributions, explain, maps, measuring, take_pictures
from tests.graphs import changed_in_the_dark
from tests.inference.gradients.graphs import Builder
from tests.workflows.explain.auditing import explained, opened


@pytest.fixture(scope="module")
def few(tmp_path_factory):
    folder = tmp_path_factory.mktemp("few")
    write_scenes(folder, per_cell=2, seed=3)
    return folder


@pytest.fixture
def own(few, tmp_path):
    return shutil.copytree(few, tmp_path / "own")


def same(first, second):
    return first.arrays.keys() == second.arrays.keys() and all(
        np.array_equal(array, second.arrays[name]) for name, array in first.arrays.items()
    )


def test_the_default_audit_explains_and_the_gate_rebuilds_it(run, demo_model, few, tmp_path):
    out = tmp_path / "audit"
    result = run(
        "audit",
        "--model",
        demo_model,
        "--data",
        few,
        "--out",
        out,
        "--explain-samples",
        1,
        "--json",
    )

    found = json.loads(result.stdout)["explanations"]
    assert (found["status"], found["n"], found["saliency"]["regions"]) == (
        "complete",
        20,
        {"box": 20},
    )
    overall = found["saliency"]["overall"]
    for measure in ("saliency", "area"):
        parts = (
            overall[f"on_{name}"][measure]["value"]
            for name in ("object", "transition", "background")
        )
        assert sum(parts) == pytest.approx(1, abs=1e-5)
    assert len(found["saliency"]["by_cell"]) == len(found["shap"]["by_cell"]) == 20
    assert len(found["counterfactuals"]) == 4

    from ifef.core.storage.records import to_plain
    from ifef.workflows.audit_folder import load_evidence

    assert to_plain(summarise(load_evidence(out))) == found


def test_an_edited_photo_gets_the_models_own_answer(demo_model, few):
    subject, evidence = opened(demo_model, few)
    part = explain(subject, evidence).part("brighten", EditPart)
    classifier = subject.classifier

    views = [classifier.resize(subject.dataset.image(row)) for row in part.rows]

    assert set(evidence.predictions.attributes["lighting"].values()[part.rows]) == {"low"}
    for column, gain in enumerate(part.doses):
        said = classifier.predict([brighten(view, gain) for view in views]).argmax(axis=1)
        assert np.array_equal(part.predictions[:, column], said)


@pytest.mark.parametrize("factor", [1.0, -1.0])
def test_an_edit_gets_all_its_photos_and_doses_only_where_it_has_an_effect(
    demo_model, scenes, tmp_path, factor, monkeypatch
):
    model = changed_in_the_dark(demo_model, tmp_path / "model.onnx", factor=factor)
    if factor > 0:
        monkeypatch.setattr(edits, "darken", lambda view, *_: view)
    subject, evidence = opened(model, scenes)

    part = explain(subject, evidence).part("darken", EditPart)

    bright = evidence.predictions.attributes["lighting"].has("high").sum()
    expected = ((bright + 1) // 2, [0.125]) if factor > 0 else (bright, [0.5, 0.25, 0.125])
    assert (len(part.rows), part.doses.tolist()) == expected
    assert part.predictions.shape == (len(part.rows), len(part.doses))


def test_the_seed_decides_everything(demo_model, few):
    subject, evidence = opened(demo_model, few)

    first, again, other = (explain(subject, evidence, per_cell=1, seed=seed) for seed in (1, 1, 2))

    assert same(first, again)
    assert not same(first, other)


def test_a_repeated_audit_runs_no_model_until_a_box_changes(demo_model, own, monkeypatch):
    def audit():
        subject, evidence = opened(demo_model, own, cache=True)
        calls.clear()
        evidence = replace(evidence, explanations=explain(subject, evidence, per_cell=1))
        return evidence.explanations, take_pictures(subject, evidence, [0, 9], overlays=True)

    calls, real = [], Session.run
    monkeypatch.setattr(Session, "run", lambda *a, **k: calls.append(1) or real(*a, **k))
    first, pictures = audit()
    assert calls

    again, pictures_again = audit()
    assert not calls
    assert same(first, again)
    assert pictures == pictures_again

    header, *lines = (own / "metadata.csv").read_text().splitlines()
    moved = [",".join([*line.split(",")[:-4], "0.1,0.1,0.3,0.3"]) for line in lines]
    (own / "metadata.csv").write_text("\n".join([header, *moved]))
    assert audit()[0].arrays["saliency.areas"][:, 0].max() < 0.05


def test_without_boxes_the_object_is_a_central_box_and_the_report_says_so(demo_model, own):
    (own / "metadata.csv").unlink()

    found = summarise(explained(demo_model, own, per_cell=1))

    assert found.saliency.regions == {"automatic": 20}
    assert found.saliency.overall.on_background.area.value == pytest.approx(0.44, abs=0.01)
    assert any("central box" in note for note in found.notes)


def test_the_transition_straddles_the_outline():
    mask = np.tile(np.arange(100) < 50, (100, 1))

    assert maps.regions(mask)[0].tolist() == [0] * 48 + [1] * 4 + [2] * 48


def test_a_bug_in_one_part_is_reported_and_spares_the_others(demo_model, few, monkeypatch):
    monkeypatch.setattr(maps, "regions", lambda mask: 1 / 0)

    found = summarise(explained(demo_model, few, per_cell=1))

    assert (found.status, found.saliency) == ("partial", None)
    assert found.problems == ("Saliency failed. ZeroDivisionError: division by zero",)
    assert found.shap is not None
    assert len(found.counterfactuals) == 4


def test_a_wrong_feature_tensor_costs_only_the_shap_values(demo_model, few):
    found = summarise(explained(demo_model, few, per_cell=1, feature_tensor="featurs"))

    assert (found.status, found.shap) == ("partial", None)
    assert "Did you mean 'features'" in found.problems[0]
    assert found.saliency.method == "gradient"


def test_images_that_changed_or_vanished_are_named_and_left_out(demo_model, own, caplog):
    subject, evidence = opened(demo_model, own)
    first, second, third = (own / file for file in evidence.predictions.files[:3])
    first.write_bytes(third.read_bytes())
    second.unlink()

    measured = explain(subject, evidence)
    pictures = take_pictures(subject, evidence, [0, 1, 2], overlays=False)

    (problem,) = measured.settings["problems"]
    assert "2 sampled images" in problem
    assert first.name in problem
    assert sorted(measured.arrays["saliency.rows"]) == list(range(2, 40))
    assert list(pictures) == [2]
    assert "changed during the audit" in caplog.text


def test_rows_follow_the_table_when_the_audit_skipped_a_file(demo_model, own, few):
    next(iter(sorted((own / CLASSES[0]).iterdir()))).write_bytes(b"not an image")

    shorter, whole = (
        explained(demo_model, each).explanations.part("saliency", SaliencyPart)
        for each in (own, few)
    )

    by_row = [part.shares[np.argsort(part.rows)] for part in (shorter, whole)]
    np.testing.assert_allclose(by_row[0], by_row[1][1:], atol=1e-6)


def test_a_sample_of_nothing_is_a_usage_error(demo_model, few):
    with pytest.raises(InputError, match="--explain-samples"):
        explain(*opened(demo_model, few), per_cell=0)


@pytest.fixture
def rectified(tmp_path):
    """A model that ends as SqueezeNet does, behind an operator that has no gradient rule."""
    net = Builder(17)
    x = net.op("Relu", net.conv(net.op("Softsign", net.conv("image", 3, 6, 4, 4, 0)), 6, 5, 1))
    net.op("Flatten", net.op("GlobalAveragePool", x), output="logits")
    content = net.graph.to_bytes({"image": (None, 3, 16, 16)}, ["logits"])
    onnx.save(onnx.load_from_string(content), tmp_path / "m.onnx")
    return tmp_path / "m.onnx"


def test_without_a_rule_or_the_shap_extra_the_report_names_what_is_missing(
    rectified, few, monkeypatch
):
    monkeypatch.setattr(attributions, "has_shap", lambda: False)

    found = summarise(explained(rectified, few, classes=CLASSES))

    assert (found.status, found.saliency.method, found.shap) == ("complete", "occlusion", None)
    assert "Softsign" in found.saliency.method_note
    assert any("shap extra" in note for note in found.notes)


def test_overlays_have_the_photos_shape_and_only_come_when_asked_for(demo_model, few):
    subject, evidence = opened(demo_model, few)

    drawn, plain = (
        take_pictures(subject, evidence, [3, 3, 8], overlays=on) for on in (True, False)
    )

    assert list(drawn) == [3, 8]
    assert (plain[3].photo, plain[3].overlay) == (drawn[3].photo, None)
    photo, overlay = (Image.open(io.BytesIO(each)) for each in (drawn[3].photo, drawn[3].overlay))
    assert (photo.format, photo.size) == ("JPEG", subject.dataset.image(3).shape[:2])
    assert (overlay.format, overlay.size) == ("JPEG", (192, 192))


@pytest.mark.parametrize(
    ("model", "recipe", "shap_method"),
    [
        ("five_baseline.onnx", "unit", "linear"),
        ("shufflenet-v2-12-int8.onnx", "imagenet", "linear"),
        ("squeezenet_fp16.onnx", "caffe", None),
        ("mnist-8.onnx", "raw", "linear"),
    ],
)
def test_every_real_model_gets_true_gradients(
    real_data, tmp_path, model, recipe, shap_method, monkeypatch
):
    monkeypatch.setattr(attributions, "has_shap", lambda: False)
    folders = sorted(path for path in (real_data / "imagenette").iterdir() if path.is_dir())
    for folder in folders[: 5 if "five" in model else 10]:
        (tmp_path / folder.name).mkdir()
        shutil.copy(min(folder.iterdir()), tmp_path / folder.name)
    named = {} if "net" in model else {"classes": sorted(path.name for path in tmp_path.iterdir())}

    found = summarise(explained(real_data / "models" / model, tmp_path, preprocess=recipe, **named))

    assert (found.status, found.problems) == ("complete", ())
    assert (found.saliency.method, found.saliency.overlay_method) == ("gradient", "Grad-CAM")
    assert (found.shap and found.shap.method) == shap_method


def test_measurements_survive_storage_and_refuse_damage_or_a_later_format(tmp_path, monkeypatch):
    measured = Measurements({"notes": ["é"]}, {"a.rows": np.arange(3), "ab.rows": np.ones(1)})
    path = tmp_path / "explanations.npz"
    path.write_bytes(measured.to_bytes())

    read = Measurements.read(path)
    assert (read.log.notes, read.part("b", EditPart)) == (["é"], None)
    assert same(read, measured)

    for content in (b"", b"text", measured.to_bytes()[:-30]):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"explanations\.npz is damaged"):
            Measurements.read(path)
    with monkeypatch.context() as patch:
        patch.setattr("ifef.core.evidence.measurements.FORMAT", 2)
        path.write_bytes(measured.to_bytes())
    with pytest.raises(InputError, match="Upgrade ifef"):
        Measurements.read(path)


@pytest.mark.parametrize("leads", [False, True])
def test_the_whole_sample_gets_maps_only_where_they_may_prove_something(
    demo_model, few, monkeypatch, leads
):
    monkeypatch.setattr(measuring, "_LEAST_FIRST", 1)
    monkeypatch.setattr(measuring, "has_leads", lambda explanations: leads)

    measured = explain(*opened(demo_model, few))

    mapped = measured.log.n if leads else 2 * measured.log.n // 5
    assert len(measured.part("saliency", SaliencyPart).rows) == mapped
    assert len(measured.part("shap", ShapPart).rows) == mapped
    assert any("stop at" in note for note in measured.log.notes) != leads
