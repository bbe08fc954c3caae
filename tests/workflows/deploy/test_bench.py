import json

import numpy as np
import onnx
import pytest
from PIL import Image

from ifef.inference.runtime.sessions import Session
from ifef.inference.timing.setups import STAGES
from ifef.workflows.deploy.bench import benchmark_model


@pytest.fixture
def bench(run, demo_model, tmp_path):
    return lambda *flags, model=demo_model: run(
        "bench", "--model", model, "--seconds", "0.01", "--out", tmp_path / "out", *flags
    )


@pytest.fixture
def fixed_batch(demo_model, tmp_path):
    model = onnx.load(demo_model)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = 3
    onnx.save(model, tmp_path / "fixed.onnx")
    return tmp_path / "fixed.onnx"


def test_every_set_up_and_stage_is_timed_stored_and_drawn(bench, tmp_path):
    result = bench("--batch-sizes", "4,1", "--threads", "1,2", "--json")

    report = json.loads(result.stdout)
    assert report == json.loads((tmp_path / "out/bench.json").read_text())
    pairs = [(setup["threads"], setup["batch_size"]) for setup in report["setups"]]
    assert pairs == [(1, 1), (1, 4), (2, 1), (2, 4)]
    for setup in report["setups"]:
        assert min(setup["load_ms"], setup["first_run_ms"]) > 0
        assert setup["engine_build_ms"] is None
        for timing in (setup[stage] for stage in STAGES):
            rate = 1000 * setup["batch_size"] / np.mean(timing["times_ms"])
            assert timing["throughput"]["value"] == pytest.approx(rate, rel=0.01)
    assert Image.open(tmp_path / "out/bench.png").format == "PNG"


def test_the_model_really_gets_the_batch_and_the_threads(demo_model, scenes, monkeypatch):
    seen, run = set(), Session.run

    def spy(session, feed, outputs=None):
        threads = session.native.get_session_options().intra_op_num_threads
        seen.add((threads, *(len(rows) for rows in feed.values())))
        return run(session, feed, outputs)

    monkeypatch.setattr(Session, "run", spy)

    result = benchmark_model(demo_model, data=scenes, batch_sizes=[5], threads=[3], seconds=0.01)

    # The model is first opened on one thread, and tried.
    assert {(threads, batch) for threads, batch in seen if threads != 1} == {(3, 5)}
    assert result.image_source == f"32 images of {scenes}"


def test_a_model_of_any_size_is_timed_at_the_size_that_its_exporter_gives(demo_model, tmp_path):
    model = onnx.load(demo_model)
    del model.metadata_props[:], model.graph.value_info[:]
    for axis, size in enumerate(model.graph.input[0].type.tensor_type.shape.dim):
        if size.dim_value > 3:
            size.dim_param = f"side{axis}"
    onnx.save(model, tmp_path / "model.onnx")
    (tmp_path / "preprocessor_config.json").write_text('{"size": {"height": 48, "width": 40}}')

    result = benchmark_model(tmp_path / "model.onnx", batch_sizes=[1], threads=[1], seconds=0.01)

    assert result.run.preprocess["size"] == [48, 40]


def test_a_fixed_batch_is_taken_as_it_is(bench, fixed_batch):
    result = bench("--threads", "1", model=fixed_batch)

    assert [line.split()[0] for line in result.stdout.splitlines() if "±" in line] == ["3"] * 3
    assert "takes exactly 3 images" in bench("--batch-sizes", "8", model=fixed_batch).stderr


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--batch-sizes", "0"], "from 1 to"),
        (["--batch-sizes", "1,x"], "not a valid integer"),
        (["--threads", "-2"], "from 1 to"),
        (["--seconds", "nan"], "above 0"),
        (["--data", "absent"], "absent"),
    ],
)
def test_bad_input_is_refused(bench, flags, words):
    result = bench(*flags)

    assert result.exit_code == 2
    assert words in result.stderr
