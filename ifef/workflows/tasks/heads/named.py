"""Opening a model whose heads ``--head`` names."""

from collections.abc import Sequence
from dataclasses import replace
from operator import itemgetter

import numpy as np

from ifef.core.errors import InputError, unknown_name
from ifef.core.evidence.columns import MISSING, Categorical
from ifef.core.evidence.heads import Head
from ifef.core.formatting import listing
from ifef.data.datasets import Dataset, open_dataset
from ifef.data.heads.specs import HeadSpec, read_heads
from ifef.data.names import natural_key
from ifef.workflows.arguments import as_flags, refuse_flags
from ifef.workflows.scoring import ModelOnDataset, ModelOptions
from ifef.workflows.scoring.opening import OpenModel, open_model, settle, stated_names
from ifef.workflows.tasks.heads.subject import OpenHead, SeveralHeads, columns_called, naming
from ifef.workflows.tasks.subject import Request, Subject, check_groups


def open_heads(request: Request) -> Subject | None:
    """Open the heads that the user named, with one recipe for all."""
    options = request.options
    if options.heads is None:
        return None
    request.takes("heads", "within_one", kind="a model with several heads")
    alone = {name: getattr(options, name) for name in ("classes", "class_map", "output")}
    alone["label_column"] = options.data_spec.label_column
    refuse_flags(as_flags(alone), because="with --head, which names each head's own")
    specs = read_heads(options.heads, options.within_one or ())
    columns = [spec.column for spec in specs]
    dataset = open_dataset(request.data, options.data_spec, label_columns=columns)
    dataset = request.checked(dataset, heads=[spec.name for spec in specs])
    if options.gated:
        dataset.refuse_doubts()
    labelled = [_labelled(dataset, spec, request.by) for spec in specs]
    model = open_model(request.loaded, options, heads=[spec.output for spec in specs])
    opened = _settled(model, specs, labelled, options)
    runner = replace(model.classifier, recipe=opened[0].classifier.recipe)
    heads = {}
    for spec, each, kept in zip(specs, opened, runner.kept, strict=True):
        _check_order(spec, each)
        heads[spec.name] = OpenHead(
            head=Head(name=spec.name, column=spec.column, within_one=spec.within_one),
            opened=replace(each, classifier=replace(each.classifier, heads=())),
            known=~dataset.label_columns[spec.column].has(MISSING),
            scores=itemgetter(kept),
            hidden=columns_called([spec.column], dataset),
        )
    return SeveralHeads(runner=runner, dataset=dataset, heads=heads)


def _labelled(dataset: Dataset, spec: HeadSpec, by: Sequence[str]) -> Dataset:
    """Return the images that have a label for one head, as a dataset of that label alone."""
    with naming(spec.name), dataset.hinting():
        if spec.column not in dataset.label_columns:
            raise unknown_name("column", spec.column, [*dataset.attributes, *dataset.scores])
        column = dataset.label_columns[spec.column]
        known = ~column.has(MISSING)
        if not known.any():
            raise InputError(
                f"Its column {spec.column!r} is blank for every image in {dataset.location}.",
                "Fill it, or leave that head out.",
            )
        own = replace(
            dataset.take(known),
            labels=Categorical.from_values(column.values()[known]),
            spec=replace(dataset.spec, label_column=spec.column),
        )
        check_groups(own, [x for x in by if x not in columns_called([spec.column], dataset)])
    return own


def _settled(
    model: OpenModel, specs: Sequence[HeadSpec], datasets: Sequence[Dataset], options: ModelOptions
) -> list[ModelOnDataset]:
    """Settle each head. The first whose labels leave no doubt of the recipe decides it for all."""

    def settled(at: int, model: OpenModel, *, gated: bool) -> ModelOnDataset:
        spec, output = specs[at], model.classifier.heads[at]
        classifier = replace(
            model.classifier,
            output=output,
            chosen_output=spec.output,
            classes=tuple(map(str, range(output.count))),
            targets=np.arange(output.count),
        )
        own = replace(options, classes=spec.classes, output=spec.output, gated=gated)
        with naming(spec.name):
            return settle(replace(model, classifier=classifier), datasets[at], own)

    places = range(len(specs))
    if len(model.recipes) == 1:
        return [settled(at, model, gated=options.gated) for at in places]
    # A label of many classes tells recipes apart on far fewer images than one of two.
    richest = sorted(places, key=lambda at: -model.classifier.heads[at].count)
    tried = ((at, settled(at, model, gated=False)) for at in richest)
    clear = next((pair for pair in tried if not pair[1].doubts), None)
    first, found = clear or (richest[0], settled(richest[0], model, gated=options.gated))
    recipe, source = found.classifier.recipe, found.preprocess_source
    model = replace(model, recipes=[recipe], recipe_source=source)
    return [
        found if at == first else replace(settled(at, model, gated=options.gated), searched=True)
        for at in places
    ]


def _check_order(spec: HeadSpec, opened: ModelOnDataset) -> None:
    """Neighbours must be the outputs' own, and not those of an order that was guessed."""
    classes = opened.classifier.classes
    if not spec.within_one:
        return
    if len(classes) < 3:
        raise InputError(
            f"The head {spec.name} has two classes, so every prediction is within one.",
            "Leave it out of --within-one.",
        )
    guessed = stated_names(opened.classifier, opened.options) is None
    if guessed and list(classes) != sorted(classes, key=natural_key):
        raise InputError(
            f"The head {spec.name} counts within one, but its classes seem to be in no rising "
            f"order: {listing(classes, most=12)}.",
            "If that is their order, name them in --head.",
        )
