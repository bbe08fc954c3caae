"""Loading Keras, and choosing the device and the precision."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from ifef.core.errors import UnavailableError, require_extra
from ifef.core.progress import log

_EXTRA = ("tensorflow", "keras", "tf2onnx")


@dataclass(frozen=True)
class Device:
    """Where Keras trains."""

    name: str
    gpu: bool

    @property
    def precision(self) -> str:
        """The name of Keras's dtype policy."""
        return "mixed_float16" if self.gpu else "float32"


def check_extra() -> None:
    """Say at once if the train extra is missing. Loading it would take seconds."""
    for module in _EXTRA:
        if find_spec(module) is None:
            require_extra(module, extra="train", purpose="Training")


@cache
def find_device() -> Device:
    """Load the train extra, and return the GPU where there is one.

    Call it before importing any module that imports Keras, since TensorFlow reads its
    environment once.
    """
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    tf, keras, _ = (require_extra(name, extra="train", purpose="Training") for name in _EXTRA)
    if (backend := keras.backend.backend()) != "tensorflow":
        raise UnavailableError(
            f"Keras is set to run on {backend}, but the export to ONNX needs TensorFlow.",
            "Set KERAS_BACKEND=tensorflow.",
        )
    gpus = tf.config.get_visible_devices("GPU")
    if not gpus:
        if Path("/dev/nvidiactl").exists():
            log.warning(
                "This machine has an NVIDIA driver, but TensorFlow finds no GPU.\n"
                'To train on it, run pip install "tensorflow[and-cuda]".'
            )
        return Device("CPU", gpu=False)
    try:
        # Left alone, TensorFlow takes all the memory of every GPU, and training uses only one.
        tf.config.set_visible_devices(gpus[0], "GPU")
        tf.config.experimental.set_memory_growth(gpus[0], True)
    except (RuntimeError, ValueError):
        log.info("This program has set up TensorFlow's GPUs itself, so they stay as they are.")
    # cuDNN's fastest kernels add in any order, so one seed would give several models.
    tf.config.experimental.enable_op_determinism()
    name = tf.config.experimental.get_device_details(gpus[0]).get("device_name", "unnamed")
    return Device(f"GPU ({name})", gpu=True)


@contextmanager
def precision(policy: str) -> Iterator[None]:
    """Give the layers that are built inside the block this dtype policy."""
    import keras

    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)
