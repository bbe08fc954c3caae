"""The table of backbones. It loads without Keras."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ifef.core.errors import InputError, unknown_name
from ifef.training.network.backbones import mobilenet, resnet
from ifef.training.settings import TrainSettings


@dataclass(frozen=True, kw_only=True)
class Backbone:
    """A pretrained network that maps RGB in 0-1 to a feature map."""

    build: Callable[[int, Path], Any]
    """From the image size and a weights file to a functional Keras model."""
    download: Callable[[], Path]
    cuts: tuple[str, ...]
    """``cuts[n]`` names the last frozen layer when the last ``n`` blocks are trained."""
    weights_kind: str
    """What ``--weights`` takes, as a phrase."""


BACKBONES = {
    "mobilenetv2": Backbone(
        build=mobilenet.build,
        download=mobilenet.download,
        cuts=mobilenet.CUTS,
        weights_kind="Keras's MobileNetV2 1.0 without its top, as an .h5 file",
    ),
    "resnet18": Backbone(
        build=resnet.build,
        download=resnet.download,
        cuts=resnet.CUTS,
        weights_kind=f"model.safetensors from {resnet.REPOSITORY}",
    ),
}


def find_backbone(settings: TrainSettings) -> Backbone:
    """Return the chosen backbone, having checked the choices that depend on it."""
    name = settings.backbone
    if name not in BACKBONES:
        raise unknown_name("backbone", name, BACKBONES)
    backbone = BACKBONES[name]
    blocks = len(backbone.cuts) - 1
    if not 0 <= (settings.fine_tune or 0) <= blocks:
        raise InputError(
            f"{name} has {blocks} blocks, so --fine-tune cannot be {settings.fine_tune}.",
            f"Choose from 0 to {blocks}.",
        )
    if settings.weights is not None and not Path(settings.weights).is_file():
        raise InputError(
            f"There is no weights file at {settings.weights}.",
            f"Give {backbone.weights_kind}, or leave --weights out to download it.",
        )
    return backbone
