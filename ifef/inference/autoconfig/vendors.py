"""Class names and recipes, from a model's metadata or from the files that its exporter left."""

import ast
import json
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ifef.core.errors import InputError
from ifef.data.classes.lists import read_classes
from ifef.data.images.recipes import Recipe
from ifef.data.text import parse_json, read_text
from ifef.inference.autoconfig.class_order import Names
from ifef.inference.model.file import Model

_PILLOW_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")
"""In the order of the numbers that ``resample`` holds."""
_PIXEL_RANGES = {
    "nominalrange_0_255": (1.0, 0.0),
    "nominalrange_16_235": (219 / 255, -16.0),
    "normalized_0_1": (1 / 255, 0.0),
    "normalized_1_1": (2 / 255, 1.0),
}
"""ONNX's names for a scale and a mean."""


def declared_names(model: Model) -> Names | None:
    """Return the class names that come with a model, if any do."""
    if model.metadata is not None and model.metadata.classes:
        return Names(model.metadata.classes, "read from the model's metadata")
    if "names" in model.properties:
        with _reading(f"The 'names' metadata of {model.path}", "--classes"):
            names = _in_order(ast.literal_eval(model.properties["names"]))
        return Names(names, "read from the model's Ultralytics metadata")
    if _custom_vision_properties(model) and (file := _beside(model, "labels.txt")):
        return Names(read_classes(file), f"read from {file}")
    if file := _beside(model, "config.json"):
        with _reading(file, "--classes"):
            config = _read_json(file)
            names = _in_order(config.get("id2label") or config.get("label_names") or ())
        # Transformers makes up LABEL_0, LABEL_1 and so on for a model that was given no names.
        if not all(re.fullmatch(r"LABEL_[0-9]+", name) for name in names):
            return Names(names, f"read from {file}")
    return None


def declared_recipe(model: Model) -> tuple[Recipe, str] | None:
    """Return the recipe that comes with a model, and a phrase for where it was found."""
    if model.metadata is not None and model.metadata.recipe is not None:
        return model.metadata.recipe, "read from the model's metadata"
    with _reading(f"The metadata of {model.path}", "--preprocess"):
        if model.properties.get("task") == "classify":
            return _ultralytics(model.properties), "read from the model's Ultralytics metadata"
        if properties := _custom_vision_properties(model):
            return _custom_vision(properties), "read from the model's image metadata"
    readers: dict[str, Callable[[Any], Recipe | None]] = {
        "preprocessor_config.json": _transformers,
        "config.json": _timm,
    }
    for name, reader in readers.items():
        if file := _beside(model, name):
            with _reading(file, "--preprocess"):
                if recipe := reader(_read_json(file)):
                    return recipe, f"read from {file}"
    return None


@contextmanager
def _reading(source: object, flag: str) -> Iterator[None]:
    try:
        yield
    except (
        *(InputError, ValueError, TypeError, LookupError, AttributeError),
        *(SyntaxError, ArithmeticError, RecursionError),
    ) as error:
        cause = error.cause if isinstance(error, InputError) else f"{error!r:.200}."
        raise InputError(
            f"{source} cannot be used: {cause}", f"Mend it, or pass {flag}, which takes its place."
        ) from error


def _beside(model: Model, name: str) -> Path | None:
    """Find a file next to the model, or above the ``onnx`` folder of a Hugging Face repository."""
    folder = model.path.absolute().parent
    places = [
        model.path.with_name(name),
        *([folder.parent / name] if folder.name == "onnx" else []),
    ]
    return next((place for place in places if place.is_file()), None)


def _read_json(file: Path) -> dict[str, Any]:
    plain = parse_json(read_text(file), source=file)
    return plain if isinstance(plain, dict) else {}


def _in_order(names: Any) -> tuple[str, ...]:
    if isinstance(names, Mapping):
        numbered = {int(number): name for number, name in names.items()}
        names = [numbered.get(number) for number in range(len(numbered))]
    if not isinstance(names, list | tuple):
        raise TypeError("the names are not a list")
    tidy = tuple("" if name is None else " ".join(str(name).split()) for name in names)
    if "" in tidy:
        raise InputError(f"class {tidy.index('')} has no name.")
    return tidy


def _ultralytics(properties: Mapping[str, str]) -> Recipe:
    recipe = Recipe.checked(name="ultralytics", size=json.loads(properties.get("imgsz", "null")))
    return recipe if len(set(recipe.size or ())) > 1 else replace(recipe, geometry="crop")


def _custom_vision_properties(model: Model) -> dict[str, str]:
    """Return ONNX's standard image metadata, and Custom Vision's own, with keys in lower case."""
    found = {key.lower(): value for key, value in model.properties.items()}
    if file := _beside(model, "metadata_properties.json"):
        found = {key.lower(): str(value) for key, value in _read_json(file).items()} | found
    return found if "image.nominalpixelrange" in found else {}


def _custom_vision(properties: Mapping[str, str]) -> Recipe:
    def setting(name: str, default: str) -> str:
        return properties.get(f"customvision.preprocess.{name}", default)

    scale, offset = _PIXEL_RANGES[properties["image.nominalpixelrange"].lower()]
    is_bgr = properties.get("image.bitmappixelformat", "").lower().startswith("bgr")
    mean = json.loads(setting("normalizemean", "null")) or [0.0]
    size = (int(setting("targetheight", "0")), int(setting("targetwidth", "0")))
    return Recipe.checked(
        name="custom-vision",
        geometry="crop" if "ShorterSide" in setting("cropmethod", "") else "stretch",
        scale=scale,
        mean=tuple(offset + each for each in mean),
        std=json.loads(setting("normalizestd", "null")) or (1.0,),
        channel_order="bgr" if is_bgr else "rgb",
        size=size if all(size) else None,
    )


def _transformers(config: Mapping[str, Any]) -> Recipe:
    """Follow the image processors of the transformers library."""
    kind = str(config.get("image_processor_type") or config.get("feature_extractor_type"))
    side, size = _sizes(
        config["size"], square=not re.match("ConvNe|CLIP|Bit|Mobile|Pool|Lev", kind)
    )
    geometry, fraction = "stretch" if side is None else "crop", 1.0
    if kind.startswith("ConvNe") and size[0] >= 384:
        geometry = "stretch"
    elif kind.startswith("ConvNe") or config.get("crop_pct"):
        fraction = config.get("crop_pct") or 0.875
    elif kind.startswith("Levit"):
        fraction = 0.875
    elif config.get("do_center_crop") and "crop_size" in config:
        cropped = _sizes(config["crop_size"], square=True)[1]
        fraction, size = cropped[0] / size[0], cropped
    is_efficientnet = kind.startswith("EfficientNet")
    rescaled, normalised = (
        config.get("do_rescale", True),
        config.get("do_normalize", "image_mean" in config),
    )
    mean, std = (config["image_mean"], config["image_std"]) if normalised else (0.0, 1.0)
    if rescaled and config.get("rescale_offset"):
        mean = np.add(mean, 1).tolist()
    if config.get("include_top", is_efficientnet):
        std = np.multiply(std, config["image_std"]).tolist()
    return Recipe.checked(
        name="transformers",
        geometry=geometry,
        crop_fraction=fraction,
        filter=_PILLOW_FILTERS[config.get("resample", 0 if is_efficientnet else 2)],
        rounding="transformers" if geometry == "crop" or fraction != 1 else Recipe.rounding,
        scale=config.get("rescale_factor", 1 / 255) if rescaled else 1.0,
        mean=mean,
        std=std,
        channel_order="bgr"
        if config.get("do_flip_channel_order", config.get("do_flip_channels"))
        else "rgb",
        size=size,
    )


def _sizes(size: Any, *, square: bool) -> tuple[int | None, tuple[int, int]]:
    """Return the shorter side, if that is what is set, and (height, width)."""
    if isinstance(size, int):
        return None if square else size, (size, size)
    if isinstance(size, list):
        return None, (size[0], size[1])
    if side := size.get("shortest_edge"):
        return side, (side, side)
    return None, (size["height"], size["width"])


def _timm(config: Mapping[str, Any]) -> Recipe | None:
    settings = config.get("pretrained_cfg")
    if not settings:
        return None
    geometry = {"squash": "stretch", "border": "pad"}.get(settings.get("crop_mode"), "crop")
    height, width = settings["input_size"][1:]
    # Only these two go through timm's own resize. The others use torchvision's.
    own_resize = geometry == "pad" or (geometry == "crop" and height != width)
    return Recipe.checked(
        name="timm",
        geometry=geometry,
        crop_fraction=settings.get("crop_pct") or 0.875,
        pad_value=[round(255 * each) for each in settings["mean"]] if geometry == "pad" else 0,
        rounding="timm" if own_resize else Recipe.rounding,
        filter=settings.get("interpolation", "bicubic"),
        mean=settings["mean"],
        std=settings["std"],
        size=(height, width),
    )
