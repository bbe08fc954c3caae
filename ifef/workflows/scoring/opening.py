"""Opening a model and a dataset together, and settling the recipe and the class order."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from ifef.core.errors import InputError
from ifef.core.evidence.columns import Categorical
from ifef.core.formatting import counted, listing
from ifef.core.remarks import Remark
from ifef.core.storage.cache import Cache
from ifef.data.classes.lists import read_classes
from ifef.data.classes.maps import read_class_map
from ifef.data.datasets import Dataset, open_dataset
from ifef.data.images.presets import load_recipe
from ifef.data.images.recipes import Recipe
from ifef.inference.autoconfig.class_order import Matching, Names, find_matchings
from ifef.inference.autoconfig.recipe_search import candidate_recipes
from ifef.inference.autoconfig.vendors import declared_names, declared_recipe
from ifef.inference.model.file import Model, load_model
from ifef.inference.model.precision import saturation_note
from ifef.inference.runners.classifier import Classifier, open_classifier, unscaled
from ifef.workflows.scoring.model_on_dataset import ModelOnDataset, ModelOptions
from ifef.workflows.scoring.sanity_checks import check_search
from ifef.workflows.scoring.searching import Searched, search_and_check

_CHECK_FIRST_FROM = 10_000
"""From this many images, a sample is checked first, so that a mistake does not waste a long run."""
_KEPT_BYTES = 200 * 10**6
_ONE_LABEL = Remark(
    "The model gives each class its own sigmoid, and each image has one label, so the highest "
    "is the prediction.",
    "They are scaled to sum to 1. To judge each at a threshold instead, pass --multi-label.",
)


@dataclass(frozen=True, eq=False, kw_only=True)
class OpenModel:
    """A running classifier, whose class order and perhaps recipe are still to be settled."""

    classifier: Classifier
    recipes: Sequence[Recipe]
    """The one that is stated, or else the candidates."""
    recipe_source: str
    kept: Cache | None
    """With the cache off, where a search keeps its scores."""
    started: float


def open_model_on_dataset(
    model: Path | str | Model, data: Path | str | Dataset, options: ModelOptions | None = None
) -> ModelOnDataset:
    """Open a model and a dataset, and work out how the one is to be run on the other."""
    options = options or ModelOptions()
    loaded = model if isinstance(model, Model) else load_model(model)
    dataset = data if isinstance(data, Dataset) else open_dataset(data, options.data_spec)
    if options.gated:
        dataset.refuse_doubts()
    return settle(open_model(loaded, options), dataset, options)


def open_model(
    loaded: Model, options: ModelOptions, *, heads: Sequence[str] = (), multi_label: bool = False
) -> OpenModel:
    """Start a model as the options say."""
    started = time.perf_counter()
    if options.run.ray is not None:
        from ifef.inference.scoring.ray.connection import check_address

        check_address(options.run.ray)
    recipe, recipe_source = _stated_recipe(loaded, options)
    classifier = open_classifier(
        loaded,
        # A cluster's head node only tries a sample, and often has no GPU.
        provider="auto"
        if options.run.ray not in (None, "local") and options.run.provider != "cpu"
        else options.run.provider,
        batch_size=options.run.batch_size,
        recipe=recipe,
        output=options.output,
        embeddings=options.embeddings,
        feature_tensor=options.feature_tensor,
        heads=heads,
        multi_label=multi_label,
    )
    return OpenModel(
        classifier=classifier,
        recipes=candidate_recipes(loaded) if recipe is None else [recipe],
        recipe_source=recipe_source,
        kept=None if options.run.cache else Cache(Path(":memory:"), limit_bytes=_KEPT_BYTES),
        started=started,
    )


def settle(model: OpenModel, dataset: Dataset, options: ModelOptions) -> ModelOnDataset:
    """Choose the class order and the recipe that fit a dataset's labels."""
    classifier, recipes = model.classifier, model.recipes
    class_map = None if options.class_map is None else read_class_map(options.class_map)
    names = stated_names(classifier, options)
    sizes = np.bincount(dataset.labels.codes, minlength=len(dataset.labels.levels))
    with dataset.hinting():
        matchings = find_matchings(
            [label for label, size in zip(dataset.labels.levels, sizes, strict=True) if size],
            classifier.output.count,
            model=classifier.model.path,
            names=names,
            order=dataset.class_order,
            empty=[
                label for label, size in zip(dataset.labels.levels, sizes, strict=True) if not size
            ],
            class_map=class_map,
        )
    found = kept = None
    is_open = len(recipes) * len(matchings) > 1
    if is_open or (options.check_sanity and len(dataset) >= _CHECK_FIRST_FROM):
        kept = model.kept
        found = search_and_check(classifier, dataset, recipes, matchings, options, kept)
    matching = matchings[0] if found is None else found.result.best.matching
    subject = ModelOnDataset(
        classifier=replace(
            classifier,
            recipe=recipes[0] if found is None else found.result.best.recipe,
            classes=matching.classes,
            targets=matching.targets,
        ),
        dataset=relabelled(dataset, matching),
        options=options,
        labels=matching.labels,
        preprocess_source=model.recipe_source,
        class_source=matching.source,
        kept=kept,
    )
    notes = assumptions(subject, guessed_order=names is None or matching.source != names.source)
    doubts: tuple[str, ...] = ()
    if found is not None:
        if len(recipes) > 1:
            source = f"found by trial on {counted(found.images, 'image')}"
            subject = replace(subject, preprocess_source=source, searched=True)
            notes = (search_note(found, len(recipes)), *notes)
        doubts = check_search(subject, found.result, found.better)
    opening_s = time.perf_counter() - model.started
    return replace(subject, notes=notes, warnings=doubts, doubts=doubts, opening_s=opening_s)


def search_note(found: Searched, tried: int) -> Remark:
    """Say which recipe a search chose, and why."""
    name, sample = found.result.best.recipe.name, counted(found.images, "image")
    skip = "To skip this search, pass --preprocess with the audit's preprocess.json."
    if found.result.by_custom:
        reason = "it is usual for this model's exporter and layout"
        return Remark(f"The recipe {name} is used, since {reason}.", skip)
    return Remark(
        f"The recipe {name} fits best of the {tried} tried.",
        f"It made the labels of {sample} likeliest. {skip}",
    )


def _stated_recipe(model: Model, options: ModelOptions) -> tuple[Recipe | None, str]:
    takes_bytes = model.input.dtype == "uint8"
    if options.preprocess is None:
        recipe, source = declared_recipe(model) or (None, "")
        return unscaled(recipe) if recipe is not None and takes_bytes else recipe, source
    recipe = load_recipe(options.preprocess)
    if takes_bytes and recipe != unscaled(recipe):
        raise InputError(
            f"{model.path} takes uint8 pixels, which cannot hold the values of the recipe "
            f"{recipe.name}.",
            "Pass --preprocess raw, or leave it out.",
        )
    return recipe, "given by --preprocess"


def stated_names(classifier: Classifier, options: ModelOptions) -> Names | None:
    """Return the names that the user or the model gives its scores."""
    if options.classes is not None:
        return Names(read_classes(options.classes), "given by --classes")
    keys = classifier.output.keys[classifier.output.columns]
    # Keys that only number the outputs say no more than their order does.
    if (
        len(keys) > 1
        and keys != tuple(map(str, range(classifier.output.width)))[classifier.output.columns]
    ):
        return Names(keys, "read from the keys of the model's output")
    names = declared_names(classifier.model)
    # An exporter names all the values, and ifef's own builds those of the slice.
    if names is not None and len(names.names) == classifier.output.width > 1:
        return replace(names, names=names.names[classifier.output.columns])
    # With several heads, names that fit only one of them may well be another's.
    return None if len(classifier.heads) > 1 else names


def relabelled(dataset: Dataset, matching: Matching) -> Dataset:
    """Return the dataset with the model's classes as its labels' levels."""
    codes = np.array([matching.labels.get(label, 0) for label in dataset.labels.levels], np.int32)
    names = {label: matching.classes[code] for label, code in matching.labels.items()}
    return replace(
        dataset,
        labels=Categorical(codes[dataset.labels.codes], matching.classes),
        skipped=tuple(
            replace(each, class_=names.get(each.class_ or "", each.class_))
            for each in dataset.skipped
        ),
    )


def assumptions(subject: ModelOnDataset, *, guessed_order: bool) -> tuple[str, ...]:
    """Return a note for each choice that was made in reading the model."""
    classifier, notes = subject.classifier, []
    if guessed_order:
        numbered = (
            f"{at} {classifier.classes[code]}" for at, code in enumerate(classifier.targets)
        )
        order = listing(numbered, most=12 if len(classifier.targets) <= 12 else 3)
        notes.append(f"The class order is {subject.class_source}: {order}.")
    image = classifier.model.input
    if classifier.recipe.size is None and None in (image.height, image.width):
        notes.append(
            "The model takes any size, and gets {} x {} pixels. To change that, set size in a "
            "--preprocess file.".format(*classifier.size)
        )
    if image.flat is not None:
        notes.append(
            "The model takes a flat vector, and gets {} x {} pixels, row by row.".format(
                *classifier.size
            )
        )
    if classifier.output.name in classifier.model.unsorted.values():
        notes.append("The model ends by sorting its scores, so they are read before its TopK.")
    elif len(classifier.model.outputs) > 1 and subject.options.output is None:
        notes.append(f"The scores come from the output {classifier.output.name!r}.")
    if classifier.output.kind == "sigmoids" and not classifier.output.is_single:
        notes += [] if classifier.output.independent else [_ONE_LABEL]
    here = classifier.provider == "cpu" and subject.options.run.ray in (None, "local")
    if here and (note := saturation_note(classifier.model.outline)):
        notes.append(note)
    return tuple(notes)
