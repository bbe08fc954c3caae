"""Every gradient rule against central differences of the runtime's own operator."""

import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst

from ifef.inference.gradients.reverse import differentiate
from ifef.inference.gradients.rules import RULES
from ifef.inference.gradients.tape import NoGradientError
from ifef.inference.gradients.tracing import trace
from ifef.inference.graphs.graph import Graph, Node
from ifef.inference.runtime.providers import open_session

X = "x"
STEP = 2**-9
shapes = npst.array_shapes(min_dims=1, max_dims=4, max_side=3)
CASES = {}
"""Each operator's strategy of (shape of x, inputs, attributes)."""


def cases(*ops):
    def register(function):
        CASES.update({op: st.composite(function)(op) for op in ops})

    return register


def spaced(shape, seed=0, *, offset=0.25):
    """Values that are at least 1/64 apart, and keep 1/256 away from any multiple of 1/64."""
    size = math.prod(shape)
    spacing = max(1, 512 // size) / 64
    values = np.random.default_rng(seed).permutation(size) - size // 2
    return (values * spacing + offset / 64).reshape(shape).astype(np.float32)


def normal(*shape):
    return np.asarray(np.random.default_rng(sum(shape)).normal(size=shape), np.float32)


def ints(values):
    return np.array(values, np.int64)


def one_node(op, inputs, attributes, *, opset=20):
    graph = Graph([], {}, (X,), ("y",), {"": opset})
    names = [each if isinstance(each, str) else graph.constant(each, each.dtype) for each in inputs]
    count = attributes.pop("outputs", 1)
    used = attributes.pop("used", 0)
    outputs = tuple("y" if at == used else f"unused{at}" for at in range(count))
    graph.nodes.append(Node(op, tuple(names), outputs, attributes))
    return graph


def assert_matches_differences(graph, x):
    tape = trace(graph, {X: x.shape}, ["y"])
    seed = normal(*tape.shape("y"))
    forward = open_session(graph.to_bytes({X: x.shape}, ["y"]), provider="cpu", threads=1)
    name = differentiate(tape, output="y", seed="seed", source=X)
    model = tape.graph.to_bytes({X: x.shape, "seed": seed.shape}, [name])
    (gradient,) = open_session(model, provider="cpu", threads=1).run({X: x, "seed": seed})

    def score(point):
        return forward.run({X: point})[0].astype(float)

    expected = np.empty(x.shape)
    for index in np.ndindex(x.shape):
        nudge = np.zeros_like(x)
        nudge[index] = STEP
        ahead, behind = (score(np.asarray(x + sign * nudge)) for sign in (1, -1))
        expected[index] = np.sum(seed * (ahead - behind)) / (2 * STEP)
    rounding = 2e-7 * np.abs(ahead).max() * np.sqrt(seed.size) / STEP
    assert gradient.shape == x.shape
    np.testing.assert_allclose(gradient, expected, rtol=2e-3, atol=2e-4 + rounding)


@cases(
    *("Identity", "Dropout", "Neg", "Abs", "Exp", "Erf", "Relu", "Sigmoid", "Tanh", "HardSwish"),
    *("Softplus", "Mish", "Sqrt", "Log", "Reciprocal"),
)
def _(draw, op):
    return draw(shapes), [X], {}


@cases("Cast", "CastLike")
def _(draw, op):
    return draw(shapes), *(([X], {"to": 1}) if op == "Cast" else ([X, X], {}))


@cases("LeakyRelu", "Elu", "HardSigmoid", "Gelu")
def _(draw, op):
    options = {"alpha": 0.5} if op != "Gelu" else {"approximate": "tanh"}
    if op == "HardSigmoid":
        options = {"alpha": 0.25, "beta": 0.25}
    return draw(shapes), [X], draw(st.sampled_from([{}, options])).copy()


@cases("Clip")
def _(draw, op):
    low, high = (
        draw(st.sampled_from(["", *map(np.float32, each)])) for each in ([0, -1], [2, 3e38])
    )
    return draw(shapes), [X, low, high], {}


@cases("PRelu")
def _(draw, op):
    shape = draw(shapes)
    return shape, [X, normal(*shape[-1:])], {}


@cases("Pow")
def _(draw, op):
    return draw(shapes), [X, draw(st.sampled_from([np.float32(0.5), np.float32(3), ints(2)]))], {}


@cases("Add", "Sub", "Mul", "Div", "Sum", "Max", "Min")
def _(draw, op):
    own, other = draw(npst.mutually_broadcastable_shapes(num_shapes=2, max_dims=4, max_side=3))[0]
    operand = draw(st.sampled_from([spaced(other, 1, offset=0.75), X]))
    return own, draw(st.permutations([X, operand])), {}


@cases("Where")
def _(draw, op):
    both = npst.mutually_broadcastable_shapes(num_shapes=3, max_dims=3, max_side=3)
    own, other, condition = draw(both)[0]
    return own, [normal(*condition) > 0, *draw(st.permutations([X, normal(*other)]))], {}


@cases("Softmax", "LogSoftmax", "Flatten")
def _(draw, op):
    shape = draw(shapes)
    return shape, [X], {"axis": draw(st.integers(-len(shape), len(shape) - 1))}


@cases("Reshape", "Squeeze", "Unsqueeze")
def _(draw, op):
    return (1, *draw(shapes)), [X, ints([-1] if op == "Reshape" else [0])], {}


@cases("Transpose")
def _(draw, op):
    shape = draw(shapes)
    order = draw(st.none() | st.permutations(range(len(shape))))
    return shape, [X], {"perm": order} if order else {}


@cases("Expand")
def _(draw, op):
    shape = draw(shapes)
    return shape, [X, ints(draw(npst.broadcastable_shapes(shape, min_dims=1, max_side=3)))], {}


@cases("Tile")
def _(draw, op):
    shape = draw(shapes)
    return shape, [X, ints([draw(st.integers(1, 2)) for _ in shape])], {}


@cases("Concat")
def _(draw, op):
    shape = draw(shapes)
    axis = draw(st.integers(-len(shape), len(shape) - 1))
    other = np.take(normal(*shape), [0, 0], axis)
    return shape, draw(st.permutations([X, X, other])), {"axis": axis}


@cases("Split")
def _(draw, op):
    attributes = {"axis": draw(st.sampled_from([1, -2])), "outputs": 3}
    return (2, 6, 2), [X, ints([1, 3, 2])], {**attributes, "used": draw(st.integers(0, 2))}


@cases("Slice")
def _(draw, op):
    axes = draw(st.lists(st.integers(0, 2), min_size=1, unique=True))
    steps = [draw(st.sampled_from([1, 1, 2, -1])) for _ in axes]
    ends = [
        [draw(st.sampled_from(each)) for each in ([0, 1, -3, -9], [-1, 3, 2**62])] for _ in axes
    ]
    starts, stops = zip(
        *(pair[:: np.sign(s)] for pair, s in zip(ends, steps, strict=True)), strict=True
    )
    axes = [axis - 3 * draw(st.booleans()) for axis in axes]
    return (4, 4, 5), [X, ints(starts), ints(stops), ints(axes), ints(steps)], {}


@cases("Pad")
def _(draw, op):
    mode = draw(st.sampled_from(["constant", "reflect", "edge"]))
    amounts = st.integers(-1 if mode == "constant" else 0, 2)
    pads = ints([draw(amounts) for _ in range(4)])
    inputs = [X, pads, np.float32(1.5), ints([-1, 1])]
    if draw(st.booleans()):
        inputs = [X, np.insert(pads, [0, 2], 0)]
    return (2, 3, 4), inputs, {"mode": mode}


@cases("Gather")
def _(draw, op):
    indices = draw(
        npst.arrays(
            np.int64, npst.array_shapes(min_dims=0, max_dims=2), elements=st.integers(-3, 2)
        )
    )
    return (3, 4, 3), [X, indices], {"axis": draw(st.integers(-3, 2))}


@cases("GatherElements", "GatherND")
def _(draw, op):
    return (3, 4), [X, draw(npst.arrays(np.int64, (3, 2), elements=st.integers(0, 2)))], {}


@cases("DepthToSpace", "SpaceToDepth")
def _(draw, op):
    mode = {"mode": draw(st.sampled_from(["DCR", "CRD"]))} if op == "DepthToSpace" else {}
    return (draw(st.integers(1, 2)), 8, 2, 4), [X], {"blocksize": 2, **mode}


@cases("Resize")
def _(draw, op):
    target = ["", ints([1, 2, draw(st.integers(2, 8)), draw(st.integers(2, 8))])]
    if draw(st.booleans()):
        target = [np.float32([1, 1, *(draw(st.sampled_from([0.6, 1, 1.7, 2])) for _ in "hw")])]
    mode = draw(st.sampled_from(["nearest", "linear", "cubic"]))
    grid = draw(st.sampled_from(["half_pixel", "asymmetric", "align_corners"]))
    return (1, 2, 4, 5), [X, "", *target], {"mode": mode, "coordinate_transformation_mode": grid}


@cases("MatMul")
def _(draw, op):
    operands = npst.mutually_broadcastable_shapes(
        signature=np.matmul.signature, max_side=3, max_dims=2
    )
    left, right = draw(operands)[0]
    if draw(st.booleans()):
        return left, [X, normal(*right)], {}
    return right, [normal(*left), X], {}


@cases("Gemm")
def _(draw, op):
    flip_a, flip_b, own = draw(st.booleans()), draw(st.booleans()), draw(st.integers(0, 2))
    sizes = [
        (2, 3)[:: 1 - 2 * flip_a],
        (3, 4)[:: 1 - 2 * flip_b],
        draw(st.sampled_from([(4,), (2, 1)])),
    ]
    inputs = [X if at == own else normal(*size) for at, size in enumerate(sizes)]
    return (
        sizes[own],
        inputs,
        {"transA": int(flip_a), "transB": int(flip_b), "alpha": 0.7, "beta": 1.5},
    )


@cases("Einsum")
def _(draw, op):
    equation = draw(
        st.sampled_from(["abc,cde->abde", "aecd,abcd->acbe", "...b,bc->...c", "ab->ba"])
    )
    sides = dict(zip("abcde", (2, 3, 2, 3, 2), strict=True))
    terms = equation.replace("...", "ae").split("->")[0].split(",")
    sizes = [tuple(sides[letter] for letter in term) for term in terms]
    own = draw(st.integers(0, len(terms) - 1))
    inputs = [X if at == own else normal(*size) for at, size in enumerate(sizes)]
    return sizes[own], inputs, {"equation": equation}


@cases("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL2", "ReduceSumSquare")
def _(draw, op):
    shape = draw(shapes)
    axes = draw(npst.valid_tuple_axes(len(shape)))
    return shape, [X, ints(axes)] if axes else [X], {"keepdims": draw(st.integers(0, 1))}


@cases("GlobalAveragePool", "GlobalMaxPool")
def _(draw, op):
    return draw(npst.array_shapes(min_dims=3, max_dims=4, max_side=3)), [X], {}


@cases("BatchNormalization", "InstanceNormalization")
def _(draw, op):
    shape = (2, 3, *draw(npst.array_shapes(max_dims=2, min_side=3, max_side=4)))
    statistics = [normal(3) / 2, np.exp(normal(3))] if op == "BatchNormalization" else []
    return shape, [X, normal(3), normal(3) + 1, *statistics], {"epsilon": 0.1}


@cases("LayerNormalization")
def _(draw, op):
    shape = (*draw(npst.array_shapes(max_dims=2, max_side=3)), 4)
    axis = draw(st.integers(-len(shape), len(shape) - 1))
    inputs = [X, normal(*shape[axis:]), normal(*shape[axis:]) + 1]
    return shape, inputs, {"axis": axis, "epsilon": 0.1}


@cases("Conv", "MaxPool", "AveragePool")
def _(draw, op):
    rank = draw(st.sampled_from([1, 2, 2, 2]))

    def each(low, high):
        return [draw(st.integers(low, high)) for _ in range(rank)]

    kernel, strides = each(1, 3), each(1, 3)
    strides = [strides[0]] * rank if draw(st.booleans()) else strides
    padding = draw(
        st.sampled_from(["NOTSET", "NOTSET", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"])
    )
    attributes = {"kernel_shape": kernel, "strides": strides, "auto_pad": padding}
    if padding == "NOTSET":
        attributes["dilations"] = each(1, 2)
        attributes["pads"] = [
            draw(st.integers(0, 3 if op == "Conv" else k - 1)) for k in kernel * 2
        ]
    elif padding != "VALID" and op != "Conv":
        assume(all(k >= s for k, s in zip(kernel, strides, strict=True)))
    if op == "Conv":
        groups, inner, outer = (draw(st.integers(1, most)) for most in (3, 2, 2))
        inputs = [X, normal(groups * outer, inner, *kernel), normal(groups * outer)]
        return (
            (draw(st.integers(1, 2)), groups * inner, *each(5, 7)),
            inputs,
            {**attributes, "group": groups},
        )
    if op == "AveragePool":
        attributes["count_include_pad"] = draw(st.integers(0, 1))
    attributes["ceil_mode"] = draw(st.integers(0, 1)) if padding == "NOTSET" else 0
    return (2, 2, *each(5, 7)), [X], attributes


def check_case(op, case):
    shape, inputs, attributes = case
    x = spaced(shape)
    if op in ("Sqrt", "Log", "Reciprocal", "Pow", "Div"):
        x = np.asarray(np.abs(x) + 0.5, np.float32)
    assert_matches_differences(one_node(op, inputs, dict(attributes)), np.asarray(x))


def test_every_rule_has_cases():
    assert set(CASES) == set(RULES)


WINDOWS = ("Conv", "MaxPool", "AveragePool")


@pytest.mark.parametrize("op", sorted(set(CASES) - set(WINDOWS)))
@settings(max_examples=15)
@given(data=st.data())
def test_a_rule_matches_finite_differences(op, data):
    check_case(op, data.draw(CASES[op]))


@pytest.mark.parametrize("op", WINDOWS)
@settings(max_examples=120)
@given(data=st.data())
def test_windows_match_over_strides_pads_groups_and_dilations(op, data):
    check_case(op, data.draw(CASES[op]))


@pytest.mark.parametrize("op", ["ReduceMean", "ReduceMax"])
def test_axes_may_be_an_attribute_as_before_opset_18(op):
    graph = one_node(op, [X], {"axes": [-1, 1], "keepdims": 0}, opset=17)

    assert_matches_differences(graph, spaced((2, 3, 4)))


@pytest.mark.parametrize(
    ("op", "inputs", "attributes", "named"),
    [
        ("Sin", [X], {}, "no gradient rule for Sin"),
        ("Conv", [X, X], {}, "Conv with a computed input 1"),
        ("Einsum", [X], {"equation": "abcc->abc"}, "abcc->abc"),
        ("Floor", [X], {}, "do not vary smoothly"),
    ],
)
def test_what_has_no_rule_is_refused_by_name(op, inputs, attributes, named):
    tape = trace(one_node(op, inputs, attributes), {X: (1, 1, 2, 2)}, ["y"])

    with pytest.raises(NoGradientError, match=named):
        differentiate(tape, output="y", seed="seed", source=X)


def test_the_manual_lists_exactly_the_operators_that_have_a_rule():
    page = (Path(__file__).parents[3] / "docs/explain.md").read_text(encoding="utf-8")
    table = page.partition("| Operators with a rule |\n|---|---|\n")[2].partition("\n\n")[0]

    listed = {op for line in table.splitlines() for op in line.split("|")[2].strip().split(", ")}

    assert listed == set(RULES)
