"""The seam between a kind of model and the workflows that audit it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Protocol

import numpy as np

from ifef.audit.cells.groups import group_rows
from ifef.audit.report import Report
from ifef.core.evidence.columns import Categorical
from ifef.core.evidence.evidence import Evidence, Picture, Tables
from ifef.core.evidence.measurements import Measurements
from ifef.core.evidence.predictions import Predictions
from ifef.core.remarks import Remark
from ifef.data.attributes.levels import LEVELS
from ifef.data.datasets import Dataset
from ifef.inference.model.file import Model, load_model
from ifef.inference.runners.runner import Runner
from ifef.workflows.arguments import as_flags, refuse_flags
from ifef.workflows.criteria import Criteria, cluster_column
from ifef.workflows.scoring import ModelOnDataset, ModelOptions
from ifef.workflows.scoring.collecting import ScoredImages, check_attributes
from ifef.workflows.taggers.tagging import check_taggers

__all__ = ["Request", "Subject", "Tables", "check_groups"]

_OF_SOME_KINDS = ("heads", "within_one", "multi_label", "threshold", "min_score", "iou")
_RELATED = re.compile(r"(patient|lesion|subject|person|study|video)[ _]?id", re.IGNORECASE)


class Subject(Protocol):
    """A model of any kind, opened on a dataset."""

    @property
    def runner(self) -> Runner | None:
        """None where a file holds the model's results."""

    @property
    def dataset(self) -> Dataset: ...

    def score(self, by: Sequence[str]) -> ScoredImages:
        """Run the model on every image, once."""

    def tables(self, scored: ScoredImages) -> Tables:
        """Reduce the outputs, which may be those of another build of the model."""

    def checked(self, tables: Tables) -> Tables:
        """Stop if the tables show that the model is read wrongly. Else add any warnings."""

    def explain(self, evidence: Evidence, *, per_cell: int) -> Measurements | None:
        """Measure what explains one table."""

    def pictures(self, evidence: Evidence, report: Report, *, overlays: bool) -> dict[int, Picture]:
        """Picture the examples of one table's report."""

    def classifier_of(self, evidence: Evidence) -> ModelOnDataset | None:
        """Return what gives one table's predictions as a plain classifier, if anything does."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """What the user asked to have audited, before anything is opened."""

    model: Path
    data: str | Path
    options: ModelOptions
    by: tuple[str, ...]
    cuts: dict[str, tuple[float, ...]] = field(default_factory=dict)
    cluster: str | None = None
    criteria: Criteria | None = None

    @cached_property
    def loaded(self) -> Model:
        """The model's file, read once for all the kinds that look at it."""
        return load_model(self.model)

    def takes(self, *names: str, kind: str) -> None:
        """Refuse the options that only other kinds take, given the names of this kind's own."""
        others = {name: getattr(self.options, name) for name in _OF_SOME_KINDS if name not in names}
        others["head"] = others.pop("heads", None)
        refuse_flags(as_flags(others), because=f"to {self.model}, which is read as {kind}")

    def checked(
        self, dataset: Dataset, *, own: Sequence[str] = (), heads: Sequence[str] = ("",)
    ) -> Dataset:
        """Refuse what cannot work on a dataset, before any image is read.

        ``own`` names attributes that the kind adds, and ``heads`` its tables. The columns come back
        spelt as in ``by``.
        """
        if self.criteria is not None:
            self.criteria.check_heads(heads, self.by)
            self.criteria.check_images(dataset.files, source=dataset.location)
        dataset = dataset.spelt_as(self.by)
        check_attributes(self.by, dataset, self.options, own=own)
        check_groups(check_taggers(self.options.attribute_settings, dataset), self.by)
        if self.cluster_in(dataset) is not None:
            return dataset
        return replace(dataset, warnings=(*dataset.warnings, *_related_images(dataset, self.by)))

    def cluster_in(self, dataset: Dataset) -> str | None:
        """Return the column that ``--cluster`` means."""
        source = f"The metadata of {self.data}"
        return cluster_column(self.cluster, dataset, by=self.by, source=source)


def check_groups(dataset: Dataset, by: Sequence[str]) -> None:
    """Refuse too many groups before any image is read. Attributes still to be cut count as one."""
    blank = np.zeros(len(dataset), dtype=np.int32)
    columns = {name: Categorical(blank, levels) for name, levels in LEVELS.items()}
    columns |= dataset.spelt_as(by).attributes
    known = {name: columns[name] for name in by if name in columns}
    labels = dataset.labels
    table = Predictions(classes=labels.levels, y_true=labels.codes, y_pred=blank, attributes=known)
    group_rows(table, list(known))


def _related_images(dataset: Dataset, by: Sequence[str]) -> Iterator[Remark]:
    for name, column in dataset.attributes.items():
        if name not in by and _RELATED.fullmatch(name):
            units = len(np.unique(column.codes))
            if 1 < units < len(dataset):
                yield Remark(
                    f"The {len(dataset):,} images have only {units:,} values of {name}, and "
                    "related images make the intervals too narrow.",
                    f"Pass --cluster '{name}'." if " " in name else f"Pass --cluster {name}.",
                )
