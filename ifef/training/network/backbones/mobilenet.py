"""MobileNetV2 (Sandler et al., 2018), from Keras."""

import shutil
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

_FILE = "mobilenet_v2_weights_tf_dim_ordering_tf_kernels_1.0_224_no_top.h5"
URL = f"https://storage.googleapis.com/tensorflow/keras-applications/mobilenet_v2/{_FILE}"
"""What ``keras.applications.MobileNetV2`` fetches. It is kept in the same place, too."""

_NO_SHORTCUT = (1, 3, 6, 10, 13, 16)
CUTS = (
    "out_relu",
    *(f"block_{n}_{'project_BN' if n in _NO_SHORTCUT else 'add'}" for n in range(15, 0, -1)),
    "expanded_conv_project_BN",
    "Conv1_relu",
)
"""The final 1×1 convolution counts as part of the last block."""


def download() -> Path:
    """Return the ImageNet weights from Keras's cache, fetching them if need be."""
    import keras

    with redirect_stdout(sys.stderr):
        return Path(keras.utils.get_file(_FILE, URL, cache_subdir="models"))


def build(size: int, weights: Path) -> Any:
    """Return the network with the rescaling to ±1 that its weights expect."""
    import keras

    image = keras.Input((size, size, 3), name="image")
    scaled = keras.layers.Rescaling(2.0, offset=-1.0, name="rescale")(image)
    network = keras.applications.MobileNetV2(
        input_shape=(size, size, 3), input_tensor=scaled, include_top=False, weights=None
    )
    _load(network, weights)
    return network


def _load(network: Any, weights: Path) -> None:
    """Load either of Keras's HDF5 layouts. Keras would go by the file's name, which may be off."""
    import h5py

    with h5py.File(weights) as file:
        suffix = ".weights.h5" if "layers" in file else ".h5"
    with tempfile.TemporaryDirectory() as folder:
        network.load_weights(shutil.copyfile(weights, Path(folder, f"backbone{suffix}")))
