"""What an audit examines: a model and a dataset, and how the one is run on the other."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ifef.core.storage.cache import open_cache
from ifef.data.attributes.measure import DEFAULT_SETTINGS, AttributeSettings
from ifef.data.datasets import Dataset
from ifef.data.images.recipes import Recipe
from ifef.inference.autoconfig.class_order import Matching
from ifef.inference.autoconfig.recipe_search import (
    FIRST_SAMPLE,
    SearchResult,
    run_trials,
)
from ifef.inference.classifier import Classifier


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """How to read and run a model. Whatever is left out is found out, and stated."""

    classes: str | Path | Sequence[str] | None = None
    class_map: str | Path | None = None
    preprocess: str | Path | Recipe | None = None
    output: str | None = None
    provider: str = "auto"
    gated: bool = False
    """Under a gate, a recipe or a class order that stays in doubt is an error."""
    cache: bool = True
    fast_decode: bool = False
    ray: str | None = None
    embeddings: bool = False
    feature_tensor: str | None = None
    attribute_settings: AttributeSettings = DEFAULT_SETTINGS
    seed: int = 0
    check_sanity: bool = True
    """Whether a model near chance, or in another class order, is an error and not a result."""


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelOnDataset:
    """What an audit examines."""

    classifier: Classifier
    dataset: Dataset
    """Its labels' levels are the classifier's classes."""
    options: ModelOptions
    preprocess_source: str
    class_source: str
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    opening_s: float = 0.0


def search_recipes(
    classifier: Classifier,
    dataset: Dataset,
    recipes: Sequence[Recipe],
    matchings: Sequence[Matching],
    options: ModelOptions,
    first_sample: int = FIRST_SAMPLE,
) -> SearchResult | None:
    """Try each recipe with each class order on a sample, through the cache."""
    with open_cache(options.cache) as cache:
        return run_trials(
            classifier,
            dataset,
            recipes,
            matchings,
            cache=cache,
            seed=options.seed,
            fast_decode=options.fast_decode,
            settings=replace(options.attribute_settings, functions={}) if options.cache else None,
            first_sample=first_sample,
        )
