"""From Keras to ONNX, with tf2onnx."""

import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from onnx import ModelProto

IMAGE, SEAM, PROBABILITIES = "image", "activations", "probabilities"
"""The names of an exported model's input, of the tensor where trunk meets top, and its output."""

OPSET = 17


def set_policy(model: Any, policy: str) -> None:
    """Make every layer of a built model compute under a dtype policy. Weights stay float32."""
    for layer in model._flatten_layers():
        layer.dtype_policy = policy


def convert(
    model: Any, *, source: str, result: str, finish: Callable[[Any], Any] = lambda output: output
) -> "ModelProto":
    """Return ``finish(model(x))`` as a graph with a free batch size and these two names."""
    import tensorflow as tf
    import tf2onnx

    signature = [tf.TensorSpec((None, *model.input_shape[1:]), tf.float32, name=source)]
    function = tf.function(
        lambda x: {result: finish(model(x, training=False))},
        input_signature=signature,
        autograph=False,
    )
    logging.getLogger("tf2onnx").setLevel(logging.ERROR)
    proto: ModelProto = tf2onnx.convert.from_function(function, signature, opset=OPSET)[0]
    for value in (*proto.graph.input, *proto.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    return proto
