"""Whole networks in PyTorch's style, in half precision and quantised, and the safety check."""

import logging

import numpy as np
import onnx
import pytest

from ifef.data.datasets import open_dataset
from ifef.data.images.presets import PRESETS
from ifef.inference.gradients.checking import check_gradient
from ifef.inference.gradients.rules import RULES
from ifef.inference.gradients.tape import NoGradientError
from ifef.inference.gradients.tracing import modern_graph
from ifef.inference.graphs.float_graph import float_graph
from ifef.inference.graphs.graph import Graph
from ifef.inference.runtime.providers import open_session
from tests.inference.gradients.graphs import CLASSES, SIDE, backward_of, relative_error, resnet, vit

X = np.random.default_rng(0).normal(size=(1, 3, SIDE, SIDE)).astype(np.float32)
SEED = np.eye(CLASSES, dtype=np.float32)[[2]]


def run(proto, x):
    return open_session(proto.SerializeToString(), provider="cpu", threads=1).run({"image": x})[0]


@pytest.mark.parametrize(
    ("network", "opset"), [(resnet, 11), (resnet, 17), (vit, 13), (vit, 17), (vit, 20)]
)
def test_pytorch_style_networks_match_finite_differences_at_every_pixel(network, opset):
    proto, step = network(opset), 1e-3
    nudges = step * np.eye(X.size, dtype=np.float32).reshape(-1, *X.shape[1:])
    expected = (run(proto, X + nudges) - run(proto, X - nudges))[:, 2] / (2 * step)

    gradient, logits = backward_of(proto, X.shape)(X, SEED)

    assert relative_error(gradient.ravel(), expected) < 1e-2
    np.testing.assert_allclose(logits, run(proto, X), atol=1e-4)


def test_each_image_of_a_batch_gets_its_own_gradient():
    proto, batch = vit(), np.concatenate([X, -X, X])
    seeds = np.eye(CLASSES, dtype=np.float32)[:3]
    alone = backward_of(proto, X.shape)

    together = backward_of(proto, batch.shape)(batch, seeds)[0]

    for image, seed, gradient in zip(batch, seeds, together, strict=True):
        assert relative_error(gradient, alone(image[None], seed)[0][0]) < 1e-4


@pytest.mark.filterwarnings("ignore")
def test_half_precision_gives_the_gradient_of_the_original():
    from onnxruntime.transformers.float16 import convert_float_to_float16

    half = convert_float_to_float16(vit(), keep_io_types=False)
    assert half.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.FLOAT16

    gradient = backward_of(half, X.shape)(X, SEED)[0]

    assert relative_error(gradient, backward_of(vit(), X.shape)(X, SEED)[0]) < 1e-2


def quantised(proto, folder, form):
    from onnxruntime import quantization

    class Images(quantization.CalibrationDataReader):
        batches = iter([{"image": X}, {"image": -X}, {"image": X[..., ::-1].copy()}])

        def get_next(self):
            return next(self.batches, None)

    source, target = folder / "float.onnx", folder / "int8.onnx"
    onnx.save(proto, source)
    if form == "dynamic":
        quantization.quantize_dynamic(source, target, weight_type=quantization.QuantType.QUInt8)
    else:
        quantization.quantize_static(
            source,
            target,
            Images(),
            quant_format=quantization.QuantFormat.from_string(form),
            per_channel=True,
            reduce_range=True,
            activation_type=quantization.QuantType.QUInt8,
        )
    return onnx.load(target)


@pytest.mark.parametrize("form", ["QDQ", "QOperator", "dynamic"])
@pytest.mark.parametrize("network", [resnet, vit])
def test_a_quantised_model_gives_nearly_the_gradient_of_the_original(
    network, form, tmp_path, caplog
):
    caplog.set_level(logging.ERROR)
    proto = quantised(network(), tmp_path, form)
    assert any("Quantize" in node.op_type for node in proto.graph.node)
    assert not any("Q" in node.op for node in float_graph(Graph.of(proto)).nodes)
    backward = backward_of(proto, X.shape)

    gradient, logits = backward(X, SEED)

    backward.check(X, SEED)
    assert relative_error(logits, run(proto, X)) < 0.1
    assert relative_error(gradient, backward_of(network(), X.shape)(X, SEED)[0]) < 0.35


def test_the_float_form_of_a_real_int8_model_predicts_as_exact_integer_sums_do(real_data):
    """Without VNNI the runtime's usual kernels saturate, and change a fifth of these classes."""

    def exact_sums(options):
        options.add_session_config_entry("session.x64quantprecision", "1")

    path, recipe = real_data / "models/shufflenet-v2-12-int8.onnx", PRESETS["imagenet"]
    graph, photos = modern_graph(onnx.load(path)), open_dataset(real_data / "imagenette")
    views = [recipe.resize(photos.image(row), (224, 224)) for row in range(0, len(photos), 10)]
    feeds = [{"input": recipe.normalise(view).transpose(2, 0, 1)[None]} for view in views]
    sessions = (
        open_session(path, provider="cpu", configure=exact_sums),
        open_session(graph.to_bytes({"input": (1, 3, 224, 224)}, graph.outputs), provider="cpu"),
    )

    exact, floats = (np.array([each.run(feed)[0].argmax() for feed in feeds]) for each in sessions)

    assert np.mean(exact == floats) >= 0.9


@pytest.mark.parametrize("op", ["Relu", "MaxPool", "Add"])
def test_the_check_catches_a_wrong_rule(op, monkeypatch):
    right, covered = RULES[op]
    wrong = {
        "Relu": lambda tape, node, grad, position: grad,
        "MaxPool": lambda tape, *rest: tape.mul(right(tape, *rest), 1.1),
        "Add": lambda tape, node, grad, position: tape.mul(grad, float(position)),
    }
    monkeypatch.setitem(RULES, op, (wrong[op], covered))

    with pytest.raises(NoGradientError, match="away from finite differences"):
        backward_of(resnet(), X.shape).check(X, SEED)


def test_the_check_catches_a_lost_part_that_leaves_the_slope_along_the_gradient_right():
    x, truth = np.random.default_rng(1).normal(size=(2, 400)).astype(np.float32)
    check_gradient(lambda point: float(point @ truth), x, truth)

    with pytest.raises(NoGradientError):
        check_gradient(lambda point: float(point @ truth), x, truth * (np.arange(400) < 200))


@pytest.mark.parametrize(("value", "named"), [(0, "zero"), (np.nan, "not finite")])
def test_a_gradient_that_says_nothing_is_refused(value, named):
    with pytest.raises(NoGradientError, match=named):
        check_gradient(lambda point: 0.0, X, np.full(X.shape, value))
