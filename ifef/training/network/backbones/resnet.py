"""ResNet-18 (He et al., 2016) in Keras, with the weights that timm publishes for PyTorch."""

from pathlib import Path
from typing import Any

import numpy as np

from ifef.core.errors import require_extra

REPOSITORY = "timm/resnet18.a1_in1k"
_BLOCKS = [(stage, block) for stage in (1, 2, 3, 4) for block in (0, 1)]
CUTS = (*(f"layer{stage}_{block}_out" for stage, block in reversed(_BLOCKS)), "maxpool")

_MEAN, _DEVIATION = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def download() -> Path:
    """Return the ImageNet weights from Hugging Face's cache, fetching them if need be."""
    hub = require_extra("huggingface_hub", extra="train", purpose="Downloading ResNet-18")
    return Path(hub.hf_hub_download(REPOSITORY, "model.safetensors"))


def build(size: int, weights: Path) -> Any:
    """Return the network with the ImageNet normalisation that its weights expect."""
    import keras
    from keras import layers

    reader = require_extra("safetensors.numpy", extra="train", purpose="Reading ResNet-18")
    tensors = reader.load_file(weights)

    def convolve(x: Any, conv: str, norm: str, stride: int = 1) -> Any:
        kernel = tensors[f"{conv}.weight"].transpose(2, 3, 1, 0)
        side, filters = kernel.shape[0], kernel.shape[3]
        # At stride 2 Keras's "same" pads only below and to the right; PyTorch pads all round.
        if stride > 1 and side > 1:
            x = layers.ZeroPadding2D(side // 2)(x)
        padding = "same" if stride == 1 else "valid"
        convolution = layers.Conv2D(
            filters, side, stride, padding, use_bias=False, name=conv.replace(".", "_")
        )
        normalisation = layers.BatchNormalization(epsilon=1e-5, name=norm.replace(".", "_"))
        x = normalisation(convolution(x))
        convolution.set_weights([kernel])
        parts = ("weight", "bias", "running_mean", "running_var")
        normalisation.set_weights([tensors[f"{norm}.{part}"] for part in parts])
        return x

    if any(name.startswith("layer1.2") or ".conv3." in name for name in tensors):
        raise ValueError("it holds a deeper ResNet")
    image = keras.Input((size, size, 3), name="image")
    x = layers.Rescaling((1 / _DEVIATION).tolist(), (-_MEAN / _DEVIATION).tolist())(image)
    x = layers.ReLU()(convolve(x, "conv1", "bn1", stride=2))
    # After a ReLU nothing is below zero, so zeros pad as well as minus infinity would.
    x = layers.MaxPooling2D(3, 2, name="maxpool")(layers.ZeroPadding2D(1)(x))
    for stage, block in _BLOCKS:
        name = f"layer{stage}.{block}"
        stride = 2 if stage > 1 and block == 0 else 1
        y = layers.ReLU()(convolve(x, f"{name}.conv1", f"{name}.bn1", stride))
        y = convolve(y, f"{name}.conv2", f"{name}.bn2")
        if stride > 1:
            x = convolve(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        x = layers.ReLU(name=f"layer{stage}_{block}_out")(layers.Add()([x, y]))
    return keras.Model(image, x, name="resnet18")
