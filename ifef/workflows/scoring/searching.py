"""The search for a recipe and a class order, through the cache, and the check on its winner."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace

from ifef.core.progress import track
from ifef.core.storage.cache import Cache, cache_key, open_cache
from ifef.core.storage.digests import source_digest
from ifef.data.datasets import Dataset
from ifef.data.images.presets import named_recipes
from ifef.data.images.recipes import Recipe
from ifef.inference.autoconfig.class_order import Matching
from ifef.inference.autoconfig.normalisation import BetterFit, find_better_fit
from ifef.inference.autoconfig.recipe_search import (
    FIRST_SAMPLE,
    TELLING_SAMPLE,
    SearchResult,
    is_settled,
    search,
)
from ifef.inference.autoconfig.trials import Sample
from ifef.inference.runners.classifier import Classifier
from ifef.workflows.scoring.model_on_dataset import ModelOptions


@dataclass(frozen=True, eq=False)
class Searched:
    """What a search chose, and what the check made of it."""

    result: SearchResult
    images: int
    """How many decided the recipe, in this audit or the one that is remembered."""
    better: BetterFit | None = None


def search_and_check(
    classifier: Classifier,
    dataset: Dataset,
    recipes: Sequence[Recipe],
    matchings: Sequence[Matching],
    options: ModelOptions,
    kept: Cache | None = None,
) -> Searched | None:
    """Try each recipe with each class order. ``kept`` takes the place of the user's cache.

    A recipe that beat all others is remembered for the model, and only checked on later images.
    """
    key = cache_key("recipe", classifier.model.sha256, classifier.output.spec, source_digest())
    title = "Trying recipes" if len(recipes) > 1 else "Checking the classes"
    opened = open_cache(options.run.cache) if kept is None else nullcontext(kept)
    with opened as cache, track(title) as advance:
        sample = Sample(
            classifier,
            dataset,
            cache=cache,
            advance=advance,
            seed=options.seed,
            fast_decode=options.run.fast_decode,
            sources=options.sources(dataset)[:1] if cache.path else (),
        )
        first = FIRST_SAMPLE if len(recipes) * len(matchings) > 1 else TELLING_SAMPLE
        found = _remembered(sample, cache.get([key]).get(key), matchings) if recipes[1:] else None
        if found is None:
            result = search(sample, recipes, matchings, first_sample=first)
            if result is None:
                return None
            found = Searched(result, len(result.best.rows))
        if len(recipes) == 1 or found.result.best.reordering.is_proven:
            return found
        found = replace(found, better=find_better_fit(sample, found.result.best))
        if found.better is None and is_settled(sample, found.result):
            cache.put({key: f"{found.result.best.recipe.name} {found.images}".encode()})
        return found


def _remembered(
    sample: Sample, entry: bytes | None, matchings: Sequence[Matching]
) -> Searched | None:
    if entry is None:
        return None
    name, images = entry.decode().split()
    result = search(sample, [named_recipes()[name]], matchings)
    if result is None or result.best.skill.is_near_chance:
        return None
    return Searched(result, int(images))
