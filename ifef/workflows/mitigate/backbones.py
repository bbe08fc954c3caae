"""Opening the network whose features a new head reads."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from ifef.core.arrays import Floats, Ints
from ifef.core.errors import InputError
from ifef.core.formatting import counted, suggestion
from ifef.core.remarks import Remark
from ifef.data.images.presets import load_recipe
from ifef.data.images.recipes import Recipe
from ifef.inference.autoconfig.recipe_search import candidate_recipes
from ifef.inference.autoconfig.vendors import declared_recipe
from ifef.inference.graphs import dinov2
from ifef.inference.graphs.late_features import late_features
from ifef.inference.model.file import Model, load_model
from ifef.inference.runners.feature_runner import FeatureRunner
from ifef.inference.scoring.pipeline import score_dataset
from ifef.workflows.scoring import ModelOnDataset

_MOST_BYTES = 2**31 - 2**27
"""With its head, a model must fit in one ONNX file."""
_TRIAL_CLASSES, _TRIAL_IMAGES = 8, 128


def open_features(
    subject: ModelOnDataset,
    backbone: str | Path | None,
    preprocess: str | Path | None,
    scratch: Path,
) -> FeatureRunner:
    """Open the audited model, or else a backbone. A converted one is kept in ``scratch``."""
    classifier, options = subject.classifier, subject.options
    model = classifier.model if backbone is None else _load(backbone, scratch)
    if model.size_bytes > _MOST_BYTES:
        raise InputError(
            f"{model.path} and a new head would not fit in one ONNX file of 2 GB.",
            f"Give --backbone {dinov2.NAME}, or a smaller ONNX file.",
        )
    if backbone is None:
        recipes, scores, named = [classifier.recipe], classifier.output.name, options.feature_tensor
    else:
        recipes, scores, named = _recipes(model, preprocess), None, None
    extractor = late_features(model, recipes[0], scores=scores, named=named)
    runner = FeatureRunner.open(model, recipes[0], extractor, options.run)
    return runner if len(recipes) == 1 else _best_recipe(runner, recipes, subject)


def _load(backbone: str | Path, scratch: Path) -> Model:
    path = Path(backbone)
    if str(backbone).strip().lower() in (dinov2.NAME, dinov2.REPOSITORY) and not path.exists():
        path = dinov2.download_weights()
    elif not path.exists():
        raise InputError(
            f"There is no backbone or file named {str(backbone)!r}."
            f"{suggestion(str(backbone), [dinov2.NAME])}",
            f"Give --backbone {dinov2.NAME}, a folder of its weights, or an ONNX file.",
        )
    elif path.is_dir():
        path /= dinov2.WEIGHTS
    if path.suffix.lower() != ".safetensors":
        return load_model(path)
    converted = scratch / "dinov2.onnx"
    converted.write_bytes(dinov2.convert_weights(path))
    return load_model(converted)


def _recipes(model: Model, preprocess: str | Path | None) -> list[Recipe]:
    if preprocess is not None:
        return [load_recipe(preprocess)]
    if declared := declared_recipe(model):
        return [declared[0]]
    return candidate_recipes(model)


def _best_recipe(
    runner: FeatureRunner, recipes: list[Recipe], subject: ModelOnDataset
) -> FeatureRunner:
    """Take the recipe under which photos of one class have the likest features."""
    labels = subject.dataset.labels.codes
    common = np.argsort(-np.bincount(labels), kind="stable")[:_TRIAL_CLASSES]
    rows = np.flatnonzero(np.isin(labels, common))
    rows = np.sort(np.random.default_rng(0).permutation(rows)[:_TRIAL_IMAGES])
    runners = [replace(runner, recipe=recipe) for recipe in recipes]
    scored = score_dataset(
        runners, subject.dataset.take(rows), subject.options.run, title="Trying recipes"
    )
    best = int(np.argmax([_alignment(each["features"], labels[rows]) for each in scored.outputs]))
    note = Remark(
        f"The backbone names no recipe, and {recipes[best].name} fits best of {len(recipes)}.",
        f"They were tried on {counted(len(rows), 'photo')}. If you know it, give --preprocess.",
    )
    return replace(runners[best], notes=(*runner.notes, note))


def _alignment(features: Floats, labels: Ints) -> float:
    """Return the correlation, over pairs of photos, of their cosine and their sharing a class."""
    pairs = np.triu_indices(len(labels), 1)
    with np.errstate(all="ignore"):
        cosines = np.corrcoef(features - features.mean(axis=0))[pairs]
        found = np.corrcoef(cosines, (labels[:, None] == labels)[pairs])[0, 1]
    return float(np.nan_to_num(found, nan=-1))
