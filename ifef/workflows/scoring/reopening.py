"""Opening an audit's model and dataset again, as that audit read them."""

from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from ifef.core.errors import InputError
from ifef.core.evidence.evidence import Evidence
from ifef.core.evidence.options import RunOptions
from ifef.core.formatting import listing
from ifef.data.attributes.measure import AttributeSettings
from ifef.data.datasets import Dataset, open_dataset
from ifef.data.images.recipes import Recipe
from ifef.inference.autoconfig.class_order import Matching
from ifef.inference.model.file import load_model
from ifef.inference.runners.classifier import reopen_classifier
from ifef.workflows.scoring.model_on_dataset import ModelOnDataset, ModelOptions
from ifef.workflows.scoring.opening import open_model_on_dataset, relabelled
from ifef.workflows.taggers.opening import reopen_taggers


def reopen(
    evidence: Evidence,
    model: str | Path,
    data: str | Path | Dataset,
    *,
    embeddings: bool = False,
    cache: bool = True,
    provider: str | None = None,
) -> ModelOnDataset:
    """Open the model on a dataset with the audit's labels. It runs on this machine.

    The cache stays off if the audit's was, and the provider is the audit's unless one is given.
    """
    spec, stated = evidence.model_spec, _stated_options(evidence)
    run = evidence.run_options or stated.run
    run = replace(run, cache=cache and run.cache, provider=provider or run.provider, ray=None)
    taggers = reopen_taggers(evidence, run)
    options = replace(
        stated,
        run=run,
        attribute_settings=AttributeSettings(**evidence.run.attribute_settings, taggers=taggers),
        embeddings=embeddings,
        check_sanity=False,
    )
    dataset = data if isinstance(data, Dataset) else open_dataset(data, evidence.data_spec)
    if spec is None:
        return open_model_on_dataset(model, dataset, options)
    labels = {name: code for code, name in enumerate(spec.classes)} | spec.labels
    if unknown := sorted(set(dataset.labels.values()) - set(labels)):
        raise InputError(
            f"{dataset.location} has labels that the audit did not know: {listing(unknown)}.",
            f"Spell them as its data does: {listing(spec.labels)}.",
        )
    classifier = reopen_classifier(load_model(model), spec, options.run, embeddings=embeddings)
    source = "stored with the audit"
    return ModelOnDataset(
        classifier=classifier,
        dataset=relabelled(dataset, Matching(spec.classes, classifier.targets, labels, source)),
        options=replace(options, feature_tensor=spec.feature_tensor),
        labels=labels,
        preprocess_source=source,
        class_source=source,
    )


def _stated_options(evidence: Evidence) -> ModelOptions:
    """Read the options from the command line, where alone the first release kept them."""
    if evidence.model_spec is not None:
        return ModelOptions()
    command = evidence.run.command
    flags = dict(pairwise(command))
    return ModelOptions(
        classes=flags.get("--classes") if "--class-map" in flags else evidence.predictions.classes,
        class_map=flags.get("--class-map"),
        preprocess=Recipe.from_plain(evidence.run.preprocess, source="The audit's recipe"),
        output=flags.get("--output"),
        feature_tensor=flags.get("--feature-tensor"),
        run=RunOptions(
            provider=flags.get("--provider", "auto"),
            cache="--no-cache" not in command,
            fast_decode="--fast-decode" in command,
        ),
    )
