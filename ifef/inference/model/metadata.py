"""ifef's own entry in a model's metadata, which lets an audit run with no flags."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from ifef.core.errors import InputError
from ifef.core.storage.records import check_format, from_plain, to_plain
from ifef.data.images.presets import PRESETS, named_recipes
from ifef.data.images.recipes import Recipe

if TYPE_CHECKING:
    from onnx import ModelProto

KEY = "ifef"

_REMEDY = f"Export the model again, or remove its {KEY!r} metadata entry."


@dataclass(frozen=True, kw_only=True)
class ModelMetadata:
    """What a model says about itself."""

    classes: tuple[str, ...] = ()
    """The names of the outputs, in order. One sigmoid output has two."""
    recipe: Recipe | None = None
    method: str | None = None
    seed: int | None = None
    versions: Mapping[str, str] = field(default_factory=dict)
    training_digests: tuple[int, ...] = ()
    """``core.digests.digest`` of each image file that the model learned from."""
    details: Mapping[str, Any] = field(default_factory=dict)
    """Anything else worth keeping, as JSON-ready values. Audits do not read it."""


@dataclass(frozen=True)
class _Stored:
    format: int = 1
    classes: tuple[str, ...] = ()
    preprocess: dict[str, Any] | str | None = None
    method: str | None = None
    seed: int | None = None
    versions: dict[str, str] = field(default_factory=dict)
    training_digests: str = ""
    """Base64 of sorted, big-endian 64-bit numbers: half the size of a JSON list."""
    details: dict[str, Any] = field(default_factory=dict)


def stamp(proto: "ModelProto", metadata: ModelMetadata) -> None:
    """Write the metadata into a model, in place of any that it had."""
    digests = np.array(sorted(set(map(int, metadata.training_digests))), dtype=">u8")
    stored = _Stored(
        classes=metadata.classes,
        preprocess=None if metadata.recipe is None else metadata.recipe.to_plain(),
        method=metadata.method,
        seed=metadata.seed,
        versions=dict(metadata.versions),
        training_digests=base64.b64encode(digests.tobytes()).decode(),
        details=dict(metadata.details),
    )
    entry = next((entry for entry in proto.metadata_props if entry.key == KEY), None)
    if entry is None:
        entry = proto.metadata_props.add(key=KEY)
    entry.value = json.dumps(to_plain(stored))


def parse_metadata(text: str, *, model: object) -> ModelMetadata:
    """Read the value that ``stamp`` wrote. ``model`` names the file in errors."""
    source = f"The {KEY!r} metadata of {model}"
    try:
        plain = json.loads(text)
    except ValueError as error:
        raise InputError(f"{source} is not valid JSON ({error}).", _REMEDY) from error
    check_format(plain, newest=1, source=source, remedy=_REMEDY)
    stored = from_plain(_Stored, plain, source=source, remedy=_REMEDY)
    try:
        digests = np.frombuffer(base64.b64decode(stored.training_digests, validate=True), ">u8")
    except ValueError as error:
        raise InputError(f"{source} has damaged training_digests.", _REMEDY) from error
    return ModelMetadata(
        classes=stored.classes,
        recipe=_recipe(stored.preprocess, source),
        method=stored.method,
        seed=stored.seed,
        versions=stored.versions,
        training_digests=tuple(digests.tolist()),
        details=stored.details,
    )


def _recipe(stored: dict[str, Any] | str | None, source: str) -> Recipe | None:
    if stored is None:
        return None
    if isinstance(stored, dict):
        return Recipe.from_plain(stored, source=source)
    if stored not in named_recipes():
        raise InputError(
            f"{source} names the recipe {stored!r}.", f"Choose from: {', '.join(PRESETS)}."
        )
    return named_recipes()[stored]
