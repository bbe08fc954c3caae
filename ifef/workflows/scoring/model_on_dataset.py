"""What an audit examines: a model and a dataset, and how the one is run on the other."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ifef.core.evidence.data_spec import DEFAULT_DATA_SPEC, DataSpec
from ifef.core.evidence.options import RunOptions
from ifef.core.storage.cache import Cache
from ifef.data.attributes.built_in import attribute_sources
from ifef.data.attributes.measure import DEFAULT_SETTINGS, AttributeSettings
from ifef.data.attributes.source import AttributeSource
from ifef.data.datasets import Dataset
from ifef.data.images.recipes import Recipe
from ifef.inference.runners.classifier import Classifier


@dataclass(frozen=True, kw_only=True)
class ModelOptions:
    """How to read and run a model. Whatever is left out is found out, and stated."""

    classes: str | Path | Sequence[str] | None = None
    class_map: str | Path | None = None
    preprocess: str | Path | Recipe | None = None
    output: str | None = None
    heads: tuple[str | Path, ...] | None = None
    within_one: tuple[str, ...] | None = None
    multi_label: bool = False
    threshold: float | str | Path | Mapping[str, float] | None = None
    min_score: float | None = None
    iou: float | None = None
    data_spec: DataSpec = DEFAULT_DATA_SPEC
    gated: bool = False
    """Under a gate, a recipe or a class order that stays in doubt is an error."""
    run: RunOptions = field(default_factory=RunOptions)
    embeddings: bool = False
    feature_tensor: str | None = None
    attribute_settings: AttributeSettings = DEFAULT_SETTINGS
    seed: int = 0
    check_sanity: bool = True
    """Whether a model near chance, or in another class order, is an error and not a result."""

    def sources(self, dataset: Dataset) -> tuple[AttributeSource, ...]:
        """Return what is measured on each of a dataset's images, the built-in source first."""
        return attribute_sources(self.attribute_settings, boxes=dataset.boxes is not None)


@dataclass(frozen=True, eq=False, kw_only=True)
class ModelOnDataset:
    """What an audit examines."""

    classifier: Classifier
    dataset: Dataset
    """Its labels' levels are the classifier's classes."""
    options: ModelOptions
    labels: Mapping[str, int]
    """The class that each of the dataset's own labels stands for."""
    preprocess_source: str
    class_source: str
    searched: bool = False
    """Whether the recipe was found by trial, and not stated."""
    notes: tuple[str, ...] = ()
    warnings: tuple[str, ...] = ()
    doubts: tuple[str, ...] = ()
    """What a gate would have stopped at. They block a pass in a later one."""
    kept: Cache | None = None
    """With the cache off, the scores that the search computed, in memory."""
    opening_s: float = 0.0
