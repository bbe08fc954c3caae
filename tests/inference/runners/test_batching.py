"""The batched route gives the results of one image at a time on the CPU, or is not taken."""

import threading
import time

import numpy as np
import onnx
import psutil
import pytest
from onnx import helper, numpy_helper
from onnxruntime.quantization import quantize_dynamic

from ifef.core.errors import InputError
from ifef.core.evidence.options import RunOptions
from ifef.data.datasets import open_dataset
from ifef.data.images.presets import PRESETS
from ifef.inference.graphs.batch_input import PIXELS
from ifef.inference.machine import find_gpu, runtime_builds
from ifef.inference.model.file import load_model
from ifef.inference.runners.classifier import open_classifier
from ifef.inference.runtime import sessions
from ifef.inference.scoring import pipeline
from ifef.inference.scoring.decoders import Decoders
from tests.inference.runtime.gpu.stand_in import stand_in_for_a_gpu

HAS_GPU = "onnxruntime-gpu" in runtime_builds() and find_gpu() is not None
# Every second image is dark, so that a scale taken from the whole batch errs by lighting.
IMAGES = np.random.default_rng(1).integers(256, size=(37, 16, 16, 3), dtype="u1")
IMAGES[::2] //= 5


@pytest.fixture(
    params=[
        "stand-in",
        pytest.param(
            "gpu", marks=[pytest.mark.gpu, pytest.mark.skipif(not HAS_GPU, reason="needs a GPU")]
        ),
    ]
)
def device(request, monkeypatch):
    if request.param == "stand-in":
        stand_in_for_a_gpu(monkeypatch)


def network(path, *, batch="n", layout="NCHW", by_max=False, flat=None, dtype="float32"):
    """A convolution and a dense layer, with the faults that exporters and authors put in."""
    rng, node = np.random.default_rng(0), helper.make_node
    weights = {
        "kernel": rng.normal(size=(8, 3, 3, 3)).astype("f") / 5,
        "dense": rng.normal(size=(8, 4)).astype("f"),
        "flat": np.array(flat or [0, -1]),
    }
    nodes = [node("Cast", ["image"], ["x"], to=onnx.TensorProto.FLOAT)]
    nodes += [node("Transpose", ["x"], ["t"], perm=[0, 3, 1, 2] if layout == "NHWC" else range(4))]
    nodes += [node("ReduceMax", ["t"], ["top"]), node("Div", ["t", "top"], ["scaled"])] * by_max
    nodes += [
        node("Conv", ["scaled" if by_max else "t", "kernel"], ["maps"]),
        node("Relu", ["maps"], ["active"]),
        node("GlobalAveragePool", ["active"], ["pooled"]),
        node("Reshape", ["pooled", "flat"], ["features"]),
        node("MatMul", ["features", "dense"], ["logits"]),
    ]
    shape = [batch, 3, 16, 16] if layout == "NCHW" else [batch, 16, 16, 3]
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        nodes,
        "network",
        [helper.make_tensor_value_info("image", element, shape)],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, [batch, 4])],
        [numpy_helper.from_array(value, name) for name, value in weights.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=7)
    onnx.save(model, path)
    return path


def opened(path, provider="cuda", **options):
    return open_classifier(load_model(path), provider=provider, **options)


def alone(path, **options):
    one = opened(path, "cpu", batch_size=1, **options)
    return np.concatenate([one.score(image[None]) for image in IMAGES])


@pytest.mark.parametrize("recipe", ["unit", "imagenet", "caffe"])
@pytest.mark.parametrize(
    "form",
    [{}, {"layout": "NHWC"}, {"dtype": "float16"}, {"batch": 8}, {"batch": 1, "flat": [1, 8]}],
    ids=str,
)
def test_bytes_are_sent_and_normalised_in_the_graph(device, tmp_path, form, recipe):
    path = network(tmp_path / "m.onnx", **form)

    classifier = opened(path, recipe=PRESETS[recipe])

    assert classifier.batches.takes_pixels
    assert classifier.scored_together == (8 if form.get("batch") == 8 else 32)
    assert classifier.score(IMAGES) == pytest.approx(alone(path, recipe=PRESETS[recipe]), abs=1e-4)


def test_a_batch_that_is_only_declared_free_is_freed(device, tmp_path):
    path = network(tmp_path / "m.onnx", flat=[1, -1])

    classifier = opened(path)

    assert classifier.scored_together == 32
    assert classifier.score(IMAGES) == pytest.approx(alone(path), abs=1e-5)


@pytest.mark.parametrize("batch", ["n", 1, 4])
def test_a_scale_taken_from_the_whole_batch_gets_one_image_at_a_time(device, tmp_path, batch):
    path = network(tmp_path / "m.onnx", by_max=True, batch=batch)

    classifier = opened(path)

    assert "depend on the others" in classifier.notes[0]
    single = network(tmp_path / "single.onnx", by_max=True, batch=1)
    assert classifier.score(IMAGES) == pytest.approx(alone(single), abs=1e-5)


def test_an_int8_model_runs_on_the_cpu_unless_cuda_is_demanded(device, tmp_path):
    quantize_dynamic(network(tmp_path / "m.onnx"), path := tmp_path / "int8.onnx")

    demanded = opened(path)

    assert opened(path, "auto").provider == "cpu"
    assert opened(tmp_path / "m.onnx", "auto").provider == "cuda"
    assert "8 bits" in demanded.notes[0]
    assert demanded.score(IMAGES) == pytest.approx(alone(path), abs=1e-3)


def test_the_batch_is_halved_until_it_fits(tmp_path, monkeypatch, caplog):
    stand_in_for_a_gpu(monkeypatch)
    run = sessions.Session.run

    def cramped(session, feed, outputs=None):
        with sessions.explained("cannot run it", provider="cuda"):
            if len(feed.get(PIXELS, ())) > 10:
                raise RuntimeError("Available memory of 9 is smaller than requested bytes of 11")
        return run(session, feed, outputs)

    monkeypatch.setattr(sessions.Session, "run", cramped)
    classifier = opened(path := network(tmp_path / "m.onnx"))

    assert classifier.scored_together == 8
    assert "batch size is now 8" in caplog.text
    assert classifier.score(IMAGES) == pytest.approx(alone(path), abs=1e-5)


@pytest.mark.parametrize("size", [0, -1, 5000])
def test_a_batch_size_out_of_range_is_refused(tmp_path, size):
    with pytest.raises(InputError, match="--batch-size must be from 1"):
        opened(network(tmp_path / "m.onnx"), "cpu", batch_size=size)


@pytest.mark.parametrize("processes", [False, True])
def test_a_slow_device_gets_two_runs_at_most_and_never_a_buffer_that_is_being_filled(
    tmp_path, scenes, monkeypatch, processes
):
    stand_in_for_a_gpu(monkeypatch)
    path, dataset = network(tmp_path / "m.onnx"), open_dataset(scenes)
    (expected,) = pipeline.score_dataset([opened(path, "cpu")], dataset, RunOptions()).outputs
    classifier, run, running, most = opened(path, batch_size=8), sessions.Session.run, set(), []

    def slow(session, feed, outputs=None):
        running.add(threading.get_ident())
        most.append(len(running))
        time.sleep(0.01)
        running.remove(threading.get_ident())
        return run(session, feed, outputs)

    monkeypatch.setattr(sessions.Session, "run", slow)
    monkeypatch.setattr(pipeline, "_CHUNK", 8)
    before, decoders = set(psutil.Process().children()), Decoders()
    line, rows, started = pipeline.Pipeline([classifier], dataset), np.arange(len(dataset)), []

    for _ in range(2):
        parts = line.stream(
            rows, **({"threads": 1, "decoders": decoders} if processes else {"threads": 6})
        )
        (found,) = pipeline.gather(parts, len(rows), lambda _: None).outputs
        assert found["probabilities"] == pytest.approx(expected["probabilities"], abs=1e-5)
        started.append(set(psutil.Process().children()) - before)
    decoders.close()

    assert max(most) <= 2
    assert started[0] == started[1]
    assert len(started[0]) == processes
