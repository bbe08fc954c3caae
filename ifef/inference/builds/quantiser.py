"""Writing chosen layers of a calibrated model in int8, as quantise and dequantise (QDQ) nodes."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, numpy_helper

from ifef.core.arrays import Floats
from ifef.core.errors import InputError
from ifef.core.progress import track
from ifef.inference.runtime.providers import open_session

Feed = Mapping[str, Any]

_WEIGHTED = ("Conv", "Gemm", "MatMul")
# Between two int8 layers these save a trip through float. Anywhere else they would only add error.
_FOLLOWERS = ("Add", "AveragePool", "Clip", "Concat", "GlobalAveragePool", "MaxPool", "Relu")

# TensorRT takes only signed, symmetric values, refuses int32 biases, and wants each weight as a
# float with its own pair of nodes. It fuses a layer with what follows, so outputs get no pair.
_TENSORRT_FORM = {
    "ActivationSymmetric": True,
    "WeightSymmetric": True,
    "QuantizeBias": False,
    "AddQDQPairToWeight": True,
    "DedicatedQDQPair": True,
    "OpTypesToExcludeOutputQuantization": list(_WEIGHTED),
}


class Quantiser:
    """Measures a folded model's activations once, and then writes any number of int8 forms."""

    def __init__(self, model: ModelProto, feeds: Sequence[Feed], *, for_tensorrt: bool) -> None:
        self._model = model
        self._for_tensorrt = for_tensorrt
        self._weights = {weight.name: weight for weight in model.graph.initializer}
        nodes = [node for node in model.graph.node if self._is_layer(node)]
        self.layers = [node.name for node in nodes]
        """The convolutions and dense layers, in the order in which they run."""
        if not nodes:
            raise InputError("it has no float32 convolution or dense layer")
        self._ranges: dict[str, tuple[float, float]] = {}
        self._means: dict[str, Floats] = {}
        self._calibrate(feeds, {node.input[0] for node in nodes if node.op_type == "Conv"})

    def write(self, layers: Collection[str], *, weight_bits: int = 8) -> ModelProto:
        """Return the model with these layers in int8, and a weight scale for each channel."""
        from onnxruntime.quantization import CalibrationMethod, QDQQuantizer, QuantType
        from onnxruntime.quantization.calibrate import TensorsData

        model = ModelProto()
        model.CopyFrom(self._model)
        for node in model.graph.node:
            if node.name in layers and node.op_type == "Conv":
                self._correct_bias(model, node, steps=127 if weight_bits == 8 else 64)
        ranges = {
            name: tuple(np.array(end, np.float32) for end in ends)
            for name, ends in self._ranges.items()
        }
        quantiser = QDQQuantizer(
            model,
            per_channel=True,
            reduce_range=weight_bits < 8,
            weight_qType=QuantType.QInt8,
            activation_qType=QuantType.QInt8 if self._for_tensorrt else QuantType.QUInt8,
            tensors_range=TensorsData(CalibrationMethod.MinMax, ranges),
            nodes_to_quantize=[node.name for node in self._with_followers(layers)],
            nodes_to_exclude=[],
            op_types_to_quantize=[*_WEIGHTED, *_FOLLOWERS],
            extra_options=dict(_TENSORRT_FORM) if self._for_tensorrt else {},
        )
        quantiser.quantize_model()
        quantiser.model.topological_sort()
        written: ModelProto = quantiser.model.model
        return written

    def _is_layer(self, node: NodeProto) -> bool:
        weight = self._weights.get(node.input[1]) if node.op_type in _WEIGHTED else None
        return weight is not None and weight.data_type == TensorProto.FLOAT

    def _with_followers(self, layers: Collection[str]) -> list[NodeProto]:
        chosen = []
        in_int8: set[str] = set()
        for node in self._model.graph.node:
            data = node.input[:1] if node.op_type == "Clip" else node.input
            follows = node.op_type in _FOLLOWERS and in_int8.issuperset(data)
            if node.name in layers or (follows and not self._for_tensorrt):
                chosen.append(node)
                in_int8.add(node.output[0])
        return chosen

    def _calibrate(self, feeds: Sequence[Feed], convolved: Collection[str]) -> None:
        """Record each tensor's extremes, and the channel means of what convolutions read."""
        nodes = self._with_followers(self.layers)
        tensors = {name for node in nodes for name in (node.input[0], node.output[0])}
        computed = sorted(tensors - set(feeds[0]) - set(self._weights))
        probe = ModelProto()
        probe.CopyFrom(self._model)
        hidden = set(computed) - {output.name for output in probe.graph.output}
        probe.graph.output.extend(ValueInfoProto(name=name) for name in sorted(hidden))
        session = open_session(probe.SerializeToString(), provider="cpu", configure=_no_spinning)
        with track("Calibrating", len(feeds)) as advance:
            for feed in feeds:
                values = {**feed, **dict(zip(computed, session.run(feed, computed), strict=True))}
                for name in tensors.intersection(values):
                    value = values[name]
                    low, high = float(value.min()), float(value.max())
                    if not np.isfinite([low, high]).all():
                        raise InputError(f"the tensor {name} is not finite on a calibration image")
                    known = self._ranges.get(name, (0.0, 0.0))
                    self._ranges[name] = min(known[0], low), max(known[1], high)
                    if name in convolved:
                        mean = value.reshape(*value.shape[:2], -1).mean(axis=2).mean(axis=0)
                        self._means[name] = self._means.get(name, 0) + mean / len(feeds)
                advance()

    def _correct_bias(self, model: ModelProto, conv: NodeProto, *, steps: int) -> None:
        """Subtract the mean shift that rounding a convolution's weights adds to each channel.

        This is the bias correction of Nagel et al. (2019), with measured input means. A filter of
        nine weights has too few rounding errors for them to cancel.
        """
        bias_name = conv.input[2] if len(conv.input) > 2 else ""
        if conv.input[0] not in self._means or (bias_name and bias_name not in self._weights):
            return
        weights = numpy_helper.to_array(self._weights[conv.input[1]]).astype(np.float64)
        weights = weights.reshape(*weights.shape[:2], -1)
        step = np.maximum(np.abs(weights).max(axis=(1, 2), keepdims=True), 1e-30) / steps
        error = (np.rint(weights / step) * step - weights).sum(axis=2)
        by_group = self._means[conv.input[0]].reshape(-1, error.shape[1])
        shift = (error * by_group.repeat(len(error) // len(by_group), axis=0)).sum(axis=1)
        bias = numpy_helper.to_array(self._weights[bias_name]) if bias_name else 0
        # Layers may share a bias, so each gets a new one.
        name = f"{conv.name}/corrected_bias"
        model.graph.initializer.append(numpy_helper.from_array((bias - shift).astype("f4"), name))
        conv.input[2:] = [name]


def _no_spinning(options: Any) -> None:
    """NumPy works between the runs, and ONNX Runtime's idle threads would spin on its cores."""
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
