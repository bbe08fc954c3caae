"""The recipes that have names, and what ``--preprocess`` may be given."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from ifef.core.errors import InputError
from ifef.core.formatting import listing, suggestion
from ifef.data.images.recipes import Recipe
from ifef.data.text import parse_json, read_text

PRESETS: Mapping[str, Recipe] = {
    recipe.name: recipe
    for recipe in (
        Recipe(name="unit"),
        Recipe(
            name="imagenet",
            geometry="crop",
            crop_fraction=0.875,
            mean=(0.485, 0.456, 0.406),
            std=(0.229, 0.224, 0.225),
        ),
        Recipe(name="tf", mean=(0.5, 0.5, 0.5), std=(0.5, 0.5, 0.5)),
        Recipe(
            name="caffe",
            geometry="crop",
            crop_fraction=0.875,
            scale=1.0,
            mean=(123.68, 116.779, 103.939),
            channel_order="bgr",
        ),
        Recipe(name="raw", scale=1.0),
    )
}


def other_geometry(recipe: Recipe) -> Recipe:
    """Return a recipe that stretches as one that crops the centre, and the reverse.

    >>> other_geometry(PRESETS["imagenet"].swapped()).name
    'imagenet-stretch-bgr'
    """
    geometry, fraction = ("crop", 0.875) if recipe.geometry == "stretch" else ("stretch", 1.0)
    preset, *words = recipe.name.split("-")
    words = words[1:] if recipe.geometry in words else [geometry, *words]
    return replace(
        recipe, name="-".join([preset, *words]), geometry=geometry, crop_fraction=fraction
    )


def named_recipes() -> dict[str, Recipe]:
    """Return the presets, each also in the other geometry and the other channel order."""
    recipes = [*PRESETS.values(), *map(other_geometry, PRESETS.values())]
    return {each.name: each for recipe in recipes for each in (recipe, recipe.swapped())}


def load_recipe(name_or_path: str | Path | Recipe) -> Recipe:
    """Return a preset, a variant of one such as ``unit-crop-bgr``, or a file's recipe."""
    if isinstance(name_or_path, Recipe):
        return name_or_path
    named = named_recipes()
    name = str(name_or_path).strip().lower()
    if isinstance(name_or_path, str) and name in named:
        return named[name]
    if name.replace("-", "").isalnum() and len(name) < 64 and not Path(name_or_path).exists():
        raise InputError(
            f"There is no recipe or file named {str(name_or_path)!r}.{suggestion(name, named)}",
            f"Give --preprocess one of {listing(PRESETS)}, or the path of a preprocess.json.",
        )
    plain = parse_json(read_text(name_or_path), source=name_or_path)
    return Recipe.from_plain(plain, source=name_or_path)
