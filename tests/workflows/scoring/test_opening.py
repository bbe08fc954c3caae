"""Settling the recipe and the class order."""

import re
import shlex
import shutil

import numpy as np
import pytest

from ifef.core.errors import InputError
from ifef.workflows.scoring import ModelOptions, collect_evidence, open_model_on_dataset, opening
from tests.colour_models import (
    COLOURS,
    GREYS,
    NAMES,
    NORMALISATIONS,
    TWELVE,
    write_model,
    write_patches,
    zip_map,
)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_patches(tmp_path_factory.mktemp("patches"))


@pytest.fixture(scope="module")
def noisy(tmp_path_factory):
    """Drawn as widely as the models assume, so that the right recipe is also the likeliest."""
    return write_patches(tmp_path_factory.mktemp("noisy"), count=150, noise=60)


def audit(model, data, **options):
    return collect_evidence(open_model_on_dataset(model, data, ModelOptions(**options)))


def accuracy(evidence):
    return evidence.predictions.correct.mean()


@pytest.mark.parametrize("recipe", NORMALISATIONS)
def test_the_recipe_is_found_and_recorded(tmp_path, noisy, recipe):
    evidence = audit(write_model(tmp_path / "m.onnx", recipe=recipe), noisy)

    assert evidence.run.preprocess["name"] == recipe
    assert evidence.run.preprocess_source.startswith("found by trial")
    assert recipe in evidence.notes[0]


@pytest.fixture(autouse=True)
def own_cache(tmp_path, monkeypatch):
    """The cache remembers a model's recipe, and these tests share their models."""
    monkeypatch.setenv("IFEF_CACHE_DIR", str(tmp_path / "cache"))


def test_a_clear_winner_is_remembered_for_other_images(tmp_path, noisy):
    model, few = (
        write_model(tmp_path / "m.onnx", recipe="tf"),
        write_patches(tmp_path / "d", count=2),
    )
    first = audit(model, noisy)

    second = audit(model, few, gated=True)

    assert second.run.preprocess["name"] == "tf"
    assert second.run.preprocess_source == first.run.preprocess_source


def test_grey_photos_leave_nothing_to_remember(tmp_path, noisy):
    model = write_model(tmp_path / "m.onnx", recipe="unit-bgr")
    levels = COLOURS.mean(axis=1, keepdims=True).repeat(3, axis=1)
    audit(model, write_patches(tmp_path / "g", colours=levels, grey=True), check_sanity=False)

    assert audit(model, noisy).run.preprocess["name"] == "unit-bgr"


def test_a_close_call_warns_and_under_a_gate_stops(tmp_path):
    data = write_patches(tmp_path / "data", count=2)
    model = write_model(tmp_path / "m.onnx")

    assert "cannot tell the recipe" in audit(model, data).warnings[0]
    with pytest.raises(InputError, match=r"gate cannot rest on a guess.*\n.*Pass --preprocess"):
        audit(model, data, gated=True)
    assert accuracy(audit(model, data, gated=True, preprocess="unit")) == 1


def test_channel_order_is_no_close_call_on_grey_photos(tmp_path):
    data = write_patches(tmp_path / "data", count=200, colours=GREYS, noise=35, grey=True)

    evidence = audit(write_model(tmp_path / "m.onnx", colours=GREYS), data, gated=True)

    assert evidence.run.preprocess["name"] == "unit"


def test_a_model_that_takes_bytes_gets_them_whole(tmp_path, data):
    model = write_model(tmp_path / "m.onnx", recipe="raw", dtype="uint8")

    assert audit(model, data).run.preprocess["name"] == "raw"
    with pytest.raises(InputError, match="takes uint8"):
        audit(model, data, preprocess="unit")


def test_a_model_near_chance_is_an_error_unless_the_user_insists(tmp_path, data):
    model = write_model(tmp_path / "m.onnx", colours=np.ones((3, 3)))

    with pytest.raises(InputError, match=r"(?s)near chance.*class order.*recipe.*untrained"):
        audit(model, data)
    for insisting in ({"classes": NAMES, "preprocess": "unit"}, {"check_sanity": False}):
        assert any("near chance" in each for each in audit(model, data, **insisting).warnings)


def test_a_stated_recipe_at_chance_points_to_the_one_that_works(tmp_path, noisy):
    with pytest.raises(InputError, match="Try --preprocess caffe"):
        audit(write_model(tmp_path / "m.onnx", recipe="caffe"), noisy, preprocess="unit")


@pytest.mark.parametrize("order", [[1, 0, 2], [1, 2, 0]])
@pytest.mark.parametrize("stated", [{}, {"preprocess": "tf"}, {"classes": NAMES}], ids=str)
def test_a_wrong_class_order_stops_and_the_printed_one_works(tmp_path, stated, order):
    # Red and blue are equal, so that swapping channels cannot pass for swapping classes.
    colours = np.array([[200, 60, 200], [50, 70, 50], [70, 200, 70]], dtype=float)
    data = write_patches(tmp_path / "data", count=40, colours=colours)
    model = write_model(tmp_path / "m.onnx", colours=colours[order], recipe="tf")

    with pytest.raises(InputError, match="does not fit") as caught:
        audit(model, data, **stated)

    (classes,) = shlex.split(re.search("--classes (.*)", str(caught.value))[1])
    assert classes.split(",") == [NAMES[at] for at in order]
    assert accuracy(audit(model, data, classes=classes, preprocess="tf")) == 1


def test_a_large_job_is_checked_on_a_sample_first(tmp_path, data, monkeypatch):
    monkeypatch.setattr(opening, "_CHECK_FIRST_FROM", 50)
    model = write_model(tmp_path / "m.onnx", colours=COLOURS[::-1])

    with pytest.raises(InputError, match="green,blue,amber"):
        open_model_on_dataset(model, data, ModelOptions(preprocess="unit"))


@pytest.mark.parametrize("key", [str, int])
def test_folders_0_to_11_are_settled_by_the_evidence(tmp_path, key):
    names = sorted(map(str, range(12)), key=key)
    data = write_patches(tmp_path / "data", names, count=5, colours=TWELVE)

    evidence = audit(write_model(tmp_path / "m.onnx", colours=TWELVE), data, preprocess="unit")

    assert evidence.predictions.classes == tuple(names)
    assert accuracy(evidence) == 1
    assert f"2 {names[2]}, 3 {names[3]}" in evidence.notes[0]


@pytest.mark.parametrize("folder", ["absent", "empty"])
def test_a_class_without_images_shifts_nothing(tmp_path, folder):
    data, model = write_patches(tmp_path / "data"), write_model(tmp_path / "m.onnx")
    shutil.rmtree(data / "blue")
    if folder == "empty":
        (data / "blue").mkdir()
        assert accuracy(audit(model, data, preprocess="unit")) == 1
    else:
        with pytest.raises(InputError, match="scores 3 classes"):
            audit(model, data)

    predictions = audit(model, data, classes=NAMES, preprocess="unit").predictions

    assert set(predictions.y_true) == {0, 2}
    assert predictions.correct.all()


@pytest.mark.parametrize("shift", [0, 1])
def test_the_background_class_of_a_1001_way_model_is_recognised(tmp_path, shift):
    data = write_patches(tmp_path / "data", ["n01440764", "n02102040", "n03000684"])
    colours = np.full((1001, 3), -255.0)
    colours[np.array([0, 217, 491]) + shift] = COLOURS

    evidence = audit(write_model(tmp_path / "m.onnx", colours=colours), data, preprocess="unit")

    predictions = evidence.predictions
    assert predictions.classes[0 if shift else 1000] == "background"
    assert predictions.classes[predictions.y_true[0]] == "tench"
    assert predictions.correct.all()


def test_a_class_map_adds_up_the_outputs_of_a_label(tmp_path, data):
    merged = tmp_path / "merged"
    for name, label in zip(NAMES, ("warm", "cool", "cool"), strict=True):
        shutil.copytree(data / name, merged / label, dirs_exist_ok=True)
    (tmp_path / "map.csv").write_text("output,label\namber,warm\nblue,cool\ngreen,cool\n")
    model, stated = write_model(tmp_path / "m.onnx"), {"classes": NAMES, "preprocess": "unit"}

    fine = audit(model, data, **stated).predictions
    coarse = audit(model, merged, class_map=tmp_path / "map.csv", **stated).predictions

    assert coarse.classes == ("warm", "cool")
    assert coarse.probabilities[np.argsort(coarse.digests), 1] == pytest.approx(
        fine.probabilities[np.argsort(fine.digests), 1:].sum(axis=1)
    )


def test_flags_come_before_metadata(tmp_path, data):
    properties = {"task": "classify", "names": "{0: 'x', 1: 'y', 2: 'z'}"}
    model = write_model(tmp_path / "m.onnx", recipe="tf", properties=properties)

    run = audit(model, data, classes="amber,blue,green", preprocess="tf").run

    assert (run.class_source, run.preprocess_source) == (
        "given by --classes",
        "given by --preprocess",
    )


def test_a_zip_map_names_the_classes(tmp_path, data):
    model = write_model(tmp_path / "m.onnx", colours=COLOURS[::-1], **zip_map(NAMES[::-1]))

    evidence = audit(model, data, preprocess="unit")

    assert accuracy(evidence) == 1
    assert "keys" in evidence.run.class_source


def test_a_free_size_is_stated(tmp_path, data):
    model = write_model(tmp_path / "m.onnx", shape=["n", 3, "h", "w"])

    assert "224 x 224" in " ".join(audit(model, data, preprocess="unit").notes)


@pytest.mark.parametrize(
    ("name", "flags", "remedy"),
    [
        ("absent.onnx", [], "Give --model"),
        ("notes.onnx", [], "Export or download it again"),
        ("two.onnx", [], "Give --classes"),
        ("m.onnx", ["--classes", "a,b"], "Give --classes"),
        ("m.onnx", ["--output", "probs"], "Give --output"),
        ("m.onnx", ["--preprocess", "torch"], "Give --preprocess"),
        ("m.onnx", ["--ray", "nowhere"], "Give --ray"),
    ],
)
def test_the_command_exits_2_with_the_remedy(run, tmp_path, data, name, flags, remedy):
    write_model(tmp_path / "m.onnx")
    write_model(tmp_path / "two.onnx", colours=COLOURS[:2])
    (tmp_path / "notes.onnx").write_text("not a model")

    result = run(
        "audit", "--model", tmp_path / name, "--data", data, "--out", tmp_path / "out", *flags
    )

    assert result.exit_code == 2
    assert remedy in result.stderr
    assert not (tmp_path / "out").exists()
