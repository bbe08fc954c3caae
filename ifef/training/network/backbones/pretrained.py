"""A backbone with its weights, cut in two: a trunk that stays frozen, and a tail that trains."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from ifef.core.errors import IfefError, InputError, UnavailableError
from ifef.training.network.backbones.catalogue import find_backbone
from ifef.training.network.device import precision
from ifef.training.settings import TrainSettings


@dataclass(frozen=True)
class Cut:
    """Where the frozen trunk ends."""

    fine_tune: int = 0
    """The number of blocks that lie after it."""
    pooling: Callable[[Any], Any] | None = None
    """From the Keras backbone to a (batch, D) tensor, in place of the last map's average."""

    @property
    def pooled(self) -> bool:
        """Whether the trunk ends in one vector an image. With blocks after it, it ends in a map."""
        return not self.fine_tune


class Pretrained:
    """The chosen backbone and its weights. Keras must have been loaded by ``find_device``."""

    def __init__(self, settings: TrainSettings) -> None:
        self.name, self.size = settings.backbone, settings.image_size
        self._backbone = find_backbone(settings)
        self._weights = self._download() if settings.weights is None else Path(settings.weights)
        try:
            self.sha256 = hashlib.sha256(self._weights.read_bytes()).hexdigest()
        except OSError as error:
            raise self._refusal(error.strerror) from error

    def key(self, cut: Cut) -> str:
        """Return a name that changes whenever the trunk's outputs would."""
        end = "pooled" if cut.pooled else f"cut{cut.fine_tune}"
        end = cut.pooling.__qualname__ if cut.pooling else end
        return f"{self.name}-{self.size}-{end}-{self.sha256[:16]}"

    @cached_property
    def network(self) -> Any:
        """The whole backbone, frozen, in float32."""
        try:
            with precision("float32"):
                network = self._backbone.build(self.size, self._weights)
        except IfefError:
            raise
        except Exception as error:
            # h5py, safetensors and Keras each have their own errors for a file of another kind.
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
            raise self._refusal(cause.strip().partition("\n")[0][:200].rstrip(".")) from error
        network.trainable = False
        return network

    def trunk(self, cut: Cut) -> Any:
        """Return the frozen Keras model from images in 0-1 to activations."""
        import keras

        end = self._end(cut)
        if cut.pooling:
            end = cut.pooling(self.network)
        elif cut.pooled:
            end = keras.layers.GlobalAveragePooling2D(name="pool", dtype="float32")(end)
        return keras.Model(self.network.inputs[0], end, name="trunk")

    def tail(self, cut: Cut, activations: Any) -> Any:
        """Apply a fresh, trainable copy of the blocks after the cut to a Keras tensor.

        Batch normalisation stays frozen: its statistics would drift in a run this short.
        """
        import keras

        if not cut.fine_tune:
            return activations
        blocks = keras.Model(self._end(cut), self.network.outputs[0], name="tail")
        copy = keras.models.clone_model(blocks, clone_function=_unfrozen)
        copy.set_weights(blocks.get_weights())
        return copy(activations)

    def _end(self, cut: Cut) -> Any:
        return self.network.get_layer(self._backbone.cuts[cut.fine_tune]).output

    def _download(self) -> Path:
        try:
            return self._backbone.download()
        except IfefError:
            raise
        except Exception as error:
            # Keras raises a bare Exception for a failed download.
            cause = str(error).strip().partition("\n")[0]
            raise UnavailableError(
                f"The ImageNet weights of {self.name} could not be downloaded ({cause}), and "
                "random weights would give a useless model.",
                f"Connect to a network, or pass --weights with {self._backbone.weights_kind}.",
            ) from error

    def _refusal(self, cause: str | None) -> InputError:
        return InputError(
            f"{self._weights} cannot be read as weights of {self.name}: {cause}.",
            f"Give {self._backbone.weights_kind}.",
        )


def _unfrozen(layer: Any) -> Any:
    """Return a new layer like this one, under the current dtype policy."""
    import keras

    trainable = not isinstance(layer, keras.layers.BatchNormalization)
    return type(layer).from_config({**layer.get_config(), "dtype": None, "trainable": trainable})
