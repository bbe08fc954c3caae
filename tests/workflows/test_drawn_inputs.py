"""The main paths of the tests on real data, on inputs that anyone can make."""

import csv

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image, ImageOps

import ifef
from ifef.data.scenes import write_scenes
from ifef.inference.model.file import load_model
from ifef.workflows.audit_folder import load_evidence
from tests.colour_models import COLOURS, write_model, write_patches

QUICK = {"explain": False, "images": False, "notions": "none"}


@pytest.fixture(scope="module")
def bare_model(demo_model, tmp_path_factory):
    """The bundled model as another tool would have exported it: with no classes and no recipe."""
    model, path = onnx.load(demo_model), tmp_path_factory.mktemp("bare") / "model.onnx"
    del model.metadata_props[:]
    onnx.save(model, path)
    return path


@pytest.fixture(scope="module")
def resized(scenes, tmp_path_factory):
    """The scenes at many sizes, as real photos come."""
    folder, rng = tmp_path_factory.mktemp("resized"), np.random.default_rng(0)
    for file in sorted(scenes.glob("*/*.jpg")):
        (folder / file.parent.name).mkdir(exist_ok=True)
        size = tuple(rng.integers(190, 330, size=2).tolist())
        Image.open(file).resize(size).save(folder / file.parent.name / file.name, quality=92)
    return folder


@pytest.fixture(scope="module")
def plain_table(demo_model, resized, tmp_path_factory):
    """What a script of Pillow, OpenCV and ONNX Runtime says of them."""
    metadata, rows = load_model(demo_model).metadata, []
    session, recipe = onnxruntime.InferenceSession(demo_model), metadata.recipe
    (entry,) = session.get_inputs()
    for file in sorted(resized.glob("*/*.jpg")):
        image = Image.open(file).convert("RGB")
        pixels = np.asarray(image.resize(entry.shape[2:], Image.Resampling.BILINEAR))
        tensor = ((pixels * recipe.scale - recipe.mean) / recipe.std).astype("f")
        tensor = tensor.transpose(2, 0, 1)[None]
        said = metadata.classes[session.run(None, {entry.name: tensor})[0].argmax()]
        view = cv2.resize(np.asarray(image), (224, 224), interpolation=cv2.INTER_AREA)
        lighting = "low" if view.max(axis=2).mean() < 85 else "high"
        rows.append([f"{file.parent.name}/{file.name}", file.parent.name, said, lighting])
    path = tmp_path_factory.mktemp("table") / "predictions.csv"
    with path.open("w", newline="") as stream:
        csv.writer(stream).writerows([["file", "label", "prediction", "lighting"], *rows])
    return path, rows


def test_a_bare_model_with_no_flag_gives_what_a_plain_script_and_its_table_give(
    bare_model, resized, plain_table, tmp_path
):
    path, rows = plain_table

    report = ifef.audit_model(bare_model, resized, by="lighting", out=tmp_path, **QUICK)

    found = load_evidence(tmp_path).predictions
    said = [found.classes[code] for code in found.y_pred]
    assert [*zip(found.files, said, found.attribute("lighting").values(), strict=True)] == [
        (file, prediction, lighting) for file, _, prediction, lighting in rows
    ]
    from_table = ifef.audit_predictions(path, by="lighting")
    assert from_table.overall.correct == report.overall.correct
    assert from_table.gaps["condition_gap"].high == pytest.approx(report.gaps["condition_gap"].high)


def test_the_eight_orientations_get_one_prediction_and_one_cell(demo_model, scenes, tmp_path):
    (folder := tmp_path / "data/chair").mkdir(parents=True)
    upright = Image.open(scenes / "chair/high-complex-000.jpg")
    # Orientations 6 and 8 undo each other, and every other one undoes itself.
    for orientation, undoing in enumerate([1, 2, 3, 4, 5, 8, 7, 6], start=1):
        upright.getexif()[0x0112] = undoing
        (exif := Image.Exif())[0x0112] = orientation
        ImageOps.exif_transpose(upright).save(folder / f"{orientation}.png", exif=exif)

    ifef.audit_model(demo_model, folder.parent, out=tmp_path / "out", **QUICK)

    found = load_evidence(tmp_path / "out").predictions
    assert len(found) == 8
    assert len(np.unique(found.probabilities, axis=0)) == len(set(found.scores["sharpness"])) == 1


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_a_build_is_audited_explained_and_patched(demo_model, scenes, tmp_path, precision):
    calibration = None
    if precision == "int8":
        write_scenes(calibration := tmp_path / "other", per_cell=2, seed=2)
    deployment = ifef.audit_deployment(
        demo_model, scenes, variants=precision, calibration=calibration, out=tmp_path / "builds"
    )
    (variant,) = deployment.variants

    report = ifef.audit_model(variant.file, scenes, out=tmp_path / "audit", explain_samples=1)
    result = ifef.mitigate_audit(tmp_path / "audit", method="last-layer", out=tmp_path / "fixed")

    assert variant.agreement.value >= 0.95
    assert report.explanations.status == "complete"
    assert result.patch.largest_difference < 0.01


def test_a_model_of_1000_classes_is_matched_to_folders_named_by_wordnet_id(tmp_path):
    ids = {0: "n01440764", 217: "n02102040", 701: "n03888257"}
    colours = np.full((1000, 3), -500.0)
    colours[list(ids)] = COLOURS
    model = write_model(tmp_path / "m.onnx", colours=colours, recipe="imagenet")

    report = ifef.audit_model(model, write_patches(tmp_path / "data", [*ids.values()]), **QUICK)

    assert (len(report.classes), len(report.per_class)) == (1000, 3)
    assert report.overall.accuracy.value > 0.9


def test_propublicas_published_counts_give_its_error_rates():
    # Larson, Mattu, Kirchner and Angwin (2016): true and false negatives and positives by race.
    counts = {"Black": (990, 805, 532, 1369), "White": (1139, 349, 461, 505)}
    outcomes = [(0, 0), (0, 1), (1, 0), (1, 1)]
    rows = [
        (*outcome, race)
        for race, each in counts.items()
        for outcome, count in zip(outcomes, each, strict=True)
        for _ in range(count)
    ]
    table = dict(
        zip(("label", "prediction", "race"), map(list, zip(*rows, strict=True)), strict=True)
    )

    groups = ifef.audit_predictions(table, by="race").groups

    rates = [
        (g.binary.false_positive_rate.value, g.binary.false_negative_rate.value) for g in groups
    ]
    assert np.round(rates, 4).tolist() == [[0.4485, 0.2799], [0.2345, 0.4772]]
