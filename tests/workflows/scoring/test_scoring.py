"""From files to Evidence: every image is accounted for, and the cache never changes a result."""

import mmap
import shutil
import subprocess
import sys
import tempfile
import tracemalloc

import numpy as np
import onnx
import psutil
import pytest
from onnx.helper import make_node
from PIL import Image

from ifef.core.errors import InputError, UnavailableError
from ifef.core.evidence.predictions import NO_PREDICTION
from ifef.core.storage import matrices
from ifef.core.storage.digests import digest
from ifef.data.attributes.measure import AttributeSettings
from ifef.inference.model.metadata import ModelMetadata, stamp
from ifef.inference.runners.classifier import Classifier
from ifef.inference.scoring import pipeline, preparing
from ifef.workflows.scoring import collect_evidence, open_model_on_dataset
from tests.colour_models import COLOURS, TWELVE, expected, write_model, write_patches
from tests.model_options import model_options


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("IFEF_CACHE_DIR", str(tmp_path / "cache"))
    return write_patches(tmp_path / "data")


@pytest.fixture
def model(tmp_path):
    return write_model(tmp_path / "m.onnx")


@pytest.fixture
def inferred(monkeypatch):
    """Returns how many images have gone through a model since it was last called."""
    sizes, score = [], Classifier.outputs
    monkeypatch.setattr(
        Classifier, "outputs", lambda self, x: sizes.append(len(x)) or score(self, x)
    )

    def count():
        total = sum(sizes)
        sizes.clear()
        return total

    return count


def audit(model, data, by=("lighting",), **options):
    subject = open_model_on_dataset(model, data, model_options(**{"preprocess": "unit", **options}))
    return collect_evidence(subject, by=by)


def assert_true_to_the_files(predictions, data, colours=COLOURS):
    images = [np.asarray(Image.open(data / file)) for file in predictions.files]
    assert predictions.probabilities == pytest.approx(expected(images, colours), abs=1e-4)
    assert predictions.scores["brightness"].tolist() == [image.max() for image in images]
    assert predictions.digests.tolist() == [
        digest((data / f).read_bytes()) for f in predictions.files
    ]
    assert [predictions.classes[code] for code in predictions.y_true] == [
        file.split("/")[0] for file in predictions.files
    ]


@pytest.mark.parametrize("cores", [1, 7])
@pytest.mark.parametrize("batch", ["n", 1, 32])
def test_each_row_belongs_to_its_file(tmp_path, data, monkeypatch, cores, batch):
    monkeypatch.setattr(pipeline, "available_cores", lambda: cores)

    predictions = audit(
        write_model(tmp_path / "m.onnx", shape=[batch, 3, 16, 16]), data
    ).predictions

    assert len(predictions) == 60
    assert_true_to_the_files(predictions, data)


@pytest.fixture
def in_processes(monkeypatch):
    """Makes the machine look large enough for decoding processes. Returns a way to list them."""
    monkeypatch.setattr(pipeline, "available_cores", lambda: 2)
    monkeypatch.setattr(pipeline, "_MOST_THREADS_ALONE", 1)
    monkeypatch.setattr(pipeline, "_FEWEST_FOR_PROCESSES", 1)
    monkeypatch.setattr(preparing, "decode_photo", None)
    before = set(psutil.Process().children())
    return lambda: set(psutil.Process().children()) - before


def test_decoding_processes_give_the_same_rows_and_use_the_cache(
    model, data, inferred, in_processes
):
    (data / "blue/0020.png").write_bytes(b"")

    for images in (59, 0):
        evidence = audit(model, data)
        assert inferred() == images
        assert [each.file for each in evidence.skipped] == ["blue/0020.png"]
        assert_true_to_the_files(evidence.predictions, data)
    assert not in_processes()


def test_a_decoding_process_that_dies_stops_the_audit(model, data, in_processes, monkeypatch):
    score = Classifier.outputs

    def kill_and_score(*given):
        for process in in_processes():
            process.kill()
        return score(*given)

    monkeypatch.setattr(Classifier, "outputs", kill_and_score)

    with pytest.raises(UnavailableError, match="decoding process failed"):
        audit(model, data)
    assert not in_processes()


def test_unreadable_files_are_listed_with_their_class(model, data):
    (data / "blue/0020.png").write_bytes((data / "blue/0020.png").read_bytes()[:50])
    (data / "green/0059.png").write_bytes(b"")

    evidence = audit(model, data, preprocess=None)

    assert [(each.file, each.class_) for each in evidence.skipped] == [
        ("blue/0020.png", "blue"),
        ("green/0059.png", "green"),
    ]
    assert len(evidence.predictions) == 58
    assert_true_to_the_files(audit(model, data).predictions, data)


def test_a_dataset_with_no_readable_image_is_an_error(model, data):
    for file in data.rglob("*.png"):
        file.write_text("version https://git-lfs.github.com/spec/v1")

    with pytest.raises(InputError, match=r"No image .* could be read.*git lfs pull"):
        audit(model, data, preprocess=None)


def test_scores_that_are_not_finite_count_as_errors(tmp_path, data):
    # The root of (red - 0.6) is NaN for all but the amber patches.
    tail = [
        make_node("Gather", ["features", "red"], ["r"], axis=1),
        make_node("Sub", ["r", "cut"], ["d"]),
        make_node("Sqrt", ["d"], ["root"]),
        make_node("Add", ["logits", "root"], ["scores"]),
    ]
    constants = {"red": np.array([0]), "cut": np.float32([0.6])}

    evidence = audit(write_model(tmp_path / "m.onnx", tail=tail, constants=constants), data)

    assert evidence.predictions.y_pred.tolist() == [0] * 20 + [NO_PREDICTION] * 40
    assert "not finite for 40 of 60 images" in " ".join(evidence.warnings)


def test_duplicates_and_small_photos_are_reported(model, data):
    shutil.copy(data / "amber/0000.png", data / "blue/copy.png")

    warnings = " ".join(audit(model, data).warnings)

    assert "blue/copy.png" in warnings
    assert "Enlarged" in warnings


@pytest.mark.parametrize(("pattern", "left_out"), [("*/00?0.png", 6), ("*/*.png", 0)])
def test_training_images_are_left_out_where_others_remain(model, data, pattern, left_out):
    learned = sorted(data.glob(pattern))
    proto = onnx.load(model)
    stamp(proto, ModelMetadata(training_digests=tuple(digest(f.read_bytes()) for f in learned)))
    onnx.save(proto, model)

    evidence = audit(model, data)

    assert [data / each.file for each in evidence.left_out] == learned[:left_out]
    assert (len(evidence.predictions), evidence.skipped) == (60 - left_out, ())
    assert "was trained on" in evidence.warnings[0]
    assert_true_to_the_files(evidence.predictions, data)


@pytest.mark.parametrize(("name", "remedy"), [("lightning", "'lighting'"), ("truncation", "xmin")])
def test_attributes_are_checked_before_inference(model, data, inferred, name, remedy):
    with pytest.raises(InputError, match=remedy):
        audit(model, data, by=[name])
    assert inferred() == 0


def test_metadata_columns_join_the_measured_ones(model, data):
    rows = [f"{file.relative_to(data)},{file.parent.name}" for file in data.glob("*/*.png")]
    (data / "metadata.csv").write_text("\n".join(["file_name,Site", *rows]))
    (data / "amber/0003.png").write_bytes(b"")

    sites = audit(model, data, by=["site"]).predictions.attribute("site").values()

    assert sites.tolist() == ["amber"] * 19 + ["blue"] * 20 + ["green"] * 20
    with pytest.raises(InputError, match="already has the column Site"):
        audit(model, data, attribute_settings=AttributeSettings(functions={"Site": np.mean}))


def test_embeddings_are_kept_and_cached(model, data, inferred):
    assert audit(model, data).predictions.embeddings is None
    for _ in range(2):
        inferred()
        predictions = audit(model, data, embeddings=True).predictions
        colours = [np.asarray(Image.open(data / file))[0, 0] / 255 for file in predictions.files]
        assert predictions.embeddings == pytest.approx(np.array(colours), abs=1e-5)
    assert inferred() == 1, "only the trial that measures the features' width"


def test_a_repeated_audit_neither_decodes_nor_infers(model, data, inferred, monkeypatch):
    first = audit(model, data, preprocess=None).predictions
    assert inferred() > 60
    monkeypatch.setattr(preparing, "decode_photo", None)

    again = audit(model, data, preprocess=None).predictions

    assert inferred() == 0
    assert np.array_equal(again.probabilities, first.probabilities)
    np.testing.assert_equal(again.scores, first.scores)


@pytest.mark.parametrize(("limit", "warned"), [(15_000, True), (30_000, False)])
def test_a_cache_too_small_for_the_run_is_pointed_out(
    model, data, monkeypatch, caplog, limit, warned
):
    monkeypatch.setattr("ifef.core.storage.cache._limit", lambda: limit)

    assert_true_to_the_files(audit(model, data).predictions, data)

    assert ("IFEF_CACHE_MB" in caplog.text) == warned


def test_a_changed_image_is_never_served_stale(model, data, inferred):
    audit(model, data)
    inferred()
    Image.new("RGB", (16, 16), (1, 2, 3)).save(data / "amber/0000.png")
    (data / "blue/0020.png").rename(data / "green/moved.png")

    assert_true_to_the_files(audit(model, data).predictions, data)
    assert inferred() == 1


def test_changed_external_weights_are_never_served_stale(tmp_path, data):
    names = {"classes": ["amber", "blue", "green", *"defghijkl"]}
    for colours in (TWELVE, TWELVE[::-1]):
        (tmp_path / "w.bin").unlink(missing_ok=True)
        model = write_model(tmp_path / "m.onnx", colours=colours, external="w.bin")
        predictions = audit(model, data, check_sanity=False, **names).predictions
        assert_true_to_the_files(predictions, data, colours)


@pytest.mark.parametrize("change", [{"preprocess": "tf"}, {"fast_decode": True}, {"cache": False}])
def test_another_setting_runs_the_model_again(model, data, inferred, change):
    audit(model, data)
    inferred()

    audit(model, data, **change)

    assert inferred() == 60


def test_changed_boxes_thresholds_and_functions_take_effect_with_a_warm_cache(
    model, data, inferred
):
    def scores(xmax, **settings):
        rows = [f"{file.relative_to(data)},0,0,{xmax},1" for file in data.glob("*/*.png")]
        (data / "metadata.csv").write_text("\n".join(["file_name,xmin,ymin,xmax,ymax", *rows]))
        return audit(model, data, attribute_settings=AttributeSettings(**settings)).predictions

    assert set(scores(1, functions={"own": lambda image: 1}).scores["sides_at_border"]) == {4}
    inferred()
    assert set(scores(1, functions={"own": lambda image: 2}).scores["own"]) == {2}
    assert set(scores(0.5).scores["sides_at_border"]) == {3}
    assert set(scores(1, low_light_below=255).attribute("lighting").values()) == {"low"}
    assert inferred() == 0


def test_a_killed_run_resumes_where_it_stopped(model, data, inferred):
    script = """
import itertools, os, sys
from ifef.inference.scoring import pipeline
from ifef.inference.scoring import preparing
from ifef.workflows.scoring import *
pipeline.available_cores = lambda: 1
calls, decode = itertools.count(), preparing.decode_photo
preparing.decode_photo = lambda *a, **k: decode(*a, **k) if next(calls) < 40 else os._exit(9)
collect_evidence(open_model_on_dataset(*sys.argv[1:], ModelOptions(preprocess="unit")))
"""
    assert subprocess.run([sys.executable, "-c", script, model, data], check=False).returncode == 9

    assert_true_to_the_files(audit(model, data).predictions, data)
    assert inferred() == 60 - 30


def test_fast_decoding_keeps_the_result_and_the_photos_true_size(tmp_path, model, data):
    Image.new("RGB", (2400, 1800), (200, 130, 40)).save(data / "amber/0.jpg")

    exact, fast = (audit(model, data, fast_decode=flag).predictions for flag in (False, True))

    assert fast.probabilities == pytest.approx(exact.probabilities, abs=0.01)
    assert fast.scores["resolution"][0] == exact.scores["resolution"][0] == 1800


def test_large_photos_bring_a_hint_at_fast_decoding_only_where_it_would_help(model, data, caplog):
    def hinted(**options):
        caplog.clear()
        with caplog.at_level("INFO", logger="ifef"):
            audit(model, data, **options)
        return "--fast-decode" in caplog.text

    assert not hinted()
    for file in data.glob("*/*.png"):
        image = Image.open(file)
        file.unlink()
        if file.stem.endswith("0"):
            image.resize((1600, 1500)).save(file.with_suffix(".jpg"))

    assert [hinted(fast_decode=True), hinted(), hinted()] == [False, True, False]


def test_large_results_lie_on_disk_and_are_the_same(model, data, monkeypatch):
    (data / "blue/0020.png").write_bytes(b"")
    held = audit(model, data, embeddings=True).predictions
    monkeypatch.setattr(matrices, "_MOST_BYTES_IN_MEMORY", 100)
    monkeypatch.setattr("ifef.inference.runners.classifier._VALUES_AT_ONCE", 50)

    spilt = audit(model, data, embeddings=True).predictions

    assert isinstance(spilt.probabilities.base, mmap.mmap)
    assert isinstance(spilt.embeddings.base, mmap.mmap)
    assert_true_to_the_files(spilt, data)
    assert np.array_equal(spilt.embeddings, held.embeddings)
    assert np.array_equal(spilt.y_pred, held.y_pred)


def test_a_disk_too_small_for_the_results_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))

    with pytest.raises(UnavailableError, match=r"(?s)4\.0 GB of scores in .*gone.*TMPDIR"):
        matrices.new_matrix(1_000_000, 1000)


def test_memory_does_not_grow_with_the_pixels_read(model, data, monkeypatch):
    monkeypatch.setattr(pipeline, "available_cores", lambda: 2)
    for number in range(40):
        Image.new("RGB", (1000, 1000), (200, 130, number)).save(data / f"amber/big{number}.jpg")

    tracemalloc.start()
    audit(model, data)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert peak < 40 * 3e6 / 4


@pytest.mark.parametrize(
    ("flags", "int8", "noted"),
    [
        ("avx2", True, True),
        ("avx2 avx_vnni", True, False),
        ("asimd", True, False),
        ("avx2", False, False),
        (None, True, True),
    ],
)
def test_an_int8_model_on_a_processor_without_vnni_is_noted(
    tmp_path, data, monkeypatch, flags, int8, noted
):
    monkeypatch.setattr("ifef.inference.model.precision.hardware", lambda: {"cpu_flags": flags})
    monkeypatch.setattr("platform.machine", lambda: "aarch64" if flags == "asimd" else "x86_64")
    rounding = [
        make_node("DynamicQuantizeLinear", ["logits"], ["bytes", "step", "zero"]),
        make_node("DequantizeLinear", ["bytes", "step", "zero"], ["scores"]),
    ]
    model = write_model(tmp_path / "m.onnx", tail=rounding if int8 else ["Identity"])

    assert ("VNNI" in " ".join(audit(model, data).notes)) == noted
