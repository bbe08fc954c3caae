import logging

import numpy as np
import onnx
import pytest
from onnx import TensorProto, numpy_helper
from onnx.reference import ReferenceEvaluator
from scipy.special import softmax

from ifef.core.errors import InputError
from ifef.inference.builds.converting import converting, to_fp16
from ifef.inference.builds.folding import fold
from ifef.inference.builds.int8 import MOST_DRIFT, to_int8
from ifef.inference.builds.quantiser import Quantiser
from ifef.inference.model.precision import stored_precision
from ifef.inference.runtime.providers import open_session
from tests.graphs import graph, node

FEEDS = [{"x": x} for x in np.random.default_rng(1).uniform(0, 1, (48, 1, 4, 6, 6)).astype("f")]


def network(*, outlier=1.0, opset=17):
    """Five convolutions and a dense layer. ``outlier`` swells one channel that nothing reads."""
    rng = np.random.default_rng(0)
    weights = {f"w{i}": rng.normal(0.1, 0.4, (8, 8 if i else 4, 1, 1)) for i in range(5)}
    weights |= {"dense": rng.normal(0, 1.5, (8, 3)), "shift": rng.normal(0, 0.2, 8)}
    weights |= {"one": np.ones(8), "zero": np.zeros(8)}
    weights["w2"][0], weights["w3"][:, 0] = outlier * np.abs(weights["w2"][0]), 0
    nodes, last = [], "x"
    for i in range(5):
        nodes += [
            node("Conv", [last, f"w{i}"], [f"c{i}"], name=f"conv{i}"),
            node("BatchNormalization", [f"c{i}", "one", "shift", "zero", "one"], [f"n{i}"]),
            node("Relu", [f"n{i}"], [last := f"r{i}"]),
        ]
    nodes += [
        node("GlobalAveragePool", [last], ["pooled"]),
        node("Flatten", ["pooled"], ["flat"]),
        node("MatMul", ["flat", "dense"], ["y"], name="head"),
    ]
    weights = {name: value.astype("f") for name, value in weights.items()}
    return graph(nodes, shape=["n", 4, 6, 6], outputs={"y": ["n", 3]}, weights=weights, opset=opset)


def score(session, feeds):
    return softmax(np.concatenate([session.run(feed)[0] for feed in feeds]), axis=1)


def outputs(model, feed):
    return open_session(model.SerializeToString(), provider="cpu").run(feed)[0]


@pytest.mark.parametrize("opset", [9, 17])
def test_folding_removes_the_normalisation_and_keeps_the_function(opset):
    folded = fold(network(opset=opset))

    onnx.checker.check_model(folded, full_check=True)
    assert "BatchNormalization" not in {each.op_type for each in folded.graph.node}
    assert [entry.domain for entry in folded.opset_import] == [""]
    (expected,) = ReferenceEvaluator(network()).run(None, FEEDS[0])
    assert outputs(folded, FEEDS[0]) == pytest.approx(expected, rel=1e-4)


def test_fp16_stores_halves_and_keeps_float_inputs_and_outputs():
    half = to_fp16(network())

    onnx.checker.check_model(half, full_check=True)
    assert {weight.data_type for weight in half.graph.initializer} == {TensorProto.FLOAT16}
    assert stored_precision(half.SerializeToString()) == "fp16"
    found = outputs(half, FEEDS[0])
    assert found.dtype == np.float32
    assert found == pytest.approx(outputs(network(), FEEDS[0]), rel=0.01, abs=0.01)


def test_a_constant_beyond_fp16_is_not_clamped():
    model = graph(
        [node("Mul", ["x", "w"], ["y"])],
        shape=[1],
        outputs={"y": [1]},
        weights={"w": np.float32([1e6])},
    )

    assert outputs(to_fp16(model), {"x": np.float32([0.01])}) == pytest.approx([1e4], rel=1e-3)


def test_a_tame_network_keeps_only_its_last_layer_in_float():
    model, made = to_int8(network(), FEEDS, score)

    onnx.checker.check_model(model, full_check=True)
    assert (made.layers, made.float_layers) == (6, ("head",))
    assert stored_precision(model.SerializeToString()) == "int8"
    weights = [w for w in model.graph.initializer if len(w.dims) == 4]
    assert [weight.data_type for weight in weights] == [TensorProto.INT8] * 5


def test_the_layers_around_an_outlier_are_found_and_left_in_float():
    _, made = to_int8(network(outlier=300), FEEDS, score)

    assert made.float_layers == ("conv2", "conv3", "head")
    assert made.drift <= MOST_DRIFT < made.drift_all_int8


def test_bias_correction_removes_the_mean_shift_of_rounded_weights():
    # Beside a weight of 1, each 0.003 rounds to 0, and the outputs lose 63 × 0.003 × the mean.
    weights = {"w": np.float32([1, *[0.003] * 63]).reshape(1, 64, 1, 1)}
    conv = graph([node("Conv", ["x", "w"], ["y"], name="c")], shape=[1, 64, 8, 8], weights=weights)
    feed = {"x": np.random.default_rng(0).uniform(0, 1, (1, 64, 8, 8)).astype("f")}

    built = Quantiser(fold(conv), [feed], for_tensorrt=True).write({"c"})

    assert abs(np.mean(outputs(built, feed) - outputs(conv, feed))) < 0.05 * (63 * 0.003 * 0.5)


def test_the_tensorrt_form_is_signed_and_symmetric_with_float_biases():
    model, made = to_int8(network(), FEEDS, score, for_tensorrt=True)

    onnx.checker.check_model(model, full_check=True)
    stored = {weight.name: numpy_helper.to_array(weight) for weight in model.graph.initializer}
    made_by = {each.output[0]: each for each in model.graph.node}
    pairs = [each for each in model.graph.node if each.op_type.endswith("uantizeLinear")]
    assert len(pairs) == 5 * 2 * 2
    for each in pairs:
        assert stored[each.input[2]].dtype == np.int8
        assert not stored[each.input[2]].any()
    for conv in (each for each in model.graph.node if each.op_type == "Conv"):
        for operand in conv.input[:2]:
            assert made_by[made_by[operand].input[0]].op_type == "QuantizeLinear"
        assert stored[conv.input[2]].dtype == np.float32
    assert made.drift <= MOST_DRIFT


def test_a_model_with_nothing_to_quantise_is_refused_and_logging_is_left_alone():
    root = logging.getLogger()
    before = list(root.handlers), list(root.filters)
    model = graph([node("Neg", ["x"], ["y"])], shape=["n", 4, 6, 6])

    with (
        pytest.raises(InputError, match=r"int8 build of m\.onnx: it has no float32 convolution"),
        converting("m.onnx", "int8"),
    ):
        to_int8(model, FEEDS, score)

    assert (root.handlers, root.filters) == before
