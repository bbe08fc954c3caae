"""Running the frozen part of the backbone."""

import threading
from functools import cached_property
from importlib.metadata import version
from typing import Any

import numpy as np

from ifef.core.arrays import Floats, Pixels
from ifef.core.storage.cache import Cache, cache_key
from ifef.core.storage.digests import source_digest
from ifef.inference.runtime.providers import open_session
from ifef.training.data.images import RECIPE
from ifef.training.network.backbones.pretrained import Cut, Pretrained
from ifef.training.network.convert import IMAGE, SEAM, convert, set_policy
from ifef.training.network.device import Device, precision


class Trunk:
    """From images to activations.

    On a CPU it runs in ONNX Runtime, which is about twice as fast as Keras there. On a GPU it
    runs in Keras, since TensorFlow and ONNX Runtime need different releases of CUDA.
    """

    def __init__(self, backbone: Pretrained, cut: Cut, device: Device, cache: Cache) -> None:
        self.backbone, self.cut, self.device, self.cache = backbone, cut, device, cache
        self.key = f"{backbone.key(cut)}-{device.precision}-{source_digest()}"
        # Feature maps are up to a hundred times as large as their average.
        self.dtype = np.dtype(np.float32 if cut.pooled else np.float16)
        # One thread a call is fastest on batches that fit in the processor's cache.
        self.batch_size = 64 if device.gpu else 2
        self._lock = threading.Lock()

    @property
    def exact(self) -> bool:
        """Whether stored activations are those that an exported model computes."""
        return self.cut.pooled and not self.device.gpu

    @cached_property
    def model(self) -> Any:
        """The trunk as a Keras model."""
        with precision("float32"):
            return self.backbone.trunk(self.cut)

    @cached_property
    def onnx(self) -> bytes:
        """The trunk as an ONNX model, converted once and then kept with the activations."""
        key = cache_key("trunk", self.key, version("tf2onnx"))
        graph = self.cache.get([key]).get(key)
        if graph is None:
            graph = convert(self.model, source=IMAGE, result=SEAM).SerializeToString()
            self.cache.put({key: graph})
        return graph

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one image's activations."""
        return tuple(self.model.output_shape[1:])

    def prepare(self) -> None:
        """Build all that ``run`` needs, before threads race to do so."""
        self.run(np.zeros((1, *self.model.input_shape[1:]), np.uint8))

    def run(self, images: Pixels) -> Floats:
        """Return the activations of (n, size, size, 3) images. Any thread may call it."""
        tensor = RECIPE.normalise(images)
        if self.device.gpu:
            with self._lock:
                return np.asarray(self._mixed.predict_on_batch(tensor), dtype=self.dtype)
        return np.asarray(self._session.run({IMAGE: tensor})[0], dtype=self.dtype)

    @cached_property
    def _session(self) -> Any:
        return open_session(self.onnx, provider="cpu", threads=1, name="the frozen backbone")

    @cached_property
    def _mixed(self) -> Any:
        import keras

        copy = keras.models.clone_model(self.model)
        copy.set_weights(self.model.get_weights())
        # The layers that pool and normalise the backbone's maps stay in float32.
        backbone = {layer.name for layer in self.backbone.network.layers}
        for layer in copy.layers:
            if layer.name in backbone:
                set_policy(layer, self.device.precision)
        copy.jit_compile = False
        return copy
