"""The ways in which detectors' makers turn a photo into an input."""

import json
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ifef.data.images.presets import PRESETS, load_recipe
from ifef.data.images.recipes import Recipe
from ifef.inference.autoconfig.vendors import declared_recipe
from ifef.inference.detection.layouts import Layout
from ifef.inference.model.file import Model

_LETTERBOX = Recipe(name="ultralytics", geometry="letterbox", pad_value=114, filter="opencv-linear")
_YOLOX = replace(_LETTERBOX, name="yolox", geometry="pad-corner", scale=1.0, channel_order="bgr")
_DETR = replace(PRESETS["imagenet"], name="detr", geometry="stretch", crop_fraction=1.0)
RECIPES = {
    recipe.name: recipe
    for recipe in (
        *(PRESETS["unit"], _LETTERBOX, _YOLOX, _DETR, PRESETS["raw"], PRESETS["tf"]),
        replace(
            _LETTERBOX, name="yolox-0.1", geometry="pad-corner", mean=_DETR.mean, std=_DETR.std
        ),
        replace(_LETTERBOX, name="unit-corner", geometry="pad-corner"),
        replace(_LETTERBOX, name="raw-letterbox", scale=1.0),
        *(each.swapped() for each in (_LETTERBOX, _YOLOX, PRESETS["unit"], PRESETS["raw"])),
    )
}
_USUAL_SIDE = 640


def sized(recipe: Recipe, model: Model) -> Recipe:
    """Give a recipe a size, if the model takes any."""
    if recipe.size or (model.input.height and model.input.width):
        return recipe
    with suppress(ValueError, LookupError):
        return replace(recipe, size=Recipe.checked(size=json.loads(model.properties["imgsz"])).size)
    return replace(recipe, size=(_USUAL_SIDE, _USUAL_SIDE))


def stated_recipe(model: Model, given: str | Path | Recipe | None) -> tuple[Recipe, str] | None:
    """Return the recipe that the user or the model gives, and a phrase for its source."""
    if given is not None:
        own = RECIPES.get(given.strip().lower()) if isinstance(given, str) else None
        return sized(own or load_recipe(given), model), "given by --preprocess"
    if (declared := declared_recipe(model)) is None:
        return None
    recipe, source = declared
    # A processor's shorter side does not mean a crop here: a detector sees the whole photo.
    if recipe.geometry == "crop":
        recipe = replace(recipe, geometry="stretch", crop_fraction=1.0)
    return sized(recipe, model), source


def usual_recipes(layout: Layout, model: Model) -> list[Recipe]:
    """Return the recipes that suit a model, with that of the layout's family first."""
    usual = "ultralytics" if layout.suppress or layout.scores.width > 5 else "unit"
    usual = {"YOLOX": "yolox", "DETR": "detr", "Ultralytics RT-DETR": "unit"}.get(
        layout.family, usual
    )
    if model.properties.get("task") == "detect":
        return [sized(RECIPES["unit" if usual == "unit" else "ultralytics"], model)]
    recipes = dict.fromkeys([RECIPES[usual], *RECIPES.values()])
    return [sized(x, model) for x in recipes if model.input.dtype != "uint8" or x.scale == 1]
