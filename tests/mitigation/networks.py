"""Tiny networks with random weights, each spelt as one exporter spells it."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

SIDE = 16


class Net:
    def __init__(self, opset, *, layout="nchw", batch="n", dtype=np.float32):
        self.opset, self.dtype, self.nodes, self.weights = opset, dtype, [], []
        self.rng = np.random.default_rng(0)
        self.shape = [batch, *((3, SIDE, SIDE) if layout == "nchw" else (SIDE, SIDE, 3))]

    def add(self, op, *inputs, **attributes):
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        self.nodes.append(helper.make_node(op, names, [f"{op}{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def constant(self, value):
        value = np.asarray(value)
        value = value.astype(self.dtype if value.dtype.kind == "f" else np.int64)
        self.weights.append(numpy_helper.from_array(value, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def random(self, *shape):
        return self.rng.normal(size=shape) / np.sqrt(np.prod(shape) / max(shape))

    def stages(self, x):
        for wide, narrow in ((8, 3), (16, 8), (24, 16)):
            x = self.add("Conv", x, self.random(wide, narrow, 2, 2), strides=(2, 2))
            x = self.add("Relu", x)
        return x

    def save(self, path, output, shape):
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(self.dtype))
        ports = [
            [helper.make_tensor_value_info(*x)]
            for x in (("image", kind, self.shape), (output, kind, shape))
        ]
        graph = helper.make_graph(self.nodes, "tiny", *ports, self.weights)
        opsets = [helper.make_opsetid("", self.opset)]
        onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
        return path


def torch_cnn(path, *, width=3, **options):
    net = Net(options.pop("opset", 17), **options)
    pooled = net.add("Flatten", net.add("GlobalAveragePool", net.stages("image")))
    logits = net.add("Gemm", pooled, net.random(width, 24), np.zeros(width), transB=1)
    return net.save(path, logits, [net.shape[0], width])


def keras_cnn(path):
    net = Net(13, layout="nhwc")
    maps = net.stages(net.add("Transpose", "image", perm=(0, 3, 1, 2)))
    pooled = net.add(
        "ReduceMean", net.add("Transpose", maps, perm=(0, 2, 3, 1)), axes=(1, 2), keepdims=0
    )
    logits = net.add("Add", net.add("MatMul", pooled, net.random(24, 3)), np.zeros(3))
    return net.save(path, net.add("Softmax", logits), ["n", 3])


def caffe_cnn(path):
    net = Net(7, batch=1)
    scores = net.add(
        "GlobalAveragePool", net.add("Conv", net.stages("image"), net.random(3, 24, 1, 1))
    )
    return net.save(path, scores, [1, 3, 1, 1])


def transformer(path, *, gemm=False, head=True):
    """With ``gemm``, the tokens are folded into the batch for each layer, as some exporters do."""
    net = Net(18)

    def dense(x, narrow, wide):
        if not gemm:
            return net.add("MatMul", x, net.random(narrow, wide) / 4)
        rows = net.add("Gemm", net.add("Reshape", x, [-1, narrow]), net.random(narrow, wide) / 4)
        return net.add("Reshape", rows, [-1, 16, wide])

    patches = net.add("Conv", "image", net.random(12, 3, 4, 4), strides=(4, 4))
    x = net.add("Transpose", net.add("Reshape", patches, [-1, 12, 16]), perm=(0, 2, 1))
    for _ in range(2):
        normal = net.add("LayerNormalization", x, np.ones(12))
        query, key, value = (dense(normal, 12, 12) for _ in range(3))
        scores = net.add("MatMul", query, net.add("Transpose", key, perm=(0, 2, 1)))
        x = net.add("Add", x, dense(net.add("MatMul", net.add("Softmax", scores), value), 12, 12))
        hidden = dense(net.add("LayerNormalization", x, np.ones(12)), 12, 40)
        x = net.add("Add", x, dense(net.add("Mul", hidden, net.add("Sigmoid", hidden)), 40, 12))
    if not head:
        return net.save(path, x, ["n", 16, 12])
    return net.save(
        path, net.add("Gemm", net.add("Gather", x, 0, axis=1), net.random(12, 3)), ["n", 3]
    )


def quantised(path, *, dynamic):
    from onnxruntime import quantization

    source = (transformer if dynamic else torch_cnn)(path.with_suffix(".fp32"))
    if dynamic:
        quantization.quantize_dynamic(source, path, op_types_to_quantize=["MatMul"])
        return path
    feeds = iter(np.random.default_rng(0).random((8, 1, 3, SIDE, SIDE), dtype=np.float32))

    class Reader(quantization.CalibrationDataReader):
        def get_next(self):
            return next(({"image": each} for each in feeds), None)

    quantization.quantize_static(source, path, Reader())
    return path


def no_layers(path):
    net = Net(13)
    return net.save(path, net.add("ReduceMean", "image", axes=(2, 3), keepdims=0), ["n", 3])
