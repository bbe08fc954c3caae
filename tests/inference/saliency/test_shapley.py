"""SHAP values against the shap library and against enumeration, and the search for the head."""

import math
from itertools import product

import numpy as np
import pytest

from ifef.core.errors import InputError
from ifef.inference.graphs.features import (
    FEATURES,
    expose_features,
    find_head,
    head_of,
    pool_features,
)
from ifef.inference.graphs.float_graph import float_graph
from ifef.inference.graphs.graph import Graph
from ifef.inference.runtime.providers import open_session
from ifef.inference.saliency.shapley import SampledHead, linear_shap
from tests.inference.gradients.graphs import CLASSES, Builder, resnet, vit
from tests.inference.gradients.test_networks import quantised

IMAGES = np.random.default_rng(0).normal(size=(30, 3, 16, 16)).astype(np.float32)
ONE_HOT = np.eye(CLASSES, dtype=np.float32)


def logits_and_features(proto, head):
    session = open_session(expose_features(proto, head).SerializeToString(), provider="cpu")
    return session.run({"image": IMAGES}, ["logits", FEATURES])


def with_head(finish):
    """A small trunk of five channels, and whatever ``finish`` makes of it."""
    import onnx

    net = Builder(17)
    trunk = net.op("Relu", net.conv("image", 3, 5, 8, stride=8, pad=0), output="trunk")
    net.op("Identity", finish(net, trunk), output="logits")
    return onnx.load_from_string(net.graph.to_bytes({"image": (None, 3, 16, 16)}, ["logits"]))


def pooled(net, x):
    return net.op("Flatten", net.op("GlobalAveragePool", x))


def scaled_head(net, x):
    statistics = [net.weight(CLASSES, spread=0.2, mean=mean) for mean in (1, 0, 0, 1)]
    x = net.op("BatchNormalization", net.linear(pooled(net, x), 5, CLASSES), *statistics)
    return net.op("Sub", net.op("Div", x, net.number(0.5)), net.weight(CLASSES, spread=1))


LINEAR = {
    "Gemm": resnet,
    "token": vit,
    "bare MatMul": lambda: with_head(
        lambda net, x: net.op("MatMul", pooled(net, x), net.weight(5, CLASSES, spread=1))
    ),
    "scaled": lambda: with_head(scaled_head),
    "convolution, then average": lambda: with_head(
        lambda net, x: pooled(net, net.conv(x, 5, CLASSES, 1))
    ),
}


@pytest.mark.parametrize("name", LINEAR)
def test_linear_values_equal_the_shap_librarys_and_add_up_to_the_logit(name):
    import shap

    proto = LINEAR[name]()
    head = find_head(proto)
    logits, features = logits_and_features(proto, head)
    features, classes = pool_features(features), np.arange(len(IMAGES)) % CLASSES
    rows = np.arange(len(IMAGES))

    values = linear_shap(head, features, ONE_HOT[classes])

    oracle = shap.LinearExplainer((head.weights.T, head.bias), features)
    np.testing.assert_allclose(values, oracle.shap_values(features)[rows, :, classes], atol=1e-5)
    total = values.sum(axis=1) + oracle.expected_value[classes]
    np.testing.assert_allclose(total, logits[rows, classes], atol=1e-4)


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_a_quantised_head_is_found_with_its_real_features(form, tmp_path):
    proto = quantised(resnet(), tmp_path, form)
    head = find_head(proto)

    session = open_session(expose_features(proto, head).SerializeToString(), provider="cpu")
    logits, features = session.run({"image": IMAGES[:1]})

    np.testing.assert_allclose(features @ head.weights + head.bias, logits, atol=0.05)


def exact_shapley(game, count):
    coalitions = np.array(list(product((0, 1), repeat=count)), float)
    worth = dict(zip(map(tuple, coalitions), game(coalitions), strict=True))
    values = np.zeros(count)
    for members, feature in product(worth, range(count)):
        if not members[feature]:
            joined = (*members[:feature], 1, *members[feature + 1 :])
            weight = 1 / (count * math.comb(count - 1, int(sum(members))))
            values[feature] += weight * (worth[joined] - worth[members])
    return values


NOT_LINEAR = {
    "two layers": lambda net, x: net.linear(
        net.op("Tanh", net.linear(pooled(net, x), 5, 6)), 6, CLASSES
    ),
    "SqueezeNet": lambda net, x: pooled(net, net.op("Relu", net.conv(x, 5, CLASSES, 1))),
}


@pytest.mark.parametrize("name", NOT_LINEAR)
def test_sampled_values_add_up_to_the_logit_and_centre_on_the_exact_ones(name):
    proto = with_head(NOT_LINEAR[name])
    head = find_head(proto, feature_tensor="trunk")
    logits, features = logits_and_features(proto, head)
    means, graph = pool_features(features).mean(axis=0), float_graph(Graph.of(proto))
    alone = open_session(graph.to_bytes({"trunk": (None, 5, 2, 2)}, ["logits"]), provider="cpu")

    label = logits[0].argmax()

    def game(present):
        mixed = np.where(present[..., None, None] > 0, features[0], means[:, None, None])
        return alone.run({"trunk": mixed})[0][:, label]

    sampled = SampledHead.open(graph, head, features[0].shape, batch=None)
    draws = np.array(
        [sampled.explain(features[0], means, ONE_HOT[label], seed) for seed in range(20)]
    )

    assert head.weights is None
    np.testing.assert_allclose(
        draws.sum(axis=1), logits[0, label] - game(np.zeros((1, 5)))[0], atol=1e-5
    )
    exact = exact_shapley(game, 5)
    assert np.linalg.norm(draws.mean(axis=0) - exact) < 0.1 * np.linalg.norm(exact)


def test_a_feature_tensor_that_does_not_exist_gets_the_likely_ones():
    with pytest.raises(InputError, match=r"no tensor 'trunc'.*Did you mean 'trunk'"):
        find_head(with_head(NOT_LINEAR["two layers"]), feature_tensor="trunc")


def test_a_tensor_that_a_connection_skips_is_refused():
    graph = float_graph(Graph.of(resnet()))
    inner = next(node.output for node in graph.nodes if node.op == "BatchNormalization")

    with pytest.raises(InputError, match="no connection skips"):
        SampledHead.open(graph, head_of(graph, "logits", inner), (8, 4, 4), batch=None)
