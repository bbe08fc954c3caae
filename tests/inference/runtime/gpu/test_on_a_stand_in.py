"""The GPU session's own logic, with real bindings and the CPU standing in for the device."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from filelock import FileLock, Timeout

from ifef.inference.runtime.gpu import options, sessions
from ifef.inference.runtime.sessions import RUNTIME_NAMES, load_native, session_options
from tests.graphs import graph, node
from tests.inference.runtime.gpu.stand_in import stand_in_for_a_gpu


@pytest.fixture
def open_gpu(monkeypatch):
    def on_the_cpu(provider, tensorrt):
        start.tensorrt = tensorrt
        return [RUNTIME_NAMES["cpu"]]

    def start(model, *, provider="cuda", batch_size=4, precision="fp32", shapes=None):
        source = model if isinstance(model, Path) else model.SerializeToString()
        return sessions.open_on_gpu(
            source,
            session_options(1),
            provider=provider,
            batch_size=batch_size,
            precision=precision,
            shapes=shapes or {},
            name="m",
        )

    stand_in_for_a_gpu(monkeypatch)
    monkeypatch.setattr(sessions, "provider_list", on_the_cpu)
    return start


def scaled(factor, shape=("n", 2), name="x"):
    weights = {"w": np.full(shape[-1] if isinstance(shape[-1], int) else 1, factor, "f")}
    return graph([node("Mul", [name, "w"], ["y"])], shape=shape, weights=weights, name=name)


@pytest.mark.parametrize("rows", [1, 3, 4, 5, 9])
def test_any_number_of_rows_runs_at_one_shape_and_comes_back_whole(open_gpu, rows):
    nodes = [
        node("Neg", ["x"], ["y"]),
        node("Shape", ["x"], ["shape"]),
        node("Cast", ["shape"], ["sizes"], to=onnx.TensorProto.FLOAT),
        node("Expand", ["sizes", "shape"], ["seen"]),
    ]
    session = open_gpu(graph(nodes, shape=["n", 2], outputs={"y": None, "seen": None}))
    x = np.arange(2.0 * rows, dtype="f").reshape(2, rows).T

    y, seen = session.run({"x": x})

    assert np.array_equal(y, -x)
    assert seen.tolist() == [[4, 2]] * rows


def test_an_output_that_mixes_the_rows_never_includes_the_padding(open_gpu):
    total = graph([node("ReduceSum", ["x"], ["y"], keepdims=0)], shape=["n", 2])

    assert open_gpu(total).run({"x": np.ones((3, 2), "f")})[0] == 6


def test_the_height_of_a_single_image_is_not_taken_for_a_batch(open_gpu):
    session = open_gpu(graph([node("Softmax", ["x"], ["y"], axis=0)], shape=["h", "w", 3]))

    assert session.run({"x": np.ones((5, 2, 3), "f")})[0] == pytest.approx(0.2)


def test_a_zipmap_comes_back_with_one_entry_a_row(open_gpu):
    zipped = node("ZipMap", ["x"], ["y"], domain="ai.onnx.ml", classlabels_int64s=[0, 1])
    model = graph([zipped], shape=["n", 2])
    model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 1))
    model.graph.output[0].ClearField("type")

    (rows,) = open_gpu(model).run({"x": np.arange(10, dtype="f").reshape(5, 2)})

    assert [row[1] for row in rows] == [1, 3, 5, 7, 9]


def test_threads_do_not_get_each_others_results(open_gpu):
    session = open_gpu(scaled(2))

    with ThreadPoolExecutor(4) as pool:
        sums = pool.map(lambda n: session.run({"x": np.full((3, 2), n, "f")})[0].sum(), range(99))

    assert list(sums) == [12 * n for n in range(99)]


def test_a_session_is_warmed_up_if_its_shape_is_known(open_gpu):
    open_size = scaled(2, ("n", "h", "w"))

    assert open_gpu(open_size).warm_up_s == 0
    assert open_gpu(open_size, shapes={"x": (5, 6)}).warm_up_s > 0


def test_the_model_alone_runs_on_bound_inputs(open_gpu, monkeypatch):
    session, results = open_gpu(scaled(2)), []
    run = session.native.run_with_iobinding
    monkeypatch.setattr(
        session.native,
        "run_with_iobinding",
        lambda binding: (run(binding), results.extend(binding.copy_outputs_to_cpu())),
    )

    with session.resident({"x": np.ones((4, 2), "f")}) as call:
        call()
        call()

    assert [result.sum() for result in results] == [16, 16]


def test_tensorrt_gets_all_three_bounds_of_its_profile(open_gpu):
    open_gpu(scaled(2, ("n", "h", "w")), provider="tensorrt", shapes={"x": (5, 6)})

    bounds = [open_gpu.tensorrt[f"trt_profile_{each}_shapes"] for each in ("min", "opt", "max")]
    assert bounds == ["x:1x5x6", "x:4x5x6", "x:4x5x6"]


@pytest.mark.parametrize("model", [scaled(2, name="input:0"), scaled(2, (8, 2))])
def test_a_name_with_a_colon_or_a_fixed_shape_gets_no_profile(open_gpu, model):
    open_gpu(model, provider="tensorrt")

    assert not [key for key in open_gpu.tensorrt if "profile" in key]


def test_a_graph_that_tensorrt_takes_in_parts_is_loaded_without_a_profile(open_gpu, monkeypatch):
    def load(model, options, providers):
        if "trt_profile_max_shapes" in getattr(open_gpu, "tensorrt", {}):
            raise RuntimeError("Following input(s) has no associated shape profiles provided: t")
        return load_native(model, options, providers)

    monkeypatch.setattr(sessions, "load_native", load)

    session = open_gpu(scaled(2), provider="tensorrt")

    assert not [key for key in session.options if "profile" in key]
    assert session.run({"x": np.ones((3, 2), "f")})[0].sum() == 12


def test_tensorrt_is_allowed_the_precision_that_the_file_holds(open_gpu):
    pair = [node("QuantizeLinear", ["x", "s"], ["q"]), node("DequantizeLinear", ["q", "s"], ["y"])]
    allowed = []
    for model in (scaled(2), graph(pair, shape=["n", 2], weights={"s": np.float32(0.1)})):
        chosen = open_gpu(model, provider="tensorrt").options
        allowed.append((chosen["trt_fp16_enable"], chosen["trt_int8_enable"], chosen["use_tf32"]))

    assert allowed == [("False", "False", "0"), ("True", "True", "0")]


def test_an_engine_is_reused_only_for_the_same_weights_precision_shape_and_gpu(
    open_gpu, tmp_path, monkeypatch
):
    def folders(factor=2, **settings):
        path = tmp_path / "model.onnx"
        (tmp_path / "w.bin").unlink(missing_ok=True)
        model = scaled(factor, ("n", 3, 20, 300))
        onnx.save(model, path, save_as_external_data=True, location="w.bin", size_threshold=0)
        open_gpu(path, provider="tensorrt", **settings)
        return [open_gpu.tensorrt[f"trt_{kind}_cache_path"] for kind in ("engine", "timing")]

    first, again = folders(), folders()
    others = [folders(factor=3), folders(precision="fp16"), folders(batch_size=1)]
    monkeypatch.setattr(options, "hardware", lambda: {"gpu": "another"})
    elsewhere = folders()

    assert first == again
    assert len({engine for engine, _ in (first, *others, elsewhere)}) == 5
    assert {timing for _, timing in others} == {first[1]} != {elsewhere[1]}
    assert all(Path(folder).is_dir() for folder in first)


def test_an_engine_that_was_cut_short_is_built_again_under_a_lock(open_gpu, monkeypatch):
    open_gpu(scaled(2), provider="tensorrt")
    folder = Path(open_gpu.tensorrt["trt_engine_cache_path"])
    (folder / "model.engine").write_bytes(b"half")
    del open_gpu.tensorrt

    def load(model, options, providers):
        if hasattr(open_gpu, "tensorrt"):
            with pytest.raises(Timeout):
                FileLock(folder.with_suffix(".lock")).acquire(blocking=False)
            if any(folder.iterdir()):
                raise RuntimeError("TensorRT EP could not deserialize engine from cache")
        return load_native(model, options, providers)

    monkeypatch.setattr(sessions, "load_native", load)

    assert open_gpu(scaled(2), provider="tensorrt").run({"x": np.ones((1, 2), "f")})[0].sum() == 4


def test_a_call_from_the_host_binds_nothing(open_gpu, monkeypatch):
    session = open_gpu(scaled(2))
    monkeypatch.setattr(session.native, "io_binding", None)

    assert session.run({"x": np.ones((4, 2), "f")})[0].sum() == 16


def test_a_users_tf32_switch_is_recorded(open_gpu, monkeypatch):
    monkeypatch.setenv("NVIDIA_TF32_OVERRIDE", "1")

    assert open_gpu(scaled(2)).options["NVIDIA_TF32_OVERRIDE"] == "1"
